"""The tables that explain a sequence model: its intercepts, and each position's weights."""

from collections.abc import Iterator, Sequence

import numpy as np

from scorewright.ir.bins import bin_labels
from scorewright.ir.builder import Outcome
from scorewright.ir.description import Table
from scorewright.trainers.describe import as_scored, weight_table, without_equal_neighbours
from scorewright.trainers.sequence.chain import Position
from scorewright_runtime.arrays import Floats
from scorewright_runtime.ir.nodes import Bins


def explain(
    bins: Sequence[Bins], outcomes: Sequence[Outcome], positions: Sequence[Position]
) -> Iterator[Table]:
    """The constants, then each position's tables."""
    pairs = list(zip(outcomes, positions, strict=True))
    constants = [
        (outcome.name, len(position.stumps), as_scored(_constants(position), outcome)[-1][0])
        for outcome, position in pairs
    ]
    note = (
        "A position's score is its constant plus one weight from each of its tables. "
        "A bin not listed adds 0."
    )
    yield Table("Positions", ("target", "stumps", "constant"), tuple(constants), note)
    if partly_known := tuple(
        (outcome.name, outcomes[known - 1].name if known else "(none)", float(factor), constant)
        for outcome, position in pairs
        for known, (factor, (constant,)) in enumerate(
            zip(
                position.lines[:-1, 0] / position.lines[-1, 0],
                as_scored(_constants(position), outcome),
                strict=False,
            )
        )
    ):
        note = "Unless the outcome just before is known, use this constant, and scale the weights."
        header = ("target", "last outcome known", "factor", "constant")
        yield Table("With fewer outcomes known", header, partly_known, note)
    for outcome, position in pairs:
        for column, votes in position.tables().items():
            weights, counts = position.lines[-1, 0] * votes[:, None], position.counts[column]
            if column < len(bins):
                shown, counts, weights = without_equal_neighbours(bins[column], counts, weights)
                name, side, labels = shown.column, "bin", bin_labels(shown)
            else:
                earlier = outcomes[column - len(bins)]
                name, side, labels = earlier.name, "label", list(map(str, earlier.classes))
            title = f"{outcome.name}: {name}"
            yield weight_table(title, (side,), zip(labels), counts, weights, outcome)


def _constants(position: Position) -> Floats:
    return position.lines @ np.array([[position.intercept], [1.0]])
