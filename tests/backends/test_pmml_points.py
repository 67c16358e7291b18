"""The points form of PMML, and the names of our own fields."""

import re

import polars as pl
import pytest
from lxml import etree
from msgspec.structs import replace

from scorewright import NaiveBayesScore, Scorecard, to_pmml
from scorewright.verifier import generate_cases
from scorewright_runtime import InputError, Model
from scorewright_runtime.ir.program import LabelOutput
from tests.backends.test_pmml import in_each_engine, schema
from tests.conformance.checks import assert_same, run_file, run_model
from tests.conformance.programs import hard_programs
from tests.support import ROOT

CARDS = {
    "no reasons": {},
    "from the mean": {"reasons": 4, "baseline": "mean"},
    # Coarse points tie on most rows, and there are more places than columns that lose.
    "ties": {"reasons": 20, "baseline": "best", "whole_points": True, "pdo": 2},
}


def card(**settings):
    loans = pl.read_csv(ROOT / "examples" / "loans.csv")
    estimator = Scorecard(NaiveBayesScore(), positive="bad", **settings)
    return estimator.fit(loans.drop("outcome"), loans["outcome"]).model_


@pytest.fixture(scope="module", params=CARDS)
def model(request):
    return card(**CARDS[request.param])


@in_each_engine
def test_it_gives_the_points_and_the_reasons(engine, model):
    rows = generate_cases(model.program).table
    scored = run_model(model.program, rows).items()
    expected = {name: cells for name, cells in scored if re.fullmatch(r"points|reason_\d+", name)}
    assert_same(run_file(engine, to_pmml(model, form="points"), model.program, rows), expected)


@pytest.mark.parametrize("version", ["4.2", "4.4"])
def test_it_is_one_valid_scorecard(model, version):
    root = etree.fromstring(to_pmml(model, version, form="points").encode())
    assert [etree.QName(part).localname for part in root] == [
        "Header",
        "DataDictionary",
        "Scorecard",
    ]
    assert root.find(".//{*}DerivedField") is None
    schema(version).assertValid(root)


def test_what_it_cannot_hold_is_refused():
    with pytest.raises(InputError, match="a model without points"):
        to_pmml(card(points=None), form="points")
    program = card(reasons=1).program
    alike = (
        replace(out, labels=tuple(label and "Risk" for label in out.labels))
        if isinstance(out, LabelOutput) and out.role == "reason_1"
        else out
        for out in program.outputs
    )
    with pytest.raises(InputError, match="'Risk' for more than one column"):
        to_pmml(Model(replace(program, outputs=tuple(alike))), form="points")


def test_our_own_fields_have_sas_names():
    for program in hard_programs():
        root = etree.fromstring(to_pmml(Model(program)).encode())
        fields = root.iter("{*}DataField", "{*}DerivedField", "{*}OutputField")
        users = [part.name for part in (*program.inputs, *program.outputs)]
        own = {field.get("name") for field in fields}.difference(users)
        odd = [name for name in own if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]{0,19}", name)]
        assert [name for name in odd if not name.startswith(program.targets[0].name)] == []
