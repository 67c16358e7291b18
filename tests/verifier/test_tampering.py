"""The smallest change to any cut, weight or category of a file must show in the test cases."""

import math

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from scorewright.backends.onnx import export_onnx
from scorewright.verifier import generate_cases, verify_files
from scorewright.verifier.engines.onnx import OnnxRuntime
from scorewright.verifier.verify import differing
from scorewright_runtime import Model
from scorewright_runtime.ir.arithmetic import GRID_STEP
from scorewright_runtime.ir.nodes import Cut, Lookup
from tests.verifier.typical import TYPICAL, additive, graphs_of, nodes_of

SHAPES = {
    **TYPICAL,
    "additive": lambda: additive(3, strings=1),
    # With this spread, most random rows sit where the softmax is clamped.
    "many classes": lambda: additive(10, strings=1, classes=4, bins=2, spread=20),
}


def tampered_numbers(exported, numbers, change):
    """Change each stored number in turn, in place, and put it back afterwards."""
    for tensor in (t for graph in graphs_of(exported) for t in graph.initializer):
        if tensor.data_type == onnx.TensorProto.DOUBLE:
            stored = numpy_helper.to_array(tensor).ravel()
            for position in np.flatnonzero(np.isin(stored, numbers)):
                changed = stored.copy()
                changed[position] = change(stored[position])
                tensor.raw_data = changed.tobytes()
                yield stored[position]
            tensor.raw_data = stored.tobytes()


def tampered_levels(exported):
    attributes = (attribute for node in nodes_of(exported) for attribute in node.attribute)
    for levels in (a.strings for a in attributes if a.name == "keys_strings"):
        for position, level in enumerate(list(levels)):
            levels[position] = level + b"?"
            yield level
            levels[position] = level


def tamperings(kind, program, exported):
    cuts = [edge for node in program.nodes if isinstance(node, Cut) for edge in node.edges]
    weights = [cell for node in program.nodes if isinstance(node, Lookup) for cell in node.table]
    return {
        "cut up": tampered_numbers(exported, cuts, lambda x: math.nextafter(x, math.inf)),
        "cut down": tampered_numbers(exported, cuts, lambda x: math.nextafter(x, -math.inf)),
        "weight": tampered_numbers(exported, weights, lambda x: x + GRID_STEP),
        "level": tampered_levels(exported),
    }[kind]


@pytest.mark.parametrize("shape", SHAPES)
def test_every_change_that_any_row_shows_is_shown_by_the_edge_rows(shape, tmp_path):
    program = SHAPES[shape]()
    model, path, table = Model(program), tmp_path / "model.onnx", generate_cases(program).table
    exported = export_onnx(model)

    def differs(rows, expected):
        got = OnnxRuntime(optimised=False).load(path, program)(rows)
        return any(differing(column, got[name]).any() for name, column in expected.items())

    # Some changes can alter no result, as in a rule that never fires. Many more rows tell which.
    random = np.random.default_rng(1)
    shuffled = [column.take(random.integers(len(column), size=20_000)) for column in table.columns]
    many_rows = type(table).from_arrays(shuffled, table.column_names)
    edge_results, many_results = model.score(table), model.score(many_rows)
    caught = harmless = 0
    for kind in ("cut up", "cut down", "weight", "level"):
        for original in tamperings(kind, program, exported):
            path.write_bytes(exported.SerializeToString())
            if differs(table, edge_results):
                caught += 1
            else:
                assert not differs(many_rows, many_results), (kind, original)
                harmless += 1
    assert caught > 3 * harmless
    assert not harmless or shape in ("resampling", "decision list", "segment models")


@pytest.mark.parametrize("kind", ["cut up", "cut down", "weight", "level"])
def test_verification_names_the_row_and_the_output(kind, tmp_path):
    model, path = Model(additive(3, strings=1)), tmp_path / "model.onnx"
    exported = export_onnx(model)
    next(tamperings(kind, model.program, exported))
    path.write_bytes(exported.SerializeToString())
    verification = verify_files(model, [path])
    assert verification.disagreed
    assert not verification.passed
    for result in verification.files[0].engines:
        first = result.differences[0]
        row = generate_cases(model.program).table.to_pylist()[first.row]
        assert result.status == "differed"
        assert first.inputs == {name: repr(value) for name, value in row.items()}
        assert first.expected == repr(model.score_row(row)[first.output]) != first.got
        assert f"test case {first.row}, output '{first.output}'" in str(first)
