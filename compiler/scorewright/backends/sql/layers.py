"""Arranges named expressions as a chain of CTEs, since a SELECT cannot read its own columns."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from sqlglot import exp

from scorewright.backends.sql.dialects import Syntax
from scorewright.backends.sql.expressions import Expression, identifier, table
from scorewright_runtime.ir.nodes import Namespace

_SOURCE = "source"


class Layers:
    """A column is computed in the first layer that can, and carried to the last that reads it."""

    def __init__(self, syntax: Syntax) -> None:
        self._syntax = syntax
        self._layers: list[dict[str, Expression]] = []
        self._defined_in: dict[str, int] = {}
        self._last_read_in: dict[str, int] = {}
        self._copies: Counter[str] = Counter()

    def define(self, role: str, expression: Expression) -> str:
        """Add a column, and return its name. That is plain enough for any engine, and free."""
        stem = "_".join(re.findall("[a-z0-9]+", role.lower()))[:48].rstrip("_") or "column"
        self._copies[stem] += 1
        name = stem if self._copies[stem] == 1 else f"{stem}__{self._copies[stem]}"
        read = list(_columns_in(expression))
        layer = max((self._defined_in[column] + 1 for column in read), default=0)
        if layer >= self._syntax.max_layers:
            raise self._syntax.too_large(f"over {self._syntax.max_layers} steps in a row")
        if layer == len(self._layers):
            self._layers.append({})
        self._layers[layer][name] = expression
        self._defined_in[name] = layer
        for column in read:
            self._last_read_in[column] = max(layer, self._last_read_in.get(column, 0))
        return name

    def select(
        self, source: Sequence[str], keep: Sequence[str], outputs: Mapping[str, Expression]
    ) -> exp.Select:
        """The query that gives `keep` and `outputs` for each row of the table named `source`."""
        kept = {name: reference(self.define(f"kept {name}", source_column(name))) for name in keep}
        for expression in (*kept.values(), *outputs.values()):
            self._last_read_in.update(dict.fromkeys(_columns_in(expression), len(self._layers)))
        self._check_width(len(kept) + len(outputs))
        query = self._syntax.result(_aliased(kept), _aliased(outputs))
        names = Namespace(source)
        previous = table(source)
        previous.set("alias", exp.TableAlias(this=identifier(_SOURCE)))
        carried: list[str] = []
        for step, columns in enumerate(self._layers, 1):
            carried = [name for name in carried if self._last_read_in.get(name, 0) >= step]
            self._check_width(len(carried) + len(columns))
            layer = self._syntax.layer([*map(reference, carried)], _aliased(columns), step)
            name = names.claim(f"step_{step}")
            alias = exp.TableAlias(this=identifier(name))
            query.with_(alias, layer.from_(previous, copy=False), copy=False)
            previous = table([name])
            carried += columns
        return query.from_(previous, copy=False)

    def _check_width(self, columns: int) -> None:
        if columns > self._syntax.max_columns:
            raise self._syntax.too_large(f"over {self._syntax.max_columns:,} columns in one SELECT")


def reference(name: str) -> exp.Column:
    """A column that `Layers.define` has named."""
    return exp.Column(this=identifier(name))


def source_column(name: str) -> exp.Column:
    """A column of the user's table. Unqualified, SQLite would take an absent one for a string."""
    return exp.Column(this=identifier(name), table=identifier(_SOURCE))


def _aliased(columns: Mapping[str, Expression]) -> list[Expression]:
    return [exp.Alias(this=value, alias=identifier(name)) for name, value in columns.items()]


def _columns_in(expression: Expression) -> Iterator[str]:
    return (column.name for column in expression.find_all(exp.Column) if not column.table)
