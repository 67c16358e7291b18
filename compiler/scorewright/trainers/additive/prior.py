"""A normal prior on every table, and the marginal likelihood that chooses its variances.

A table has two variances: that of its slope along its `Form`'s line, and that of its deviations
from the line. Shifting a whole table costs nothing, as the intercept is free. The precision is
then a tridiagonal matrix less one of rank two, so all work is linear in the cells.
"""

import math
from collections.abc import Sequence

import numpy as np
from numba.extending import register_jitable
from scipy.special import expit, logit, logsumexp

from scorewright.trainers.additive.terms import Form
from scorewright_runtime.arrays import Floats, Integers
from scorewright_runtime.kernel.jit import OPTIONS, kernel

_LOGS = math.log(4) * np.arange(-7, 4)
# The log variances that are tried: of the slope, and of the deviations from it.
_GRID = np.array([(slope, other) for slope in _LOGS for other in _LOGS if -7 < slope - other < 9])
_GRID = np.column_stack([_GRID, np.logaddexp(*_GRID.T)])  # a lone cell has both variances


def _bells(points: Floats, centres: Floats, variance: float) -> Floats:
    """For each centre (rows), a distribution over the points. Both hold two log variances."""
    distances = ((points[None, :, :2] - centres[:, None]) ** 2).sum(axis=2)
    densities = np.exp(-distances / (2 * variance))
    return densities / densities.sum(axis=1, keepdims=True)


# Tables come in kinds, each with variances about a centre of its own.
_CENTRES = np.array([(log, log - less) for log in _LOGS[1:] for less in (-1.5, 1.5, 4.5)])
_KINDS = _bells(_GRID, _CENTRES, 1.0)
_USUAL_SHARES = _bells(_CENTRES, np.log([[0.1, 0.03]]), 5)[0]
_OF_A_NEWCOMER = _bells(_GRID, np.log([[0.04, 0.01]]), 3.0)[0]  # weaker than those already in
_WEIGHT_OF_USUAL, _WEIGHT_OF_NOISE = 3.0, 0.3  # in tables
_EM_STEPS = 20
_MIN_CURVATURE, _MIN_VARIANCE = 1e-9, 1e-7

_LINE, _LINK, _RIDGE, _LONE, _BAND, _BENT = range(6)


class Forms:
    """The forms of several tables, end to end. Arrays of parameters have the intercept first."""

    def __init__(self, forms: Sequence[Form]) -> None:
        self.starts = np.cumsum([1, *(len(form.line) for form in forms)])
        line, links, ridges, lone = np.hstack([np.zeros((4, 1)), *map(np.array, forms)])
        band = ridges + links + np.roll(links, 1)
        bent = band * line - links * np.roll(line, -1) - np.roll(links * line, 1)
        self.cells = np.column_stack([line, links, ridges, lone, band, bent])

    def information(self, curvatures: Floats) -> Floats:
        """For each table, the curvature along its line and, twice, that of a typical cell."""
        whole = np.tile(curvatures[0].mean(), len(self.starts) - 1)
        of_a_cell = whole / np.diff(self.starts)
        return np.column_stack([whole, of_a_cell, of_a_cell])

    def log_bayes_factors(
        self, x: Floats, slopes: Floats, curvatures: Floats, dispersion: float
    ) -> Floats:
        """How much likelier each table (rows) makes the data under each pair of variances.

        This is Laplace's approximation, from the loss's derivatives at the weights `x`.
        """
        # A parabola overrates one event where none was expected. This is the next term in the
        # expansion of a Poisson likelihood ratio.
        curvatures = (curvatures + np.abs(slopes) / 3) / dispersion
        scores = curvatures * x - slopes / dispersion
        factors = np.zeros((len(self.starts) - 1, len(_GRID)))
        work = np.empty((len(self.cells), 4))
        _log_bayes_factors(
            self.cells, self.starts, np.exp(_GRID), curvatures, scores, work, factors
        )
        return factors


