"""Fits the additive methods to more rows than memory holds, by adding up the batches' sums."""

from scorewright.batches.fitting import fit, fit_shards
from scorewright.batches.shards import Shards

__all__ = ["Shards", "fit", "fit_shards"]
