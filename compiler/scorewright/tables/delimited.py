"""Reads CSV and its relatives, a block of lines at a time."""

import codecs
import csv
import gzip
import io
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count, islice
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
import pyarrow as pa
import webencodings

from scorewright.tables.header import HEAD_ROWS, find_header, no_header
from scorewright.tables.source import Block, FileOptions, Source, numbered
from scorewright_runtime.errors import InputError

_SEPARATORS = ",;\t|"
_BLOCK_BYTES = 2**23


class Delimited(Source):
    separator: str
    encoding: str  # as Python's `codecs` names it, such as "utf-8" or "cp1252"

    def __init__(self, path: Path, options: FileOptions, wanted: Sequence[str]) -> None:
        self.path = path
        self._codec = _encoding(options.encoding or "utf-8")
        separators = _SEPARATORS if options.separator is None else _separator(options.separator)
        csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
        with self._open() as stream:
            text = io.TextIOWrapper(stream, "utf-8", newline="")
            head = list(islice(text, HEAD_ROWS + (options.header_row or 0)))
            if head and "\0" in head[0]:
                raise UnicodeError
        headers = {
            separator: find_header(
                list(csv.reader(head, delimiter=separator, skipinitialspace=True)),
                wanted,
                options.header_row,
            )
            for separator in separators
        }
        self.separator = max(headers, key=lambda s: (headers[s].known_names, headers[s].width))
        self.header_row = headers[self.separator].row
        if not self.header_row:
            raise no_header(path, options)
        is_plain_csv = self.separator == "," and options.decimal is None
        self.favours_point = is_plain_csv or options.decimal == "."
        self._pads_quotes = any(f'{self.separator} "' in line for line in head)
        records = csv.reader(head, delimiter=self.separator, skipinitialspace=self._pads_quotes)
        self.names = next(islice(records, self.header_row - 1, None))
        self._header_bytes = len("".join(head[: records.line_num]).encode())
        self._schema = {str(position): pl.String for position in range(len(self.names))}

    def blocks(self, positions: Sequence[int], numbers: Collection[int] = ()) -> Iterator[Block]:
        last, self.skipped_rows = None, 0
        for frame, rows in self._frames(numbers if self.favours_point else ()):
            if (empty := _empty_rows(frame)) is not None:
                self.skipped_rows += int(empty.sum())
                frame, rows = frame.filter(~empty), rows.filter(~empty)
            last = (frame.to_series(), rows) if len(rows) else last
            yield Block([frame.to_series(position) for position in positions], rows)
        if last:
            self.refuse_totals(*last)

    def _frames(self, numbers: Collection[int]) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
        row = self.header_row + 1
        with self._open() as stream:
            stream.read(self._header_bytes)
            blocks = _whole_lines(stream)
            for block in chain([next(blocks, b"")], blocks):
                frame = self._read_regular(block, numbers)
                if frame is None and numbers:
                    numbers = ()
                    frame = self._read_regular(block, numbers)
                if frame is None:
                    records = list(self._records(block, blocks, row))
                    frame = pl.DataFrame(records, self._schema, orient="row")
                yield frame, numbered(row, len(frame))
                row += len(frame)

    def _read_regular(self, block: bytes, numbers: Collection[int]) -> pl.DataFrame | None:
        """Parse with polars if each line is a whole row, which polars itself does not check."""
        if self._pads_quotes or (b'"' in block and _count(block, '"') % 2):
            return None
        floats = {str(position): pl.Float64 for position in numbers}
        try:
            frame = pl.read_csv(
                block,
                has_header=False,
                separator=self.separator,
                schema=self._schema | floats,
                null_values={name: "NA" if name in floats else "" for name in self._schema},
            )
        except pl.exceptions.PolarsError:
            return None
        if len(frame) != _count(block, "\n") + (not block.endswith(b"\n")):
            return None
        if frame.to_series(-1).has_nulls():  # as it has after a row that is too short
            between = _count(block, self.separator)
            if b'"' in block:
                inside = pl.col(pl.String).str.count_matches(self.separator, literal=True).sum()
                between -= sum(int(column.sum()) for column in frame.select(inside))
            if between != len(frame) * (frame.width - 1):
                return None
        return frame

    def _records(
        self, block: bytes, later: Iterator[bytes], row: int
    ) -> Iterator[list[str | None]]:
        """Parse a block strictly, and any `later` one that a quoted cell runs into."""
        width, lines = len(self.names), _lines_of(block)

        def each_line() -> Iterator[str]:
            for number in count():
                if number == len(lines):
                    lines.extend(_lines_of(next(later, b"")))
                if number == len(lines):
                    return
                yield lines[number]

        records = csv.reader(
            each_line(), delimiter=self.separator, skipinitialspace=self._pads_quotes, strict=True
        )
        while records.line_num < len(lines):
            try:
                cells = next(records)
            except csv.Error as error:
                complaint = f"a quoted cell is not closed properly ({error})"
                raise InputError(f"{self.path}, row {row}: {complaint}") from None
            if len(cells) != width and "".join(cells).strip():
                raise InputError(
                    f"{self.path}, row {row}: the header in row {self.header_row} has {width} "
                    f"cells, but this row, which starts with {cells[0][:40]!r}, has {len(cells)}; "
                    "mend it, or give --separator or --header-row"
                )
            yield [cell or None for cell in cells] if len(cells) == width else [None] * width
            row += 1

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        """The file's text as UTF-8, without a byte-order mark."""
        is_packed = self.path.suffix.lower() == ".gz"
        encoding = self._codec
        try:
            with gzip.GzipFile(self.path) if is_packed else self.path.open("rb") as stream:
                # As on the web, a byte-order mark overrules the stated encoding.
                encoding = webencodings.decode(stream.peek(3)[:3], encoding)[1]
                self.encoding = encoding.codec_info.name
                given = pa.PythonFile(stream, "r"), self.encoding
                text = io.BufferedReader(pa.transcoding_input_stream(*given, "utf-8"))
                text.read(len(codecs.BOM_UTF8) * text.peek().startswith(codecs.BOM_UTF8))
                yield text
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{self.path} is damaged or cut short: {error}") from None
        except UnicodeError:
            raise InputError(
                f"{self.path} is not {encoding.name} text; "
                "give its --encoding, such as windows-1252 or utf-16-le"
            ) from None


