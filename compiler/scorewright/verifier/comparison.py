"""Compares an engine's outputs with a model's, bit for bit."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorewright.verifier.engines import Runner
from scorewright.verifier.results import Difference, Origin
from scorewright_runtime import InputError, Model
from scorewright_runtime.arrays import Array, Flags, Integers

SHOWN_DIFFERENCES = 5


class Batch(NamedTuple):
    """The numbers of some rows, their `values` for the model and their `cells` for the engine.

    `alone` of them are also to be run singly.
    """

    source: Origin
    rows: Integers
    values: pa.Table
    cells: pa.Table
    alone: int


class Tally:
    """Counts the rows that one engine scored and those that differed, and keeps the first few."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.compared: dict[Origin, int] = {"edge": 0, "data": 0}
        self.differed = 0
        self.absent: set[str] = set()
        self.differences: list[Difference] = []

    def add(self, run: Runner, batch: Batch) -> None:
        """Run a batch, and then some of its rows singly."""
        source, rows, values, cells, alone = batch
        expected = self._model.score(values)
        wrong = np.zeros(len(rows), dtype=np.bool_)
        singles = np.unique(np.linspace(0, len(rows) - 1, alone, dtype=np.int64)).tolist()
        for part, (start, size) in enumerate([(0, len(rows)), *((row, 1) for row in singles)]):
            got = run(cells.slice(start, size))
            self.absent.update(name for name in expected if name not in got)
            if len(self.absent) == len(expected):
                raise InputError("the file has none of the model's outputs")
            for name in (name for name in expected if name in got):
                column, results = expected[name], got[name]
                if results.shape != (size,):
                    raise InputError(f"output {name!r} does not hold one value for each row")
                differs = differing(column[start : start + size], results)
                new = np.flatnonzero(differs & ~wrong[start : start + size])
                wrong[start + new] = True
                for at in new[: SHOWN_DIFFERENCES - len(self.differences)].tolist():
                    row = start + at
                    spelt = repr(column.item(row)), repr(results.item(at))
                    inputs = _spelt_row(values, row) if source == "edge" else {}
                    self.differences.append(
                        Difference(source, int(rows[row]), name, *spelt, part > 0, inputs)
                    )
        self.compared[source] += len(rows)
        self.differed += int(wrong.sum())


def differing(expected: Array, got: Array) -> Flags:
    """Where two columns differ in type or in any bit.

    >>> differing(np.array([0.0, 1.0]), np.array([-0.0, 1.0])).tolist()
    [True, False]
    >>> differing(np.array([1, 1]), np.array([1, True], dtype=object)).tolist()
    [False, True]
    """
    if expected.dtype != got.dtype:
        pairs = zip(expected.tolist(), got.tolist(), strict=True)
        return np.array([repr(left) != repr(right) for left, right in pairs], dtype=np.bool_)
    if expected.dtype == np.float64:
        return expected.view(np.uint64) != got.view(np.uint64)
    return expected != got


def _spelt_row(table: pa.Table, row: int) -> dict[str, str]:
    return {name: repr(value) for name, value in table.slice(row, 1).to_pylist()[0].items()}
