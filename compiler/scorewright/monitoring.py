"""The population stability index (PSI) of a model's results and of its columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import numpy as np

from scorewright.ir.bins import counted_labels
from scorewright.ir.description import ColumnCounts
from scorewright.ir.model import Model, model_of
from scorewright.table import RATE, ROUNDED, Cell, Column, Table, columns
from scorewright.trainers.data import checked_weights
from scorewright_runtime import InputError
from scorewright_runtime.arrays import Floats
from scorewright_runtime.frames import Frame
from scorewright_runtime.kernel.evaluator import bin_codes

MIN_SHARE = 1e-4  # stands in for a smaller share inside the logarithm, to keep it finite
MODERATE, MAJOR = 0.1, 0.25
_FEW_ROWS = 500
_SHARES = columns(RATE, "share in training", "share now")
_BIN_HEADER: list[Column] = ["bin", *_SHARES, ("part of PSI", ROUNDED)]


@dataclass(frozen=True)
class Stability:
    """The share of training rows and of new rows in each bin that holds any."""

    name: str
    bins: tuple[str, ...]
    expected: Floats
    actual: Floats

    @property
    def parts(self) -> Floats:
        """What each bin adds to the PSI."""
        ratios = np.maximum(self.actual, MIN_SHARE) / np.maximum(self.expected, MIN_SHARE)
        return np.abs((self.actual - self.expected) * np.log(ratios))

    @property
    def index(self) -> float:
        return float(self.parts.sum())

    @property
    def is_shifted(self) -> bool:
        return self.index >= MODERATE

    @property
    def shift(self) -> str:
        return "major" if self.index >= MAJOR else "moderate" if self.is_shifted else "small"

    def table(self) -> Table:
        figures = (self.expected.tolist(), self.actual.tolist(), self.parts.tolist())
        return Table(self.name, _BIN_HEADER, tuple(zip(self.bins, *figures, strict=True)))


@dataclass(frozen=True)
class Drift:
    """How far `rows` new rows have moved. `notes` say what could not be measured."""

    rows: int
    outputs: tuple[Stability, ...]
    columns: tuple[Stability, ...]
    notes: tuple[str, ...]

    def summary(self) -> Table:
        """The outputs, then the columns from the most moved to the least."""
        lines = []
        for kind, own in self._ranked():
            most = int(own.parts.argmax())
            moved = own.bins[most], float(own.expected[most]), float(own.actual[most])
            lines.append((own.name, kind, own.index, own.shift, *moved))
        header: list[Column] = [
            "name",
            "kind",
            ("PSI", ROUNDED),
            "shift",
            "bin that adds most",
            *_SHARES,
        ]
        scale = f"By convention, a shift is moderate from {MODERATE} and major from {MAJOR}."
        return Table("Population stability", header, tuple(lines), " ".join((scale, *self.notes)))

    def details(self) -> Table:
        """Every bin of every output and column."""
        lines: list[tuple[Cell, ...]] = []
        for kind, own in self._ranked():
            lines += [(own.name, kind, *line) for line in own.table().rows]
        return Table("Stability by bin", ("name", "kind", *_BIN_HEADER), tuple(lines))

    def _ranked(self) -> Iterator[tuple[str, Stability]]:
        yield from (("output", own) for own in self.outputs)
        yield from (("column", own) for own in sorted(self.columns, key=lambda own: -own.index))

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class Monitor:
    """Adds up batches of new rows, and keeps only a count for each bin."""

    def __init__(self, model: Model) -> None:
        self._model = model
        description = model.description
        self._baselines = (*description.outputs, *description.columns)
        self._counts = [np.zeros(baseline.bins.size) for baseline in self._baselines]
        self._rows = 0

    def add(self, X: Any, sample_weight: Any = None) -> None:
        frame = Frame.for_program(self._model.program, X)
        if not frame.rows:
            return
        weights = checked_weights(sample_weight, frame.rows)
        results = Frame(self._model.scorer.score_coded(X))
        inputs = self._model.program.input_named
        # All is counted before anything is kept, so that a refused batch leaves no trace.
        tables = chain(repeat(results, len(self._model.description.outputs)), repeat(frame))
        codes = [
            bin_codes(own.bins, table, column=inputs.get(own.bins.column))
            for own, table in zip(self._baselines, tables, strict=False)
        ]
        for counts, own_codes in zip(self._counts, codes, strict=True):
            counts += np.bincount(own_codes, weights, len(counts))
        self._rows += int(np.count_nonzero(weights))

    def result(self) -> Drift:
        if not self._rows:
            raise InputError("there are no rows to compare with the training rows")
        found = tuple(map(_stability, self._baselines, self._counts))
        outputs = len(self._model.description.outputs)
        return Drift(self._rows, found[:outputs], found[outputs:], tuple(self._notes()))

    def _notes(self) -> Iterator[str]:
        program, description = self._model.program, self._model.description
        if not description.outputs:
            yield "The model keeps no training counts of its score, which is not measured."
        counted = {column.bins.column for column in description.columns}
        if absent := [repr(c.name) for c in program.used_inputs if c.name not in counted]:
            listed = ", ".join(absent[:10]) + (" and others" if absent[10:] else "")
            yield f"Not measured, as the model keeps no training counts of them: {listed}."
        if self._rows < _FEW_ROWS:
            yield f"With only {self._rows} rows, chance alone can give a large PSI."


def drift(model: Any, X: Any, sample_weight: Any = None) -> Drift:
    """Compare new rows with the training rows of a model or a fitted estimator."""
    monitor = Monitor(model_of(model))
    monitor.add(X, sample_weight)
    return monitor.result()


def _stability(baseline: ColumnCounts, now: Floats) -> Stability:
    then = np.sum(baseline.counts, axis=1)
    filled, labels = np.flatnonzero(then + now), counted_labels(baseline)
    bins = tuple(labels[code] for code in filled)
    return Stability(baseline.bins.column, bins, then[filled] / then.sum(), now[filled] / now.sum())
