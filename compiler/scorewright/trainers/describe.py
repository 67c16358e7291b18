"""Writes the part of a model file that is for people."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np

from scorewright.binning.bins import bin_labels, code_map, joined, joined_counts, ordinary_codes
from scorewright.binning.controls import NO_CONTROL, Control
from scorewright.trainers.data import Outcome
from scorewright.trainers.grid import leaks
from scorewright_runtime.arithmetic import on_grid
from scorewright_runtime.arrays import Floats
from scorewright_runtime.description import Cell, ColumnCounts, Description, Table
from scorewright_runtime.nodes import Bins, Cut
from scorewright_runtime.program import Program


def describe(
    method: str,
    settings: Mapping[str, Any],
    program: Program,
    total_weight: float,
    counts: Iterable[tuple[Bins, Floats]],
    left_out: Mapping[str, str],
    tables: Iterable[Table],
    controls: Mapping[str, Control] | None = None,
) -> Description:
    """Describe a program. `counts` may cover columns that it does not use, which are dropped."""
    used = {column.name for column in program.used_inputs}
    kept = [(bins, table) for bins, table in counts if bins.column in used]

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
        warnings=tuple(leak_warning(bins.column) for bins, table in kept if leaks(table)),
        columns=tuple(
            ColumnCounts(bins, tuple(map(tuple, table.tolist())), settings_of(bins.column))
            for bins, table in kept
        ),
        tables=tuple(tables),
    )


def leak_warning(column: str, target: str = "the target") -> str:
    return (
        f"column {column!r} alone all but gives {target} away; "
        "leave it out unless it is known before the outcome"
    )


def bin_table(bins: Bins, counts: Floats, weights: Floats, outcome: Outcome) -> Table:
    """A column's bins with their counts and weights. Equal neighbours are shown as one."""
    bins, counts, weights = without_equal_neighbours(bins, counts, weights)
    labels = [(label,) for label in bin_labels(bins)]
    return weight_table(bins.column, ("bin",), labels, counts, weights, outcome)


def without_equal_neighbours(
    bins: Bins, counts: Floats, weights: Floats
) -> tuple[Bins, Floats, Floats]:
    if not isinstance(bins, Cut):
        return bins, counts, weights
    steps = np.diff(on_grid(weights[ordinary_codes(bins)]), axis=0).any(axis=1)
    codes = code_map(bins, np.append(0, np.cumsum(steps)))
    firsts = np.unique(codes, return_index=True)[1]
    return joined(bins, codes), joined_counts(counts, codes), weights[firsts]


def weight_table(
    title: str,
    key_names: tuple[str, ...],
    labels: Iterable[tuple[str, ...]],
    counts: Floats,
    weights: Floats,
    outcome: Outcome,
) -> Table:
    """One table of an additive score, without the cells that are empty and add nothing."""
    totals = counts.sum(axis=1).tolist()
    rows = []
    for cell, (label, added) in enumerate(zip(labels, as_scored(weights, outcome), strict=True)):
        if totals[cell] or any(added):
            rate = float(counts[cell, outcome.positive]) / totals[cell] if totals[cell] else None
            rates = [rate] if outcome.scores == 1 else []
            rows.append((*label, as_count(totals[cell]), *rates, *added))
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
