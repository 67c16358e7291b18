"""Bins every column on a fine grid: sketch it, screen it, then count the classes in each bin."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace

from scorewright.ir.bins import (
    BinnedColumn,
    code_map,
    joined_counts,
    ordinary_codes,
    value_text,
)
from scorewright.ir.spellings import NULL_TEXTS
from scorewright.trainers import screening
from scorewright.trainers.binning.controls import Control, Controls
from scorewright.trainers.binning.quantiles import edges_before, quantile_starts
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.screening import LeftOut
from scorewright.trainers.sketches import CategorySketch, NumberSketch, Sketch
from scorewright_runtime.arrays import Floats, Integers
from scorewright_runtime.errors import CellError, InputError
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.nodes import Bins, Cut, Match
from scorewright_runtime.ir.program import Input
from scorewright_runtime.kernel.jit import in_parallel

Result = TypeVar("Result")

MAX_BINS = 1_024  # the most that `max_bins` may ask for
_DATES = "holds dates"
_OTHER_KIND = "holds dates, times or other values that are not numbers or strings"


@dataclass(frozen=True)
class Binning:
    """Numbers are cut at `quantiles`, and each common category gets a bin of its own.

    `merge` may then join a number column's intervals, given their class counts.
    `controls` may fix a column's cuts, special values, groups or order.
    """

    quantiles: int
    merge: Callable[[Floats], Integers] | None = None
    controls: Controls = field(default_factory=Controls)


class Grid(NamedTuple):
    """The columns that a model may use, and why each of the others is left out."""

    columns: Sequence[BinnedColumn]
    left_out: dict[str, str]

    @classmethod
    def of(cls, results: Mapping[str, BinnedColumn | str]) -> "Grid":
        return cls(
            [result for result in results.values() if not isinstance(result, str)],
            {name: result for name, result in results.items() if isinstance(result, str)},
        )

    @property
    def bins(self) -> list[Bins]:
        return [column.bins for column in self.columns]


def bin_columns(
    data: TrainingSet, inputs: Sequence[Input], binning: Binning, threads: int | None
) -> Grid:
    """The grid of a table in memory."""

    def bin_column(column: Input) -> BinnedColumn:
        if column.kind == "other":
            raise LeftOut(_OTHER_KIND)
        frame = data.frame.only(column.name)
        fine = _fine_bins(column, sketch_of(data, column, binning, frame), binning, len(inputs))
        return _merged(fine, data.counted(fine.bins, frame).counts, binning)

    results = in_parallel(lambda c: _or_reason(bin_column, c), inputs, data.threads(threads))
    return Grid.of({column.name: result for column, result in zip(inputs, results, strict=True)})


def bin_sketched_columns(
    inputs: Sequence[Input],
    binning: Binning,
    sketched: Callable[[Sequence[Input]], Iterable[Sketch]],
    counted: Callable[[Sequence[Bins]], Iterable[BinnedColumn]],
) -> Grid:
    """The same grid in two passes over rows that are elsewhere: to sketch them, and to count."""
    results: dict[str, BinnedColumn | str] = {column.name: _OTHER_KIND for column in inputs}
    readable, kept = [column for column in inputs if column.kind != "other"], []
    for column, sketch in zip(readable, sketched(readable), strict=True):
        if isinstance(fine := _or_reason(_fine_bins, column, sketch, binning, len(inputs)), str):
            results[column.name] = fine
        else:
            kept.append(fine)
    for fine, (bins, counts) in zip(kept, counted([fine.bins for fine in kept]), strict=True):
        results[bins.column] = _or_reason(_merged, fine, counts, binning)
    return Grid.of(results)


def sketch_of(data: TrainingSet, column: Input, binning: Binning, frame: Frame) -> Sketch:
    """Sketch a column of `frame`, which has the rows of `data`'s table."""
    name, control = column.name, binning.controls[column.name]
    listed = list(chain(*control.listed_groups(column)))
    if column.kind == "string":
        pinned = {*listed, *NULL_TEXTS}
        return CategorySketch.of_texts(frame.strings(name), data, pinned)
    if control.has_categories or (frame.is_categorical(name) and not control.needs_numbers):
        return CategorySketch.of_numbers(frame.numbers(name), data, set(listed))
    return NumberSketch.of(data.own_rows(frame.numbers(name)), data.uneven_weights)


