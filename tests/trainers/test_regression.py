import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, TweedieRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from scorewright import AdditiveRegressor, AdjustedProbability, batches
from scorewright.ir.description import Counts
from scorewright.ir.model import Model
from scorewright_runtime import InputError
from tests.engines import assert_engines_agree

LOSSES = ["squared", "poisson", "gamma", "tweedie", "fraction"]
CUTS = [-1.0, 0.0, 0.5]


def policies(loss, rows=2_000, seed=0):
    """A table, totals over each row's exposure, those exposures, and the true rates."""
    random = np.random.default_rng(seed)
    age, noise = random.normal(size=(2, rows))
    region, exposure = random.integers(3, size=rows), random.uniform(0.5, 2, rows)
    score = 0.5 * np.tanh(2 * age) + np.array([-0.4, 0.0, 0.4])[region]
    table = pl.DataFrame({"age": age, "region": np.array(list("nsw"))[region], "noise": noise})
    rates = {"squared": 1e5 + 3e3 * score, "fraction": expit(score)}.get(loss, 2 * np.exp(score))
    claims = random.poisson(rates * exposure)
    totals = {
        "squared": rates * exposure + 2e3 * random.normal(size=rows),
        "poisson": claims,
        "gamma": random.gamma(3 * exposure, rates / 3),
        "tweedie": random.gamma(2 * claims, 0.5),
        "fraction": exposure * random.beta(2 * expit(score), 2 * expit(-score)),
    }
    return table, totals[loss], exposure, rates


