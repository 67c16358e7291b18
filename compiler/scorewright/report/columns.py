"""Each column's bins as people read them: their rows, outcomes and points, then and now."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from scorewright.ir.analysis import additive_scores, divisor_of
from scorewright.ir.bins import bin_labels, information_value, joined, joined_counts
from scorewright.ir.description import ColumnCounts, suppressed
from scorewright.ir.model import Model
from scorewright.monitoring import codes_for_people
from scorewright.ranking import gini, sums_by
from scorewright.table import AMOUNT, COUNT, RATE, Cell, Column, Table, as_count
from scorewright.trainers.binning.statistics import class_counts
from scorewright.validation import Scored
from scorewright_runtime.arrays import Codes, Floats
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.links import Mean
from scorewright_runtime.ir.program import ValueOutput
from scorewright_runtime.kernel.evaluator import bin_codes

TRAINING, EVALUATED, PREDICTED = "in training", "evaluated", "predicted"


class Effect(NamedTuple):
    """What each bin adds to the points or the score, and how far that is above its mean."""

    noun: str
    values: Floats
    above_mean: Floats


@dataclass(frozen=True)
class ColumnView:
    """A column's bins that hold rows. `rows` and `means` are by sample; NaN is not measured.

    A mean is a rate, or an amount. `strength` is by measure, and then by sample.
    """

    name: str
    labels: list[str]
    is_amount: bool
    rows: dict[str, Floats]
    means: dict[str, Floats]
    strength: dict[str, dict[str, float]]
    effect: Effect | None
    commonest: list[str]  # each bin's class, of more than two
    is_joined: bool

    def table(self) -> Table:
        cells: dict[Column, list[Any]] = {"bin": self.labels}
        if self.commonest:
            cells["commonest class"] = self.commonest
        for sample, rows in self.rows.items():
            cells[f"rows {sample}", COUNT] = list(map(as_count, rows.tolist()))
        noun, kind = ("mean", AMOUNT) if self.is_amount else ("rate", RATE)
        for sample, means in self.means.items():
            cells[f"{noun} {sample}", kind] = [None if np.isnan(m) else m for m in means.tolist()]
        lines: list[tuple[Cell, ...]] = list(zip(*cells.values(), strict=True))
        note = "The model's own bins are finer, and are joined here." if self.is_joined else ""
        return Table(self.name, list(cells), lines, note)


def effects_of(model: Model) -> Iterator[tuple[ColumnCounts, Effect]]:
    """The counted columns that have a table of their own in a model of one score."""
    program, points = model.program, model.program.output_for("points")
    link = program.targets[0].link
    scores = (points.node,) if isinstance(points, ValueOutput) else link.scores
    if program.sequence or scores[1:] or not (sums := additive_scores(program, Mean(scores))):
        return
    noun = "points" if points else "weight"
    for column in model.description.columns:
        rows, table = column.rows, sums.tables.get((column.bins.name,))
        if table is not None and len(table) == len(rows) and rows.any():
            values = table[:, 0] / divisor_of(program)
            yield column, Effect(noun, values, values - np.average(values, weights=rows))


def column_views(model: Model, results: Scored, X: Any, *, is_new: bool) -> list[ColumnView]:
    """The columns from the strongest down. `X` has the scored rows, which may be training rows."""
    program = model.program
    effects = {column.bins.column: effect for column, effect in effects_of(model)}
    reads_rows = X is not None and (is_new or results.is_amount)
    frame = Frame.for_program(program, X) if reads_rows else None
    tally = _AmountTally(results, is_new) if results.is_amount else _ClassTally(results)
    views = []
    for column in model.description.columns:
        name, new_codes = column.bins.column, codes_for_people(column.bins, column.rows)
        bins = joined(column.bins, new_codes)
        codes = bin_codes(bins, frame, column=program.input_named[name]) if frame else None
        trained = joined_counts(column.rows, new_codes)
        by_class = joined_counts(np.array(column.counts), new_codes)
        rows, means, strength, commonest = tally.of(trained, by_class, codes)
        filled = np.flatnonzero(sum(rows.values()))
        labels = bin_labels(bins, column.settings.get("specials"))
        if effect := effects.get(name):
            # A bin that no training row was in still has its points.
            shares = column.rows + 1e-9
            totals = joined_counts(shares, new_codes)
            parts = (joined_counts(shares * own, new_codes) / totals for own in effect[1:])
            effect = Effect(effect.noun, *(own[filled] for own in parts))
        views.append(
            ColumnView(
                name,
                [labels[code] for code in filled],
                results.is_amount,
                {sample: own[filled] for sample, own in rows.items()},
                {sample: own[filled] for sample, own in means.items()},
                strength,
                effect,
                [commonest[code] for code in filled] if commonest else [],
                bins.size < column.bins.size,
            )
        )
    return sorted(views, key=lambda view: -_first_figure(view))


def _first_figure(view: ColumnView) -> float:
    figures = (own for by_sample in view.strength.values() for own in by_sample.values())
    return float(np.nan_to_num(next(figures, 0.0)))


class _Tallied(NamedTuple):
    rows: dict[str, Floats]
    means: dict[str, Floats]
    strength: dict[str, dict[str, float]]
    commonest: list[str]


class _ClassTally:
    def __init__(self, results: Scored) -> None:
        self.results = next(results.by_target())

    def of(self, trained: Floats, by_class: Floats, codes: Codes | None) -> _Tallied:
        target, rows, truth, *_, weights = self.results
        # A reference table without outcomes gives rows, but no classes.
        counts = {TRAINING: by_class} if by_class.shape[1] == len(target.classes) else {}
        if codes is not None:
            size = len(target.classes)
            counts[EVALUATED] = class_counts(codes[rows], len(trained), truth, size, weights)
        totals = {TRAINING: trained} | {name: own.sum(axis=1) for name, own in counts.items()}
        if not counts:
            return _Tallied(totals, {}, {}, [])
        first, last = (list(counts.values())[end] for end in (0, -1))
        numbers = np.where(first.any(axis=1), first.argmax(axis=1), last.argmax(axis=1))
        commonest = [str(target.classes[k]) for k in numbers] if target.positive is None else []
        chosen = np.arange(len(trained)), numbers if commonest else target.positive
        rates = {name: _ratios(own[chosen], totals[name]) for name, own in counts.items()}
        values = {
            name: information_value(own) if own.any() else np.nan for name, own in counts.items()
        }
        return _Tallied(totals, rates, {"Information value": values}, commonest)


class _AmountTally:
    def __init__(self, results: Scored, is_new: bool) -> None:
        [self.forecast] = results.forecasts()
        self.sample = EVALUATED if is_new else TRAINING

    def of(self, trained: Floats, _: Floats, codes: Codes | None) -> _Tallied:
        if codes is None:
            return _Tallied({TRAINING: trained}, {}, {}, [])
        row_weights, rows, actual, predicted, weights = self.forecast[2:]
        totals, *sums = (
            sums_by(codes[rows], weights * own, len(trained)) for own in (1, actual, predicted)
        )
        means = {self.sample: _ratios(sums[0], totals), PREDICTED: _ratios(sums[1], totals)}
        alone = gini(means[self.sample][codes[rows]], actual, weights)
        strength = {"Gini": {self.sample: np.nan if alone is None else alone}}
        counts = sums_by(codes[rows], row_weights, len(trained))
        means = {name: np.where(suppressed(counts), np.nan, own) for name, own in means.items()}
        return _Tallied({TRAINING: trained} | {self.sample: counts}, means, strength, [])


def _ratios(sums: Floats, totals: Floats) -> Floats:
    return np.divide(sums, totals, out=np.full(len(sums), np.nan), where=totals > 0)
