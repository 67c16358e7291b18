import itertools
import math

import numpy as np
import pytest

from scorewright.verifier import Count, generate_cases
from scorewright.verifier import cases as generation
from scorewright_runtime import Model
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.nodes import Condition, Cut, FirstMatch, Lookup, Match, Recode, Sum
from scorewright_runtime.ir.program import (
    LabelOutput,
)
from scorewright_runtime.kernel.evaluator import Evaluator
from tests.verifier.typical import Draft, additive, decision_list, resampling, sequence


def cells_read(program, table):
    """Each table's cells that the rows read, found without the search's own bookkeeping."""
    codes, _ = Evaluator(program.inputs, program.nodes, codes=list(program.sizes)).run(Frame(table))
    of = dict(zip(program.sizes, codes.tolist(), strict=True))
    tables = (node for node in program.nodes if isinstance(node, Lookup | Recode))
    return {(t.name, cell) for t in tables for cell in zip(*map(of.get, t.keys), strict=True)}


def test_rows_hold_every_cut_neighbour_special_value_and_category():
    draft = Draft(1, strings=1, bins=2)
    keys = [draft.add(Cut, "x0", (0.1,), (-999.0,)), draft.add(Match, "x0", ((7.0,),)), "n1"]
    table = generate_cases(draft.program(draft.target([draft.total(keys)]))).table
    beside = [math.nextafter(x, end) for x in (0.1, -999, 7) for end in (-math.inf, math.inf)]
    numbers = [0.1, -999.0, 7.0, *beside, 0.0, -0.0, math.inf, -math.inf, math.nan, None]
    assert set(map(repr, numbers)) <= set(map(repr, table["x0"].to_pylist()))
    assert {"s0 level 0", "s0 level 1", "", None, "unseen"} <= set(table["s0"].to_pylist())
    assert table.to_pylist()[0] == {"x0": None, "s0": None}


def test_float32_rows_lie_on_both_sides_of_a_cut():
    draft = Draft(1, bins=1)
    program = draft.program(draft.target([draft.lookup(draft.add(Cut, "x0", (0.1, 1e300)))]))
    values = generate_cases(program, float32=True).table["x0"].drop_null().to_numpy()
    np.testing.assert_array_equal(values, values.astype(np.float32))
    above = np.float32(0.1)
    assert {float(above), float(np.nextafter(above, np.float32(0)))} <= set(values.tolist())


@pytest.mark.parametrize(
    "program",
    [
        resampling(6, bags=3, bins=4),
        decision_list(6, rules=8, segment_models=True, bins=4),
        sequence(6, positions=4, bins=4),
    ],
    ids=["resampling", "segment models", "sequence"],
)
def test_rows_read_every_cell_that_any_row_can(program):
    cuts = [node for node in program.nodes if isinstance(node, Cut)]
    every_row = np.array(list(itertools.product(*([math.nan, -9, *c.edges] for c in cuts))))
    table, coverage = generate_cases(program)
    assert cells_read(program, table) == cells_read(program, every_row)
    assert coverage.cells.reached == len(cells_read(program, table))
    assert coverage.rows == table.num_rows


def test_deep_tables_are_covered_in_full():
    cells = generate_cases(resampling(20, bags=10)).coverage.cells
    assert cells.reached == cells.total > 8000


def test_rules_that_chance_would_never_reach_fire():
    draft = Draft(40, bins=2)
    rule = draft.add(FirstMatch, tuple((Condition(key, (0, 1)),) for key in draft.bins))
    extras = (LabelOutput("rule", rule, tuple(range(41))),)
    program = draft.program(draft.target([draft.lookup(rule)]), extras=extras)
    table, coverage = generate_cases(program)
    assert set(Model(program).score(table)["rule"].tolist()) == set(range(41))
    assert coverage.rules == Count(41, 41)


def test_a_score_sits_exactly_on_the_cut_off():
    program = additive(20, bins=16)
    table, coverage = generate_cases(program)
    assert 0.0 in Model(program).score(table)["score"]
    assert coverage.ties == Count(1, 1)


def test_two_classes_tie_for_the_lead():
    program = additive(20, classes=3, spread=0.1)
    scored = Model(program).score(generate_cases(program).table)
    ordered = np.sort([scored[f"probability_{label}"] for label in range(3)], axis=0)
    assert (ordered[-1] == ordered[-2]).any()


def test_what_no_row_can_show_is_not_claimed():
    draft = Draft(1, bins=3)
    clamped = draft.add(Lookup, ("n0",), (0.0, 1.0, -800.0, -900.0))
    zero = draft.add(Sum, ())
    coverage = generate_cases(draft.program(draft.target([zero, zero, clamped]))).coverage
    assert coverage.cells == Count(4, 4)
    assert coverage.weights == Count(2, 4)
    assert coverage.boundaries == Count(2, 4)


def test_budget_caps_the_rows_and_the_shortfall_is_reported(monkeypatch):
    monkeypatch.setattr(generation, "MAX_ROWS", 40)
    program = resampling(20, bags=2)
    table, coverage = generate_cases(program)
    assert table.num_rows <= 40 + 28  # the sweep of 7 cuts is extra
    assert len(cells_read(program, table)) == coverage.cells.reached < coverage.cells.total


def test_wide_program_needs_few_rows():
    coverage = generate_cases(additive(2000, classes=3, bins=2, spread=2)).coverage
    assert coverage.weights == Count(18_000, 18_000)
    assert coverage.boundaries == Count(4000, 4000)
    assert coverage.rows < 1000


def test_rows_are_the_same_every_time():
    program = decision_list(strings=2, segment_models=True, rules=5)
    assert repr(generate_cases(program).table.to_pydict()) == repr(
        generate_cases(program).table.to_pydict()
    )
