"""Among many columns, the best always fits noise. No method may be taken in by that."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

from scorewright import AdjustedProbability, batches, to_onnx, verify
from scorewright.methods import ESTIMATOR_NAMES, estimator_class


def haystack(rows, seed, columns=200):
    """Three columns that matter among others that do not."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns))
    return x, random.logistic(size=rows) < x[:, 0] - x[:, 1] + 1.5 * (x[:, 2] > 0) - 1.5


def used(estimator):
    return {column.name for column in estimator.model_.program.used_inputs}


@pytest.mark.parametrize("method", ESTIMATOR_NAMES)
def test_columns_of_noise_cost_little(method):
    (x, y), (new, new_y) = haystack(3_000, 0), haystack(10_000, 1)
    wide, narrow = (estimator_class(method)().fit(x[:, :width], y) for width in (200, 3))
    assert used(wide) >= {"x0", "x1", "x2"}
    assert len(used(wide)) <= 10
    best = log_loss(new_y, narrow.predict_proba(new[:, :3]))
    assert log_loss(new_y, wide.predict_proba(new)) < best + 0.02


@pytest.mark.parametrize("method", ESTIMATOR_NAMES)
def test_nothing_but_noise_gives_about_the_prior(method):
    (x, y), (new, new_y) = haystack(1_000, 0, 40), haystack(10_000, 1, 40)
    fitted = estimator_class(method)().fit(x[:, 3:], y)
    of_prior = log_loss(new_y, np.full(len(new_y), y.mean()))
    assert log_loss(new_y, fitted.predict_proba(new[:, 3:])) < of_prior + 0.01


def test_apm_takes_a_column_that_helps_only_beside_another():
    x, _ = haystack(4_000, 0, 60)
    y = np.random.default_rng(1).logistic(size=len(x)) < 2 * x[:, 0]
    x[:, 0] += x[:, 1]  # x1 tells nothing alone, but it is the error in x0
    assert used(AdjustedProbability().fit(x, y)) >= {"x0", "x1"}


def test_apm_finds_an_exclusive_or_of_columns_that_it_did_not_select():
    x, _ = haystack(4_000, 0, 40)
    differ = (x[:, 30] > 0) ^ (x[:, 31] > 0)
    y = np.random.default_rng(1).logistic(size=len(x)) < x[:, 0] + 2 * differ - 1
    assert not used(AdjustedProbability().fit(x, y)) & {"x30", "x31"}
    assert AdjustedProbability(pairs=1).fit(x, y).pairs_ == [("x30", "x31")]


def test_apm_keeps_the_columns_that_the_modeller_names():
    x, y = haystack(2_000, 0, 40)
    names = [f"x{position}" for position in range(40)]
    assert "x39" not in used(AdjustedProbability().fit(x, y))
    assert "x39" in used(AdjustedProbability(columns={"x39": {"cuts": [0.0]}}).fit(x, y))
    assert len(used(AdjustedProbability(evidence=names).fit(x, y))) == 40
    assert len(used(AdjustedProbability(refit=False).fit(x, y))) == 40


def test_apm_selects_alike_in_batches_with_weights_and_among_three_classes():
    x, y = haystack(3_000, 0, 40)
    table = pl.DataFrame(x).with_columns(y=y * (1 + (x[:, 3] > 0.5)), w=1 + np.arange(3_000) % 2)
    repeated = table.with_columns(pl.col("w").repeat_by("w")).explode("w")
    whole = AdjustedProbability().fit(repeated.drop("y", "w"), repeated["y"])
    batched = batches.fit(AdjustedProbability(), lambda: table.iter_slices(700), "y", weight="w")
    assert {f"column_{position}" for position in range(4)} <= used(whole) == used(batched)


def test_a_few_columns_of_a_wide_matrix_are_exact_in_onnxruntime(tmp_path):
    x, y = haystack(2_000, 0)
    fitted = AdjustedProbability().fit(x[:, ::-1], y)
    (path := tmp_path / "model.onnx").write_bytes(
        to_onnx(fitted, inputs="matrix").SerializeToString()
    )
    assert verify(fitted, path, data=x).passed
