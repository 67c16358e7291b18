"""Reads tables as people save them, and writes results. All cleaning of cells happens here."""

from scorewright.tables.scoring import Batch, read_labels, read_numbers, read_scoring_batches
from scorewright.tables.source import FileOptions
from scorewright.tables.training import (
    file_row,
    parquet_shape,
    read_training_batches,
    read_training_table,
)
from scorewright.tables.writing import check_output, write_batches

__all__ = [
    "Batch",
    "FileOptions",
    "check_output",
    "file_row",
    "parquet_shape",
    "read_labels",
    "read_numbers",
    "read_scoring_batches",
    "read_training_batches",
    "read_training_table",
    "write_batches",
]
