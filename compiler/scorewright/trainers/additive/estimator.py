"""The base of the estimators whose score is a sum of tables."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from scorewright.ir.builder import Outcome
from scorewright.ir.model import Model
from scorewright.trainers.additive.fit import AdditiveFit
from scorewright.trainers.additive.rules import ColumnRules
from scorewright.trainers.base import Classifier, Estimator
from scorewright.trainers.binning.controls import checked_controls
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.grid import MAX_BINS
from scorewright.trainers.source import InMemory, Source
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import MAX_COLUMNS
from scorewright_runtime.ir.program import Input


class SourceClassifier(Classifier):
    """An estimator that can also be fitted to batches. It implements `_train_on`."""

    def _train(self, data: TrainingSet) -> Model:
        return self._train_on(InMemory(data, self.n_jobs))


class AdditiveEstimator(Estimator):
    """An estimator with a modeller's settings for its columns."""

    columns: Mapping[str, Any] | None
    monotone: bool | None
    min_iv: float = 0.0
    max_columns: int | None = None

    def _rules(self, inputs: tuple[Input, ...], outcome: Outcome) -> ColumnRules:
        self._require("columns", lambda value: isinstance(value, Mapping | None), "a dict or None")
        self._require_choice("monotone", True, False, None)
        self._require_number("min_iv", lambda value: value >= 0, "from 0")
        if self.max_columns is not None:
            self._require_count("max_columns", 1, MAX_COLUMNS)
        controls = checked_controls(self.columns, inputs)
        monotone = bool(self.monotone)
        return ColumnRules(inputs, outcome, controls, monotone, self.min_iv, self.max_columns)

    def _check_tables(self, pairs: int) -> None:
        """Check the parameters of a method that fits its tables together."""
        self._require_count("pairs", 0, 1_000)
        self._require_count("max_bins", 2, MAX_BINS)
        self._require("cv", lambda cv: not (isinstance(cv, Real) and cv < 2), "at least 2 folds")
        if pairs and self.monotone:
            raise InputError("`pairs` would undo a monotone model's trends; set monotone to false")


class AdditiveClassifier(SourceClassifier, AdditiveEstimator):
    """A method that implements `_fit_tables`, and so can be made into a scorecard.

    Parameters
    ----------
    columns : dict, optional
        For some columns, or under "*" for all, a dict of settings such as cuts, groups, trend
        and min_bin_size. The manual's page on scorecards lists them.
    monotone : bool, optional
        Give each number column its likeliest trend, and keep every column's weights in the
        order of its bins' event rates. None means on in a scorecard with points, else off.
    min_iv : float
        Leave out the columns whose information value is less.
    max_columns : int, optional
        Use only this many columns, chosen by what each adds to the others.
    """

    def _fit_tables(self, source: Source) -> AdditiveFit:
        raise NotImplementedError

    def _train_on(self, source: Source) -> Model:
        fit = self._fit_tables(source)
        if overridden := [name for name, own in fit.rules.controls.items() if own.points]:
            raise InputError(f"column {overridden[0]!r} has `points`, but the model has none")
        return self._model_of(fit, source)

    def _model_of(self, found: AdditiveFit, rows: Source) -> Model:
        fit, outcome = found.settled(), found.rules.outcome
        builder, tables = fit.started_program()
        scores = builder.additive_scores(outcome, fit.constant, tables)
        program = builder.finish([builder.target(outcome, scores)])
        return fit.model(program, self.method, self.get_params(deep=False), rows)
