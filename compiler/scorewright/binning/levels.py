"""Which levels of a column get bins, and in what order."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from scorewright.binning.bins import value_text
from scorewright.binning.controls import Control, Level
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.program import Input

FEW_LEVELS = 32  # a column with no more levels than this keeps them all
LEAST_LEVEL_WEIGHT = 10  # among many levels, one with less is pooled with the unseen
MOST_LEVELS = 4_096


def level_bins(
    column: Input, levels: Sequence[Level], weights: Floats, control: Control
) -> tuple[tuple[Level, ...], ...]:
    """The modeller's groups or order, then a bin for each other level that is common enough."""
    kept = np.argsort(-weights, kind="stable")[:MOST_LEVELS]
    if len(levels) > FEW_LEVELS:
        kept = kept[weights[kept] >= LEAST_LEVEL_WEIGHT]
    given = control.groups or [(level,) for level in control.order or ()]
    groups = [tuple(as_level(level, column) for level in group) for group in given]
    listed = set(chain(*groups))
    others = [levels[position] for position in np.sort(kept) if levels[position] not in listed]
    if others and control.order:
        raise InputError(f"column {column.name!r} has {others[0]!r}, which is not in its `order`")
    return (*groups, *((level,) for level in others))


def as_level(level: Level, column: Input) -> Level:
    """A level from the settings in the column's own kind, so that 1 and "1" both serve."""
    if column.kind == "string":
        return value_text(level)
    try:
        return float(level)
    except ValueError:
        raise InputError(f"column {column.name!r} holds numbers, so not {level!r}") from None
