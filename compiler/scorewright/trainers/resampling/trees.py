"""Grows one tree of rate tables, for one class against the others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import logit

from scorewright.ir.bins import weighted_codes
from scorewright.trainers.binning.statistics import class_counts, entry_cost
from scorewright.trainers.resampling.variants import (
    Estimate,
    Variant,
    bounded,
    log_loss,
)
from scorewright_runtime.arrays import Codes, Flags, Floats, Integers
from scorewright_runtime.ir.nodes import Bins
from scorewright_runtime.kernel.jit import kernel

Layout: TypeAlias = "str | Sequence[Layout]"

_MAX_REFUSALS = 32  # in a row; the leaves after them are worse still
_EMPTY_CELL_WEIGHT = 1e-9  # gives a mean rate to a bin whose cells hold no rows


@dataclass(frozen=True, eq=False)
class Node:
    """A table of rates. Its cells are a leaf's `bins`, or the combinations of its children's.

    A node with neither has one cell, which holds the prior.
    """

    bins: Bins | None
    children: tuple["Node", ...]
    counts: Floats
    rates: Floats
    bin_of_cell: Integers
    bin_logits: Floats  # less the prior's
    optimism: float
    loss: float  # the optimism included
    leaves: int


class Column(NamedTuple):
    """A column's bins, and the bin of each training row."""

    bins: Bins
    codes: Codes


class Tree(NamedTuple):
    """A tree whose root estimates the rate of class number `event`."""

    title: str
    event: int
    root: Node

    def node_names(self) -> dict[Node, str]:
        """Every node, children first. There is no recursion, as a chain can be very deep."""
        found = [self.root]
        for node in found:
            found += reversed(node.children)
        leaves = {node: node.bins.column for node in reversed(found) if node.bins}
        joins = [node for node in reversed(found) if node.children]
        names = leaves | {node: f"join {number}" for number, node in enumerate(joins, 1)}
        return names or {self.root: "prior"}


class _Branch(NamedTuple):
    """A node that may yet be joined, with the cell of each training row."""

    node: Node
    cells: Codes


class Grower:
    """Fits nodes to weighted rows."""

    def __init__(self, variant: Variant, events: Flags, weights: Floats) -> None:
        self._variant = variant
        self._events = events
        self._weights = weights
        self._bin_count = variant.bin_count(weights.sum())

    def screened(self, columns: Sequence[Column]) -> list[Column]:
        """The best columns, up to the first whose leaf does not repay a cost of entry."""
        of_prior = self._prior().node.loss
        gains = np.array([of_prior - self._leaf(column).node.loss for column in columns])
        ranked = np.argsort(-gains, kind="stable")
        for chosen, gain in enumerate(gains[ranked]):
            cost = entry_cost(len(columns), chosen)
            if cost > 0 and gain < cost:
                return [columns[number] for number in sorted(ranked[:chosen])]
        return list(columns)

    def chain(self, columns: Sequence[Column], shape: str) -> Node:
        """Start from the best leaf, and offer the others to the chain from better to worse."""
        chain = self._prior()
        leaves = sorted(map(self._leaf, columns), key=lambda leaf: leaf.node.loss)
        if not leaves or chain.node.loss - leaves[0].node.loss <= self._variant.entry(len(leaves)):
            return chain.node
        chain, refused = leaves[0], 0
        for start in range(1, len(leaves), 2):
            offered, before = leaves[start : start + 2], chain
            entry = entry_cost(len(leaves), chain.node.leaves)
            if shape != "ternary":
                for leaf in offered:
                    chain = self._better(chain, self._join([chain, leaf]), entry)
            if shape == "ternary" or (shape == "mixed" and len(offered) == 2):
                joined = self._join([before, *offered])
                if shape == "ternary" or joined.node.loss < chain.node.loss:
                    chain = self._better(chain, joined, entry)
            refused = refused + len(offered) if chain is before else 0
            if refused >= _MAX_REFUSALS:
                break
        return chain.node

    def given(self, columns: Sequence[Column], layout: Layout) -> Node:
        """Make every join of `layout`, passing over the names that `columns` lacks."""
        by_name = {column.bins.column: column for column in columns}

        def grow(part: Layout) -> _Branch | None:
            if isinstance(part, str):
                return self._leaf(by_name[part]) if part in by_name else None
            children = list(filter(None, map(grow, part)))
            return self._join(children) if len(children) > 1 else next(iter(children), None)

        return (grow(layout) or self._prior()).node

    def _better(self, kept: _Branch, offered: _Branch, entry: float) -> _Branch:
        gain = kept.node.loss - offered.node.loss
        return offered if gain > self._variant.margin(kept.node.optimism) + entry else kept

    def _prior(self) -> _Branch:
        cells = np.zeros(len(self._events), dtype=np.uint16)
        estimate = Estimate(np.array([self._variant.prior]), 0.0)
        return _Branch(self._node(None, (), self._counts(cells, 1), estimate), cells)

    def _leaf(self, column: Column) -> _Branch:
        counts = self._counts(column.codes, column.bins.size)
        estimate = self._variant.leaf(column.bins, counts * weighted_codes(column.bins)[:, None])
        return _Branch(self._node(column.bins, (), counts, estimate), column.codes)

    def _join(self, branches: Sequence[_Branch]) -> _Branch:
        cells = np.zeros(len(self._events), dtype=np.uint16)
        for child, its_cells in branches:
            _append_key(cells, its_cells, child.bin_of_cell, len(child.bin_logits))
        children = tuple(branch.node for branch in branches)
        logits = [child.bin_logits for child in children]
        counts = self._counts(cells, math.prod(map(len, logits)))
        estimate = self._variant.join(logits, counts)
        return _Branch(self._node(None, children, counts, estimate), cells)

    def _counts(self, cells: Codes, size: int) -> Floats:
        return class_counts(cells, size, self._events, 2, self._weights)

    def _node(
        self, bins: Bins | None, children: tuple[Node, ...], counts: Floats, estimate: Estimate
    ) -> Node:
        rates, rows = bounded(estimate.rates), counts.sum(axis=1)
        places = self._variant.positions(rates, rows) * self._bin_count
        slots = np.minimum(places.astype(np.int64), self._bin_count - 1)
        # Only bins that hold a cell are numbered, so a row can reach every cell of the parent.
        bin_of_cell = (np.cumsum(np.bincount(slots) > 0) - 1)[slots]
        rows = rows + _EMPTY_CELL_WEIGHT
        means = np.bincount(bin_of_cell, rows * rates) / np.bincount(bin_of_cell, rows)
        logits = logit(means) - logit(self._variant.prior)
        loss = log_loss(counts, rates) + estimate.optimism
        leaves = sum(child.leaves for child in children) or 1
        optimism = estimate.optimism
        return Node(bins, children, counts, rates, bin_of_cell, logits, optimism, loss, leaves)


@kernel
def _append_key(cells: Codes, child_cells: Codes, bin_of_cell: Integers, bins: int) -> None:
    """Extend each row's cell by one more key: the bin of its cell in a child."""
    for row in range(len(cells)):
        cells[row] = cells[row] * bins + bin_of_cell[child_cells[row]]
