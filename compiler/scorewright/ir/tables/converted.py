"""The tables that only a converted model has: its trees in brief, its lines and its error bound."""

from collections import Counter
from collections.abc import Iterator

from scorewright.ir.analysis import divisor_of
from scorewright.ir.description import Conversion
from scorewright.table import COUNT, EXACT, SHARE, Cell, Column, Table, columns
from scorewright_runtime.ir.nodes import Bins, Cut, Ramp, Tree
from scorewright_runtime.ir.program import Program


def forest_tables(program: Program) -> Iterator[Table]:
    """A forest is too large to read, so these say only how large, and what it splits on."""
    if not (trees := [node for node in program.nodes if isinstance(node, Tree)]):
        return
    splits = Counter(tree.keys[key] for tree in trees for key in tree.split_keys)
    readers = Counter(key for tree in trees for key in tree.keys)
    rows = [
        (node.column, count, count / splits.total(), readers[node.name], *_sizes(node))
        for node in program.nodes
        if isinstance(node, Bins) and (count := splits[node.name])
    ]
    header: list[Column] = ["column", ("splits", COUNT), ("share", SHARE)]
    header += columns(COUNT, "trees", "cuts", "categories")
    leaves = [tree.size for tree in trees]
    note = f"There are {len(trees):,} distinct trees, with up to {max(leaves):,} leaves each."
    yield Table("Splits", header, sorted(rows, key=lambda row: -row[1]), note)


def _sizes(bins: Bins) -> tuple[int | None, int | None]:
    return (len(bins.edges), None) if isinstance(bins, Cut) else (None, sum(map(len, bins.groups)))


def line_tables(program: Program) -> Iterator[Table]:
    divisor, rows = divisor_of(program), list[tuple[Cell, ...]]()
    for node in program.nodes:
        if isinstance(node, Ramp):
            line = 1 / node.run / divisor, node.origin, node.missing / divisor, node.low, node.high
            rows.append((node.name, *(float(f"{number:.9g}") for number in line)))
    if rows:
        header = ["term", *columns(EXACT, "coefficient", "origin", "if missing", "from", "to")]
        note = (
            "Each adds its coefficient times the column's value less the origin. "
            "A value beyond 'from' or 'to' counts as that end, as it does not in the source."
        )
        yield Table("Linear terms", header, rows, note)


def conversion_table(program: Program, facts: Conversion, *, is_calibrated: bool) -> Table:
    result = "a probability" if program.output_for("probability") else "the prediction"
    bounds = [
        (f"{result}, as a share of it" if facts.relative else result, facts.bound),
        ("the score", facts.score_bound),
        *[("the points", facts.points_bound)] * bool(facts.points_bound),
    ]
    note = f"Every row takes the leaves and bins that it takes in {facts.source}."
    note += " These bounds held before the model was calibrated." * is_calibrated
    rows = [(name, f"{bound:.2g}") for name, bound in bounds]
    return Table("Conversion", ["result", f"differs from {facts.source} by at most"], rows, note)
