import dataclasses
import math
import os
import signal
import subprocess
import sys
from functools import cache

import pytest
from hypothesis import given, settings
from lxml import etree

from scorewright.backends.pmml import export_pmml
from scorewright.backends.pmml.document import dropped_outputs
from scorewright.verifier import verify_files
from scorewright.verifier.engines.java import JPMML, PYPMML
from scorewright_runtime import InputError, Model
from scorewright_runtime.ir.links import Logistic, Softmax
from scorewright_runtime.ir.nodes import (
    Band,
    Condition,
    Cut,
    FirstMatch,
    Lookup,
    Match,
    Rank,
    Recode,
    Sum,
)
from scorewright_runtime.ir.program import (
    Classification,
    Input,
    LabelOutput,
    Program,
)
from tests.conformance.checks import assert_same, run_file, run_model
from tests.conformance.programs import STEP, programs, rows_for
from tests.support import require, shared_path
from tests.verifier.typical import sequence

ENGINES = (JPMML, PYPMML)
LISTS = ("list", "list with models")
in_each_engine = pytest.mark.parametrize("engine", ENGINES, ids=lambda engine: engine.name)

INPUTS = (Input("age", "number"), Input("job", "string"))
BINS = (
    Cut("age bin", "age", (0.1, 40.0), specials=(-999.0,)),
    Match("job bin", "job", (("clerk", "cook"), ("judge",))),
)
WEIGHTS = (
    Lookup("age weight", ("age bin",), (0.0, -1.0, 0.5, 1.0, 2.0)),
    Lookup("job weight", ("job bin",), (0.0, 0.25, -0.5, 1.5)),
)
RULES = FirstMatch(
    "rules",
    ((Condition("age bin", (2,)), Condition("job bin", (3,))), (Condition("age bin", (0, 4)),)),
)


def two_classes(*nodes, cut_off=STEP, extras=()):
    """A program whose score is the last of the nodes."""
    score = nodes[-1].name
    target = Classification("risk", ("bad", "good"), "decision", Logistic(score))
    return Program.of(
        INPUTS, (*BINS, *nodes, Band("decision", score, (cut_off,))), (target,), extras
    )


def many_classes(count):
    scores = tuple(f"score {number}" for number in range(count))
    nodes = (*BINS, *WEIGHTS, *(Sum(score, ("age weight",)) for score in scores))
    target = Classification("risk", tuple(range(count)), "decision", Softmax(scores))
    return Program.of(INPUTS, (*nodes, Rank("decision", scores)), (target,))


TOTAL = Sum("total", ("age weight", "job weight"))
RULE_NUMBER = (LabelOutput("rule", "rules", (1, 2, 3)),)
ADDITIVE = two_classes(*WEIGHTS, TOTAL)
WITH_CUT_OFF = two_classes(*WEIGHTS, TOTAL, cut_off=1.0)
WITH_PAIR = two_classes(Lookup("pair", ("age bin", "job bin"), tuple(map(float, range(20)))))
LIST = two_classes(RULES, Lookup("odds", ("rules",), (2.0, -1.0, 0.0)), extras=RULE_NUMBER)
LIST_WITH_MODELS = two_classes(
    RULES, Lookup("odds", ("rules", "job bin"), tuple(map(float, range(-6, 6)))), extras=RULE_NUMBER
)


@cache
def schema(version):
    name = f"pmml-{version.replace('.', '-')}.xsd"
    return etree.XMLSchema(etree.parse(shared_path("pmml", "xsd", name)))


def parsed(program, **options):
    return etree.fromstring(export_pmml(Model(program), **options).encode())


def self_check(text):
    """Have JPMML score the file's own verification rows."""
    run_file(JPMML, export_pmml(Model(ADDITIVE)), ADDITIVE, rows_for(ADDITIVE, 1))  # starts Java
    from jpmml_evaluator import make_evaluator

    make_evaluator(text.encode()).verify()


def assert_exact(program, version="4.4", form="auto"):
    text = export_pmml(Model(program), version=version, form=form)
    schema(version).assertValid(etree.fromstring(text.encode()))
    rows, dropped = rows_for(program), dropped_outputs(program, version)
    expected = {
        name: cells for name, cells in run_model(program, rows).items() if name not in dropped
    }
    for engine in ENGINES:
        assert_same(run_file(engine, text, program, rows), expected)
    self_check(text)


