"""Fits the additive methods to more rows than memory holds, by adding up the batches' sums."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Integral
from operator import add
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from scorewright.binning.bins import BinnedColumn
from scorewright.binning.levels import MOST_LEVELS
from scorewright.binning.quantiles import distinct_values, quantile_starts
from scorewright.trainers.additive import SourceClassifier
from scorewright.trainers.base import one_blas_thread
from scorewright.trainers.data import (
    Outcome,
    TrainingSet,
    checked_weights,
    encode_labels,
    inputs_of,
    outcome_of,
    training_set,
)
from scorewright.trainers.folds import NO_FOLDS, Folds, k_folds, stratified_parts
from scorewright.trainers.grid import Binning, Grid, bin_columns
from scorewright.trainers.screening import IDENTIFIER, OTHER_KIND, is_identifier
from scorewright.trainers.source import Prepared, Summable
from scorewright_runtime.arrays import Array, Floats, Integers
from scorewright_runtime.columns import Frame, column_names
from scorewright_runtime.errors import InputError
from scorewright_runtime.nodes import Bins
from scorewright_runtime.program import Input, Label
from scorewright_runtime.threads import in_parallel

Fitted = TypeVar("Fitted", bound=SourceClassifier)
MOST_NUMBERS = 8_192  # of each class; up to this many distinct ones, a sketch is exact
_MOST_LEVELS = 4 * MOST_LEVELS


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
) -> Fitted:
    """Fit an additive estimator or a scorecard, keeping only the rows' bin codes in memory.

    `batches` is called for each pass over the rows, and yields tables with the same columns.
    `target` and `weight` name two of those. `fold` may name one of whole numbers: rows whose
    numbers are equal modulo the estimator's `cv` are in one fold.
    """
    if not any(Frame(table).rows for table in batches()):
        raise InputError("there are no rows to fit")
    tables = LocalShards(lambda: (table for table in batches() if Frame(table).rows))
    return fit_shards(estimator, tables, target, weight=weight, fold=fold)


def fit_shards(
    estimator: Fitted, tables: Shards, target: str, *, weight: str | None, fold: str | None
) -> Fitted:
    if not isinstance(estimator, SourceClassifier):
        raise InputError(f"{type(estimator).__name__} cannot be fitted to batches")
    roles = _Roles(target, weight, fold)
    census: _Census = tables.map(roles.census).reduce(add)
    if np.count_nonzero(list(census.weights.values())) < 2:
        raise InputError(f"target {target!r} needs two classes with rows that weigh more than 0")
    classes = encode_labels(list(census.weights), target)[0]
    inputs, outcome = census.inputs, outcome_of(target, classes, estimator._positive())
    class_weights = np.array([census.weights[label] for label in outcome.classes])
    batches = tables.map(lambda table: roles.batch(table, inputs, outcome, classes))
    source = Batched(batches, inputs, outcome, class_weights, estimator.n_jobs)
    estimator._training_table({column.name: () for column in inputs})
    estimator.classes_ = classes
    with one_blas_thread():
        estimator.model_ = estimator._train_on(source)
    return estimator


class Batch(NamedTuple):
    """Some training rows, and their folds if the user has chosen them."""

    data: TrainingSet
    parts: Integers | None


@dataclass(frozen=True)
class _Census:
    """The input columns, and the weight of each label."""

    inputs: tuple[Input, ...]
    weights: Mapping[Label, float]

    def __add__(self, other: "_Census") -> "_Census":
        if differing := set(self.inputs) ^ set(other.inputs):
            name = min(column.name for column in differing)
            raise InputError(f"column {name!r} is not of one type in every batch")
        labels = {**self.weights, **other.weights}
        weights = {k: self.weights.get(k, 0.0) + other.weights.get(k, 0.0) for k in labels}
        return _Census(self.inputs, weights)


@dataclass(frozen=True)
class _Roles:
    """The columns that are not inputs."""

    target: str
    weight: str | None
    fold: str | None

    def census(self, table: Any) -> _Census:
        names = column_names(table) or []
        roles = {self.target, self.weight, self.fold} - {None}
        if absent := roles.difference(names):
            raise InputError(f"column {absent.pop()!r} is missing")
        inputs = inputs_of(Frame({name: table[name] for name in names if name not in roles}))
        classes, labels = encode_labels(table[self.target], self.target)
        totals = np.bincount(labels, self._weights(table))
        return _Census(inputs, dict(zip(classes.tolist(), totals.tolist(), strict=True)))

    def batch(
        self, table: Any, inputs: tuple[Input, ...], outcome: Outcome, classes: Array
    ) -> Batch:
        frame, weights = Frame(table), self._weights(table)
        labels, rows = (
            encode_labels(table[self.target], self.target, classes)[1],
            np.flatnonzero(weights),
        )
        data = TrainingSet(table, frame, inputs, outcome, rows, labels[rows], weights[rows])
        if self.fold is None:
            return Batch(data, None)
        folds = frame.numbers(self.fold)[rows]
        if not (folds % 1 == 0).all():
            raise InputError(f"column {self.fold!r} must hold a whole number in every row")
        return Batch(data, folds.astype(np.int64))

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
        threads: int | None,
    ) -> None:
        self.inputs, self.outcome, self.class_weights = inputs, outcome, class_weights
        self._batches, self._threads = batches, threads

    def grid(self, inputs: Sequence[Input], binning: Binning) -> Grid:
        """Choose the bins from merged sketches, and then count the rows in them."""

        def sketch_of(data: TrainingSet, column: Input) -> Sketch:
            return Sketch.of(data, column, binning.control(column.name).has_levels)

        bins, left_out = [], {c.name: OTHER_KIND for c in inputs if c.kind == "other"}
        for sketch in self._by_column(sketch_of, [c for c in inputs if c.name not in left_out]):
            name = sketch.column.name
            if sketch.is_identifier and binning.control(name).type is None:
                left_out[name] = IDENTIFIER
                continue
            rows = sketch.as_rows(self.outcome, self.class_weights)
            found = bin_columns(rows, [sketch.column], binning, threads=1)
            bins += found.bins
            left_out |= found.left_out
        return Grid(self.counted(bins), left_out)

    def counted(self, bins: Sequence[Bins]) -> list[BinnedColumn]:
        counts = self._by_column(lambda data, own: data.counted(own).counts, bins)
        return list(map(BinnedColumn, bins, counts))

    def folds(self, cv: Any, random_state: Any) -> Folds:
        if not (isinstance(cv, Integral) and int(cv) >= 2):
            raise InputError(f"for batches, cv must be a number of folds from 2, not {cv!r}")
        return k_folds(NO_FOLDS.part_of_row, int(cv), random_state)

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

        return self._batches.map(measure_batch).reduce(lambda a, b: list(map(add, a, b)))


class _Summed(Generic[Prepared]):
    def __init__(self, pieces: Shards) -> None:
        self._pieces = pieces

    def total(self, measure: Callable[[Prepared], Any]) -> Floats:
        return self._pieces.map(measure).reduce(add)


@dataclass(frozen=True)
class Sketch:
    """For each class, a column's distinct values and their weights. Gaps are not listed."""

    column: Input
    has_levels: bool
    by_class: list[tuple[Array, Floats]]
    is_identifier: bool

    @classmethod
    def of(cls, data: TrainingSet, column: Input, has_levels: bool) -> "Sketch":
        is_text = column.kind == "string"
        if is_text:
            values = data.own_rows(data.frame.strings(column.name).cast(pa.large_string()))
        else:
            values = data.own_rows(data.frame.numbers(column.name))
        by_class, weights = [], data.uneven_weights
        for label in range(len(data.outcome.classes)):
            own = np.flatnonzero(data.labels == label)
            if is_text or has_levels:
                by_class.append(_heaviest_levels(values.take(own), data.weights[own]))
            else:
                by_class.append(_runs(values[own], None if weights is None else weights[own]))
        looks_like_key = not (is_text or has_levels) and is_identifier(column.name, values)
        return cls(column, is_text or has_levels, by_class, looks_like_key)

    def __add__(self, other: "Sketch") -> "Sketch":
        shorten = _heaviest_levels if self.has_levels else _runs
        pairs = zip(self.by_class, other.by_class, strict=True)
        by_class = [shorten(np.append(a[0], b[0]), np.append(a[1], b[1])) for a, b in pairs]
        is_key = self.is_identifier or other.is_identifier
        return Sketch(self.column, self.has_levels, by_class, is_key)

    def as_rows(self, outcome: Outcome, class_weights: Floats) -> TrainingSet:
        """A small table of one column that bins as the whole column would."""
        gap = "" if self.column.kind == "string" else np.nan
        values, weights, labels = [], [], []
        for label, (own_values, own_weights) in enumerate(self.by_class):
            of_gaps = class_weights[label] - own_weights.sum()
            values.append(np.append(own_values, gap))
            weights.append(
                np.append(own_weights, of_gaps * (of_gaps > 1e-9 * class_weights[label]))
            )
            labels.append(np.full(len(own_values) + 1, label))
        table = {self.column.name: np.concatenate(values)}
        return training_set(table, outcome, np.concatenate(labels), np.concatenate(weights))


def _runs(values: Array, weights: Floats | None) -> tuple[Array, Floats]:
    """The distinct numbers or, of too many, the first of each run of like weight."""
    values, totals = distinct_values(values, weights)
    if len(values) <= MOST_NUMBERS:
        return values, totals
    starts = np.append(0, quantile_starts(totals, MOST_NUMBERS))
    return values[starts], np.add.reduceat(totals, starts)


def _heaviest_levels(values: Array | pa.ChunkedArray, weights: Floats) -> tuple[Array, Floats]:
    rows = pa.table({"level": values, "weight": weights}).drop_null()
    totals = rows.group_by("level", use_threads=False).aggregate([("weight", "sum")])
    heaviest = totals.sort_by([("weight_sum", "descending")]).slice(0, _MOST_LEVELS)
    return heaviest["level"].to_numpy(), heaviest["weight_sum"].to_numpy()
