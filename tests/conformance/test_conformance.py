"""On random programs, the runtime and every engine give the reference's bits."""

import pytest
from hypothesis import example, given, settings

from scorewright.backends import backend_for
from scorewright.backends.onnx import export_onnx
from scorewright.backends.pmml import export_pmml
from scorewright.backends.sql import export_sql
from scorewright.ir.passes import simplify
from scorewright.verifier.engines import ENGINES
from scorewright.verifier.engines.source import C
from scorewright_runtime import Model
from tests.conformance.checks import as_columns, assert_same, run_file, run_model, run_reference
from tests.conformance.programs import hard_programs, programs, rows_for

# A back end joins the suite with a line here, and its engines by being in ENGINES.
EXPORTERS = {
    ".onnx": lambda model, _: export_onnx(model).SerializeToString(),
    ".pmml": lambda model, _: export_pmml(model),
    ".sql": lambda model, engine: export_sql(model, dialect=engine.dialect),
    ".py": lambda model, _: backend_for("model.py").export(model),
}
# These compile each file or start a process for it, and so get fewer programs.
TOOLCHAINS = [
    *(ENGINES[name] for name in ("Node", "Node, CommonJS", "Java")),
    *(
        C(compiler, *flags.split(), "-std=c99", "-pedantic-errors")
        for compiler in ("gcc", "clang")
        for flags in ("-O0", "-O2")
    ),
    # Outside strict C, gcc fuses products into sums wherever the processor can.
    *(C(compiler, "-O3", "-march=native") for compiler in ("gcc", "clang")),
]


def on_programs(count):
    """Run a test on the hard programs, and on `count` random ones."""

    def decorate(test):
        for program in hard_programs():
            test = example(program=program)(test)
        return settings(max_examples=count)(given(program=programs())(test))

    return decorate


@on_programs(80)
def test_runtime_agrees(program):
    rows = rows_for(program)
    expected = run_reference(program, rows)
    for form in (program, simplify(program)):
        model = Model.from_json(Model(form).to_json())
        assert_same(run_model(model.program, rows), expected)
        assert_same(as_columns([model.score_row(row) for row in rows.to_pylist()]), expected)


@pytest.mark.parametrize(
    "engine", [e for e in ENGINES.values() if e.suffix in EXPORTERS], ids=lambda engine: engine.name
)
@on_programs(30)
def test_engine_agrees(engine, program):
    rows = rows_for(program)
    expected = run_reference(program, rows)
    for form in (program, simplify(program)):
        contents = EXPORTERS[engine.suffix](Model(form), engine)
        assert_same(run_file(engine, contents, form, rows), expected)


@pytest.mark.slow
@pytest.mark.parametrize("engine", TOOLCHAINS, ids=lambda engine: engine.name)
@on_programs(5)
def test_toolchain_agrees(engine, program):
    rows, source = rows_for(program), backend_for(f"model{engine.suffix}").export(Model(program))
    assert_same(run_file(engine, source, program, rows), run_reference(program, rows))