@pytest.mark.parametrize(
    ("form", "version", "drawn"),
    [
        ("auto", "4.2", programs()),
        ("regression", "4.4", programs(LISTS)),
        ("tree", "4.4", programs(LISTS)),
        ("tree", "4.0", programs(("list",))),
        ("ruleset", "4.2", programs(LISTS)),
        ("scorecard", "4.2", programs(("additive",), classes=(2, 3))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_forms_are_valid_and_exact(form, version, drawn):
    @settings(max_examples=12)
    @given(drawn)
    def check(program):
        assert_exact(program, version, form)

    check()


@pytest.mark.parametrize("program", [ADDITIVE, LIST_WITH_MODELS, many_classes(4)])
def test_4_0_finds_the_likeliest_class_even_on_a_tie(program):
    assert_exact(program, "4.0")


def test_4_0_with_the_first_class_positive():
    decision = (Band("side", "total", (0.0,)), Recode("decision", ("side",), (1, 0), 2))
    target = Classification("risk", ("bad", "good"), "decision", Logistic("total", positive=0))
    assert_exact(Program.of(INPUTS, (*BINS, *WEIGHTS, TOTAL, *decision), (target,)), "4.0")


def test_only_4_0_drops_outputs():
    assert dropped_outputs(LIST, "4.0") == ("score", "rule")
    assert dropped_outputs(LIST, "4.2") == dropped_outputs(LIST, "4.4") == ()


@pytest.mark.parametrize(
    ("program", "options", "reason"),
    [
        (WITH_CUT_OFF, {"version": "4.0"}, "cut-off"),
        (two_classes(*WEIGHTS, TOTAL, cut_off=0.0), {"version": "4.0"}, "likeliest class"),
        (many_classes(5), {"version": "4.0"}, "ties among more than 4 classes"),
        (sequence(2, 2), {"version": "4.0"}, "sequence"),
        (ADDITIVE, {"version": "4.0", "form": "scorecard"}, "4.0 cannot hold a Scorecard"),
        (LIST, {"version": "4.0", "form": "ruleset"}, "4.0 cannot hold a RuleSetModel"),
        (LIST_WITH_MODELS, {"version": "4.0", "form": "tree"}, "models of their own"),
        (WITH_PAIR, {"form": "scorecard"}, "single columns, which 'pair' is not"),
        (LIST, {"form": "scorecard"}, "single columns"),
        (ADDITIVE, {"form": "tree"}, "needs a list of rules"),
        (ADDITIVE, {"form": "ruleset"}, "needs a list of rules"),
        (ADDITIVE, {"version": 4.4}, "version must be one of '4.0', '4.2', '4.4', not 4.4"),
        (ADDITIVE, {"form": "forest"}, "form must be one of"),
    ],
)
def test_refusals_give_the_reason(program, options, reason):
    with pytest.raises(InputError, match=reason):
        export_pmml(Model(program), **options)


@pytest.mark.parametrize(
    ("program", "form", "models"),
    [
        (ADDITIVE, "auto", ["RegressionModel"]),
        (ADDITIVE, "scorecard", ["MiningModel", "Scorecard", "RegressionModel"]),
        (LIST, "auto", ["TreeModel"]),
        (LIST, "regression", ["RegressionModel"]),
        (LIST, "ruleset", ["MiningModel", "RuleSetModel", "RegressionModel"]),
        (LIST_WITH_MODELS, "auto", ["MiningModel", "TreeModel", "RegressionModel"]),
    ],
)
def test_model_elements(program, form, models):
    found = parsed(program, form=form).xpath("//*[@functionName]")
    assert [etree.QName(model).localname for model in found] == models


def test_rules_read_as_tests_on_the_columns():
    tests = [tuple(test.values()) for test in parsed(LIST).iter("{*}SimplePredicate")]
    assert tests == [
        ("age", "greaterOrEqual", "0.1"),
        ("age", "lessThan", "40.0"),
        ("job", "equal", "judge"),
        ("age", "isMissing"),
        ("age", "equal", "-999.0"),
    ]


def test_a_column_and_its_weights_are_one_table():
    table = parsed(ADDITIVE).find(".//{*}Discretize[@field='age']")
    assert [(part.get("binValue"), *part[0].values()) for part in table] == [
        ("-1.0", "openOpen", "-999.0"),
        ("2.0", "closedClosed", "-999.0", "-999.0"),
        ("-1.0", "openOpen", "-999.0", "0.1"),
        ("0.5", "closedOpen", "0.1", "40.0"),
        ("1.0", "closedOpen", "40.0"),
    ]


def test_a_chain_deeper_than_pythons_stack_exports():
    nodes = [WEIGHTS[0]]
    for number in range(sys.getrecursionlimit()):
        band = Band(f"band {number}", nodes[-1].name, (0.0,))
        nodes += [band, Lookup(f"value {number}", (band.name,), (1.0, -1.0))]
    schema("4.4").assertValid(parsed(two_classes(*nodes)))


def test_the_file_does_not_depend_on_the_process(tmp_path):
    Model(LIST_WITH_MODELS).save(tmp_path / "model.json")
    script = (
        "import scorewright_runtime, scorewright.backends.pmml as pmml;"
        "print(pmml.export_pmml(scorewright_runtime.load('model.json')), end='')"
    )
    without_java = {**os.environ, "PATH": "", "JAVA_HOME": "", "PYTHONHASHSEED": "1"}
    text = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=without_java)
    assert text.decode() == export_pmml(Model(LIST_WITH_MODELS))


@pytest.mark.parametrize(
    ("program", "form"), [(ADDITIVE, "auto"), (ADDITIVE, "scorecard"), (LIST, "auto")]
)
def test_the_verification_rows_catch_one_step_in_a_probability(program, form):
    root = parsed(program, form=form)
    column = root.find(".//{*}VerificationField[@field='probability_good']").get("column")
    cell = root.find(f".//{{*}}{column}")
    cell.text = repr(math.nextafter(float(cell.text), 1))
    with pytest.raises(Exception, match="do not match"):
        self_check(etree.tostring(root, encoding="unicode"))


def verified(engine, text, folder):
    require(engine.why_unavailable() is None, engine.why_unavailable())
    (folder / "model.pmml").write_text(text, encoding="utf-8")
    return (
        verify_files(Model(ADDITIVE), [folder / "model.pmml"], engines=[engine]).files[0].engines[0]
    )


@in_each_engine
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('Margin="0.1"', f'Margin="{math.nextafter(0.1, 1)}"'),
        ('binValue="0.5"', f'binValue="{0.5 + STEP}"'),
        (">judge<", ">Judge<"),
    ],
)
def test_a_changed_file_differs(engine, old, new, tmp_path):
    result = verified(engine, export_pmml(Model(ADDITIVE)).replace(old, new), tmp_path)
    assert result.status == "differed"


