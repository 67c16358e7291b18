"""The rows with which a file checks the engine that loads it. None comes from the user's data."""

import math
from collections.abc import Sequence
from random import Random

from scorewright.backends.pmml.markup import Element, element
from scorewright.backends.pmml.tables import inline_table
from scorewright_runtime.intervals import with_plain_cuts
from scorewright_runtime.model import Model
from scorewright_runtime.nodes import Cut, Match
from scorewright_runtime.program import Label, Output, Program

_ROWS = 32


def model_verification(model: Model, outputs: Sequence[Output]) -> Element:
    inputs = _rows(model.program)
    scored = model.score(inputs or {"": [None] * _ROWS})
    columns = inputs | {output.name: scored[output.name].tolist() for output in outputs}
    tags = [f"field{number}" for number in range(1, len(columns) + 1)]
    fields = (
        element("VerificationField", field=name, column=tag, precision=0, zeroThreshold=0)
        for name, tag in zip(columns, tags, strict=True)
    )
    # A missing value is a cell that is left out.
    rows = (
        {tag: cell for tag, cell in zip(tags, row, strict=True) if cell is not None}
        for row in zip(*columns.values(), strict=True)
    )
    return element(
        "ModelVerification",
        element("VerificationFields", *fields),
        inline_table(rows),
        recordCount=_ROWS,
        fieldCount=len(columns),
    )


def _rows(program: Program) -> dict[str, list[Label | None]]:
    """A row of gaps, then a seeded draw of cuts, the numbers just below them, and levels."""
    marks: dict[str, list[Label | None]] = {column.name: [None] for column in program.used_inputs}
    for node in with_plain_cuts(program.nodes, program.inputs):
        if isinstance(node, Cut):
            below = (math.nextafter(edge, -math.inf) for edge in node.edges)
            # Engines do not agree on how an infinity is spelt.
            marks[node.column] += [x for x in (*node.edges, *below, 0.0) if math.isfinite(x)]
        elif isinstance(node, Match):
            marks[node.column] += [*node.code_of_level(), "(unseen)"]
    random = Random(0)
    return {name: [None, *random.choices(cells, k=_ROWS - 1)] for name, cells in marks.items()}
