import json

import numpy as np
import polars as pl
import pytest

from scorewright import build
from scorewright.verifier import verify_files
from scorewright_runtime import load
from tests.cli.running import run
from tests.samples import LATER_LOANS, LOANS

OPTIONS = (LOANS, "--target", "outcome", "--method", "naive-bayes")


@pytest.mark.parametrize(
    ("options", "basis", "has_stability"),
    [
        ((), "5-fold cross-validation on 5,000 rows", False),
        (("--folds", 0), "the training rows (none was held out", False),
        (("--validation", LATER_LOANS), "2,000 rows of later_loans.csv", True),
    ],
)
def test_build_says_which_rows_its_report_is_from(tmp_path, options, basis, has_stability):
    assert run("build", *OPTIONS, *options, "--out", tmp_path).status == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"From {basis}" in page
    assert "<td>agreed</td>" in page
    assert ("Population stability" in page) == has_stability


def test_a_verification_is_shown_only_for_its_own_model(tmp_path):
    own, other, onnx, found, out = (
        tmp_path / name for name in ("a.json", "b.json", "a.onnx", "found.json", "report.html")
    )
    run("fit", *OPTIONS, "--folds", 0, "--out", own)
    run("fit", *OPTIONS, "--folds", 0, "--ignore", "age", "--out", other)
    run("export", own, "--float32", "--out", onnx)
    found.write_bytes(verify_files(load(own), [onnx]).to_json())

    def report(model, *options):
        return run("report", model, LATER_LOANS, *options, "--out", out)

    assert "that of another model" in report(other, "--verification", found).err
    assert "b.json is not a verification" in report(own, "--verification", other).err
    assert not out.exists()
    report(own, "--verification", found)
    assert b"<b>Verified:" in out.read_bytes()
    report(own)
    assert b"No verification was given" in out.read_bytes()


def test_validation_rows_are_measured_against_the_folds(tmp_path):
    later = pl.read_csv(LATER_LOANS)
    is_kept = np.random.default_rng(7).random(len(later)) < 0.5
    decayed = pl.when(pl.Series(is_kept)).then("outcome").otherwise(pl.col("outcome").shuffle(0))
    built = build(LOANS, "outcome", tmp_path, validation=later.with_columns(decayed))
    assert "cross-validation" in built.model.description.quality[0].basis
    (finding,) = (own for own in built.evaluation.findings if own.topic == "Discrimination")
    assert finding.status == "fail"
    assert "of it is lost" in finding.text


def test_a_base_rate_does_not_hide_that_later_rows_are_worse(tmp_path):
    earlier, later = pl.read_csv(LOANS), pl.read_csv(LATER_LOANS)
    worse = pl.concat([later, *[later.filter(outcome="bad")] * 2])
    dated = (earlier, "2024-01-15"), (worse, "2024-09-15")
    rows = pl.concat(own.with_columns(opened=pl.lit(day).str.to_date()) for own, day in dated)
    options = {"date": "opened", "validate_from": "2024-07-01", "positive": "bad", "folds": 0}
    rate = (earlier["outcome"] == "bad").mean()
    built = build(rows, "outcome", tmp_path, base_rate=rate, **options)
    (finding,) = (own for own in built.evaluation.findings if own.topic == "Calibration")
    assert finding.status == "fail"
    assert f"{(worse['outcome'] == 'bad').mean():.2%} observed" in finding.text


def test_build_from_another_library_prints_its_findings(tmp_path):
    source, swapped = LOANS.with_name("xgboost.json"), ("--class", "bad", "--class", "good")
    options = "--from", source, "--target", "outcome", *swapped, "--out", tmp_path, "--json"
    assert "ranks these rows backwards" in str(json.loads(run("build", LOANS, *options).out))