@parametrize_with_checks([AdditiveRegressor(), AdditiveRegressor("tweedie")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("loss", LOSSES)
def test_without_a_penalty_it_is_a_glm_on_the_bins(loss):
    table, y, exposure, _ = policies(loss)
    weights, table = 1 + np.arange(len(y)) % 3, table.drop("noise")
    fitted = AdditiveRegressor(loss, penalty=0, columns={"age": {"cuts": CUTS}})
    fitted.fit(table, y, weights, exposure)
    bins = np.eye(4)[np.digitize(table["age"], CUTS)][:, 1:]
    design = np.hstack([bins, table["region"].to_dummies(drop_first=True)])
    rates, sizes = y / exposure, weights * exposure
    exact = {"solver": "newton-cholesky", "tol": 1e-13}
    if loss == "fraction":
        both = np.vstack([design] * 2), np.repeat([1, 0], len(y)), np.r_[y, exposure - y]
        peer = LogisticRegression(C=np.inf, **exact).fit(*both[:2], both[2] * np.tile(weights, 2))
        expected = peer.predict_proba(design)[:, 1]
    else:
        power = {"poisson": 1, "gamma": 2, "tweedie": 1.5}.get(loss)
        peer = TweedieRegressor(power=power, alpha=0, **exact) if power else LinearRegression()
        expected = peer.fit(design, rates, sizes).predict(design)
    assert_allclose(fitted.predict(table), expected, rtol=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_it_finds_the_rate_for_one_unit(loss):
    table, y, exposure, rates = policies(loss)
    fitted = AdditiveRegressor(loss).fit(table, y, exposure=exposure)
    assert np.mean((fitted.predict(table) - rates) ** 2) < 0.04 * rates.var()


@pytest.mark.parametrize("loss", ["squared", "poisson", "fraction"])  # one of each link
def test_no_bit_differs_in_any_engine(loss, tmp_path):
    table, y, exposure, _ = policies(loss, 500)
    assert_engines_agree(
        AdditiveRegressor(loss).fit(table, y, None, exposure).model_, table, tmp_path
    )


@pytest.mark.parametrize("loss", ["squared", "tweedie"])
@pytest.mark.parametrize("unit", [1e-12, 1e15])
def test_the_units_of_the_target_and_exposure_do_not_matter(loss, unit):
    table, y, exposure, _ = policies(loss)
    plain = AdditiveRegressor(loss).fit(table, y, exposure=exposure).predict(table)
    other = AdditiveRegressor(loss).fit(table, y * unit, exposure=exposure * 365).predict(table)
    assert_allclose(other * 365 / unit, plain, rtol=1e-7)


def test_weights_are_frequencies():
    table, y, exposure, _ = policies("poisson")
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    rows = np.arange(len(y)).repeat(weights)
    weighted = AdditiveRegressor("poisson").fit(table, y, weights, exposure)
    repeated = AdditiveRegressor("poisson").fit(table[rows], y[rows], None, exposure[rows])
    assert_allclose(weighted.predict(table), repeated.predict(table), rtol=1e-7)


@pytest.mark.parametrize("settings", [{"pairs": 1}, {"loss": "gamma", "monotone": True}])
def test_batches_give_the_model_of_the_whole_table(settings):
    table, y, exposure, _ = policies("gamma")
    y = y * (1 + ((table["age"] > 0) ^ (table["noise"] > 0)).to_numpy())
    whole = AdditiveRegressor(**settings).fit(table, y, exposure=exposure)
    rows = table.with_columns(y=y, years=exposure).sort("y")
    batched = batches.fit(clone(whole), lambda: rows.iter_slices(700), "y", exposure="years")
    assert batched.pairs_ == whole.pairs_ == [("age", "noise")] * ("pairs" in settings)
    assert_allclose(pickle.loads(pickle.dumps(batched)).predict(table), whole.predict(table), 1e-7)


def test_only_a_regressor_takes_an_exposure():
    rows = pl.DataFrame({"x": [1, 2], "y": [0, 1], "years": [1, 1]})
    with pytest.raises(InputError, match="an exposure needs AdditiveRegressor"):
        batches.fit(AdjustedProbability(), lambda: [rows], "y", exposure="years")


def test_settings_shape_the_bins():
    table, y, _, _ = policies("gamma")
    columns = {"age": {"trend": "rising", "min_bin_size": 300}, "noise": {"use": False}}
    fitted = AdditiveRegressor("gamma", columns=columns).fit(table, y)
    age, _ = fitted.model_.description.columns
    assert len(age.counts) > 3
    assert min(rows for (rows,) in age.counts[1:]) >= 300
    along = fitted.predict(table.with_columns(region=pl.lit("n")).sort("age"))
    assert (np.diff(along) >= 0).all()


def test_a_monotone_model_tells_apart_the_small_values_of_a_skewed_amount():
    random = np.random.default_rng(0)
    x = random.normal(size=(3_000, 1))
    y = np.exp(3 * x[:, 0]) * random.gamma(4, 0.25, 3_000)
    found = AdditiveRegressor("gamma", monotone=True).fit(x, y).predict([[-1.0], [0.0], [1.0]])
    assert_allclose(np.log(found), [-3, 0, 3], atol=0.4)


def test_a_step_and_many_categories_are_found_beside_a_far_outlier():
    random = np.random.default_rng(0)
    x, town = random.uniform(size=8_000), random.integers(100, size=8_000)
    means = 3 * (x > 0.987) + 0.5 * random.normal(size=100)[town]
    y = np.append(means[:-1] + random.normal(size=7_999), 40)
    table = {"x": x, "town": town.astype(str)}
    assert np.mean((AdditiveRegressor().fit(table, y).predict(table) - means) ** 2) < 0.04


def test_the_file_keeps_each_bins_sums_and_the_loss():
    table, y, exposure, _ = policies("tweedie")
    fitted = AdditiveRegressor("tweedie").fit(table.select("region"), y, exposure=exposure)
    facts = Model.from_json(fitted.model_.to_json()).description
    (counts,), is_north = facts.counts, (table["region"] == "n").to_numpy()
    assert counts.by_class[0][2] == is_north.sum()
    assert counts.totals[2] == pytest.approx(y[is_north].sum())
    assert counts.exposures[2] == pytest.approx(exposure[is_north].sum())
    assert (facts.loss.name, facts.loss.power) == ("tweedie", 1.5)
    assert facts.loss.mean == pytest.approx(y.sum() / exposure.sum())
    assert facts.tables


@pytest.mark.parametrize(("loss", "value"), [("squared", 0), ("gamma", 7.5), ("fraction", 1)])
def test_a_constant_target_is_predicted(loss, value):
    table = policies(loss, 100)[0]
    found = AdditiveRegressor(loss).fit(table, np.full(100, value)).predict(table)
    assert_allclose(found, value, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "y", "exposure", "message"),
    [
        ({"loss": "huber"}, [1, 2], None, "loss must be one of 'squared'"),
        ({"loss": "tweedie", "power": 2}, [1, 2], None, "power must be"),
        ({"penalty": -1}, [1, 2], None, "penalty must be"),
        ({"columns": {"x": {"min_bads": 5}}}, [1, 2], None, "needs two classes"),
        ({}, [1, None], None, "row 1.*missing"),
        ({}, [1, np.inf], None, "row 1.*infinite"),
        ({}, ["a", "b"], None, "'target'"),
        ({"loss": "poisson"}, [1, -1], None, "row 1.*below 0"),
        ({"loss": "poisson"}, [0, 0], None, "every target is 0"),
        ({"loss": "gamma"}, [0, 1], None, "row 0.*'tweedie' allows 0"),
        ({"loss": "fraction"}, [0, 1.5], None, "row 1.*above 1"),
        ({}, [1, 2], [1, -1], "'exposure'.*below 0"),
        ({}, [1, 2], [1, 0], "row 1.*exposure of 0"),
        ({}, [0, 0], [0, 0], "exposure of 0"),
        ({}, [1, 2], [1], "2 targets but 1 exposures"),
    ],
)
def test_what_cannot_be_fitted_is_refused(settings, y, exposure, message):
    with pytest.raises(InputError, match=message):
        AdditiveRegressor(**settings).fit({"x": [1, 2]}, y, exposure=exposure)


@pytest.mark.parametrize(
    ("rows", "told"),
    [
        ([0, 1, 50, 30], (0, None, 350, None)),
        ([0, 6, 50, 4], (0, None, 350, None)),
        ([0, 10, 50, 30], (0, 70, 350, 210)),
    ],
)
def test_no_total_of_a_few_rows_is_stored_or_left_to_subtraction(rows, told):
    weights = np.array(rows, dtype=float)
    assert Counts.of_amounts(("x",), weights, 7 * weights).totals == told


def test_the_one_amount_in_a_bin_is_not_in_the_model_file(tmp_path):
    x = np.random.default_rng(0).normal(size=(2000, 1))
    y = 100 + 10 * x[:, 0]
    x[0], y[0] = np.nan, 123.4567
    AdditiveRegressor().fit(x, y).model_.save(tmp_path / "model.json")
    assert "123.4567" not in (tmp_path / "model.json").read_text()


def test_a_few_bins_do_not_go_to_narrow_bumps_of_noise():
    random = np.random.default_rng(0)
    age = random.integers(18, 80, 5000)
    claims = random.poisson(np.where(age < 25, 0.45, 0.22))
    tariff = AdditiveRegressor(loss="poisson", columns={"*": {"max_bins": 6}})
    tariff.fit(age[:, None], claims)
    prices = tariff.predict(age[:, None])
    assert np.unique(prices, return_counts=True)[1].min() >= 0.05 * len(age)


def test_an_exposure_may_be_a_series_whose_name_is_a_number():
    table, y, exposure, _ = policies("poisson")
    numbered, bare = (
        AdditiveRegressor("poisson").fit(table, y, exposure=own).predict(table)
        for own in (pd.Series(exposure, name=3), exposure)
    )
    assert (numbered == bare).all()


def test_a_column_that_leaks_the_amount_is_named():
    table, _, exposure, _ = policies("poisson")
    random = np.random.default_rng(1)
    claims = random.poisson(0.1 * exposure)

    def warnings(loss, y, **leak):
        fitted = AdditiveRegressor(loss=loss).fit(table.with_columns(**leak), y)
        return fitted.model_.description.warnings

    assert not warnings("poisson", claims)
    (of_zeros,) = warnings("poisson", claims, cost=claims * random.gamma(2, 500, len(claims)))
    assert "'cost' gives away that the target is 0 in 8" in of_zeros
    assert not warnings("squared", exposure)
    (of_copy,) = warnings("squared", exposure, months=12 * exposure)
    assert "'months' alone all but gives the target away" in of_copy
