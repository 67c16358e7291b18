"""Reads one sheet of an xlsx workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import polars as pl
from lxml import etree
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum
from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from scorewright.io.layout import HEAD_ROWS, Grid, find_header
from scorewright.io.numbers import narrow
from scorewright.io.source import Block, FileOptions, numbered
from scorewright_runtime.errors import InputError

_MAX_EMPTY_CELLS = 5_000_000  # calamine holds a whole rectangle, however few cells are filled

# Calamine tells neither a sheet's size beforehand nor its formulas, so these are read from its XML.
_DIMENSION = re.compile(rb'dimension ref="\w+:([A-Z]+\d+)"')
_ROW = re.compile(rb'<(\w+:|)row [^>]*?\br="(\d+)"')
_FILLED_CELL = re.compile(rb'[<:]c [^>]*?\br="([A-Z]+\d+)"(?:[^>]*[^/>])?>')
_FORMULA = re.compile(rb"<(?:\w+:)?f\b(?:[^>]*/>|[^<]*</[^>]*>)\s*(?:<(?:\w+:)?v\b[^>]*>([^<]*))?")


class Workbook(Grid):
    favours_point = False  # a number that was saved as text may follow any convention

    def __init__(self, path: Path, options: FileOptions, wanted: Sequence[str]) -> None:
        self.path, self.options = path, options
        self._decimal = options.decimal or "."
        self._head_rows = HEAD_ROWS + (options.header_row or 0)
        wanted = () if options.no_header else wanted
        try:
            with path.open("rb") as file, zipfile.ZipFile(file) as archive:
                file.seek(0)
                with CalamineWorkbook.from_filelike(file) as book:
                    sheet = self._choose_sheet(book, archive, wanted)
                    xml = archive.read(_part_of(archive, sheet))
                    self._refuse_far_cells(xml)
                    cells = _cells(book, sheet)
                head = self._head(cells)
                self._take_header(head, find_header(head, wanted, options.header_row))
                self._uncalculated = _uncalculated(xml, archive.read("xl/workbook.xml"))
        except (CalamineError, zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:
            raise InputError(f"{path} cannot be read as a workbook: {error}") from None
        columns = [[row[at] for row in cells[self.header_row :]] for at in range(len(self.names))]
        self._frame = pl.DataFrame({str(at): self._series(c) for at, c in enumerate(columns)})

    def blocks(self, positions: Sequence[int], numbers: Collection[int] = ()) -> Iterator[Block]:
        for row, position in self._uncalculated:
            if row >= self.header_row and position in positions:
                raise InputError(
                    f"{self.path}, column {self.names[position]!r}, row {row + 1}: a formula was "
                    "never calculated; open the workbook in a spreadsheet program and save it"
                )
        return super().blocks(positions, numbers)

    def _frames(self, numbers: Collection[int]) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
        yield self._frame, numbered(self.header_row + 1, len(self._frame))

    def _choose_sheet(
        self, book: CalamineWorkbook, archive: zipfile.ZipFile, wanted: Sequence[str]
    ) -> str:
        if (chosen := self.options.sheet) is not None:
            if chosen not in book.sheet_names:
                listed = ", ".join(map(repr, book.sheet_names))
                raise InputError(f"{self.path} has no sheet {chosen!r}; --sheet may be {listed}")
            return chosen
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if not shown:
            raise InputError(f"{self.path} has no visible sheet; choose one with --sheet")
        if len(shown) == 1:
            return shown[0]
        with CalamineWorkbook.from_filelike(_cut_short(archive, self._head_rows)) as tops:
            headers = {
                name: find_header(self._head(_cells(tops, name)), wanted, self.options.header_row)
                for name in shown
            }
        known = {name: header.known_names for name, header in headers.items() if header.row}
        best = [name for name in known if known[name] == max(known.values())] or shown[:1]
        if len(best) > 1:
            listed = ", ".join(map(repr, best))
            raise InputError(f"{self.path} has the sheets {listed}; choose one with --sheet")
        return best[0]

    def _refuse_far_cells(self, xml: bytes) -> None:
        def is_too_far(corner: str) -> bool:
            row, column = xl_cell_to_rowcol(corner)
            return (row + 1) * (column + 1) > _MAX_EMPTY_CELLS + len(xml)

        # The stated size also counts cells that have only a format, which take no memory.
        if (stated := _DIMENSION.search(xml, 0, 2**12)) and not is_too_far(stated[1].decode()):
            return
        places = {place.decode() for place in _FILLED_CELL.findall(xml)} | {"A1"}
        rows, columns = zip(*map(xl_cell_to_rowcol, places), strict=True)
        if is_too_far(corner := xl_rowcol_to_cell(max(rows), max(columns))):
            raise InputError(f"{self.path}: stray cells reach as far as {corner}; delete them")

    def _head(self, cells: list[list[Any]]) -> list[list[str]]:
        return [list(map(_text, row)) for row in cells[: self._head_rows]]

    def _series(self, cells: list[Any]) -> pl.Series:
        if all(type(c) in (int, float) or (type(c) is str and not c.strip()) for c in cells):
            numbers = [None if type(cell) is str else cell for cell in cells]
            return narrow(pl.Series(numbers, dtype=pl.Float64))
        return pl.Series([self._among_text(cell) or None for cell in cells], dtype=pl.String)

    def _among_text(self, cell: object) -> str:
        text = _text(cell)
        if not isinstance(cell, float):
            return text
        # A fourth decimal keeps the number 1.234 from being taken for 1234.
        return (text + "0" * (text[-4:-3] == ".")).replace(".", self._decimal)


def _cells(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    return sheet.to_python(skip_empty_area=False, preserve_errors=True)


def _part_of(archive: zipfile.ZipFile, sheet: str) -> str:
    """The name of the file in the archive that holds a sheet."""
    parser = etree.XMLParser(resolve_entities=False)
    book, links = (
        etree.fromstring(archive.read(name), parser)
        for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    entry = {entry.get("name"): entry for entry in book.iter("{*}sheet")}[sheet]
    ids = {etree.QName(name).localname: value for name, value in entry.items()}
    target = {link.get("Id"): link.get("Target", "") for link in links}[str(ids["id"])]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _cut_short(archive: zipfile.ZipFile, rows: int) -> IO[bytes]:
    """A copy of a workbook with only the first rows of each sheet, so that none is large."""
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as short:
        for name in archive.namelist():
            xml = archive.read(name)
            if "worksheets/" in name and (
                cut := next((row for row in _ROW.finditer(xml) if int(row[2]) > rows), None)
            ):
                xml = xml[: cut.start()] + b"</%bsheetData></%bworksheet>" % (cut[1], cut[1])
            short.writestr(name, xml)
    copy.seek(0)
    return copy


def _uncalculated(sheet: bytes, book: bytes) -> list[tuple[int, int]]:
    """The row and column, from 0, of each formula without a result."""
    if b"f>" not in sheet:
        return []
    formulas = list(_FORMULA.finditer(sheet, 0, sheet.rfind(b"sheetData>")))
    # XlsxWriter stores 0 for every formula, and asks for a calculation when the file is opened.
    are_placeholders = b'fullCalcOnLoad="1"' in book and all(f[1] == b"0" for f in formulas)
    places = []
    for formula in formulas:
        if formula[1] and not are_placeholders:
            continue
        tag = sheet[sheet.rfind(b"<", 0, formula.start()) : formula.start()].decode()
        is_empty_text = formula[1] is not None and 't="str"' in tag
        if not is_empty_text and (place := re.search(r'\br="(\w+)"', tag)):
            places.append(xl_cell_to_rowcol(place[1]))
    return places


def _text(cell: object) -> str:
    if isinstance(cell, CellError):
        return cell.value
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
