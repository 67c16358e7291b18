import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit

from scorewright import AdjustedProbability, CascadeBoosting, NaiveBayesScore, Scorecard, batches
from scorewright.trainers import sketches
from scorewright_runtime import InputError
from tests.samples import mixed_table


def labelled(classes=2, rows=4_000):
    table, y = mixed_table(rows, classes)
    random = np.random.default_rng(0)
    interaction = (table["a"] > 0) ^ (table["noise"] > 0)
    return table.with_columns(
        pl.col("noise").round(1),
        loan_id=np.arange(rows),
        y=np.where(interaction.to_numpy() & (random.random(rows) < 0.4), 0, y),
        weight=random.integers(0, 4, rows),
        fold=random.integers(0, 5, rows),
    ).sort("y")  # so that most batches lack a class


def in_batches(estimator, table, **roles):
    return batches.fit(estimator, lambda: table.iter_slices(700), "y", **roles)


@pytest.mark.parametrize("classes", [2, 3])
def test_naive_bayes_is_the_same_model_as_in_memory(classes):
    table = labelled(classes).drop("fold")
    whole = NaiveBayesScore().fit(table.drop("y", "weight"), table["y"], table["weight"])
    batched = pickle.loads(pickle.dumps(in_batches(NaiveBayesScore(), table, weight="weight")))
    assert batched.model_.program == whole.model_.program
    assert batched.model_.description.left_out == whole.model_.description.left_out
    assert (batched.predict(table) == whole.predict(table)).all()


@pytest.mark.parametrize(
    ("estimator", "classes"),
    [
        (AdjustedProbability(), 2),
        (AdjustedProbability(), 3),
        (AdjustedProbability(pairs=2), 2),
        (AdjustedProbability(monotone=True, columns={"noise": {"type": "string"}}), 2),
    ],
)
def test_apm_has_the_weights_that_it_has_in_memory_on_the_same_folds(estimator, classes):
    table = labelled(classes)
    whole = clone(estimator).set_params(cv=PredefinedSplit(table["fold"]))
    whole.fit(table.drop("y", "weight", "fold"), table["y"], table["weight"])
    batched = in_batches(clone(estimator), table, weight="weight", fold="fold")
    assert len(batched.pairs_) == len(whole.pairs_) >= bool(estimator.pairs)
    expected = whole.decision_function(table)
    np.testing.assert_allclose(batched.decision_function(table), expected, rtol=0, atol=1e-8)


def test_bins_from_shortened_sketches_are_still_quantiles(monkeypatch):
    monkeypatch.setattr(sketches, "MAX_SKETCH_SIZE", 200)
    random = np.random.default_rng(0)
    table = pl.DataFrame({"x": np.sort(random.lognormal(size=8_000)), "y": np.arange(8_000) % 2})
    fitted = in_batches(NaiveBayesScore(columns={"x": {"trend": "none"}}, selection=None), table)
    counts = np.bincount(np.searchsorted(fitted.bins_[0].edges, table["x"], "right"))
    assert len(counts) == 20
    assert np.abs(counts - 400).max() < 100


def test_a_scorecard_can_be_fitted_to_batches():
    table = labelled().drop("weight", "fold")
    assert "points" in in_batches(Scorecard(), table).model_.score(table)


@pytest.mark.parametrize(
    ("estimator", "roles", "message"),
    [
        (CascadeBoosting(), {}, "CascadeBoosting cannot be fitted to batches"),
        (AdjustedProbability(cv=PredefinedSplit([0, 1])), {}, "number of folds"),
        (AdjustedProbability(evidence=[NaiveBayesScore()]), {}, "whole table"),
        (AdjustedProbability(), {"weight": "absent"}, "'absent' is missing"),
        (AdjustedProbability(), {"fold": "a"}, "whole number"),
    ],
)
def test_what_batches_cannot_do_is_refused(estimator, roles, message):
    with pytest.raises(InputError, match=message):
        in_batches(estimator, labelled(), **roles)
