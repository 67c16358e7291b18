"""What every classifier promises, whatever its method."""

import pickle
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from scorewright import (
    AdjustedProbability,
    CascadeBoosting,
    NaiveBayesScore,
    ProbabilityResampling,
    Scorecard,
    to_onnx,
    to_pmml,
)
from scorewright_runtime import InputError
from tests.samples import mixed_table, same_bits

ADDITIVE = [NaiveBayesScore, AdjustedProbability]
every_method = pytest.mark.parametrize(
    "method", [*ADDITIVE, ProbabilityResampling, CascadeBoosting]
)
additive_methods = pytest.mark.parametrize("method", ADDITIVE)


@parametrize_with_checks([NaiveBayesScore(), AdjustedProbability(), Scorecard(NaiveBayesScore())])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@additive_methods
def test_pipelines_searches_clones_and_pickles(method):
    table, y = mixed_table()
    frame, name = table.to_pandas(), method.__name__.lower()
    pipeline = make_pipeline(FunctionTransformer(), method())
    search = GridSearchCV(pipeline, {f"{name}__max_bins": [2, 16]}, scoring="roc_auc", cv=3)
    assert search.fit(frame, y).best_params_ == {f"{name}__max_bins": 16}
    for copy in (pickle.loads(pickle.dumps(search)), clone(search.best_estimator_).fit(frame, y)):
        assert (copy.predict_proba(frame) == search.predict_proba(frame)).all()


