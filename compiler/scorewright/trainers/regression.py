"""An additive model of an amount, on the bins and the solver of the additive classifiers."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from msgspec import structs
from scipy.special import logit
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from scorewright.ir.description import Counts, LossFacts
from scorewright.ir.model import Model
from scorewright.trainers import LINK_OF_LOSS, LOSSES, REGRESSION
from scorewright.trainers.additive import AdditiveFit, ColumnRules, Source
from scorewright.trainers.additive.estimator import AdditiveEstimator
from scorewright.trainers.additive.fitting import Fitted, TableFitter
from scorewright.trainers.additive.losses import LogisticLoss, Loss, SquaredLoss, TweedieLoss
from scorewright.trainers.additive.terms import column_terms
from scorewright.trainers.amounts import AmountSet, Moments, amount_outcome, checked_amounts
from scorewright.trainers.data import TrainingSet, series_name, training_set
from scorewright.trainers.describe import described
from scorewright.trainers.grid import MAX_BINS
from scorewright.trainers.screening import amount_leak_warnings
from scorewright.trainers.source import InMemory
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import Bins, Lookup
from scorewright_runtime.ir.program import Program
from scorewright_runtime.kernel.evaluator import Evaluator

_MAX_INTERCEPT = 2.0**16  # in units of the scale, which leaves room on the grid for the weights
_MIN_FRACTION = 1e-9
_MONOTONE_LIMITS = {"min_bin_size": 0.0, "max_bins": MAX_BINS}


class AdditiveRegressor(RegressorMixin, AdditiveEstimator):
    """An additive model (a GAM) of an amount, with one table of weights for each column.

    Parameters
    ----------
    loss : "squared", "poisson", "gamma", "tweedie" or "fraction"
        "squared" is for any number, and its weights add up. "poisson" is for counts, "gamma" for
        amounts above 0 and "tweedie" for amounts that are often 0; their weights are logs of
        factors. "fraction" is for a target from 0 to 1, and its weights are log odds.
    power : float
        For "tweedie", the power of the mean, between 1 and 2, that the variance grows with.
    pairs : int
        The maximum number of pairwise interactions to find and add.
    penalty : float
        A factor on the strength of the smoothing. 0 is a plain GLM on all the columns' bins.
    max_bins : int
        The maximum number of bins of a numeric column.
    cv : int, splitter or iterable of splits
        Folds of your own, such as by customer, tell the fit how far the rows are from independent.
    columns, monotone, max_columns
        Control of the bins and of which columns are used; see `AdditiveClassifier`.
    n_jobs : int, optional
        Threads to use; all cores by default. The model does not depend on it.

    Attributes
    ----------
    model_ : the trained `Model`, whose output is `prediction`.
    pairs_ : the interactions that were found, as pairs of column names, best first.
    """

    method = REGRESSION

    def __init__(
        self,
        loss: str = "squared",
        *,
        power: float = 1.5,
        pairs: int = 0,
        penalty: float = 1.0,
        max_bins: int = 128,
        cv: Any = 5,
        columns: Mapping[str, Any] | None = None,
        monotone: bool | None = None,
        max_columns: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.power = power
        self.pairs = pairs
        self.penalty = penalty
        self.max_bins = max_bins
        self.cv = cv
        self.columns = columns
        self.monotone = monotone
        self.max_columns = max_columns
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss != "squared"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        """Fit to a table of numbers, strings and missing values. Weights count rows.

        With `exposure`, such as years insured, `y` is the total over it, and the model predicts
        the amount for one unit.
        """
        self._check_settings()
        table, name = self._training_table(X), series_name(y)
        amounts = checked_amounts(y, exposure, self.loss, name, series_name(exposure, "exposure"))
        if not len(amounts.totals):
            raise InputError("there are no rows to fit")
        labels = np.zeros(len(amounts.totals), dtype=np.int64)
        data = training_set(table, amount_outcome(name), labels, sample_weight)
        moments = Moments.of(amounts, data.over_table(data.weights))
        rows = AmountSet.of(data, amounts, moments, *self._origin_and_unit(moments))
        source = InMemory(rows, self.n_jobs)
        return self._fit_amounts(source, moments, has_exposure=exposure is not None)

    def predict(self, X: Any) -> Floats:
        """The expected amount of each row, for one unit of any exposure."""
        table = self._scoring_table(X)
        (prediction,) = self.model_.score(table, threads=self.n_jobs).values()
        return prediction

    def _check_settings(self) -> None:
        self._require_choice("loss", *LOSSES)
        self._require_number("power", lambda power: 1 < power < 2, "between 1 and 2")
        self._require_number(
            "penalty", lambda x: x == 0 or 1e-6 <= x <= 1e6, "from 1e-6 to 1e6, or 0"
        )
        self._check_tables(self.pairs)

    def _origin_and_unit(self, moments: Moments) -> tuple[float, float]:
        """What makes the target free of its units, which the smoothness prior needs."""
        if not moments.exposure:
            raise InputError("every row has a weight or an exposure of 0")
        if self._link == "identity":
            return moments.mean, moments.deviation
        if self._link == "logit":
            return 0.0, 1.0
        if not moments.mean:
            raise InputError(f"every target is 0, so the loss {self.loss!r} has no finite fit")
        return 0.0, moments.mean

    def _fit_amounts(self, source: Source, moments: Moments, *, has_exposure: bool) -> Self:
        return self._fit(lambda: self._train_on(source, moments, has_exposure), source)

    def _train_on(self, source: Source, moments: Moments, has_exposure: bool) -> Model:
        rules = self._rules(source.inputs, source.outcome)
        found = self._fit_tables(source, _in_trials(rules, moments.trials), moments)
        program = self._program(found, *self._origin_and_unit(moments))
        power = self.power if self.loss == "tweedie" else None
        exposure = float(moments.exposure) if has_exposure else None
        counts = _counted(program, source, has_exposure)
        return described(
            program,
            self.method,
            self.get_params(deep=False),
            moments.rows,
            (),
            found.left_out,
            counts=counts,
            warnings=tuple(_leak_warnings(program, counts, moments)),
            column_settings=rules.column_settings(program),
            loss=LossFacts(self.loss, moments.mean, power, exposure),
        )

    def _fit_tables(self, source: Source, rules: ColumnRules, moments: Moments) -> AdditiveFit:
        """The tables for the target less its origin and divided by its unit."""
        names = [column.name for column in source.inputs]
        terms, left_out = column_terms(source, names, rules, self.max_bins)
        folds = source.given_folds(self.cv)
        fitter = TableFitter(
            source, self._loss(), rules, folds, self.n_jobs, (), self.penalty, moments.rows
        )
        start = np.zeros(1)
        if self._link == "logit":
            start += logit(np.clip(moments.mean, _MIN_FRACTION, 1 - _MIN_FRACTION))
        kept = () if self.penalty or self.max_columns else terms
        fitted = fitter.fit([*terms.values()], Fitted(start, {}, []), self.pairs, kept)
        self.pairs_ = fitted.pair_names
        left_out |= rules.beyond_limit(terms, [term.item for term in fitted.weights])
        totals = source.class_weights
        return AdditiveFit(rules, totals, fitted.intercept, fitted.tables(), left_out, {})

    def _program(self, found: AdditiveFit, origin: float, unit: float) -> Program:
        """The program that predicts in the target's own units."""
        if self._link == "identity":
            scale = 2.0 ** math.ceil(math.log2(max(unit, abs(origin) / _MAX_INTERCEPT)))
            shift, factor = origin / scale, unit / scale
        else:
            scale, shift, factor = 1.0, math.log(unit), 1.0
        tables = [replace(table, weights=factor * table.weights) for table in found.tables]
        builder, weights = replace(found, tables=tables).settled().started_program()
        outcome = found.rules.outcome
        (score,) = builder.additive_scores(outcome, shift + factor * found.constant, weights)
        return builder.finish([builder.regression(outcome.name, self._link, score, scale)])

    @property
    def _link(self) -> Literal["identity", "log", "logit"]:
        return LINK_OF_LOSS[self.loss]

    def _loss(self) -> Loss:
        if self._link == "log":
            return TweedieLoss({"poisson": 1.0, "gamma": 2.0}.get(self.loss, self.power))
        return SquaredLoss() if self.loss == "squared" else LogisticLoss()


