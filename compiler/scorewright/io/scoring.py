"""Reads a table for a model that exists, whose kinds and levels say what each cell means."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from scorewright.io.formats import open_source
from scorewright.io.levels import CategoryReader, Spellings
from scorewright.io.numbers import NumberReader, is_off_by_a_hundred, tidy
from scorewright.io.source import NO_OPTIONS, Block, FileOptions, FilePath, Source
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import Cut
from scorewright_runtime.ir.program import Input, Label, Program


class Batch(NamedTuple):
    """Consecutive rows: the model's `inputs`, the `cells` that they were read from, and others."""

    inputs: pl.DataFrame
    cells: pl.DataFrame
    kept: pl.DataFrame
    weights: Floats | None


class ScoringFile:
    """A file's columns as a program needs them, with those to `keep` and the weights."""

    def __init__(
        self,
        path: FilePath,
        program: Program,
        options: FileOptions = NO_OPTIONS,
        *,
        keep: Sequence[str] = (),
        weight: str | None = None,
    ) -> None:
        others = [*keep, *filter(None, [weight])]
        options = replace(options, program=program)
        self.source = open_source(path, options, [*(c.name for c in program.used_inputs), *others])
        self.positions = _positions(self.source, program)
        self._other_positions = self.source.find(others)
        self._program, self._keep, self._weight = program, keep, weight
        self._categories = {
            name: CategoryReader(
                program.input_named[name], list(map(str, program.categories[name]))
            )
            for name in self.positions
            if name in program.string_columns
        }
        self._numbers = NumberReader(self.source, options.decimal, trained=program.input_named)

    def batches(self, *, as_written: bool = False) -> Iterator[Batch]:
        """The rows in order, in at least one batch. `as_written` keeps numbers' cells as text."""
        source, program, weight = self.source, self._program, self._weight
        numbers = [name for name in self.positions if name not in self._categories]
        plain = {
            self.positions[column.name]
            for column in map(program.input_named.__getitem__, numbers)
            if not (as_written or column.unit == "%" or column.decimal == ",")
        }
        positions = [*self.positions.values(), *self._other_positions]
        for columns, rows in _read_ahead(
            source.blocks(positions, plain - {*self._other_positions})
        ):
            cells = dict(zip(self.positions, columns, strict=False))
            inputs = cells | self._numbers.read({name: cells[name] for name in numbers}, rows)
            for name in numbers:
                self._check_scale(program.input_named[name], cells[name], inputs[name])
            for name, reader in self._categories.items():
                inputs[name] = reader.read(source.text(name, cells[name]))
            absent = (column for column in program.used_inputs if column.name not in cells)
            inputs |= {column.name: _gaps(column, len(rows)) for column in absent}
            kept, weights = dict(zip(self._keep, columns[len(cells) :], strict=False)), None
            if weight:
                weights = self._numbers.read({weight: columns[-1]}, rows)[weight].alias(weight)
                source.require_weights(weights, rows)
            # A frame without columns still has to say how many rows there are.
            frames = (
                pl.DataFrame(part or None, height=len(rows)) for part in (inputs, cells, kept)
            )
            yield Batch._make((*frames, None if weights is None else weights.to_numpy()))

    def whole(self, *, as_written: bool = False) -> Batch:
        *frames, weights = zip(*self.batches(as_written=as_written), strict=True)
        joined = (pl.concat(parts, how="vertical_relaxed") for parts in frames)
        return Batch._make((*joined, np.concatenate(weights) if self._weight else None))

    def notes(self) -> Iterator[str]:
        """What the user should know of the rows that were read."""
        if self.source.skipped_rows:
            yield f"passed over {self.source.skipped_rows:,} empty row(s)"
        for name, reader in self._categories.items():
            if reader.respelt:
                yield (
                    f"column {name!r} has a spelling that training never had in "
                    f"{reader.respelt:,} cell(s), which the exported files would not match"
                )
            if reader.unseen:
                yield (
                    f"column {name!r} has a category that the model does not list "
                    f"in {reader.unseen:,} row(s)"
                )

    def _check_scale(self, column: Input, cells: pl.Series, values: pl.Series) -> None:
        """Typed numbers have no unit, so only their size can show that they are percentages."""
        if column.unit == "%" and cells.dtype != pl.String:
            factor, complaint = 100.0, "had the unit % in training, so 52.4% must be 0.524"
        elif column.unit is None and self._numbers.units.get(column.name) == "%":
            factor, complaint = 0.01, "has the unit %, but in training 52.4% was 52.4"
        else:
            return
        nodes = (node for node in self._program.nodes if isinstance(node, Cut))
        cuts = [edge for node in nodes if node.column == column.name for edge in node.edges]
        if is_off_by_a_hundred(values, cuts, factor):
            raise InputError(f"{self.source.path}: column {column.name!r} {complaint}")


def read_labels(
    path: FilePath, column: str, classes: Sequence[Label], options: FileOptions = NO_OPTIONS
) -> pl.Series:
    """Read a target column as the given classes, with null for a gap."""
    source = open_source(path, options, [column])
    [cells], rows = source.whole(source.find([column]))
    known = pl.Series(classes)
    if known.dtype == pl.String:
        reader = CategoryReader(Input(column, "string"), known.to_list())
        labels = reader.read(source.text(column, cells))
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
