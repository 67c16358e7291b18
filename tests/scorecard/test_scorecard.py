import re

import numpy as np
import polars as pl
import pytest

from scorewright import AdjustedProbability, CascadeBoosting, NaiveBayesScore, Scorecard
from scorewright.monitoring import drift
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


@pytest.mark.parametrize("baseline", ["best", "mean", "cutoff"])
def test_reasons_are_the_largest_losses_and_ties_go_to_the_earlier_column(baseline):
    method = AdjustedProbability(columns={"age": {"reason": "Applicant is young"}})
    model = card(method, reasons=8, contributions=True, baseline=baseline, cutoff=0.2).model_
    results = model.score(FEATURES)
    baselines = {column: value for column, value, *_ in table_titled(model, "Reasons").rows}
    passing = np.sort(results["points"][results["prediction"] == "good"])
    is_near = np.isin(results["points"], passing[: len(FEATURES) // 20])
    for column, value in baselines.items():
        own = results[f"points_{column}"]
        expected = {"best": own.max(), "mean": own.mean(), "cutoff": own[is_near].mean()}
        assert value == pytest.approx(expected[baseline])
    for row in range(500):
        losses = [(value - results[f"points_{c}"][row], c) for c, value in baselines.items()]
        lost = sorted((loss for loss in losses if loss[0] > 0), key=lambda loss: -loss[0])
        given = [
            results[f"reason_{n}"][row].replace("Applicant is young", "age") for n in range(1, 9)
        ]
        assert [text.split(" ")[0] for text in given] == [c for _, c in lost] + [""] * (
            8 - len(lost)
        )
    assert "Applicant is young" in results["reason_2"]


def test_a_reason_says_that_a_value_is_missing_and_can_be_worded_for_each_bin():
    settings = {"cuts": [15_000, 30_000, 60_000], "missing": "worst", "reason": "Low income"}
    settings["reasons"] = {"< 15000": "Very low income"}
    fitted = Scorecard(NaiveBayesScore(columns={"income": settings}), reasons=1)
    model = fitted.fit(FEATURES.select("income"), OUTCOME).model_
    given = model.score({"income": [None, 9_000, 20_000, 90_000]})["reason_1"]
    assert list(given) == ["income is missing", "Very low income", "Low income", ""]


def test_points_are_whole_unless_a_point_is_a_coarse_step():
    assert all(isinstance(row[-1], int) for row in card().table_.rows)
    assert any(row[-1] % 1 for row in card(pdo=2).table_.rows)
    assert any(row[-1] % 1 for row in card(whole_points=False).table_.rows)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [("y", "good", "bad"), ("y", 0, 1), ("y", False, True), ("y", "Fully Paid", "Charged Off")],
)
def test_the_bad_class_is_found_where_the_labels_leave_no_doubt(name, good, bad):
    y = pl.Series(name, [bad if label == "bad" else good for label in OUTCOME])
    points = Scorecard(NaiveBayesScore()).fit(FEATURES, y).model_.score(FEATURES)["points"]
    assert (points == card(NaiveBayesScore()).model_.score(FEATURES)["points"]).all()


@pytest.mark.parametrize(
    ("name", "good", "bad"), [("y", 1, 2), ("y", "yes", "no"), ("y", "+", "-"), ("repaid", 1, 0)]
)
def test_the_bad_class_is_otherwise_asked_for(name, good, bad):
    y = pl.Series(name, [bad if label == "bad" else good for label in OUTCOME])
    with pytest.raises(InputError, match=f"which class of '{name}' is the bad one.*--positive"):
        Scorecard().fit(FEATURES, y)


@pytest.mark.parametrize("positive", ["bad", "good"])
@pytest.mark.parametrize(("higher_points", "sign"), [("safer", -1), ("likelier", 1)])
def test_a_cutoff_in_points_passes_those_points_on_either_scale(higher_points, sign, positive):
    settings = {"higher_points": higher_points, "positive": positive, "odds": 2}
    least = np.median(card(**settings).model_.score(FEATURES)["points"])
    model = card(cutoff_points=least, **settings).model_
    results = model.score(FEATURES)
    expected = 600 + 20 * np.log2(np.exp(sign * results["score"]) / 2)
    np.testing.assert_allclose(results["points"], expected, atol=1e-5)
    is_favoured = (results["prediction"] == positive) == (sign > 0)
    assert (is_favoured == (results["points"] >= least)).all()
    assert table_titled(model, "Scale").rows[0][-1] == pytest.approx(least - 0.5)


def test_an_override_changes_one_bin_and_is_recorded():
    settings = {"cuts": [25, 35, 36, 50], "trend": "falling"}
    before = card(AdjustedProbability(columns={"age": settings})).model_
    settings["points"] = {"[35, 36)": -40}
    after = card(AdjustedProbability(columns={"age": settings})).model_
    [(column, label, fitted, given)] = table_titled(after, "Overrides").rows
    assert (column, label, given) == ("age", "[35, 36)", -40)
    old, new = before.score(FEATURES), after.score(FEATURES)
    change = new["points"] - old["points"]
    assert (change == (FEATURES["age"] == 35).to_numpy() * (given - fitted)).all()
    np.testing.assert_allclose(new["score"] - old["score"], -change * np.log(2) / 20, atol=1e-7)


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
    found = drift(Model.from_json(fitted.model_.to_json()), table)
    assert max(own.index for own in (*found.outputs, *found.columns)) < 0.005


def test_points_turn_on_trends_unless_the_user_says_otherwise():
    assert card().model_.description.settings["monotone"] is True
    assert card(points=None).model_.description.settings["monotone"] is False
    assert (
        card(AdjustedProbability(monotone=False)).model_.description.settings["monotone"] is False
    )


@pytest.mark.parametrize("whole_points", [True, False])
def test_points_reasons_and_grades_are_the_same_in_every_engine(whole_points, tmp_path):
    method = AdjustedProbability(columns={"months_on_file": {"specials": {"none": -999}}})
    outputs = {"reasons": 4, "contributions": True, "grades": {"A": 0.05, "B": 0.2, "C": 1}}
    fitted = card(method, cutoff=0.2, whole_points=whole_points, **outputs)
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
        ({"cutoff": 0.2, "cutoff_points": 550}, "either"),
        ({"grades": {"A": 0.1, "B": 0.5}}, "must end at 1"),
        ({"grades": {"A": 5, "B": 100}}, "a probability"),
        ({"estimator": NaiveBayesScore(columns={"*": {"reason": "x"}})}, "all columns"),
        ({"estimator": AdjustedProbability(columns={"age": {"points": {"< 30": 1}}})}, "'< 30'"),
        (
            {"estimator": AdjustedProbability(columns={"age": {"points": {"(missing)": 0.3}}})},
            "of 1",
        ),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        card(**settings)
