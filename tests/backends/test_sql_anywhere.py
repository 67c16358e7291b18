"""Self-tests and connections in every database that we run, MariaDB, and the warehouses' SQL."""

import math
import sqlite3
import sys
from contextlib import closing

import duckdb
import jinja2
import pytest
import sqlglot
from hypothesis import given, settings
from msgspec.structs import replace

from scorewright import to_sql, verify
from scorewright.backends.sql.dialects import SYNTAX
from scorewright.verifier.engines.sql import DUCKDB, SQLITE, Connection
from scorewright_runtime import InputError, Model
from scorewright_runtime.ir.nodes import Cut, Match
from tests import servers
from tests.backends.sql_cases import (
    AWKWARD,
    CUTS,
    FLAG,
    LEVELS,
    assert_agrees,
    assert_scores,
    of_bins,
)
from tests.conformance.checks import assert_same, run_file, run_reference
from tests.conformance.programs import hard_programs, programs, rows_for

postgres, mariadb, spark = servers.postgres, servers.mariadb, servers.spark
slow = pytest.mark.slow

MIXED = of_bins(
    Cut("amount", "case", (0.0, 0.1, 1e300)),
    Match("job", "job", (("a",), ("A", "{{ 1 }}{#\\'é🙂"))),
)
WAREHOUSES = ("snowflake", "bigquery", "sqlserver")


@pytest.fixture(
    params=["duckdb", "sqlite", *(pytest.param(n, marks=slow) for n in ("postgres", "mariadb"))]
)
def connection(request):
    if request.param in ("duckdb", "sqlite"):
        with closing(
            {"duckdb": duckdb, "sqlite": sqlite3}[request.param].connect(":memory:")
        ) as own:
            yield own
    else:
        yield request.getfixturevalue(request.param)


def fetch(connection, query):
    cursor = connection.cursor()
    cursor.execute(query)
    return list(cursor.fetchall())


def assert_finds_a_changed_weight(dialect, rows_of):
    query, real = to_sql(MIXED, dialect, self_test=True), SYNTAX[dialect].real
    assert rows_of(query) == []
    weight, changed = (
        f"THEN {real(x).sql(SYNTAX[dialect].generator)}" for x in (2.0, 2 + 2.0**-32)
    )
    assert rows_of(query.replace(weight, changed, 1))


def test_the_self_test_finds_a_changed_weight(connection):
    assert_finds_a_changed_weight(Connection(connection).dialect, lambda q: fetch(connection, q))


@slow
def test_the_self_test_finds_a_changed_weight_in_spark(spark):
    assert_finds_a_changed_weight("spark", lambda query: spark.sql(query).collect())


def test_a_connection_is_verified(connection):
    found = verify(MIXED, connection=connection, data={"case": [0.05, None], "job": ["A", "b"]})
    assert found.passed, found
    assert found.files[0].engines[0].data_rows == 2


def test_a_connection_gets_no_edited_file(tmp_path):
    path, sent = tmp_path / "model.sql", []
    path.write_text(to_sql(MIXED, "sqlite") + "-- edited\n", encoding="utf-8")
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.set_trace_callback(sent.append)
        assert not verify(MIXED, path, connection=connection).passed
    assert sent == []


@pytest.mark.parametrize("engine", [DUCKDB, SQLITE], ids=lambda engine: engine.name)
@pytest.mark.parametrize("options", [{"view": "all scores"}, {"dbt": True}], ids=str)
def test_views_and_dbt_models_are_verified(engine, options, tmp_path):
    assert_agrees(engine, MIXED, tmp_path, table="it's", **options)


def test_a_view_scores_its_table():
    with duckdb.connect() as database:
        database.execute("CREATE TABLE rows AS SELECT 0.7::DOUBLE AS x")
        database.execute(to_sql(CUTS, keep=["x"], view="main.scores"))
        assert_scores(CUTS, database.execute("FROM scores").fetchall())


def test_jinja_makes_the_plain_query_of_a_dbt_model():
    rendered = jinja2.Template(to_sql(MIXED, table="it's", dbt=True)).render(ref='"{}"'.format)
    assert rendered.splitlines()[1:] == to_sql(MIXED, table="it's").splitlines()[1:]


