"""Our five methods and the peers of each, fitted to one table."""

import copy
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline

from benchmarks import peers
from benchmarks.data import string_columns
from benchmarks.timing import THREADS, Job
from scorewright.methods import ESTIMATOR_NAMES, estimator_class

_ROWS_FOR_SLOW_FITS = 1_000  # how fast these peers score does not depend on it


class Sample:
    """Generated rows. `table` is how Python is given them: numbers alone come as a matrix."""

    def __init__(self, frame: pd.DataFrame, months: np.ndarray) -> None:
        self.frame, self._months = frame, months
        self.table = frame if string_columns(frame) else np.ascontiguousarray(frame)

    def outcome(self, method: str) -> np.ndarray:
        return self._months if method == "sequence" else self._months[:, 0]


class Peer:
    """A fitted model of another library. With `levels`, it takes only a matrix of numbers."""

    def __init__(
        self, name: str, model, table: peers.Table, y, levels: peers.LevelNumbers | None = None
    ) -> None:
        self.name, self._model, self._levels = name, model, levels
        self.fitted = self.refit(table, y)
        self.pipeline = self.fitted if isinstance(model, Pipeline) else None
        if levels:
            self.pipeline = levels.before(self.fitted)

    def refit(self, table: peers.Table, y: np.ndarray):
        if self._levels:
            table = peers.LevelNumbers(table).of_table(table)
        return copy.deepcopy(self._model).fit(table, y)

    def scoring(self, table: peers.Table, as_matrix: Callable[[], np.ndarray]) -> Job:
        if not self._levels:
            return partial(self.fitted.predict_proba, table)
        score = peers.without_checks(self.fitted)
        return lambda: score(as_matrix())


class Lineup:
    """A method's peers make its kind of model. The likeliest winners are listed first."""

    def __init__(self, training: Sample, test: Sample) -> None:
        self.training, self._test = training, test
        table, y = training.table, training.outcome("apm")
        self.levels = peers.LevelNumbers(table)
        self.ours = {m: self.unfitted(m).fit(table, training.outcome(m)) for m in ESTIMATOR_NAMES}
        for estimator in self.ours.values():  # the first call also assembles the program
            estimator.model_.score(table[:1]), estimator.predict_proba(table[:1])

        boosted = Peer("LightGBM", peers.lightgbm(), table, y, self.levels)
        few = table[:_ROWS_FOR_SLOW_FITS], y[:_ROWS_FOR_SLOW_FITS]
        machine = peers.boosting_machine(outer_bags=1, n_jobs=1, max_rounds=100)
        slow = Peer("optbinning", peers.Optbinning(THREADS), *few), Peer("EBM", machine, *few)
        regression = peers.binned(self.ours["apm"].model_, table)
        bayes = peers.binned(self.ours["naive-bayes"].model_, table, MultinomialNB())
        tree = peers.tree(len(self.ours["cascade"].rules_.rows))
        self.peers = {
            "apm": [self._stumps("apm"), boosted, Peer("pipeline", regression, table, y), *slow],
            "naive-bayes": [self._stumps("naive-bayes"), Peer("pipeline", bayes, table, y), *slow],
            "resampling": [boosted],
            "cascade": [Peer("tree", tree, table, y, self.levels)],
            "sequence": [self._stumps("sequence")],
        }

    @staticmethod
    def unfitted(method: str):
        return estimator_class(method)()

    def _stumps(self, method: str) -> Peer:
        """As many stumps as equal the method's log loss; for a sequence, at its first position."""
        found = self.ours[method].predict_proba(self._test.table)
        sides = (
            (self.levels.of_table(s.table), s.outcome("apm")) for s in (self.training, self._test)
        )
        stumps = peers.stumps_as_good_as(found[0] if method == "sequence" else found, *sides)
        model = MultiOutputClassifier(stumps) if method == "sequence" else stumps
        given = self.training.table, self.training.outcome(method)
        return Peer(f"{stumps.n_estimators} stumps", model, *given, self.levels)