@in_each_engine
def test_only_a_4_0_file_may_lack_an_output(engine, tmp_path):
    old = export_pmml(Model(ADDITIVE), version="4.0")
    result = verified(engine, old, tmp_path)
    assert (result.status, result.outputs_left_out) == ("agreed", ("score",))
    result = verified(engine, old.replace("4_0", "4_2").replace('"4.0"', '"4.2"'), tmp_path)
    assert (result.status, result.reason) == ("failed", "the file has no output 'score'")


@in_each_engine
def test_a_doctype_never_reaches_an_engine(engine, tmp_path):
    text = export_pmml(Model(ADDITIVE)).replace("<PMML", "<!DOCTYPE PMML><PMML")
    assert "DOCTYPE" in verified(engine, text, tmp_path).reason


@in_each_engine
def test_a_table_without_rows(engine):
    rows = rows_for(ADDITIVE).slice(0, 0)
    assert_same(
        run_file(engine, export_pmml(Model(ADDITIVE)), ADDITIVE, rows), run_model(ADDITIVE, rows)
    )


def test_a_missing_package_says_how_to_get_it():
    assert "pip install absent" in dataclasses.replace(JPMML, package="absent").why_unavailable()


def test_the_engines_print_nothing_and_leave_signals_alone(tmp_path):
    for engine in ENGINES:
        require(engine.why_unavailable() is None, engine.why_unavailable())
    Model(LIST).save(tmp_path / "model.json")
    (tmp_path / "model.pmml").write_text(export_pmml(Model(LIST)), encoding="utf-8")
    script = (
        "import scorewright_runtime, scorewright.verifier as verifier;"
        "model = scorewright_runtime.load('model.json');"
        "assert verifier.verify_files(model, ['model.pmml']).passed;"
        "import signal; signal.raise_signal(signal.SIGTERM)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (-signal.SIGTERM, b"", b"")
