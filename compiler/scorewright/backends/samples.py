"""The few rows that an exported file carries, to check the engine that loads it."""

import math
from random import Random

from scorewright_runtime import Model
from scorewright_runtime.ir.intervals import with_plain_cuts
from scorewright_runtime.ir.nodes import Cut, Match, Ramp
from scorewright_runtime.ir.program import Label


def sample_rows(
    model: Model, count: int
) -> tuple[dict[str, list[Label | None]], dict[str, list[Label]]]:
    """The columns of the used inputs, and of the outputs. No row is the user's.

    The first row is all missing. The rest are a seeded draw of bin edges, the numbers just below
    them, and categories.
    """
    program = model.program
    marks: dict[str, list[Label | None]] = {column.name: [None] for column in program.used_inputs}
    for node in with_plain_cuts(program.nodes, program.inputs):
        if isinstance(node, Cut):
            below = (math.nextafter(edge, -math.inf) for edge in node.edges)
            # Engines do not agree on how an infinity is spelt.
            marks[node.column] += [x for x in (*node.edges, *below, 0.0) if math.isfinite(x)]
        elif isinstance(node, Ramp):
            marks[node.column] += [node.low, node.high, node.low / 3 + node.high / 7]
        elif isinstance(node, Match):
            marks[node.column] += [*node.code_of_category(), "(unseen)"]
    random = Random(0)
    inputs = {name: [None, *random.choices(cells, k=count - 1)] for name, cells in marks.items()}
    scored = model.score(inputs or {"": [None] * count})
    return inputs, {name: column.tolist() for name, column in scored.items()}
