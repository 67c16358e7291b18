"""Bins every column of the training rows on a fine grid, and leaves out the unsafe ones."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import chdtrc

from scorewright.binning.bins import code_map, joined, joined_counts, ordinary_codes, weighted_codes
from scorewright.binning.controls import NO_CONTROL, Control
from scorewright.binning.levels import FEW_LEVELS, LEAST_LEVEL_WEIGHT, MOST_LEVELS, level_bins
from scorewright.binning.quantiles import distinct_values, quantile_edges
from scorewright.binning.supervised import (
    independence_statistic,
    log_likelihood,
    mutual_information,
)
from scorewright.trainers.data import TrainingSet
from scorewright_runtime.arrays import Array, Codes, Floats, Integers
from scorewright_runtime.columns import Frame
from scorewright_runtime.errors import CellError
from scorewright_runtime.evaluator import Evaluator
from scorewright_runtime.nodes import Bins, Cut, Match, is_portable
from scorewright_runtime.program import Input
from scorewright_runtime.threads import in_parallel

IDENTIFIER = "is an identifier: its name says so, and no number occurs twice"
_CHANCE = 1e-3  # many levels must differ in class rate beyond this p-value
_LEAKING_SHARE = 0.98  # of the target's entropy
_LEAST_ROWS_FOR_THREADS = 20_000
_DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?([T ].*)?|\d\d?[-/.]\d\d?[-/.]\d{4}( .*)?")
_KEY_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|key|no|nr|num|number|index|row)|unnamed: ?\d+|id[\W_].*)|.*[a-z](Id|ID)"
)


class BinnedColumn(NamedTuple):
    """A column's bins, each training row's code, and the class weights in each bin."""

    bins: Bins
    codes: Codes
    counts: Floats

    def joined(self, new_codes: Integers) -> "BinnedColumn":
        """The column in the coarser bins of a `code_map`."""
        codes = new_codes.astype(np.uint16).take(self.codes)
        return BinnedColumn(
            joined(self.bins, new_codes), codes, joined_counts(self.counts, new_codes)
        )


@dataclass(frozen=True)
class Grid:
    """The columns that a model may use, and why each of the others is left out."""

    columns: tuple[BinnedColumn, ...]
    left_out: dict[str, str]


class _LeftOut(Exception):
    """Carries the reason why a column must stay out of the model."""


def bin_columns(
    data: TrainingSet,
    max_bins: int,
    threads: int | None,
    inputs: Sequence[Input] | None = None,
    merge: Callable[[Floats], Integers] | None = None,
    controls: Mapping[str, Control] | None = None,
) -> Grid:
    """Cut numbers at `max_bins` quantiles, and give each common level a bin of its own.

    `merge` may then join a number column's intervals, given their class counts.
    `controls` may fix a column's cuts, special values, groups or order.
    """

    def bin_column(column: Input) -> BinnedColumn | str:
        control = (controls or {}).get(column.name, NO_CONTROL)
        try:
            if column.kind == "other":
                raise _LeftOut("holds dates, times or other values that are not numbers or strings")
            frame = data.frame.only(column.name)
            binned = code_column(data, _fine_bins(data, frame, column, max_bins, control), frame)
            _require_signal(binned)
        except _LeftOut as reason:
            return str(reason)
        if merge and isinstance(binned.bins, Cut) and not control.is_manual:
            groups = merge(binned.counts[ordinary_codes(binned.bins)])
            return binned.joined(code_map(binned.bins, groups))
        return binned

    inputs = data.inputs if inputs is None else inputs
    results = in_parallel(bin_column, inputs, threads_for(data, threads))
    return Grid(
        tuple(result for result in results if not isinstance(result, str)),
        {c.name: why for c, why in zip(inputs, results, strict=True) if isinstance(why, str)},
    )


def code_column(data: TrainingSet, bins: Bins, frame: Frame | None = None) -> BinnedColumn:
    """Put the training rows in given bins, with the kernel that will later score rows."""
    is_text = isinstance(bins, Match) and any(isinstance(group[0], str) for group in bins.groups)
    inputs = [Input(bins.column, "string" if is_text else "number")]
    evaluator = Evaluator(inputs, [bins], codes=[bins.name])
    codes = data.own_rows(evaluator.run(frame or data.frame, threads=1)[0][0])
    return BinnedColumn(bins, codes, data.counts(codes, bins.size))


def threads_for(data: TrainingSet, threads: int | None) -> int | None:
    """One thread for few rows, where the work on a column is mostly Python's."""
    return threads if len(data.rows) >= _LEAST_ROWS_FOR_THREADS else 1


