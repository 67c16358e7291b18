"""The printed guarantees against a known truth, and the list's quality against a tuned tree."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom, binomtest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from benchmarks.quality.rule_lists import count_conditions, tuned_tree
from scorewright import CascadeBoosting
from scorewright.trainers.cascade.rules import lower_bound
from tests.support import data_set_names, load_data_set
from tests.trainers.test_cascade import column, every_variant, loans

# Every row that there can be, each as likely as another, so a rule's true accuracy is a mean.
POPULATION = np.indices([4] * 5).reshape(5, -1).T


def outcomes_of_bounds(settings, rates, trials, rows=600):
    """For each rule of each trial: its number, and whether two bounds and its interval held."""
    outcomes = []
    for seed in range(trials):
        random = np.random.default_rng(seed)
        drawn = random.integers(len(POPULATION), size=rows)
        cascade = CascadeBoosting(**settings)
        cascade.fit(POPULATION[drawn], random.random(rows) < rates[drawn])
        scored = cascade.model_.score(POPULATION)
        right, fired = np.where(scored["prediction"], rates, 1 - rates), scored["rule"] - 1
        truth = np.bincount(fired, right) / np.bincount(fired)
        seen, accuracy = (np.array(column(cascade, name)) for name in ("rows", "accuracy"))
        flattering = lower_bound(seen * accuracy, seen, cascade.confidence)
        held = np.array(column(cascade, "guarantee")) <= truth
        rate = np.bincount(fired, rates) / np.bincount(fired)
        inside = (column(cascade, "rate from") <= rate) & (rate <= column(cascade, "rate to"))
        outcomes += zip(column(cascade, "rule"), held, flattering <= truth, inside, strict=True)
    return np.array(outcomes)


@pytest.mark.parametrize(
    ("settings", "effect", "trials"),
    [
        ({}, 1, 100),
        ({"penalty": 0, "criterion": "errors", "confidence": 0.9}, 0, 30),
        ({"segments": "intersecting", "confidence": 0.8}, 1, 20),
        ({"black_box": "naive-bayes", "max_stages": 2, "confidence": 0.8}, 1, 20),
    ],
    ids=["default", "noise", "intersecting", "black box"],
)
def test_guarantees_hold_as_often_as_they_say(settings, effect, trials):
    rates = expit(0.5 + effect * (POPULATION - 1.5) @ [0.6, 0.4, 0.3, 0.2, 0])
    numbers, held, flattering_held, inside = outcomes_of_bounds(settings, rates, trials).T
    confidence = CascadeBoosting(**settings).confidence
    assert min(held.mean(), inside.mean()) >= confidence
    assert held[numbers == 1].mean() >= confidence
    if not effect:  # the simulation can tell a bound from the rows that chose the rule
        assert flattering_held[numbers == 1].mean() < confidence - 0.2


@every_variant
def test_held_out_rows_play_no_part_in_the_program(settings):
    table, y = loans(800)
    cascade = CascadeBoosting(**settings).fit(table, y)
    out = cascade.held_out_ > 0
    table.loc[out, "debt"], table.loc[out, "job"] = 1e6, "spy"
    changed = CascadeBoosting(**settings).fit(table, np.where(out, 1 - y, y))
    assert changed.model_.program == cascade.model_.program
    assert column(changed, "guarantee") != column(cascade, "guarantee")


def test_a_guarantee_is_clopper_pearsons_bound_rounded_down():
    table, y = loans()
    cascade = CascadeBoosting(confidence=0.99).fit(table, y)
    scored = cascade.model_.score(table)
    for number, guarantee in enumerate(column(cascade, "guarantee"), 1):
        own = (scored["rule"] == number) & (cascade.held_out_ > 0)
        hits = int((scored["prediction"] == y)[own].sum())
        test = binomtest(hits, max(int(own.sum()), 1), alternative="greater")
        assert 0 <= test.proportion_ci(0.99).low - guarantee < 0.001


@pytest.mark.parametrize("positive", [0, 1])
def test_an_interval_is_clopper_pearsons_rounded_outward(positive):
    table, y = loans()
    cascade = CascadeBoosting(confidence=0.9, positive=positive).fit(table, y)
    fired = cascade.model_.score(table)["rule"]
    names = f"held-out rate of {positive}", "rate from", "rate to"
    printed = zip(*(column(cascade, name) for name in names), strict=True)
    for number, (rate, low, high) in enumerate(printed, 1):
        events = y[(fired == number) & (cascade.held_out_ > 0)] == positive
        exact = binomtest(int(events.sum()), len(events)).proportion_ci(0.9)
        assert rate == events.mean()
        assert 0 <= exact.low - low < 0.001
        assert 0 <= high - exact.high < 0.001


@pytest.mark.parametrize(("rows", "holdout"), [(3_000, 0), (40, 0.2)])
def test_without_held_out_rows_no_bound_is_printed(rows, holdout):
    rules = CascadeBoosting(holdout=holdout).fit(*loans(rows)).rules_
    assert rules.header[-1] == "accuracy"
    assert "no guarantee" in rules.note


def test_a_list_inside_a_list_prints_no_guarantee():
    cascade = CascadeBoosting(black_box=CascadeBoosting(), max_stages=1).fit(*loans(500))
    assert ["guarantee" in t.header for t in cascade.model_.description.tables] == [True, False]


def test_counted_rows_are_held_out_one_by_one():
    cascade = CascadeBoosting().fit(
        [[0], [0], [1], [1]], [0, 1, 0, 1], [9_000, 1_000, 3_000, 7_000]
    )
    low, high = binom.interval(0.9999, [9_000, 1_000, 3_000, 7_000], 0.2)
    assert ((low <= cascade.held_out_) & (cascade.held_out_ <= high)).all()
    assert sorted(column(cascade, "guarantee")) == pytest.approx([0.68, 0.89], abs=0.02)


def test_fractional_weights_do_not_pass_for_more_rows():
    x, y = np.ones((500, 1)), np.arange(500) % 10 == 0
    light, heavy = (CascadeBoosting().fit(x, y, np.full(500, weight)) for weight in (0.5, 100.5))
    assert column(light, "guarantee") == column(heavy, "guarantee")
    assert "approximate" in heavy.rules_.note


def test_with_three_percent_bad_the_list_ranks_as_well_as_a_tuned_tree():
    def accounts(rows, seed):
        random = np.random.default_rng(seed)
        x = random.normal(size=(rows, 6))
        score = x[:, 0] + 0.7 * np.abs(x[:, 1]) + (x[:, 2] > 1) * (x[:, 3] < 0) - x[:, 4] / 2 - 4.8
        return x, random.logistic(size=rows) < score

    def mean_auc(fit):
        # One sample's AUC varies by about 0.014, so it takes a dozen to compare two methods.
        models = (fit(*accounts(10_000, seed)) for seed in range(1, 13))
        return np.mean([roc_auc_score(new_y, model.predict_proba(new)[:, 1]) for model in models])

    new, new_y = accounts(30_000, 0)
    assert new_y.mean() == pytest.approx(0.03, abs=0.003)
    assert mean_auc(CascadeBoosting().fit) >= mean_auc(tuned_tree)


@pytest.mark.slow
def test_floors_on_the_public_two_class_sets():
    results = []
    for name in data_set_names("binary"):
        data = load_data_set(name)
        x, y = data.features, data.outcome.to_numpy()
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(x, y):
            cascade = CascadeBoosting().fit(x[train], y[train])
            auc = roc_auc_score(y[test], cascade.decision_function(x[test]))
            results.append((auc, cascade.score(x[test], y[test]), count_conditions(cascade)))
    auc, accuracy, conditions = np.mean(results, axis=0)
    # The tree's figures on these folds come from `python -m benchmarks rule_lists`.
    assert auc >= 0.897
    assert accuracy >= 0.885 - 0.005
    assert conditions <= 0.6 * 91.6
