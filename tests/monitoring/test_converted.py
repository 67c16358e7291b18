import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from scorewright import convert, diff
from scorewright.monitoring import counted, drift
from scorewright.report import evaluate
from tests.samples import LATER_LOANS, LOANS

COLUMNS = ["age", "income", "utilisation"]
TRAIN, LATER = (pl.read_csv(path).drop_nulls() for path in (LOANS, LATER_LOANS))


@pytest.fixture(scope="module")
def forest():
    forest = RandomForestClassifier(10, max_depth=6, random_state=0)
    return forest.fit(TRAIN[COLUMNS], TRAIN["outcome"])


def test_a_forest_is_monitored_in_about_ten_bins_against_its_reference(forest):
    model = convert(forest, data=TRAIN, target="outcome")
    assert max(own.index for own in drift(model, TRAIN).columns) == 0
    found = drift(model, LATER)
    assert [own.name for own in found.columns if own.is_shifted] == ["income"]
    assert all(8 <= len(own.bins) <= 12 for own in (*found.outputs, *found.columns))
    report = evaluate(model, LATER, LATER["outcome"], by="housing")
    rows, rates = np.array([(line[1], line[3]) for line in report.columns[0].rows]).T
    assert rows @ rates == pytest.approx((TRAIN["outcome"] == "good").sum())
    assert b"Ranking of the columns" in report.to_html()


def test_without_a_reference_it_says_what_is_not_measured(forest):
    model = convert(forest, target="outcome")
    assert "Nothing is measured" in drift(model, LATER).summary().note
    report = evaluate(model, LATER, LATER["outcome"], by="housing")
    assert [own.topic for own in report.findings if own.status == "not measured"] == ["Stability"]
    assert b"keeps no training counts" in report.to_html()


def test_a_line_is_counted_in_deciles_and_compared_with_a_forest(forest):
    line = LogisticRegression().fit(TRAIN[["age", "utilisation"]], TRAIN["outcome"])
    model = counted(convert(line), TRAIN)
    assert [len(own.bins) for own in drift(model, LATER).columns] == [10, 10]
    assert b"rate evaluated" in evaluate(model, LATER, LATER["outcome"]).to_html()
    swapped = sum(own[1] for own in diff(convert(forest), model, LATER).swaps[0].rows[1:3])
    other = line.predict(LATER[["age", "utilisation"]])
    assert swapped == (forest.predict(LATER[COLUMNS]) != other).sum()


def test_a_converted_regressor_has_a_report():
    booster = GradientBoostingRegressor(n_estimators=10).fit(TRAIN[COLUMNS], TRAIN["late_payments"])
    report = evaluate(convert(booster, data=TRAIN), LATER, LATER["late_payments"], by="housing")
    explained = booster.score(LATER[COLUMNS], LATER["late_payments"])
    assert report.quality[0].explained == pytest.approx(explained)
    assert b"Lorenz curve" in report.to_html()
