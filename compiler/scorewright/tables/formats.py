"""Opens a file with the reader for its format. Libraries are loaded as they are needed."""

from collections.abc import Sequence
from pathlib import Path

from scorewright.tables.delimited import Delimited
from scorewright.tables.source import FileOptions, FilePath, Source
from scorewright_runtime.errors import InputError
from scorewright_runtime.limits import MAX_COLUMNS

PARQUET_SUFFIXES = (".parquet", ".pq")


def open_source(path: FilePath, options: FileOptions, wanted: Sequence[str]) -> Source:
    """Open a local file. The `wanted` names help to find its sheet, separator and header."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}")
    source: Source
    match path.suffix.lower():
        case suffix if suffix in PARQUET_SUFFIXES:
            from scorewright.tables.parquet import Parquet

            source = Parquet(path)
        case ".xlsx" | ".xlsm":
            from scorewright.tables.workbook import Workbook

            source = Workbook(path, options, wanted)
        case ".xls" | ".ods" | ".zip" | ".json" | ".jsonl" | ".feather" | ".arrow":
            raise InputError(f"{path}: save the table as CSV, TSV, Parquet or xlsx")
        case _:
            source = Delimited(path, options, wanted)
    if len(source.names) > MAX_COLUMNS:
        raise InputError(f"{path} is over the limit of {MAX_COLUMNS:,} columns")
    return source
