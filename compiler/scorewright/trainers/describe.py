"""Writes the part of a model file that is for people."""

from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from scorewright.ir.bins import (
    BinnedColumn,
    ordinary_codes,
)
from scorewright.ir.builder import Outcome
from scorewright.ir.description import Cell, ColumnCounts, Description, Table
from scorewright.trainers.binning.controls import NO_CONTROL, Control
from scorewright.trainers.screening import leak_warnings
from scorewright_runtime.arrays import Floats
from scorewright_runtime.ir.arithmetic import on_grid
from scorewright_runtime.ir.nodes import Bins, Cut
from scorewright_runtime.ir.program import Program


def describe(
    method: str,
    settings: Mapping[str, Any],
    program: Program,
    total_weight: float,
    columns: Iterable[BinnedColumn],
    left_out: Mapping[str, str],
    tables: Iterable[Table],
    controls: Mapping[str, Control] | None = None,
) -> Description:
    """Describe a program. Those of the `columns` that it does not use are dropped."""
    used = {column.name for column in program.used_inputs}
    kept = [column for column in columns if column.name in used]

    def settings_of(column: str) -> dict[str, Any]:
        return msgspec.json.decode(msgspec.json.encode((controls or {}).get(column, NO_CONTROL)))

    return Description(
        method=method,
        # The number of threads changes nothing, so it must not change the file.
        settings={name: _as_cell(value) for name, value in settings.items() if name != "n_jobs"},
        total_weight=float(total_weight),
        left_out={
            column.name: left_out.get(column.name, "adds nothing to the other columns")
            for column in program.inputs
            if column.name not in used
        },
        warnings=tuple(text for c in kept for text in leak_warnings(c.name, c.counts)),
        columns=tuple(
            ColumnCounts(bins, tuple(map(tuple, table.tolist())), settings_of(bins.column))
            for bins, table in kept
        ),
        tables=tuple(tables),
    )


def without_equal_neighbours(
    bins: Bins, counts: Floats, weights: Floats
) -> tuple[Bins, Floats, Floats]:
    if not isinstance(bins, Cut):
        return bins, counts, weights
    rounded, is_first = on_grid(weights[ordinary_codes(bins)]), np.ones(bins.size, dtype=np.bool_)
    steps = (rounded[1:] != rounded[:-1]).any(axis=1)
    is_first[ordinary_codes(bins)][1:] = steps
    (firsts,) = is_first.nonzero()
    coarse = replace(bins, edges=tuple(compress(bins.edges, steps)))
    return coarse, np.add.reduceat(counts, firsts), weights[firsts]


def weight_table(
    title: str,
    key_names: tuple[str, ...],
    labels: Iterable[tuple[str, ...]],
    counts: Floats,
    weights: Floats,
    outcome: Outcome,
) -> Table:
    """One table of an additive score, without the cells that are empty and add nothing."""
    rows = []
    for label, own, added in zip(labels, counts.tolist(), as_scored(weights, outcome), strict=True):
        if (total := sum(own)) or any(added):
            rates = [own[outcome.positive] / total if total else None] * (outcome.scores == 1)
            rows.append((*label, as_count(total), *rates, *added))
    rate_name = [f"rate of {outcome.classes[outcome.positive]}"] if outcome.scores == 1 else []
    header = (*key_names, "rows", *rate_name, *score_names("weight", outcome))
    return Table(title, header, tuple(rows))


def constant_table(constant: Floats, outcome: Outcome) -> Table:
    note = "A score is this constant plus one weight from each table. A bin not listed adds 0."
    row = tuple(as_scored(constant[None], outcome)[0])
    return Table("Constant", score_names("constant", outcome), (row,), note)


def as_scored(weights: Floats, outcome: Outcome) -> list[list[float]]:
    """Weights as the program holds them: on the grid, and for the positive class."""
    return on_grid(weights if outcome.positive else -weights).tolist()


def score_names(noun: str, outcome: Outcome) -> tuple[str, ...]:
    if outcome.scores == 1:
        return (noun,)
    return tuple(f"{noun} for {label}" for label in outcome.classes)


def as_count(weight: float) -> int | float:
    return int(weight) if float(weight).is_integer() else float(weight)


def _as_cell(setting: Any) -> Cell:
    if isinstance(setting, np.generic):
        setting = setting.item()
    if setting is None or isinstance(setting, bool | int | float | str):
        return setting
    return type(setting).__name__  # a repr could hold an address, or rows of data
