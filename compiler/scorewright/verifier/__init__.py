"""Runs exported files in real engines and compares their bits with the model's."""

from scorewright.verifier.cases import GeneratedCases, generate_cases
from scorewright.verifier.cases.coverage import Count, Coverage
from scorewright.verifier.feeding import UserRows
from scorewright.verifier.results import Difference, EngineResult, FileResult, Verification
from scorewright.verifier.verify import verify_files

__all__ = [
    "Count",
    "Coverage",
    "Difference",
    "EngineResult",
    "FileResult",
    "GeneratedCases",
    "UserRows",
    "Verification",
    "generate_cases",
    "verify_files",
]
