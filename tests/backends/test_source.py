"""Source files: how they read cells, what they refuse, and what `verify` will run."""

import math
import subprocess
from random import Random

import pyarrow as pa
import pytest

from scorewright import to_code, verify
from scorewright.backends import backend_for
from scorewright.ir.spellings import with_spellings
from scorewright.verifier import generate_cases
from scorewright.verifier.engines import ENGINES
from scorewright.verifier.engines.source import C
from scorewright_runtime import InputError, Model
from scorewright_runtime.ir.links import Mean
from scorewright_runtime.ir.nodes import Cut, Lookup, Match, Sum, Tree
from scorewright_runtime.ir.program import Input, LabelOutput, Program, Regression
from tests.backends.sql_cases import TEXTS, of_bins
from tests.conformance.checks import assert_same, run_file, run_model
from tests.conformance.programs import rows_for
from tests.support import require
from tests.verifier.typical import sequence

SCRIPTS = [
    ENGINES["Python"],
    ENGINES["Node"],
    pytest.param(ENGINES["Java"], marks=pytest.mark.slow),
]
EVERY = [*SCRIPTS, C("gcc", "-O2", "-Wall", "-Wextra", "-Werror")]
CODE = (
    *("__proto__", "constructor", "int", "class", "errno", "NAN", "row", "x", "*/ x /*", "??/"),
    *('"""', "\\u000a", "\\u0022", "a\n#error", "`${x}`", "{{ x }}", "{% x %}", "a|b", "1e5"),
)
HOSTILE = of_bins(
    Match("text", "a\\", tuple((text,) for text in dict.fromkeys((*TEXTS, *CODE)))),
    *(Cut(f"bin {name}", name, (0.1,)) for name in CODE[1:]),
    extras=(LabelOutput(CODE[0], "text", ("", "?", *dict.fromkeys((*TEXTS, *CODE)))),),
)
FORM = of_bins(Cut("x bin", "x", (0.5, 12.0)), Match("owner bin", "owner", (("no",), ("yes",))))
FORM = Model(with_spellings(FORM.program, {"x": Input("x", "number", missing=("?",))}))


def in_each(engines):
    return pytest.mark.parametrize("engine", engines, ids=lambda engine: engine.name)


def run(engine, model, rows):
    return run_file(engine, backend_for(f"model{engine.suffix}").export(model), model.program, rows)


def forest(trees, leaves):
    """Random trees over a cut and some categories, whose leaves two sums read."""
    random = Random(0)
    bins = Cut("a", "x", tuple(map(float, range(30)))), Match("b", "y", (("p",), ("q",), ("r",)))
    nodes, terms = [*bins], ([], [])
    for number in range(trees):
        splits, waiting = [], [random.randint(1, leaves)]
        while waiting:
            if (count := waiting.pop()) > 1:
                key, left = random.randrange(2), random.randrange(1, count)
                test = random.choice((-1, -2)) if key else random.randrange(32)
                splits.append((key, test, random.random() < 0.5, left))
                waiting += count - left, left
        lists = list(zip(*splits, strict=True)) or [()] * 4
        nodes.append(Tree(f"tree {number}", ("a", "b"), *lists, ((1, 3), (2,))))
        for own in terms:
            own.append(f"table {len(nodes)}")
            weights = tuple(random.randrange(-99, 99) / 64 for _ in range(len(splits) + 1))
            nodes.append(Lookup(own[-1], (f"tree {number}",), weights))
    nodes += [Sum("one", tuple(terms[0])), Sum("both", ("one", *terms[1]))]
    inputs = Input("x", "number"), Input("y", "string")
    return Model(Program.of(inputs, nodes, [Regression("amount", Mean(("both",), 3.0))]))


@in_each(EVERY)
def test_names_and_categories_stay_text(engine):
    rows = generate_cases(HOSTILE.program).table
    assert_same(run(engine, HOSTILE, rows), run_model(HOSTILE.program, rows))


@in_each(EVERY)
def test_a_forest_agrees(engine):
    model = forest(40, 70)
    rows = rows_for(model.program, 300)
    assert_same(run(engine, model, rows), run_model(model.program, rows))


def test_a_column_may_be_named_after_a_forest():
    program = forest(3, 5).program
    *nodes, both = program.nodes
    nodes += [Cut("forest one", "x", (9.0,)), Lookup("own", ("forest one",), (1.0, 2.0, 4.0))]
    nodes.append(Sum("both", (*both.terms, "own")))
    model = Model(Program.of(program.inputs, nodes, program.targets))
    rows = rows_for(model.program)
    assert_same(run(ENGINES["Python"], model, rows), run_model(model.program, rows))


