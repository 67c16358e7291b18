"""Reads tables as people save them, and writes results. All cleaning of cells happens here."""

from scorewright.io.scoring import Batch, ScoringFile, read_labels
from scorewright.io.source import FileOptions
from scorewright.io.training import Columns, TrainingFile
from scorewright.io.writing import check_output, write_batches, write_table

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