def is_identifier(name: str, numbers: Array) -> bool:
    if not _KEY_NAME.fullmatch(name) or len(numbers) <= FEW_LEVELS:
        return False
    return bool((numbers == numbers.round()).all()) and len(np.unique(numbers)) == len(numbers)


def leaks(counts: Floats) -> bool:
    """Whether a column's bins all but give the class away."""
    totals = counts.sum(axis=0)
    entropy = -log_likelihood(totals) / totals.sum()
    return bool(mutual_information(counts) > _LEAKING_SHARE * entropy > 0)


def _fine_bins(
    data: TrainingSet, frame: Frame, column: Input, max_bins: int, control: Control
) -> Bins:
    name = f"bin of {column.name}"
    if column.kind == "string":
        levels, weights = _string_levels(data, frame.strings(column.name), column.name)
        return _match(name, column, levels, weights, control)
    specials = tuple((control.specials or {}).values())
    if control.cuts is not None:
        return Cut(name, column.name, control.cuts, specials)
    numbers = data.own_rows(frame.numbers(column.name))
    values, weights = distinct_values(numbers, data.uneven_weights)
    if control.has_levels or (frame.is_categorical(column.name) and control.type is None):
        return _match(name, column, values.tolist(), weights, control)
    if control.type is None and is_identifier(column.name, numbers):
        raise _LeftOut(IDENTIFIER)
    if specials:
        is_ordinary = ~np.isin(values, specials)
        values, weights = values[is_ordinary], weights[is_ordinary]
    return Cut(name, column.name, quantile_edges(values, weights, max_bins), specials)


def _match(
    name: str, column: Input, levels: Sequence[str | float], weights: Floats, control: Control
) -> Match:
    if not levels:
        raise _LeftOut("is empty")
    if groups := level_bins(column, levels, weights, control):
        return Match(name, column.name, groups)
    raise _LeftOut(f"is an identifier or free text: no value occurs {LEAST_LEVEL_WEIGHT} times")


def _string_levels(
    data: TrainingSet, strings: pa.ChunkedArray, name: str
) -> tuple[list[str | float], Floats]:
    """The levels that are candidates for a bin, in sorted order, and the weight of each."""
    text = data.own_rows(strings.cast(pa.large_string())).combine_chunks()
    encoded = text.dictionary_encode(null_encoding="encode")
    positions = encoded.indices.to_numpy()
    weights = np.bincount(positions, data.weights).astype(np.float64)
    # Only the heaviest levels become Python strings; a column of names has millions of others.
    heaviest = np.argsort(-weights, kind="stable")[: 2 * MOST_LEVELS]
    found = zip(encoded.dictionary.take(heaviest).to_pylist(), heaviest, strict=True)
    position_of = dict(sorted((level, position) for level, position in found if level))
    if position_of and all(map(_DATE.fullmatch, position_of)):
        raise _LeftOut("holds dates")
    for level, position in position_of.items():
        is_kept = len(position_of) <= FEW_LEVELS or weights[position] >= LEAST_LEVEL_WEIGHT
        if is_kept and not is_portable(level):
            row = data.rows[np.argmax(positions == position)]
            raise CellError(name, row, f"XML cannot hold the text {level!r}")
    return list(position_of), weights[list(position_of.values())]


def _require_signal(column: BinnedColumn) -> None:
    bins, _, counts = column
    filled = counts.sum(axis=1) > 0
    if filled.sum() < 2:
        raise _LeftOut("is empty" if filled[0] else "is constant")
    if isinstance(bins, Match) and len(bins.groups) > FEW_LEVELS:
        # So many rates would fit noise well enough to earn the column a weight.
        statistic, freedom = independence_statistic(counts[weighted_codes(bins)])
        if not chdtrc(freedom, statistic) < _CHANCE:
            raise _LeftOut(f"has {len(bins.groups):,} levels, which differ no more than by chance")