def _or_reason(step: Callable[..., Result], *arguments: object) -> Result | str:
    try:
        return step(*arguments)
    except LeftOut as reason:
        return str(reason)


class _FineBins(NamedTuple):
    """Bins to count rows in. Quantiles may still be merged, and then get edges between `values`.

    Each of `starts` is the position in `values` of an interval's first one.
    """

    bins: Bins
    values: Floats | None = None
    starts: Integers | None = None


def _fine_bins(column: Input, sketch: Sketch, binning: Binning, columns: int) -> _FineBins:
    name, control = column.name, binning.controls[column.name]
    if isinstance(sketch, CategorySketch):
        return _FineBins(_category_bins(column, sketch, control))
    if control.unseen is not None or control.unseen_like is not None:
        raise InputError(
            f"column {name!r} holds numbers, so it has no unseen categories; "
            'remove that setting, or add type = "string"'
        )
    values, weights = sketch.values, sketch.weights
    specials = tuple((control.specials or {}).values())
    if control.cuts is not None:
        return _FineBins(Cut(f"bin of {name}", name, control.cuts, specials))
    if control.type is None and screening.is_identifier(name, sketch, columns == 1):
        raise LeftOut("is an identifier: its numbers label rows and measure nothing")
    if control.specials is None:
        specials = screening.special_values(values, weights)
    if specials:
        is_ordinary = ~np.isin(values, specials)
        values, weights = values[is_ordinary], weights[is_ordinary]
    if control.type is None and screening.numbers_are_dates(values, weights):
        raise LeftOut(_DATES)
    starts = quantile_starts(weights, binning.quantiles)
    # Short edges are slow to find, so the values serve until it is known which edges stay.
    edges = tuple(values[starts].tolist()) if sketch.is_exact else edges_before(values, starts)
    return _FineBins(Cut(f"bin of {name}", name, edges, specials), values, starts)


def _merged(fine: _FineBins, counts: Floats, binning: Binning) -> BinnedColumn:
    bins, values, starts = fine
    screening.require_signal(BinnedColumn(bins, counts))
    if values is None or starts is None:
        return BinnedColumn(bins, counts)
    if binning.merge:
        groups = binning.merge(counts[ordinary_codes(bins)])
        starts, counts = starts[np.diff(groups) > 0], joined_counts(counts, code_map(bins, groups))
    return BinnedColumn(replace(bins, edges=edges_before(values, starts)), counts)


def _category_bins(column: Input, sketch: CategorySketch, control: Control) -> Match:
    """The modeller's groups or order, then a bin for each other category that may be stored."""
    name, groups = column.name, control.listed_groups(column)
    if not sketch.frequencies:
        raise LeftOut("is empty")
    if not control.has_categories and screening.categories_are_dates(sketch):
        raise LeftOut(_DATES)
    listed = dict.fromkeys(chain(*groups))
    others = [c for c in screening.stored_categories(name, sketch) if c not in listed]
    if not (groups or others):
        raise LeftOut("is an identifier or free text: no value is common enough to be stored")
    if others and control.order:
        raise InputError(f"column {name!r} has {others[0]!r}, which is not in its `order`")
    # Groups that cover the column may name more, as bins written from other rows do.
    if others and (absent := [c for c in listed if c not in sketch.frequencies]):
        alike = get_close_matches(value_text(absent[0]), list(map(value_text, others)), 1)
        hint = f"; did you mean {alike[0]!r}?" if alike else ""
        raise InputError(f"column {name!r} has no category {absent[0]!r} for its `groups`{hint}")
    for text in filter(sketch.unportable.__contains__, others):
        raise CellError(name, sketch.unportable[text], f"XML cannot hold the text {text!r}")
    return Match(f"bin of {name}", name, (*groups, *((category,) for category in others)))
