"""Reads a table for a model that exists, whose kinds and levels say what each cell means."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from scorewright.tables.formats import open_source
from scorewright.tables.levels import Spellings
from scorewright.tables.numbers import NumberReader, tidy
from scorewright.tables.source import NO_OPTIONS, Block, FileOptions, FilePath, Source
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.program import Input, Label, Program


class Batch(NamedTuple):
    """Consecutive rows: the model's inputs, cleaned, and the columns to pass on, untouched."""

    inputs: pl.DataFrame
    kept: pl.DataFrame
    weights: Floats | None


def read_scoring_batches(
    path: FilePath,
    program: Program,
    options: FileOptions = NO_OPTIONS,
    *,
    keep: Sequence[str] = (),
    weight: str | None = None,
) -> Iterator[Batch]:
    """Yield the file's rows in order, in at least one batch."""
    others = [*keep, *filter(None, [weight])]
    options = replace(options, program=program)
    source = open_source(path, options, [*(c.name for c in program.used_inputs), *others])
    position_of, other_positions = _positions(source, program), source.find(others)
    levels = {
        name: Spellings(sorted(map(str, program.levels[name])))
        for name in position_of
        if name in program.string_columns
    }
    numbers = {name: at for name, at in position_of.items() if name not in levels}
    reader = NumberReader(source, options.decimal)
    positions = [*position_of.values(), *other_positions]
    blocks = source.blocks(positions, {*numbers.values()} - {*other_positions})
    for columns, rows in _read_ahead(blocks):
        cells = dict(zip(position_of, columns, strict=False))
        cells |= reader.read({name: cells[name] for name in numbers}, rows)
        cells |= {
            name: known.respell(source.text(name, cells[name])) for name, known in levels.items()
        }
        cells |= {c.name: _gaps(c, len(rows)) for c in program.used_inputs if c.name not in cells}
        kept, weights = dict(zip(keep, columns[len(position_of) :], strict=False)), None
        if weight:
            weights = reader.read({weight: columns[-1]}, rows)[weight].alias(weight)
            source.require_weights(weights, rows)
        # A frame without columns still has to say how many rows there are.
        inputs, passed = (pl.DataFrame(part or None, height=len(rows)) for part in (cells, kept))
        yield Batch(inputs, passed, None if weights is None else weights.to_numpy())


def read_scoring_table(
    path: FilePath, program: Program, options: FileOptions, weight: str | None = None
) -> tuple[pl.DataFrame, Floats | None]:
    """The model's inputs and the weights, of all the file's rows at once."""
    inputs, _, weights = zip(
        *read_scoring_batches(path, program, options, weight=weight), strict=True
    )
    return pl.concat(inputs), np.concatenate(weights) if weight else None


def read_labels(
    path: FilePath, column: str, classes: Sequence[Label], options: FileOptions = NO_OPTIONS
) -> pl.Series:
    """Read a target column as the given classes, with null for a gap."""
    source = open_source(path, options, [column])
    [cells], rows = source.whole(source.find([column]))
    known = pl.Series(classes)
    if known.dtype == pl.String:
        labels = Spellings(known.to_list()).respell(source.text(column, cells))
        labels = labels.set(tidy(labels).is_null() & ~labels.is_in(known.implode()), None)
    else:
        numbers = NumberReader(source, options.decimal).read({column: cells}, rows)
        labels = numbers[column].fill_nan(None)
    strange = (~labels.is_in(known.cast(labels.dtype).implode())).arg_true()
    if len(strange):
        listed = ", ".join(map(repr, classes[:10]))
        complaint = f"{cells[strange[0]]!r} is none of the model's classes ({listed})"
        raise source.cell_error(column, rows[strange[0]], complaint)
    return labels.cast(known.dtype).alias(column)


def _read_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """Read the next block while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = pool.submit(next, blocks, None)
            yield block


def _positions(source: Source, program: Program) -> dict[str, int]:
    """Where each of the model's columns stands, but for the optional ones that are absent."""
    used = [column.name for column in program.used_inputs]
    found = zip(used, Spellings(source.names).candidates(used), strict=True)
    names = [name for name, places in found if places or name not in program.optional_inputs]
    positions = source.find(names)
    for position, name in zip(positions, names, strict=True):
        if source.names[position] != name and positions.count(position) > 1:
            raise InputError(f"{source.path} has no column {name!r}")
    return dict(zip(names, positions, strict=True))


def _gaps(column: Input, rows: int) -> pl.Series:
    return pl.Series(dtype=pl.String if column.kind == "string" else pl.Float64).clear(rows)
