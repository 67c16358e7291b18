"""Lists a decision list: its rules, how they did, and the models with which some answer."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from scorewright.ir.bins import condition_text
from scorewright.ir.description import Hits
from scorewright.ir.tables.sums import Explainer, extended
from scorewright.table import COUNT, ROUNDED, SHARE, Cell, Column, Table
from scorewright_runtime.ir.links import Arithmetic
from scorewright_runtime.ir.nodes import (
    AnyNode,
    Band,
    Bins,
    Condition,
    FirstMatch,
    Recode,
    Tree,
    columns_read,
    needed_for,
)

_READING_RULES = (
    "The first rule that holds decides. A missing value fails every comparison and every 'in', "
    "and passes every 'not in', unless the test names it; an unseen category passes only 'not in'."
)
_GUARANTEE = (
    " With {:g}% confidence for each rule, its accuracy on new rows from the same "
    "population is at least its guarantee. That comes from the held-out rows alone, which played "
    "no part in making the list, whereas 'accuracy' is on the rows that made it and flatters it."
)
_INTERVAL = " With the same confidence, its rate of {} lies between 'rate from' and 'rate to'."
_NO_GUARANTEE = (
    " No rows were held out, so there is no guarantee, and 'accuracy' flatters the list."
)
_WEIGHTS = {
    "none": "",
    "whole": " A weight of 3 was taken for three independent rows.",
    "fractional": " With fractional weights it is approximate.",
}


def decision_list_tables(explainer: Explainer, node: FirstMatch) -> Iterator[Table]:
    inner = [own for own in explainer.facts.inner_models if own.rules[0] < node.size]
    names = {rule: own.name for own in inner for rule in own.rules}
    yield _with_hits(explainer, _rules(explainer, node, {}, names))
    for own in inner:
        fixed = _codes_at(explainer, node, own.rules[0])
        sums = explainer.sums(explainer.target.link.scores, fixed)
        terms = explainer.terms(sums, own)
        tables = [*explainer.weights(sums, terms), *explainer.findings(terms, own)]
        match [explainer.nodes[key] for keys in sums.tables for key in keys]:
            case [FirstMatch() as inner_list]:
                tables = [_rules(explainer, inner_list, fixed, {})]
            case [Band() as first, *others] if own.converted_from:
                tables = [_outline(explainer, [first, *others], own.converted_from)]
        yield from (replace(t, title=f"{own.name.capitalize()}: {t.title}") for t in tables)


def _outline(explainer: Explainer, ends: Iterable[AnyNode], source: str) -> Table:
    """The size of a converted model, whose score no table of weights would explain."""
    nodes = needed_for(explainer.program.nodes, (node.name for node in ends))
    read = dict.fromkeys(name for node in nodes for name in columns_read(node))
    row = source, sum(isinstance(node, Tree) for node in nodes), ", ".join(read)
    return Table("Outline", ["converted from", ("trees", COUNT), "columns"], (row,))


def _codes_at(explainer: Explainer, node: FirstMatch, rule: int) -> dict[str, int]:
    """The codes that are known once a rule holds."""
    gates = (
        n for n in explainer.nodes.values() if isinstance(n, Recode) and n.keys == (node.name,)
    )
    return {node.name: rule} | {gate.name: gate.table[rule] for gate in gates}


def _rules(
    explainer: Explainer, node: FirstMatch, fixed: dict[str, int], names: Mapping[int, str]
) -> Table:
    """The rules. `names` are those of the inner models with which some of them answer."""
    target, edge = explainer.target, _decision_edge(explainer)
    rows: list[tuple[Cell, ...]] = []
    for rule, tests in enumerate((*node.rules, ())):
        sums = explainer.sums(target.link.scores, fixed | _codes_at(explainer, node, rule))
        said = " AND ".join(_condition(explainer, test) for test in tests)
        opening = ("IF " if said else "ALWAYS", "ELSE IF " if said else "ELSE")[rule > 0]
        rates = target.link.formula(sums.intercept.tolist(), Arithmetic[float](min, max))
        best = int(np.argmax(rates))
        if edge is not None and target.positive is not None:
            best = target.positive if sums.intercept[0] >= edge else 1 - target.positive
        rate = rates[best if target.positive is None else target.positive]
        answer: tuple[Cell, Cell] = target.classes[best], rate
        if rule in names or sums.tables:
            answer = names.get(rule, "a model"), None
        rows.append((rule + 1, opening + said, *answer))
    of_class = "" if target.positive is None else f" of {target.classes[target.positive]}"
    header: list[Column] = [("rule", COUNT), "condition", "prediction"]
    header.append((f"probability{of_class}", ROUNDED))
    note = _READING_RULES
    if edge is not None and (cutoff := f"{(1 + math.tanh(edge / 2)) / 2:.6g}") != "0.5":
        note += f" The cut-off is {cutoff}: above that probability{of_class}, it is predicted."
    return Table("Rules", header, tuple(rows), note)


def _decision_edge(explainer: Explainer) -> float | None:
    """The lowest score at which the positive class is predicted, if there are two classes."""
    node = explainer.nodes[explainer.target.decision]
    band = explainer.nodes[node.keys[0]] if isinstance(node, Recode) else node
    return band.edges[0] if isinstance(band, Band) and len(band.edges) == 1 else None


def _condition(explainer: Explainer, test: Condition) -> str:
    if isinstance(bins := explainer.nodes[test.key], Bins):
        return condition_text(bins, test.meets(bins.size))
    name, labels = explainer.side(test.key)
    return f"{name} in ({', '.join(labels[code] for code in test.codes)})"


def _with_hits(explainer: Explainer, rules: Table) -> Table:
    if (facts := explainer.facts.rules) is None:
        return rules
    added, note = _hit_columns(facts.training, ""), _NO_GUARANTEE
    if facts.held_out:
        added |= _hit_columns(facts.held_out, "held-out ")
        note = _GUARANTEE.format(100 * facts.confidence)
        if facts.intervals and explainer.target.positive is not None:
            event, held_out = explainer.target.classes[explainer.target.positive], facts.held_out
            added[f"held-out rate of {event}", SHARE] = _shares(held_out.events, held_out.rows)
            added["rate from", SHARE], added["rate to", SHARE] = zip(*facts.intervals, strict=True)
            note += _INTERVAL.format(event)
        added["guarantee", ROUNDED] = facts.guarantees
        note += _WEIGHTS[facts.weights]
    return extended(replace(rules, note=rules.note + note), added)


def _hit_columns(hits: Hits, prefix: str) -> dict[Column, Sequence[Cell]]:
    accuracy = _shares(hits.right, hits.rows)
    return {(f"{prefix}rows", COUNT): hits.rows, (f"{prefix}accuracy", ROUNDED): accuracy}


def _shares(parts: Sequence[float], totals: Sequence[float]) -> list[float | None]:
    return [part / total if total else None for part, total in zip(parts, totals, strict=False)]
