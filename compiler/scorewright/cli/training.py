"""Reads the labelled rows that a command was given."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from scorewright.tables import (
    FileOptions,
    file_row,
    read_labels,
    read_scoring_batches,
    read_training_table,
)
from scorewright.validation import survey_weights
from scorewright_runtime import InputError
from scorewright_runtime.arrays import Floats
from scorewright_runtime.program import ColumnKind, Label, Program


@dataclass(frozen=True)
class LabelledRows:
    """A file's columns by their role. A sequence's `outcome` has a column for each position."""

    features: pl.DataFrame
    outcome: pl.Series | pl.DataFrame
    weights: Floats | None
    groups: pl.Series | None = None

    def label(self, text: str | None) -> Label | None:
        """The class that the user means by `text`."""
        if text is None:
            return None
        outcome = self.outcome if isinstance(self.outcome, pl.Series) else self.outcome.to_series()
        classes = outcome.drop_nulls().unique().sort().to_list()
        if text in classes:
            return text
        if len(alike := [label for label in classes if _spells(text, label)]) == 1:
            return alike[0]
        listed = ", ".join(map(repr, classes[:10]))
        raise InputError(f"--positive {text!r} is not a class of {outcome.name!r}: {listed}")


def read_training_rows(
    path: Path,
    reading: FileOptions,
    targets: Sequence[str],
    *,
    is_sequence: bool,
    ignore: Sequence[str],
    kinds: Mapping[str, ColumnKind],
    weight: str | None,
    survey: bool,
    group: str | None,
) -> LabelledRows:
    roles = [*targets, *filter(None, (weight, group))]
    if len(set(roles)) < len(roles):
        raise InputError("a column can be only one of a target, the weight and the group")
    if len(targets) > 1 and not is_sequence:
        raise InputError("several targets need --method sequence")
    kinds = {**kinds, weight: "number"} if weight else kinds
    table = read_training_table(path, reading, required=roles, ignore=ignore, kinds=kinds)
    for name in roles[len(targets) if is_sequence else 0 :]:
        _refuse(table[name].is_null(), "has no value", path, reading, roles)
    if table.width == len(roles):
        raise InputError(f"{path} has no column to predict from")
    return LabelledRows(
        table.drop(pl.selectors.by_name(roles)),
        table[list(targets)] if is_sequence else table[targets[0]],
        _weights(table, weight, survey, path, reading, roles),
        table[group] if group else None,
    )


def read_inputs(path: Path, program: Program, reading: FileOptions) -> pl.DataFrame:
    """The model's columns of a whole file."""
    return pl.concat(batch.inputs for batch in read_scoring_batches(path, program, reading))


def read_test_rows(
    path: Path, program: Program, reading: FileOptions, weight: str | None, survey: bool
) -> LabelledRows:
    """Read labelled rows for a model that exists, whose kinds and classes rule."""
    labels = [read_labels(path, target.name, target.classes, reading) for target in program.targets]
    table = pl.DataFrame()
    if weight:
        table = read_training_table(path, reading, required=[weight], kinds={weight: "number"})
    return LabelledRows(
        read_inputs(path, program, reading),
        pl.DataFrame(labels) if program.sequence else labels[0],
        _weights(table, weight, survey, path, reading, [weight or ""]),
    )


def parse_kinds(assignments: Iterable[str]) -> dict[str, ColumnKind]:
    kinds: dict[str, Any] = {}
    for assignment in assignments:
        name, _, kinds[name] = assignment.rpartition("=")
        if not name or kinds[name] not in ("number", "string"):
            raise InputError(f"--kind takes COL=number or COL=string, not {assignment!r}")
    return kinds


def _weights(
    table: pl.DataFrame,
    column: str | None,
    survey: bool,
    path: Path,
    reading: FileOptions,
    required: Sequence[str],
) -> Floats | None:
    if column is None:
        if survey:
            raise InputError("--survey needs --weight")
        return None
    weights = table[column].cast(pl.Float64)
    is_bad = ~(weights.is_finite() & (weights >= 0)).fill_null(False)
    _refuse(is_bad, "needs a finite weight of 0 or more", path, reading, required)
    return survey_weights(weights.to_numpy()) if survey else weights.to_numpy()


def _refuse(
    is_bad: pl.Series, complaint: str, path: Path, reading: FileOptions, required: Sequence[str]
) -> None:
    if len(bad := is_bad.arg_true()):
        row = file_row(path, reading, bad[0], required=required)
        more = f" (and {len(bad) - 1:,} more rows)" if len(bad) > 1 else ""
        raise InputError(f"{path}, column {is_bad.name!r}, row {row}: {complaint}{more}")


def _spells(text: str, label: Label) -> bool:
    with suppress(ValueError):
        if not isinstance(label, str):
            return float(text) == label
    return text.strip().casefold() == str(label).strip().casefold()
