"""Opens a file with the reader for its format. Libraries are loaded as they are needed."""

from collections.abc import Sequence
from pathlib import Path

from scorewright.io.delimited import Delimited, packed_name
from scorewright.io.source import FileOptions, FilePath, Source
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import MAX_COLUMNS

PARQUET_SUFFIXES = (".parquet", ".pq")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_STATISTICAL_SUFFIXES = (".sas7bdat", ".xpt", ".sav", ".zsav", ".por", ".dta")
_OTHER_SUFFIXES = (
    *(".xls", ".xlsb", ".ods", ".json", ".jsonl", ".feather", ".arrow", ".orc", ".avro"),
    *(".rds", ".rda", ".rdata", ".pkl", ".7z", ".rar", ".tar", ".tgz"),
)
_NOT_TEXT = (*PARQUET_SUFFIXES, *_WORKBOOK_SUFFIXES, *_STATISTICAL_SUFFIXES, *_OTHER_SUFFIXES)


def open_source(path: FilePath, options: FileOptions, wanted: Sequence[str]) -> Source:
    """Open a local table. The `wanted` names help to find its sheet, separator and header."""
    path = Path(path)
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}")
    source = _open(path, options, wanted)
    if len(source.names) > MAX_COLUMNS:
        raise InputError(f"{path} is over the limit of {MAX_COLUMNS:,} columns")
    return source


def _open(path: Path, options: FileOptions, wanted: Sequence[str]) -> Source:
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in PARQUET_SUFFIXES:
        from scorewright.io.typed import Parquet, ParquetFolder

        return (ParquetFolder if path.is_dir() else Parquet)(path, options)
    if suffix in _STATISTICAL_SUFFIXES:
        from scorewright.io.typed import Statistical

        return Statistical(path, options)
    if suffix in _WORKBOOK_SUFFIXES:
        from scorewright.io.workbook import Workbook

        return Workbook(path, options, wanted)
    if suffix in _OTHER_SUFFIXES:
        raise InputError(f"{path}: save the table as CSV, TSV, Parquet or xlsx")
    if packed_name(path).lower().endswith(_NOT_TEXT):
        raise InputError(f"{path}: only text is read while compressed; unpack it first")
    return Delimited(path, options, wanted)
