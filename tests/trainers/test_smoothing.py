"""The smoothness prior against dense formulas, and what the fit under it promises."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from scorewright import AdjustedProbability, NaiveBayesScore, Scorecard
from scorewright.ir.bins import BinnedColumn
from scorewright.trainers.additive import prior, sums
from scorewright.trainers.additive.terms import Term
from scorewright.validation import grouped_folds
from scorewright_runtime.ir.nodes import Cut
from tests.samples import loans


def used(estimator):
    return {column.name for column in estimator.model_.program.used_inputs}


def test_the_prior_agrees_with_its_dense_matrices():
    random = np.random.default_rng(0)
    bins = Cut("bin", "x", (1.0, 2.0, 3.0, 4.0), (99.0,))
    form = Term.of(BinnedColumn(bins, random.uniform(5, 50, (7, 2))), is_ordered=True).form
    curvatures, slopes = random.uniform(1, 9, 7), random.normal(size=7)
    slopes -= curvatures * slopes.sum() / curvatures.sum()
    forms, steps = prior.Forms([form]), np.diff(np.eye(7), axis=0)

    def covariance(slope, other, lone):
        walk = steps.T @ np.diag(form.links[:-1]) @ steps + np.diag(form.ridges)
        deviations = np.linalg.inv(walk / other + np.diag(form.lone) / lone)
        return deviations + slope * np.outer(form.line, form.line)

    def with_intercept(values):
        return np.append(values.sum(), values)[:, None]

    contrasts, variances = null_space(np.ones((1, 7))), np.array([[0.3, 0.1, 0.4]])
    precision = contrasts @ np.linalg.inv(contrasts.T @ covariance(*variances[0]) @ contrasts)
    precision = precision @ contrasts.T
    penalty, given = prior.Prior(forms, variances), with_intercept(slopes)
    assert_allclose(penalty.times(given)[1:, 0], precision @ slopes, atol=1e-9)
    step = np.linalg.solve(precision + np.diag(curvatures), slopes)
    assert_allclose(penalty.step(with_intercept(curvatures), given)[1:, 0], step, atol=1e-8)

    cautious = curvatures + np.abs(slopes) / 3
    hessian = np.diag(cautious) - np.outer(cautious, cautious) / cautious.sum()
    (factors,) = forms.log_bayes_factors(0 * given, given, with_intercept(curvatures), 1.0)
    for logs, factor in zip(prior._GRID, factors, strict=True):
        own = covariance(*np.exp(logs))
        spread = np.eye(7) + hessian @ own
        twice = slopes @ own @ np.linalg.solve(spread, slopes) - np.linalg.slogdet(spread)[1]
        assert factor == pytest.approx(twice / 2, abs=1e-6)


def signal_in_every_column(rows, columns, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns)) + 0.5 * random.normal(size=(rows, 1))
    return x, random.logistic(size=rows) < x @ random.normal(size=columns) * 2 / columns**0.5


@pytest.mark.parametrize(("estimator", "limit"), [(AdjustedProbability, 40), (Scorecard, 250)])
@pytest.mark.parametrize("columns", [10, 100])
def test_no_width_or_constraint_takes_many_passes(estimator, limit, columns, monkeypatch):
    passes, expand = [], sums.RowSums.expand
    monkeypatch.setattr(sums.RowSums, "expand", lambda *given: passes.append(1) or expand(*given))
    estimator().fit(*signal_in_every_column(10_000, columns))
    assert 0 < len(passes) <= limit


def test_threads_do_not_change_a_large_fit():
    x, y = signal_in_every_column(30_000, 8)
    y ^= (x[:, 0] > 1) & (x[:, 1] > 1)
    one, three = (AdjustedProbability(pairs=2, n_jobs=n).fit(x, y).model_ for n in (1, 3))
    assert one.to_json() == three.to_json()


@pytest.mark.parametrize("seed", range(4))
def test_no_pair_comes_from_noise(seed):
    x, y = signal_in_every_column(1_000, 40, seed)
    assert AdjustedProbability(pairs=20).fit(x, y).pairs_ == []


def test_two_more_columns_of_noise_cost_little_at_any_width():
    random = np.random.default_rng(0)
    x = random.normal(size=(11_000, 66))
    y = random.logistic(size=len(x)) < 0.15 * x[:, :20].sum(axis=1)

    def auc(width):
        fitted = AdjustedProbability().fit(x[:1_000, :width], y[:1_000])
        return roc_auc_score(y[1_000:], fitted.decision_function(x[1_000:, :width]))

    assert max(auc(width) - auc(width + 2) for width in (20, 30, 32, 64)) < 0.005


def rare_events(rows, seed):
    """About 2% are events. Five columns matter, and 25 do not."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 30))
    return x, random.logistic(size=rows) < 0.55 * x[:, :5].sum(axis=1) - 4.6


@pytest.mark.parametrize("method", [AdjustedProbability, NaiveBayesScore])
@pytest.mark.parametrize("seed", range(3))
def test_a_scorecard_of_rare_events_keeps_at_most_one_column_of_noise(method, seed):
    kept, real = (
        used(Scorecard(method()).fit(*rare_events(6_000, seed))),
        {f"x{j}" for j in range(5)},
    )
    assert len(kept - real) <= 1
    assert len(kept & real) >= 4


def test_a_scorecard_of_few_events_is_calibrated():
    new, new_y = rare_events(40_000, 9)
    scores = Scorecard().fit(*rare_events(6_000, 0)).decision_function(new)
    assert 0.8 < LogisticRegression(C=1e6).fit(scores[:, None], new_y).coef_.item() < 1.25


@pytest.mark.parametrize("method", [AdjustedProbability, NaiveBayesScore])
@pytest.mark.parametrize("are_named", [False, True])
def test_a_limit_on_columns_passes_over_those_that_repeat_another(method, are_named):
    random = np.random.default_rng(0)
    strong, weak, *errors = random.normal(size=(5, 5_000))
    table = {f"strong {n}": strong + 0.1 * error for n, error in enumerate(errors)} | {"weak": weak}
    y = random.logistic(size=5_000) < 2 * strong + 0.5 * weak
    columns = {name: {"max_bins": 8} for name in table if are_named}
    kept = used(Scorecard(method(max_columns=2, columns=columns)).fit(table, y))
    assert len(kept) == 2
    assert "weak" in kept


@pytest.mark.parametrize("monotone", [True, False])
def test_the_final_bins_give_the_same_weights_again(monotone):
    table, y = loans()
    table = table.hstack(pl.DataFrame(np.random.default_rng(0).normal(size=(len(y), 8))))
    first = AdjustedProbability(monotone=monotone).fit(table, y)
    columns = {
        bins.column: {"cuts": bins.edges, "specials": {str(code): code for code in bins.specials}}
        if isinstance(bins, Cut)
        else {"groups": bins.groups}
        for bins in (column.bins for column in first.model_.description.columns)
    }
    columns |= {name: {"use": False} for name in first.model_.description.left_out}
    again = AdjustedProbability(monotone=monotone, columns=columns).fit(table, y)
    assert_allclose(again.decision_function(table), first.decision_function(table), atol=1e-8)


def test_folds_by_customer_keep_repeated_rows_from_counting_as_evidence():
    random = np.random.default_rng(0)
    customer = np.arange(300).repeat(20)
    table, y = pl.DataFrame(random.normal(size=(300, 5))[customer]), random.integers(0, 2, 300)
    naive, grouped = (
        AdjustedProbability(cv=cv).fit(table, y[customer]).decision_function(table).std()
        for cv in (5, grouped_folds(customer))
    )
    assert grouped < 0.3 < 0.6 < naive
