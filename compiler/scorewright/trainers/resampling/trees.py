"""Grows one tree of rate tables, in one of three variants, for one class against the others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import betainc, expit, gammaln, logit

from scorewright.ir.bins import ordinary_codes, weighted_codes
from scorewright.trainers.binning.statistics import PRIOR_WEIGHT, class_counts, entry_cost
from scorewright.trainers.newton import fit_logistic
from scorewright_runtime.arrays import Array, Codes, Flags, Floats, Integers
from scorewright_runtime.ir.nodes import Bins, Cut
from scorewright_runtime.kernel.jit import kernel

_MIN_RATE = 1e-9  # keeps every logit finite
_WIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)  # in bins; the first is as good as no smoothing
_STRENGTHS = np.array([5.0, 15, 50, 150, 500, 5000])  # in rows
_TOLERANCE = 1e-4  # of a logistic fit, in nats

# Gains are in nats. Averaging forgives a join that fits noise, so a bag asks for less.
_MARGIN_ALONE, _MARGIN_IN_BAG, _MARGIN_OF_SURFACE = 5.0, 2.0, 2.0
_MIN_TRIALS = 0.05
_MAX_TRIALS = 1e9
_BUMPS = 4  # along each child's axis
_LINEAR_PENALTY = 1.0
_BUMP_PENALTY = 2.0


class Estimate(NamedTuple):
    """Each cell's event rate, and by how much the training log loss understates new rows'."""

    rates: Floats
    optimism: float


def bounded(rates: Floats) -> Floats:
    """The rates, kept away from 0 and 1."""
    return rates.clip(_MIN_RATE, 1 - _MIN_RATE)


def log_loss(counts: Floats, rates: Floats) -> float:
    rates = bounded(rates)
    return -float(counts[:, 1] @ np.log(rates) + counts[:, 0] @ np.log1p(-rates))


def frequencies(counts: Floats, prior: float) -> Estimate:
    """Each cell's own rate, or the prior where it is empty."""
    rows = counts.sum(axis=1)
    return Estimate(np.divide(counts[:, 1], rows, out=np.full(len(rows), prior), where=rows > 0), 0)


def smoothed(counts: Floats, added: Floats, ordered: slice) -> Estimate:
    """Add pseudo-counts to every cell, and smooth the `ordered` cells with a Gaussian kernel.

    The kernel's width is chosen by leave-one-out log loss.
    """
    choices = np.tile(added, (len(_WIDTHS), len(counts), 1))
    choices[:, ordered] += _neighbour_shares(len(counts[ordered])) @ counts[ordered]
    return _with_added_rows(counts, choices[_held_out_loss(counts, choices).argmin()])


def shrunk(counts: Floats, expected: Floats) -> Estimate:
    """Shrink each cell toward its expected rate, by empirical Bayes with a beta prior."""
    choices = _STRENGTHS[:, None, None] * np.column_stack([1 - expected, expected])
    filled = counts.any(axis=1)
    seen, added, strengths = counts[filled], choices[:, filled], _STRENGTHS[:, None]
    of_classes = (gammaln(seen + added) - gammaln(added)).sum(axis=(1, 2))
    of_rows = (gammaln(seen.sum(axis=1) + strengths) - gammaln(strengths)).sum(axis=1)
    return _with_added_rows(counts, choices[(of_classes - of_rows).argmax()])


def ridge_logistic(counts: Floats, terms: Floats, prior: float, penalty: Floats) -> Estimate:
    """Fit `logit(rate) = logit(prior) + terms @ w`. The optimism is the degrees of freedom."""
    filled = counts.any(axis=1)
    events, totals, offset = counts[filled, 1], counts[filled].sum(axis=1), logit(prior)
    fit = fit_logistic(terms[filled], events, totals, penalty, offset=offset, tolerance=_TOLERANCE)
    freedom = len(penalty) - float(penalty @ fit.covariance.diagonal())
    return Estimate(bounded(expit(offset + terms @ fit.coefficients)), freedom)


def _with_added_rows(counts: Floats, added: Floats) -> Estimate:
    total = counts + added
    rates = total[:, 1] / total.sum(axis=1)
    return Estimate(rates, float(_held_out_loss(counts, added)) - log_loss(counts, rates))


def _held_out_loss(counts: Floats, added: Floats) -> Floats:
    """The log loss when each row is left out of its cell, for each choice of added rows."""
    own_class = np.maximum(counts - 1, 0) + added
    other_class = (counts + added)[..., ::-1]
    return (counts * np.log1p(other_class / own_class)).sum(axis=(-2, -1))


