"""The SQL back end: a comment that names the query's origin, and one SELECT. See specs/sql.md."""

import csv
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from sqlglot import exp

from scorewright.backends.columns import type_of
from scorewright.backends.provenance import VERSION, Provenance
from scorewright.backends.sql.cases import Cases, differing_rows
from scorewright.backends.sql.dialects import SYNTAX, Dialect, Syntax
from scorewright.backends.sql.expressions import Expression, cast
from scorewright.backends.sql.expressions import table as table_named
from scorewright.backends.sql.layers import Layers
from scorewright.backends.sql.lowering import Lowering
from scorewright_runtime import InputError, Model
from scorewright_runtime.ir.nodes import is_portable
from scorewright_runtime.ir.program import Program

if TYPE_CHECKING:
    import pyarrow as pa

_PREFIX = "-- scorewright "
_OTHER_NAMES = {"postgresql": "postgres", "databricks": "spark", "mssql": "sqlserver"}
_SOURCE = "\0"  # stands for the table that is read, and is in no name or text
_JINJA_BRACE = "{{ '{' }}"
_QUOTED_OR_THEN = re.compile(r"""('(?:[^'\\]|\\.)*'|"[^"]*"|`[^`]*`)|\n +(?=THEN )""")


class Header(msgspec.Struct, frozen=True, omit_defaults=True):
    """A query's options and origin. `table` and `view` hold the parts of a name."""

    dialect: str
    table: tuple[str, ...]
    keep: tuple[str, ...]
    model_sha256: str = ""
    version: str = ""
    view: tuple[str, ...] = ()
    dbt: bool = False
    self_test: bool = False
    percentages_as_fractions: tuple[str, ...] = ()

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


def export_sql(
    model: Model,
    *,
    dialect: Dialect = "duckdb",
    table: str = "rows",
    keep: Sequence[str] = (),
    view: str = "",
    dbt: bool = False,
) -> str:
    """Write one SELECT that gives the `keep` columns and the model's outputs for each row.

    Dots divide `table` into catalog, schema and name, except within double quotes. With `view`,
    the statement creates that view. With `dbt`, it is a dbt model, and `table` goes in `ref()`.
    A name or a size that the engine cannot take raises `InputError`.
    """
    known_as, syntax = _syntax_of(dialect)
    kept = (keep,) if isinstance(keep, str) else tuple(dict.fromkeys(keep))
    view_parts = _table_parts(view, syntax) if view else ()
    parts = _table_parts(table, syntax)
    if dbt and (view or len(parts) > 2):
        raise InputError("a dbt model reads a model or package.model, and dbt makes its view")
    header = Header(known_as, parts, kept, model.sha256, VERSION, view_parts, bool(dbt))
    header = msgspec.structs.replace(header, percentages_as_fractions=model.program.percentages)
    query = _spelt(_select(model.program, header), syntax)
    text = f"{header.line()}\n{_creation(header)}{query}\n"
    if dbt:
        text = re.sub(r"\{(?=[{%#])", _JINJA_BRACE, text)
    return _reading(_ref(header) if dbt else _spelt(table_named(parts), syntax), text, syntax)


def export_self_test(model: Model, cases: "pa.Table", dialect: str) -> str:
    """Write one SELECT that scores the test `cases`, and gives the rows that are not right."""
    dialect, syntax = _syntax_of(dialect)
    rows = Cases(model.program, cases, syntax)
    expected = rows.add_expected(model)
    header = Header(dialect, ("cases",), rows.added, model.sha256, VERSION, self_test=True)
    query = differing_rows(_select(model.program, header), rows.added[0], expected, syntax)
    text = (
        f"{header.line()}\n-- No row comes back if all {cases.num_rows:,} test cases are right.\n"
    )
    return _reading(rows.table(slice(None)), f"{text}{_spelt(query, syntax)}\n", syntax)


def queries_over(program: Program, table: "pa.Table", dialect: str) -> Iterator[str]:
    """Queries that hold some rows and read no table. Each gives `case`, from 0, and the outputs."""
    dialect, syntax = _syntax_of(dialect)
    rows = Cases(program, table, syntax)
    query = _spelt(_select(program, Header(dialect, ("cases",), rows.added)), syntax)
    return (_reading(rows.table(part), query, syntax) for part in rows.parts())


