"""Writes fitted positions as a program, and as tables for people."""

from collections.abc import Iterator, Sequence

import numpy as np

from scorewright.binning.bins import bin_labels
from scorewright.trainers.builder import ProgramBuilder, Weights
from scorewright.trainers.describe import as_scored, weight_table, without_equal_neighbours
from scorewright.trainers.labels import Outcome
from scorewright.trainers.sequence.chain import Position
from scorewright_runtime.arrays import Floats
from scorewright_runtime.description import Table
from scorewright_runtime.nodes import FIRST_GROUP, Bins, Match
from scorewright_runtime.program import Input, Program


def outcome_input(outcome: Outcome) -> Input:
    """The column in which scoring may be given an outcome that is already known."""
    return Input(outcome.name, "string" if isinstance(outcome.classes[0], str) else "number")


def program_of(
    inputs: Sequence[Input],
    bins: Sequence[Bins],
    outcomes: Sequence[Outcome],
    positions: Sequence[Position],
    known_outcomes: bool,
) -> Program:
    """A look-up for each stump, which the passes fold into one for each column and position."""
    builder = ProgramBuilder(inputs)
    keys = [builder.add(column) for column in bins]
    titles = [column.column for column in bins] + [outcome.name for outcome in outcomes]
    known: tuple[str, ...] = ()  # the node that says up to which position outcomes are known
    targets = []
    for number, (outcome, position) in enumerate(zip(outcomes, positions, strict=True), 1):
        slopes, intercepts = position.lines.T[:, :, None]
        tables = [Weights(outcome.name, known, slopes * position.constant + intercepts)]
        constant = np.zeros(1) if known else tables.pop().table[0]
        for column, votes in position.stumps:
            title = f"{titles[column]} for {outcome.name}"
            tables.append(Weights(title, (*known, keys[column]), (slopes * votes).reshape(-1, 1)))
        targets.append(builder.target(outcome, builder.additive_scores(outcome, constant, tables)))
        label = targets[-1].decision
        if known_outcomes and number < len(outcomes):
            levels = tuple((c if isinstance(c, str) else float(c),) for c in outcome.classes)
            given = builder.add(Match(f"given {outcome.name}", outcome.name, levels))
            chosen = [[0, 1]] * FIRST_GROUP + [[0, 0], [1, 1]]
            label = builder.recode(f"label of {outcome.name}", (given, label), chosen)
            last = [range(number)] * FIRST_GROUP + [[number] * number] * 2
            known = (builder.recode(f"known up to {outcome.name}", (given, *known), last),)
        keys.append(label)
    return builder.finish(targets, sequence=True)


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
    return position.lines @ np.array([[position.constant], [1.0]])
