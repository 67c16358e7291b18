"""Reads CSV and its relatives, plain or compressed, a block of lines at a time."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow as pa
import webencodings

from scorewright.io.layout import HEAD_ROWS, Grid, Header, empty_rows, find_header
from scorewright.io.source import FileOptions, numbered
from scorewright_runtime.errors import InputError

_SEPARATORS = ",;\t|"
_BLOCK_BYTES = 2**23


class Delimited(Grid):
    separator: str
    encoding: str  # as Python's `codecs` names it, such as "utf-8" or "cp1252"
    is_aligned: bool  # whether a run of blanks is one separator

    def __init__(self, path: Path, options: FileOptions, wanted: Sequence[str]) -> None:
        self.path, self.options = path, options
        self._codec = _encoding(options.encoding or "utf-8")
        csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
        with self._open() as stream:
            text = io.TextIOWrapper(stream, "utf-8", newline="")
            lines = list(islice(text, HEAD_ROWS + (options.header_row or 0)))
            if lines and "\0" in lines[0]:
                raise UnicodeError
        self.separator, header = _find_separator(lines, options, wanted)
        is_plain_csv = self.separator == "," and options.decimal is None
        self.favours_point = is_plain_csv or options.decimal == "."
        self.is_aligned = self.separator == " " and _is_aligned(lines[header.row - 1 :])
        self._skips_blanks = self.is_aligned or any(f'{self.separator} "' in s for s in lines)
        self._take_header(list(self._reader(lines)), header)
        above = self._reader(lines)
        list(islice(above, self.header_row))
        self._header_bytes = len("".join(lines[: above.line_num]).encode())
        self._schema = {str(position): pl.String for position in range(len(self.names))}

    def _frames(self, numbers: Collection[int]) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
        row, numbers = self.header_row + 1, numbers if self.favours_point else ()
        with self._open() as stream:
            stream.read(self._header_bytes)
            blocks = _whole_lines(stream)
            for block in chain([next(blocks, b"")], blocks):
                frame = self._read_regular(block, numbers)
                if frame is None and numbers:
                    numbers = ()
                    frame = self._read_regular(block, numbers)
                elif frame is not None and numbers and empty_rows(frame) is not None:
                    frame = self._read_regular(block, ())  # to tell `NA,NA` from an empty row
                if frame is not None:
                    yield frame, numbered(row, len(frame))
                    row += len(frame)
                    continue
                records = list(self._read_strictly(block, blocks, row))
                frame = pl.DataFrame(list(filter(None, records)), self._schema, orient="row")
                has_cells = pl.Series(list(map(bool, records)), dtype=pl.Boolean)
                yield frame, numbered(row, len(records)).filter(has_cells)
                row += len(records)

    def _reader(self, lines: Iterable[str], *, strict: bool = False) -> Any:
        lines = map(str.rstrip, lines) if self.is_aligned else lines
        return csv.reader(
            lines, delimiter=self.separator, skipinitialspace=self._skips_blanks, strict=strict
        )

    def _read_regular(self, block: bytes, numbers: Collection[int]) -> pl.DataFrame | None:
        """Parse with polars if each line is a whole row, which polars itself does not check."""
        if self._skips_blanks or (b'"' in block and _count(block, '"') % 2):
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

    def _read_strictly(
        self, block: bytes, later: Iterator[bytes], row: int
    ) -> Iterator[list[str | None]]:
        """Parse a block strictly, and any `later` one that a quoted cell runs into.

        A line with nothing on it gives no cells.
        """
        width, lines = len(self.names), _lines_of(block)

        def each_line() -> Iterator[str]:
            for number in count():
                if number == len(lines):
                    lines.extend(_lines_of(next(later, b"")))
                if number == len(lines):
                    return
                yield lines[number]

        records = self._reader(each_line(), strict=True)
        while records.line_num < len(lines):
            try:
                cells = next(records)
            except csv.Error as error:
                complaint = f"a quoted cell is not closed properly ({error})"
                raise InputError(f"{self.path}, row {row}: {complaint}") from None
            if len(cells) == width:
                yield [cell or None for cell in cells]
            elif not "".join(cells).strip():
                yield [None] if width == 1 else []
            else:
                first = (
                    f"the header in row {self.header_row}" if self.header_row else "the first row"
                )
                raise InputError(
                    f"{self.path}, row {row}: {first} has {width} cells, but this row, which "
                    f"starts with {cells[0][:40]!r}, has {len(cells)}; "
                    "mend it, or give --separator or --header-row"
                )
            row += 1

    @contextmanager
    def _open(self) -> Iterator[io.BufferedReader]:
        """The file's text as UTF-8, without a byte-order mark."""
        unpack, encoding = _UNPACKERS.get(self.path.suffix.lower()), self._codec
        try:
            with self.path.open("rb") as file, _unpacking(self.path):
                stream = unpack(file) if unpack else file
                # As on the web, a byte-order mark overrules the stated encoding.
                encoding = webencodings.decode(stream.peek(3)[:3], encoding)[1]
                self.encoding = encoding.codec_info.name
                given = pa.PythonFile(stream, "r"), self.encoding
                text = io.BufferedReader(pa.transcoding_input_stream(*given, "utf-8"))
                text.read(len(codecs.BOM_UTF8) * text.peek().startswith(codecs.BOM_UTF8))
                yield text
        except UnicodeError:
            raise InputError(
                f"{self.path} is not {encoding.name} text; "
                "give its --encoding, such as windows-1252 or utf-16-le"
            ) from None


