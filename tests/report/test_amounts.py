import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.base import clone

from scorewright import AdditiveRegressor, diff, load
from scorewright.ranking import gini
from scorewright.report import evaluate
from scorewright.validation import cross_validated, quality
from scorewright_runtime import InputError
from tests.cli.running import run
from tests.support import ROOT

POLICIES = ROOT / "examples" / "policies.csv"
ROWS = pl.read_csv(POLICIES)
X, CLAIMS, YEARS = ROWS["age", "area"], ROWS["claims"], ROWS["years"]
OPTIONS = "--target", "claims", "--loss", "poisson", "--exposure", "years"


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    out = tmp_path_factory.mktemp("tariff") / "model.json"
    assert "deviance" in run("fit", POLICIES, *OPTIONS, "--folds", 2, "--out", out).out
    return out


def test_the_command_fits_what_python_does_and_prints_factors_that_multiply(model_file):
    model = load(model_file)
    predicted = AdditiveRegressor("poisson").fit(X, CLAIMS, exposure=YEARS).predict(X)
    np.testing.assert_array_equal(model.score(X)["prediction"], predicted)
    lines = {line[:2]: line[2:] for line in model.description.tables[0].rows}
    youngest = next(own for own in lines if own[0] == "age" and own[1].startswith("<"))
    factors = [lines[own][-1] for own in (("(base)", ""), youngest, ("area", "city"))]
    expected = model.score_row({"age": 18, "area": "city"})["prediction"]
    assert np.prod(factors) == pytest.approx(expected)
    city = ROWS.filter(area="city")
    years = city["years"].sum()
    assert lines["area", "city"][:3] == pytest.approx(
        (len(city), years, city["claims"].sum() / years)
    )


@pytest.mark.parametrize(("loss", "power"), [("squared", 0), ("poisson", 1), ("tweedie", 1.3)])
def test_the_figures_are_those_of_the_rate_weighted_by_exposure(loss, power):
    fitted = AdditiveRegressor(loss, power=1.3).fit(X, CLAIMS, exposure=YEARS)
    found = evaluate(fitted, X, CLAIMS, exposure=YEARS, by="area")
    given, settings = (CLAIMS / YEARS, fitted.predict(X)), {"sample_weight": YEARS, "power": power}
    assert found.quality[0].deviance == pytest.approx(
        metrics.mean_tweedie_deviance(*given, **settings)
    )
    assert found.quality[0].explained == pytest.approx(metrics.d2_tweedie_score(*given, **settings))
    city = ROWS.filter(area="city")
    assert found.breakdowns[0].segments[0].observed == pytest.approx(
        city["claims"].sum() / city["years"].sum()
    )
    assert {own.status for own in found.findings if own.topic == "Calibration"} == {"pass"}
    assert b"Bands for claims" in found.to_html()


def test_a_fractions_deviance_is_twice_the_log_loss_of_zeros_and_ones():
    y = (CLAIMS > 0).cast(pl.Float64)
    fitted = AdditiveRegressor("fraction").fit(X, y)
    [found] = evaluate(fitted, X, y).quality
    assert found.deviance == pytest.approx(2 * metrics.log_loss(y, fitted.predict(X)))
    assert found.gini == pytest.approx(2 * metrics.roc_auc_score(y, fitted.predict(X)) - 1)


def test_the_gini_of_amounts_runs_from_minus_one_to_one():
    amounts, weights = np.array([-3.0, 0, 2, 9]), np.array([1.0, 2, 1, 3])
    found = [gini(scores, amounts, weights) for scores in (amounts, 0 * amounts, -amounts)]
    assert found == pytest.approx([1, 0, -1])


def test_folds_score_each_row_by_a_fit_without_it():
    fitted, halves = AdditiveRegressor("poisson").fit(X, CLAIMS), np.arange(len(X)) % 2
    results = cross_validated(fitted, X, CLAIMS, exposure=YEARS, groups=halves, folds=2)
    other = clone(fitted).fit(X[1::2], CLAIMS[1::2], exposure=YEARS[1::2])
    np.testing.assert_allclose(results.outputs["prediction"][::2], other.predict(X[::2]))
    assert quality(results)[0].gini > 0.1


def test_later_commands_find_the_exposure_and_doubled_claims_fail(model_file, tmp_path):
    ROWS.with_columns(claims=2 * CLAIMS).write_csv(data := tmp_path / "rows.csv")
    printed = run("report", model_file, data, "--out", tmp_path / "report.html").out
    assert f"against {2 * CLAIMS.sum() / YEARS.sum():.6g} observed" in printed
    assert printed.splitlines()[3].startswith("fail")
    assert "observed" in run("drift", model_file, data, "--by", "area").out
    assert "stay within 10%" in run("diff", model_file, model_file, "--data", data).out
    with pytest.raises(InputError, match="give the exposure"):
        evaluate(load(model_file), X, CLAIMS)


@pytest.mark.parametrize("column", ["claims", "years"])
@pytest.mark.parametrize("command", ["fit", "report"])
def test_a_negative_amount_is_named_by_its_row(command, column, model_file, tmp_path):
    rows = ROWS.clone()
    rows[1, column] = -1
    rows.write_csv(data := tmp_path / "rows.csv")
    given = (data, *OPTIONS) if command == "fit" else (model_file, data)
    assert (
        f"rows.csv, column {column!r}, row 3" in run(command, *given, "--out", tmp_path / "x").err
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--exposure", "years"), "needs --loss"),
        (("--loss", "poisson", "--power", 1.2), "needs --loss tweedie"),
        (("--loss", "poisson", "--points", 600), "not for an amount"),
        (("--loss", "poisson", "--method", "cascade"), "either that or --method"),
        (("--loss", "poisson", "--positive", 1), "names a class"),
    ],
)
def test_options_that_do_not_fit_together_are_refused(options, words, tmp_path):
    assert (
        words in run("fit", POLICIES, "--target", "claims", *options, "--out", tmp_path / "x").err
    )


@pytest.mark.parametrize(("rows", "mean"), [(9, None), (10, 4.5)])
def test_the_first_line_has_no_mean_of_a_few_rows(rows, mean):
    amounts = np.arange(float(rows))
    [table] = AdditiveRegressor().fit(amounts[:, None], amounts).model_.description.tables
    assert table.rows[0][:4] == ("(intercept)", "", rows, pytest.approx(mean))


def test_one_rows_amount_is_in_no_band_bin_or_set_nor_left_to_subtraction():
    rows = pl.DataFrame({"area": ["city"] * 200 + ["town"] * 100 + ["farm"] * 150})
    amounts = np.repeat([100.0, 200.0, 900.0], [200, 100, 150]) + np.arange(450) % 2
    model = AdditiveRegressor().fit(rows, amounts)
    later, outcomes = rows[:301], np.append(amounts[:300], 123456.0)

    found = evaluate(model, later, outcomes)
    assert [line[1] for line in found.amount.bands.rows] == [101, 200]
    means = {line["bin"]: line["mean evaluated"] for line in found.columns[0].records()}
    assert means == {"city": 100.5, "town": None, "farm": None}

    changed = AdditiveRegressor().fit(rows, np.where(amounts > 800, 2, 1) * amounts)
    [moves] = diff(model, changed, later, outcomes).swaps
    assert [(line[1], line[3]) for line in moves.rows] == [(0, None), (300, None), (1, None)]
