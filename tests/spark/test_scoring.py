"""Scoring data frames in real Spark."""

import pyarrow as pa
import pytest

from scorewright import NaiveBayesScore
from scorewright.verifier import generate_cases
from scorewright_runtime import InputError, Model
from scorewright_runtime.ir.program import Program, SequencePosition
from tests.backends.sql_cases import AWKWARD, CUTS, FLAG, LEVELS, assert_scores
from tests.conformance.checks import assert_same, run_model
from tests.conformance.programs import hard_programs, rows_for
from tests.samples import mixed_table

pytestmark = pytest.mark.slow


@pytest.fixture
def score(spark):
    from scorewright.spark import score

    return score


def assert_same_as_the_runtime(spark, score, model, program, rows):
    numbered = rows.append_column("row.`id`", pa.array(range(len(rows))))
    scored = score(model, spark.createDataFrame(numbered).repartition(2), keep=["row.`id`"])
    got = sorted(scored.toArrow().to_pylist(), key=lambda row: row["row.`id`"])
    columns = {name: [row[name] for row in got] for name in scored.columns[1:]}
    assert_same(columns, run_model(program, rows))


def test_the_hard_programs_agree(spark, score):
    for program in hard_programs()[:7]:
        assert_same_as_the_runtime(spark, score, Model(program), program, rows_for(program))


def test_awkward_names_and_levels_survive(spark, score):
    program = AWKWARD.program
    assert_same_as_the_runtime(spark, score, AWKWARD, program, generate_cases(program).table)


def test_an_estimator_will_do(spark, score):
    table, outcome = mixed_table()
    fitted = NaiveBayesScore().fit(table, outcome)
    assert_same_as_the_runtime(spark, score, fitted, fitted.model_.program, table.to_arrow())


@pytest.mark.parametrize(
    ("model", "column"),
    [
        (CUTS, "CAST(id / 10 AS FLOAT)"),
        (CUTS, "CAST(id * 0.57 AS DECIMAL(38, 18))"),
        (CUTS, "NULL"),
        (FLAG, "IF(id = 0, NULL, id > 4)"),
        (LEVELS, "CAST(IF(id > 4, 'a', 'A') AS STRING COLLATE UTF8_LCASE)"),
    ],
)
def test_column_types(spark, score, model, column):
    rows = spark.range(9).selectExpr(f"{column} AS x")
    assert_scores(model, score(model, rows, keep=["x"]).collect())


def test_a_sequence_needs_no_column_of_known_outcomes(spark, score):
    [target] = CUTS.program.targets
    position = SequencePosition("x", target.classes, target.decision, target.link)
    model = Model(Program.of(CUTS.program.inputs, CUTS.program.nodes, [position]))
    [row] = score(model, spark.range(1)).collect()
    assert row.asDict() == model.score_row({"x": None})


def test_no_row_and_no_column_are_needed(spark, score):
    assert score(CUTS, spark.range(0).toDF("x")).collect() == []
    constant = next(program for program in hard_programs() if not program.used_inputs)
    assert len(score(Model(constant), spark.range(5)).collect()) == 5


@pytest.mark.parametrize(
    ("columns", "keep", "complaint"),
    [
        (["id AS y"], [], "column 'x' is missing"),
        (["id AS x", "id AS x"], [], "column 'x' is repeated"),
        (["id AS x"], ["key"], "column 'key' is missing"),
        (["'1' AS x"], [], "has the type string, but the model needs numbers"),
        (["id AS x", "id AS Score"], ["Score"], "an output has that name"),
    ],
)
def test_bad_input_is_refused_before_any_job(spark, score, columns, keep, complaint):
    with pytest.raises(InputError, match=complaint):
        score(CUTS, spark.range(1).selectExpr(*columns), keep)
