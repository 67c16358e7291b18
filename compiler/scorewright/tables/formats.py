"""Opens a file with the reader for its format."""

from collections.abc import Sequence
from pathlib import Path

from scorewright.tables.delimited import Delimited
from scorewright.tables.parquet import PARQUET_SUFFIXES, Parquet
from scorewright.tables.source import FileOptions, FilePath, Source
from scorewright.tables.workbook import Workbook
from scorewright_runtime.errors import InputError
from scorewright_runtime.limits import MAX_COLUMNS


def open_source(path: FilePath, options: FileOptions, wanted: Sequence[str]) -> Source:
    """Open a local file. The `wanted` names help to find its sheet, separator and header."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}")
    source: Source
    match path.suffix.lower():
        case suffix if suffix in PARQUET_SUFFIXES:
            source = Parquet(path)
        case ".xlsx" | ".xlsm":
            source = Workbook(path, options, wanted)
        case ".xls" | ".ods" | ".zip" | ".json" | ".jsonl" | ".feather" | ".arrow":
            raise InputError(f"{path}: save the table as CSV, TSV, Parquet or xlsx")
        case _:
            source = Delimited(path, options, wanted)
    if len(source.names) > MAX_COLUMNS:
        raise InputError(f"{path} is over the limit of {MAX_COLUMNS:,} columns")
    return source
