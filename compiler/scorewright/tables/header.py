"""Finds the row that names the columns, below any titles."""

from collections.abc import Sequence
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from scorewright.tables.levels import fold
from scorewright.tables.source import FileOptions
from scorewright_runtime.errors import InputError

HEAD_ROWS = 100  # the header is looked for among this many rows


class Header(NamedTuple):
    """A row that may be the header. The greatest is the likeliest."""

    known_names: int
    width: int
    row: int


def find_header(head: Sequence[Sequence[str]], wanted: Sequence[str], given: int | None) -> Header:
    """Pass over titles: take the row with most `wanted` names, down to the first full row."""
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in head]
    rows = [row for row, count in enumerate(filled) if count and row + 1 >= (given or 0)]
    if not rows or (given and rows[0] + 1 != given):
        return Header(0, 0, 0)
    width = mode(len(head[row]) for row in reversed(rows))
    fullest = max(filled[row] for row in rows if len(head[row]) == width)
    # A column of row labels often has no name.
    last = next(row for row in rows if filled[row] + (not head[row][0]) >= fullest)
    keys = set(fold(wanted))
    known = {row: len(keys.intersection(fold(head[row]))) for row in rows if row <= last}
    best = rows[0] if given else max(known, key=lambda row: (known[row], 2 * filled[row] > fullest))
    return Header(known[best], min(width, len(head[best])), best + 1)


def no_header(path: Path, options: FileOptions) -> InputError:
    if options.header_row:
        return InputError(f"{path}: row {options.header_row}, given as --header-row, is empty")
    return InputError(f"{path} is empty: it has no header in its first {HEAD_ROWS} rows")
