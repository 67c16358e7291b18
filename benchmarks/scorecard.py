"""Monotone scorecards against optbinning's."""

import warnings
from collections.abc import Iterator

import pandas as pd
from optbinning import BinningProcess
from optbinning import Scorecard as PeerScorecard
from sklearn.linear_model import LogisticRegression

from benchmarks.accuracy import as_text, cross_validated
from benchmarks.data import numeric_table, public_index, public_table
from benchmarks.timing import THREADS, Comparison, compare
from scorewright import Scorecard
from scorewright_runtime.description import Table

CREDIT_DATA = ("german_credit", "taiwan_credit", "hmeq", "crx")


class Optbinning:
    """optbinning's scorecard, with its automatic trends and with gaps at their observed rate."""

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads

    def fit(self, frame: pd.DataFrame, y: pd.Series) -> "Optbinning":
        self.classes_ = pd.Series(y).sort_values().unique()
        levels = list(frame.select_dtypes(exclude="number"))
        bins = BinningProcess(list(frame), categorical_variables=levels, n_jobs=self.threads)
        scale = {"pdo": 20, "odds": 50, "scorecard_points": 600}
        self.card = PeerScorecard(bins, LogisticRegression(max_iter=500), "pdo_odds", scale)
        self.card.fit(frame, (y == self.classes_[1]).astype(int), metric_missing="empirical")
        return self

    def predict_proba(self, frame: pd.DataFrame):
        return self.card.predict_proba(frame)


def comparisons() -> Iterator[Comparison]:
    warnings.simplefilter("ignore")
    x, y = numeric_table(100_000)
    frame = pd.DataFrame(x).add_prefix("x")
    both = (
        compare(
            "fit a scorecard to 100,000 rows by 20",
            "optbinning",
            lambda: Scorecard().fit(frame, y),
            lambda threads=threads: Optbinning(threads).fit(frame, y),
            10,
        )
        for threads in {1, THREADS}
    )
    yield min(both, key=lambda found: found.theirs)


def tables() -> Iterator[Table]:
    names = [name for name in CREDIT_DATA if name in public_index()]
    results = {
        name: [cross_validated(make, *public_table(name)) for make in (Scorecard, Optbinning)]
        for name in names
    }
    if results:
        results["mean"] = [sum(side) / len(names) for side in zip(*results.values(), strict=True)]
    rows = tuple((name, *map(as_text, both)) for name, both in results.items())
    yield Table("AUC / log loss of monotone scorecards", ("data", "ours", "optbinning"), rows)
