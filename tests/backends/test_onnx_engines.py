"""The same files in the ONNX engines that `verify` does not use by default."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings

from scorewright.backends.onnx.blocks import BLOCK_ROWS
from scorewright.verifier import verify_files
from scorewright_runtime import Model
from tests.conformance.checks import as_lists, assert_same
from tests.conformance.programs import programs, rows_for
from tests.support import require
from tests.verifier.onnx_engines import OTHER_ENGINES
from tests.verifier.typical import FORMS, TYPICAL, resampling, write_onnx

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=OTHER_ENGINES, ids=lambda engine: engine.name)
def engine(request):
    lack = request.param.why_unavailable()
    require(lack is None, lack)
    yield request.param
    request.param.close()


@pytest.mark.parametrize("shape", TYPICAL)
def test_typical_programs_agree(engine, shape, tmp_path):
    model = Model(TYPICAL[shape]())
    paths = [write_onnx(model, tmp_path / f"{name}.onnx", **form) for name, form in FORMS.items()]
    verification = verify_files(model, paths, engines=[engine])
    assert verification.passed, verification


@settings(max_examples=100, phases=[Phase.generate])  # shrinking would take minutes
@given(program=programs())
def test_random_programs_agree_on_many_rows_one_and_none(engine, tmp_path_factory, program):
    model, table = Model(program), rows_for(program)
    path = tmp_path_factory.getbasetemp() / "random.onnx"
    for inputs in ("columns", "matrix"):
        run = engine.load(write_onnx(model, path, inputs=inputs), program)
        for rows in (table, table.slice(1, 1), table.slice(0, 0)):
            assert_same(as_lists(run(rows)), as_lists(model.score(rows)))


def test_a_graph_in_blocks_agrees_on_more_rows_than_a_block(engine, tmp_path):
    model = Model(resampling(64, bags=2, strings=1, bins=40))
    cases = rows_for(model.program)
    rows = cases.take(np.random.default_rng(0).integers(len(cases), size=BLOCK_ROWS + 7))
    run = engine.load(write_onnx(model, tmp_path / "blocks.onnx"), model.program)
    assert_same(as_lists(run(rows)), as_lists(model.score(rows)))
