"""A column in few enough weighted values to be sent and merged, and still to be binned."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from scorewright.binning.levels import MOST_LEVELS
from scorewright.binning.quantiles import distinct_values, quantile_starts
from scorewright.trainers.data import TrainingSet, training_set
from scorewright.trainers.labels import Outcome
from scorewright.trainers.screening import is_identifier
from scorewright_runtime.arrays import Array, Floats
from scorewright_runtime.program import Input

MOST_NUMBERS = 8_192  # of each class; up to this many distinct ones, a sketch is exact
_MOST_LEVELS = 4 * MOST_LEVELS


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
