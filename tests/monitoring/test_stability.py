import numpy as np
import polars as pl
import pytest
from scipy.stats import entropy

from scorewright import (
    AdaBoostSeq,
    AdditiveRegressor,
    CascadeBoosting,
    NaiveBayesScore,
    ProbabilityResampling,
)
from scorewright.ir.model import Description
from scorewright.monitoring import Monitor, drift
from scorewright.report import evaluate
from scorewright_runtime import InputError, Model
from tests.samples import LATER_LOANS, LOANS

TRAIN, LATER = (pl.read_csv(path).drop("loan_id") for path in (LOANS, LATER_LOANS))


@pytest.fixture(scope="module", params=[NaiveBayesScore, ProbabilityResampling, CascadeBoosting])
def model(request):
    return request.param().fit(TRAIN.drop("outcome"), TRAIN["outcome"]).model_


@pytest.fixture(scope="module")
def bayes():
    return NaiveBayesScore().fit(TRAIN.drop("outcome"), TRAIN["outcome"])


def column(found, name):
    return next(own for own in found.columns if own.name == name)


def test_the_training_rows_have_not_moved(model):
    found = drift(model, TRAIN)
    assert {own.index for own in (*found.outputs, *found.columns)} == {0.0}


def test_batches_and_weights_add_up_like_rows(model):
    monitor = Monitor(model)
    monitor.add(LATER[:700], np.full(700, 2))
    monitor.add(LATER[700:])
    assert monitor.result().details() == drift(model, pl.concat([LATER[:700], LATER])).details()


def test_the_index_is_scipys_divergence_taken_both_ways(bayes):
    then, now = (rows["housing"].value_counts().sort("housing")["count"] for rows in (TRAIN, LATER))
    expected = entropy(then, now) + entropy(now, then)
    assert column(drift(bayes, LATER), "housing").index == pytest.approx(expected)


def test_a_new_level_has_its_own_line_and_raises_the_index(bayes):
    rows = TRAIN.with_columns(housing=TRAIN["housing"].clone().scatter(range(250), "boat"))
    housing = column(drift(bayes, rows), "housing")
    assert housing.table().rows[0][:3] == ("(other)", 0.0, 0.05)
    assert housing.shift == "major"


def test_empty_bins_give_a_finite_index(bayes):
    found = drift(bayes, LATER[:1])
    assert all(0 < own.index < 20 for own in (*found.outputs, *found.columns))
    assert "chance alone" in found.summary().note
    with pytest.raises(InputError, match="no rows"):
        drift(bayes, LATER[:0])


def test_a_model_without_training_counts_says_what_is_absent(bayes):
    def note(**facts):
        [text] = drift(Model(bayes.model_.program, Description(**facts)), LATER).notes
        return text

    known = bayes.model_.description
    assert "Nothing is measured" in note()
    assert "its score" in note(counts=known.counts)
    assert "'income'" in note(outputs=known.outputs)


def test_a_matrix_need_not_hold_a_sequences_known_outcomes():
    x = np.random.default_rng(0).normal(size=(600, 3))
    fitted = AdaBoostSeq(known_outcomes=True).fit(x, y := x + x[:, :1] > 0)
    assert {own.index for own in drift(fitted, x).columns} == {0.0}
    assert len(evaluate(fitted, x, y).quality) == 3


def test_a_smooth_curves_many_bins_raise_no_false_alarm():
    random = np.random.default_rng(0)
    x, later = random.normal(size=(20_000, 1)), random.normal(size=(600, 1))
    fitted = AdditiveRegressor().fit(x, np.sin(x[:, 0]) + random.normal(0, 0.1, len(x)))
    assert fitted.model_.description.columns[0].bins.size > 50
    assert not drift(fitted, later).columns[0].is_shifted
