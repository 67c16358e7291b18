import json
import math
import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from msgspec.structs import replace

from scorewright.backends.onnx import export_onnx
from scorewright.backends.onnx.blocks import BLOCK_ROWS
from scorewright.verifier import verify_files
from scorewright.verifier.engines.onnx import OnnxRuntime
from scorewright_runtime import InputError, Model
from scorewright_runtime.ir.links import Logistic
from scorewright_runtime.ir.nodes import Band, Condition, Cut, FirstMatch, Lookup, Match, Rank, Sum
from scorewright_runtime.ir.program import (
    Classification,
    Input,
    LabelOutput,
    Program,
    ValueOutput,
)
from tests.conformance.checks import as_lists, assert_same
from tests.conformance.programs import programs, rows_for
from tests.support import ROOT
from tests.verifier.typical import (
    FORMS,
    TYPICAL,
    Draft,
    additive,
    decision_list,
    graphs_of,
    nodes_of,
    resampling,
    sequence,
    write_onnx,
)


def run(exported, inputs):
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    return dict(zip(names(exported.graph.output), session.run(None, inputs), strict=True))


def names(values):
    return [value.name for value in values]


def assert_exact(program, folder):
    model = Model(program)
    paths = [write_onnx(model, folder / f"{name}.onnx", **form) for name, form in FORMS.items()]
    for path in paths:
        onnx.checker.check_model(path, full_check=True)
    verification = verify_files(model, paths)
    assert verification.passed, verification


@pytest.mark.parametrize("shape", TYPICAL)
def test_typical_programs_are_exact_in_every_form(shape, tmp_path):
    assert_exact(TYPICAL[shape](), tmp_path)


@settings(max_examples=60)
@given(program=programs())
def test_random_programs_agree_on_many_rows_one_and_none(tmp_path_factory, program):
    model, table = Model(program), rows_for(program)
    for inputs in ("columns", "matrix"):
        path = write_onnx(model, tmp_path_factory.getbasetemp() / "any.onnx", inputs=inputs)
        onnx.checker.check_model(path, full_check=True)
        runner = OnnxRuntime(optimised=True).load(path, program)
        for rows in (table, table.slice(1, 1), table.slice(0, 0)):
            assert_same(as_lists(runner(rows)), as_lists(model.score(rows)))


@pytest.mark.parametrize("bins", [1, 2, 3, 4, 5, 8, 9, 64, 65, 300])
def test_search_is_exact_at_every_depth(bins, tmp_path):
    draft = Draft(2, bins=bins)
    short = draft.add(Cut, "x0", (0.1, 16777216.5), (-999.0,))
    assert_exact(draft.program(draft.target([draft.total([*draft.bins, short])])), tmp_path)


@pytest.mark.parametrize("rules", [0, 1, 2, 3, 7, 8, 101])
def test_each_rule_of_a_list_gets_its_number(rules, tmp_path):
    draft = Draft(1, bins=rules + 1)
    rule = draft.add(FirstMatch, tuple((Condition("n0", (code + 1,)),) for code in range(rules)))
    assert_exact(draft.program(draft.target([draft.lookup(rule)])), tmp_path)


def test_ranks_put_the_earlier_of_equal_values_first(tmp_path):
    draft = Draft(6, bins=2)
    values = tuple(draft.add(Lookup, (key,), (0.0, 0.0, 1.0)) for key in draft.bins)
    extras = tuple(
        LabelOutput(f"r{n}", draft.add(Rank, values, n), tuple("abcdef")) for n in range(6)
    )
    assert_exact(draft.program(draft.target([draft.add(Sum, values)]), extras=extras), tmp_path)


def test_matrix_of_strings_with_too_many_levels_for_one_vocabulary():
    model = Model(additive(0, strings=40, bins=200))
    rows = np.array([[f"s{c} level {r}" for c in range(40)] for r in range(202)], dtype=object)
    exported = export_onnx(model, inputs="matrix")
    assert sum(node.op_type == "LabelEncoder" for node in nodes_of(exported)) == 40
    assert run(exported, {"strings": rows})["score"].tolist() == model.score(rows)["score"].tolist()


@pytest.mark.parametrize("inputs", ["columns", "matrix"])
def test_node_count_does_not_grow_with_the_columns(inputs):
    def nodes(program):
        found = nodes_of(export_onnx(Model(program), inputs=inputs))
        return sum(node.op_type != "Slice" for node in found)  # a block's, one for each input

    assert nodes(additive(500)) == nodes(additive(150)) >= nodes(additive(5))
    assert nodes(sequence(200)) == nodes(sequence(150))
    assert nodes(resampling(24, bags=30)) == nodes(resampling(24, bags=5))