def packed_name(path: Path) -> str:
    """The name of the file that a compressed file holds, or else the file's own."""
    if path.suffix.lower() != ".zip":
        return path.stem if path.suffix.lower() in _UNPACKERS else path.name
    with path.open("rb") as file, _unpacking(path), _only_member(file) as member:
        return member.name


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    # macOS adds hidden files of its own.
    names = [n for n in archive.namelist() if not (n.endswith("/") or Path(n).name.startswith("."))]
    if len(names) != 1:
        raise InputError(f"{file.name} holds {len(names)} files; unpack it, and name the table")
    return archive.open(names[0])


_UNPACKERS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: io.BufferedReader(pa.CompressedInputStream(file, "zstd")),
    ".zip": _only_member,
}


@contextmanager
def _unpacking(path: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        if getattr(error, "errno", None):  # the system's error, and not the file's
            raise
        raise InputError(f"{path} is damaged or cut short: {error}") from None
    except RuntimeError as error:  # zipfile's, for a password or a method that it lacks
        raise InputError(f"{path} cannot be unpacked: {error}") from None


def _find_separator(
    lines: Sequence[str], options: FileOptions, wanted: Sequence[str]
) -> tuple[str, Header]:
    def header(separator: str) -> Header:
        trimmed = map(str.rstrip, lines) if separator == " " else lines
        head = list(csv.reader(trimmed, delimiter=separator, skipinitialspace=True))
        return find_header(head, () if options.no_header else wanted, options.header_row)

    separators = _SEPARATORS if options.separator is None else _separator(options.separator)
    headers = {separator: header(separator) for separator in separators}
    best = max(headers, key=lambda separator: headers[separator].likelihood)
    # Blanks come last, as they stand inside cells too.
    if options.separator is None and headers[best].width == 1:
        blanks = header(" ")
        is_better = options.no_header or blanks.known_names > headers[best].known_names
        if blanks.width > 1 and is_better:
            return " ", blanks
    return best, headers[best]


def _is_aligned(lines: Sequence[str]) -> bool:
    """Whether blanks line the columns up, so that two of them do not enclose an empty cell."""
    rows = list(filter(None, csv.reader(lines, delimiter=" ")))
    return len(set(map(len, rows))) > 1 or any(not any(cells) for cells in zip(*rows, strict=True))


def _whole_lines(stream: io.BufferedReader) -> Iterator[bytes]:
    """Blocks that end where a line does. A last CR may be half of a CRLF."""
    rest = b""
    while more := stream.read(_BLOCK_BYTES):
        end = (more.rfind(b"\n") + 1) or (more.rfind(b"\r", 0, -1) + 1)
        end = end if stream.peek() else len(more)
        if end:
            yield b"".join((rest, memoryview(more)[:end]))
        rest = more[end:] if end else rest + more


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
