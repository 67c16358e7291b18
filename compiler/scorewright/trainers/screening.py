"""Which columns must stay out of a model, and which deserve a warning."""

import re
from collections.abc import Collection

import numpy as np
from scipy.special import chdtrc

from scorewright.binning.bins import BinnedColumn, weighted_codes
from scorewright.binning.levels import FEW_LEVELS
from scorewright.binning.statistics import (
    independence_statistic,
    log_likelihood,
)
from scorewright_runtime.arrays import Array, Floats
from scorewright_runtime.nodes import Match

IDENTIFIER = "is an identifier: its name says so, and no number occurs twice"
OTHER_KIND = "holds dates, times or other values that are not numbers or strings"
_CHANCE = 1e-3  # many levels must differ in class rate beyond this p-value
_LEAKING_REST = 0.02  # of the target's entropy
_DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?([T ].*)?|\d\d?[-/.]\d\d?[-/.]\d{4}( .*)?")
_KEY_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|key|no|nr|num|number|index|row)|unnamed: ?\d+|id[\W_].*)|.*[a-z](Id|ID)"
)


class LeftOut(Exception):
    """Carries the reason why a column must stay out of the model."""


def is_identifier(name: str, numbers: Array) -> bool:
    if not _KEY_NAME.fullmatch(name) or len(numbers) <= FEW_LEVELS:
        return False
    return bool((numbers == numbers.round()).all()) and len(np.unique(numbers)) == len(numbers)


def are_dates(levels: Collection[str]) -> bool:
    return bool(levels) and all(map(_DATE.fullmatch, levels))


def require_signal(column: BinnedColumn) -> None:
    bins, counts = column
    filled = counts.sum(axis=1) > 0
    if filled.sum() < 2:
        raise LeftOut("is empty" if filled[0] else "is constant")
    if isinstance(bins, Match) and len(bins.groups) > FEW_LEVELS:
        # So many rates would fit noise well enough to earn the column a weight.
        statistic, freedom = independence_statistic(counts[weighted_codes(bins)])
        if not chdtrc(freedom, statistic) < _CHANCE:
            raise LeftOut(f"has {len(bins.groups):,} levels, which differ no more than by chance")


def leak_warnings(column: str, counts: Floats, target: str = "the target") -> list[str]:
    """A warning, if a column's bins all but give the class away."""
    if log_likelihood(counts).sum() <= _LEAKING_REST * log_likelihood(counts.sum(axis=0)):
        return []
    advice = "leave it out unless it is known before the outcome"
    return [f"column {column!r} alone all but gives {target} away; {advice}"]
