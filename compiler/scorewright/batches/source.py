"""Batches of rows as a trainer's source."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from operator import add
from typing import Any, Generic, NamedTuple

import numpy as np

from scorewright.batches.shards import Shards
from scorewright.batches.sketch import Sketch
from scorewright.binning.controls import NO_CONTROL, Control
from scorewright.trainers.additive.source import Merge, Prepared, Summable
from scorewright.trainers.data import Outcome, TrainingSet
from scorewright.trainers.folds import Folds, k_folds, stratified_parts
from scorewright.trainers.grid import IDENTIFIER, BinnedColumn, Grid, bin_columns, code_column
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
        self._random_state: Any = None

    def grid(
        self,
        max_bins: int,
        inputs: Sequence[Input],
        merge: Merge | None,
        controls: Mapping[str, Control],
    ) -> Grid:
        """Choose the bins from merged sketches, and then count the rows in them."""
        left_out = {c.name: "is not numbers or strings" for c in inputs if c.kind == "other"}
        usable = [c for c in inputs if c.name not in left_out]
        levels = {name for name, control in controls.items() if control.has_levels}
        sketches = self._by_column(lambda data, c: Sketch.of(data, c, c.name in levels), usable)
        bins = []
        for sketch in sketches:
            name = sketch.column.name
            if sketch.is_identifier and controls.get(name, NO_CONTROL).type is None:
                left_out[name] = IDENTIFIER
                continue
            rows = sketch.as_rows(self.outcome, self.class_weights)
            found = bin_columns(rows, max_bins, 1, [sketch.column], merge, controls)
            bins += [column.bins for column in found.columns]
            left_out |= found.left_out
        return Grid(self.counted(bins), left_out)

    def counted(self, bins: Sequence[Bins]) -> tuple[BinnedColumn, ...]:
        counts = self._by_column(lambda data, own: code_column(data, own).counts, bins)
        no_codes = np.zeros(0, dtype=np.uint16)
        return tuple(BinnedColumn(b, no_codes, c) for b, c in zip(bins, counts, strict=True))

    def folds(self, cv: Any, random_state: Any) -> Folds:
        if not (isinstance(cv, Integral) and int(cv) >= 2):
            raise InputError(f"for batches, cv must be a number of folds from 2, not {cv!r}")
        self._random_state = random_state
        return k_folds(np.zeros(0, dtype=np.int64), int(cv))

    def prepared(
        self, prepare: Callable[[TrainingSet, Folds], Prepared], folds: Folds
    ) -> Summable[Prepared]:
        random_state = self._random_state

        def prepare_batch(batch: Batch) -> Prepared:
            data, parts = batch
            if not folds.parts:
                return prepare(data, folds)
            if parts is None:
                parts = stratified_parts(data.labels, folds.parts, random_state)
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
