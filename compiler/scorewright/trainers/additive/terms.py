"""The terms of an additive score, one table each, and the form of each table's prior."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from scorewright.ir.bins import (
    BinnedColumn,
    code_map,
    joined,
    joined_counts,
    ordinary_codes,
    weighted_codes,
)
from scorewright.ir.builder import as_scores
from scorewright.trainers.additive.fit import ScoreTable
from scorewright.trainers.additive.rules import ColumnRules
from scorewright.trainers.binning.quantiles import quantile_groups
from scorewright.trainers.binning.statistics import PRIOR_WEIGHT, class_prior
from scorewright.trainers.binning.supervised import category_groups, following
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.source import Source
from scorewright_runtime.arrays import Codes, Flags, Floats, Integers
from scorewright_runtime.ir.nodes import Bins, Cut

_BINS_IN_AN_INTERACTION = 12
_PULL_TO_THE_LINE = 0.5
_PULL_OF_UNSEEN = 100.0
_MIN_RATE = 1e-9  # keeps the evidence of a pure bin finite without smoothing


class Form(NamedTuple):
    """A table's prior, as precisions that its variances scale; see `Prior`.

    The weights are a multiple of `line`, plus deviations. `links` tie each deviation to the
    next, and `ridges` to 0. `lone` ones belong to cells that the line says nothing of.
    """

    line: Floats
    links: Floats
    ridges: Floats
    lone: Floats


@dataclass(frozen=True, eq=False)
class Term:
    """One table of the additive score.

    Rows are coded by the cells of `bins`, in which they have `counts`. `groups` joins those into
    the bins that get a weight, and the weights must rise along the bins in `chain`.
    """

    item: str
    bins: tuple[Bins, ...]
    counts: Floats
    groups: Integers
    chain: Integers = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    is_ordered: bool = False
    keys: tuple[str, ...] = ()  # as in `ScoreTable`
    codes: Codes | None = None  # the training rows' cells, if not those that the keys give

    @classmethod
    def of(cls, column: BinnedColumn, *, is_ordered: bool) -> "Term":
        cells = np.arange(column.bins.size)
        return cls(column.name, (column.bins,), column.counts, cells, is_ordered=is_ordered)

    @property
    def column(self) -> BinnedColumn:
        return BinnedColumn(self.bins[0], self.counts)

    @cached_property
    def weighted(self) -> Flags:
        """Which cells may have a weight: not those of unseen categories."""
        sides = list(map(weighted_codes, self.bins))
        return np.outer(*sides).ravel() if len(sides) > 1 else sides[0]

    @cached_property
    def bin_counts(self) -> Floats:
        return joined_counts(self.counts, self.groups)

    @cached_property
    def first_cells(self) -> Integers:
        """A cell of each bin."""
        return np.unique(self.groups, return_index=True)[1]

    @cached_property
    def ordinary(self) -> slice:
        """The bins of a column that are intervals or groups of categories."""
        own = self.groups[ordinary_codes(self.bins[0])]
        return slice(own.min(), own.max() + 1)

    def merged(self, new_bins: Integers) -> "Term":
        """The term with some of its bins joined. The chain keeps to the order of their rates."""
        counts, members = joined_counts(self.bin_counts, new_bins), np.unique(new_bins[self.chain])
        rates = counts[members, -1] / counts[members].sum(axis=1)
        return replace(
            self, groups=new_bins[self.groups], chain=members[rates.argsort(kind="stable")]
        )

    @cached_property
    def unshaped(self) -> "Term":
        """The term in bins that the target has had no say in."""
        return Term.of(self.column, is_ordered=self.is_ordered) if len(self.chain) else self

    @cached_property
    def form(self) -> Form:
        sizes = self.bin_counts.sum(axis=1)
        line, links, ridges, lone = np.zeros((4, len(sizes)))
        if len(self.bins) > 1:
            grid = sizes.reshape(self.bins[0].size, -1)
            line[:] = np.outer(*map(line_along, self.bins, (grid.sum(1), grid.sum(0)))).ravel()
            ridges[:] = 1
        elif len(self.chain):
            evidence = rate_evidence(self.bin_counts)[self.chain, 0]
            line[self.chain], ridges[self.chain] = _standardised(evidence, sizes[self.chain]), 1
        elif self.is_ordered:
            run = self.ordinary
            length = run.stop - run.start
            line[run], ridges[run] = _normal_scores(sizes[run]), _PULL_TO_THE_LINE / length
            links[run.start : run.stop - 1] = length / 4
        lone[ridges == 0] = 1
        lone[self.groups[~self.weighted]] = _PULL_OF_UNSEEN
        return Form(line, links, ridges, lone)

    def table(self, weights: Floats) -> ScoreTable:
        """The finished table, given the weights of the cells."""
        if len(self.bins) != 1 or self.keys:
            return ScoreTable(self.item, self.bins, self.counts, weights, self.keys)
        # A constraint that is met exactly may be missed by a rounding error.
        ordered = following(self.chain, weights[self.first_cells], self.bin_counts)
        return ScoreTable(self.item, (joined(self.bins[0], self.groups),), self.bin_counts, ordered)

    def centred(self, weights: Floats) -> tuple[Floats, Floats]:
        """The cells' weights less their mean over the rows, and that mean.

        The weight 0 that an unseen category or a new missing value gets is then an average row's.
        """
        sizes = self.counts.sum(axis=1) * self.weighted
        has_weight = (self.bin_counts.sum(axis=1)[self.groups] > 0) & self.weighted
        if self.is_ordered:
            has_weight[ordinary_codes(self.bins[0])] = True
        differences = weights - weights[sizes.argmax()]  # so that a flat table is exactly 0
        mean = sizes @ differences / sizes.sum()
        return (differences - mean) * has_weight[:, None], mean + weights[sizes.argmax()]


def column_terms(
    source: Source, names: Collection[str], rules: ColumnRules, max_bins: int
) -> tuple[dict[str, Term], dict[str, str]]:
    """A term for each of the named columns that may be used, and why each other may not."""
    grid = rules.grid(source, [c for c in source.inputs if c.name in names], max_bins)

    def term(column: BinnedColumn) -> Term:
        codes, chain = rules.shape(*column)
        is_ordered = rules.controls[column.name].is_ordered(column.bins)
        if len(chain):
            return Term(column.name, (column.bins,), column.counts, codes, chain, is_ordered)
        is_joined = codes.max() + 1 < len(codes)
        return Term.of(column.joined(codes) if is_joined else column, is_ordered=is_ordered)

    return {column.name: term(column) for column in grid.columns}, grid.left_out


def coarse_codes(column: BinnedColumn) -> Integers:
    """Map a column's codes to a few bins. Numbers are cut at quantiles, ignoring the target.

    A pure interaction shows no effect in either column, so the target cannot guide the cuts.
    """
    counts = column.counts[ordinary_codes(column.bins)]
    if isinstance(column.bins, Cut):
        return code_map(column.bins, quantile_groups(counts.sum(axis=1), _BINS_IN_AN_INTERACTION))
    return code_map(column.bins, category_groups(counts, _BINS_IN_AN_INTERACTION))


def interaction_terms(pairs: Sequence[tuple[Term, Term]], source: Source) -> list[Term]:
    """For each two columns, a term with a cell for each combination of their coarse bins."""
    sides = [tuple(joined(t.bins[0], coarse_codes(t.column)) for t in pair) for pair in pairs]
    distinct = list(dict.fromkeys(bins for both in sides for bins in both))
    ends = np.cumsum([left.size * right.size for left, right in sides])

    def counted(data: TrainingSet) -> Floats:
        codes = dict(zip(distinct, data.codes(distinct, threads=1), strict=True))
        cells = ((codes[a] * b.size + codes[b], a.size * b.size) for a, b in sides)
        return np.vstack([data.counts(*joint) for joint in cells])

    counts = np.split(source.total(counted), ends[:-1]) if pairs else []
    return [
        Term(" & ".join(bins.column for bins in both), both, own, np.arange(len(own)))
        for both, own in zip(sides, counts, strict=True)
    ]


def rate_evidence(counts: Floats, smoothing: float = PRIOR_WEIGHT) -> Floats:
    """ln P(class | bin) / P(class), as scores. The rates are smoothed by `smoothing` rows."""
    prior, sizes = class_prior(counts.sum(axis=0)), counts.sum(axis=1, keepdims=True)
    rates = (counts + smoothing * prior) / np.where(sizes > 0, sizes + smoothing, np.inf)
    return as_scores(np.log(np.where(sizes > 0, np.maximum(rates, _MIN_RATE) / prior, 1)))


def line_along(bins: Bins, sizes: Floats) -> Floats:
    """The normal score of each interval, and 0 for other bins. Two categories lie on a line too."""
    line, run = np.zeros(len(sizes)), ordinary_codes(bins)
    if isinstance(bins, Cut) or run.stop - run.start == 2:
        line[run] = _normal_scores(sizes[run])
    return line


def _normal_scores(sizes: Floats) -> Floats:
    middles = (sizes.cumsum() - sizes / 2 + 0.5) / (sizes.sum() + 1)
    return _standardised(ndtri(middles), sizes)


def _standardised(values: Floats, sizes: Floats) -> Floats:
    shares = sizes / max(sizes.sum(), 1e-300)
    centred = values - shares @ values
    return centred / np.sqrt(shares @ centred**2 + 1e-4)
