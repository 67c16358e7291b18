"""Arranges named expressions as a chain of CTEs, since a SELECT cannot read its own columns."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from sqlglot import exp

from scorewright.backends.sql.dialects import Syntax
from scorewright.backends.sql.trees import Expression, identifier, table
from scorewright_runtime import InputError
from scorewright_runtime.names import Namespace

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
        if layer >= self._syntax.most_layers:
            raise self._too_large(f"over {self._syntax.most_layers} steps in a row")
        if layer == len(self._layers):
            self._layers.append({})
        self._layers[layer][name] = expression
        self._defined_in[name] = layer
        for column in read:
            self._last_read_in[column] = max(layer, self._last_read_in.get(column, 0))
        return name

    def select(self, outputs: Mapping[str, Expression], source: Sequence[str]) -> exp.Select:
        """The query that gives `outputs` for each row of the table whose name is `source`."""
        for expression in outputs.values():
            self._last_read_in.update(dict.fromkeys(_columns_in(expression), len(self._layers)))
        query = self._projection([], outputs)
        names = Namespace(source)
        previous = table(source)
        previous.set("alias", exp.TableAlias(this=identifier(_SOURCE)))
        carried: list[str] = []
        for number, columns in enumerate(self._layers):
            carried = [name for name in carried if self._last_read_in.get(name, 0) > number]
            layer = self._projection(carried, columns).from_(previous, copy=False)
            self._syntax.fence(layer)
            name = names.claim(f"step_{number + 1}")
            query.with_(exp.TableAlias(this=identifier(name)), layer, copy=False)
            previous = table([name])
            carried += columns
        return query.from_(previous, copy=False)

    def _projection(self, carried: list[str], new: Mapping[str, Expression]) -> exp.Select:
        if len(carried) + len(new) > self._syntax.most_columns:
            raise self._too_large(f"over {self._syntax.most_columns:,} columns in one SELECT")
        named = (exp.Alias(this=value, alias=identifier(name)) for name, value in new.items())
        return exp.Select(expressions=[*map(reference, carried), *named])

    def _too_large(self, need: str) -> InputError:
        return InputError(f"the model is too large for {self._syntax.title}: it needs {need}")


def reference(name: str) -> exp.Column:
    """A column that `Layers.define` has named."""
    return exp.Column(this=identifier(name))


def source_column(name: str) -> exp.Column:
    """A column of the user's table. Unqualified, SQLite would take an absent one for a string."""
    return exp.Column(this=identifier(name), table=identifier(_SOURCE))


def _columns_in(expression: Expression) -> Iterator[str]:
    return (column.name for column in expression.find_all(exp.Column) if not column.table)