def plain_query(text: str) -> str:
    """The SELECT of a file that may be a view or a dbt model, as its database would get it."""
    header = read_header(text)
    if header.self_test:
        raise InputError("it is a self-test: run it in the database, where it must give no row")
    if header.dbt:
        source = _spelt(table_named(header.table), _syntax_of(header.dialect)[1])
        spelt = {_JINJA_BRACE: "{", _ref(header): source}
        return re.sub("|".join(map(re.escape, spelt)), lambda found: spelt[found[0]], text)
    return text.replace("\n" + _creation(header).rstrip("\n"), "\n", 1)


def export(model: Model, **options: Any) -> bytes:
    return export_sql(model, **options).encode()


def read_provenance(contents: bytes) -> Provenance:
    header = read_header(contents.decode("utf-8-sig"))
    table, view = (
        ".".join('"' + part.replace('"', '""') + '"' for part in parts)
        for parts in (header.table, header.view)
    )
    options = {"dialect": header.dialect, "table": table, "keep": header.keep}
    return Provenance(
        header.model_sha256, header.version, options | {"view": view, "dbt": header.dbt}
    )


def _syntax_of(dialect: str) -> tuple[str, Syntax]:
    """The usual name of a dialect, and its syntax."""
    known_as = _OTHER_NAMES.get(dialect, dialect)
    if known_as not in SYNTAX:
        choices = ", ".join(map(repr, SYNTAX))
        raise InputError(f"the SQL dialect must be one of {choices}, not {dialect!r}")
    return known_as, SYNTAX[known_as]


def _select(program: Program, header: Header) -> exp.Select:
    """The query, with a placeholder for its table that `_reading` fills."""
    syntax = SYNTAX[header.dialect]
    _check_names(program, header, syntax)
    layers = Layers(syntax)
    query = layers.select(header.table, header.keep, dict(_outputs(program, layers, syntax)))
    if (limit := syntax.max_case_depth) < math.inf and any(
        _depth(case) > limit for case in query.find_all(exp.Case)
    ):
        raise syntax.too_large(f"over {limit} CASEs within each other")
    source = next(table for table in query.find_all(exp.Table) if table.alias)
    source.replace(exp.Table(this=exp.var(_SOURCE), alias=source.args["alias"]))
    return query


def _depth(case: exp.Case) -> int:
    outer = case.find_ancestor(exp.Case)
    return 1 + _depth(outer) if outer else 1


def _spelt(expression: Expression, syntax: Syntax) -> str:
    for name in expression.find_all(exp.Identifier):
        name.set("this", syntax.stored(name.name))
    text = expression.sql(syntax.generator, pretty=True, copy=False)
    # With each THEN on the line of its WHEN, a CASE reads like a table of bins.
    return _QUOTED_OR_THEN.sub(lambda found: found[1] or " ", text)


def _reading(source: str, query: str, syntax: Syntax) -> str:
    """The query with `source` as the table that it reads."""
    query = query.replace(_SOURCE, source)
    if len(query) > syntax.max_query_length:
        raise InputError(
            f"the query has {len(query):,} characters, "
            f"and {syntax.title} takes {syntax.max_query_length:,}"
        )
    return query


def _creation(header: Header) -> str:
    if not header.view:
        return ""
    return f"CREATE VIEW {_spelt(table_named(header.view), _syntax_of(header.dialect)[1])} AS\n"


def _ref(header: Header) -> str:
    return "{{ ref(" + ", ".join(map(ascii, header.table)) + ") }}"


def _outputs(program: Program, layers: Layers, syntax: Syntax) -> Iterator[tuple[str, Expression]]:
    expressions = Lowering(program, layers, syntax).output_expressions(program.outputs)
    for output, expression in zip(program.outputs, expressions, strict=True):
        yield output.name, cast(expression, "BIGINT") if type_of(output) is int else expression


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
    for name in (*header.table, *header.view, *used, *returned):
        is_altered = syntax.unsafe_in_a_result.search(name) and name in returned
        if not is_portable(name) or syntax.unsafe_in_a_name.search(name) or is_altered:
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
