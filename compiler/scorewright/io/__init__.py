"""Reads tables as people save them, and writes results. All cleaning of cells happens here."""

from scorewright.io.reading import (
    Batch,
    Columns,
    ScoringFile,
    TrainingFile,
    as_data,
    read_as_written,
    read_labels,
    read_table,
)
from scorewright.io.source import Data, FileOptions, Weighting, name_of
from scorewright.io.writing import check_output, write_batches, write_table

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
    "name_of",
    "read_as_written",
    "read_labels",
    "read_table",
    "write_batches",
    "write_table",
]
