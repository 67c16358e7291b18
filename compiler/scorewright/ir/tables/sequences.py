"""Lists a sequence: each position's intercept, and then its tables of weights."""

from collections.abc import Iterator
from itertools import zip_longest

import numpy as np

from scorewright.ir.description import PositionFacts, SumFacts
from scorewright.ir.tables.sums import Explainer, Sums, weight_table
from scorewright.table import COUNT, EXACT, ROUNDED, Cell, Column, Table, columns
from scorewright_runtime.ir.nodes import Recode
from scorewright_runtime.ir.program import ClassTarget


def sequence_tables(explainer: Explainer) -> Iterator[Table]:
    intercepts: list[tuple[Cell, ...]] = []
    partly_known: list[tuple[Cell, ...]] = []
    tables, targets = [], explainer.program.class_targets
    for target, facts in zip_longest(targets, explainer.facts.positions[: len(targets)]):
        *fewer, sums = _by_outcomes_known(explainer, target, facts)
        intercepts.append((target.name, facts.stumps if facts else None, float(sums.intercept[0])))
        last_known = ["(none)", *(earlier.name for earlier in targets)]
        for name, own in zip(last_known, fewer, strict=False):
            factor = _size(own) / _size(sums) if sums.tables else None
            partly_known.append((target.name, name, factor, float(own.intercept[0])))
        for term in explainer.terms(sums, facts or SumFacts()):
            titled = term._replace(title=f"{target.name}: {term.title}")
            tables.append(weight_table(titled, target))
        _name_outcome(explainer, target, facts.label if facts else target.decision)
    note = (
        "A position's score is its intercept plus one weight from each of its tables. "
        "A bin not listed adds 0."
    )
    header: list[Column] = ["target", ("stumps", COUNT), ("intercept", ROUNDED)]
    yield Table("Positions", header, tuple(intercepts), note)
    if partly_known:
        note = "Unless the last outcome is known, use this intercept, and scale the weights."
        header = ["target", "last outcome known", *columns(ROUNDED, "factor", "intercept")]
        yield Table("With fewer outcomes known", header, tuple(partly_known), note)
    if tried := [own.errors for own in explainer.facts.positions[: len(targets)] if own.errors]:
        note = "The share of wrong labels at each position, on the folds that chose xi."
        header = [("xi", EXACT), *columns(ROUNDED, *(t.name for t in targets[: len(tried)]))]
        rows = [(own[0][0], *(error for _, error in own)) for own in zip(*tried, strict=False)]
        yield Table("Error by xi", header, tuple(rows), note)
    yield from tables


def _by_outcomes_known(
    explainer: Explainer, target: ClassTarget, facts: PositionFacts | None
) -> list[Sums]:
    known = explainer.nodes.get(facts.known) if facts else None
    if not isinstance(known, Recode):
        return [explainer.sums(target.link.scores)]
    found = []
    for code in sorted(set(known.table)):
        # A pass may have made a table read the node's key in its place.
        folded = {} if known.keys[1:] else {known.keys[0]: known.table.index(code)}
        found.append(explainer.sums(target.link.scores, {known.name: code} | folded))
    return found


def _name_outcome(explainer: Explainer, target: ClassTarget, key: str) -> None:
    labels, node = list(map(str, target.classes)), explainer.nodes.get(key)
    if explainer.program.sizes.get(key) == len(labels):
        explainer.outcomes[key] = target.name, labels
        if isinstance(node, Recode) and not node.keys[1:]:
            explainer.outcomes[node.keys[0]] = target.name, [labels[code] for code in node.table]


def _size(sums: Sums) -> float:
    return float(sum(np.abs(table).sum() for table in sums.tables.values()))
