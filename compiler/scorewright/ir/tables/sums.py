"""Reads any sum of look-ups out of a program, and lists it as tables of weights."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from scorewright.ir.analysis import flattened
from scorewright.ir.bins import (
    bin_labels,
    information_value,
    interval_text,
    ordinary_codes,
    without_equal_neighbours,
)
from scorewright.ir.description import Facts, SumFacts
from scorewright.table import COUNT, RATE, ROUNDED, Cell, Column, Table, as_count, columns
from scorewright_runtime.arrays import Floats
from scorewright_runtime.ir.links import Mean
from scorewright_runtime.ir.nodes import Band, Bins, Cut, Lookup, Recode, needed_for
from scorewright_runtime.ir.program import Classification, ClassTarget, Program, Regression, Target


class Sums(NamedTuple):
    """An intercept for each value, and by its keys each table: a row a cell, a column a value."""

    intercept: Floats
    tables: dict[tuple[str, ...], Floats]

    def over(self, divisor: float) -> "Sums":
        tables = {keys: table / divisor for keys, table in self.tables.items()}
        return Sums(self.intercept / divisor, tables)


class Term(NamedTuple):
    """One table of a sum, as it is listed. `counts` has no columns where they are unknown."""

    title: str
    sides: list[str]
    labels: list[tuple[str, ...]]
    counts: Floats
    weights: Floats

    def lines(self) -> Iterator[tuple[tuple[str, ...], Floats, list[float]]]:
        """Each cell's labels, counts and weights."""
        return zip(self.labels, self.counts, self.weights.tolist(), strict=True)


class Explainer:
    """A program and its facts, with what every layout of its tables needs of them."""

    def __init__(self, program: Program, facts: Facts) -> None:
        self.program, self.facts, self.target = program, facts, _as_listed(program.targets[0])
        self.nodes = {node.name: node for node in program.nodes}
        self.outcomes: dict[str, tuple[str, list[str]]] = {}  # nodes that give a target's class

    def lookups(self, name: str) -> tuple[float, list[Lookup]]:
        """The constant and the look-ups that a value adds up."""
        constant, terms = flattened(self.program, name)
        return constant, [term for term in terms if isinstance(term, Lookup)]

    def sums(self, values: Sequence[str], fixed: Mapping[str, int] | None = None) -> Sums:
        """The values as tables, for the rows on which some code nodes are `fixed`."""
        intercept, fixed = np.zeros(len(values)), fixed or {}
        tables: dict[tuple[str, ...], Floats] = {}
        for lane, name in enumerate(values):
            intercept[lane], lookups = self.lookups(name)
            for node in lookups:
                whole = np.reshape(node.table, [self.program.sizes[key] for key in node.keys])
                cells = whole[tuple(fixed.get(key, slice(None)) for key in node.keys)].ravel()
                if not (keys := tuple(key for key in node.keys if key not in fixed)):
                    intercept[lane] += cells[0]
                elif cells.any():
                    tables.setdefault(keys, np.zeros((len(cells), len(values))))[:, lane] += cells
        return Sums(intercept, tables)

    def side(self, key: str) -> tuple[str, list[str]]:
        """What a code node tells apart, and a label for each of its codes."""
        node = self.nodes[key]
        if key in self.outcomes:
            return self.outcomes[key]
        if isinstance(node, Bins):
            return node.column, self.labels(node)
        if isinstance(node, Band):
            bounds = (-math.inf, *node.edges), (*node.edges, math.inf)
            return node.value, list(map(interval_text, *bounds))
        inner = self.nodes[node.keys[0]] if isinstance(node, Recode) and not node.keys[1:] else None
        if isinstance(node, Recode) and isinstance(inner, Bins):
            return inner.column, self.joined_labels(inner, node)
        return key, [f"cell {code}" for code in range(self.program.sizes[key])]

    def labels(self, bins: Bins) -> list[str]:
        return bin_labels(bins, self.facts.column_settings.get(bins.column, {}).get("specials"))

    def joined_labels(self, bins: Bins, coarse: Recode) -> list[str]:
        labels, ordinary = self.labels(bins), range(bins.size)[ordinary_codes(bins)]
        parts: list[list[str]] = [[] for _ in range(coarse.size)]
        runs = groupby(range(bins.size), lambda code: (coarse.table[code], code in ordinary))
        for (code, is_ordinary), run in runs:
            codes = list(run)
            if is_ordinary and isinstance(bins, Cut):
                edges = (-math.inf, *bins.edges, math.inf)
                parts[code].append(interval_text(edges[codes[0] - 1], edges[codes[-1]]))
            else:
                parts[code] += map(labels.__getitem__, codes)
        return list(map(", ".join, parts))

    def terms(self, sums: Sums, facts: SumFacts) -> list[Term]:
        known, terms = {own.keys: own for own in facts.counts}, []
        for keys, weights in sums.tables.items():
            names, labels = zip(*map(self.side, keys), strict=True)
            counts, title = self.counts(keys, facts), keys in known and known[keys].title
            sides = list(names) if keys[1:] else ["label" if keys[0] in self.outcomes else "bin"]
            if not keys[1:] and isinstance(bins := self.nodes[keys[0]], Cut):
                # Another table may need cuts that this one does not.
                coarse, counts, weights = without_equal_neighbours(bins, counts, weights)
                labels = (self.labels(coarse),)
            cells = list(product(*labels))
            terms.append(Term(title or " & ".join(names), sides, cells, counts, weights))
        return terms

    def counts(self, keys: tuple[str, ...], facts: SumFacts) -> Floats:
        """Each cell's weight by class or, of an amount: its weight, total and exposure."""
        size = math.prod(self.program.sizes[key] for key in keys)
        for own in facts.counts:
            if own.keys != keys or len(rows := own.by_class[0]) != size:
                continue
            if self.facts.loss and own.totals:
                return np.array([rows, own.totals, own.exposures or rows], dtype=np.float64).T
            if not self.facts.loss and len(own.by_class) == len(self.target.classes):
                return own.cells
        return np.zeros((size, 0))

    def weights(self, sums: Sums, terms: Iterable[Term]) -> Iterator[Table]:
        note = "A score is this intercept plus one weight from each table. A bin not listed adds 0."
        row = tuple(sums.intercept.tolist())
        yield Table("Intercept", _for_each_score("intercept", self.target), (row,), note)
        yield from (weight_table(term, self.target) for term in terms)
        # A key that joins several others needs a table of its own to be understood.
        keys = {key for own in sums.tables for key in own}
        for node in needed_for(self.program.nodes, keys):
            if isinstance(node, Recode) and node.keys[1:]:
                names, labels = zip(*map(self.side, node.keys), strict=True)
                cells = Table(node.name, names, list(product(*labels)))
                yield extended(cells, {("cell", COUNT): node.table})

    def findings(self, terms: Iterable[Term], facts: SumFacts) -> Iterator[Table]:
        if values := [(t.title, information_value(t.counts)) for t in terms if t.counts.any()]:
            yield _ranking("Information value", "table", values)
        if facts.exponents:
            header = ["evidence", *_for_each_score("exponent", self.target)]
            rows: list[tuple[Cell, ...]] = [(name, *own) for name, own in facts.exponents.items()]
            yield Table("Exponents", header, tuple(row for row in rows if len(row) == len(header)))
        if facts.relevance:
            yield _ranking("Relevance", "column", facts.relevance.items())


