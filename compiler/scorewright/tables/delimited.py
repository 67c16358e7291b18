"""Reads CSV and its relatives as cells of text."""

import codecs
import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import webencodings

from scorewright.tables.source import (
    HEAD_ROWS,
    Block,
    FileOptions,
    Source,
    find_header,
    no_header,
    numbered,
)
from scorewright_runtime.errors import InputError

_SEPARATORS = ",;\t|"
_BLOCK_BYTES = 2**22
_BLOCK_CELLS = 2**19
_ENCODING_ADVICE = "give its --encoding, such as windows-1252 or utf-16-le"


class Delimited(Source):
    def __init__(self, path: Path, options: FileOptions, wanted: Sequence[str]) -> None:
        self.path = path
        self._encoding = options.encoding or "utf-8"
        separators = _SEPARATORS if options.separator is None else _separator(options.separator)
        csv.field_size_limit(max(csv.field_size_limit(), _BLOCK_BYTES))
        with self._bytes() as stream:
            # As on the web, a byte-order mark overrules the stated encoding.
            stated = webencodings.Encoding(self._encoding, _codec(self._encoding))
            self._encoding = webencodings.decode(stream.read(4), stated)[1].codec_info.name
        with self._lines() as lines:
            head = list(islice(lines, HEAD_ROWS + (options.header_row or 0)))
        if "\0" in head[0]:
            raise InputError(f"{path} is not {self._encoding} text; {_ENCODING_ADVICE}")
        heads = {s: list(csv.reader(head, delimiter=s, skipinitialspace=True)) for s in separators}
        headers = {s: find_header(heads[s], wanted, options.header_row) for s in separators}
        self._separator = max(headers, key=lambda s: headers[s][:2])
        self.header_row = headers[self._separator].row
        if not self.header_row:
            raise no_header(path, options)
        self.favours_point = self._separator == ","
        self._pads_quotes = any(f'{self._separator} "' in line for line in head)
        records = csv.reader(head, delimiter=self._separator, skipinitialspace=self._pads_quotes)
        self.names = next(islice(records, self.header_row - 1, None))
        self._header_lines = records.line_num

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        for frame, first in self._frames():
            rows = numbered(first, len(frame))
            if (empty := _empty_rows(frame)) is not None:
                frame, rows = frame.filter(~empty), rows.filter(~empty)
            yield Block([frame.to_series(position) for position in positions], rows)

    def _frames(self) -> Iterator[tuple[pl.DataFrame, int]]:
        """Arrow reads for as long as the file is regular, and Python's strict reader the rest."""
        schema = {str(position): pl.String for position in range(len(self.names))}
        row = self.header_row + 1
        with suppress(pa.ArrowInvalid, UnicodeError), self._bytes() as stream:
            for batch in self._arrow_batches(stream, list(schema)):
                if self._pads_quotes or any(map(_has_line_break, batch.columns)):
                    break
                yield pl.DataFrame(batch), row
                row += len(batch)
            else:
                if row > self.header_row + 1:
                    return
        records = self._records(row)
        while True:
            some = list(islice(records, _BLOCK_CELLS // len(schema) + 1))
            yield pl.DataFrame(some, schema, orient="row"), row
            row += len(some)
            if not some:
                return

    def _arrow_batches(self, stream: pa.NativeFile, names: list[str]) -> Iterator[pa.RecordBatch]:
        return pa.csv.open_csv(
            stream,
            pa.csv.ReadOptions(
                column_names=names,
                skip_rows=self._header_lines,
                block_size=_BLOCK_BYTES,
                encoding=self._encoding,
            ),
            pa.csv.ParseOptions(
                delimiter=self._separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _records(self, first: int) -> Iterator[list[str | None]]:
        width, row = len(self.names), 0
        with self._lines() as lines:
            records = csv.reader(
                lines, delimiter=self._separator, skipinitialspace=self._pads_quotes, strict=True
            )
            try:
                for row, cells in enumerate(records, 1):
                    if row < first:
                        continue
                    if len(cells) == width:
                        yield [cell or None for cell in cells]
                    elif not "".join(cells).strip():
                        yield [None] * width
                    else:
                        raise InputError(
                            f"{self.path}, row {row}: {len(cells)} cells where the header in row "
                            f"{self.header_row} has {width}; mend the row, which starts with "
                            f"{cells[0][:40]!r}, or give --separator or --header-row"
                        )
            except csv.Error as error:
                raise InputError(
                    f"{self.path}, row {row + 1}: a quoted cell is not closed properly ({error})"
                ) from None

    @contextmanager
    def _bytes(self) -> Iterator[pa.NativeFile]:
        compression = "gzip" if self.path.suffix.lower() == ".gz" else None
        try:
            with pa.input_stream(pa.OSFile(bytes(self.path)), compression) as stream:
                yield stream
        except OSError as error:
            raise InputError(f"{self.path} is damaged or cut short: {error}") from None

    @contextmanager
    def _lines(self) -> Iterator[Iterator[str]]:
        try:
            with self._bytes() as stream:
                text = io.TextIOWrapper(stream, self._encoding, newline="")
                yield chain([text.readline().removeprefix("\ufeff")], text)
        except UnicodeError:
            raise InputError(
                f"{self.path} is not {self._encoding} text; {_ENCODING_ADVICE}"
            ) from None


def _separator(given: str) -> str:
    separator = "\t" if given in ("tab", r"\t") else given
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise InputError(f"--separator must be one ASCII character or 'tab', not {given!r}")
    return separator


def _codec(name: str) -> codecs.CodecInfo:
    try:
        "".encode(name)  # refuses codecs that are not for text, too
    except LookupError:
        raise InputError(f"--encoding {name!r} is unknown; try windows-1252 or utf-16") from None
    return codecs.lookup(name)


def _has_line_break(column: pa.StringArray) -> bool:
    # Arrow lets a quote that is never closed swallow the rows after it.
    return bool(np.frombuffer(column.buffers()[2] or b"", np.uint8).min(initial=255) <= ord("\r"))


def _empty_rows(frame: pl.DataFrame) -> pl.Series | None:
    """Mark the rows that hold nothing. With one column, such a row is a gap and stays."""
    if frame.width == 1:
        return None
    empty = pl.Series([True])
    for column in frame.iter_columns():
        empty = empty & (column.str.strip_chars() == "").fill_null(True)
        if not empty.any():
            return None
    return empty
