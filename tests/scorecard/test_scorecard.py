import re

import numpy as np
import polars as pl
import pytest

from scorewright import AdjustedProbability, CascadeBoosting, NaiveBayesScore, Scorecard
from scorewright_runtime import InputError
from scorewright_runtime.model import Model
from tests.engines import assert_engines_agree
from tests.samples import loans, mixed_table, table_titled

FEATURES, OUTCOME = loans()


def card(estimator=None, **settings):
    return Scorecard(estimator, **{"positive": "bad", **settings}).fit(FEATURES, OUTCOME)


def test_620_points_are_odds_of_100_to_1_also_after_save_and_load():
    model = Model.from_json(card(points=600, odds=50, pdo=20, whole_points=True).model_.to_json())
    results = model.score(FEATURES)
    for points, odds in ((580, 25), (600, 50), (620, 100)):
        at = results["points"] == points
        assert len(set(results["probability_bad"][at])) == 1
        found = results["probability_good"][at][0] / results["probability_bad"][at][0]
        assert found == pytest.approx(odds, rel=1e-6)


@pytest.mark.parametrize("positive", ["bad", "good"])
@pytest.mark.parametrize("method", [NaiveBayesScore, AdjustedProbability])
def test_points_are_the_scale_of_the_score_and_favour_the_other_class(method, positive):
    results = card(method(), points=500, odds=10, pdo=40, positive=positive).model_.score(FEATURES)
    expected = 500 + 40 * np.log2(np.exp(-results["score"]) / 10)
    np.testing.assert_allclose(results["points"], expected, atol=1e-6)
    is_positive = (positive == OUTCOME).to_numpy()
    assert results["points"][is_positive].mean() < results["points"][~is_positive].mean()


def holds(label, value):
    """Read a printed bin as a person would."""
    if value is None or label in ("(missing)", "(other)"):
        return value is None and label == "(missing)"
    if isinstance(value, str):
        return value in label.split(", ")
    numbers = [float(number) for number in re.findall(r"-?[\d.]+", label)]
    if label.startswith("is "):
        return value == numbers[0]
    low = -np.inf if label.startswith("<") else numbers[0]
    return low <= value < (np.inf if label.startswith(">=") else numbers[-1])


@pytest.mark.parametrize("whole_points", [True, False])
def test_the_printed_table_adds_up_to_the_points_even_on_a_cut(whole_points):
    fitted = card(whole_points=whole_points)
    constant, *entries = fitted.table_.rows
    cuts = {c.bins.column: getattr(c.bins, "edges", ()) for c in fitted.model_.description.columns}
    rows = FEATURES.head(50).to_dicts()
    rows += [rows[0] | {column: edge} for column, edges in cuts.items() for edge in edges]
    for row in rows:
        # A special value comes last, and wins over the interval around it.
        earned = {e[0]: float(f"{e[-1]:.4f}") for e in entries if holds(e[1], row[e[0]])}
        assert len(earned) == len(cuts)
        assert constant[-1] + sum(earned.values()) == fitted.model_.score_row(row)["points"]


@pytest.mark.parametrize("baseline", ["best", "mean"])
def test_reasons_are_the_largest_losses_and_ties_go_to_the_earlier_column(baseline):
    method = AdjustedProbability(columns={"age": {"reason": "Applicant is young"}})
    model = card(method, reasons=8, whole_points=True, contributions=True, baseline=baseline).model_
    results, tied = model.score(FEATURES), 0
    reasons = table_titled(model, "Reasons").rows
    for column, value, _ in reasons:
        own = results[f"points_{column}"]
        assert value == pytest.approx(own.max() if baseline == "best" else own.mean())
    for row in range(500):
        losses = [(value - results[f"points_{c}"][row], text) for c, value, text in reasons]
        lost = sorted((loss for loss in losses if loss[0] > 0), key=lambda loss: -loss[0])
        expected = [text for _, text in lost] + [""] * (8 - len(lost))
        assert [results[f"reason_{n}"][row] for n in range(1, 9)] == expected
        tied += len({loss for loss, _ in lost}) < len(lost)
    assert "Applicant is young" in results["reason_4"]
    assert tied or baseline == "mean"


def test_contributions_without_points_add_up_to_the_score():
    fitted = card(points=None, contributions=True)
    results = fitted.model_.score(FEATURES)
    parts = sum(results[name] for name in results if name.startswith("contribution_"))
    assert (parts + fitted.table_.rows[0][-1] == results["score"]).all()
    plain = AdjustedProbability(positive="bad").fit(FEATURES, OUTCOME)
    assert (fitted.predict_proba(FEATURES) == plain.predict_proba(FEATURES)).all()


@pytest.mark.parametrize("positive", ["bad", "good"])
def test_a_cutoff_is_part_of_the_model(positive):
    results = Model.from_json(card(cutoff=0.8, positive=positive).model_.to_json()).score(FEATURES)
    beyond = results[f"probability_{positive}"] > 0.8
    assert ((results["prediction"] == positive) == beyond).all()
    assert (beyond != (results[f"probability_{positive}"] > 0.5)).any()


def test_a_base_rate_undoes_down_sampling():
    table, y = mixed_table(40_000, classes=10)
    bad = y == 9
    sampled = bad | (np.arange(40_000) % 9 == 0)
    fitted = Scorecard(base_rate=0.1).fit(table.filter(sampled), bad[sampled])
    assert fitted.predict_proba(table)[:, 1].mean() == pytest.approx(0.1, abs=0.005)


def test_points_turn_on_trends_unless_the_user_says_otherwise():
    assert card().model_.description.settings["monotone"] is True
    assert card(points=None).model_.description.settings["monotone"] is False
    assert (
        card(AdjustedProbability(monotone=False)).model_.description.settings["monotone"] is False
    )


@pytest.mark.parametrize("whole_points", [True, False])
def test_points_and_reasons_are_the_same_in_every_engine(whole_points, tmp_path):
    method = AdjustedProbability(columns={"months_on_file": {"specials": {"none": -999}}})
    fitted = card(method, reasons=4, contributions=True, cutoff=0.2, whole_points=whole_points)
    all_missing = FEATURES.clear(1)
    assert_engines_agree(fitted.model_, pl.concat([all_missing, FEATURES.head(500)]), tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": CascadeBoosting()}, "additive method"),
        ({"estimator": AdjustedProbability(pairs=2)}, "would undo"),
        ({"points": None, "whole_points": True}, "needs points"),
        ({"pdo": 0}, "pdo must be"),
        ({"cutoff": 1}, "cutoff must be"),
        ({"reasons": -1}, "reasons must be"),
        ({"positive": "ugly"}, "not a class"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        card(**settings)
