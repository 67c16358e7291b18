"""A card's bins: their defaults, rules for all columns, the bins file, WoE and profiles."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import scorewright as sw
from benchmarks.data import PUBLIC_DATA
from scorewright_runtime import InputError
from tests.cli.running import run
from tests.samples import LOANS, loans
from tests.support import require

FEATURES, OUTCOME = loans()


def counted(values, rows, bads):
    """A column, labels and weights that stand for so many rows and bads at each value."""
    weights = np.concatenate([np.subtract(rows, bads), bads])
    return {"x": [*values, *values]}, np.repeat([0, 1], len(values)), weights


def edges(*table):
    return sw.WoeEncoder(columns={"x": {"type": "number"}}).fit(*counted(*table)).bins_["x"].edges


@pytest.mark.parametrize("odd", [-5.0, 5.0, None])
@pytest.mark.parametrize("method", [sw.NaiveBayesScore, sw.AdjustedProbability])
def test_thirty_rows_without_a_bad_do_not_take_the_best_points(method, odd):
    table = counted([0.0, 1.0, 2.0, odd], [2_000, 2_000, 2_000, 30], [400, 500, 700, 0])
    points = sw.Scorecard(method()).fit(*table).model_.score({"x": [0.0, odd]})["points"]
    assert points[1] <= points[0]


def test_a_small_bin_stays_only_if_it_differs_from_its_neighbour():
    assert len(edges([0, 1, 2], [3_000, 3_000, 100], [300, 600, 60])) == 2
    assert len(edges([0, 1, 2], [3_000, 3_000, 100], [300, 600, 26])) == 1


def test_a_turn_needs_a_clear_slope_on_both_sides():
    assert len(edges([0, 1, 2], [2_000] * 3, [600, 200, 500])) == 2
    assert len(edges([0, 1, 2], [2_000] * 3, [600, 200, 290])) == 1


def test_rules_for_all_columns_yield_to_a_columns_own():
    shared = {"min_bin_size": 0.15, "min_bads": 90, "missing": "neutral", "trend": "monotone"}
    encoder = sw.WoeEncoder(columns={"*": shared, "age": {"cuts": [21]}}, positive="bad")
    encoder.fit(FEATURES, OUTCOME)
    assert encoder.bins_["age"].edges == (21,)
    assert encoder.woe_["income"][0] == 0
    for name in ("amount", "utilisation", "purpose"):
        filled = encoder.counts_[name][encoder.counts_[name].any(axis=1)]
        assert filled.sum(axis=1).min() >= 750
        assert filled[:, 0].min() >= 90


@pytest.mark.parametrize(("significance", "bins"), [(0.05, 3), (0.001, 2)])
def test_neighbours_can_be_made_to_differ_significantly(significance, bins):
    table = counted([0, 1, 2], [2_000] * 3, [200, 250, 600])  # the first two differ at p = 0.012
    encoder = sw.WoeEncoder(columns={"*": {"significance": significance}}).fit(*table)
    assert len(encoder.bins_["x"].edges) + 1 == bins


@pytest.mark.parametrize("method", ["apm", "naive-bayes"])
@pytest.mark.parametrize("name", ["loans", "hmeq.csv.gz", "crx.csv"])
def test_an_unedited_bins_file_gives_the_same_card(name, method, tmp_path):
    data = LOANS if name == "loans" else PUBLIC_DATA / name
    target, bad = {"loans": ("outcome", "bad"), "crx.csv": ("class", "-")}.get(name, ("BAD", 1))
    require(data.exists(), "the public data")
    first, second, config = (tmp_path / name for name in ("a.json", "b.json", "bins.toml"))
    fit = "fit", data, "--target", target, "--method", method, "--folds", 0
    card = "--positive", bad, "--points", 600, "--reasons", 3
    run(*fit, *card, "--out", first)
    run("bins", first, "--out", config)
    assert run(*fit, *card, "--config", config, "--out", second).status == 0
    assert sw.load(second).sha256 == sw.load(first).sha256


def test_woe_is_the_log_ratio_of_shares_and_feeds_a_pipeline():
    table = counted(["a", "b"], [1_000, 1_000], [100, 300])
    woe = sw.WoeEncoder().fit(*table).transform({"x": ["a", "b", "new", None]})[:, 0]
    expected = np.log(np.array([100.5, 300.5]) / 401 / (np.array([900.5, 700.5]) / 1_601))
    np.testing.assert_allclose(woe, [*expected, 0, 0], atol=1e-9)
    frame = pl.read_csv(LOANS).drop("outcome").to_pandas()
    encoder = sw.WoeEncoder().set_output(transform="pandas")
    pipeline = make_pipeline(encoder, LogisticRegression()).fit(frame, OUTCOME)
    assert roc_auc_score(OUTCOME, pipeline.predict_proba(frame)[:, 1]) > 0.75
    assert not encoder.transform(frame)["loan_id"].any()


def test_a_profile_agrees_with_the_usual_formulas():
    table = FEATURES.with_columns(copy=pl.col("age") + np.arange(len(FEATURES)) % 9)
    found = sw.profile(table, OUTCOME, positive="bad")
    encoder = sw.WoeEncoder(positive="bad").set_output(transform="pandas")
    woe = encoder.fit_transform(table.to_pandas(), OUTCOME)
    inflation = dict(zip(woe, np.diag(np.linalg.inv(woe.corr())), strict=True))
    for name, _, missing, _, gini, vif, nearest, correlation in found.summary.rows:
        assert missing == table[name].null_count() / len(table)
        assert gini == pytest.approx(2 * roc_auc_score(OUTCOME == "bad", woe[name]) - 1)
        assert vif == pytest.approx(inflation[name])
        assert correlation == pytest.approx(woe[name].corr(woe[nearest]))
    assert {row[0]: row[-2] for row in found.summary.rows}["copy"] == "age"


def test_the_profile_command_prints_and_saves(tmp_path):
    command = "profile", LOANS, "--target", "outcome", "--positive", "bad"
    assert all(text in run(*command).out for text in ("VIF", "rate of bad", "is an identifier"))
    run(*command, "--table", "bins", "--out", tmp_path / "woe.csv")
    assert pl.read_csv(tmp_path / "woe.csv")["rows"].sum() == len(FEATURES) * FEATURES.width


def test_woe_needs_weight_in_both_classes():
    with pytest.raises(InputError, match="only 1 class has rows that weigh"):
        sw.WoeEncoder().fit(*counted([1, 2], [50, 50], [0, 0]))
