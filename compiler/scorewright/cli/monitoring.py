"""The `drift` command."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import replace

from scorewright.cli.showing import save_table
from scorewright.cli.terminal import print_table, progress, say
from scorewright.monitoring import Monitor
from scorewright.tables import (
    FileOptions,
    check_output,
    file_row,
    read_scoring_batches,
)
from scorewright_runtime import InputError, load
from scorewright_runtime.arrays import Floats
from scorewright_runtime.names import Namespace
from scorewright_runtime.nodes import Cut
from scorewright_runtime.program import Input, Program


def drift(
    model_file: Path,
    data: Path,
    out: Path | None,
    weight: str | None,
    survey: bool,
    reading: FileOptions,
) -> None:
    # Shares do not depend on the scale of the weights, so a survey's need no conversion.
    if survey and not weight:
        raise InputError("--survey needs --weight")
    if out:
        check_output(out, [model_file, data])
    model = load(model_file)
    monitor = Monitor(model)
    with progress() as step:
        step(f"reading {data.name}")
        for inputs, weights in _weighted_batches(data, model.program, reading, weight):
            monitor.add(inputs, weights)
    try:
        found = monitor.result()
    except InputError as error:
        raise InputError(f"{data}: {error}") from None
    if out:
        save_table(found.details(), out)
    print_table(replace(found.summary(), title=f"Stability of {found.rows:,} rows of {data.name}"))
    if out:
        say(f"Wrote {out}")


def _weighted_batches(
    path: Path, program: Program, reading: FileOptions, column: str | None
) -> Iterator[tuple[pl.DataFrame, Floats | None]]:
    if column is None:
        yield from ((batch.inputs, None) for batch in read_scoring_batches(path, program, reading))
        return
    start = 0
    for inputs, _ in read_scoring_batches(path, _also_reading(program, column), reading):
        weights = inputs[column].cast(pl.Float64).to_numpy()
        if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
            row = file_row(path, reading, start + int(bad[0]), required=[column])
            complaint = "needs a finite weight of 0 or more"
            raise InputError(f"{path}, column {column!r}, row {row}: {complaint}")
        start += len(weights)
        if weights.any():
            yield inputs, weights


def _also_reading(program: Program, column: str) -> Program:
    """A program for which the reader cleans one more column of numbers."""
    if Input(column, "string") in program.used_inputs:
        raise InputError(f"column {column!r} cannot be the weight: the model reads it as text")
    inputs = (*(own for own in program.inputs if own.name != column), Input(column, "number"))
    name = Namespace(node.name for node in program.nodes).claim("weight")
    return replace(program, inputs=inputs, nodes=(*program.nodes, Cut(name, column, ())))
