"""Reads one sheet of an xlsx workbook."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from scorewright.tables.header import HEAD_ROWS, find_header, no_header
from scorewright.tables.numbers import narrow
from scorewright.tables.source import Block, FileOptions, Source
from scorewright_runtime.errors import InputError


class Workbook(Source):
    favours_point = False  # a number that was saved as text may follow any convention

    def __init__(self, path: Path, options: FileOptions, wanted: Sequence[str]) -> None:
        self.path = path
        self._decimal = options.decimal or "."
        sheets = _sheets(path, options.sheet)
        heads = {
            name: [
                list(map(_text, cells)) for cells in rows[: HEAD_ROWS + (options.header_row or 0)]
            ]
            for name, rows in sheets.items()
        }
        headers = {name: find_header(heads[name], wanted, options.header_row) for name in heads}
        headers = {name: header for name, header in headers.items() if header.row}
        if not headers:
            raise no_header(path, options)
        most = max(header.known_names for header in headers.values())
        sheet, *others = (name for name in headers if headers[name].known_names == most)
        if others:
            listed = ", ".join(map(repr, [sheet, *others]))
            raise InputError(f"{path} has the sheets {listed}; choose one with --sheet")
        self.header_row = headers[sheet].row
        self.names = heads[sheet][self.header_row - 1]
        self._rows = {
            row: cells
            for row, cells in enumerate(sheets[sheet], 1)
            if row > self.header_row and (len(cells) == 1 or any(str(c).strip() for c in cells))
        }
        self.skipped_rows = len(sheets[sheet]) - self.header_row - len(self._rows)

    def blocks(self, positions: Sequence[int], numbers: Collection[int] = ()) -> Iterator[Block]:
        columns = ([cells[at] for cells in self._rows.values()] for at in (0, *positions))
        first, *series = map(self._series, columns)
        rows = pl.Series(list(self._rows), dtype=pl.Int64)
        self.refuse_totals(first, rows)
        yield Block(series, rows)

    def _series(self, cells: list[Any]) -> pl.Series:
        if all(type(cell) in (int, float) or cell == "" for cell in cells):
            return narrow(pl.Series([None if c == "" else c for c in cells], dtype=pl.Float64))
        return pl.Series([self._among_text(cell) or None for cell in cells], dtype=pl.String)

    def _among_text(self, cell: object) -> str:
        text = _text(cell)
        if not isinstance(cell, float):
            return text
        # A fourth decimal keeps the number 1.234 from being taken for 1234.
        return (text + "0" * (text[-4:-3] == ".")).replace(".", self._decimal)


def _sheets(path: Path, chosen: str | None) -> dict[str, list[list[Any]]]:
    """The cells of the chosen sheet, or else of every visible one."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if chosen is not None and chosen not in book.sheet_names:
                listed = ", ".join(map(repr, book.sheet_names))
                raise InputError(f"{path} has no sheet {chosen!r}; --sheet may be {listed}")
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            return {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False, preserve_errors=True
                )
                for name in (shown if chosen is None else [chosen])
            }
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None


def _text(cell: object) -> str:
    if isinstance(cell, CellError):
        return cell.value
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
