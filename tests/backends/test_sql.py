"""What the SQL back end writes and refuses, and how the embedded engines verify it."""

import math
import re
import sqlite3
import struct
from contextlib import closing
from decimal import Decimal
from random import Random

import duckdb
import pytest

from scorewright import to_sql, verify
from scorewright.backends.sql.dialects import SYNTAX
from scorewright.verifier.engines.sql import DUCKDB, SQLITE
from scorewright_runtime import InputError, Model
from scorewright_runtime.ir.arithmetic import GRID_STEP
from scorewright_runtime.ir.nodes import Cut, Match
from tests.backends.sql_cases import (
    AWKWARD,
    CUTS,
    FLAG,
    LEVELS,
    assert_agrees,
    assert_scores,
    of_bins,
)
from tests.conformance.checks import assert_same, run_file, run_model
from tests.conformance.programs import NUMBERS, rows_for
from tests.verifier.typical import TYPICAL, additive, sequence

in_each_engine = pytest.mark.parametrize("engine", [DUCKDB, SQLITE], ids=lambda e: e.name)
SMALL = Model(additive(2, strings=1, bins=4))


@pytest.fixture
def verified(tmp_path):
    def run(query, model=SMALL):
        path = tmp_path / "model.sql"
        path.write_bytes(query.encode())
        return verify(model, path)

    return run


def only_run(verification):
    [file] = verification.files
    [run] = file.engines
    return run


@in_each_engine
def test_awkward_names_and_levels_survive(engine, tmp_path):
    assert_agrees(engine, AWKWARD, tmp_path, table='"it\'s ""a.b"""', keep=["select", "id $"])


@in_each_engine
@pytest.mark.parametrize("shape", TYPICAL)
def test_each_method_s_shape_agrees(engine, shape, tmp_path):
    assert_agrees(engine, Model(TYPICAL[shape]()), tmp_path)


@in_each_engine
@pytest.mark.parametrize("table", ["step_2", "source", "risk.loans", "main.rows"])
def test_a_table_may_have_any_name(engine, table, tmp_path):
    assert_agrees(engine, SMALL, tmp_path, table=table)


@in_each_engine
@pytest.mark.parametrize(("columns", "classes"), [(1100, 2), (1, 140)])
def test_many_columns_or_classes_agree(engine, columns, classes):
    program = additive(columns, classes=classes, bins=2)
    query, rows = to_sql(Model(program), engine.dialect), rows_for(program, 10)
    assert_same(run_file(engine, query, program, rows), run_model(program, rows))


def test_a_case_reads_like_the_table_of_bins():
    query = to_sql(of_bins(Cut("age", "age", (18.0, 21.5, 30.0, 65.0), (-999.0,))))
    assert """
      WHEN "age" = -999.0e0 THEN 6.0e0
      WHEN "age" < 18.0e0 THEN 1.0e0
      WHEN "age" < 21.5e0 THEN 2.0e0
""" in query  # fmt: skip


def test_sqlite_reads_every_literal_exactly():
    random = Random(0)
    drawn = [struct.unpack("d", random.randbytes(8))[0] for _ in range(20_000)]
    drawn += [round(random.gauss(0, 100), random.randint(0, 8)) for _ in range(20_000)]
    with closing(sqlite3.connect(":memory:")) as connection:
        for value in filter(math.isfinite, [*NUMBERS, *drawn]):
            [[read]] = connection.execute(f"SELECT {SYNTAX['sqlite'].real(value).sql('sqlite')}")
            assert repr(read) == repr(value)


@pytest.mark.parametrize(
    ("model", "kind", "cells"),
    [
        (CUTS, "FLOAT", [0.1, 0.7, math.nan, None]),
        (CUTS, "BIGINT", [0, 1, 16777216, 16777217, 2**63 - 1, None]),
        (CUTS, "DECIMAL(38, 18)", [Decimal("0.1"), Decimal("1.14"), Decimal("9.16499996"), None]),
        (FLAG, "BOOLEAN", [True, False, None]),
        (LEVELS, "VARCHAR COLLATE NOCASE.NOACCENT", ["a", "A", "á", "a ", " ", "", None]),
        (LEVELS, "ENUM ('a', 'z')", ["a", "z", None]),
    ],
)
def test_duckdb_column_types(model, kind, cells):
    with duckdb.connect(config={"default_collation": "nocase"}) as connection:
        connection.execute(f"CREATE TABLE rows (x {kind})")
        stored = [[str(cell) if isinstance(cell, float) else cell] for cell in cells]
        connection.executemany("INSERT INTO rows VALUES (?)", stored)
        assert_scores(model, connection.execute(to_sql(model, keep=["x"])).fetchall())


@pytest.mark.parametrize(
    ("model", "kind", "cells"),
    [
        (CUTS, "INTEGER", [0, 1, 16777216, 16777217, 2**63 - 1, None]),
        (FLAG, "BOOLEAN", [True, False, None]),
        (LEVELS, "TEXT COLLATE NOCASE", ["a", "A", "", None]),
        (LEVELS, "TEXT COLLATE RTRIM", ["a", "a ", " "]),
    ],
)
def test_sqlite_column_types(model, kind, cells):
    assert_scores(model, in_sqlite(to_sql(model, "sqlite", keep=["x"]), f"x {kind}", cells))


