"""Selects columns and pairwise interactions by their Bayes factors."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from scorewright.ir.bins import BinnedColumn, joined_counts
from scorewright.ir.builder import as_scores
from scorewright.trainers.apm.log_loss import CodedRows
from scorewright.trainers.apm.terms import Term, coarse_codes, smoothness
from scorewright.trainers.binning.statistics import class_prior, entry_cost, mutual_information
from scorewright_runtime.arrays import Floats

FEW_COLUMNS = 32  # among no more, the penalties alone keep noise harmless
_STRENGTHS = np.array([300.0, 60.0, 12.0, 2.5, 0.5])  # of the refit's penalty, read as a prior
_STEPS_IN_A_ROUND = 4  # with fewer, what is left over lets in columns that repeat the others
_MIN_CURVATURE = 1e-9

_MIN_MERIT = 4.0
_CELL_PENALTIES = np.array([1.25, 5.0, 20.0, 80.0, 320.0])
_MAX_TABLES = 10_000  # pairs times scores, which sets the memory
_MAX_UPDATES = 4e9  # tables times rows: some seconds
_MIN_COLUMNS = 20


def select(
    terms: Sequence[Term], rows: CodedRows, totals: Floats, kept: Collection[int]
) -> list[int]:
    """Forward selection: the positions of the `kept` terms and of those that were selected.

    A term is selected if its log Bayes factor exceeds `entry_cost`. Each round admits a few, then
    refits the selected terms roughly, so that redundant columns have nothing left to explain.
    """
    priors, tables = _Priors(terms, rows), np.zeros((rows.cells, rows.width))
    tables[0] = as_scores(np.log(class_prior(totals)))
    strengths: dict[int, float] = {}
    while True:
        slopes, curvatures = rows.derivatives(tables)
        factors = np.array([priors.log_bayes_factors(slopes, curvatures, g) for g in _STRENGTHS])
        if not (admitted := list(_admitted(factors.max(axis=0), strengths))):
            return sorted({*strengths, *kept})
        strengths |= {j: _STRENGTHS[factors[:, j].argmax()] for j in admitted}
        chosen = rows.of_terms(list(strengths))
        for _ in range(_STEPS_IN_A_ROUND):
            slopes, curvatures = chosen.derivatives(tables)
            step = priors.step(slopes, curvatures, strengths)
            # Each table's step was found alone, so together they overshoot.
            gain, bend = np.vdot(step, slopes), chosen.curvature(tables, step)
            tables = tables - (step * (gain / bend) if bend > abs(gain) else step)


def _admitted(factors: Floats, chosen: Collection[int]) -> Iterator[int]:
    """The best terms not yet chosen that repay their entry cost: up to 2 + len(chosen) // 2."""
    waiting = [j for j in np.argsort(-factors, kind="stable").tolist() if j not in chosen]
    for before, j in enumerate(waiting[: 2 + len(chosen) // 2], len(chosen)):
        if factors[j] <= entry_cost(len(factors), before):
            return
        yield j


class _Priors:
    """The refit's penalty as a normal prior on every table. Arrays here are [score, cell]."""

    def __init__(self, terms: Sequence[Term], rows: CodedRows) -> None:
        self._starts, self._width = np.append(0, rows.starts[:-1]), rows.width
        self._sizes = np.diff(self._starts, append=rows.cells)
        self._adjustable = np.concatenate([[True], *(term.adjustable for term in terms)])
        self._diagonal, self._to_next = smoothness(terms, rows.starts)
        self._of_shift = self._diagonal + self._to_next + np.roll(self._to_next, 1)
        self._pivots = lapack.dpttrf(self._diagonal, self._to_next[:-1])[0]

    def log_bayes_factors(self, slopes: Floats, curvatures: Floats, strength: float) -> Floats:
        """How much likelier each term makes the rows, by Laplace's approximation.

        The intercept is free, so shifting a whole table gains nothing and costs nothing.
        """
        slopes, curvatures = self._centred(slopes, curvatures)
        shift = np.tile(strength * self._of_shift, (self._width, 1))
        pivots, (step, give) = self._solved(curvatures, np.full(1, strength), slopes, shift)
        left_to_shift = self._by_table(curvatures * give)
        gain = self._by_table(slopes * step) + self._by_table(slopes * give) ** 2 / left_to_shift
        cost = self._by_table(np.log(pivots / (strength * self._pivots)))
        cost += np.log(left_to_shift / self._by_table(curvatures))
        return (gain - cost).sum(axis=0)[1:] / 2

    def step(self, slopes: Floats, curvatures: Floats, strengths: dict[int, float]) -> Floats:
        """The penalised Newton step of the intercept, and of each term that has a strength."""
        by_table = np.zeros(len(self._starts))
        by_table[1 + np.array(list(strengths))] = list(strengths.values())
        by_cell = by_table.repeat(self._sizes)
        own_slopes, own_curvatures = self._centred(slopes, curvatures)
        _, (step,) = self._solved(own_curvatures, by_cell, own_slopes * (by_cell > 0))
        step[:, 0] = slopes[0] / own_curvatures[:, 0]
        return np.ascontiguousarray(step.T)

    def _centred(self, slopes: Floats, curvatures: Floats) -> tuple[Floats, Floats]:
        """The derivatives as [score, cell], less the part of each slope that the intercept fits."""
        slopes = slopes.T * self._adjustable
        curvatures = curvatures.T * self._adjustable + _MIN_CURVATURE
        means = self._by_table(slopes) / self._by_table(curvatures)
        return slopes - curvatures * means.repeat(self._sizes, axis=1), curvatures

    def _solved(
        self, curvatures: Floats, strengths: Floats, *targets: Floats
    ) -> tuple[Floats, Floats]:
        """The pivots of the curvatures plus the penalty, and that matrix solved for `targets`."""
        diagonal = (curvatures + strengths * self._diagonal).ravel()
        to_next = np.tile(strengths * self._to_next, self._width)[:-1]
        pivots, _, solved, _ = lapack.dptsv(
            diagonal, to_next, np.reshape(targets, (len(targets), -1)).T
        )
        return pivots.reshape(curvatures.shape), solved.T.reshape(-1, *curvatures.shape)

    def _by_table(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._starts, axis=1)


class Interaction(NamedTuple):
    """Two interacting columns, and the best ridge penalty for their joint cells."""

    left: BinnedColumn
    right: BinnedColumn
    penalty: float


def best_interactions(
    columns: Mapping[int, BinnedColumn], rows: CodedRows, tables: Floats, limit: int
) -> list[Interaction]:
    """Up to `limit` interactions, best first. The columns are given by their position in `rows`.

    Every pair is screened where that is affordable, as an exclusive-or shows in neither
    column alone. Otherwise, every pair among the most informative columns is.
    """
    affordable = min(_MAX_TABLES, _MAX_UPDATES / rows.total_weight) / rows.width
    by_information = sorted(columns, key=lambda j: -mutual_information(columns[j].counts))
    screened = sorted(by_information[: max(int((2 * affordable) ** 0.5), _MIN_COLUMNS)])
    if len(screened) < 2:
        return []
    coarse = {j: coarse_codes(columns[j]).astype(np.uint16) for j in screened}
    filled = {j: joined_counts(columns[j].counts, coarse[j]).any(axis=1).sum() for j in screened}
    size, model = 1 + int(max(map(np.max, coarse.values()))), tables.reshape(-1, rows.width)
    pairs = list(combinations(screened, 2))
    merits = _merits(
        rows.total(lambda sums: sums.pair_sums(model, coarse, size)),
        np.array([(1 - 1 / filled[left]) * (1 - 1 / filled[right]) for left, right in pairs]),
    )
    return [
        Interaction(columns[pairs[k][0]], columns[pairs[k][1]], _CELL_PENALTIES[merits[k].argmax()])
        for k in np.argsort(-merits.max(axis=1), kind="stable")[:limit]
        if merits[k].max() > _MIN_MERIT
    ]


def _merits(sums: Floats, free_shares: Floats) -> Floats:
    """Twice the log Bayes factor of each pair (rows) under each penalty (columns).

    The columns' own tables have already fitted a pair's margins, so only the remaining share
    of its cells' freedom is charged.
    """
    slopes, curvatures = np.split(sums[..., None], 2, axis=2)
    gains = (slopes**2 / (curvatures + _CELL_PENALTIES)).sum(axis=(1, 2))
    costs = np.log1p(curvatures / _CELL_PENALTIES).sum(axis=(1, 2))
    return gains - free_shares[:, None] * costs
