"""Fits an estimator to tables that come one at a time."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from operator import add
from typing import Any, TypeVar

import numpy as np

from scorewright.batches.shards import LocalShards, Shards
from scorewright.batches.source import Batch, Batched
from scorewright.trainers.additive import SourceClassifier
from scorewright.trainers.base import one_blas_thread
from scorewright.trainers.data import TrainingSet, checked_weights, inputs_of
from scorewright.trainers.labels import Outcome, encode_labels, outcome_of
from scorewright_runtime.arrays import Array, Floats
from scorewright_runtime.columns import Frame, column_names
from scorewright_runtime.errors import InputError
from scorewright_runtime.program import Input, Label

Fitted = TypeVar("Fitted", bound=SourceClassifier)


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
