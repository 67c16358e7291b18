"""Our five methods and the peers of each, fitted to one table."""

import copy
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import pandas as pd
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline

from benchmarks import peers
from benchmarks.data import string_columns
from benchmarks.timing import Job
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
    """A model of another library that takes the table as it is."""

    def __init__(self, name: str, model, table: peers.Table, y: np.ndarray) -> None:
        self.name, self._model, self._table, self._y = name, model, table, y

    @cached_property
    def fitted(self):
        return self.refit(self._table, self._y)

    @cached_property
    def pipeline(self) -> Pipeline | None:
        """The fitted model in a form that can be pickled and converted, if it has one."""
        return self.fitted if isinstance(self._model, Pipeline) else None

    def refit(self, table: peers.Table, y: np.ndarray):
        return copy.deepcopy(self._model).fit(table, y)

    def scoring(self, table: peers.Table, row: dict | None) -> Job:
        return partial(self.fitted.predict_proba, table)


class TreePeer(Peer):
    """Trees, which take only a matrix. No string is coded for them that they do not use."""

    @cached_property
    def _used(self) -> peers.Table:
        if isinstance(self._table, np.ndarray):
            return self._table
        return self._table.loc[:, peers.columns_used(self.refit(self._table, self._y))]

    @cached_property
    def _categories(self) -> peers.CategoryNumbers:
        return peers.CategoryNumbers(self._used)

    @cached_property
    def fitted(self):
        return self.refit(self._used, self._y)

    @cached_property
    def pipeline(self) -> Pipeline:
        return self._categories.before(self.fitted)

    def refit(self, table: peers.Table, y: np.ndarray):
        return super().refit(peers.CategoryNumbers(table).of_table(table), y)

    def coding(self, table: peers.Table, row: dict | None) -> Callable[[], np.ndarray]:
        return (
            partial(self._categories.of_row, row)
            if row
            else partial(self._categories.of_table, table)
        )

    def scoring(self, table: peers.Table, row: dict | None) -> Job:
        score, as_matrix = peers.without_checks(self.fitted), self.coding(table, row)
        return lambda: score(as_matrix())


class Lineup:
    """A method's peers make its kind of model. The likeliest winners are listed first."""

    def __init__(self, training: Sample, test: Sample) -> None:
        self.training, self._test = training, test
        table, y = training.table, training.outcome("apm")
        self.ours = {
            m: estimator_class(m)().fit(table, training.outcome(m)) for m in ESTIMATOR_NAMES
        }
        for estimator in self.ours.values():  # the first call also assembles the program
            estimator.model_.score(table[:1]), estimator.predict_proba(table[:1])

        boosted = TreePeer("LightGBM", peers.lightgbm(), table, y)
        few = table[:_ROWS_FOR_SLOW_FITS], y[:_ROWS_FOR_SLOW_FITS]
        machine = peers.boosting_machine(outer_bags=1, n_jobs=1, max_rounds=100)
        # optbinning's threads gain little, and would run on after it has been given up.
        slow = Peer("optbinning", peers.Optbinning(), *few), Peer("EBM", machine, *few)
        regression = peers.binned(self.ours["apm"].model_, table)
        bayes = peers.binned(self.ours["naive-bayes"].model_, table, MultinomialNB())
        tree = peers.tree(len(self.ours["cascade"].rules_.rows))
        stumps = {
            m: self._stumps(self.ours[m], training) for m in ("apm", "naive-bayes", "sequence")
        }
        self.peers = {
            "apm": [stumps["apm"], boosted, Peer("pipeline", regression, table, y), *slow],
            "naive-bayes": [stumps["naive-bayes"], Peer("pipeline", bayes, table, y), *slow],
            "resampling": [boosted],
            "cascade": [TreePeer("tree", tree, table, y)],
            "sequence": [stumps["sequence"]],
        }

    def peers_at_fitting(self, fitted, training: Sample) -> list[Peer]:
        """More rows make a better model, which more stumps are needed to equal."""
        first, *others = self.peers[fitted.method]
        return [self._stumps(fitted, training) if "stumps" in first.name else first, *others]

    def _stumps(self, fitted, training: Sample) -> Peer:
        """As many stumps as equal a model's log loss; for a sequence, at its first position."""
        is_sequence, found = fitted.method == "sequence", fitted.predict_proba(self._test.table)
        categories = peers.CategoryNumbers(training.table)
        sides = ((categories.of_table(s.table), s.outcome("apm")) for s in (training, self._test))
        stumps = peers.stumps_as_good_as(found[0] if is_sequence else found, *sides)
        model = MultiOutputClassifier(stumps) if is_sequence else stumps
        given = training.table, training.outcome(fitted.method)
        return TreePeer(f"{stumps.n_estimators} stumps", model, *given)