def entry_log_bayes_factors(factors: Floats) -> Floats:
    """Each table's factor, averaged over the variances that a further table may have."""
    return logsumexp(factors + np.log(_OF_A_NEWCOMER), axis=1)


def inclusion_probabilities(factors: Floats, known: int, candidates: int) -> Floats:
    """That each table is more than noise, given its log Bayes factor.

    The share of such tables among the `candidates` is fitted too; `known` others are such.
    """
    share = (known + 1) / (candidates + 2)
    for _ in range(_EM_STEPS):
        found = expit(factors + logit(share))
        share = (known + found.sum() + 0.5) / (candidates + 1)
    return found


def likely_variances(factors: Floats, information: Floats, dropped: int | None) -> Floats:
    """Each table's variances, given its factors and the curvature that each variance meets.

    The shares of the kinds of table, and of noise, are fitted by expectation maximisation, so
    that many weak columns vouch for each other. Tables that were `dropped` count toward the
    noise; None means that no table is noise. A table then gets the variances that shrink it as
    much as its posterior does on average.
    """
    largest = np.maximum(factors.max(axis=1, keepdims=True), 0)
    ratios = np.exp(factors - largest) + 1e-300
    by_kind = np.hstack([ratios @ _KINDS.T, np.exp(-largest)])
    of_noise = 0 if dropped is None else _WEIGHT_OF_NOISE * (1 + dropped)
    shares = usual = np.append(_WEIGHT_OF_USUAL * _USUAL_SHARES, of_noise)
    for _ in range(_EM_STEPS):
        shares = usual + shares * ((1 / (by_kind @ shares)) @ by_kind)
    total = (by_kind @ shares)[:, None]
    posterior = ratios * (shares[:-1] @ _KINDS) / total
    noise = by_kind[:, -1:] * shares[-1] / total
    signals = information[:, None] * np.exp(_GRID)
    shrunk = posterior[..., None] / (1 + signals)
    variances = (shrunk * np.exp(_GRID)).sum(axis=1) / (shrunk.sum(axis=1) + noise)
    return np.maximum(variances, _MIN_VARIANCE)


class Prior:
    """The `Penalty` of tables of given forms and variances."""

    def __init__(self, forms: Forms, variances: Floats) -> None:
        self._tables = forms.cells, forms.starts, variances
        self._work = np.empty((len(forms.cells), 4))

    def times(self, x: Floats) -> Floats:
        product = np.zeros_like(x)
        _times(*self._tables, x, product)
        return product

    def step(self, curvatures: Floats, gradient: Floats) -> Floats:
        """Each table's own Newton step, without the part that the intercept's step covers."""
        step = np.empty_like(gradient)
        step[0] = gradient[0] / (curvatures[0] + _MIN_CURVATURE)
        _steps(*self._tables, curvatures, gradient, self._work, step)
        return step


# Below, P is a table's tridiagonal precision, H its curvatures, and Z its constant and its line.


