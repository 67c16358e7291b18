"""Fits the additive methods to more rows than memory holds, by adding up the batches' sums."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from numbers import Integral
from operator import add
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from scorewright.ir.bins import BinnedColumn
from scorewright.ir.builder import Outcome
from scorewright.trainers.additive import SourceClassifier
from scorewright.trainers.amounts import (
    Amounts,
    AmountSet,
    Moments,
    amount_outcome,
    checked_amounts,
)
from scorewright.trainers.data import (
    TrainingSet,
    check_total_weight,
    checked_weights,
    encode_labels,
    inputs_of,
    is_categorical,
    outcome_of,
)
from scorewright.trainers.folds import NO_FOLDS, Folds, k_folds, stratified_parts
from scorewright.trainers.grid import Binning, Grid, bin_sketched_columns, sketch_of
from scorewright.trainers.regression import AdditiveRegressor
from scorewright.trainers.screening import check_classes
from scorewright.trainers.sketches import Sketch
from scorewright.trainers.source import Prepared, Summable
from scorewright_runtime.arrays import Floats, Integers
from scorewright_runtime.errors import InputError
from scorewright_runtime.frames import Frame, column_names
from scorewright_runtime.ir.nodes import Bins
from scorewright_runtime.ir.program import Input, Label
from scorewright_runtime.kernel.jit import in_parallel

Fitted = TypeVar("Fitted", bound=SourceClassifier | AdditiveRegressor)
_REPEATABLE = "give a function that yields the same tables anew each time that it is called"


class Shards(Protocol):
    """Items that can be gone through again and again. Functions may run in another process."""

    def map(self, function: Callable[[Any], Any]) -> "Shards":
        """The results, computed anew each time that they are needed."""

    def kept(self) -> "Shards":
        """The same items, computed only once."""

    def reduce(self, combine: Callable[[Any, Any], Any]) -> Any:
        """Combine the items in order. There is at least one."""


class LocalShards:
    """The items that a function yields, one at a time."""

    def __init__(self, items: Callable[[], Iterable[Any]]) -> None:
        self._items = items

    def map(self, function: Callable[[Any], Any]) -> Shards:
        return LocalShards(lambda: map(function, self._items()))

    def kept(self) -> Shards:
        items = list(self._items())
        return LocalShards(lambda: items)

    def reduce(self, combine: Callable[[Any, Any], Any]) -> Any:
        return reduce(combine, self._items())


def fit(
    estimator: Fitted,
    batches: Callable[[], Iterable[Any]],
    target: str,
    *,
    weight: str | None = None,
    fold: str | None = None,
    exposure: str | None = None,
) -> Fitted:
    """Fit an additive estimator or a scorecard, keeping only the rows' bin codes in memory.

    `batches` is called for each pass over the rows, and yields tables with the same columns.
    `target`, `weight` and a regressor's `exposure` name some of those. `fold` may name one of
    whole numbers: rows whose numbers are equal modulo the estimator's `cv` are in one fold.
    """
    if not callable(batches):
        raise InputError(f"the batches are read several times, so {_REPEATABLE}")
    totals: list[int] = []

    def one_pass() -> Iterator[Any]:
        total = 0
        for table in batches():
            if rows := Frame(table).rows:
                total += rows
                yield table
        totals.append(total)
        if not totals[0]:
            raise InputError("there are no rows to fit")
        if total != totals[0]:
            raise InputError(f"the batches had {totals[0]:,} rows, then {total:,}; {_REPEATABLE}")

    return fit_shards(estimator, LocalShards(one_pass), Roles(target, weight, fold, exposure))


def fit_shards(estimator: Fitted, tables: Shards, roles: "Roles") -> Fitted:
    """As `fit`, on tables that may lie in other processes."""
    if isinstance(estimator, AdditiveRegressor):
        _fit_amounts(estimator, tables, roles)
    elif not isinstance(estimator, SourceClassifier):
        raise InputError(f"{type(estimator).__name__} cannot be fitted to batches")
    elif roles.exposure is not None:
        raise InputError(f"an exposure needs AdditiveRegressor, not {type(estimator).__name__}")
    else:
        _fit_classes(estimator, tables, roles)
    return estimator


def _fit_classes(estimator: SourceClassifier, tables: Shards, roles: "Roles") -> None:
    census: _Census = tables.map(roles.census).reduce(add)
    classes = encode_labels(list(census.weights), roles.target)[0]
    positive = estimator._positive(roles.target, classes)
    inputs, outcome = census.inputs, outcome_of(roles.target, classes, positive)
    class_weights = np.array([census.weights[label] for label in outcome.classes], dtype=float)
    check_total_weight(class_weights.sum(), census.weighted_rows)
    if not census.is_categorical:
        check_classes(outcome, np.array([census.rows[k] for k in outcome.classes]), class_weights)

    def batch(table: Any) -> Batch:
        labels = encode_labels(table[roles.target], roles.target, classes)[1]
        return roles.batch(roles.training_set(table, inputs, outcome, labels))

    estimator._training_table({column.name: () for column in inputs})
    estimator.classes_ = classes
    batches = tables.map(batch)
    estimator._fit_source(Batched(batches, inputs, outcome, class_weights, roles, estimator.n_jobs))


def _fit_amounts(estimator: AdditiveRegressor, tables: Shards, roles: "Roles") -> None:
    estimator._check_settings()
    loss, outcome = estimator.loss, amount_outcome(roles.target)
    census: _Census = tables.map(lambda table: roles.amount_census(table, loss)).reduce(add)
    inputs, moments = census.inputs, census.moments
    check_total_weight(moments.rows, census.weighted_rows)
    scale = estimator._origin_and_unit(moments)

    def batch(table: Any) -> Batch:
        amounts = roles.amounts(table, loss)
        data = roles.training_set(table, inputs, outcome, np.zeros(len(amounts.totals), np.int64))
        return roles.batch(AmountSet.of(data, amounts, moments, *scale))

    estimator._training_table({column.name: () for column in inputs})
    batches = tables.map(batch)
    source = Batched(batches, inputs, outcome, moments.class_weights, roles, estimator.n_jobs)
    estimator._fit_amounts(source, moments, has_exposure=roles.exposure is not None)


class Batch(NamedTuple):
    """Some training rows, and their folds if the user has chosen them."""

    data: TrainingSet
    parts: Integers | None


@dataclass(frozen=True)
class _Census:
    """The input columns, and the rows and weight of each label or the moments of an amount."""

    inputs: tuple[Input, ...]
    rows: Counter[Label]
    weights: Mapping[Label, float]
    weighted_rows: int
    is_categorical: bool
    moments: Moments = field(default_factory=Moments)

    def __add__(self, other: "_Census") -> "_Census":
        if differing := set(self.inputs) ^ set(other.inputs):
            name = min(column.name for column in differing)
            raise InputError(f"column {name!r} is not of one type in every batch")
        labels = {**self.weights, **other.weights}
        weights = {k: self.weights.get(k, 0.0) + other.weights.get(k, 0.0) for k in labels}
        weighted_rows = self.weighted_rows + other.weighted_rows
        rows, moments = self.rows + other.rows, self.moments + other.moments
        return _Census(self.inputs, rows, weights, weighted_rows, self.is_categorical, moments)


@dataclass(frozen=True)
class Roles:
    """The columns that are not inputs."""

    target: str
    weight: str | None
    fold: str | None
    exposure: str | None

    def census(self, table: Any) -> _Census:
        inputs = self._inputs(table)
        classes, labels = encode_labels(table[self.target], self.target)
        found, weights = classes.tolist(), self._weights(table)
        return _Census(
            inputs,
            Counter(dict(zip(found, np.bincount(labels).tolist(), strict=True))),
            dict(zip(found, np.bincount(labels, weights).tolist(), strict=True)),
            int(np.count_nonzero(weights)),
            is_categorical(table[self.target]),
        )

    def amount_census(self, table: Any, loss: str) -> _Census:
        inputs, weights = self._inputs(table), self._weights(table)
        moments = Moments.of(self.amounts(table, loss), weights)
        return _Census(inputs, Counter(), {}, int(np.count_nonzero(weights)), False, moments)

    def amounts(self, table: Any, loss: str) -> Amounts:
        exposure = None if self.exposure is None else table[self.exposure]
        return checked_amounts(table[self.target], exposure, loss, self.target, self.exposure or "")

    def training_set(
        self, table: Any, inputs: tuple[Input, ...], outcome: Outcome, labels: Integers
    ) -> TrainingSet:
        weights = self._weights(table)
        rows = np.flatnonzero(weights)
        return TrainingSet(table, Frame(table), inputs, outcome, rows, labels[rows], weights[rows])

    def batch(self, data: TrainingSet) -> Batch:
        if self.fold is None:
            return Batch(data, None)
        folds = data.frame.numbers(self.fold)[data.rows]
        if not (folds % 1 == 0).all():
            raise InputError(f"column {self.fold!r} must hold a whole number in every row")
        return Batch(data, folds.astype(np.int64))

    def _inputs(self, table: Any) -> tuple[Input, ...]:
        names = column_names(table) or []
        roles = {self.target, self.weight, self.fold, self.exposure} - {None}
        if absent := roles.difference(names):
            raise InputError(f"column {absent.pop()!r} is missing")
        return inputs_of(Frame({name: table[name] for name in names if name not in roles}))

    def _weights(self, table: Any) -> Floats:
        frame = Frame(table)
        given = None if self.weight is None else frame.numbers(self.weight)
        if given is not None and not given.any():  # other batches may have the weight
            return np.zeros(frame.rows)
        return checked_weights(given, frame.rows)


class Batched:
    """A `Source` over shards of `Batch`. It keeps no rows but those that a trainer prepares."""

    def __init__(
        self,
        batches: Shards,
        inputs: tuple[Input, ...],
        outcome: Outcome,
        class_weights: Floats,
        roles: Roles,
        threads: int | None,
    ) -> None:
        self.inputs, self.outcome, self.class_weights = inputs, outcome, class_weights
        self._batches, self._threads, self._has_folds = batches, threads, roles.fold is not None

    def total(self, measure: Callable[[TrainingSet], Any]) -> Any:
        return self._batches.map(lambda batch: measure(batch.data)).reduce(add)

    def grid(self, inputs: Sequence[Input], binning: Binning) -> Grid:
        def sketch(data: TrainingSet, column: Input) -> Sketch:
            return sketch_of(data, column, binning, data.frame).shortened()

        return bin_sketched_columns(inputs, binning, partial(self._by_column, sketch), self.counted)

    def counted(self, bins: Sequence[Bins]) -> list[BinnedColumn]:
        counts = self._by_column(lambda data, own: data.counted(own).counts, bins)
        return list(map(BinnedColumn, bins, counts))

    def folds(self, cv: Any, random_state: Any) -> Folds:
        if not (isinstance(cv, Integral) and int(cv) >= 2):
            raise InputError(f"for batches, cv must be a number of folds from 2, not {cv!r}")
        folds = k_folds(NO_FOLDS.part_of_row, int(cv), random_state)
        return replace(folds, are_given=self._has_folds)

    def given_folds(self, cv: Any) -> Folds:
        folds = self.folds(cv, None)
        return folds if folds.are_given else NO_FOLDS

    def prepared(
        self, prepare: Callable[[TrainingSet, Folds], Prepared], folds: Folds
    ) -> Summable[Prepared]:
        def prepare_batch(batch: Batch) -> Prepared:
            data, parts = batch
            if not folds.parts:
                return prepare(data, folds)
            if parts is None:
                parts = stratified_parts(data.labels, folds.parts, folds.random_state)
            return prepare(data, replace(folds, part_of_row=parts % folds.parts))

        return _Summed(self._batches.map(prepare_batch).kept())

    def _by_column(self, measure: Callable[[TrainingSet, Any], Any], columns: Sequence[Any]) -> Any:
        threads = self._threads

        def measure_batch(batch: Batch) -> list[Any]:
            return in_parallel(lambda column: measure(batch.data, column), columns, threads)

        def added(earlier: list[Any], later: list[Any]) -> list[Any]:
            return in_parallel(lambda at: earlier[at] + later[at], range(len(columns)), threads)

        return self._batches.map(measure_batch).reduce(added)


class _Summed(Generic[Prepared]):
    def __init__(self, pieces: Shards) -> None:
        self._pieces = pieces

    def total(self, measure: Callable[[Prepared], Any]) -> Any:
        return self._pieces.map(measure).reduce(add)
