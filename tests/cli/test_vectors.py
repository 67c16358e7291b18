"""Test vectors and their results, `--json`, and the options that fail a pipeline."""

import json

import polars as pl
import pytest

from scorewright import load
from scorewright.cli.commands import scorewright
from scorewright.verifier.engines.java import JavaEngine
from tests.cli.running import run
from tests.support import ROOT

LOANS = ROOT / "examples" / "loans.csv"
FIT = ("--target", "outcome", "--positive", "bad", "--method", "naive-bayes", "--folds", 0)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "model.json"
    assert run("fit", LOANS, *FIT, "--points", 600, "--reasons", 2, "--out", path).status == 0
    return path


@pytest.fixture(scope="module")
def vectors(model):
    assert run("vectors", model, "--out", model.with_name("vectors.parquet")).status == 0
    return pl.read_parquet(model.with_name("vectors.parquet"))


def checked(model, results, folder):
    results.write_csv(folder / "results.csv")
    return run("verify", model, "--results", folder / "results.csv")


def rescored(model, vectors, numbers):
    """The results of a system that does something to the number columns."""
    scored = load(model).score(vectors.with_columns(numbers(pl.col(pl.Float64))))
    return pl.DataFrame({"case": vectors["case"], **{n: c.tolist() for n, c in scored.items()}})


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_the_vectors_are_their_own_results(model, suffix, tmp_path):
    path = tmp_path / f"vectors{suffix}"
    assert run("vectors", model, "--out", path).status == 0
    assert run("verify", model, "--results", path).status == 0


def test_results_may_come_in_any_order_and_letter_case(model, vectors, tmp_path):
    results = rescored(model, vectors, lambda x: x).reverse().rename(str.upper)
    assert checked(model, results, tmp_path).status == 0


@pytest.mark.parametrize(
    ("edit", "remark"),
    [
        (lambda rows: rows.filter(pl.col("case") != 7), "1 of the cases is missing, such as 7"),
        (lambda rows: pl.concat([rows, rows[3]]), "1 of the cases is repeated, such as 3"),
        (lambda rows: rows.with_columns(pl.col("case") + 1), "is unknown"),
        (lambda rows: rows.with_columns(score=None), "got None"),
        (
            lambda rows: rows.with_columns(pl.col("^prob.*$").cast(pl.Float32)),
            "outputs were stored as float32",
        ),
        (
            lambda rows: rows.with_columns(pl.col("^prob.*$").round(6)),
            "outputs were rounded as text",
        ),
    ],
)
def test_wrong_results_fail(model, vectors, edit, remark, tmp_path):
    result = checked(model, edit(vectors), tmp_path)
    assert (result.status, remark in result.out) == (1, True), result.out


@pytest.mark.parametrize(
    ("numbers", "cause"),
    [
        (lambda x: x.cast(pl.Float32), "the inputs were read as float32"),
        (lambda x: x.fill_null(0.0), "a null was read as 0"),
        (
            lambda x: x.map_elements(lambda v: float(f"{v:.15g}"), pl.Float64),
            "the inputs were rounded",
        ),
    ],
)
def test_a_mishap_to_the_inputs_is_named(model, vectors, numbers, cause, tmp_path):
    result = checked(model, rescored(model, vectors, numbers), tmp_path)
    assert (result.status, f"likely cause: {cause}" in result.out) == (1, True), result.out


def test_tidied_text_is_named(model, vectors, tmp_path):
    results = tmp_path / "results.csv"
    run("score", model, model.with_name("vectors.parquet"), "--keep", "case", "--out", results)
    assert "likely cause: text was trimmed" in run("verify", model, "--results", results).out


def test_only_what_a_form_of_pmml_lacks_may_be_absent(model, vectors, tmp_path):
    assert checked(model, vectors["case", "points", "reason_1", "reason_2"], tmp_path).status == 0
    result = checked(model, vectors.drop("score"), tmp_path)
    assert (result.status, "'score'" in result.err) == (2, True)


def test_every_command_but_those_that_print_data_takes_json():
    commands = scorewright.commands.items()
    without = {name for name, c in commands if "as_json" not in [p.name for p in c.params]}
    assert without == {"score", "bins"}


def test_json_is_all_that_is_printed(model, tmp_path):
    path = tmp_path / "model.py"
    assert json.loads(run("export", model, "--out", path, "--json").out)["status"] == 0
    verified = json.loads(run("verify", model, path, "--json").out)
    assert (verified["passed"], verified["files"][0]["file"]) == (True, "model.py")
    shown = json.loads(run("show", model, "--table", "Scorecard", "--json").out)
    assert "points" in shown["tables"][0]["rows"][0]
    assert run("show", model, "--table", "none", "--json")[:2] == (2, "")


def test_drift_fails_on_a_shift_only_if_told_to(model, tmp_path):
    shifted = tmp_path / "young.csv"
    pl.read_csv(LOANS).filter(pl.col("age") < 30).write_csv(shifted)
    assert run("drift", model, shifted).status == 0
    assert run("drift", model, LOANS, "--fail-on", "moderate").status == 0
    result = run("drift", model, shifted, "--fail-on", "major", "--json")
    assert result.status == json.loads(result.out)["status"] == 1


def test_build_fails_without_an_engine_only_if_told_to(tmp_path, monkeypatch):
    monkeypatch.setattr(JavaEngine, "why_unavailable", lambda _: "Java was not found")
    assert run("build", LOANS, *FIT, "--out", tmp_path).status == 0
    assert run("build", LOANS, *FIT, "--out", tmp_path, "--require-engines").status == 1
