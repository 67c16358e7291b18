import io
import json
import math
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from scorewright import load, read_table
from scorewright.cli.commands import scorewright
from scorewright.verifier.engines import JPMML
from tests.cli.running import run
from tests.samples import LATER_LOANS, LOANS, loans, same_bits, table_titled
from tests.support import require

FIT = ("fit", LOANS, "--target", "outcome", "--folds", 0)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    out = tmp_path_factory.mktemp("build") / "new" / "out"
    return out, run("build", LOANS, "--target", "outcome", "--positive", "BAD", "--out", out)


@pytest.fixture
def model_file(built):
    return built[0] / "model.json"


def in_subprocess(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_build_writes_its_files_and_says_what_it_found(built):
    out, result = built
    assert result.status == 0
    names = {"model.json", "model.onnx", "model.pmml", "verification.json", "report.html"}
    assert {file.name for file in out.iterdir()} == names
    assert "5-fold cross-validation on 5,000 rows" in result.out
    assert re.search(r"model.onnx +onnxruntime \S+ +5,\d{3} +0 +agreed", result.out)
    assert re.search(r"loan_id +is an identifier", result.out)


def test_fit_and_export_give_the_bytes_that_build_does(built, tmp_path):
    run("fit", LOANS, "--target", "outcome", "--positive", "bad", "--out", tmp_path / "model.json")
    for name in ("model.onnx", "model.pmml"):
        run("export", tmp_path / "model.json", "--out", tmp_path / name)
    for name in ("model.json", "model.onnx", "model.pmml"):
        assert (tmp_path / name).read_bytes() == (built[0] / name).read_bytes()


def test_without_java_build_succeeds_and_verify_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(type(JPMML), "why_unavailable", lambda _: "Java was not found")
    result = run("build", LOANS, "--target", "outcome", "--folds", 0, "--out", tmp_path)
    assert result.status == 0
    assert "model.pmml was not run" in result.out
    assert f"scorewright verify {tmp_path / 'model.json'} {tmp_path / 'model.pmml'}" in result.out
    assert run("verify", tmp_path / "model.json", tmp_path / "model.pmml").status == 1
    statuses = json.loads((tmp_path / "verification.json").read_text())["files"][1]["engines"]
    assert {engine["status"] for engine in statuses} == {"not run"}


@pytest.mark.parametrize("change", ["cut", "weight", "category"])
def test_verify_names_the_row_and_output_of_the_smallest_change(built, change, tmp_path):
    require(not JPMML.why_unavailable(), JPMML.why_unavailable())
    text = (built[0] / "model.pmml").read_text(encoding="utf-8")
    cut = re.search(r'rightMargin="(.+?)"', text)[1]
    weight = re.search(r'binValue="(.+?)"', text)[1]
    old, new = {
        "cut": (f'Margin="{cut}"', f'Margin="{math.nextafter(float(cut), math.inf)!r}"'),
        "weight": (f'binValue="{weight}"', f'binValue="{float(weight) + 2**-32!r}"'),
        "category": (">rent<", ">Rent<"),
    }[change]
    (tmp_path / "model.pmml").write_text(text.replace(old, new), encoding="utf-8")
    result = run("verify", built[0] / "model.json", tmp_path / "model.pmml")
    assert result.status == 1
    assert re.search(r"test case \d+, output '\w+': expected", result.out)


def test_verify_compares_every_row_of_given_data(built):
    out, _ = built
    result = run("verify", out / "model.json", out / "model.onnx", "--data", LATER_LOANS)
    assert result.status == 0
    assert re.search(r" 2,\d{3} +0 +agreed", result.out)


@pytest.mark.parametrize("name", [None, "scores.csv", "scores.parquet"])
def test_scores_read_back_exactly(model_file, name, tmp_path):
    source = tmp_path / "loans.parquet"
    pl.read_csv(LOANS).write_parquet(source)
    destination = ["--out", tmp_path / name] if name else []
    result = run("score", model_file, source if name else LOANS, "--keep", "loan_id", *destination)
    read = pl.read_parquet if name == "scores.parquet" else pl.read_csv
    table = read(tmp_path / name if name else io.StringIO(result.out))
    assert table["loan_id"].equals(pl.read_csv(LOANS)["loan_id"])
    assert same_bits(table.drop("loan_id").to_dict(), load(model_file).score(loans()[0]))


def test_unseen_categories_are_counted(model_file, tmp_path):
    rows = loans()[0].head(4).with_columns(purpose=pl.Series(["boat", "boat", None, " CAR"]))
    rows.write_csv(tmp_path / "new.csv")
    assert re.fullmatch(
        r".*'purpose'.* 1 cell\(s\).*\n.*'purpose'.* 2 row\(s\)\n",
        run("score", model_file, tmp_path / "new.csv").err,
    )


def test_show_prints_every_cut_in_full(model_file):
    shown = run("show", model_file, "--table", "utilisation").out
    (cut,) = (n for n in load(model_file).program.nodes if n.name == "bin of utilisation")
    assert tuple(map(float, re.findall(r"(?:\[|>= )([\d.]+)", shown))) == cut.edges


def test_a_scorecard_is_saved_as_a_spreadsheet_in_which_text_stays_text(tmp_path):
    pl.read_csv(LOANS).with_columns(pl.col("housing").replace("own", "=1+1")).write_csv(
        tmp_path / "a.csv"
    )
    model = tmp_path / "model.json"
    run("fit", tmp_path / "a.csv", *FIT[2:], "--points", 600, "--whole-points", "--out", model)
    expected = [(row[1], row[-1]) for row in table_titled(load(model), "Scorecard").rows[1:]]
    assert "=1+1" in dict(expected)
    for name in ("card.csv", "card.xlsx"):
        assert run("show", model, "--out", tmp_path / name).status == 0
    marked = [(label.replace("=1+1", "'=1+1"), points) for label, points in expected]
    assert pl.read_csv(tmp_path / "card.csv").select("bin", "points").rows()[1:] == marked
    cells = read_table(tmp_path / "card.xlsx", sheet="Scorecard")
    assert cells.select("bin", "points").rows()[1:] == expected


def test_bins_can_be_written_edited_and_fitted_again(tmp_path):
    config, model = tmp_path / "bins.toml", tmp_path / "model.json"
    config.write_text('[columns.months_on_file]\nspecials = { "no record" = -999 }\n')
    run(*FIT, "--points", 600, "--config", config, "--out", model)
    first = {column.bins.column: column.bins for column in load(model).description.columns}
    run("bins", model, "--out", config)
    edited = re.sub(r"(?s)(columns.age\]\ncuts = )\[.*?\]", r"\1[30, 50]", config.read_text())
    config.write_text(edited)
    assert run(*FIT, "--points", 600, "--config", config, "--out", model).status == 0
    second = {column.bins.column: column.bins for column in load(model).description.columns}
    assert second.pop("age").edges == (30, 50)
    assert second.items() <= first.items()
    assert "is -999 (no record)" in run("show", model).out


def test_quality_can_come_from_later_rows_or_from_grouped_folds(tmp_path):
    out = ("--out", tmp_path / "model.json")
    assert "2,000 rows of later_loans.csv" in run(*FIT, "--validation", LATER_LOANS, *out).out
    assert "keeping groups together" in run(*FIT[:4], "--group", "age", *out).out


def test_survey_weights_count_as_fewer_rows_than_they_add_up_to(tmp_path):
    run(*FIT, "--weight", "amount", "--survey", "--out", tmp_path / "model.json")
    amounts = loans()[0]["amount"].to_numpy()
    expected = amounts.sum() ** 2 / np.square(amounts).sum()
    assert load(tmp_path / "model.json").description.total_weight == pytest.approx(expected)


def test_a_parameter_reaches_the_method(tmp_path):
    run(*FIT, "--method", "naive-bayes", "--set", "selection=none", "--out", tmp_path / "m.json")
    assert len(load(tmp_path / "m.json").program.used_inputs) == 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("build absent.csv --target outcome --out new", "absent.csv"),
        ("build loans.csv --out new", "--target"),
        ("build loans.csv --target outcom --out new", "did you mean 'outcome'"),
        ("build loans.csv --target income --out new", "column 'income', row \\d+: has no value"),
        ("build loans.csv --target utilisation --out new", "'utilisation', row 2: .*continuous"),
        ("build loans.csv --target outcome --positive ugly --out new", "'bad', 'good'"),
        ("build loans.csv --target outcome --weight months_on_file --out new", "row \\d+: needs a"),
        ("build loans.csv --target outcome --weight purpose --out new", "'purpose', row 2"),
        ("build loans.csv --target outcome --target age --out new", "--method sequence"),
        ("build loans.csv --target outcome --set pears=2 --out new", "no parameter 'pears'"),
        ("build loans.csv --target outcome --set pairs=many --out new", "pairs must be"),
        ("build loans.csv --target outcome --pdo 30 --out new", "--pdo needs --points"),
        ("build loans.csv --target outcome --method cascade --points 6 --out new", "additive"),
        ("build loans.csv --target outcome --config loans.csv --out new", "loans.csv: "),
        ("build loans.csv --target outcome --out loans.csv/new", "not a folder"),
        ("fit loans.csv --target outcome --out loans.csv", "would replace the input"),
        ("fit loans.csv --target outcome --out absent/model.json", "no folder"),
        ("export model.json --out model.txt", "must end in"),
        ("export model.json --out model.onnx --pmml-version 4.2", "does not apply"),
        ("export loans.csv --out model.onnx", "not a valid model file"),
        ("verify model.json loans.csv", "no known format"),
        ("score model.json bad.csv --out new.csv", "bad.csv, column 'age', row 5002"),
        ("score model.json model.json", "model.json"),
        ("show model.json --table absent", "no such table"),
        ("frobnicate", "No such command"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_file(
    model_file, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(LOANS, "loans.csv")
    shutil.copy(model_file, "model.json")
    (tmp_path / "bad.csv").write_text(LOANS.read_text() + "L0,old,1,1,1,1,1,car,own,bad\n")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    result = run(*arguments.split())
    assert result.status == 2
    assert re.fullmatch(f"error: .*{message}.*\n", result.err)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_disk_that_fills_leaves_the_earlier_output_whole(model_file, tmp_path):
    (tmp_path / "scores.csv").write_text("earlier")
    limit = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (50_000, 50_000))"
    script = f"{limit}; from scorewright.cli import main; main()"
    result = in_subprocess(
        "-c", script, "score", model_file, LOANS, "--out", tmp_path / "scores.csv"
    )
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("scores.csv", "earlier")
    ]


@pytest.mark.parametrize("command", scorewright.commands)
def test_every_command_has_help_with_an_example(command):
    assert f"  scorewright {command} " in run(command, "--help").out


def loaded_by(*arguments):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    script = f"{report}; from scorewright.cli import main; main()"
    result = in_subprocess("-c", script, *arguments)
    assert result.returncode == 0
    return set(result.stderr.split())


def test_help_imports_no_numeric_library():
    assert not loaded_by("--help") & {"numpy", "numba", "polars", "pyarrow", "sklearn", "onnx"}


def test_scoring_imports_nothing_that_only_fitting_needs(model_file):
    unneeded = {"sklearn", "pandas", "onnx", "lxml", "sqlglot"}
    assert not loaded_by("score", model_file, LATER_LOANS) & unneeded


def test_a_large_parquet_file_is_fitted_in_batches_to_the_same_model(tmp_path, monkeypatch):
    pl.read_csv(LOANS).write_parquet(tmp_path / "loans.parquet")
    fit = ("fit", tmp_path / "loans.parquet", "--target", "outcome", "--method", "naive-bayes")
    run(*fit, "--out", tmp_path / "whole.json")
    monkeypatch.setattr("scorewright.labelled.MAX_CELLS_IN_MEMORY", 1_000)
    monkeypatch.setattr("scorewright.labelled.MAX_SAMPLE_CELLS", 10_000)
    monkeypatch.setattr("scorewright.io.typed._BLOCK_CELLS", 15_000)
    assert "a held-out sample of" in run(*fit, "--out", tmp_path / "batched.json").out
    assert load(tmp_path / "batched.json").program == load(tmp_path / "whole.json").program


def test_a_rule_that_is_too_long_for_the_terminal_gets_a_line_of_its_own(tmp_path, monkeypatch):
    run(*FIT, "--method", "cascade", "--out", tmp_path / "model.json")
    monkeypatch.setattr("scorewright.cli.terminal._PIPE_WIDTH", 80)
    shown = run("show", tmp_path / "model.json", "--table", "Rules").out
    assert re.search(r"^1 +IF .{40}", shown, re.M)
    assert "guarantee:" in shown
    assert max(map(len, shown.splitlines())) <= 80


def test_convert_prints_its_bounds_whatever_else_is_added(tmp_path):
    source = LOANS.with_name("lightgbm.txt")
    options = "--class", "good", "--class", "bad", "--grades", "A=0.1,B=1"
    assert "by at most" in run("convert", source, *options, "--out", tmp_path / "model.json").out


def test_every_export_says_which_percentages_it_takes_as_fractions(tmp_path):
    data, model = tmp_path / "rows.csv", tmp_path / "model.json"
    data.write_text("used,bad\n" + "".join(f"{n / 4}%,{int(n > 200)}\n" for n in range(400)) * 2)
    assert "52.4% is 0.524: 'used'" in run("fit", data, "--target", "bad", "--out", model).out
    for suffix in ("onnx", "pmml", "sql", "py", "c"):
        assert run("export", model, "--out", out := tmp_path / f"model.{suffix}").status == 0
        assert b"fraction" in out.read_bytes()


def test_verify_names_the_column_that_an_engine_misreads(tmp_path):
    data, model, query = (tmp_path / name for name in ("rows.csv", "model.json", "model.sql"))
    lines = (f"{n % 7};{10 + n % 40}.860;{int(n % 40 + 3 * (n % 7) > 30)}\n" for n in range(800))
    data.write_text("age;amount;bad\n" + "".join(lines))
    assert run("fit", data, "--target", "bad", "--decimal", ",", "--out", model).status == 0
    run("export", model, "--out", query)
    result = run("verify", model, query, "--data", data, "--decimal", ",")
    assert result.status == 1
    assert "it misreads the cells of 'amount'; feed" in result.out
