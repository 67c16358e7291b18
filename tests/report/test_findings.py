import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from scorewright import NaiveBayesScore, Scorecard, load
from scorewright.calibration import calibrate
from scorewright.cards import with_grades
from scorewright.report import evaluate
from tests.cli.running import run


def sample(rows, seed, intercept=-2.0, slope=1.0):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    return {"x": x}, random.random(rows) < expit(intercept + slope * x)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    X, y = sample(8_000, 0)
    folder = tmp_path_factory.mktemp("findings")
    pl.DataFrame(X | {"y": y}).write_parquet(rows := folder / "rows.parquet")
    run(
        "fit",
        rows,
        "--target",
        "y",
        "--positive",
        "true",
        "--points",
        600,
        "--out",
        folder / "m.json",
    )
    return load(folder / "m.json")


def finding(topic, *given):
    [found] = [own for own in evaluate(*given).findings if own.topic == topic]
    return found


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_rows_like_the_training_rows_pass_every_test(model, seed):
    assert {own.status for own in evaluate(model, *sample(4_000, seed)).findings} == {"pass"}


@pytest.mark.parametrize(
    ("slope", "words"), [(-1.0, "backwards"), (0.5, "in development: "), (0.02, "from chance")]
)
def test_lost_discrimination_comes_first(model, slope, words):
    first = evaluate(model, *sample(4_000, 4, slope=slope)).findings[0]
    assert (first.topic, first.status) == ("Discrimination", "fail")
    assert words in first.text


def test_a_mean_probability_far_from_the_rate_fails(model):
    X, y = sample(4_000, 1, intercept=-4.5)
    found = finding("Calibration", model, X, y)
    mean = model.score(X)["probability_True"].mean()
    assert found.status == "fail"
    assert f"{mean:.2%} against {y.mean():.2%} observed" in found.text


def test_a_few_rows_without_an_event_are_no_alarm(model):
    X, _ = sample(8, 1)
    assert finding("Calibration", model, X, [False] * 8).status == "pass"


def test_the_slope_is_that_of_a_logistic_regression(model):
    X, y = sample(4_000, 1, slope=0.6)
    odds = logit(model.score(X)["probability_True"])[:, None]
    slope = LogisticRegression(C=1e9, tol=1e-8).fit(odds, y).coef_[0, 0]
    assert f"slope is {slope:.2f}: the probabilities are too extreme" in (
        finding("Calibration", model, X, y).text
    )


def test_a_shifted_score_fails(model):
    X, y = sample(4_000, 1)
    assert finding("Stability", model, {"x": X["x"] + 1}, y).status == "fail"


def test_a_thin_bin_and_a_rewarded_missing_value_are_named():
    X, y = sample(3_000, 1)
    X["x"][np.flatnonzero(~y)[:400]] = np.nan
    columns = {"x": {"cuts": [0, 2.4]}}
    card = Scorecard(NaiveBayesScore(columns=columns), positive=True).fit(X, y)
    assert f"x >= 2.4 ({(X['x'] >= 2.4).sum()} rows)" in finding("Thin bins", card, X, y).text
    points = card.model_.score(X)["points"]
    gain = points[np.isnan(X["x"])][0] - points.mean()
    assert f"x ({gain:.0f} points; 400 training rows)" in finding("Missing values", card, X, y).text


def test_each_grade_has_a_jeffreys_test(model):
    graded = with_grades(model, {"A": 0.08, "B": 0.2, "C": 0.999, "D": 1})
    X, y = sample(4_000, 1, intercept=-1.5)
    scores, found = graded.score(X), evaluate(graded, X, y)
    for grade in found.grades[:3]:
        rows = scores["grade"] == grade.name
        posterior = stats.beta(y[rows].sum() + 0.5, (~y[rows]).sum() + 0.5)
        assert grade.p_value == pytest.approx(
            posterior.cdf(scores["probability_True"][rows].mean())
        )
    assert found.grades[3].p_value is None
    assert finding("Grades", graded, X, y).status == "fail"
    assert b"Jeffreys p-value" in found.to_html()


def test_a_recalibration_is_recorded_and_keeps_the_development_gini(model):
    calibrated = calibrate(model, *sample(4_000, 1, intercept=-1.0), name="the spring")
    rows = sample(4_000, 2, intercept=-1.0)
    assert finding("Calibration", calibrated, *rows).status == "pass"
    assert "On the spring" in finding("Recalibration", calibrated, *rows).text
    assert "in development" in finding("Discrimination", calibrated, *rows).text
