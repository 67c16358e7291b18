"""Asks the source's own library about rows, in the form of table that it was fitted to."""

import sys
import warnings
from collections import defaultdict
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from scorewright.importers.columns import UNSEEN_TEXT
from scorewright.importers.features import Feature, is_missing
from scorewright.importers.terms import Predictor, labels_of
from scorewright_runtime.arrays import Array, Flags
from scorewright_runtime.ir.program import Input

_UNSEEN = {"string": UNSEEN_TEXT, "number": 0.123456789}


class Answers(NamedTuple):
    """Which rows a source accepts, and its results for those."""

    accepted: Flags
    results: Array  # probabilities or amounts
    labels: Array | None  # the numbers of the predicted classes
    points: Array | None


class Oracle:
    """A source and the raw columns that it takes, by name if `is_named`."""

    def __init__(
        self,
        predictor: Predictor,
        library: str,
        inputs: Sequence[Input],
        features: Sequence[Feature],
        is_named: bool,
    ) -> None:
        self._predictor, self._library, self._inputs = predictor, library, inputs
        self._features: defaultdict[str, list[Feature]] = defaultdict(list)
        for feature in features:
            self._features[feature.column].append(feature)
        self._declared = {f.column: f.declared for f in features if f.declared}
        self._is_named = is_named

    def why_unavailable(self) -> str | None:
        needed = [self._library, *["pandas"] * bool(self._is_named or self._declared)]
        return next((f"{name} is not installed" for name in needed if not find_spec(name)), None)

    def version(self) -> str:
        return getattr(sys.modules.get(self._library), "__version__", "")

    def cautions(self, columns: Sequence[Input]) -> tuple[str, ...]:
        """Where the source raises an error, which no exported file can do."""
        missing = [c.name for c in columns if self._refuses(c, _cells(c, [np.nan]))[0]]
        unseen = [
            column.name
            for column in columns
            if any(feature.categories for feature in self._features[column.name])
            and self._refuses(column, _cells(column, [_UNSEEN[column.kind]]))[0]
        ]
        return tuple(
            f"the source refuses {what} in {', '.join(names[:8])}{' and more' * bool(names[8:])}, "
            "but the converted model scores such a row"
            for what, names in (("a missing value", missing), ("an unseen category", unseen))
            if names
        )

    def made_acceptable(self, rows: pa.Table) -> pa.Table:
        """The rows with another value in each cell that the source refuses."""
        for column in (column for column in self._inputs if column.name in rows.column_names):
            cells = self._column(column, rows)
            cells[self._refuses(column, cells)] = self._usual(column)
            at = rows.column_names.index(column.name)
            kind = pa.string() if column.kind == "string" else pa.float64()
            rows = rows.set_column(at, column.name, pa.array(cells, kind, from_pandas=True))
        return rows

    def answers(self, rows: pa.Table) -> Answers:
        """What the library gives for those rows that it accepts. `rows` has the used columns."""
        columns = {column.name: self._column(column, rows) for column in self._inputs}
        accepted = np.ones(rows.num_rows, dtype=np.bool_)
        for column in self._inputs:
            accepted &= ~self._refuses(column, columns[column.name])
        if not accepted.any():
            return Answers(accepted, np.zeros(0), None, None)
        table = self._table({name: cells[accepted] for name, cells in columns.items()})
        estimator = self._predictor.estimator
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            labels = None
            if classes := labels_of(estimator):
                labels = estimator.predict(table)
                if labels.ndim > 1:  # as from XGBoost's softmax of two classes
                    labels = labels.argmax(axis=1)
                labels = np.array(list(map(classes.index, labels.tolist())))
            return Answers(
                accepted, self._predictor.predict(table), labels, self._predictor.points(table)
            )

    def _refuses(self, column: Input, cells: Array) -> Flags:
        refused = np.zeros(len(cells), dtype=np.bool_)
        # The features that one encoder makes of a column share their tests.
        tests = {test for feature in self._features[column.name] for test in feature.refusals}
        with np.errstate(all="ignore"):
            for test in tests:
                refused |= test(cells)
        return refused

    def _usual(self, column: Input) -> Any:
        """A value that the source accepts in a column."""
        known = (c for f in self._features[column.name] for c in f.categories if c is not None)
        values = _cells(column, [*known, _UNSEEN[column.kind]])
        return values[self._refuses(column, values).argmin()]

    def _column(self, column: Input, rows: pa.Table) -> Array:
        if column.name not in rows.column_names:  # no result depends on it
            return _cells(column, [self._usual(column)] * rows.num_rows)
        cells = rows[column.name].to_pylist()
        return _cells(column, [np.nan if cell in (None, "") else cell for cell in cells])

    def _table(self, columns: dict[str, Array]) -> Any:
        for name, cells in columns.items():
            if any(None in feature.categories for feature in self._features[name]):
                columns[name] = np.where(is_missing(cells), np.array(None), cells)
        if not (self._is_named or self._declared):
            return np.column_stack(list(columns.values()))
        import pandas

        table = pandas.DataFrame({n: pandas.Series(c, dtype=c.dtype) for n, c in columns.items()})
        for name, declared in self._declared.items():
            codes = {category: code for code, category in enumerate(declared)}
            cells = columns[name].tolist()
            found = [-1 if cell != cell else codes.setdefault(cell, len(codes)) for cell in cells]
            unseen = list(codes)[len(declared) :]
            listed = pandas.Index([*declared, *unseen], dtype=object if unseen else None)
            table[name] = pandas.Categorical.from_codes(found, listed)
        return table if self._is_named else table.set_axis(range(len(columns)), axis=1)


def _cells(column: Input, values: Sequence[Any]) -> Array:
    return np.array(values, dtype=object if column.kind == "string" else np.float64)
