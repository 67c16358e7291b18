"""Reads a table for a model that exists, whose kinds and levels say what each cell means."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import polars as pl

from scorewright.tables.formats import open_source
from scorewright.tables.levels import Spellings
from scorewright.tables.numbers import NumberReader, tidy
from scorewright.tables.source import NO_OPTIONS, Block, FileOptions, FilePath
from scorewright_runtime.errors import InputError
from scorewright_runtime.program import Label, Program


class Batch(NamedTuple):
    """Consecutive rows: the model's inputs, cleaned, and the columns to pass on, untouched."""

    inputs: pl.DataFrame
    kept: pl.DataFrame


def read_scoring_batches(
    path: FilePath,
    program: Program,
    options: FileOptions = NO_OPTIONS,
    *,
    keep: Sequence[str] = (),
) -> Iterator[Batch]:
    """Yield the file's rows in order, in at least one batch."""
    names = [column.name for column in program.used_inputs]
    source = open_source(path, options, [*names, *keep])
    found = zip(names, Spellings(source.names).candidates(names), strict=True)
    absent = [name for name, places in found if not places and name in program.optional_inputs]
    names = [name for name in names if name not in absent]
    positions = source.find(names)
    for position, name in zip(positions, names, strict=True):
        if source.names[position] != name and positions.count(position) > 1:
            raise InputError(f"{source.path} has no column {name!r}")
    spellings = {name: known for name, known in _spellings(program).items() if name in names}
    gaps = {c.name: pl.String if c.kind == "string" else pl.Float64 for c in program.used_inputs}
    reader = NumberReader(source, options.decimal)
    kept_at = source.find(keep)
    numbers = {at for at, name in zip(positions, names, strict=True) if name not in spellings}
    blocks = source.blocks(positions + kept_at, numbers.difference(kept_at))
    for columns, rows in _read_ahead(blocks):
        cells = dict(zip(names, columns, strict=False))
        cells |= reader.read({name: cells[name] for name in names if name not in spellings}, rows)
        cells |= {
            name: known.respell(source.text(name, cells[name])) for name, known in spellings.items()
        }
        cells |= {name: pl.Series(dtype=gaps[name]).clear(len(rows)) for name in absent}
        kept = dict(zip(keep, columns[len(names) :], strict=True))
        # A frame without columns still has to say how many rows there are.
        yield Batch(*(pl.DataFrame(part or None, height=len(rows)) for part in (cells, kept)))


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


def read_numbers(path: FilePath, column: str, options: FileOptions = NO_OPTIONS) -> pl.Series:
    """Read one column of numbers, such as weights, with null for a gap."""
    source = open_source(path, options, [column])
    [cells], rows = source.whole(source.find([column]))
    numbers = NumberReader(source, options.decimal).read({column: cells}, rows)
    return numbers[column].fill_nan(None).alias(column)


def _read_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """Read the next block while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = pool.submit(next, blocks, None)
            yield block


def _spellings(program: Program) -> dict[str, Spellings]:
    strings = (column.name for column in program.used_inputs if column.kind == "string")
    return {name: Spellings(sorted(map(str, program.levels[name]))) for name in strings}
