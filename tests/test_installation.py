"""The product in the surroundings that it is really run in."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from scorewright import AdjustedProbability
from tests.cli.running import run
from tests.samples import LOANS, loans
from tests.support import ROOT, require

BUILD = ("build", LOANS, "--target", "outcome", "--folds", "0", "--out")


def checked(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.slow
def test_a_wheel_runs_the_main_job_in_a_clean_environment(tmp_path):
    checked(sys.executable, "-m", "venv", tmp_path / "venv")
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    checked(scripts / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    checked(scripts / "pip", "install", "--no-compile", *tmp_path.glob("*.whl"))
    printed = checked(scripts / "scorewright", *BUILD, "out", cwd=tmp_path)
    assert "Compiling kernels" in printed
    assert "model.pmml was not run" in printed  # the Java engines are extras
    assert "agreed" in printed
    assert (tmp_path / "out" / "report.html").exists()


SCORING_ALONE = """
import json, sys
from importlib.util import find_spec
import numpy as np, scorewright_runtime
from numba.core.event import install_recorder

rows = json.load(sys.stdin)
model = scorewright_runtime.load(sys.argv[1])
with install_recorder("numba:compiler_lock") as waits:  # taken to compile, or to read the cache
    scores = {"row": [model.score_row(row)["probability_bad"] for row in rows]}
assert not waits.buffer, "the model was not ready to score"

columns = {name: [row[name] for row in rows] for name in rows[0]}
matrix = [list(row.values()) for row in rows]
tables = {"rows": rows, "columns": columns, "lists": matrix, "numpy": np.array(matrix, object)}
for library in filter(find_spec, ["pandas", "polars"] if sys.argv[2:] else []):
    tables[library] = __import__(library).DataFrame(columns)
scores |= {name: model.score(table)["probability_bad"].tolist() for name, table in tables.items()}
assert "pyarrow" not in sys.modules
print(json.dumps(scores))
"""


def scores_of_the_runtime(python, folder, *arguments, **options):
    """The scores of each kind of table, which must be those of the estimator."""
    features, outcome = loans()
    estimator = AdjustedProbability().fit(features, outcome)
    estimator.model_.save(folder / "model.json")
    rows = json.dumps(features.head(200).to_dicts())
    command = (python, "-c", SCORING_ALONE, folder / "model.json", *arguments)
    scores = json.loads(checked(*command, input=rows, **options))
    expected = estimator.model_.score(features.head(200))["probability_bad"].tolist()
    assert scores == dict.fromkeys(scores, expected)
    return scores


def test_cached_kernels_load_without_numbas_compiler(tmp_path):
    AdjustedProbability().fit(*loans()).model_.save(tmp_path / "model.json")
    script = "import sys, scorewright_runtime as r; r.load(sys.argv[1]); print(*sys.modules)"
    command = sys.executable, "-c", script, tmp_path / "model.json"
    checked(*command)  # fills the cache
    assert not {"numba.np.arraymath", "scipy.linalg"} & set(checked(*command).split())


def test_a_loaded_model_is_ready_and_scores_without_importing_pyarrow(tmp_path):
    assert "numpy" in scores_of_the_runtime(sys.executable, tmp_path)


@pytest.mark.slow
def test_the_runtime_installs_alone_and_scores_data_frames_without_pyarrow(tmp_path):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    checked(sys.executable, "-m", "venv", "--without-pip", venv := tmp_path / "venv")
    python = venv / ("Scripts" if os.name == "nt" else "bin") / "python"
    pip = (sys.executable, "-m", "pip", "--python", python)
    checked(*pip, "install", ROOT / "runtime", env=clean)
    installed = {
        own["name"] for own in json.loads(checked(*pip, "list", "--format=json", env=clean))
    }
    assert installed == {"scorewright-runtime", "llvmlite", "msgspec", "numba", "numpy"}
    files = (file for file in venv.rglob("*") if file.is_file() and not file.is_symlink())
    assert sum(file.stat().st_size for file in files) < 300e6

    checked(*pip, "install", "--no-compile", "pandas", "polars", env=clean)
    scores = scores_of_the_runtime(python, tmp_path, "frames", env=clean)
    assert {"pandas", "polars"} <= scores.keys()


def test_the_two_distributions_agree():
    whole, runtime = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "runtime")
    )
    assert runtime["version"] == whole["version"]
    assert runtime["requires-python"] == whole["requires-python"]
    assert set(runtime["dependencies"]) <= set(whole["dependencies"])


def test_scoring_needs_no_folder_to_cache_kernels_in(tmp_path):
    AdjustedProbability().fit(*loans()).model_.save(tmp_path / "model.json")
    arguments = ("score", tmp_path / "model.json", LOANS)
    # Permissions do not stop root, so numba is left only a place that cannot exist.
    nowhere = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "model.json" / "cache"),
    }
    printed = checked(sys.executable, "-m", "scorewright", *arguments, env=os.environ | nowhere)
    assert printed == run(*arguments).out


@pytest.mark.slow
def test_the_main_job_opens_no_network_connection(tmp_path):
    require(shutil.which("strace"), "needs strace")
    trace = ("strace", "-f", "--seccomp-bpf", "-o", tmp_path / "calls")
    calls = "trace=connect,sendto,sendmsg,sendmmsg,execve"
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    checked(
        *trace, "-e", calls, sys.executable, "-m", "scorewright", *BUILD, tmp_path, env=environment
    )
    made = (tmp_path / "calls").read_text()
    assert "execve" in made
    assert "AF_INET" not in made


def test_settings_of_the_environment_cause_no_traceback(tmp_path):
    features, outcome = loans()
    features = features.rename({features.columns[1]: "年齢"})
    AdjustedProbability().fit(features, outcome).model_.save(model := tmp_path / "model.json")
    features.write_csv(tmp_path / "rows.csv")

    def ended(*arguments, **settings):
        command = [sys.executable, "-m", "scorewright", *arguments]
        return subprocess.run(command, env=os.environ | settings, capture_output=True)

    assert ended("bins", model, PYTHONIOENCODING="cp1252").stdout.decode() == run("bins", model).out
    refused = ended("score", model, tmp_path / "rows.csv", NUMBA_DISABLE_JIT="1")
    assert (refused.returncode, refused.stderr.count(b"\n")) == (2, 1)
    assert b"unset NUMBA_DISABLE_JIT" in refused.stderr
