"""Batches of rows as a trainer's source."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from operator import add
from typing import Any, Generic, NamedTuple

from scorewright.batches.shards import Shards
from scorewright.batches.sketch import Sketch
from scorewright.binning.bins import BinnedColumn
from scorewright.trainers.additive.source import Prepared, Summable
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.folds import NO_FOLDS, Folds, k_folds, stratified_parts
from scorewright.trainers.grid import Binning, Grid, bin_columns
from scorewright.trainers.labels import Outcome
from scorewright.trainers.screening import IDENTIFIER, OTHER_KIND
from scorewright_runtime.arrays import Floats, Integers
from scorewright_runtime.errors import InputError
from scorewright_runtime.nodes import Bins
from scorewright_runtime.program import Input
from scorewright_runtime.threads import in_parallel


class Batch(NamedTuple):
    """Some training rows, and their folds if the user has chosen them."""

    data: TrainingSet
    parts: Integers | None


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
