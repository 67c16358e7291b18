import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics

from scorewright import AdaBoostSeq, NaiveBayesScore, Scorecard
from scorewright.ranking import Ranking
from scorewright.report import evaluate
from scorewright_runtime import InputError
from tests.samples import LATER_LOANS, LOANS

TRAIN, LATER = (pl.read_csv(path).drop("loan_id") for path in (LOANS, LATER_LOANS))
IS_BAD = (LATER["outcome"] == "bad").to_numpy()


@pytest.fixture(scope="module")
def card():
    return Scorecard(NaiveBayesScore(), positive="bad").fit(TRAIN.drop("outcome"), TRAIN["outcome"])


def tied_sample(rows=400):
    random = np.random.default_rng(0)
    is_event = random.random(rows) < 0.3
    return (random.normal(size=rows) + is_event).round(1), is_event, random.integers(1, 5, rows)


def test_figures_agree_with_scikit_learn_and_scipy(card):
    weights = np.random.default_rng(0).integers(0, 4, len(LATER))
    [event] = evaluate(card, LATER, LATER["outcome"], weights).events
    given = IS_BAD, card.predict_proba(LATER)[:, 0]
    truth, repeated = (part.repeat(weights) for part in given)
    assert event.auc == pytest.approx(metrics.roc_auc_score(truth, repeated))
    assert event.brier == pytest.approx(metrics.brier_score_loss(truth, repeated))
    assert event.ks == pytest.approx(stats.ks_2samp(repeated[truth], repeated[~truth]).statistic)
    others, events, thresholds = metrics.roc_curve(truth, repeated, drop_intermediate=False)
    kept = np.isin(thresholds, event.curve.thresholds)
    np.testing.assert_allclose(event.curve[1:3], (events[kept], others[kept]))


def test_the_interval_is_delongs_from_every_pair_of_repeated_rows():
    scores, is_event, weights = tied_sample()
    events, others = (scores[side].repeat(weights[side]) for side in (is_event, ~is_event))
    wins = (np.sign(events[:, None] - others) + 1) / 2
    variance = sum(stats.sem(wins.mean(axis=axis)) ** 2 for axis in (0, 1))
    expected = stats.norm.interval(0.95, wins.mean(), variance**0.5)
    assert Ranking(scores, is_event, 1.0 * weights).auc_interval == pytest.approx(expected)


def test_weighting_a_class_to_its_true_share_leaves_the_interval_alone():
    scores, is_event, _ = tied_sample()
    plain = Ranking(scores, is_event, np.ones(len(scores)))
    weighted = Ranking(scores, is_event, np.where(is_event, 0.04, 1.96))
    assert weighted.auc_interval == pytest.approx(plain.auc_interval)


def test_each_cut_off_holds_as_printed(card):
    points = card.model_.score(LATER)["points"]
    lines = evaluate(card, LATER, LATER["outcome"]).events[0].cutoffs.rows
    assert len(lines) >= 10
    for cut, *figures in lines:
        low = points < cut
        parts = low, low[IS_BAD], low[~IS_BAD], IS_BAD[low], IS_BAD[~low]
        assert figures == pytest.approx([part.mean() for part in parts])


def test_cut_offs_fall_between_tied_probabilities():
    model = NaiveBayesScore().fit(TRAIN[["housing"]], TRAIN["outcome"])
    cuts = [line[0] for line in evaluate(model, LATER, LATER["outcome"]).events[0].cutoffs.rows]
    scores = np.unique(model.predict_proba(LATER)[:, 1])
    assert np.searchsorted(scores, cuts).tolist() == list(range(len(scores) - 1, 0, -1))
    assert cuts == [round(cut, 3) for cut in cuts]


def test_a_bin_has_the_rates_of_both_samples(card):
    tables = {table.title: table for table in evaluate(card, LATER, LATER["outcome"]).columns}
    samples = [rows.filter(housing="rent")["outcome"] == "bad" for rows in (TRAIN, LATER)]
    [line] = [line[1:] for line in tables["housing"].rows if line[0] == "rent"]
    assert line == pytest.approx([*map(len, samples), *(own.mean() for own in samples)])


def test_many_classes_are_each_ranked_against_the_rest():
    model = NaiveBayesScore().fit(TRAIN.drop("housing"), TRAIN["housing"])
    found, truth = evaluate(model, LATER, LATER["housing"]), LATER["housing"].to_numpy()
    areas = metrics.roc_auc_score(
        truth, model.predict_proba(LATER), multi_class="ovr", average=None
    )
    assert [event.auc for event in found.events] == pytest.approx(areas)
    confusion = metrics.confusion_matrix(truth, model.predict(LATER))
    assert [list(line[1:-1]) for line in found.errors.rows] == confusion.tolist()
    assert b"housing = own" in found.to_html()


def test_a_sequence_has_errors_by_position():
    y = LATER.select(first=pl.col("age") + pl.col("amount") % 7 > 40, then=IS_BAD)
    model = AdaBoostSeq(rounds=20).fit(LATER.drop("outcome"), y)
    found, wrong = evaluate(model, LATER, y), model.predict(LATER) != y.to_numpy()
    assert [line[2] for line in found.errors.rows] == pytest.approx(wrong.mean(axis=0))
    assert found.errors.rows[-1][-1] == pytest.approx(wrong.any(axis=1).mean())
    assert b"Errors by position" in found.to_html()
    assert "seem to be the training rows" in found.warnings[-1]


def test_rows_of_one_class_get_a_report_without_curves(card):
    good = LATER.filter(outcome="good")
    assert b"has no AUC" in evaluate(card, good, good["outcome"]).to_html()
    with pytest.raises(InputError, match="no row has both"):
        evaluate(card, good, [None] * len(good))
