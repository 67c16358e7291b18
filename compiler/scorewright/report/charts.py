"""Draws the charts. No text of the user's goes in: names stand in the page's own legend."""

import io
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scorewright.report.events import Event

COLOURS = ("#1c5d99", "#d55e00", "#009e73", "#b5559b", "#c99700", "#56b4e9")
_GUIDE = "#8a94a0"
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.grid": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GUIDE,
    "axes.labelcolor": "#4a5561",
    "grid.color": "#e8ebef",
    "xtick.color": "#4a5561",
    "ytick.color": "#4a5561",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 1.7,
}
_DEPTHS = np.linspace(0.02, 1, 50)  # a rate among fewer rows is mostly noise


class Chart(NamedTuple):
    title: str
    caption: str
    svg: Markup


def charts(events: Sequence[Event]) -> list[Chart]:
    """Each chart has a line for each event, in the order of `COLOURS`."""
    return [_drawn(title, caption, draw, events) for title, caption, draw in _CHARTS]


def _drawn(
    title: str, caption: str, draw: Callable[[Axes, Event, str], None], events: Sequence[Event]
) -> Chart:
    # The default style shuts out the user's own, and the salt replaces random identifiers.
    with style.context(["default", _STYLE | {"svg.hashsalt": title}]):
        figure = Figure(figsize=(3.6, 2.9))
        axes = figure.add_axes((0.17, 0.15, 0.78, 0.82))
        axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
        axes.xaxis.set_major_formatter(_percent)
        axes.yaxis.set_major_formatter(_percent)
        for event, colour in zip(events, COLOURS, strict=False):
            draw(axes, event, colour)
        axes.set_xlim(left=0)
        axes.set_ylim(bottom=0)
        text = io.StringIO()
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=blank)
    svg = text.getvalue()
    # Every chart names its groups alike, and an identifier may stand once in a page.
    return Chart(title, caption, Markup(re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])))


def _percent(share: float, _: float) -> str:
    return f"{100 * share:g}%"


def _guide(axes: Axes, start: tuple[float, float], slope: float) -> None:
    axes.axline(start, slope=slope, color=_GUIDE, linewidth=0.8, dashes=(4, 3), zorder=1.9)


def _roc(axes: Axes, event: Event, colour: str) -> None:
    axes.plot(event.curve.others, event.curve.events, color=colour)
    axes.set(xlabel="False positive rate", ylabel="True positive rate", xlim=(0, 1))
    _guide(axes, (0, 0), 1)


def _gains(axes: Axes, event: Event, colour: str) -> None:
    axes.plot(event.curve.rows, event.curve.events, color=colour)
    axes.set(xlabel="Rows taken", ylabel="Share of the class found", xlim=(0, 1))
    _guide(axes, (0, 0), 1)


def _lift(axes: Axes, event: Event, colour: str) -> None:
    found = np.interp(_DEPTHS, event.curve.rows, event.curve.events)
    axes.plot(_DEPTHS, found / _DEPTHS, color=colour)
    axes.set(xlabel="Rows taken", ylabel="Lift", xlim=(0, 1))
    axes.yaxis.set_major_formatter("{x:g}")
    _guide(axes, (0, 1), 0)


def _separation(axes: Axes, event: Event, colour: str) -> None:
    thresholds, events, others, _ = (part[1:] for part in event.curve)
    axes.step(thresholds, events, color=colour, where="post")
    axes.step(thresholds, others, color=colour, where="post", linewidth=1, alpha=0.55)
    widest = np.abs(events - others).argmax()
    axes.vlines(thresholds[widest], others[widest], events[widest], colour, "dotted")
    axes.set(xlabel="Probability", ylabel="Share at or above it")


def _calibration(axes: Axes, event: Event, colour: str) -> None:
    axes.plot(event.predicted, event.observed, "o-", color=colour, markersize=3.5, linewidth=1)
    axes.set(xlabel="Mean probability", ylabel="Observed rate")
    _guide(axes, (0, 0), 1)


def _precision(axes: Axes, event: Event, colour: str) -> None:
    _, found, _, rows = (part[event.curve.events >= _DEPTHS[0]] for part in event.curve)
    precision = event.rate * found / rows
    axes.step([_DEPTHS[0], *found], [precision[0], *precision], color=colour)
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1))


_CHARTS = (
    ("ROC", "The dashed line is chance.", _roc),
    ("Gains", "Rows are taken from the highest probability down.", _gains),
    ("Lift", "The rate in the rows taken, over the rate in all.", _lift),
    ("Kolmogorov-Smirnov", "The class (bold), the rest, and their widest gap.", _separation),
    ("Calibration", "One point for each band of rows.", _calibration),
    ("Precision and recall", "The rate in the rows needed to find a share.", _precision),
)
