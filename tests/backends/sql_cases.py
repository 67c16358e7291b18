"""Models and checks that the tests of every SQL engine share."""

from scorewright import to_sql
from scorewright.verifier import verify_files
from scorewright_runtime import Model
from scorewright_runtime.ir.links import Logistic
from scorewright_runtime.ir.nodes import Band, Cut, Lookup, Match, Sum
from scorewright_runtime.ir.program import Classification, Input, LabelOutput, Program
from tests.conformance.programs import NAMES, NUMBERS, STRINGS


def of_bins(*bins, classes=("no", "yes"), extras=()):
    """A model whose score is the sum of the bins' codes."""
    inputs = (
        Input(node.column, "string" if isinstance(node, Match) and _has_text(node) else "number")
        for node in bins
    )
    weights = [Lookup(f"of {b.name}", (b.name,), tuple(map(float, range(b.size)))) for b in bins]
    nodes = (*bins, *weights, Sum("sum", tuple(w.name for w in weights)), Band("y", "sum", (3.0,)))
    target = Classification("y", classes, "y", Logistic("sum"))
    return Model(Program.of(tuple(inputs), nodes, (target,), extras))


def _has_text(node):
    return isinstance(node.groups[0][0], str)


TEXTS = (
    *STRINGS,
    *("${spark.app.name}", "$1", "'; DROP TABLE rows; --", "\\'", "\\u0041", "/*", "\\" * 1100),
    *("__SQLGLOT__LB__", "x\n  THEN y", "`", "?", ":name", "{x}", "\x85\u2028"),
)
AWKWARD = of_bins(
    Match("text", "a`b\n  THEN %s", tuple((text,) for text in TEXTS)),
    Match("coded", "source", (NUMBERS, (7.0,))),
    *(Cut(f"bin {name}", name, (0.1, 16777216.5)) for name in NAMES),
    classes=("O'B\n", "end\\"),
    extras=(LabelOutput("level", "text", ("", "unseen", *TEXTS)),),
)
CUTS = of_bins(Cut("bin", "x", (0.1, 0.7, 1.14, 1.1400000000000001, 9.16499996, 16777216.5)))
FLAG = of_bins(Cut("bin", "x", (0.5,)))
LEVELS = of_bins(Match("bin", "x", (("a",), ("b", "c", "d", "e", "f", "g", "h"))))


def assert_agrees(engine, model, folder, **options):
    path = folder / "model.sql"
    path.write_bytes(to_sql(model, engine.dialect, **options).encode())
    verification = verify_files(model, [path], engines=[engine])
    assert verification.passed, verification.files[0].engines


def assert_scores(model, rows):
    """Each row holds the column x as the engine stores it, and then the engine's outputs."""
    assert rows
    for x, *outputs in rows:
        assert repr(outputs) == repr(list(model.score_row({"x": x}).values())), x
