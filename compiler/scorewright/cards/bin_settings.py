"""A model's bins as settings for columns, from which the same card is fitted again."""

import re
from itertools import chain, groupby
from typing import Any

import numpy as np

from scorewright.ir.bins import ordinary_codes, value_text
from scorewright.ir.description import ColumnCounts
from scorewright.ir.model import model_of
from scorewright_runtime.ir.nodes import Cut, Match

_NUMBER = re.compile(r"[^a-zA-Z]*[0-9][^a-zA-Z]*")
_SETTLED = ("type", "cuts", "groups", "min_bin_size", "min_bads", "significance", "max_bins")
_TRENDS = {
    (True,): "rising",
    (False,): "falling",
    (True, False): "peak",
    (False, True): "valley",
}


def bin_settings(model: Any) -> dict[str, dict[str, Any]]:
    """The bins of a model or a fitted estimator, as the parameter `columns`.

    Fitted to the same rows with these, and its other parameters, a `Scorecard` gives the same card.
    """
    model = model_of(model)
    description, program = model.description, model.program
    counted = {c.bins.column: c for c in (*description.columns, *description.fitted_columns)}
    is_monotone = bool(description.settings.get("monotone"))
    positive = getattr(program.targets[0], "positive", None)
    found = {name: _settings(own, is_monotone, positive) for name, own in counted.items()}
    unused = {name: {"use": False} for name in description.left_out if name not in found}
    return {name: found[name] for name in program.input_names if name in found} | unused


def _settings(column: ColumnCounts, is_monotone: bool, positive: int | None) -> dict[str, Any]:
    """The column's bins, with those of its earlier settings that fixed bins leave open."""
    bins, earlier = column.bins, column.settings
    if earlier.keys() & {"points", "reasons"} and earlier.keys() & {"cuts", "groups"}:
        return dict(earlier)  # which name the bins as the modeller gave them
    kept = {name: value for name, value in earlier.items() if name not in _SETTLED}
    # Written out, a trend is not looked for again among fewer bins.
    is_open = earlier.get("trend", "auto" if is_monotone else "none") in ("auto", "monotone")
    is_ordered = isinstance(bins, Cut) or "order" in kept
    if is_open and is_ordered and positive is not None and (trend := _trend(column, positive)):
        kept["trend"] = trend
    if isinstance(bins, Cut):
        specials = {value_text(value): value for value in bins.specials}
        return {"cuts": list(bins.edges), **({"specials": specials} if specials else {}), **kept}
    return _groups(bins, earlier) | kept


def _groups(bins: Match, earlier: dict[str, Any]) -> dict[str, Any]:
    # Said of words, the type would keep apart the spellings that the first fit joined.
    texts = [value for value in chain(*bins.groups) if isinstance(value, str)]
    is_text = earlier.get("type") == "string" or any(map(_NUMBER.fullmatch, texts))
    return {**({"type": "string"} if is_text else {}), "groups": list(map(list, bins.groups))}


def _trend(column: ColumnCounts, positive: int) -> str | None:
    counts = np.array(column.counts, dtype=np.float64)[ordinary_codes(column.bins)]
    counts = counts[counts.any(axis=1)]
    rises = np.diff(counts[:, positive] / counts.sum(axis=1)) > 0
    return _TRENDS.get(tuple(way for way, _ in groupby(rises.tolist())))
