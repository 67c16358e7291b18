"""Calibration and grades, which rewrite a model that exists."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import scorewright as sw
from scorewright.monitoring import drift
from scorewright_runtime import InputError
from tests.cli.running import run
from tests.engines import assert_engines_agree
from tests.samples import LATER_LOANS, loans, table_titled
from tests.support import ROOT

GRADES = {"A": 0.05, "B": 0.2, "C": 1}
LATER = pl.read_csv(LATER_LOANS)
IS_BAD = (LATER["outcome"] == "bad").to_numpy()
WEIGHTS = np.where(IS_BAD, 2.0, 1.0)
NUMBERS = ["age", "amount", "utilisation"]


def converted(source):
    X, y = loans()
    return sw.convert(source.fit(X[NUMBERS].to_pandas(), y.to_numpy()), positive="bad")


MAKERS = {
    "card": lambda: sw.Scorecard(reasons=3, contributions=True, cutoff=0.2, grades=GRADES),
    "no points": lambda: sw.Scorecard(points=None, reasons=3, contributions=True),
    "good as positive": lambda: sw.AdjustedProbability(positive="good"),
    "version 1": lambda: sw.load(ROOT / "tests" / "version_1" / "scorecard.json"),
    "decision list": lambda: sw.load(ROOT / "tests" / "version_1" / "cascade.json"),
    "booster": lambda: converted(HistGradientBoostingClassifier(max_iter=8)),
    "lines": lambda: converted(LogisticRegression(solver="newton-cholesky")),
}


@cache
def model_named(name):
    made = MAKERS[name]()
    return made.fit(*loans()).model_ if hasattr(made, "fit") else made


@pytest.mark.parametrize("slope", [False, True])
@pytest.mark.parametrize("name", MAKERS)
def test_the_new_score_is_the_likeliest_line_of_the_old(name, slope):
    model = model_named(name)
    calibrated = sw.calibrate(model, LATER, LATER["outcome"], WEIGHTS, slope=slope)
    calibrated = type(model).from_json(calibrated.to_json())
    old, new = model.score(LATER), calibrated.score(LATER)
    [record] = calibrated.description.calibrations
    assert list(new) == list(old)
    rounding = 0.01 if "points" in new else 1e-5
    line = record.intercept + record.slope * old["score"]
    np.testing.assert_allclose(new["score"], line, atol=1e-6)
    rates = [np.average(own, weights=WEIGHTS) for own in (new["probability_bad"], IS_BAD)]
    assert rates[0] == pytest.approx(rates[1], abs=rounding / 2)
    is_event = IS_BAD if name != "good as positive" else ~IS_BAD
    peer = LogisticRegression(C=1e9, tol=1e-9).fit(old["score"][:, None], is_event, WEIGHTS)
    assert record.slope == (pytest.approx(peer.coef_.item(), abs=rounding + 1e-4) if slope else 1)
    cutoff = 0.2 if name == "card" else 0.5
    assert ((new["prediction"] == "bad") == (new["probability_bad"] > cutoff)).all()
    assert all((new[n] == old[n]).all() for n in new if n.startswith("reason_"))
    found = drift(calibrated, LATER, WEIGHTS)
    assert max(own.index for own in (*found.outputs, *found.columns)) < 1e-12
    assert table_titled(calibrated, "Calibrations").rows[0][0] == "the given rows"


@pytest.mark.parametrize("name", ["card", "version 1"])
def test_points_follow_the_probabilities_on_the_same_scale(name):
    settings = {"slope": True, "central_rate": 0.03}
    calibrated = sw.calibrate(model_named(name), LATER, LATER["outcome"], **settings)
    results = calibrated.score(LATER)
    assert results["probability_bad"].mean() == pytest.approx(0.03, rel=0.02)
    expected = 600 + 20 * np.log2(np.exp(-results["score"]) / 50)
    np.testing.assert_allclose(results["points"], expected, atol=1e-5)
    base = table_titled(calibrated, "Scorecard").rows[0][-1]
    parts = sum(results[n] for n in results if n.startswith("points_"))
    assert (base + parts == results["points"]).all()
    assert "reasonCode" in sw.to_pmml(calibrated, form="points")


def test_contributions_follow_the_slope():
    calibrated = sw.calibrate(model_named("no points"), LATER, LATER["outcome"], slope=True)
    results = calibrated.score(LATER)
    parts = sum(results[n] for n in results if n.startswith("contribution_"))
    assert (parts + table_titled(calibrated, "Scorecard").rows[0][-1] == results["score"]).all()


@pytest.mark.parametrize("name", ["card", "decision list", "booster"])
def test_grades_hold_their_probabilities_after_calibration(name):
    graded = sw.with_grades(model_named(name), {"X": 0.1, "Y": 0.15, "Z": 1})
    calibrated = sw.calibrate(graded, LATER, LATER["outcome"], WEIGHTS, slope=True)
    results = calibrated.score(LATER)
    expected = np.array(["X", "Y", "Z"])[np.digitize(results["score"], logit([0.1, 0.15]))]
    assert (results["grade"] == expected).all()
    assert table_titled(calibrated, "Grades").rows[1][:3] == ("Y", 0.1, 0.15)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["card", "booster"])
def test_a_graded_and_calibrated_model_is_the_same_in_every_engine(name, tmp_path):
    calibrated = sw.calibrate(model_named(name), LATER, LATER["outcome"], slope=True)
    assert_engines_agree(sw.with_grades(calibrated, GRADES), LATER.head(50), tmp_path)


def test_rows_that_cannot_calibrate_are_refused():
    model, reversed_labels = model_named("card"), np.where(IS_BAD, "good", "bad")
    with pytest.raises(InputError, match="both classes"):
        sw.calibrate(model, LATER, ["good"] * len(LATER))
    with pytest.raises(InputError, match="does not rank"):
        sw.calibrate(model, LATER, reversed_labels, slope=True)


def test_grades_and_a_central_rate_are_not_put_on_the_good_class_by_accident():
    model = sw.NaiveBayesScore().fit(*loans())
    with pytest.raises(InputError, match="probabilities of 'good'"):
        sw.with_grades(model, GRADES)
    with pytest.raises(InputError, match="probabilities of 'good'"):
        sw.calibrate(model, *loans(), central_rate=0.02)


def test_the_commands_write_new_models(tmp_path):
    old, graded, new = (tmp_path / f"{name}.json" for name in ("old", "graded", "new"))
    model_named("version 1").save(old)
    (scale := tmp_path / "scale.csv").write_text("grade,upper\n1,0.05\n2,1\n")
    assert run("grade", old, "--grades", scale, "--out", graded).status == 0
    assert run("calibrate", graded, LATER_LOANS, "--central-rate", 0.05, "--out", new).status == 0
    shown = run("show", new).out
    assert all(text in shown for text in ("Grades", "Calibrations", "later_loans.csv", "5.00%"))
    assert set(sw.load(new).score(LATER)["grade"]) == {"1", "2"}
    assert run("grade", old, "--grades", "A=x", "--out", graded).status == 2


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("A,0.05\nB,0.2\nC,1\n", "A B C"),
        ("A\t5%\nB\t20%\nC\t100%\n", "A B C"),
        ("grade;PD\n1;0,05\n1.10;0,2\n2;1\n", "1 1.10 2"),
        ("grade,PD\nA,0.05\nB,0.2\nNULL,1\n", "A B NULL"),
    ],
)
def test_a_master_scale_keeps_every_grade_as_it_is_written(text, names, tmp_path):
    model, scale, out = (tmp_path / name for name in ("old.json", "year=2025.csv", "new.json"))
    model_named("version 1").save(model)
    scale.write_text(text)
    assert run("grade", model, "--grades", scale, "--out", out).status == 0
    grades = {own.name: own.high for own in sw.load(out).description.grades}
    assert grades == dict(zip(names.split(), GRADES.values(), strict=True))
