"""The figures for an amount, or for one class against the rest: of two, or each of many."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from scorewright.ir.description import MIN_ROWS_FOR_A_MEAN
from scorewright.ranking import Curve, Ranking, gini_of_auc, sums_by, variances_of
from scorewright.table import (
    AMOUNT,
    COUNT,
    EXACT,
    RATE,
    SHARE,
    STATISTIC,
    Cell,
    Column,
    Table,
    as_count,
    columns,
)
from scorewright.trainers.binning.quantiles import quantile_starts, short_decimal
from scorewright.validation import Forecast, Scored
from scorewright_runtime.arrays import Array, Floats, Integers
from scorewright_runtime.ir.program import LabelOutput

_BANDS = 10
_SHARES_CUT_OFF = np.array([0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])
_LEEWAY = 0.015  # how far from such a share to look for a round cut-off


@dataclass(frozen=True)
class Event:
    """How well the model finds one class. `rate` is the class's share of the rows.

    `predicted` and `observed` are the mean probability and the rate in each of the `bands`.
    """

    name: str
    target: str
    rate: float
    auc: float
    auc_interval: tuple[float, float] | None
    ks: float
    brier: float
    curve: Curve
    predicted: Floats
    observed: Floats
    bands: Table
    cutoffs: Table

    @property
    def gini(self) -> float:
        return gini_of_auc(self.auc)


@dataclass(frozen=True)
class Amount:
    """How well the model predicts an amount.

    `predicted` and `observed` are the means in each of the `bands`. `lorenz` has the share of the
    rows and of the total, from the highest prediction down, unless some amounts are negative.
    """

    name: str
    mean_predicted: float
    mean_observed: float
    predicted: Floats
    observed: Floats
    lorenz: tuple[Floats, Floats] | None
    bands: Table


class Grade(NamedTuple):
    """A rating grade's rows. `p_value` is small if its `probability` understates their risk."""

    name: str
    rows: float
    events: float
    probability: float | None
    rate: float | None
    p_value: float | None


def amount_of(forecast: Forecast) -> Amount:
    *_, actual, predicted, weights = forecast
    ranks = np.unique(-predicted, return_inverse=True)[1]
    by_rank = [sums_by(ranks, weights * own) for own in (1, predicted, actual)]
    people = sums_by(ranks, np.maximum(forecast.row_weights, 1))
    starts = _without_small_bands(quantile_starts(by_rank[0], _BANDS), people)
    rows, expected, observed = (np.add.reduceat(own, starts) for own in by_rank)
    lorenz = None
    if actual.min() >= 0 and actual.any():
        taken, found = (np.append(0, own.cumsum()) / own.sum() for own in by_rank[::2])
        depths = np.linspace(0, 1, 101)
        lorenz = depths, np.interp(depths, taken, found)
    lines = tuple(
        (band, as_count(n), e / n, o / n, o / e if e else None)
        for band, (n, e, o) in enumerate(np.column_stack([rows, expected, observed]).tolist(), 1)
    )
    size = "rows" if np.array_equal(weights, forecast.row_weights) else "exposure"
    means = [
        *columns(AMOUNT, "mean prediction", "mean outcome"),
        ("actual over predicted", STATISTIC),
    ]
    bands = Table(f"Bands for {forecast.name}", [*columns(COUNT, "band", size), *means], lines)
    overall = float(expected.sum() / rows.sum()), float(observed.sum() / rows.sum())
    return Amount(forecast.name, *overall, expected / rows, observed / rows, lorenz, bands)


def _without_small_bands(later_starts: Integers, rows: Floats) -> list[int]:
    """Where each band starts, once those too small to show a mean have joined a neighbour."""
    starts = [0]
    for start in later_starts.tolist():
        if min(rows[starts[-1] : start].sum(), rows[start:].sum()) >= MIN_ROWS_FOR_A_MEAN:
            starts.append(start)
    return starts


def grades_of(results: Scored, forecast: Forecast) -> Iterator[Grade]:
    """Each grade, with the Jeffreys test: how likely its true rate is at most its probability."""
    if not isinstance(output := results.program.output_for("grade"), LabelOutput):
        return
    for code, label in enumerate(output.labels):
        own = forecast.among(results.outputs[output.name] == code)
        probability, rate = own.means
        if probability is None or rate is None:
            yield Grade(str(label), 0, 0, None, None, None)
            continue
        rows, events = (float(part.sum()) for part in (own.weights, own.weights * own.actual))
        evidence = rows**2 / variances_of(own.weights).sum()
        p_value = betainc(rate * evidence + 0.5, (1 - rate) * evidence + 0.5, probability)
        yield Grade(str(label), as_count(rows), as_count(events), probability, rate, float(p_value))