@register_jitable(**OPTIONS)
def _eliminate(
    cells: Floats, variances: Floats, curvatures: Floats, scores: Floats, work: Floats
) -> tuple[float, float, float]:
    """Eliminate forward in (H + P) x = the centred scores and PZ, leaving the result in `work`.

    Returns the table's constant, its slope, and twice its log Bayes factor.
    """
    tight, loose = 1 / variances[1], 1 / variances[2]
    total = mean = 0.0
    for i in range(len(cells)):
        total, mean = total + curvatures[i] + _MIN_CURVATURE, mean + scores[i]
    mean /= total
    score = flat = bent = carried = own_carried = link = 0.0
    gain = to_flat = to_bent = flats = mixed = log_ratio = 0.0
    bents, ratio = 1 / variances[0], 1.0
    for i in range(len(cells)):
        cell, curvature = cells[i], curvatures[i] + _MIN_CURVATURE
        of_flat = cell[_RIDGE] * tight + cell[_LONE] * loose
        of_bent, diagonal = cell[_BENT] * tight, cell[_BAND] * tight + cell[_LONE] * loose
        inverse = 1 / (diagonal + curvature - carried * link)
        own_pivot = diagonal - own_carried * link
        score = scores[i] - mean * curvature + carried * score
        flat, bent = of_flat + carried * flat, of_bent + carried * bent
        work[i, 0], work[i, 1], work[i, 2], work[i, 3] = score, flat, bent, inverse
        gain += score * score * inverse
        to_flat, to_bent = to_flat + score * flat * inverse, to_bent + score * bent * inverse
        flats += of_flat * (1 + 1e-12) - flat * flat * inverse
        mixed += of_bent - flat * bent * inverse
        bents += of_bent * cell[_LINE] - bent * bent * inverse
        ratio *= own_pivot * inverse
        if ratio < 1e-200:  # one logarithm serves many cells
            log_ratio, ratio = log_ratio + math.log(ratio), 1.0
        link = cell[_LINK] * tight
        carried, own_carried = link * inverse, link / own_pivot
    determinant = flats * bents - mixed * mixed
    constant = (bents * to_flat - mixed * to_bent) / determinant
    slope = (flats * to_bent - mixed * to_flat) / determinant
    log_ratio += math.log(ratio * total / (determinant * variances[0]))
    return constant, slope, gain + constant * to_flat + slope * to_bent + log_ratio


@kernel
def _log_bayes_factors(
    cells: Floats,
    starts: Integers,
    grid: Floats,
    curvatures: Floats,
    scores: Floats,
    work: Floats,
    factors: Floats,
) -> None:
    for table in range(len(factors)):
        own = slice(starts[table], starts[table + 1])
        for lane in range(scores.shape[1]):
            for point in range(len(grid)):
                found = _eliminate(
                    cells[own], grid[point], curvatures[own, lane], scores[own, lane], work
                )
                factors[table, point] += found[2] / 2


@kernel
def _steps(
    cells: Floats,
    starts: Integers,
    variances: Floats,
    curvatures: Floats,
    gradient: Floats,
    work: Floats,
    step: Floats,
) -> None:
    for table in range(len(variances)):
        first, own = starts[table], slice(starts[table], starts[table + 1])
        for lane in range(step.shape[1]):
            constant, slope, _ = _eliminate(
                cells[own], variances[table], curvatures[own, lane], gradient[own, lane], work
            )
            later = 0.0
            for i in range(starts[table + 1] - first - 1, -1, -1):
                later *= cells[first + i, _LINK] / variances[table, 1]
                later += work[i, 0] + constant * work[i, 1] + slope * work[i, 2]
                step[first + i, lane] = later = later * work[i, 3]


@kernel
def _times(cells: Floats, starts: Integers, variances: Floats, x: Floats, product: Floats) -> None:
    """P times what is left of each table without its likeliest constant and slope."""
    for table in range(len(variances)):
        low, high = starts[table], starts[table + 1]
        tight, loose = 1 / variances[table, 1], 1 / variances[table, 2]
        for lane in range(x.shape[1]):
            to_flat = to_bent = flats = mixed = 0.0
            bents = 1 / variances[table, 0]
            for i in range(low, high):
                of_flat = cells[i, _RIDGE] * tight + cells[i, _LONE] * loose
                of_bent = cells[i, _BENT] * tight
                to_flat, to_bent = to_flat + of_flat * x[i, lane], to_bent + of_bent * x[i, lane]
                flats, mixed = flats + of_flat, mixed + of_bent
                bents += of_bent * cells[i, _LINE]
            determinant = flats * bents - mixed * mixed
            constant = (bents * to_flat - mixed * to_bent) / determinant
            slope = (flats * to_bent - mixed * to_flat) / determinant
            before = 0.0
            for i in range(low, high):
                left = x[i, lane] - constant - slope * cells[i, _LINE]
                pull = cells[i - 1, _LINK] * tight * (left - before)
                product[i - 1, lane] -= pull
                product[i, lane] = pull + left * (
                    cells[i, _RIDGE] * tight + cells[i, _LONE] * loose
                )
                before = left
