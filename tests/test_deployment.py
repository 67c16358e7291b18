"""The recipes of docs/deployment.md give the model's bits."""

import json
import os
import shutil
import subprocess
import sys

import duckdb
import polars as pl
import pytest

from scorewright import load, read_table
from tests.conformance.checks import as_columns, as_lists, assert_same
from tests.support import ROOT, require
from tests.test_docs import blocks, run_commands

PAGE = (ROOT / "docs" / "deployment.md").read_text(encoding="utf-8")
MLFLOW, HANDLER = blocks(PAGE, "py")
# Later releases of dbt download a parser while they install.
TOOLS = ("dbt-core<1.11", "dbt-duckdb", "mlflow-skinny", "onnx", "onnxruntime", "pandas")
QUIET = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployment")
    shutil.copytree(ROOT / "examples", folder / "examples")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run_commands(PAGE)
    return folder


@pytest.fixture(scope="module")
def rows(folder):
    return read_table(folder / "examples" / "later_loans.csv")


@pytest.fixture(scope="module")
def expected(folder, rows):
    return as_lists(load(folder / "model.json").score(rows))


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """The programs of an environment of their own, as they hold back some of our libraries."""
    home = tmp_path_factory.mktemp("tools")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin" / "python"]
    installed = subprocess.run(
        [*pip, "install", "--no-compile", *TOOLS], capture_output=True, text=True
    )
    require(installed.returncode == 0, f"dbt and MLflow could not be installed: {installed.stderr}")
    return home / "bin"


def output_of(*command, cwd, given=""):
    done = subprocess.run(
        command, cwd=cwd, input=given, env=os.environ | QUIET, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_node(folder, rows, expected):
    require(shutil.which("node"), "Node is not installed")
    (folder / "score.mjs").write_text(*blocks(PAGE, "js"))
    lines = output_of("node", "score.mjs", cwd=folder, given=rows.write_ndjson()).splitlines()
    assert_same(as_columns([json.loads(line, parse_int=float) for line in lines]), expected)


def test_a_serverless_function(folder, rows, expected):
    (folder / "handler.py").write_text(HANDLER)
    caller = (
        "import handler, json, sys\n"
        "print(json.dumps([handler.handler({'body': line}, None) for line in sys.stdin]))"
    )
    given = rows.write_ndjson() + "{}\n[]\nnot JSON\n"
    answers = json.loads(output_of(sys.executable, "-ESc", caller, cwd=folder, given=given))
    assert [answer["statusCode"] for answer in answers] == [200] * len(rows) + [400] * 3
    assert_same(as_columns([json.loads(answer["body"]) for answer in answers[:-3]]), expected)


@pytest.mark.slow
def test_mlflow(folder, tools, expected):
    output_of(tools / "python", "-c", MLFLOW, cwd=folder)
    assert_same(pl.read_csv(folder / "scores.csv").to_dict(as_series=False), expected)


@pytest.mark.slow
def test_dbt(folder, tools, expected):
    files = {
        "dbt_project.yml": "{name: risk, profile: risk}",
        "profiles.yml": "risk: {target: t, outputs: {t: {type: duckdb, path: risk.duckdb}}}",
        "models/applicants.sql": f"FROM '{folder}/examples/later_loans.csv'",
        "models/scores.sql": (folder / "scores.sql").read_text(),
        "tests/scores_are_exact.sql": (folder / "scores_are_exact.sql").read_text(),
    }
    for name, text in files.items():
        (folder / "dbt" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "dbt" / name).write_text(text)
    assert "PASS=3" in output_of(tools / "dbt", "build", cwd=folder / "dbt")
    with duckdb.connect(folder / "dbt" / "risk.duckdb") as database:
        assert_same(database.sql("FROM scores").to_arrow_table().to_pydict(), expected)
