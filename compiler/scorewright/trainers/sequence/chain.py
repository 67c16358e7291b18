"""Fits and calibrates the positions in order, each on the columns and the earlier labels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from scorewright.ir.bins import weighted_codes
from scorewright.trainers.newton import fit_logistic
from scorewright.trainers.sequence.boosting import Boosted, PositionRows, Settings, Stump, boost
from scorewright_runtime.arrays import Array, Codes, Flags, Floats
from scorewright_runtime.ir.nodes import Bins, Cut

Earlier: TypeAlias = Literal["predicted", "observed"] | None

_PRIOR_LINE = np.array([2.0, 0.0])  # boosting's vote estimates half the log odds
_RIDGE = 0.1  # toward that line, so that the fit is unique
_MIN_SLOPE = 1e-3
_STEPS_IN_A_VOTE = 1_024  # rows are pooled at this resolution


class Position(NamedTuple):
    """A fitted position. Its vote is `intercept` plus its stumps, which average 0 over the rows.

    Row k of `lines` is the slope and intercept that turn the vote into log odds when the first
    k outcomes are known. `counts` gives the class weights in the bins of each column used.
    """

    intercept: float
    stumps: list[Stump]
    lines: Floats
    counts: dict[int, Floats]

    def tables(self) -> dict[int, Floats]:
        """The votes of each column's stumps, added up."""
        tables = {column: np.zeros(len(counts)) for column, counts in self.counts.items()}
        for column, votes in self.stumps:
            tables[column] += votes
        return tables


@dataclass(frozen=True)
class Chain:
    """Sequences to fit. Earlier positions are numbered as further columns, after the binned."""

    bins: Sequence[Bins]
    codes: Codes
    labels: Codes
    present: Flags
    earlier: Earlier
    known_outcomes: bool

    def fit(self, counts: Floats, settings: Settings) -> Iterator[tuple[Position, Floats]]:
        """Each position, and every row's log odds there. Rows that count 0 are only scored."""
        bins, length = self.bins, len(self.labels)
        codes = np.vstack([self.codes, self.labels])
        starts = np.cumsum([0, *(column.size for column in bins), *[2] * length])
        ordered = np.array([isinstance(column, Cut) for column in bins] + [False] * length)
        trains_on_predictions = self.earlier == "predicted" and not self.known_outcomes
        # The earlier labels that scoring sees when no outcome is known, when one is, and so on.
        views: list[list[Array]] = [[]]
        margins = np.zeros(len(counts))
        for number, labels in enumerate(self.labels):
            width = len(bins) + (number if self.earlier else 0)
            taken = self.present[number] & (counts > 0)
            own = slice(None) if taken.all() else np.flatnonzero(taken)
            rows = PositionRows(
                codes[:width] if taken.all() else codes[:width].compress(taken, axis=1),
                starts[: width + 1],
                ordered,
                labels[own],
                counts[own],
                margins[own] / max(number, 1),
            )
            # A predicted label is a coarse copy of the columns, and would crowd them out.
            first_columns = len(bins) if settings.real and trains_on_predictions else 0
            boosted = boost(rows, settings, first_columns)
            position = _centred(boosted, rows, bins)
            tables = position.tables()
            of_columns = position.intercept + _votes(tables, codes[: len(bins)], 0)
            if settings.xi < 1 and boosted.stumps:
                reach = abs(boosted.start) + sum(np.abs(s.votes).max() for s in boosted.stumps)
                votes = of_columns + _votes(tables, codes[len(bins) :], len(bins))
                margins += (2.0 * labels - 1) * votes / reach
            with_intercept, lines = settings.real or not boosted.stumps, []
            for view in views:
                votes = np.broadcast_to(of_columns + _votes(tables, view, len(bins)), len(counts))
                line = _calibration(
                    votes[own], rows.labels, rows.counts, boosted.optimism, with_intercept
                )
                log_odds = line[0] * votes + line[1]
                lines.append(line)
                view.append(log_odds > 0)
            yield position._replace(lines=np.array(lines)), log_odds
            if self.known_outcomes:
                views.append(list(self.labels[: number + 1]))
            elif trains_on_predictions:
                codes[len(bins) + number] = views[0][number]


def _centred(boosted: Boosted, rows: PositionRows, bins: Sequence[Bins]) -> Position:
    """Move each stump's mean to the intercept, so that a bin without rows gets an average vote."""
    counts, shares, is_seen = {}, {}, {}
    for column in sorted({stump.column for stump in boosted.stumps}):
        counts[column] = rows.class_counts(column)
        totals = counts[column].sum(axis=1)
        is_seen[column] = totals > 0
        if column < len(bins):
            is_seen[column] &= weighted_codes(bins[column])
            is_seen[column][1:] |= rows.ordered[column]  # an empty interval still lies on a side
        shares[column] = totals * is_seen[column] / (totals @ is_seen[column] or 1.0)
    means = [float(votes @ shares[column]) for column, votes in boosted.stumps]
    stumps = [
        Stump(column, (votes - mean) * is_seen[column])
        for (column, votes), mean in zip(boosted.stumps, means, strict=True)
    ]
    return Position(boosted.start + sum(means), stumps, np.zeros(0), counts)


def _votes(tables: dict[int, Floats], codes: Iterable[Array], first_column: int) -> Floats | float:
    """What the tables give each row, over the columns that `codes` holds."""
    keys = enumerate(codes, first_column)
    return sum(tables[column].take(key) for column, key in keys if column in tables)


def _calibration(
    votes: Floats, labels: Codes, counts: Floats, optimism: float, with_intercept: bool
) -> Floats:
    """Platt scaling: the slope and intercept that turn votes into log odds.

    `optimism` is subtracted from the sum of vote times label, to correct for overfitting.
    The slope is positive, so without an intercept the log odds have the sign of the vote.
    """
    steps = np.rint(votes * _STEPS_IN_A_VOTE).astype(np.int64)
    low, high = steps.min(initial=0), steps.max(initial=0)
    pooled = np.bincount(2 * (steps - low) + labels, counts, 2 * (high - low + 1)).reshape(-1, 2)
    first, second = pooled.sum(axis=0)
    filled = np.flatnonzero(pooled[:, 0] + pooled[:, 1])
    totals = pooled[filled].sum(axis=1)
    events = pooled[filled] @ (1 / (first + 2), (second + 1) / (second + 2))
    design = np.stack([(filled + low) / _STEPS_IN_A_VOTE, np.full(len(filled), with_intercept)])
    # Adding `optimism * slope` to the loss is the same as moving the penalty's centre.
    centre = _PRIOR_LINE - (optimism / _RIDGE, 0)
    line = fit_logistic(design.T, events, totals, np.full(2, _RIDGE), centre=centre).coefficients
    if line[0] < _MIN_SLOPE:  # the votes tell nothing
        return np.array([_MIN_SLOPE, with_intercept * np.log((second + 1) / (first + 1))])
    return line
