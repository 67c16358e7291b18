"""A column's distinct values and how often each occurs. The sketches of batches add up."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorewright.trainers.binning.controls import Category
from scorewright.trainers.binning.quantiles import distinct_values, quantile_starts
from scorewright.trainers.data import TrainingSet
from scorewright_runtime.arrays import Array, Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import is_portable

MAX_SKETCH_SIZE = 16_384  # up to this many distinct values, a sketch is exact
_MIN_SPIKE_SHARE = 1e-3


@dataclass(frozen=True)
class NumberSketch:
    """Numbers in rising order, with their weights. Missing values are not counted.

    Unless `is_exact`, a value may stand for the run of values up to the next one, and `repeats`,
    the rows whose number an earlier row has, is a lower bound.
    """

    values: Floats
    weights: Floats
    rows: int
    repeats: int
    rises: bool  # strictly, from each row to the next
    falls: bool
    is_exact: bool = True

    @classmethod
    def of(cls, numbers: Array, weights: Floats | None) -> "NumberSketch":
        values, totals = distinct_values(numbers, weights)
        rows = int(totals.sum() if weights is None else np.count_nonzero(~np.isnan(numbers)))
        all_differ = len(values) == len(numbers)
        rises = all_differ and bool((numbers[1:] > numbers[:-1]).all())
        falls = all_differ and bool((numbers[1:] < numbers[:-1]).all())
        return cls(values, totals, rows, rows - len(values), rises, falls)

    def __add__(self, later: "NumberSketch") -> "NumberSketch":
        _require_same_type(self, later)
        both = np.append(self.values, later.values)
        values, weights = distinct_values(both, np.append(self.weights, later.weights))
        return NumberSketch(
            values,
            weights,
            self.rows + later.rows,
            self.repeats + later.repeats + len(both) - len(values),
            self.rises and later.rises and bool((self.values[-1:] < later.values[:1]).all()),
            self.falls and later.falls and bool((self.values[:1] > later.values[-1:]).all()),
            self.is_exact and later.is_exact,
        ).shortened()

    def shortened(self) -> "NumberSketch":
        """Pool too many values into runs of like weight. A common value stays on its own."""
        if len(self.values) <= MAX_SKETCH_SIZE:
            return self
        is_spike = self.weights >= _MIN_SPIKE_SHARE * self.weights.sum()
        is_start = is_spike | np.append(True, is_spike[:-1])
        is_start[quantile_starts(self.weights, MAX_SKETCH_SIZE)] = True
        starts = np.flatnonzero(is_start)
        weights = np.add.reduceat(self.weights, starts)
        return replace(self, values=self.values[starts], weights=weights, is_exact=False)


class Frequency(NamedTuple):
    """How many training rows, and their weight."""

    rows: int = 0
    weight: float = 0.0

    def plus(self, other: "Frequency") -> "Frequency":
        return Frequency(self.rows + other.rows, self.weight + other.weight)


@dataclass(frozen=True)
class CategorySketch:
    """The commonest categories, and those that are `pinned` if the table has them.

    A category that only rows of weight 0 have is listed with no rows, and `table` counts such
    rows too. `unportable` gives a row of each text that no model can hold.
    """

    frequencies: Mapping[Category, Frequency]
    table: Frequency
    pinned: Collection[Category]
    unportable: Mapping[Category, int] = field(default_factory=dict)

    @classmethod
    def of_numbers(
        cls, numbers: Array, data: TrainingSet, pinned: Collection[Category]
    ) -> "CategorySketch":
        values, weights = distinct_values(numbers, data.over_table(data.weights))
        rows = distinct_values(numbers, data.over_table(np.ones(len(data.rows))))[1]
        return cls._of(pa.array(values), rows.astype(np.int64), weights, data, pinned)

    @classmethod
    def of_texts(
        cls, texts: pa.ChunkedArray, data: TrainingSet, pinned: Collection[Category]
    ) -> "CategorySketch":
        encoded = texts.cast("large_string").combine_chunks().dictionary_encode("encode")
        values, positions = encoded.dictionary, encoded.indices.to_numpy()
        own = data.own_rows(positions)
        rows = weights = np.bincount(own, minlength=len(values))
        if data.uneven_weights is not None:
            weights = np.bincount(own, data.uneven_weights, len(values))
        sketch = cls._of(values, rows, weights, data, pinned)
        if is_portable("".join(map(str, sketch.frequencies))):
            return sketch
        firsts = zip(values.to_pylist(), np.unique(positions, return_index=True)[1], strict=True)
        unportable = {text: int(row) for text, row in firsts if text and not is_portable(text)}
        return replace(sketch, unportable=unportable)

    @classmethod
    def _of(
        cls,
        values: pa.Array,
        rows: Array,
        weights: Array,
        data: TrainingSet,
        pinned: Collection[Category],
    ) -> "CategorySketch":
        if len(values) > MAX_SKETCH_SIZE:  # a column of names would make millions of strings
            is_pinned = np.asarray(pc.is_in(values, pa.array(pinned, values.type)))
            kept = np.lexsort((-rows, ~is_pinned))[:MAX_SKETCH_SIZE]
            values, rows, weights = values.take(kept), rows[kept], weights[kept]
        counted = map(Frequency, rows.tolist(), weights.tolist())
        frequencies = dict(zip(values.to_pylist(), counted, strict=True))
        for missing in (None, ""):
            frequencies.pop(missing, None)
        return cls(frequencies, Frequency(data.frame.rows, data.weights.sum()), pinned)

    def __add__(self, other: "CategorySketch") -> "CategorySketch":
        _require_same_type(self, other)
        both = dict(self.frequencies)
        for category, frequency in other.frequencies.items():
            both[category] = frequency.plus(both.get(category, Frequency()))
        kept = sorted(
            both, key=lambda category: (category not in self.pinned, -both[category].rows)
        )
        return CategorySketch(
            {category: both[category] for category in kept[:MAX_SKETCH_SIZE]},
            self.table.plus(other.table),
            self.pinned,
            {**other.unportable, **self.unportable},
        )

    def shortened(self) -> "CategorySketch":
        return self


Sketch = NumberSketch | CategorySketch


def _require_same_type(one: Sketch, other: Sketch) -> None:
    if type(one) is not type(other):
        raise InputError("a column of numbers is declared categorical in only some batches")
