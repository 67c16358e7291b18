import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from scorewright import AdjustedProbability, CascadeBoosting, NaiveBayesScore
from scorewright_runtime import InputError
from tests.samples import mixed_table


def category_table(classes, rows=800):
    """Correlated categories, for which the evidence is plain to compute."""
    random = np.random.default_rng(2)
    y = random.integers(0, classes, rows)
    shared = y + random.normal(size=rows)
    codes = np.digitize(shared[:, None] + random.normal(size=(rows, 3)), [-0.5, 0.5, 1.5])
    return codes, pl.DataFrame(codes).cast(pl.String), y


def published_loss(codes, y, has_intercept, smoothing=10, test=slice(None), train=slice(None)):
    """The log loss as a function of the exponents and then the intercepts, from the formulas."""
    is_class = np.eye(y.max() + 1)[y]
    prior = (is_class[train].sum(axis=0) + 1) / (len(y[train]) + is_class.shape[1])
    counts = [np.eye(4)[column].T @ is_class[train] for column in codes[train].T]
    rates = [(k + smoothing * prior) / (k.sum(axis=1, keepdims=True) + smoothing) for k in counts]
    evidence = np.array([np.log(r / prior)[c] for r, c in zip(rates, codes.T, strict=True)])
    lanes = 1 if len(prior) == 2 else len(prior)

    def loss(x):
        exponents, intercepts = x[: 3 * lanes].reshape(3, 1, lanes), x[3 * lanes :]
        free = np.pad(intercepts, (len(prior) - lanes, 0)) * has_intercept
        scores = np.log(prior) + free + (exponents * evidence).sum(axis=0)
        return -(log_softmax(scores, axis=1) * is_class)[test].sum() / len(y)

    return loss, 3 * lanes, lanes


def on_sphere(loss, count, lanes, norm):
    sphere = [{"type": "eq", "fun": lambda x: x[:count] @ x[:count] - norm}] if norm else []
    start, options = np.full(count + lanes, 0.3), {"ftol": 1e-15}
    return minimize(loss, start, method="SLSQP", jac="3-point", constraints=sphere, options=options)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("fit_intercept", "smoothing"), [(True, 10), (False, 0)])
@pytest.mark.parametrize("norm", [None, 0.5, "cv"])
def test_exponents_agree_with_an_independent_optimiser(classes, fit_intercept, smoothing, norm):
    codes, table, y = category_table(classes)
    settings = {"fit_intercept": fit_intercept, "smoothing": smoothing}
    fitted = AdjustedProbability(norm=norm, refit=False, **settings).fit(table, y)
    loss, count, lanes = published_loss(codes, y, fit_intercept, smoothing)
    best = on_sphere(loss, count, lanes, fitted.norm_ if norm == "cv" else norm)
    np.testing.assert_allclose(np.ravel([*fitted.exponents_.values()]), best.x[:count], atol=1e-5)
    assert log_loss(y, fitted.predict_proba(table)) == pytest.approx(best.fun, abs=1e-8)


def test_the_norm_is_the_best_of_a_coarse_grid_and_then_of_a_fine_one():
    codes, table, y = category_table(2, rows=150)
    splits = list(KFold(3).split(y))

    def held_out_loss(norm, train, test):
        loss, count, lanes = published_loss(codes, y, False, 10, train, train)
        x = on_sphere(loss, count, lanes, None).x
        x = x if x[:count] @ x[:count] <= norm else on_sphere(loss, count, lanes, norm).x
        return published_loss(codes, y, False, 10, test, train)[0](x)

    def best_of(grid):
        return np.argmin([sum(held_out_loss(norm, *split) for split in splits) for norm in grid])

    unbounded = on_sphere(*published_loss(codes, y, False), None).x[:3]
    coarse = np.geomspace(0.1, unbounded @ unbounded, 7)
    best = best_of(coarse)
    fine = np.geomspace(coarse[max(best - 1, 0)], coarse[min(best + 1, 6)], 7)
    fitted = AdjustedProbability(refit=False, fit_intercept=False, cv=splits).fit(table, y)
    assert fitted.norm_ == pytest.approx(fine[best_of(fine)], rel=1e-4)
    assert fitted.norm_ < 0.99 * unbounded @ unbounded


def test_direct_evidence_of_a_pure_bin_is_finite():
    x = np.repeat(["a", "b", "c"], 40)[:, None]
    y = np.r_[np.zeros(40), np.arange(80) % 2]
    fitted = AdjustedProbability(refit=False, smoothing=0, norm=1.0).fit(x, y)
    assert 0 < fitted.predict_proba(x)[0, 1] < 0.01


def test_an_exponent_never_reverses_a_trend():
    random = np.random.default_rng(0)
    driver = random.normal(size=3_000)
    table = {"driver": driver, "proxy": driver + 0.7 * random.normal(size=3_000)}
    y = random.logistic(size=3_000) < 2.5 * driver - table["proxy"]
    assert AdjustedProbability(refit=False).fit(table, y).exponents_["proxy"] < 0
    assert AdjustedProbability(refit=False, monotone=True).fit(table, y).exponents_["proxy"] == 0


def test_a_copied_column_shares_its_exponent():
    table, y = mixed_table(2_000)
    alone = AdjustedProbability(norm=None, refit=False).fit(table, y).exponents_["a"]
    shared = AdjustedProbability(norm=None, refit=False).fit(table.with_columns(copy="a"), y)
    assert shared.exponents_["a"] + shared.exponents_["copy"] == pytest.approx(alone, abs=1e-5)


