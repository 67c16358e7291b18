"""Generates the rows on which an exported file is most likely to part from its model."""

from scorewright.verifier.edges.coverage import Count, Coverage
from scorewright.verifier.edges.search import EdgeRows, edge_rows

__all__ = ["Count", "Coverage", "EdgeRows", "edge_rows"]
