"""The SQL back end: a comment that names the query's origin, and one SELECT. See specs/sql.md."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from scorewright.backends.provenance import VERSION, Provenance
from scorewright.backends.sql.dialects import SYNTAX, Dialect, Syntax
from scorewright.backends.sql.expressions import Expression, cast
from scorewright.backends.sql.layers import Layers
from scorewright.backends.sql.lowering import Lowering
from scorewright_runtime import InputError, Model
from scorewright_runtime.ir.nodes import is_portable
from scorewright_runtime.ir.program import LabelOutput, Program

_PREFIX = "-- scorewright "


class Header(msgspec.Struct, frozen=True):
    """A query's options and origin. `table` holds the parts of the table's name."""

    dialect: str
    table: tuple[str, ...]
    keep: tuple[str, ...]
    model_sha256: str = ""
    version: str = ""

    def line(self) -> str:
        # ASCII JSON holds no line break. Spark would fill in ${...} even in a comment.
        return _PREFIX + json.dumps(msgspec.to_builtins(self)).replace("$", r"\u0024")


def read_header(query: str) -> Header:
    first_line = query.partition("\n")[0]
    try:
        return msgspec.json.decode(first_line.removeprefix(_PREFIX), type=Header)
    except msgspec.DecodeError:
        raise InputError(
            f"the first line must be the comment `{_PREFIX}{{...}}` that export wrote"
        ) from None


_QUOTED_OR_THEN = re.compile(r"""('(?:[^'\\]|\\.)*'|"[^"]*"|`[^`]*`)|\n +(?=THEN )""")


def export_sql(
    model: Model, *, dialect: Dialect = "duckdb", table: str = "rows", keep: Sequence[str] = ()
) -> str:
    """Write one SELECT that gives the `keep` columns and the model's outputs for each row.

    Dots divide `table` into catalog, schema and name, except within double quotes.
    A name or a size that the engine cannot take raises `InputError`.
    """
    known_as = {"postgresql": "postgres"}.get(dialect, dialect)
    if known_as not in SYNTAX:
        choices = ", ".join(map(repr, SYNTAX))
        raise InputError(f"the SQL dialect must be one of {choices}, not {dialect!r}")
    syntax, program = SYNTAX[known_as], model.program
    kept = (keep,) if isinstance(keep, str) else tuple(dict.fromkeys(keep))
    header = Header(known_as, _table_parts(table, syntax), kept, model.sha256, VERSION)
    _check_names(program, header, syntax)
    layers = Layers(syntax)
    outputs = dict(_outputs(program, layers, syntax))
    query = layers.select(header.table, kept, outputs).sql(known_as, pretty=True, copy=False)
    # With each THEN on the line of its WHEN, a CASE reads like a table of bins.
    query = _QUOTED_OR_THEN.sub(lambda found: found[1] or " ", query)
    return f"{header.line()}\n{query}\n"


def export(model: Model, **options: Any) -> bytes:
    return export_sql(model, **options).encode()


def read_provenance(contents: bytes) -> Provenance:
    header = read_header(contents.decode("utf-8-sig"))
    table = ".".join('"' + part.replace('"', '""') + '"' for part in header.table)
    options = {"dialect": header.dialect, "table": table, "keep": header.keep}
    return Provenance(header.model_sha256, header.version, options)


def _outputs(program: Program, layers: Layers, syntax: Syntax) -> Iterator[tuple[str, Expression]]:
    expressions = Lowering(program, layers, syntax).output_expressions(program.outputs)
    for output, expression in zip(program.outputs, expressions, strict=True):
        is_integer = isinstance(output, LabelOutput) and type(output.labels[0]) is int
        yield output.name, cast(expression, "BIGINT") if is_integer else expression


def _table_parts(table: str, syntax: Syntax) -> tuple[str, ...]:
    try:
        [parts] = csv.reader([table], delimiter=".", strict=True)
    except csv.Error:
        parts = []
    if not (0 < len(parts) <= syntax.max_name_parts and all(parts)):
        raise InputError(f"{table!r} is not a table's name in {syntax.title}, as schema.table is")
    return tuple(parts)


def _check_names(program: Program, header: Header, syntax: Syntax) -> None:
    used = [column.name for column in program.used_inputs]
    returned = [*header.keep, *(output.name for output in program.outputs)]
    for name in (*header.table, *used, *returned):
        if not is_portable(name) or syntax.unsafe_in_a_name.search(name):
            raise InputError(f"the name {name!r} cannot be written safely for {syntax.title}")
    for name in returned:
        if len(name.encode()) > syntax.max_name_bytes:
            raise InputError(
                f"{syntax.title} would cut the name of column {name!r} "
                f"to {syntax.max_name_bytes} bytes"
            )
    unused = set(program.input_names).difference(used)
    for names, others in ((used, sorted(unused)), (returned, [])):
        seen = {syntax.folded(name): name for name in others}
        for name in names:
            if twin := seen.get(syntax.folded(name)):
                raise InputError(f"{syntax.title} cannot tell column {twin!r} from {name!r}")
            seen[syntax.folded(name)] = name
