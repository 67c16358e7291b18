"""The population stability index (PSI) of a model's results and of its columns."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import structs

from scorewright.ir.bins import (
    BinnedColumn,
    bin_labels,
    code_map,
    joined,
    joined_counts,
    ordinary_codes,
    refinement,
)
from scorewright.ir.description import ColumnCounts
from scorewright.ir.model import Model, model_of
from scorewright.table import RATE, STATISTIC, Cell, Column, Table, as_count, columns
from scorewright.trainers.baselines import score_baseline
from scorewright.trainers.binning.quantiles import distinct_values, quantile_edges, quantile_groups
from scorewright.trainers.binning.statistics import class_counts
from scorewright.trainers.data import checked_weights
from scorewright.trainers.sketches import NumberSketch
from scorewright.validation import UNKNOWN, scored
from scorewright_runtime import InputError
from scorewright_runtime.arrays import Array, Codes, Floats, Integers
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.nodes import Bins, Cut, Ramp
from scorewright_runtime.ir.program import LinkOutput, Program
from scorewright_runtime.kernel.evaluator import bin_codes

MIN_SHARE = 1e-4  # stands in for a smaller share inside the logarithm, to keep it finite
MODERATE, MAJOR = 0.1, 0.25
NO_COUNTS = "The model keeps no training counts; a converted one gets them from convert --data."
FEW_ROWS = 500
BINS_FOR_PEOPLE, MAX_BINS_UNJOINED = 10, 16
_SHARES = columns(RATE, "share in training", "share now")
_BIN_HEADER: list[Column] = ["bin", *_SHARES, ("part of PSI", STATISTIC)]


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
            ("PSI", STATISTIC),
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
        self._baselines = (*description.outputs, *description.column_baselines)
        self._counts = [np.zeros(baseline.bins.size) for baseline in self._baselines]
        self._rows = 0

    def add(self, X: Any, sample_weight: Any = None) -> None:
        frame = Frame.for_program(self._model.program, X)
        if not frame.rows:
            return
        weights = checked_weights(sample_weight, frame.rows)
        # All is counted before anything is kept, so that a refused batch leaves no trace.
        codes = baseline_codes(self._model, frame, self._model.scorer.score_coded(X))
        for counts, own_codes in zip(self._counts, codes, strict=True):
            counts += np.bincount(own_codes, weights, len(counts))
        self._rows += int(np.count_nonzero(weights))

    def result(self) -> Drift:
        if not self._rows:
            raise InputError("there are no rows to compare with the training rows")
        found = tuple(map(stability, self._baselines, self._counts))
        outputs = len(self._model.description.outputs)
        return Drift(self._rows, found[:outputs], found[outputs:], tuple(self._notes()))

    def _notes(self) -> Iterator[str]:
        program, description = self._model.program, self._model.description
        if not (description.outputs or description.columns):
            yield f"Nothing is measured. {NO_COUNTS}"
            return
        if not description.outputs:
            yield "The model keeps no training counts of its score, which is not measured."
        known = {column.bins.column for column in description.columns}
        if absent := [repr(c.name) for c in program.used_inputs if c.name not in known]:
            listed = ", ".join(absent[:10]) + (" and others" if absent[10:] else "")
            yield f"Not measured, as the model keeps no training counts of them: {listed}."
        if self._rows < FEW_ROWS:
            yield f"With only {self._rows} rows, chance alone can give a large PSI."


def drift(model: Any, X: Any, sample_weight: Any = None) -> Drift:
    """Compare new rows with the training rows of a model or a fitted estimator."""
    monitor = Monitor(model_of(model))
    monitor.add(X, sample_weight)
    return monitor.result()


def counted(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Model:
    """Give a model that has no training counts, such as a converted one, those of a table.

    Parameters
    ----------
    model : Model
    X : table
        The rows that later ones are to be compared with: best, the training rows.
    y, sample_weight : column, optional
        Their outcomes, for each bin's rate; and their weights.

    Returns
    -------
    Model
        It has the same program. A column's many cuts are counted in about ten bins.
    """
    model = model_of(model)
    program = model.program
    results = scored(model, X, None if model.is_amount else y, sample_weight)
    if not (weights := results.weights).any():
        raise InputError("there are no rows to count")
    frame, classes, size = Frame.for_program(program, X), np.zeros(len(weights), np.int64), 1
    if not model.is_amount and (results.truth[0] != UNKNOWN).all():
        classes, size = results.truth[0], len(program.class_targets[0].classes)

    def column_counts(bins: Bins) -> ColumnCounts:
        codes = bin_codes(bins, frame, column=program.input_named[bins.column])
        fine = BinnedColumn(bins, class_counts(codes, bins.size, classes, size, weights))
        bins, counts = fine.joined(codes_for_people(bins, fine.counts.sum(axis=1)))
        if bins.size < fine.bins.size:  # then it is no node of the program
            bins = structs.replace(bins, name=f"{bins.name}, joined")
        return ColumnCounts(bins, tuple(tuple(map(as_count, own)) for own in counts.tolist()))

    outputs = (
        score_baseline(own.name, NumberSketch.of(results.outputs[own.name], weights))
        for own in program.target_outputs
        if isinstance(own, LinkOutput)
        and getattr(program.targets[own.target], "positive", None) in (None, own.position)
    )
    description = structs.replace(
        model.description,
        total_weight=float(weights.sum()),
        outputs=tuple(outputs),
        reference_columns=tuple(map(column_counts, _column_bins(program, frame, weights))),
    )
    return dataclasses.replace(model, description=description)


def _column_bins(program: Program, frame: Frame, weights: Floats) -> Iterator[Bins]:
    """What the program tells apart in each used column or, of a line or many cuts, the deciles."""
    of_column: defaultdict[str, list[Bins]] = defaultdict(list)
    for node in program.nodes:
        if isinstance(node, Bins):
            of_column[node.column].append(node)
    in_lines = {node.column for node in program.nodes if isinstance(node, Ramp)}
    for name in (column.name for column in program.used_inputs):
        nodes = [own for own in of_column[name] if isinstance(own, Cut)] or of_column[name]
        bins = refinement(nodes, f"all bins of {name}")[0] if nodes[1:] else next(iter(nodes), None)
        is_fine = isinstance(bins, Cut) and len(bins.edges) >= MAX_BINS_UNJOINED
        if bins is None or is_fine or name in in_lines:
            edges = quantile_edges(*distinct_values(frame.numbers(name), weights), BINS_FOR_PEOPLE)
            bins = Cut(f"deciles of {name}", name, edges)
        yield bins


def baseline_codes(model: Model, frame: Frame, outputs: dict[str, Array]) -> list[Codes]:
    """Each row's bin in each of the model's counted outputs, and then in its counted columns."""
    description, inputs, results = model.description, model.program.input_named, Frame(outputs)
    return [bin_codes(own.bins, results) for own in description.outputs] + [
        bin_codes(own.bins, frame, column=inputs[own.bins.column]) for own in description.columns
    ]


def codes_for_people(bins: Bins, rows: Floats) -> Integers:
    """Each code's new code, when more bins than people can read are joined into about ten."""
    ordinary = rows[ordinary_codes(bins)]
    if len(ordinary) <= MAX_BINS_UNJOINED or not ordinary.any():
        return np.arange(bins.size)
    if isinstance(bins, Cut):
        return code_map(bins, quantile_groups(ordinary, BINS_FOR_PEOPLE))
    places = np.argsort(np.argsort(-ordinary, kind="stable"))
    return code_map(bins, np.minimum(places, BINS_FOR_PEOPLE))


def stability(baseline: ColumnCounts, now: Floats) -> Stability:
    """Compare the weight that is `now` in each bin with that of the training rows."""
    bins, then = baseline.bins, baseline.rows
    if isinstance(bins, Cut):  # chance alone adds about 1 / rows to the PSI for each bin
        codes = codes_for_people(bins, then)
        bins, then, now = joined(bins, codes), joined_counts(then, codes), joined_counts(now, codes)
    filled, labels = np.flatnonzero(then + now), bin_labels(bins, baseline.settings.get("specials"))
    named = tuple(labels[code] for code in filled)
    return Stability(bins.column, named, then[filled] / then.sum(), now[filled] / now.sum())
