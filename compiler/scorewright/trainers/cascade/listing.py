"""The list as people read it, with each rule's guarantee from the held-out rows."""

from collections.abc import Iterator
from math import inf

import numpy as np
from msgspec.structs import replace

from scorewright.ir.bins import ordinary_codes, value_text
from scorewright.ir.description import Cell, Table
from scorewright.trainers.cascade.decision_list import DecisionList
from scorewright.trainers.cascade.rules import are_counts, lower_bound
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.describe import as_count
from scorewright_runtime.arrays import Flags, Floats
from scorewright_runtime.ir.nodes import FIRST_GROUP, MISSING, UNSEEN, Bins, Cut, Match, operands
from scorewright_runtime.ir.program import Program
from scorewright_runtime.kernel.evaluator import Evaluator

_READING = (
    "The first rule that holds decides. A gap fails every comparison and every 'in', and passes "
    "every 'not in', unless the test names it; a level never seen passes only 'not in'. "
)
_GUARANTEE = (
    "With {confidence:g}% confidence for each rule, its accuracy on new rows from the same "
    "population is at least its guarantee. That comes from the held-out rows alone, which played "
    "no part in making the list, whereas 'accuracy' is on the rows that made it and flatters it."
)
_NO_GUARANTEE = "No rows were held out, so there is no guarantee, and 'accuracy' flatters the list."
_WEIGHTS = " A weight of 3 was taken for three independent rows."


def rule_table(
    made: DecisionList,
    program: Program,
    data: TrainingSet,
    held_out: Floats,
    confidence: float,
    threads: int | None,
) -> Table:
    """What each rule says, and how the finished program does on the rows that the rule takes."""
    nodes = [operands(program.outputs[-1])[0], program.targets[0].decision]
    codes = Evaluator(program.inputs, program.nodes, codes=nodes).run(data.frame, threads)[0]
    fired, decisions = map(data.own_rows, codes)
    is_right = decisions == data.labels

    def total(weights: Floats) -> Floats:
        return np.bincount(fired, weights, len(made.rules)).astype(np.float64)

    def record(weights: Floats) -> tuple[list[Cell], list[Cell]]:
        rows, right = total(weights).tolist(), total(weights * is_right).tolist()
        accuracy = (hits / n if n else None for hits, n in zip(right, rows, strict=True))
        return list(map(as_count, rows)), list(accuracy)

    names = ["rule", "condition", "prediction", _rate_name(data), "rows", "accuracy"]
    columns = [*zip(*_statements(made, data), strict=True), *record(data.weights - held_out)]
    note = _NO_GUARANTEE
    if held_out.any():
        rows, right = total(held_out), total(held_out * is_right)
        note = _GUARANTEE.format(confidence=100 * confidence)
        if not are_counts(data.weights):
            # Such weights cannot count rows, so Kish's effective number of rows stands in.
            worth = np.divide(rows, total(held_out**2), out=0 * rows, where=rows > 0)
            rows, right = rows * worth, right * worth
            note += " With fractional weights it is approximate."
        elif data.uneven_weights is not None:
            note += _WEIGHTS
        # Rounded down, so that printing it does not raise it.
        guarantees = np.floor(1_000 * lower_bound(right, rows, confidence)) / 1_000
        names += ["held-out rows", "held-out accuracy", "guarantee"]
        columns += [*record(held_out), guarantees.tolist()]
    return Table("Rules", tuple(names), tuple(zip(*columns, strict=True)), _READING + note)


def inner_tables(made: DecisionList) -> Iterator[Table]:
    for inner in made.models:
        for table in inner.model.description.tables:
            yield replace(table, title=f"{inner.name.capitalize()}: {table.title}")


def condition_text(bins: Bins, allowed: Flags) -> str:
    """A test in words. Edges are printed in full, so the printed list is the model.

    >>> condition_text(Cut("bin", "age", (25.0, 40.5)), np.array([True, False, True, False]))
    '(25 <= age < 40.5 or age is missing)'
    """
    if isinstance(bins, Match):
        return _levels_text(bins, allowed)
    return _interval_text(bins, allowed)


def _interval_text(cut: Cut, allowed: Flags) -> str:
    name, edges, ordinary = cut.column, [-inf, *cut.edges, inf], ordinary_codes(cut)
    specials = dict(zip(cut.specials, allowed[ordinary.stop :], strict=True))
    choices, low, high = [], inf, -inf
    if len(intervals := np.flatnonzero(allowed[ordinary])):
        low, high = edges[intervals[0]], edges[intervals[-1] + 1]
        barred = [value for value, ok in specials.items() if not ok and low <= value < high]
        tests = [_range_text(name, low, high), *(f"{name} != {value_text(v)}" for v in barred)]
        choices.append(" and ".join(tests))
    added = [value for value, ok in specials.items() if ok and not low <= value < high]
    choices += [f"{name} = {value_text(value)}" for value in added]
    choices += [f"{name} is missing"] * bool(allowed[MISSING])
    return choices[0] if len(choices) == 1 else f"({' or '.join(choices)})"


def _range_text(name: str, low: float, high: float) -> str:
    if low == -inf:
        return f"{name} is not missing" if high == inf else f"{name} < {value_text(high)}"
    if high == inf:
        return f"{name} >= {value_text(low)}"
    return f"{value_text(low)} <= {name} < {value_text(high)}"


def _levels_text(match: Match, allowed: Flags) -> str:
    listed = allowed != allowed[UNSEEN]
    levels = [
        repr(level) if isinstance(level, str) else value_text(level)
        for code in np.flatnonzero(listed[FIRST_GROUP:])
        for level in match.groups[code]
    ]
    members = ", ".join(levels + ["missing"] * bool(listed[MISSING]))
    return f"{match.column} {'not in' if allowed[UNSEEN] else 'in'} ({members})"


def _rate_name(data: TrainingSet) -> str:
    outcome = data.outcome
    return "probability" + (f" of {outcome.classes[outcome.positive]}" * (outcome.scores == 1))


def _statements(made: DecisionList, data: TrainingSet) -> Iterator[tuple[Cell, ...]]:
    """Each rule's number, condition, prediction and probability."""
    outcome = data.outcome
    model_of = {position: inner.name for inner in made.models for position in inner.rules}
    for position, (rule, rates) in enumerate(zip(made.rules, made.rates, strict=True)):
        tests = " AND ".join(condition_text(made.bins[c], ok) for c, ok in rule.merged())
        opening = ("IF " if tests else "ALWAYS", "ELSE IF " if tests else "ELSE")[position > 0]
        best = int(rates.argmax())
        rate = float(rates[outcome.positive if outcome.scores == 1 else best])
        answer = (model_of[position], None) if position in model_of else None
        yield (position + 1, opening + tests, *(answer or (outcome.classes[best], rate)))