@pytest.mark.parametrize("dialect", WAREHOUSES)
@pytest.mark.parametrize("options", [{}, {"self_test": True}, {"view": "scores"}], ids=str)
def test_the_warehouses_sql_parses(dialect, options):
    """No test runs these, but a parser for each takes the text for one statement."""
    [statement] = sqlglot.parse(to_sql(MIXED, dialect, **options), SYNTAX[dialect].generator)
    assert isinstance(statement, sqlglot.exp.Create if "view" in options else sqlglot.exp.Select)


@pytest.mark.parametrize(
    ("dialect", "model", "complaint"),
    [
        ("sqlserver", of_bins(Cut("bin", "x", (5e-324,))), "no number as near to 0"),
        ("bigquery", of_bins(Cut("bin", "a.b", (1.0,))), "'a.b' cannot be written"),
        ("mysql", of_bins(Cut("bin", "x", (1.0,)), classes=("a", "b ")), "'probability_b '"),
        ("snowflake", of_bins(Cut("a", "x", (1.0,)), Cut("b", "X", (1.0,))), "cannot tell"),
    ],
)
def test_what_a_database_cannot_hold_is_refused(dialect, model, complaint):
    with pytest.raises(InputError, match=complaint):
        to_sql(model, dialect)


def assert_conforms(connection, program):
    # It refuses some of the outputs' names.
    outputs = (replace(out, name=f"output {n}") for n, out in enumerate(program.outputs))
    program, engine = replace(program, outputs=tuple(outputs)), Connection(connection)
    rows, query = rows_for(program), to_sql(Model(program), engine.dialect)
    assert_same(run_file(engine, query, program, rows), run_reference(program, rows))


@slow
def test_the_hard_programs_conform_in_mariadb(mariadb):
    for program in (AWKWARD.program, *hard_programs()):
        assert_conforms(mariadb, program)


@slow
@settings(max_examples=15)
@given(program=programs())
def test_random_programs_conform_in_mariadb(mariadb, program):
    assert_conforms(mariadb, program)


def scores_of_a_table(connection, model, kind, cells):
    fetch(connection, "DROP TABLE IF EXISTS t")
    fetch(connection, f"CREATE TABLE t (id int, x {kind})")
    connection.cursor().executemany("INSERT INTO t VALUES (%s, %s)", list(enumerate(cells)))
    fetch(connection, "DROP VIEW IF EXISTS v")
    fetch(connection, to_sql(model, Connection(connection).dialect, "t", keep=["id"], view="v"))
    return [row[1:] for row in fetch(connection, "SELECT * FROM v ORDER BY id")]


@slow
@pytest.mark.parametrize(
    ("model", "kind", "cells", "values"),
    [
        (CUTS, "double", [0.1, math.nextafter(0.1, 0), sys.float_info.max, None], None),
        (CUTS, "float", [0.7, None], [0.699999988079071, None]),
        (CUTS, "bigint", [0, 16777216, 16777217, 2**63 - 1], None),
        (CUTS, "decimal(30, 18)", ["0.1", "1.14", "9.16499996"], [0.1, 1.14, 9.16499996]),
        (CUTS, "varchar(9)", ["0.7", " 1e1", "", None], [0.7, 10.0, None, None]),
        (FLAG, "boolean", [True, False, None], None),
        (LEVELS, "text", ["a", "A", "á", "a ", " ", "", None], None),
        (LEVELS, "varchar(2) CHARACTER SET latin1", ["a", "A", "á", "b"], None),
        (LEVELS, "char(4) CHARACTER SET utf16", ["a", "A", "b"], None),
    ],
)
def test_mariadb_column_types(mariadb, model, kind, cells, values):
    scored = scores_of_a_table(mariadb, model, kind, cells)
    assert_scores(model, [(x, *row) for x, row in zip(values or cells, scored, strict=True)])


@slow
def test_mariadb_refuses_text_that_is_no_number(mariadb):
    with pytest.raises(mariadb.OperationalError, match=r"out of range.*`x`"):
        scores_of_a_table(mariadb, CUTS, "text", ["1", "12 kg"])
