"""Training rows, checked and put in the form that every trainer uses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import structs

from scorewright.binning.bins import BinnedColumn
from scorewright.binning.statistics import class_counts
from scorewright.trainers.labels import Outcome
from scorewright_runtime.arrays import Array, Codes, Floats, Integers
from scorewright_runtime.columns import Frame
from scorewright_runtime.errors import InputError
from scorewright_runtime.evaluator import Evaluator, bin_codes
from scorewright_runtime.limits import MAX_COLUMNS
from scorewright_runtime.nodes import Bins, is_portable
from scorewright_runtime.program import Input

MAX_TOTAL_WEIGHT = 1e15
_LEAST_ROWS_FOR_THREADS = 20_000


@dataclass(frozen=True)
class TrainingSet:
    """The user's table, and the class number and weight of each row that weighs more than 0.

    `rows` gives those rows' positions in the table.
    """

    table: Any
    frame: Frame
    inputs: tuple[Input, ...]
    outcome: Outcome
    rows: Integers
    labels: Integers
    weights: Floats

    @cached_property
    def class_weights(self) -> Floats:
        return self.counts(np.zeros(len(self.rows), dtype=np.uint16), 1)[0]

    @cached_property
    def uneven_weights(self) -> Floats | None:
        """The weights, or None if all are 1, which allows faster ways."""
        return None if (self.weights == 1).all() else self.weights

    def reweighted(self, weights: Floats) -> "TrainingSet":
        """The same table and classes, with the training rows that still weigh more than 0."""
        kept = np.flatnonzero(weights > 0)
        return replace(self, rows=self.rows[kept], labels=self.labels[kept], weights=weights[kept])

    def own_rows(self, column: Any) -> Any:
        """The training rows of a NumPy or Arrow column of the whole table."""
        return column if len(column) == len(self.rows) else column.take(self.rows)

    def over_table(self, values: Array) -> Array:
        """A value for each training row, spread over the whole table with 0 for the others."""
        spread = np.zeros(self.frame.rows, dtype=values.dtype)
        spread[self.rows] = values
        return spread

    def counts(self, codes: Array, size: int) -> Floats:
        """The weight of each class (columns) among the rows with each code (rows)."""
        return class_counts(codes, size, self.labels, len(self.outcome.classes), self.weights)

    def codes(self, bins: Sequence[Bins], threads: int | None) -> Codes:
        """Each training row's bin (columns) in each of `bins` (rows)."""
        named = [structs.replace(own, name=str(number)) for number, own in enumerate(bins)]
        coder = Evaluator(self.inputs, named, codes=[own.name for own in named])
        codes = coder.run(self.frame, threads)[0]
        return codes if self.frame.rows == len(self.rows) else codes.take(self.rows, axis=1)

    def counted(self, bins: Bins, frame: Frame | None = None) -> BinnedColumn:
        """The class weights in given bins of a column of the table, or of a like `frame`."""
        codes = self.own_rows(bin_codes(bins, frame or self.frame, threads=1))
        return BinnedColumn(bins, self.counts(codes, bins.size))

    def threads(self, requested: int | None) -> int | None:
        """One thread for few rows, where the work on a column is mostly Python's."""
        return requested if len(self.rows) >= _LEAST_ROWS_FOR_THREADS else 1


def training_set(table: Any, outcome: Outcome, labels: Integers, weights: Any) -> TrainingSet:
    frame = Frame(table)
    if frame.rows != len(labels):
        raise InputError(f"there are {frame.rows} rows but {len(labels)} labels")
    weights = checked_weights(weights, frame.rows)
    rows = np.flatnonzero(weights)
    if weights.sum() < min(len(rows) / 20, 100):  # the model would be all prior, without a word
        raise InputError(
            f"weights count rows, but these add up to {weights.sum():.3g} for {len(rows):,} rows; "
            "rescale them with validation.survey_weights, or give --survey"
        )
    return TrainingSet(table, frame, inputs_of(frame), outcome, rows, labels[rows], weights[rows])


def inputs_of(frame: Frame) -> tuple[Input, ...]:
    if not 0 < len(frame.names) <= MAX_COLUMNS:
        raise InputError(f"a table needs 1 to {MAX_COLUMNS:,} columns, not {len(frame.names):,}")
    for name in frame.names:
        if not is_portable(name):
            raise InputError(f"{name!r} cannot name a column: it is empty or XML cannot hold it")
    return tuple(Input(name, frame.kind(name)) for name in frame.names)


def checked_weights(weights: Any, rows: int) -> Floats:
    if weights is None:
        return np.ones(rows)
    try:
        checked = np.asarray(weights, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"weights must be numbers: {error}") from None
    if checked.shape not in ((), (rows,)):
        raise InputError(f"there are {rows} rows, but the weights have shape {checked.shape}")
    checked = np.broadcast_to(checked, rows)
    if len(bad := np.flatnonzero(~(np.isfinite(checked) & (checked >= 0)))):
        raise InputError(f"row {bad[0]} has weight {checked[bad[0]]}, not a finite number from 0")
    if not checked.any():
        raise InputError("every weight is zero")
    if checked.sum() > MAX_TOTAL_WEIGHT:
        raise InputError(f"the weights add up to over {MAX_TOTAL_WEIGHT:g}; they count rows")
    return checked
