"""What each chart of the report shows."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from scorewright.report.columns import EVALUATED, PREDICTED, TRAINING, ColumnView
from scorewright.report.drawing import COLOURS, GREY, Axis, BarChart, Plot, Series, Style
from scorewright.report.events import Amount, Event
from scorewright.segments import Breakdown
from scorewright.validation import Forecast
from scorewright_runtime.arrays import Floats

_DEPTHS = np.linspace(0.02, 1, 50)  # a rate among fewer rows is mostly noise
_SCORE_BINS = 24
_MAX_RANKED = 30
_MAX_BARS = 30
_BLUE, _ORANGE, _GREEN, *_ = COLOURS


def event_charts(events: Sequence[Event]) -> Iterator[Plot]:
    """Each chart has a line for each event, in the order of `COLOURS`."""

    def lines(
        points: Callable[[Event], tuple[Floats, Floats]], style: Style = "line"
    ) -> list[Series]:
        return [
            Series(own.name if events[1:] else "", colour, y, x, style)
            for own, colour in zip(events, COLOURS, strict=False)
            for x, y in [points(own)]
        ]

    taken, chance = Axis("Rows taken", True), _guide(0, 1, 0, 1)
    axes = Axis("False positive rate", True), Axis("True positive rate", True)
    roc = lines(lambda own: (own.curve.others, own.curve.events))
    yield Plot("ROC", "The dashed line is chance.", *axes, [chance, *roc])
    gains = lines(lambda own: (own.curve.rows, own.curve.events))
    caption = "Rows are taken from the likeliest down."
    yield Plot("Gains", caption, taken, Axis("Share of the class found", True), [chance, *gains])
    lift = lines(lambda e: (_DEPTHS, np.interp(_DEPTHS, e.curve.rows, e.curve.events) / _DEPTHS))
    caption = "The rate in the rows taken, over the rate in all."
    yield Plot("Lift", caption, taken, Axis("Lift"), [_guide(0, 1, 1, 1), *lift])
    separation = [
        *lines(lambda own: _steps(own.curve.thresholds[1:], own.curve.events[1:])),
        *lines(lambda own: _steps(own.curve.thresholds[1:], own.curve.others[1:]), style="dashes"),
        *lines(_widest_distance, style="dots"),
    ]
    axes = Axis("Probability", True), Axis("Share at or above it", True)
    caption = "The class, and the rest (dashed)."
    yield Plot("Kolmogorov-Smirnov", caption, *axes, separation)
    top = max(max(own.predicted.max(), own.observed.max()) for own in events)
    bands = lines(lambda own: (own.predicted, own.observed), style="dots")
    axes = Axis("Mean probability", True), Axis("Observed rate", True)
    yield Plot("Calibration", "One point for each band.", *axes, [_guide(0, top, 0, top), *bands])
    axes = Axis("Recall", True), Axis("Precision", True)
    caption = "The rate in the rows needed to find a share."
    yield Plot("Precision and recall", caption, *axes, lines(_precision))


def _widest_distance(event: Event) -> tuple[Floats, Floats]:
    thresholds, events, others, _ = (part[1:] for part in event.curve)
    widest = np.abs(events - others).argmax()
    return thresholds[[widest, widest]], np.array([others[widest], events[widest]])


def _precision(event: Event) -> tuple[Floats, Floats]:
    _, found, _, rows = (part[event.curve.events >= _DEPTHS[0]] for part in event.curve)
    return np.append(_DEPTHS[0], found.repeat(2)[:-1]), (event.rate * found / rows).repeat(2)


def binary_charts(
    event: Event, forecast: Forecast, points: Floats | None, *, is_wanted: bool
) -> Iterator[Plot]:
    """The charts that only a model of one event has. A wanted one is approved first."""
    yield _score_distribution(forecast, points)
    yield _by_band(event, Axis("Rate", True))
    approved = _DEPTHS[_DEPTHS >= 0.1]
    found = np.interp(approved if is_wanted else 1 - approved, event.curve.rows, event.curve.events)
    rates = event.rate * (found if is_wanted else 1 - found) / approved
    axes = Axis("Rows approved", True), Axis("Rate among them", True)
    yield Plot(
        "Strategy", "The best rows are approved first.", *axes, [Series("", _BLUE, rates, approved)]
    )


def _by_band(figures: Event | Amount, axis: Axis) -> Plot:
    numbers = np.arange(len(figures.predicted), dtype=np.float64)
    bands = Axis("Band, from the highest prediction", names=[f"{n + 1:g}" for n in numbers])
    series = _against(numbers, figures.predicted, figures.observed)
    return Plot("Actual against predicted", "The means of each band.", bands, axis, series)


def _score_distribution(forecast: Forecast, points: Floats | None) -> Plot:
    """How the points, or else the probabilities, are spread in the class and in the rest."""
    scores = forecast.predicted if points is None else points[forecast.rows]
    edges = np.histogram_bin_edges(scores, _SCORE_BINS)
    if points is not None and not (scores % 1).any():  # each bin must hold as many whole numbers
        step = np.ceil(edges[1] - edges[0])
        edges = np.arange(scores.min() - 0.5, scores.max() + step, step)
    series = []
    sides = ("the rest", _BLUE, 1 - forecast.actual), (forecast.name, _ORANGE, forecast.actual)
    for name, colour, is_own in sides:
        counts = np.histogram(scores, edges, weights=forecast.weights * is_own)[0]
        outline = np.pad((counts / counts.sum()).repeat(2), 1)
        series.append(Series(name, colour, outline, edges.repeat(2), "area"))
    across = Axis("Probability", True) if points is None else Axis("Points", has_zero=False)
    caption = "The less they overlap, the better."
    return Plot("Scores by class", caption, across, Axis("Share of the class", True), series)


def amount_charts(amount: Amount) -> Iterator[Plot]:
    yield _by_band(amount, Axis("Mean"))
    ends = [extreme([amount.predicted, amount.observed]) for extreme in (np.min, np.max)]
    series = [_guide(*ends, *ends), Series("", _BLUE, amount.observed, amount.predicted, "dots")]
    axes = Axis("Mean prediction", has_zero=False), Axis("Mean outcome", has_zero=False)
    yield Plot("Calibration", "One point for each band.", *axes, series)
    if amount.lorenz is not None:
        series = [_guide(0, 1, 0, 1), Series("", _BLUE, *amount.lorenz[::-1])]
        axes = Axis("Rows taken", True), Axis("Share of the total", True)
        caption = "Rows are taken from the highest prediction down."
        yield Plot("Lorenz curve", caption, *axes, series)


def month_charts(months: Breakdown) -> Iterator[Plot]:
    dated = [own for own in months.segments if own.is_named]
    across, x = Axis("Month", names=[own.name for own in dated]), np.arange(float(len(dated)))

    def figures(name: str) -> Floats:
        return np.array([getattr(own, name) for own in dated], dtype=np.float64)

    def plot(what: str, axis: Axis, series: list[Series]) -> Iterator[Plot]:
        if drawn := [own for own in series if np.isfinite(own.y).any()]:
            yield Plot(f"{what} by month ({months.column})", "", across, axis, drawn)

    yield from plot("Gini", Axis("Gini"), [Series("", _BLUE, figures("gini"), x, "dots")])
    means = _against(x, figures("predicted"), figures("observed"))
    yield from plot("Calibration", Axis("Mean", not months.is_amount), means)
    moved = [
        Series("the score", _BLUE, figures("score_psi"), x, "dots"),
        Series("the column that moved most", GREY, figures("column_psi"), x, "dots"),
    ]
    yield from plot("Stability", Axis("PSI"), moved)


def column_ranking(views: Sequence[ColumnView]) -> Iterator[BarChart]:
    """`views` are in order of strength."""
    if not (ranked := [view for view in views if view.strength][:_MAX_RANKED]):
        return
    panels = [
        (
            Axis(measure),
            [
                Series(sample, colour, np.array([v.strength[measure][sample] for v in ranked]))
                for sample, colour in zip(by_sample, (_BLUE, _ORANGE), strict=False)
            ],
        )
        for measure, by_sample in ranked[0].strength.items()
    ]
    cut = f"These are the strongest {_MAX_RANKED}." if views[_MAX_RANKED:] else ""
    caption = f"Each column by itself. {cut}"
    yield BarChart("Ranking of the columns", caption, [view.name for view in ranked], panels)


def column_chart(view: ColumnView) -> BarChart:
    def series(figures: dict[str, Floats]) -> list[Series]:
        colours = {TRAINING: _BLUE, EVALUATED: _ORANGE, PREDICTED: GREY}
        return [Series(name, colours[name], own[:_MAX_BARS]) for name, own in figures.items()]

    shares = {sample: rows / (rows.sum() or 1) for sample, rows in view.rows.items()}
    panels = [(Axis("Share of rows", True), series(shares))]
    if view.means:
        axis = Axis("Mean") if view.is_amount else Axis("Rate", True)
        panels.append((axis, series(view.means)))
    if view.effect:
        bars = Series("", _GREEN, view.effect.above_mean[:_MAX_BARS])
        panels.append((Axis(f"{view.effect.noun.capitalize()} vs. mean"), [bars]))
    return BarChart(view.name, "", view.labels[:_MAX_BARS], panels)


def _against(x: Floats, predicted: Floats, observed: Floats) -> list[Series]:
    return [
        Series("predicted", _BLUE, predicted, x, "dots"),
        Series("observed", _ORANGE, observed, x, "dots"),
    ]


def _guide(left: float, right: float, low: float, high: float) -> Series:
    return Series("", GREY, np.array([low, high]), np.array([left, right]), "dashes")


def _steps(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    return x.repeat(2)[1:], y.repeat(2)[:-1]
