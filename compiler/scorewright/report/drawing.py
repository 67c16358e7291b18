"""Charts as data. The page draws them as SVG, and a notebook also as matplotlib figures."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader
from markupsafe import Markup

from scorewright.table import printable, templates
from scorewright_runtime.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Style: TypeAlias = Literal["line", "dots", "dashes", "area"]

COLOURS = ("#1c5d99", "#d55e00", "#009e73", "#b5559b", "#c99700", "#56b4e9")
GREY = "#8a94a0"
_MAX_LABEL = 24  # characters


class Series(NamedTuple):
    """A value at each `x`, or for each label of a `BarChart`. NaN is not drawn."""

    name: str
    colour: str
    y: Floats
    x: Floats = np.zeros(0)
    style: Style = "line"


class Axis(NamedTuple):
    """`names`, if any, stand at 0, 1, 2 and so on."""

    label: str
    is_share: bool = False
    has_zero: bool = True
    names: Sequence[str] = ()

    def text(self, tick: float) -> str:
        if self.names:
            return self.names[round(tick)] if 0 <= round(tick) < len(self.names) else ""
        if self.is_share:
            return f"{100 * tick:g}%"
        size, suffix = next((u for u in ((1e9, "G"), (1e6, "M")) if abs(tick) >= u[0]), (1, ""))
        return f"{tick / size:,g}{suffix}"

    def span(self, values: Sequence[Floats]) -> tuple[float, float]:
        known = np.concatenate([*values, np.zeros(int(self.has_zero))])
        known = known[np.isfinite(known)]
        low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
        return low, high if high - low > 1e-9 * abs(low) + 1e-300 else low + (abs(low) or 1)

    def ticks(self, values: Sequence[Floats], count: int) -> list[float]:
        """Round numbers that span the values in about `count` steps."""
        if self.names:
            return list(range(0, len(self.names), math.ceil(len(self.names) / count)))
        low, high = self.span(values)
        unit = 10.0 ** math.floor(math.log10((high - low) / count))
        step = next(k * unit for k in (1, 2, 5, 10) if k * unit * count * 1.2 >= high - low)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return [k * step for k in range(first, last + 1)]

    def scale(self, ticks: list[float], start: float, end: float) -> Callable[[Any], Any]:
        """The function from a value to its place between `start` and `end`."""
        low, high = (-0.5, len(self.names) - 0.5) if self.names else (ticks[0], ticks[-1])
        return lambda value: np.round(start + (end - start) * (value - low) / (high - low), 1)


@dataclass(frozen=True)
class Chart:
    """A picture of the report. A notebook shows it as it is."""

    title: str
    caption: str

    @property
    def legend(self) -> dict[str, str]:
        """The colour of each named series."""
        raise NotImplementedError

    def svg(self) -> Markup:
        raise NotImplementedError

    def figure(self) -> "Figure":
        """The chart as a matplotlib figure, to restyle or to save."""
        # This is slow to import, and the page does without it.
        from matplotlib import rc_context
        from matplotlib.figure import Figure
        from matplotlib.patches import Patch

        with rc_context({"text.parse_math": False, "text.usetex": False}):
            figure = Figure(layout="constrained")
            figure.suptitle(printable(self.title))
            self._draw(figure)
            if keys := [Patch(color=colour) for colour in self.legend.values()]:
                names = list(map(printable, self.legend))
                figure.legend(keys, names, loc="outside lower center", ncols=3, frameon=False)
        return figure

    def _draw(self, figure: "Figure") -> None:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return _macros().in_notebook(self)


@dataclass(frozen=True)
class Plot(Chart):
    """Lines on two axes."""

    x: Axis
    y: Axis
    series: Sequence[Series]

    @property
    def legend(self) -> dict[str, str]:
        return {own.name: own.colour for own in self.series if own.name}

    def svg(self) -> Markup:
        across = self.x.ticks([own.x for own in self.series], 4 if self.x.names else 5)
        up = self.y.ticks([own.y for own in self.series], 5)
        x, y = self.x.scale(across, 56, 322), self.y.scale(up, 212, 8)
        lines = [
            (own, [at for at in zip(x(own.x), y(own.y), strict=True) if np.isfinite(at).all()])
            for own in self.series
        ]
        ticks = [(x(t), self.x.text(t)) for t in across], [(y(t), self.y.text(t)) for t in up]
        return _macros().plot(self, *ticks, lines)

    def _draw(self, figure: "Figure") -> None:
        axes = figure.add_subplot(xlabel=printable(self.x.label), ylabel=printable(self.y.label))
        for own in self.series:
            style = {"dots": "o-", "dashes": "--"}.get(own.style, "-")
            axes.plot(own.x, own.y, style, color=own.colour)
            if own.style == "area":
                axes.fill(own.x, own.y, color=own.colour, alpha=0.2)
        if self.x.names:
            axes.set_xticks(self.x.ticks([], 6))
        axes.xaxis.set_major_formatter(lambda tick, _: self.x.text(tick))
        axes.yaxis.set_major_formatter(lambda tick, _: self.y.text(tick))


@dataclass(frozen=True)
class BarChart(Chart):
    """A line of bars for each label, in panels side by side."""

    labels: Sequence[str]
    panels: Sequence[tuple[Axis, Sequence[Series]]]

    @property
    def legend(self) -> dict[str, str]:
        return {own.name: own.colour for _, series in self.panels for own in series if own.name}

    def svg(self) -> Markup:
        panels, width = [], 400 / len(self.panels)
        for number, (axis, series) in enumerate(self.panels):
            values = [own.y for own in series]
            low, high = axis.span(values)
            ticks = [t for t in axis.ticks(values, 3 if self.panels[1:] else 6) if low <= t <= high]
            x = axis.scale([low, high], 160 + number * width, 132 + (number + 1) * width)
            thickness = 18 / len(series)
            bars = [
                (
                    own.colour,
                    [
                        (x(v), round(22 + 26 * row + (k + 0.5) * thickness, 1))
                        for row, v in enumerate(own.y)
                        if np.isfinite(v)
                    ],
                )
                for k, own in enumerate(series)
            ]
            named = [(x(tick), axis.text(tick)) for tick in ticks]
            panels.append((axis.label, x(low), named, x(0), round(thickness - 0.6, 1), bars))
        return _macros().bars(self, list(map(_shortened, self.labels)), panels)

    def _draw(self, figure: "Figure") -> None:
        rows = np.arange(len(self.labels))
        figure.set_size_inches(9, 1.6 + 0.3 * len(rows))
        [panels] = figure.subplots(1, len(self.panels), sharey=True, squeeze=False)
        panels[0].set_yticks(rows, list(map(_shortened, self.labels)))
        panels[0].invert_yaxis()
        for axes, (axis, series) in zip(panels, self.panels, strict=True):
            thickness = 0.8 / len(series)
            for k, own in enumerate(series):
                axes.barh(rows - 0.4 + (k + 0.5) * thickness, own.y, thickness, color=own.colour)
            axes.set_xlabel(printable(axis.label))
            axes.xaxis.set_major_formatter(lambda tick, _, axis=axis: axis.text(tick))


@cache
def page_templates() -> Environment:
    loaders = [PackageLoader("scorewright.report"), PackageLoader("scorewright.table")]
    return templates().overlay(loader=ChoiceLoader(loaders))


def _macros() -> Any:
    return page_templates().get_template("charts.html").module


def _shortened(label: str) -> str:
    text = printable(label).replace("\n", " ")
    return text if len(text) <= _MAX_LABEL else f"{text[: _MAX_LABEL - 1]}…"