@every_method
@pytest.mark.parametrize("classes", [2, 3])
def test_files_are_the_same_bytes_on_any_number_of_threads(method, classes):
    table, y = mixed_table(120_000 // classes**2, classes)
    table = table.with_columns(**{f"more {i}": pl.col("noise").shift(i) for i in range(1, 12)})

    def files(threads):
        with threadpool_limits(threads):
            fitted = method(n_jobs=threads).fit(table, y)
        return fitted.model_.to_json(), to_onnx(fitted).SerializeToString(), to_pmml(fitted)

    assert files(1) == files(3)


@every_method
def test_every_kind_of_table_gives_one_model(method):
    table, y = mixed_table()
    encoded = table.cast({"colour": pl.Categorical})
    tables = table.to_pandas(), table.to_arrow(), table.to_dict(as_series=False), encoded
    expected = method().fit(table, y).model_
    assert all(method().fit(other, list(y)).model_ == expected for other in tables)


@additive_methods
@pytest.mark.parametrize("classes", [2, 3])
def test_weights_are_frequencies(method, classes):
    table, y = mixed_table(classes=classes)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    repeated = np.arange(len(y)).repeat(weights)

    def scores(rows, sample_weight):
        estimator = method()
        if "cv" in estimator.get_params():
            estimator.cv = [(rows % 3 != fold, rows % 3 == fold) for fold in range(3)]
        return estimator.fit(table[rows], y[rows], sample_weight).decision_function(table)

    weighted = scores(np.arange(len(y)), weights)
    np.testing.assert_allclose(weighted, scores(repeated, None), atol=1e-7)


@every_method
@pytest.mark.parametrize("labels", [[False, True], [-5, 2**40], [0.0, 3.0], ["no", "yes"]])
def test_labels_keep_their_type(method, labels):
    table, y = mixed_table()
    fitted = method().fit(table, pd.Series(np.array(labels)[y]))
    row = fitted.model_.score_row(table.row(0, named=True))
    assert type(row["prediction"]) is type(labels[0])
    assert list(row)[:3] == ["prediction", *(f"probability_{label}" for label in labels)]
    assert fitted.predict(table).tolist() == fitted.model_.score(table)["prediction"].tolist()


@additive_methods
def test_the_positive_class_turns_only_the_score(method):
    table, y = mixed_table()
    usual, turned = (method(positive=positive).fit(table, y) for positive in (None, 0))
    assert (turned.model_.score(table)["score"] == -usual.model_.score(table)["score"]).all()
    assert (turned.decision_function(table) == usual.decision_function(table)).all()
    assert (turned.predict(table) == usual.predict(table)).all()


@additive_methods
@pytest.mark.parametrize("positive", ["a", "b"])
def test_the_first_class_wins_a_tie(method, positive):
    fitted = method(positive=positive).fit(np.ones((10, 1)), ["a", "b"] * 5)
    result = fitted.model_.score_row({})
    assert (result["score"], result["prediction"]) == (0.0, "a")


@additive_methods
def test_what_training_never_saw_contributes_nothing(method):
    table, y = mixed_table()
    model = method().fit(table.select("a", "colour"), y).model_
    (constant,) = model.description.tables[0].rows[0]
    assert model.score_row({"a": None, "colour": "purple"})["score"] == constant
    assert model.score_row({"a": None, "colour": None})["score"] != constant
    outer = [model.score_row({"a": a, "colour": "red"}) for a in (table["a"].max(), 1e300, np.inf)]
    assert outer[0] == outer[1] == outer[2]


@additive_methods
def test_a_bin_without_events_and_a_column_of_mostly_zeros(method):
    random = np.random.default_rng(0)
    x = np.where(random.random(8_000) < 0.95, 0, random.uniform(1, 9, 8_000))[:, None]
    fitted = method().fit(x, random.random(8_000) < x[:, 0] / 10)
    scores = fitted.decision_function([[0], [2], [5], [8]])
    assert np.isfinite(scores).all()
    assert (np.diff(scores) > 0).all()


@every_method
def test_unsafe_columns_stay_out_with_a_reason(method):
    table, y = mixed_table(4_000)
    order = np.argsort(y, kind="stable")  # so that anything in row order gives the class away
    table, y, random = table[order], y[order], np.random.default_rng(0)
    days = [date(2020, 1, 1) + timedelta(row // 100) for row in range(4_000)]
    unsafe = {
        "name": ([f"person {row}" for row in range(4_000)], "identifier"),
        "customer_id": (np.arange(4_000), "identifier"),
        "day": (days, "dates"),
        "day as text": (list(map(str, days)), "dates"),
        "branch": (random.integers(0, 150, 4_000).astype(str), "by chance"),
        "same": (["x"] * 4_000, "constant"),
        "blank": (pl.Series([None] * 4_000, dtype=pl.String), "empty"),
        "void": (np.full(4_000, np.nan), "empty"),
    }
    table = table.hstack(pl.DataFrame({name: cells for name, (cells, _) in unsafe.items()}))
    model = method().fit(table, y).model_
    for name, (_, reason) in unsafe.items():
        assert reason in model.description.left_out[name]
    assert b"person" not in model.to_json()


@every_method
def test_rare_strings_are_not_copied_into_files(method):
    table, y = mixed_table(2_000)
    employers = [
        f"Rare {row}" if row % 10 == 0 else f"Big {y[row] * (row % 3)}" for row in range(2_000)
    ]
    fitted = method().fit(table.with_columns(employer=pl.Series(employers)), y)
    for contents in (fitted.model_.to_json(), to_pmml(fitted).encode()):
        assert b"Big 1" in contents
        assert b"Rare" not in contents


@additive_methods
def test_many_levels_with_a_weak_effect_do_not_hurt(method):
    def sample(seed):
        table, y = mixed_table(8_000, seed=seed)
        random = np.random.default_rng(seed)
        branch = random.integers(0, 400, 8_000)
        y = np.where((branch < 12) & (random.random(8_000) < 0.9), 1, y)
        return table.with_columns(branch=branch.astype(str)), y

    (table, y), (new_table, new_y) = sample(1), sample(2)

    def auc(columns):
        fitted = method().fit(table[columns], y)
        return roc_auc_score(new_y, fitted.decision_function(new_table))

    assert auc(table.columns) > auc(table.columns[:-1]) - 0.003


@every_method
def test_a_column_that_leaks_the_target_is_named(method):
    table, y = mixed_table()
    assert not method().fit(table, y).model_.description.warnings
    (warning,) = method().fit(table.with_columns(paid=y), y).model_.description.warnings
    assert "'paid'" in warning


@every_method
def test_columns_are_matched_by_name(method):
    table, y = mixed_table()
    model = method().fit(table, y).model_
    shuffled = table.select(table.columns[::-1]).with_columns(extra=1)
    assert same_bits(model.score(shuffled), model.score(table))


@every_method
@pytest.mark.parametrize(
    ("table", "y", "weights", "message"),
    [
        ({"x": [1, 2]}, [1, 1], None, "1 class"),
        ({"x": []}, [], None, "no rows"),
        ({"x": [1, 2, 3]}, ["a", None, "b"], None, "row 1: the label is missing"),
        ({"x": [1, 2, 3]}, [0, 1, np.nan], None, "row 2: the label is missing"),
        ({"x": [1, 2]}, [0.5, 1.5], None, "continuous"),
        ({"x": [1, 2]}, [0, 1, 1], None, "2 rows but 3 labels"),
        ({"x": [1, 2]}, [0, 1], [1, -1], "row 1 has weight -1"),
        ({"x": [1, 2]}, [0, 1], [np.nan, 1], "row 0 has weight nan"),
        ({"x": [1, 2]}, [0, 1], [0, 0], "every weight is zero"),
        ({"x": [1, 2]}, [0, 1], [0, 1], "only 1 class"),
        ({"x": [1, 2]}, [0, 1], [0.001, 0.001], "weights count rows"),
        (pl.LazyFrame({"x": [1, 2]}), [0, 1], None, "collect it first"),
        ({"x": ["a", 2]}, [0, 1], None, "column 'x', row 1"),
        ({"x": ["a", "b\x01"]}, [0, 1], None, "column 'x', row 1: XML cannot hold"),
        ({"x\x00": [1, 2]}, [0, 1], None, "cannot name a column"),
        ({"x": range(1_001)}, range(1_001), None, "1,001 classes"),
        (np.zeros((2, 20_001)), [0, 1], None, "20,000 columns"),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["x", "x"]), [0, 1], None, "2 columns named 'x'"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(method, table, y, weights, message):
    with pytest.raises(InputError, match=message):
        method().fit(table, np.asarray(y) if isinstance(y, range) else y, weights)


@every_method
def test_a_notebook_shows_the_fitted_tables_and_text_stays_text(method):
    table, y = mixed_table()
    fitted = method().fit(table.rename({"a": "<blink>"}), y)
    page = fitted._repr_mimebundle_()["text/html"]
    assert fitted.model_.description.tables[0].title in page
    assert "&lt;blink&gt;" in page
    assert "<blink>" not in page