def test_separable_classes_need_a_norm():
    x = np.arange(100.0)[:, None] // 50
    assert np.isfinite(AdjustedProbability().fit(x, x[:, 0]).decision_function(x)).all()
    with pytest.raises(InputError, match="told apart perfectly"):
        AdjustedProbability(norm=None).fit(x, x[:, 0])


def exclusive_or(rows, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 12))
    return x, (x[:, 3] > 0) ^ (x[:, 8] > 0) ^ (random.random(rows) < 0.05)


@pytest.mark.parametrize("as_categories", [False, True])
def test_pairs_find_an_exclusive_or_among_noise(as_categories):
    (x, y), (new_x, new_y) = exclusive_or(2_000, 0), exclusive_or(2_000, 1)
    if as_categories:
        x, new_x = (np.where(values > 0, "high", "low") for values in (x, new_x))
    fitted = AdjustedProbability(pairs=5).fit(x, y)
    assert fitted.pairs_[0] == ("x3", "x8")
    assert fitted.score(new_x, new_y) > 0.9
    assert AdjustedProbability().fit(x, y).score(new_x, new_y) < 0.55


def test_pairs_serve_many_classes():
    x = np.random.default_rng(0).integers(0, 3, (1_500, 5))
    y = (x[:, 1] + x[:, 4]) % 3
    fitted = AdjustedProbability(pairs=2).fit(x[:1_000], y[:1_000])
    assert fitted.pairs_[0] == ("x1", "x4")
    assert fitted.score(x[1_000:], y[1_000:]) == 1


def test_a_named_pair_is_evidence():
    (x, y), (new_x, new_y) = exclusive_or(2_000, 0), exclusive_or(2_000, 1)
    fitted = AdjustedProbability(evidence=[("x3", "x8")], refit=False).fit(x, y)
    assert [column.name for column in fitted.model_.program.used_inputs] == ["x3", "x8"]
    assert fitted.score(new_x, new_y) > 0.9


@pytest.mark.parametrize("positive", [0, 1])
def test_an_additive_model_is_scaled_into_its_tables(positive):
    table, y = mixed_table(2_000)
    inner = NaiveBayesScore(positive=positive).fit(table, y)
    fitted = AdjustedProbability(evidence=[inner.model_]).fit(table, y)
    exponent = fitted.exponents_["model 1"]
    rest = fitted.decision_function(table) - exponent * inner.decision_function(table)
    assert exponent > 0.8
    assert np.ptp(rest) < 1e-8


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("inner", ["unfitted", "fitted", "of other classes"])
def test_any_model_is_compiled_in(classes, inner):
    (table, y), (new_table, new_y) = mixed_table(2_000, classes), mixed_table(2_000, classes, 1)
    if inner == "unfitted":
        inner = CascadeBoosting()
    else:
        inner = CascadeBoosting().fit(table, y if inner == "fitted" else y + 10)
    fitted = AdjustedProbability(evidence=[inner, "noise"]).fit(table, y)
    assert fitted.score(new_table, new_y) > 1 / classes + 0.15


def test_another_systems_score_is_a_column():
    random = np.random.default_rng(0)
    theirs = random.uniform(0.02, 0.98, 4_000)
    y = random.logistic(size=4_000) < 2 * logit(theirs)
    table = {"their score": theirs, "ignored": y.astype(float)}
    fitted = AdjustedProbability(evidence=["their score"]).fit(table, y)
    assert roc_auc_score(y, fitted.decision_function(table)) > roc_auc_score(y, theirs) - 0.003
    assert log_loss(y, fitted.predict_proba(table)) < log_loss(y, theirs) - 0.03
    assert fitted.model_.description.left_out == {"ignored": "is not in `evidence`"}


@pytest.mark.parametrize("cv", [3, None, TimeSeriesSplit(3), ShuffleSplit(6, random_state=0)])
def test_cv_takes_what_scikit_learn_takes(cv):
    table, y = mixed_table()
    assert AdjustedProbability(cv=cv).fit(table, y).score(table, y) > 0.75


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"norm": -1}, "norm must be"),
        ({"pairs": 1.5}, "pairs must be"),
        ({"smoothing": -1}, "smoothing must be"),
        ({"cv": 1}, "at least 2 folds"),
        ({"evidence": ["absent"]}, "'absent', which is not a column"),
        ({"evidence": [("a", "b", "noise")]}, "two column names"),
        ({"evidence": [object()]}, "not object"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        AdjustedProbability(**settings).fit(*mixed_table())


@pytest.mark.parametrize("kind", [np.array, pd.Index])
def test_evidence_may_be_an_array_of_names(kind):
    _, table, y = category_table(2)
    names = table.columns[:2]
    given, listed = (AdjustedProbability(evidence=e).fit(table, y) for e in (kind(names), names))
    assert given.model_.sha256 == listed.model_.sha256


def test_a_pair_takes_no_columns_place_under_the_limit():
    a, b, noise, error = np.random.default_rng(0).normal(size=(4, 2_000))
    table, y = {"a": a, "b": b, "noise": noise}, a + b + 2 * a * b + 2 * error > 0
    fitted = AdjustedProbability(pairs=1, max_columns=3).fit(table, y)
    assert fitted.pairs_ == [("a", "b")]
    assert fitted.model_.description.left_out == {"noise": "adds nothing to the other columns"}


def test_weights_reach_the_last_step_of_nested_pipelines():
    codes, _, y = category_table(2)
    plain, weights = LogisticRegression(), 1 + 2 * y
    flat, nested = (
        AdjustedProbability(evidence=[inner]).fit(codes, y, weights).predict_proba(codes)
        for inner in (plain, make_pipeline(make_pipeline(plain)))
    )
    assert (flat == nested).all()