def _as_listed(target: Target) -> ClassTarget:
    """An amount's tables are listed like those of one class, which all rows have."""
    if not isinstance(target, Regression):
        return target
    return Classification(target.name, (target.name,), "", Mean(target.link.scores))


def weight_table(term: Term, target: ClassTarget) -> Table:
    """Cells that hold no rows and add nothing are not listed."""
    is_counted = bool(term.counts.size)
    rows = tuple(
        (*label, *(tally(counts, target) if is_counted else ()), *weights)
        for label, counts, weights in term.lines()
        if counts.any() or any(weights)
    )
    counted = tally_columns(target) if is_counted else []
    return Table(term.title, [*term.sides, *counted, *_for_each_score("weight", target)], rows)


def tally_columns(target: ClassTarget) -> list[Column]:
    rate = [] if target.positive is None else [f"rate of {target.classes[target.positive]}"]
    return [("rows", COUNT), *columns(RATE, *rate)]


def tally(counts: Floats, target: ClassTarget) -> tuple[Cell, ...]:
    total = float(counts.sum())
    rows = as_count(total) if counts.size else None
    if target.positive is None:
        return (rows,)
    return rows, float(counts[target.positive]) / total if total else None


def _for_each_score(noun: str, target: ClassTarget) -> list[Column]:
    if len(target.link.scores) == 1:
        return [(noun, ROUNDED)]
    return [(f"{noun} for {label}", ROUNDED) for label in target.classes]


def _ranking(title: str, noun: str, values: Iterable[tuple[str, float]]) -> Table:
    ranked = tuple(sorted(values, key=lambda row: -row[1]))
    return Table(title, [noun, (title.lower(), ROUNDED)], ranked)


def extended(table: Table, added: Mapping[Column, Sequence[Cell]]) -> Table:
    """The table with more columns. One of another length is left blank."""
    size = len(table.rows)
    cells: list[Any] = [own if len(own) == size else [None] * size for own in added.values()]
    rows = tuple((*row, *more) for row, *more in zip(table.rows, *cells, strict=True))
    return replace(table, columns=[*table.columns, *added], rows=rows)
