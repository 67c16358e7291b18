import polars as pl

from scorewright import load
from scorewright.methods import ESTIMATOR_NAMES
from tests.cli.running import run
from tests.samples import LATER_LOANS


def test_every_method_is_measured_as_fit_measures_it(tmp_path):
    options = (LATER_LOANS, "--target", "outcome", "--folds", 2)
    run("compare", *options, "--out", tmp_path / "methods.csv")
    run("fit", *options, "--out", tmp_path / "apm.json")
    table = pl.read_csv(tmp_path / "methods.csv")
    assert table["method"].to_list() == list(ESTIMATOR_NAMES)
    assert table["AUC"][0] == load(tmp_path / "apm.json").description.quality[0].auc


def test_a_method_that_cannot_fit_is_named_and_the_others_go_on():
    result = run("compare", LATER_LOANS, "--target", "housing", "--folds", 2)
    assert result.status == 0
    assert "naive-bayes" in result.out
    assert "sequence is left out" in result.err
