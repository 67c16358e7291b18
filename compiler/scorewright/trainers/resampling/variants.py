"""The three variants. Each says how to estimate a leaf and a join, and how to bin the result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, logit

from scorewright.binning.bins import ordinary_codes
from scorewright.binning.statistics import PRIOR_WEIGHT
from scorewright.trainers.resampling.estimates import (
    Estimate,
    frequencies,
    ridge_logistic,
    shrunk,
    smoothed,
)
from scorewright_runtime.arrays import Array, Floats
from scorewright_runtime.nodes import Bins, Cut

# Gains are in nats. Averaging forgives a join that fits noise, so a bag asks for less.
_MARGIN_ALONE, _MARGIN_IN_BAG, _MARGIN_OF_SURFACE = 5.0, 2.0, 2.0
_LEAST_TRIALS = 0.05
_MOST_TRIALS = 1e9
_BUMPS = 4  # along each child's axis
_LINEAR_PENALTY = 1.0
_BUMP_PENALTY = 2.0


@dataclass(frozen=True)
class Variant:
    """The repaired method, for an event whose overall rate is `prior`.

    A join gets, for each child, the logit of each of its bins less that of the prior.
    """

    prior: float
    most_bins: int
    is_bagged: bool

    def entry(self, leaves: int) -> float:
        """What the best leaf must gain over the prior. The best of many gains more by chance."""
        return _MARGIN_ALONE + math.log(leaves)

    def margin(self, optimism: float) -> float:
        """What a join must gain over a chain whose loss includes `optimism`."""
        return _MARGIN_IN_BAG if self.is_bagged else _MARGIN_ALONE

    def leaf(self, bins: Bins, counts: Floats) -> Estimate:
        if not isinstance(bins, Cut):
            return shrunk(counts, np.full(len(counts), self.prior))
        added = PRIOR_WEIGHT * np.array([1 - self.prior, self.prior])
        return smoothed(counts, added, ordinary_codes(bins))

    def join(self, logits: Sequence[Floats], counts: Floats) -> Estimate:
        terms = _linear_terms(logits)
        penalty = np.full(terms.shape[1], _LINEAR_PENALTY)
        return shrunk(counts, ridge_logistic(counts, terms, self.prior, penalty).rates)

    def bin_count(self, rows: float) -> int:
        return min(max(round(rows ** (1 / 3)), 2), self.most_bins)

    def positions(self, rates: Floats, rows: Floats) -> Floats:
        """Each rate's place from 0 to 1, on the scale that is cut into equal bins."""
        shares = rows / rows.sum()
        mean = shares @ rates
        spread = max(shares @ (rates - mean) ** 2 / (mean * (1 - mean)), 1 / _MOST_TRIALS)
        trials = max(1 / spread - 1, _LEAST_TRIALS)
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
        return self.most_bins

    def positions(self, rates: Floats, rows: Floats) -> Floats:
        logits = logit(rates)
        return np.interp(logits, _span(logits[rows > 0]), (0, 1))


VARIANTS = {"repaired": Variant, "literal": LiteralVariant, "unbinned": UnbinnedVariant}


def _linear_terms(logits: Sequence[Floats]) -> Floats:
    """A row for each cell: 1, then the logit of each child's bin."""
    return np.stack(np.meshgrid(1.0, *logits, indexing="ij"), axis=-1).reshape(-1, len(logits) + 1)


def _bumps(logits: Floats) -> Floats:
    """Gaussian bumps, spaced evenly over the logits' range, at each logit."""
    places = np.interp(logits, _span(logits), (0, _BUMPS - 1))
    return np.exp(-(np.subtract.outer(places, np.arange(_BUMPS)) ** 2))


def _span(values: Floats) -> tuple[float, float]:
    return values.min(), values.max()
