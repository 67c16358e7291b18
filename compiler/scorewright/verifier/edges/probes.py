"""The values worth trying in each column. A generated row is one probe's number per column."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from scorewright_runtime.arrays import Floats
from scorewright_runtime.names import Namespace
from scorewright_runtime.nodes import Bins, Cut, Match
from scorewright_runtime.program import Program

Rows: TypeAlias = NDArray[np.int32]  # columns by rows

GAPS = 2  # every column's first probes: null, then NaN or the empty string


class Probes:
    """After the gaps, a number's probes rise, and a string's end with an unseen one."""

    def __init__(self, program: Program, float32: bool) -> None:
        self.columns = program.used_inputs
        readers: dict[str, list[Any]] = {column.name: [] for column in self.columns}
        for node in program.nodes:
            if isinstance(node, Bins):
                readers[node.column].append(node)
        self._values: list[Any] = [
            _numbers(readers[name], float32) if kind == "number" else _strings(readers[name])
            for name, kind in ((column.name, column.kind) for column in self.columns)
        ]
        self.counts = np.array([len(values) for values in self._values], dtype=np.int32)

    def sweep(self) -> Rows:
        """Row n holds each column's n-th probe, so row 0 is all gaps. Short columns start over."""
        return np.arange(self.counts.max(initial=1), dtype=np.int32) % self.counts[:, None]

    def for_runtime(self, rows: Rows) -> dict[str, Any]:
        """The rows in the form that costs least to build and to score."""
        columns: dict[str, Any] = {"": np.empty(rows.shape[1])}  # there may be no other column
        for column, values, picks in zip(self.columns, self._values, rows, strict=True):
            if column.kind == "string":
                columns[column.name] = pa.DictionaryArray.from_arrays(picks, values)
            else:
                columns[column.name] = values.take(picks)
        return columns

    def table(self, rows: Rows) -> pa.Table:
        columns = {
            column.name: pa.array(values).take(pa.array(picks, mask=picks == 0))
            for column, values, picks in zip(self.columns, self._values, rows, strict=True)
        }
        return arrow_table(columns, rows.shape[1])


def arrow_table(columns: dict[str, Any], rows: int) -> pa.Table:
    """A table that knows its number of rows even if it has no column."""
    return pa.table(columns) if columns else pa.table({"": pa.nulls(rows)}).select([])


def _numbers(readers: Sequence[Bins], float32: bool) -> Floats:
    marks = (n.edges + n.specials if isinstance(n, Cut) else chain(*n.groups) for n in readers)
    with np.errstate(over="ignore"):
        points = np.array(list(chain(*marks)), dtype=np.float32 if float32 else np.float64)
        beside = [np.nextafter(points, side) for side in (-np.inf, np.inf)]
    values = np.concatenate([points, *beside, [-np.inf, 0.0, np.inf]], dtype=np.float64)
    values = np.unique(values + 0.0)
    with_both_zeros = np.insert(values, np.searchsorted(values, 0.0), -0.0)
    return np.concatenate([[np.nan] * GAPS, with_both_zeros])


def _strings(readers: Sequence[Match]) -> pa.Array:
    levels = [str(level) for node in readers for level in node.code_of_level()]
    # An engine that trims text or ignores case would take these for a level.
    near_misses = [text for level in levels[:1] for text in (level + " ", level.swapcase())]
    unseen = Namespace(levels + near_misses).claim("unseen")
    return pa.array([None, "", *dict.fromkeys(levels + near_misses), unseen], pa.string())