def test_sqlite_takes_no_text_for_zero():
    query = to_sql(CUTS, "sqlite")
    assert in_sqlite(query, "x TEXT", ["0.5", ""]) == in_sqlite(query, "x REAL", [0.5, None])
    with pytest.raises(sqlite3.OperationalError, match="column x holds text that is not a number"):
        in_sqlite(query, "x REAL", ["n/a"])
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sqlite(query, "other REAL", [1.0])


def in_sqlite(query, column, cells):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE rows ({column})")
        connection.executemany("INSERT INTO rows VALUES (?)", zip(cells))
        return connection.execute(query).fetchall()


def test_duckdb_does_not_copy_the_link_under_a_large_limit():
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE rows AS SELECT range::DOUBLE AS x FROM range(50000)")
        query = f"EXPLAIN (FORMAT json) SELECT * FROM (\n{to_sql(CUTS)}\n) LIMIT 20000"
        [(_, plan)] = connection.execute(query).fetchall()
    assert len(plan) < 30_000
    assert "rowid" not in plan


def test_sqlite_does_not_copy_the_link():
    plan = in_sqlite(f"EXPLAIN {to_sql(CUTS, 'sqlite')}", "x REAL", [])
    assert [opcode for _, opcode, *_ in plan].count("Multiply") == 10


@pytest.mark.parametrize(
    ("model", "options", "complaint"),
    [
        (SMALL, {"dialect": "oracle"}, "must be one of"),
        *((SMALL, {"table": name}, "not a table's name") for name in ("", "a.", '"a', "a.b.c.d")),
        (SMALL, {"dialect": "sqlite", "table": "a.b.c"}, "not a table's name"),
        (SMALL, {"keep": ["Score"]}, "cannot tell column 'Score' from 'score'"),
        (SMALL, {"keep": ["a\0"]}, "cannot be written safely"),
        (SMALL, {"dialect": "spark", "keep": ["${env:HOME}"]}, "cannot be written safely"),
        (SMALL, {"dialect": "postgresql", "keep": ["é" * 32]}, "to 63 bytes"),
        (of_bins(Cut("a", "x", ()), Cut("b", "X", ())), {}, "cannot tell column 'x' from 'X'"),
        (
            of_bins(Cut("a", "x" * 64, ()), Cut("b", "x" * 65, ())),
            {"dialect": "postgres"},
            "PostgreSQL cannot tell column",
        ),
        (Model(additive(1700, bins=2)), {"dialect": "postgres"}, "over 1,600 columns"),
        (Model(sequence(1, positions=40, bins=2)), {"dialect": "spark"}, "steps in a row"),
    ],
)
def test_what_cannot_be_said_is_refused(model, options, complaint):
    with pytest.raises(InputError, match=complaint):
        to_sql(model, **options)


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_the_least_tampering_is_caught(dialect, verified):
    query, real = to_sql(SMALL, dialect), SYNTAX[dialect].real
    cut, match, weights = (SMALL.program.nodes[position] for position in (0, 2, 3))
    assert isinstance(match, Match)
    edge, weight, level = cut.edges[1], weights.table[2], match.groups[0][0]
    changes = [(edge, math.nextafter(edge, end)) for end in (-math.inf, math.inf)]
    spelt = [
        [real(x).sql(dialect) for x in pair] for pair in (*changes, (weight, weight + GRID_STEP))
    ]
    assert verified(query).passed
    for old, new in (*spelt, (level, level.upper())):
        assert query.count(old) == 1
        assert only_run(verified(query.replace(old, new))).status == "differed"


@pytest.mark.parametrize("dialect", ["postgres", "spark"])
def test_a_file_without_an_engine_is_not_run(dialect, verified):
    verification = verified(to_sql(SMALL, dialect))
    assert only_run(verification).status == "not run"
    assert not verification.passed


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [(r"\A.*\n", "", "first line"), ('AS "score"', 'AS "other"', "no column 'score'")],
)
def test_a_damaged_file_fails(old, new, complaint, verified):
    run = only_run(verified(re.sub(old, new, to_sql(SMALL))))
    assert run.status == "failed"
    assert complaint in run.reason


@pytest.mark.parametrize(
    ("dialect", "statement", "complaint"),
    [
        ("duckdb", "SELECT * FROM read_text('{folder}/model.sql')", "disabled by configuration"),
        ("duckdb", "COPY (SELECT 1) TO '{folder}/new'", "one SELECT"),
        ("duckdb", "SELECT 1; SELECT 2", "one SELECT"),
        ("sqlite", "ATTACH '{folder}/new' AS new", "not authorized"),
        ("sqlite", "DROP TABLE rows", "not authorized"),
    ],
)
def test_a_file_can_only_read_its_rows(dialect, statement, complaint, verified, tmp_path):
    header = to_sql(SMALL, dialect).partition("\n")[0]
    run = only_run(verified(f"{header}\n{statement.format(folder=tmp_path)}"))
    assert run.status == "failed"
    assert complaint in run.reason
    assert [path.name for path in tmp_path.iterdir()] == ["model.sql"]