def _whole_lines(stream: IO[bytes]) -> Iterator[bytes]:
    """Blocks that end where a line does. A last CR may be half of a CRLF."""
    rest = b""
    while more := stream.read(_BLOCK_BYTES):
        end = (more.rfind(b"\n") + 1) or (more.rfind(b"\r", 0, -1) + 1)
        if end:
            yield b"".join((rest, memoryview(more)[:end]))
        rest = more[end:] if end else rest + more
    if rest:
        yield rest


def _lines_of(block: bytes) -> list[str]:
    return io.StringIO(block.decode(), newline="").readlines()


def _separator(given: str) -> str:
    separator = "\t" if given in ("tab", r"\t") else given
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise InputError(f"--separator must be one ASCII character or 'tab', not {given!r}")
    return separator


def _encoding(name: str) -> webencodings.Encoding:
    try:
        " ".encode(name)  # also refuses the codecs that are not for text
    except LookupError:
        raise InputError(f"--encoding {name!r} is unknown; try windows-1252 or utf-16") from None
    return webencodings.Encoding(name, codecs.lookup(name))


def _count(block: bytes, character: str) -> int:
    # Several times as fast as bytes.count, and other threads can run meanwhile.
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))


def _empty_rows(frame: pl.DataFrame) -> pl.Series | None:
    """Mark the rows that hold nothing. With one column, such a row is a gap and stays."""
    if frame.width == 1:
        return None
    empty = pl.Series([True])
    for column in frame.iter_columns():
        is_text = column.dtype == pl.String
        empty &= (column.str.strip_chars() == "").fill_null(True) if is_text else column.is_null()
        if not empty.any():
            return None
    return empty
