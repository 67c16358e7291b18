"""Reads tables as people save them, and writes results. All cleaning of cells happens here."""

from scorewright.io.reading import (
    Batch,
    Columns,
    ScoringFile,
    TrainingFile,
    as_data,
    has_column,
    naming_the_row,
    read_amounts,
    read_as_written,
    read_cells,
    read_labels,
    read_named_numbers,
    read_table,
)
from scorewright.io.source import Data, FileOptions, Weighting, name_of
from scorewright.io.writing import check_output, write_batches, write_table, write_tables

__all__ = [
    "Batch",
    "Columns",
    "Data",
    "FileOptions",
    "ScoringFile",
    "TrainingFile",
    "Weighting",
    "as_data",
    "check_output",
    "has_column",
    "name_of",
    "naming_the_row",
    "read_amounts",
    "read_as_written",
    "read_cells",
    "read_labels",
    "read_named_numbers",
    "read_table",
    "write_batches",
    "write_table",
    "write_tables",
]