def grade_table(grades: Sequence[Grade], label: str) -> Table:
    header = [
        "grade",
        *columns(COUNT, "rows", f"rows of {label}"),
        ("probability", SHARE),
        (f"rate of {label}", RATE),
        ("Jeffreys p-value", STATISTIC),
    ]
    note = "A p-value below 0.05 says that the grade's probability understates its risk."
    return Table("Test of the grades", header, grades, note)


def event_of(forecast: Forecast, points: Floats | None) -> Event:
    """The rows must hold the class and others. `points` are those of all scored rows."""
    name, label, probabilities = forecast.name, forecast.label, forecast.predicted
    is_event, weights = forecast.actual > 0, forecast.weights
    by_risk = ranking = Ranking(probabilities, is_event, weights)
    unit, sign = "probability is", 1
    if points is not None:
        points = points[forecast.rows]
        are_rising = points[probabilities.argmax()] > points[probabilities.argmin()]  # in marketing
        unit, sign = "points are", 1 if are_rising else -1
        by_risk = Ranking(sign * points, is_event, weights)

    starts = np.append(0, quantile_starts(ranking.rows, _BANDS))
    rows, events, expected = (
        np.add.reduceat(part, starts)
        for part in (ranking.rows, ranking.events, ranking.rows * ranking.scores)
    )
    rate = float(events.sum() / rows.sum())
    bands: dict[Column, Array] = {
        ("band", COUNT): np.arange(1, len(rows) + 1),
        ("rows", COUNT): rows,
        ("mean probability", SHARE): expected / rows,
        (f"rate of {label}", RATE): events / rows,
        ("lift", STATISTIC): events / rows / rate,
        ("share of rows so far", SHARE): np.cumsum(rows) / rows.sum(),
        (f"share of class {label} so far", SHARE): np.cumsum(events) / events.sum(),
    }
    lines = zip(*(map(as_count, column.tolist()) for column in bands.values()), strict=True)
    return Event(
        name,
        forecast.target.name,
        rate,
        ranking.auc,
        ranking.auc_interval,
        ranking.ks,
        float(np.average((probabilities - is_event) ** 2, weights=weights)),
        ranking.thinned_curve(),
        expected / rows,
        events / rows,
        Table(f"Bands for {name}", tuple(bands), tuple(lines)),
        _cutoff_table(by_risk, name, label, unit, sign),
    )


def _cutoff_table(ranking: Ranking, name: str, label: str, unit: str, sign: int) -> Table:
    """Each line holds for its cut-off exactly as printed. `sign` times the score is ranked."""
    scores, curve = ranking.scores, ranking.curve
    first, last = (
        np.searchsorted(curve.rows[1:], _SHARES_CUT_OFF + side) for side in (-_LEEWAY, _LEEWAY)
    )
    # Where one score spans the leeway, the cut-off goes in the space below it, if there is one.
    last = np.maximum(last, first + 1)
    low, high = (scores[ranks[last < len(scores)]].tolist() for ranks in (last, first))
    is_flagged = np.greater_equal if sign > 0 else np.greater  # a card's cut-off still passes
    cuts = {int(is_flagged(scores, cut).sum()): cut for cut in map(short_decimal, low, high)}
    lines: list[tuple[Cell, ...]] = []
    for end, cut in cuts.items():
        rates = [
            float(ranking.events[side].sum() / rows) if (rows := ranking.rows[side].sum()) else None
            for side in (slice(end), slice(end, None))
        ]
        shares = (float(part[end]) for part in (curve.rows, curve.events, curve.others))
        lines.append((0.0 + sign * cut, *shares, *rates))
    header: list[Column] = [
        ("cut-off", EXACT),
        *((f"share of {own} flagged", SHARE) for own in ("rows", f"class {label}", "the rest")),
        *columns(RATE, f"rate of {label} if flagged", f"rate of {label} if not"),
    ]
    note = f"A row is flagged if its {unit} {'at or above' if sign > 0 else 'below'} the cut-off."
    return Table(f"Cut-offs for {name}", header, tuple(lines), note)