def _in_trials(rules: ColumnRules, trials: float) -> ColumnRules:
    """The rules, with each minimum number of rows as the trials that binning counts.

    A scorecard's default tests would join all the low bins of a skewed amount, so a monotone
    model has no such limits, and the fit joins those whose weights are alike.
    """
    controls = copy.copy(rules.controls)
    for name in (column.name for column in rules.inputs):
        control = controls[name]
        if control.min_bads is not None or control.points is not None:
            setting = "points" if control.min_bads is None else "min_bads"
            raise InputError(f"column {name!r} has `{setting}`, which needs two classes")
        if (rows := control.min_bin_size or 0) >= 1:
            size = max(rows * trials * (1 - 1e-9), 1)
            control = structs.replace(control, min_bin_size=size)
        if rules.monotone and not control.is_manual:
            unset = {k: v for k, v in _MONOTONE_LIMITS.items() if getattr(control, k) is None}
            control = structs.replace(control, **unset)
        controls[name] = control
    return replace(rules, controls=controls)


def _leak_warnings(program: Program, counts: Sequence[Counts], moments: Moments) -> Iterator[str]:
    by_keys = {own.keys: own for own in counts}
    for node in program.nodes:
        if isinstance(node, Bins):
            own = by_keys[node.name,]
            yield from amount_leak_warnings(node.column, own, moments.mean, moments.squares)


def _counted(program: Program, source: Source, has_exposure: bool) -> tuple[Counts, ...]:
    """The weight, target and exposure in each column's bins and in each table's cells."""
    of_columns = ((node.name,) for node in program.nodes if isinstance(node, Bins))
    of_tables = (node.keys for node in program.nodes if isinstance(node, Lookup))
    shapes = {keys: [program.sizes[key] for key in keys] for keys in (*of_columns, *of_tables)}
    if not shapes:
        return ()
    names = list(dict.fromkeys(key for keys in shapes for key in keys))
    inputs, nodes = program.inputs, program.nodes

    def sums(data: TrainingSet) -> Floats:
        assert isinstance(data, AmountSet)
        codes, _ = Evaluator(inputs, nodes, codes=names).run(data.frame, 1)
        by_name = dict(zip(names, map(data.own_rows, codes), strict=True))
        values = [data.weights, data.weights * data.amounts.totals]
        if has_exposure:
            values.append(data.weights * data.amounts.exposures)
        tables = []
        for keys, shape in shapes.items():
            cells = np.ravel_multi_index([by_name[key] for key in keys], shape)
            tables.append([np.bincount(cells, own, math.prod(shape)) for own in values])
        return np.hstack(tables)

    ends = np.cumsum(list(map(math.prod, shapes.values())))
    tables = np.split(source.total(sums), ends[:-1], axis=1)
    return tuple(Counts.of_amounts(keys, *own) for keys, own in zip(shapes, tables, strict=True))
