"""Runs exported files in real engines and compares their bits with the model's."""

from scorewright.verifier.edges import Count, Coverage, EdgeRows, edge_rows
from scorewright.verifier.results import Difference, EngineResult, FileResult, Verification
from scorewright.verifier.verify import verify_files

__all__ = [
    "Count",
    "Coverage",
    "Difference",
    "EdgeRows",
    "EngineResult",
    "FileResult",
    "Verification",
    "edge_rows",
    "verify_files",
]
