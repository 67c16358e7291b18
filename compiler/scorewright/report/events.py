"""The figures for one class against the rest: the positive one of two, or each of many."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from scorewright.ranking import Curve, Ranking
from scorewright.table import (
    COUNT,
    EXACT,
    RATE,
    ROUNDED,
    SHARE,
    Cell,
    Column,
    Table,
    as_count,
    columns,
)
from scorewright.trainers.binning.quantiles import quantile_starts, short_decimal
from scorewright.validation import Scored, TargetResults
from scorewright_runtime.arrays import Array, Floats

_BANDS = 10
_SHARES_CUT_OFF = np.array([0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])
_LEEWAY = 0.015  # how far from such a share to look for a round cut-off


@dataclass(frozen=True)
class Event:
    """How well the model finds one class. `rate` is the class's share of the rows.

    `predicted` and `observed` are the mean probability and the rate in each of the `bands`.
    """

    name: str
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
        return 2 * self.auc - 1


def events_of(results: Scored) -> Iterator[Event]:
    """A class that all rows have, or none, cannot be ranked and is left out."""
    in_points = results.program.output_for("points")
    points = None if in_points is None else results.outputs[in_points.name]
    for own in results.by_target():
        classes, positive = own.target.classes, own.target.positive
        for number in range(len(classes)) if positive is None else [positive]:
            if 0 < np.count_nonzero(own.truth == number) < len(own.truth):
                yield _event(own, number, None if points is None else points[own.rows])


def _event(results: TargetResults, number: int, points: Floats | None) -> Event:
    label = str(results.target.classes[number])
    name = f"{results.target.name} = {label}"
    is_event, probabilities = results.truth == number, results.probabilities[:, number]
    ranking = Ranking(probabilities, is_event, results.weights)
    by_risk = ranking if points is None else Ranking(-points, is_event, results.weights)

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
        ("lift", ROUNDED): events / rows / rate,
        ("share of rows so far", SHARE): np.cumsum(rows) / rows.sum(),
        (f"share of class {label} so far", SHARE): np.cumsum(events) / events.sum(),
    }
    lines = zip(*(map(as_count, column.tolist()) for column in bands.values()), strict=True)
    return Event(
        name,
        rate,
        ranking.auc,
        ranking.auc_interval,
        ranking.ks,
        float(np.average((probabilities - is_event) ** 2, weights=results.weights)),
        ranking.thinned_curve(),
        expected / rows,
        events / rows,
        Table(f"Bands for {name}", tuple(bands), tuple(lines)),
        _cutoff_table(by_risk, name, label, in_points=points is not None),
    )


def _cutoff_table(ranking: Ranking, name: str, label: str, *, in_points: bool) -> Table:
    """Each line holds for its cut-off exactly as printed. Points are ranked by their negative."""
    scores, curve = ranking.scores, ranking.curve
    first, last = (
        np.searchsorted(curve.rows[1:], _SHARES_CUT_OFF + side) for side in (-_LEEWAY, _LEEWAY)
    )
    # Where one score spans the leeway, the cut-off goes in the space below it, if there is one.
    last = np.maximum(last, first + 1)
    low, high = (scores[ranks[last < len(scores)]].tolist() for ranks in (last, first))
    cuts = {int((scores >= cut).sum()): cut for cut in map(short_decimal, low, high)}
    lines: list[tuple[Cell, ...]] = []
    for end, cut in cuts.items():
        rates = [
            float(ranking.events[side].sum() / rows) if (rows := ranking.rows[side].sum()) else None
            for side in (slice(end), slice(end, None))
        ]
        shares = (float(part[end]) for part in (curve.rows, curve.events, curve.others))
        lines.append((0.0 - cut if in_points else cut, *shares, *rates))
    header: list[Column] = [
        ("cut-off", EXACT),
        *((f"share of {own} flagged", SHARE) for own in ("rows", f"class {label}", "the rest")),
        *columns(RATE, f"rate of {label} if flagged", f"rate of {label} if not"),
    ]
    side = "points are at or below" if in_points else "probability is at or above"
    note = f"A row is flagged if its {side} the cut-off."
    return Table(f"Cut-offs for {name}", header, tuple(lines), note)
