"""Reads the labelled rows that a command was given."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from scorewright.cli import large
from scorewright.tables import (
    FileOptions,
    file_row,
    parquet_shape,
    read_labels,
    read_numbers,
    read_scoring_batches,
    read_training_batches,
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
    sample_of: large.LargeFile | None = None  # where these are not all of the file's rows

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
    may_stream: bool = False,
) -> LabelledRows:
    roles = [*targets, *filter(None, (weight, group))]
    if len(set(roles)) < len(roles):
        raise InputError("a column can be only one of a target, the weight and the group")
    if len(targets) > 1 and not is_sequence:
        raise InputError("several targets need --method sequence")
    kinds = {**kinds, weight: "number"} if weight else kinds
    shape = parquet_shape(path) if may_stream and not (survey or group) else None
    cells = math.prod(shape) if shape else 0
    is_large = cells > large.MOST_CELLS_IN_MEMORY

    def read() -> Iterator[pl.DataFrame]:
        first_row = 0
        for batch in read_training_batches(
            path, reading, required=roles, ignore=ignore, kinds=kinds, whole=not is_large
        ):
            needed = batch[roles[len(targets) if is_sequence else 0 :]]
            _check_rows(needed, weight, first_row, path, reading, roles)
            if batch.width == len(roles):
                raise InputError(f"{path} has no column to predict from")
            yield batch
            first_row += len(batch)

    file = large.LargeFile(read, cells, targets[0], weight) if is_large else None
    table = file.sample() if file else next(read())
    return LabelledRows(
        table.drop(pl.selectors.by_name(roles)),
        table[list(targets)] if is_sequence else table[targets[0]],
        _weights(table, weight, survey),
        table[group] if group else None,
        file,
    )


def read_inputs(path: Path, program: Program, reading: FileOptions) -> pl.DataFrame:
    """The model's columns of a whole file."""
    return pl.concat(batch.inputs for batch in read_scoring_batches(path, program, reading))


def read_test_rows(
    path: Path, program: Program, reading: FileOptions, weight: str | None, survey: bool
) -> LabelledRows:
    """Read labelled rows for a model that exists, whose kinds and classes rule."""
    labels = [read_labels(path, target.name, target.classes, reading) for target in program.targets]
    return LabelledRows(
        read_inputs(path, program, reading),
        pl.DataFrame(labels) if program.sequence else labels[0],
        read_weights(path, reading, weight, survey),
    )


def parse_kinds(assignments: Iterable[str]) -> dict[str, ColumnKind]:
    kinds: dict[str, Any] = {}
    for assignment in assignments:
        name, _, kinds[name] = assignment.rpartition("=")
        if not name or kinds[name] not in ("number", "string"):
            raise InputError(f"--kind takes COL=number or COL=string, not {assignment!r}")
    return kinds


def read_weights(
    path: Path, reading: FileOptions, weight: str | None, survey: bool
) -> Floats | None:
    table = pl.DataFrame()
    if weight:
        table = pl.DataFrame([read_numbers(path, weight, reading)])
        _check_rows(table, weight, 0, path, reading, [weight])
    return _weights(table, weight, survey)


def _weights(table: pl.DataFrame, column: str | None, survey: bool) -> Floats | None:
    if column is None:
        if survey:
            raise InputError("--survey needs --weight")
        return None
    weights = table[column].cast(pl.Float64).to_numpy()
    return survey_weights(weights) if survey else weights


def _check_rows(
    needed: pl.DataFrame,
    weight: str | None,
    first_row: int,
    path: Path,
    reading: FileOptions,
    required: Sequence[str],
) -> None:
    """Refuse a gap in any of the `needed` columns, and a weight that is not one."""
    faults = [(column.is_null(), "has no value") for column in needed]
    if weight:
        weights = needed[weight].cast(pl.Float64)
        faults.append((~weights.is_finite() | (weights < 0), "needs a finite weight of 0 or more"))
    for is_bad, complaint in faults:
        if len(bad := is_bad.arg_true()):
            row = file_row(path, reading, first_row + bad[0], required=required)
            raise InputError(f"{path}, column {is_bad.name!r}, row {row}: {complaint}")


def _spells(text: str, label: Label) -> bool:
    with suppress(ValueError):
        if not isinstance(label, str):
            return float(text) == label
    return text.strip().casefold() == str(label).strip().casefold()
