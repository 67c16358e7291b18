"""The suite proves only what its programs reach, so the hard cases must be among them."""

from typing import get_args

from scorewright_runtime.ir.links import Link
from scorewright_runtime.ir.nodes import AnyNode, Cut, FirstMatch
from scorewright_runtime.ir.program import LinkOutput, Regression, Target
from tests.conformance.checks import run_reference
from tests.conformance.programs import hard_programs, rows_for


def test_programs_reach_the_hard_cases():
    seen = {case for program in hard_programs() for case in cases_in(program)}
    assert seen >= {
        *get_args(AnyNode),
        *get_args(Link),
        *get_args(Target),
        *(bool, int, float, str),
        *(("classes", count) for count in range(2, 10)),
        *(("score", score) for size in (0, 20, 40, 800) for score in (size, -size)),
        *("first class positive", "sequence", "no column", "one bin", "many edges"),
        *("many rules", "a late rule fires", "tie", "blank reason"),
    }


def cases_in(program):
    target = program.targets[0]
    yield from map(type, (target, target.link, *program.nodes))
    if isinstance(target, Regression):
        return
    results = run_reference(program, rows_for(program))
    cuts = [len(node.edges) for node in program.nodes if isinstance(node, Cut)]
    lists = [len(node.rules) for node in program.nodes if isinstance(node, FirstMatch)]
    shares = [results[out.name] for out in program.outputs if isinstance(out, LinkOutput)]
    fired = [rule for rule in results.get("rule", ()) if lists and type(rule) is int]
    holds = {
        "first class positive": target.positive == 0,
        "sequence": len(program.targets) > 1,
        "no column": not program.used_inputs,
        "one bin": 0 in cuts,
        "many edges": max(cuts, default=0) > 100,
        "many rules": max(lists, default=0) > 62,
        "a late rule fires": any(64 < rule <= lists[0] for rule in fired),
        "tie": len(target.classes) > 4
        and any(row.count(max(row)) > 1 for row in zip(*shares, strict=True)),
        "blank reason": "" in results.get("reason_1", ()),
    }
    yield from (case for case in holds if holds[case])
    yield from map(type, target.classes)
    yield "classes", len(target.classes)
    yield from (("score", score) for score in results.get("score", ()))
