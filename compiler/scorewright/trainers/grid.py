"""Bins every column of the training rows on a fine grid, and counts the classes in each bin."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scorewright.binning.bins import BinnedColumn, code_map, joined_counts, ordinary_codes
from scorewright.binning.controls import NO_CONTROL, Control, Level
from scorewright.binning.levels import FEW_LEVELS, LEAST_LEVEL_WEIGHT, MOST_LEVELS, level_bins
from scorewright.binning.quantiles import distinct_values, edges_before, quantile_starts
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.screening import (
    IDENTIFIER,
    OTHER_KIND,
    LeftOut,
    are_dates,
    is_identifier,
    require_signal,
)
from scorewright_runtime.arrays import Floats, Integers
from scorewright_runtime.errors import CellError
from scorewright_runtime.nodes import Bins, Cut, Match, is_portable
from scorewright_runtime.program import Input
from scorewright_runtime.threads import in_parallel


@dataclass(frozen=True)
class Binning:
    """Numbers are cut at `quantiles`, and each common level gets a bin of its own.

    `merge` may then join a number column's intervals, given their class counts.
    `controls` may fix a column's cuts, special values, groups or order.
    """

    quantiles: int
    merge: Callable[[Floats], Integers] | None = None
    controls: Mapping[str, Control] = field(default_factory=dict)

    def control(self, column: str) -> Control:
        return self.controls.get(column, NO_CONTROL)


class Grid(NamedTuple):
    """The columns that a model may use, and why each of the others is left out."""

    columns: Sequence[BinnedColumn]
    left_out: dict[str, str]

    @property
    def bins(self) -> list[Bins]:
        return [column.bins for column in self.columns]


def bin_columns(
    data: TrainingSet, inputs: Sequence[Input], binning: Binning, threads: int | None
) -> Grid:
    def bin_column(column: Input) -> BinnedColumn | str:
        try:
            return _Binner(data, column, binning).binned()
        except LeftOut as reason:
            return str(reason)

    results = in_parallel(bin_column, inputs, data.threads(threads))
    return Grid(
        [result for result in results if not isinstance(result, str)],
        {c.name: why for c, why in zip(inputs, results, strict=True) if isinstance(why, str)},
    )


class _Binner:
    """Bins one column, or raises `LeftOut`."""

    def __init__(self, data: TrainingSet, column: Input, binning: Binning) -> None:
        if column.kind == "other":
            raise LeftOut(OTHER_KIND)
        self._data, self._column, self._binning = data, column, binning
        self._frame, self._control = data.frame.only(column.name), binning.control(column.name)
        self._names = f"bin of {column.name}", column.name
        self._specials = tuple((self._control.specials or {}).values())

    def binned(self) -> BinnedColumn:
        name, control = self._column.name, self._control
        if self._column.kind == "string":
            return self._matched(*self._string_levels())
        if control.cuts is not None:
            return self._counted(Cut(*self._names, control.cuts, self._specials))
        numbers = self._data.own_rows(self._frame.numbers(name))
        values, weights = distinct_values(numbers, self._data.uneven_weights)
        if control.has_levels or (self._frame.is_categorical(name) and control.type is None):
            return self._matched(values.tolist(), weights)
        if control.type is None and is_identifier(name, numbers):
            raise LeftOut(IDENTIFIER)
        return self._cut(values, weights)

    def _cut(self, values: Floats, weights: Floats) -> BinnedColumn:
        if self._specials:
            is_ordinary = ~np.isin(values, self._specials)
            values, weights = values[is_ordinary], weights[is_ordinary]
        starts = quantile_starts(weights, self._binning.quantiles)
        # The values themselves serve as edges until it is known which edges stay.
        fine, counts = self._counted(
            Cut(*self._names, tuple(values[starts].tolist()), self._specials)
        )
        if merge := self._binning.merge:
            groups = merge(counts[ordinary_codes(fine)])
            starts = starts[np.diff(groups) > 0]
            counts = joined_counts(counts, code_map(fine, groups))
        return BinnedColumn(Cut(*self._names, edges_before(values, starts), self._specials), counts)

    def _matched(self, levels: Sequence[Level], weights: Floats) -> BinnedColumn:
        if not levels:
            raise LeftOut("is empty")
        if groups := level_bins(self._column, levels, weights, self._control):
            return self._counted(Match(*self._names, groups))
        raise LeftOut(f"is an identifier or free text: no value occurs {LEAST_LEVEL_WEIGHT} times")

    def _counted(self, bins: Bins) -> BinnedColumn:
        column = self._data.counted(bins, self._frame)
        require_signal(column)
        return column

    def _string_levels(self) -> tuple[list[Level], Floats]:
        """The levels that are candidates for a bin, in sorted order, and the weight of each."""
        data, name = self._data, self._column.name
        text = data.own_rows(self._frame.strings(name).cast("large_string")).combine_chunks()
        encoded = text.dictionary_encode(null_encoding="encode")
        positions = encoded.indices.to_numpy()
        weights = np.bincount(positions, data.uneven_weights).astype(np.float64)
        # Only the heaviest levels become Python strings; a column of names has millions of others.
        heaviest = np.argsort(-weights, kind="stable")[: 2 * MOST_LEVELS]
        found = zip(encoded.dictionary.take(heaviest).to_pylist(), heaviest, strict=True)
        position_of = dict(sorted((level, position) for level, position in found if level))
        if are_dates(position_of):
            raise LeftOut("holds dates")
        for level, position in position_of.items():
            is_kept = len(position_of) <= FEW_LEVELS or weights[position] >= LEAST_LEVEL_WEIGHT
            if is_kept and not is_portable(level):
                row = data.rows[np.argmax(positions == position)]
                raise CellError(name, row, f"XML cannot hold the text {level!r}")
        return list(position_of), weights[list(position_of.values())]
