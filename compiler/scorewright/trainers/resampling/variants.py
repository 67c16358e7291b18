"""How each of the three variants estimates the rates of a tree's tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, expit, gammaln, logit

from scorewright.ir.bins import ordinary_codes
from scorewright.trainers.binning.statistics import PRIOR_WEIGHT
from scorewright.trainers.newton import fit_logistic
from scorewright_runtime.arrays import Array, Floats
from scorewright_runtime.ir.nodes import Bins, Cut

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