@pytest.mark.parametrize("rows", [0, 1, BLOCK_ROWS, BLOCK_ROWS + 1, 3 * BLOCK_ROWS - 1])
@pytest.mark.parametrize("inputs", ["columns", "matrix"])
def test_a_graph_in_blocks_returns_each_row_once(inputs, rows, tmp_path):
    model = Model(resampling(64, bags=2, strings=1, bins=40))
    assert len(graphs_of(export_onnx(model, inputs=inputs))) == 2
    cases = rows_for(model.program)
    table = cases.take(np.random.default_rng(0).integers(len(cases), size=rows))
    path = write_onnx(model, tmp_path / "blocks.onnx", inputs=inputs)
    runner = OnnxRuntime(optimised=True).load(path, model.program)
    assert_same(as_lists(runner(table)), as_lists(model.score(table)))


def test_matrix_is_the_array_that_the_model_scores():
    program = additive(3)
    program = replace(program, inputs=(Input("unused", "number"), *program.inputs))
    rows = np.random.default_rng(0).normal(size=(50, 4))
    got = run(export_onnx(Model(program), inputs="matrix"), {"numbers": rows})
    expected = Model(program).score(rows)
    assert list(got) == ["prediction", "probabilities", "score"]
    assert got["prediction"].tolist() == expected["prediction"].tolist()
    assert got["probabilities"][:, 1].tolist() == expected["probability_1"].tolist()


def test_mixed_columns_make_two_matrices_and_the_file_describes_itself():
    program = additive(2, strings=1)
    unused = (Input("day", "other"), Input("note", "string"))
    model = Model(replace(program, inputs=(*unused, *program.inputs)))
    exported = export_onnx(model, inputs="matrix")
    metadata = {entry.key: entry.value for entry in exported.metadata_props}
    assert json.loads(metadata["columns"]) == {"numbers": ["x0", "x1"], "strings": ["note", "s0"]}
    assert json.loads(metadata["classes"]) == [0, 1]
    assert metadata["model_sha256"] == model.sha256
    assert names(export_onnx(model).graph.input) == ["x0", "x1", "s0"]
    assert exported.ir_version == 7
    assert {(o.domain, o.version) for o in exported.opset_import} == {("", 13), ("ai.onnx.ml", 2)}


def test_awkward_names_and_levels_survive(tmp_path):
    columns = ["a.b", "a_b", "a b", "年齢", "Score", "prediction", "PROBABILITIES", "constant0"]
    levels = ["a b", "x,y", '5"', "O'B", "<&>", "end\\", " start", "None", "nan", "NA", "年"]
    draft = Draft(0)
    draft.inputs = [Input(name, "string") for name in columns]
    keys = [draft.add(Match, name, tuple((level,) for level in levels)) for name in columns]
    score = draft.total(keys)
    program = draft.program(draft.target([score]), extras=(ValueOutput("probabilities", score),))
    graph = export_onnx(Model(program)).graph
    assert names(graph.input) == columns
    assert names(graph.output) == ["prediction_", "probabilities_", "score_", "probabilities__"]
    assert_exact(program, tmp_path)


@pytest.mark.parametrize(("inputs", "name"), [((), "rows"), ((Input("age", "number"),), "age")])
def test_program_that_reads_no_column_still_counts_rows(inputs, name, tmp_path):
    nodes = (Sum("s", (), 1.5), Band("d", "s", (0.0,)))
    program = Program.of(inputs, nodes, (Classification("y", ("no", "yes"), "d", Logistic("s")),))
    got = run(export_onnx(Model(program)), {name: np.full(3, math.nan)})
    assert got["prediction"].tolist() == ["yes"] * 3
    assert_exact(program, tmp_path)


def test_sequence_gives_rows_by_positions():
    got = run(export_onnx(Model(sequence(2, 3)), inputs="matrix"), {"numbers": np.zeros((5, 2))})
    assert {n: t.shape for n, t in got.items()} == {"prediction": (5, 3), "probabilities": (5, 3)}


def test_positions_whose_labels_differ_in_type_get_an_output_each(tmp_path):
    first, second = (program := sequence(2, 2)).targets
    program = Program.of(
        program.inputs, program.nodes, (first, replace(second, classes=("no", "yes")))
    )
    outputs = names(export_onnx(Model(program)).graph.output)
    assert outputs == ["prediction_y0", "prediction_y1", "probabilities"]
    assert_exact(program, tmp_path)


def test_another_process_writes_the_same_bytes():
    script = (
        "import sys; from tests.backends.test_onnx import *;"
        "sys.stdout.buffer.write(export_onnx(Model(decision_list(strings=4))).SerializeToString())"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    written = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environment)
    assert written == export_onnx(Model(decision_list(strings=4))).SerializeToString()


def test_unknown_layout_is_refused():
    with pytest.raises(InputError, match="'columns' or 'matrix', not 'rows'"):
        export_onnx(Model(additive(1)), inputs="rows")
