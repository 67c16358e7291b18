"""What naive Bayes estimates from one column's counts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scorewright.binning.bins import weighted_codes
from scorewright.binning.statistics import mutual_information
from scorewright_runtime.arrays import Flags, Floats
from scorewright_runtime.nodes import Bins


@dataclass(frozen=True)
class Attribute:
    """A binned column and the weight of each class (columns) in each bin (rows).

    `credit` is the share of the bins' differences that is not put down to chance.
    """

    bins: Bins
    counts: Floats
    credit: float = 1.0

    @cached_property
    def is_level(self) -> Flags:
        """The bins that training rows fell in. Any other is as likely in every class."""
        return self.counts.any(axis=1) & weighted_codes(self.bins)

    @property
    def relevance(self) -> float:
        """Mutual information with the class, less what chance alone would give."""
        counts = self.counts[self.is_level]
        freedom = (len(counts) - 1) * (counts.shape[1] - 1)
        return mutual_information(counts) - freedom / (2 * counts.sum()) if len(counts) else 0.0

    def log_likelihoods(self, rows_left_out: float = 0.0) -> Floats:
        """ln P(bin | class) with Laplace's correction, optionally without a row of that cell."""
        counts = self.counts[self.is_level]
        totals = np.maximum(counts.sum(axis=0) - rows_left_out, 0) + len(counts)
        table = np.zeros_like(self.counts)
        table[self.is_level] = np.log((np.maximum(counts - rows_left_out, 0) + 1) / totals)
        return self.credit * table
