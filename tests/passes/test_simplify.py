"""What the passes achieve. That they change no bit is for the conformance suite to show."""

from scorewright.ir.passes import simplify
from scorewright_runtime.ir.links import Logistic
from scorewright_runtime.ir.nodes import Band, Cut, Lookup, Match, Recode, Sum
from scorewright_runtime.ir.program import Classification, Input, Program


def simplified(*nodes, terms):
    tail = Sum("score", terms), Band("decision", "score", (0.5,))
    inputs = Input("x", "number"), Input("z", "number"), Input("s", "string")
    target = Classification("y", (0, 1), "decision", Logistic("score"))
    return simplify(Program.of(inputs, (*nodes, *tail), (target,))).nodes[:-1]


def test_stumps_on_a_column_fold_into_one_table():
    stumps = []
    for number, edge in enumerate([1.0, 2.0, 1.0, 2.0]):
        stumps += Cut(f"c{number}", "x", (edge,)), Lookup(f"w{number}", (f"c{number}",), (0, -1, 1))
    cut, lookup, _ = simplified(*stumps, terms=("w0", "w1", "w2", "w3"))
    assert (cut.edges, lookup.table) == ((1.0, 2.0), (0, -4, 0, 4))


def test_chained_tables_fold_into_one():
    *_, lookup, _ = nodes = simplified(
        Cut("a", "x", ()),
        Cut("b", "z", ()),
        Recode("joint", ("a", "b"), (0, 1, 1, 0), 2),
        Lookup("w", ("joint",), (-1.0, 1.0)),
        terms=("w",),
    )
    assert (len(nodes), lookup.keys, lookup.table) == (4, ("a", "b"), (-1, 1, 1, -1))


def test_equal_neighbours_merge_but_equal_strangers_do_not():
    cut, lookup, _ = simplified(
        Cut("c", "x", (1.0, 2.0, 3.0)), Lookup("w", ("c",), (5.0, 5.0, 5.0, 6.0, 5.0)), terms=("w",)
    )
    assert (cut.edges, lookup.table) == ((2.0, 3.0), (5, 5, 6, 5))


def test_a_level_that_weighs_nothing_stays_listed():
    match, *_ = simplified(
        Match("m", "s", (("a",), ("b",), ("c",))),
        Lookup("w", ("m",), (0.0, 0.0, 1.0, 0.0, 1.0)),
        terms=("w",),
    )
    assert match.groups == (("a", "c"), ("b",))


def test_a_flat_table_and_dead_nodes_go():
    nodes = Cut("c", "x", (1.0,)), Cut("dead", "z", ()), Lookup("w", ("c",), (2.0, 2.0, 2.0))
    assert simplified(*nodes, terms=("w",)) == (Sum("score", (), 2.0),)
