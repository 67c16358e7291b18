from datetime import date

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from scorewright import NaiveBayesScore, Scorecard, load
from scorewright.monitoring import drift
from scorewright.report import evaluate
from scorewright.segments import as_dates, by_group
from scorewright_runtime import InputError
from tests.cli.running import run
from tests.support import ROOT

BOOK, NEXT_YEAR = (ROOT / "examples" / name for name in ("book.csv", "next_year.csv"))
ROWS = pl.read_csv(NEXT_YEAR)
FIT = "--target", "outcome", "--positive", "bad", "--method", "naive-bayes", "--folds", 0


@pytest.fixture(scope="module")
def model():
    book = pl.read_csv(BOOK).drop("opened", "channel")
    card = Scorecard(NaiveBayesScore(), positive="bad")
    return card.fit(book.drop("outcome"), book["outcome"]).model_


def test_a_month_has_the_figures_of_its_rows_alone(model):
    weights = np.arange(len(ROWS)) % 3
    found = by_group(model, ROWS, "opened", ROWS["outcome"], weights, cutoff=530)
    chosen = ROWS["opened"].str.starts_with("2025-03").to_numpy()
    rows = ROWS[np.flatnonzero(chosen).repeat(weights[chosen])]
    scores, is_bad, moved = model.score(rows), rows["outcome"] == "bad", drift(model, rows)
    march = found.segments[2]
    assert (len(found.segments), march.name) == (12, "2025-03")
    assert march.gini == pytest.approx(2 * roc_auc_score(is_bad, scores["probability_bad"]) - 1)
    assert march.predicted == pytest.approx(scores["probability_bad"].mean())
    assert march.observed == pytest.approx(is_bad.mean())
    assert march.score_psi == pytest.approx(moved.outputs[0].index)
    assert march.column_psi == pytest.approx(max(own.index for own in moved.columns))
    assert march.approval_rate == pytest.approx((scores["points"] >= 530).mean())


def test_a_shift_in_the_last_month_is_a_finding(model):
    assert (
        b"Shifted in 2025-12: income"
        in evaluate(model, ROWS, ROWS["outcome"], by="opened").to_html()
    )


def test_a_low_ratio_of_approval_rates_is_a_finding(model):
    approved = model.score(ROWS)["points"] >= 570
    ratio = np.divide(*(approved[ROWS["channel"] == own].mean() for own in ("online", "branch")))
    found = evaluate(model, ROWS, ROWS["outcome"], by=["channel"], cutoff=570)
    assert found.breakdowns[0].approval_ratios == pytest.approx([1, ratio])
    assert f"of the highest in online ({ratio:.2f})".encode() in found.to_html()


@pytest.mark.parametrize("positive", ["bad", "good"])
def test_the_good_side_is_approved_whichever_class_is_positive(positive):
    model = NaiveBayesScore(positive=positive).fit(ROWS["age", "utilisation"], ROWS["outcome"])
    [found] = by_group(model, ROWS, ["all"] * len(ROWS)).segments
    assert found.approval_rate == pytest.approx((model.predict(ROWS) == "good").mean())


@pytest.mark.parametrize(("people", "is_pooled"), [(29, False), (3_000, True)])
def test_no_personal_value_reaches_the_page(model, people, is_pooled):
    names = [f"person{row}@example.org" for row in range(people)] + ["staff"] * (len(ROWS) - people)
    found = evaluate(model, ROWS, ROWS["outcome"], by=names)
    groups = [own.name for own in found.breakdowns[0].segments]
    assert groups == ["staff", "(small groups)"][: 1 + is_pooled]
    assert b"example.org" not in found.to_html()


def test_pandas_periods_and_missing_values_name_groups(model):
    quarters = ROWS["opened"].str.to_date().to_pandas().dt.to_period("Q").shift(40)
    names = [own.name for own in by_group(model, ROWS, quarters).segments]
    assert names == ["2025Q1", "2025Q2", "2025Q3", "2025Q4", "(missing)"]


def test_a_file_without_rows_is_refused(model, tmp_path):
    model.save(path := tmp_path / "model.json")
    ROWS[:0].write_csv(data := tmp_path / "rows.csv")
    assert "no row has" in run("report", path, data, "--out", tmp_path / "report.html").err
    assert "no rows" in run("diff", path, path, "--data", data).err


def test_numbers_with_many_values_are_banded(model):
    groups = by_group(model, ROWS.to_pandas(), "income").segments
    assert [own.name for own in groups[10:]] == ["(missing)"]
    assert sum(own.rows for own in groups) == len(ROWS)


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-25",
        "2024-03-25T10:00:00Z",
        "25.03.2024",
        "3/25/2024",
        "25/3/2024",
        "Mar-2024",
        "2024-03",
        202403,
        20240325,
        date(2024, 3, 25),
    ],
)
def test_the_usual_forms_of_dates_are_read(cell):
    assert as_dates(pl.Series([cell, None])).dt.strftime("%Y-%m").to_list() == ["2024-03", None]


def test_a_date_that_reads_two_ways_is_refused():
    with pytest.raises(InputError, match="the day or the month first"):
        as_dates(pl.Series(["01/02/2024"]))


def test_drift_by_month_uses_outcomes_only_if_the_file_has_them(model, tmp_path):
    model.save(path := tmp_path / "model.json")
    ROWS.drop("outcome").write_csv(unlabelled := tmp_path / "rows.csv")
    full, bare = (
        run("drift", path, data, "--by", "opened").out for data in (NEXT_YEAR, unlabelled)
    )
    assert "2025-12" in bare
    assert ("Gini" in full, "Gini" in bare) == (True, False)
    assert "no column 'sex'" in run("drift", path, NEXT_YEAR, "--by", "sex").err


def test_later_rows_play_no_part_in_a_fit_that_is_split_by_date(tmp_path):
    book = pl.read_csv(BOOK)
    book.filter(pl.col("opened") < "2024-07").drop("opened").write_csv(early := tmp_path / "e.csv")
    split, alone = tmp_path / "split.json", tmp_path / "alone.json"
    run("fit", BOOK, *FIT, "--date", "opened", "--validate-from", "2024-07", "--out", split)
    run("fit", early, *FIT, "--out", alone)
    assert load(split).program == load(alone).program
    later = book.filter(pl.col("opened") >= "2024-07")
    auc = roc_auc_score(later["outcome"] == "bad", load(alone).score(later)["probability_bad"])
    assert load(split).description.quality[-1].auc == pytest.approx(auc)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--date", "purpose"), "must hold dates"),
        (("--date", "opened", "--validate-from", "2030-01-01"), "no rows on one side"),
        (("--date", "opened", "--validate-from", "July"), "takes a date"),
        (("--validate-from", "2024-07"), "needs --date"),
    ],
)
def test_a_bad_split_is_refused(options, words, tmp_path):
    assert words in run("fit", BOOK, *FIT, *options, "--out", tmp_path / "model.json").err
