"""What every format gives: a header, and blocks of cells that know their rows in the file."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import polars as pl
import pyarrow as pa

from scorewright.io.categories import places_among
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.program import Program

FilePath: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = FilePath | pa.Table

_USERS_OPTIONS = ("separator", "decimal", "encoding", "sheet", "header_row", "no_header")


@dataclass(frozen=True)
class FileOptions:
    """What a user may say about a file. None leaves it to the reader. Rows count from 1."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    no_header: bool = False
    # What the table is read for, which the readers say and not the user.
    for_fitting: bool = False
    program: Program | None = None

    def __post_init__(self) -> None:
        if self.no_header and self.header_row is not None:
            raise InputError("give either --no-header or --header-row")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}")
        if self.header_row is not None and self.header_row < 1:
            raise InputError(f"--header-row counts from 1, so it cannot be {self.header_row}")

    @classmethod
    def of(cls, **options: Any) -> Self:
        """From the keywords of a public function, which may be misspelt."""
        if unknown := options.keys() - _USERS_OPTIONS:
            known = ", ".join(_USERS_OPTIONS)
            raise InputError(f"there is no option {min(unknown)!r}; those for a file are {known}")
        return cls(**options)


NO_OPTIONS = FileOptions()


@dataclass(frozen=True)
class Weighting:
    """The column of weights, if there is one, and whether those are a survey's."""

    weight: str | None
    survey: bool
    exposure: str | None = None  # the column that an amount is the total over

    def __post_init__(self) -> None:
        if self.survey and not self.weight:
            raise InputError("--survey needs --weight")


class Block(NamedTuple):
    """Consecutive rows: a series for each column that was asked for, and the rows' numbers."""

    columns: list[pl.Series]
    rows: pl.Series


class Source(ABC):
    """An open table. Columns go by position, as a file may repeat a name or leave one out."""

    path: Path
    names: list[str]
    has_types = True  # whether the format itself holds names and types
    header_row = 0  # 0 where no row names the columns
    cells = 0  # the size of the table, where the format says it beforehand
    skipped_rows = 0  # how many rows the last read passed over as empty
    favours_point = True  # whether 1.234 is a fraction when nothing else settles it

    @abstractmethod
    def blocks(self, positions: Sequence[int], numbers: Collection[int] = ()) -> Iterator[Block]:
        """Read columns in at least one block. Those among `numbers` may come parsed already."""

    def whole(self, positions: Sequence[int]) -> Block:
        columns, rows = zip(*self.blocks(positions), strict=True)
        return Block([pl.concat(parts) for parts in zip(*columns, strict=True)], pl.concat(rows))

    def find(self, wanted: Sequence[str]) -> list[int]:
        """Where each name stands: spelled exactly, or else in the only way that is like it."""
        positions = []
        for name, found in zip(wanted, places_among(self.names, wanted), strict=True):
            if len(found) > 1:
                places = " and ".join(str(position + 1) for position in found)
                raise InputError(f"{self.path}: columns {places} are each named {name!r}")
            if not found:
                raise InputError(f"{self.path} has no column {name!r}; {self._advice(name)}")
            positions.append(found[0])
        return positions

    def text(self, name: str, cells: pl.Series) -> pl.Series:
        """A column as text. A whole number has no decimals, whatever its type."""
        if cells.dtype.is_float() or cells.dtype == pl.Decimal:
            return cells.cast(pl.String).replace("NaN", None).str.replace(r"\.0+$", "")
        try:
            return cells.cast(pl.String)
        except pl.exceptions.PolarsError:
            complaint = f"holds {cells.dtype}, which is neither numbers nor text"
            raise InputError(f"{self.path}: column {name!r} {complaint}") from None

    def refuse(self, is_bad: pl.Series, rows: pl.Series, complaint: str) -> None:
        """Refuse the first bad cell of the column that `is_bad` is named after."""
        if len(bad := is_bad.arg_true()):
            raise self.cell_error(is_bad.name, rows[bad[0]], complaint)

    def require_weights(self, weights: pl.Series, rows: pl.Series) -> None:
        is_weight = (weights.is_finite() & (weights >= 0)).fill_null(False)
        self.refuse(~is_weight, rows, "needs a finite weight of 0 or more")

    def cell_error(self, column: str, row: int, complaint: str) -> InputError:
        return InputError(f"{self.path}, column {column!r}, row {row}: {complaint}")

    def _advice(self, name: str) -> str:
        if close := get_close_matches(name, self.names):
            return f"did you mean {' or '.join(map(repr, close))}?"
        listed = ", ".join(repr(name[:40]) for name in self.names[:8])
        listed += ", ..." if len(self.names) > 8 else ""
        if not self.header_row:
            return f"it has {listed}"
        otherwise = "if that is no header, give --header-row or --no-header"
        return f"row {self.header_row} names {listed} ({otherwise})"


def numbered(first: int, count: int) -> pl.Series:
    return pl.Series(range(first, first + count), dtype=pl.Int64)


def name_of(data: Data) -> str:
    """What messages and reports call a table."""
    return "the data frame" if isinstance(data, pa.Table) else Path(data).name
