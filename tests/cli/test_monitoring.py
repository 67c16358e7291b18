import re

import polars as pl
import pytest

from scorewright.monitoring import drift
from scorewright_runtime import load
from tests.cli.running import run
from tests.samples import LATER_LOANS, LOANS


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    out = tmp_path_factory.mktemp("drift") / "model.json"
    run("fit", LOANS, "--target", "outcome", "--method", "naive-bayes", "--folds", 0, "--out", out)
    return out


def test_drift_finds_the_higher_incomes(model_file):
    printed = run("drift", model_file, LATER_LOANS).out
    assert re.findall(r"^(\w+) +column +\S+ +(?:moderate|major)", printed, re.M) == ["income"]


def test_weighted_rows_without_labels_give_what_python_does(model_file, tmp_path):
    rows = pl.read_csv(LATER_LOANS).drop("outcome").with_columns(w=pl.int_range(pl.len()) % 3 / 2)
    rows.write_csv(data := tmp_path / "rows.csv", separator=";", decimal_comma=True)
    run("drift", model_file, data, "--weight", "w", "--out", out := tmp_path / "bins.csv")
    assert pl.read_csv(out).rows() == list(drift(load(model_file), rows, rows["w"]).details().rows)


@pytest.mark.parametrize("command", ["drift", "report", "fit"])
@pytest.mark.parametrize("weight", [-1.0, None, float("inf")])
def test_a_bad_weight_is_named_by_its_row(command, weight, model_file, tmp_path):
    rows = pl.read_csv(LATER_LOANS)[:3].with_columns(w=pl.Series([1.0, weight, 1.0]))
    rows.write_csv(data := tmp_path / "rows.csv")
    given = (data, "--target", "outcome") if command == "fit" else (model_file, data)
    result = run(command, *given, "--weight", "w", "--out", tmp_path / "out.csv")
    assert result.status == 2
    assert "column 'w', row 3" in result.err
