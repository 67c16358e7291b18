"""Reads tables as people save them, and writes results. All cleaning of cells happens here."""

from scorewright.tables.scoring import Batch, ScoringFile, read_labels
from scorewright.tables.source import FileOptions
from scorewright.tables.training import Columns, TrainingFile
from scorewright.tables.writing import check_output, write_batches, write_table

__all__ = [
    "Batch",
    "Columns",
    "FileOptions",
    "ScoringFile",
    "TrainingFile",
    "check_output",
    "read_labels",
    "write_batches",
    "write_table",
]
