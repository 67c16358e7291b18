import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, logit
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

from scorewright import AdjustedProbability, CascadeBoosting, NaiveBayesScore
from scorewright.trainers.apm import fitting, solver
from scorewright_runtime import InputError
from tests.samples import mixed_table


def category_table(classes, rows=800):
    """Correlated categories, for which the evidence is plain to compute."""
    random = np.random.default_rng(2)
    y = random.integers(0, classes, rows)
    shared = y + random.normal(size=rows)
    codes = np.digitize(shared[:, None] + random.normal(size=(rows, 3)), [-0.5, 0.5, 1.5])
    return codes, pl.DataFrame(codes).cast(pl.String), y


def published_loss(codes, y, has_intercept):
    """The log loss as a function of the exponents and then the intercepts, from the formulas."""
    is_class = np.eye(y.max() + 1)[y]
    prior = (is_class.sum(axis=0) + 1) / (len(y) + is_class.shape[1])
    counts = [np.eye(4)[column].T @ is_class for column in codes.T]
    rates = [(own + 10 * prior) / (own.sum(axis=1, keepdims=True) + 10) for own in counts]
    evidence = np.array([np.log(r / prior)[c] for r, c in zip(rates, codes.T, strict=True)])
    lanes = 1 if len(prior) == 2 else len(prior)

    def loss(x):
        exponents, intercepts = x[: 3 * lanes].reshape(3, 1, lanes), x[3 * lanes :]
        free = np.pad(intercepts, (len(prior) - lanes, 0)) * has_intercept
        scores = np.log(prior) + free + (exponents * evidence).sum(axis=0)
        return -(log_softmax(scores, axis=1) * is_class).sum() / len(y)

    return loss, 3 * lanes, lanes


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("norm", [None, 0.5, "cv"])
def test_exponents_agree_with_an_independent_optimiser(classes, fit_intercept, norm):
    codes, table, y = category_table(classes)
    fitted = AdjustedProbability(norm=norm, refit=False, fit_intercept=fit_intercept).fit(table, y)
    loss, count, lanes = published_loss(codes, y, fit_intercept)
    length = fitted.norm_ if norm == "cv" else norm
    sphere = [{"type": "eq", "fun": lambda x: x[:count] @ x[:count] - length}] if norm else []
    start = np.full(count + lanes, 0.3)
    best = minimize(
        loss, start, method="SLSQP", jac="3-point", constraints=sphere, options={"ftol": 1e-15}
    )
    np.testing.assert_allclose(np.ravel([*fitted.exponents_.values()]), best.x[:count], atol=1e-5)
    assert log_loss(y, fitted.predict_proba(table)) == pytest.approx(best.fun, abs=1e-8)


def test_the_refit_agrees_with_an_independent_optimiser():
    random = np.random.default_rng(0)
    x = random.integers(0, 10, (4_000, 1)).astype(float)
    y = random.logistic(size=4_000) < 1.5 * np.sin(1.3 * x[:, 0])
    categories = np.arange(10.0)[:, None]
    offset = AdjustedProbability(refit=False).fit(x, y).decision_function(categories)
    fitted = AdjustedProbability().fit(x, y)

    def objective(w):
        scores = (offset + w[:10] + w[10])[x[:, 0].astype(int)]
        roughness = 0.05 * w[:10] @ w[:10] + 10 / 4 * (np.diff(w[:10]) ** 2).sum()
        return (np.logaddexp(0, scores) - y * scores).sum() + fitted.refit_penalty_ / 2 * roughness

    w = minimize(objective, np.zeros(11), jac="3-point").x
    np.testing.assert_allclose(
        fitted.decision_function(categories), offset + w[:10] + w[10], atol=1e-4
    )


def test_both_kinds_of_newton_step_reach_one_model(monkeypatch):
    table, y = mixed_table(3_000)
    y = np.where(np.sin(4 * table["a"]) > 0.5, 0, y)  # leaves the refit something to do
    # Cross-validation solves roughly, and so may settle a near tie either way.
    monkeypatch.setattr(fitting, "REFIT_PENALTIES", (2.5,))
    with_histograms = AdjustedProbability(norm=1.0).fit(table, y)
    monkeypatch.setattr(solver, "_suits_pair_histograms", lambda rows: False)
    matrix_free = AdjustedProbability(norm=1.0).fit(table, y)
    assert with_histograms.refit_penalty_ == 2.5
    scores = (fitted.decision_function(table) for fitted in (matrix_free, with_histograms))
    np.testing.assert_allclose(*scores, atol=1e-4)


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
        ({"cv": 1}, "at least 2 folds"),
        ({"evidence": ["absent"]}, "'absent', which is not a column"),
        ({"evidence": [("a", "b", "noise")]}, "two column names"),
        ({"evidence": [object()]}, "not object"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        AdjustedProbability(**settings).fit(*mixed_table())