@pytest.mark.parametrize("is_spelt", [False, True])
@pytest.mark.parametrize("categories", [("false", "true"), ("no", "false"), ("false",)])
def test_booleans_are_taken_wherever_the_model_takes_them(categories, is_spelt, tmp_path):
    model = of_bins(Match("owner bin", "owner", tuple((text,) for text in categories)))
    model = Model(with_spellings(model.program)) if is_spelt else model
    cells, texts = pa.table({"owner": [False, None]}), pa.table({"owner": ["false", None]})
    assert_same(run(ENGINES["Python"], model, cells), run_model(model.program, texts))
    (tmp_path / "model.py").write_text(to_code(model))
    assert verify(model, tmp_path / "model.py", data=cells).passed


def test_python_walks_a_forest_that_is_too_large_for_masks(monkeypatch):
    monkeypatch.setattr("scorewright.backends.source.languages._MAX_MASK_BITS", 0)
    test_a_forest_agrees(ENGINES["Python"])


@in_each(SCRIPTS)
def test_cells_may_be_digits_marks_and_booleans(engine):
    cells = pa.table(
        {"x": [" 12 ", "?", "", "-Inf", ".5e0"], "owner": [True, False, None] + [True] * 2}
    )
    values = {"x": [12.0, None, None, -math.inf, 0.5], "owner": ["yes", "no", None, "yes", "yes"]}
    assert_same(run(engine, FORM, cells), run_model(FORM.program, values))


@in_each(SCRIPTS)
def test_text_that_is_no_number_is_an_error(engine, tmp_path):
    require(engine.why_unavailable() is None, engine.why_unavailable())
    path = tmp_path / f"model{engine.suffix}"
    path.write_bytes(backend_for(path).export(FORM))
    score = engine.load(path, FORM.program)
    for text in ("12 kg", " ", "0x10", "1_000", "5d", "1,5"):
        with pytest.raises(Exception, match=f"column 'x': '{text}' is not a number"):
            score(pa.table({"x": [text], "owner": ["no"]}))
    with pytest.raises(Exception, match=r"column 'owner': 1\.5 is not a string"):
        score(pa.table({"x": [1.0], "owner": [1.5]}))


@in_each(EVERY)
def test_the_self_test_finds_a_changed_weight(engine):
    source = backend_for(f"model{engine.suffix}").export(FORM).decode()
    changed = source.replace("0.0, 1.0, 2.0,", "0.5, 1.0, 2.0,").replace(
        '"0.0 1.0 2.0', '"0.5 1.0 2.0'
    )
    assert changed != source
    with pytest.raises(Exception, match=r"expected|case 1 of its self-test"):
        run_file(engine, changed, FORM.program, rows_for(FORM.program))


def test_c_refuses_fast_math(tmp_path):
    require(ENGINES["gcc -O2"].why_unavailable() is None, "gcc is not installed")
    (tmp_path / "risk.c").write_text(to_code(FORM, "c", name="risk"))
    command = ["gcc", "-ffast-math", "-fsyntax-only", tmp_path / "risk.c"]
    assert "fast math changes" in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.mark.parametrize("edit", ["append", "claim another version", "drop the header"])
def test_verify_runs_no_file_that_was_edited(edit, tmp_path):
    path, trace = tmp_path / "model.py", tmp_path / "ran"
    path.write_text(source := to_code(FORM))
    assert verify(FORM, path).passed
    if edit == "claim another version":
        source = source.replace('"version":"', '"version":"9', 1)
    elif edit == "drop the header":
        source = source.partition("\n")[2]
    path.write_text(f"{source}open({str(trace)!r}, 'w').close()\n")
    found = verify(FORM, path)
    assert (found.passed, found.files_not_run, trace.exists()) == (False, ("model.py",), False)


@pytest.mark.parametrize(
    ("language", "name"), [("c", "a;b"), ("java", "A {}"), ("python", "a"), ("go", "")]
)
def test_bad_options_are_refused(language, name):
    with pytest.raises(InputError):
        to_code(FORM, language, name=name)


def test_the_outcomes_of_a_sequence_may_be_left_out():
    model, module = Model(sequence(numbers=2, positions=2)), {}
    exec(to_code(model), module)
    known = model.program.optional_inputs
    row = {name: 0.5 for name in model.program.input_names if name not in known}
    assert module["score"](row) == model.score_row(row)
    with pytest.raises(KeyError):
        module["score"]({})
