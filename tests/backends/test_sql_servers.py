"""The SQL back end in a real PostgreSQL server and in real Spark."""

import pytest
from hypothesis import given, settings

from scorewright import to_sql
from scorewright.verifier import generate_cases
from scorewright_runtime import Model
from tests import servers
from tests.backends.sql_cases import AWKWARD, CUTS, FLAG, LEVELS, assert_agrees, assert_scores
from tests.conformance.checks import assert_same, run_file, run_model, run_reference
from tests.conformance.programs import hard_programs, programs, rows_for
from tests.verifier.typical import TYPICAL, additive

pytestmark = pytest.mark.slow
postgres, spark = servers.postgres, servers.spark

FLOATS = ["0.1", "0.7", "'NaN'", "'Infinity'", "'-Infinity'", "NULL"]
INTEGERS = ["0", "1", "16777216", "16777217", "9223372036854775807", "NULL"]
DECIMALS = ["0.1", "1.14", "9.16499996", "NULL"]
FLAGS = ["TRUE", "FALSE", "NULL"]
TEXTS = ["'a'", "'A'", "'a '", "'B'", "' '", "''", "NULL"]


@pytest.fixture(scope="module", params=["postgres", "spark"])
def engine(request):
    make = {"postgres": servers.postgres_engine, "spark": servers.spark_engine}[request.param]
    return make(request.getfixturevalue(request.param))


def assert_conforms(engine, program):
    rows, query = rows_for(program), to_sql(Model(program), engine.dialect)
    assert_same(run_file(engine, query, program, rows), run_reference(program, rows))


def test_the_hard_programs_conform(engine):
    for program in hard_programs():
        assert_conforms(engine, program)


@settings(max_examples=10)
@given(program=programs())
def test_random_programs_conform(engine, program):
    assert_conforms(engine, program)


def test_awkward_names_and_levels_survive(engine):
    program, rows = AWKWARD.program, generate_cases(AWKWARD.program).table
    query = to_sql(AWKWARD, engine.dialect, "it's `a`", keep=["select", "id $"])
    assert_same(run_file(engine, query, program, rows), run_model(program, rows))


@pytest.mark.parametrize("shape", TYPICAL)
def test_postgres_verifies_each_method_s_shape(postgres, shape, tmp_path):
    engine = servers.postgres_engine(postgres)
    assert_agrees(engine, Model(TYPICAL[shape]()), tmp_path, table="Risk.step_1")


def test_postgres_takes_many_columns(postgres):
    assert_conforms(servers.postgres_engine(postgres), additive(500, classes=3, bins=2))


@pytest.mark.parametrize(
    ("model", "kind", "cells"),
    [
        (CUTS, "real", FLOATS),
        (CUTS, "bigint", INTEGERS),
        (CUTS, "numeric", [*DECIMALS, "'NaN'"]),
        (FLAG, "boolean", FLAGS),
        (FLAG, "real", FLOATS),
        (FLAG, "float8", ["0.5", "0.49999999999999994", *FLOATS]),
        (LEVELS, "text COLLATE caseless", TEXTS),
    ],
)
def test_postgres_column_types(postgres, model, kind, cells):
    with postgres.transaction(force_rollback=True), postgres.cursor(binary=True) as cursor:
        cursor.execute(
            "CREATE COLLATION caseless"
            " (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
        cursor.execute(f"CREATE TABLE rows (x {kind})")
        cursor.execute(f"INSERT INTO rows VALUES ({'), ('.join(cells)})")
        assert_scores(model, cursor.execute(to_sql(model, "postgres", keep=["x"])).fetchall())


def test_postgres_does_not_copy_the_link(postgres):
    with postgres.transaction(force_rollback=True):
        postgres.execute("CREATE TABLE rows (x float8)")
        filtered = f"SELECT * FROM ({to_sql(CUTS, 'postgres')}) AS s WHERE probability_yes > 0.5"
        assert str(postgres.execute(f"EXPLAIN VERBOSE {filtered}").fetchall()).count("0.9375") == 1


@pytest.mark.parametrize(
    ("model", "kind", "cells"),
    [
        (CUTS, "FLOAT", FLOATS),
        (CUTS, "BIGINT", INTEGERS),
        (CUTS, "DECIMAL(38, 18)", DECIMALS),
        (FLAG, "BOOLEAN", FLAGS),
        (LEVELS, "STRING COLLATE UTF8_LCASE_RTRIM", TEXTS),
    ],
)
def test_spark_column_types(spark, model, kind, cells):
    listed = ", ".join(f"CAST({cell} AS {kind})" for cell in cells)
    spark.sql(f"SELECT explode(array({listed})) AS x").createOrReplaceTempView("rows")
    assert_scores(model, spark.sql(to_sql(model, "spark", keep=["x"])).collect())


def test_spark_does_not_copy_the_link_into_a_filter(spark, capsys):
    spark.range(3).toDF("x").createOrReplaceTempView("rows")
    spark.sql(to_sql(CUTS, "spark")).where("probability_yes > 0.5").explain()
    assert capsys.readouterr().out.count("0.9375") == 1