@cache
def _neighbour_shares(cells: int) -> Floats:
    """For each width, the share of each other cell's rows that a cell borrows."""
    distances = np.subtract.outer(np.arange(cells), np.arange(cells))
    return np.exp(-0.5 * (distances / np.reshape(_WIDTHS, (-1, 1, 1))) ** 2) - np.eye(cells)


@dataclass(frozen=True)
class Variant:
    """The repaired method, for an event whose overall rate is `prior`.

    A join gets, for each child, the logit of each of its bins less that of the prior.
    """

    prior: float
    max_bins: int
    is_bagged: bool

    def entry(self, leaves: int) -> float:
        """What the best leaf must gain over the prior. The best of many gains more by chance."""
        return _MARGIN_ALONE + math.log(leaves)

    def margin(self, optimism: float) -> float:
        """What a join must gain over a chain whose loss includes `optimism`."""
        return _MARGIN_IN_BAG if self.is_bagged else _MARGIN_ALONE

    def leaf(self, bins: Bins, counts: Floats) -> Estimate:
        """Estimate the event rate in each bin of a column."""
        if not isinstance(bins, Cut):
            return shrunk(counts, np.full(len(counts), self.prior))
        added = PRIOR_WEIGHT * np.array([1 - self.prior, self.prior])
        return smoothed(counts, added, ordinary_codes(bins))

    def join(self, logits: Sequence[Floats], counts: Floats) -> Estimate:
        """Estimate the event rate in each combination of the children's probability bins."""
        terms = _linear_terms(logits)
        penalty = np.full(terms.shape[1], _LINEAR_PENALTY)
        return shrunk(counts, ridge_logistic(counts, terms, self.prior, penalty).rates)

    def bin_count(self, rows: float) -> int:
        """The number of probability bins for a tree of this many rows."""
        return min(max(round(rows ** (1 / 3)), 2), self.max_bins)

    def positions(self, rates: Floats, rows: Floats) -> Floats:
        """Each rate's place from 0 to 1, on the scale that is cut into equal bins."""
        shares = rows / rows.sum()
        mean = shares @ rates
        spread = max(shares @ (rates - mean) ** 2 / (mean * (1 - mean)), 1 / _MAX_TRIALS)
        trials = max(1 / spread - 1, _MIN_TRIALS)
        return betainc(trials * mean, trials * (1 - mean), rates)


class LiteralVariant(Variant):
    """The literal method: raw frequencies, bins of equal width, and every column joined."""

    def entry(self, leaves: int) -> float:
        return -math.inf

    def margin(self, optimism: float) -> float:
        return -math.inf

    def leaf(self, bins: Bins, counts: Floats) -> Estimate:
        return frequencies(counts, self.prior)

    def join(self, logits: Sequence[Floats], counts: Floats) -> Estimate:
        return frequencies(counts, self.prior)

    def positions(self, rates: Floats, rows: Floats) -> Floats:
        return rates


class UnbinnedVariant(Variant):
    """A join is a smooth surface over its children's logits, tabulated on an even grid."""

    def margin(self, optimism: float) -> float:
        return optimism + _MARGIN_OF_SURFACE

    def join(self, logits: Sequence[Floats], counts: Floats) -> Estimate:
        linear = _linear_terms(logits)
        bumps: Array = np.ones((1, 1))
        for of_child in logits:
            bumps = np.kron(bumps, _bumps(of_child))
        penalty = np.repeat([_LINEAR_PENALTY, _BUMP_PENALTY], [linear.shape[1], bumps.shape[1]])
        return ridge_logistic(counts, np.hstack([linear, bumps]), self.prior, penalty)

    def bin_count(self, rows: float) -> int:
        return self.max_bins

    def positions(self, rates: Floats, rows: Floats) -> Floats:
        logits = logit(rates)
        return np.interp(logits, _span(logits[rows > 0]), (0, 1))


VARIANTS = {"repaired": Variant, "literal": LiteralVariant, "unbinned": UnbinnedVariant}


def _linear_terms(logits: Sequence[Floats]) -> Floats:
    """A row for each cell: 1, then the logit of each child's bin."""
    terms = np.ones((*map(len, logits), 1 + len(logits)))
    for column, of_child in enumerate(np.ix_(*logits), 1):
        terms[..., column] = of_child
    return terms.reshape(-1, 1 + len(logits))


def _bumps(logits: Floats) -> Floats:
    """Gaussian bumps, spaced evenly over the logits' range, at each logit."""
    places = np.interp(logits, _span(logits), (0, _BUMPS - 1))
    return np.exp(-(np.subtract.outer(places, np.arange(_BUMPS)) ** 2))


def _span(values: Floats) -> tuple[float, float]:
    return values.min(), values.max()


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
