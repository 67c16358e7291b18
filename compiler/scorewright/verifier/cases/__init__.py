"""Generates test cases: the rows on which an exported file may differ from its model."""

from scorewright.verifier.cases.coverage import Count, Coverage
from scorewright.verifier.cases.generation import GeneratedCases, generate_cases

__all__ = ["Count", "Coverage", "GeneratedCases", "generate_cases"]
