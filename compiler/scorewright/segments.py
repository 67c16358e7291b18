"""A model's figures for each month, segment or protected group of rows."""

from collections.abc import Iterator, Sized
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from scorewright.cards.events import evident_event
from scorewright.ir.bins import interval_text, value_text
from scorewright.ir.model import Model, model_of
from scorewright.monitoring import BINS_FOR_PEOPLE, FEW_ROWS, baseline_codes, stability
from scorewright.ranking import sums_by
from scorewright.table import AMOUNT, COUNT, SHARE, STATISTIC, TEXT, Cell, Column, Table
from scorewright.trainers.binning.quantiles import distinct_values, quantile_edges
from scorewright.validation import Forecast, Scored, scored
from scorewright_runtime import InputError
from scorewright_runtime.arrays import Flags, Floats, Integers
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.program import Classification

MIN_GROUP_ROWS = 30  # a smaller group's name or outcomes could point at a person
MAX_GROUPS = 120
POOLED, MISSING = "(small groups)", "(missing)"
_MAX_NUMBERS_UNBANDED = 24
_DATE_FORMATS = {
    "%Y-%m-%d": r"^(\d{4}-\d\d?-\d\d?)(?:[T ]|$)",
    "%Y/%m/%d": r"^(\d{4}/\d\d?/\d\d?)(?: |$)",
    "%Y-%m": r"^(\d{4}-\d\d)$",
    "%Y%m%d": r"^((?:19|20)\d{6})$",
    "%Y%m": r"^((?:19|20)\d{4})$",
    "%d.%m.%Y": r"^(\d\d?\.\d\d?\.\d{4})(?: |$)",
    "%d/%m/%Y": r"^(\d\d?/\d\d?/\d{4})(?: |$)",
    "%m/%d/%Y": r"^(\d\d?/\d\d?/\d{4})(?: |$)",
    "%b-%Y": r"^([A-Za-z]{3}-\d{4})$",
}


class Segment(NamedTuple):
    """The figures of one group. One that cannot be measured is None."""

    name: str
    rows: int
    forecast: Forecast | None  # its labelled rows, unless they are too few to show
    gini: float | None
    predicted: float | None
    observed: float | None
    score_psi: float | None
    most_moved: str | None
    column_psi: float | None
    approval_rate: float | None

    @property
    def is_named(self) -> bool:
        """Whether it is one group, and not the pool of small ones or the rows that have none."""
        return self.name not in (POOLED, MISSING)


@dataclass(frozen=True)
class Breakdown:
    """The groups of one column.

    Attributes
    ----------
    column : str
        The column's name.
    is_by_month : bool
        Whether it holds dates.
    segments : tuple of Segment
        Each group's `name`, `rows`, `gini`, mean `predicted` and `observed`, `score_psi`,
        `most_moved` column with its `column_psi`, and `approval_rate`.
    """

    column: str
    is_by_month: bool
    segments: tuple[Segment, ...]
    is_amount: bool
    note: str

    @property
    def approval_ratios(self) -> list[float | None]:
        """Each group's approval rate over the highest of any named group."""
        highest = max((own.approval_rate or 0 for own in self.segments if own.is_named), default=0)
        rates = (own.approval_rate for own in self.segments)
        return [rate / highest if highest and rate is not None else None for rate in rates]

    def table(self) -> Table:
        """A line for each group, without the figures that none has."""
        mean = AMOUNT if self.is_amount else SHARE
        fields: dict[Column, str] = {
            "month" if self.is_by_month else "group": "name",
            ("rows", COUNT): "rows",
            ("Gini", STATISTIC): "gini",
            ("predicted", mean): "predicted",
            ("observed", mean): "observed",
            ("PSI of score", STATISTIC): "score_psi",
            ("column that moved most", TEXT): "most_moved",
            ("its PSI", STATISTIC): "column_psi",
            ("approval rate", SHARE): "approval_rate",
        }
        cells: dict[Column, list[Any]] = {
            heading: [getattr(own, name) for own in self.segments]
            for heading, name in fields.items()
        }
        cells["ratio to highest", STATISTIC] = self.approval_ratios
        cells = {name: own for name, own in cells.items() if any(c is not None for c in own)}
        lines: list[tuple[Cell, ...]] = list(zip(*cells.values(), strict=True))
        return Table(f"By {self.column}", list(cells), lines, self.note)

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def by_group(
    model: Any,
    X: Any,
    by: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    exposure: Any = None,
    cutoff: float | None = None,
) -> Breakdown:
    """Measure a model in each month, segment or protected group.

    Parameters
    ----------
    model : Model or fitted estimator
    X : table
        The rows, with the model's columns.
    by : str or column
        The name of a column of `X`, or a value for each row. Dates are grouped by month, and a
        number with many values into bands. Groups of under 30 rows are pooled.
    y : column, optional
        The outcomes, without which there is no Gini and no observed rate.
    sample_weight, exposure : column, optional
        The rows' weights; and what an amount `y` is the total over.
    cutoff : float, optional
        Decides who is approved, in place of the model's own prediction: a probability if it is
        between 0 and 1, and otherwise points.
    """
    model = model_of(model)
    results = scored(model, X, y, sample_weight, exposure=exposure)
    return breakdown(model, results, X, grouping_column(X, by), cutoff)


def check_cutoff(cutoff: float | None, by: Sized) -> None:
    if cutoff is not None and not len(by):
        raise InputError("a cut-off only decides the approval rates of groups; give --by too")


def grouping_column(X: Any, by: Any) -> pl.Series:
    """The column that `by` names in `X`, or that it is."""
    if isinstance(by, str):
        if by not in Frame(X).names:
            raise InputError(f"there is no column {by!r} to group by")
        return grouping_column(X, X[by]).alias(by)
    if isinstance(by, pl.Series):
        return by.alias(by.name or "group")
    name = str(getattr(by, "name", None) or "group")
    try:
        cells = pa.array(by, from_pandas=True)
    except (TypeError, pa.ArrowException):
        raise InputError("by must be a column's name, or values of one type for the rows") from None
    kind = getattr(cells.type, "value_type", cells.type)
    if isinstance(kind, pa.BaseExtensionType):  # such as pandas' periods and intervals
        cells = pa.array(np.array(list(map(str, by))), mask=np.asarray(cells.is_null()))
    return pl.Series(name, cells)


def breakdown(
    model: Model, results: Scored, X: Any, by: pl.Series, cutoff: float | None
) -> Breakdown:
    """As `by_group`, for rows that are scored already."""
    weights, description = results.weights, model.description
    if len(by) != len(weights):
        raise InputError(f"there are {len(weights)} rows but {len(by)} groups")
    dates = as_dates(by)
    names, groups = _groups(by if dates is None else dates.dt.strftime("%Y-%m"), weights > 0)
    if not names:
        raise InputError(f"{MIN_GROUP_ROWS} rows or more are needed to group by {by.name!r}")
    baselines = (*description.outputs, *description.column_baselines)
    outputs = len(description.outputs)
    codes = baseline_codes(model, Frame.for_program(model.program, X), results.outputs)
    forecasts, decided = list(results.forecasts()), approvals(model, results, cutoff)

    def segment(number: int, name: str) -> Segment:
        chosen = groups == number
        rows = np.flatnonzero(chosen)
        moved = [
            stability(own, sums_by(own_codes[rows], weights[rows], own.bins.size))
            for own, own_codes in zip(baselines, codes, strict=True)
        ]
        others = (own for own in moved[outputs:] if own.name != by.name)
        most = max(others, key=lambda own: own.index, default=None)
        shown = [f for own in forecasts if len((f := own.among(chosen)).rows) >= MIN_GROUP_ROWS]
        ginis = [gini for own in shown if (gini := own.gini) is not None]
        forecast = shown[0] if shown and len(forecasts) == 1 else None

        def mean(values: Floats | Flags | None) -> float | None:
            return None if values is None else float(np.average(values[rows], None, weights[rows]))

        predicted, observed = forecast.means if forecast else (mean(results.predictions), None)
        return Segment(
            name,
            len(rows),
            forecast,
            float(np.mean(ginis)) if ginis else None,
            predicted,
            observed,
            max((own.index for own in moved[:outputs]), default=None),
            most.name if most else None,
            most.index if most else None,
            mean(decided.approved) if decided else None,
        )

    segments = tuple(segment(*pair) for pair in enumerate(names))
    left_out = int(np.count_nonzero(weights)) - sum(own.rows for own in segments)
    note = " ".join(_notes(segments, left_out, decided))
    return Breakdown(by.name, dates is not None, segments, results.is_amount, note)


def _notes(
    segments: tuple[Segment, ...], left_out: int, decided: "Approvals | None"
) -> Iterator[str]:
    if decided:
        yield f"A row is approved {decided.rule}."
    if segments[0].score_psi is not None:
        yield "Each PSI is against all rows of the fit, or of the last calibration."
        if min(own.rows for own in segments) < FEW_ROWS:
            yield f"With under {FEW_ROWS} rows, chance alone can give a large one."
    if segments[-1].name == POOLED:
        yield f"Groups of under {MIN_GROUP_ROWS} rows, or past {MAX_GROUPS} groups, are pooled."
    if left_out:
        yield f"{left_out} row(s) of small groups are too few to show."


def _groups(cells: pl.Series, is_counted: Flags) -> tuple[list[str], Integers]:
    """The groups' names and each row's group, which is -1 if the row is not to be shown."""
    if cells.dtype.is_numeric():
        values = cells.cast(pl.Float64).to_numpy()
        distinct, rows = distinct_values(values, None)
        if len(distinct) > _MAX_NUMBERS_UNBANDED:
            edges = quantile_edges(distinct, rows, BINS_FOR_PEOPLE)
            names = [interval_text(*ends) for ends in pairwise((-np.inf, *edges, np.inf))]
        else:
            edges, names = tuple(distinct[1:]), list(map(value_text, distinct.tolist()))
        codes = np.where(np.isnan(values), len(names), np.searchsorted(edges, values, "right"))
    elif cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        raise InputError(f"rows cannot be grouped by column {cells.name!r}, of {cells.dtype}")
    else:
        texts = cells.cast(pl.String).str.strip_chars().replace("", None)
        names = texts.drop_nulls().unique().sort().to_list()
        codes = (texts.rank("dense") - 1).fill_null(len(names)).to_numpy().astype(np.int64)
    names.append(MISSING)
    sizes = np.bincount(codes[is_counted], minlength=len(names))
    largest = np.sort(np.argsort(-sizes, kind="stable")[:MAX_GROUPS])
    kept = largest[sizes[largest] >= MIN_GROUP_ROWS]
    has_pool = sizes.sum() - sizes[kept].sum() >= MIN_GROUP_ROWS
    numbers = np.full(len(names), len(kept) if has_pool else -1)
    numbers[kept] = np.arange(len(kept))
    names = [names[k] for k in kept] + ([POOLED] if has_pool else [])
    return names, np.where(is_counted, numbers[codes], -1)


def as_dates(cells: pl.Series) -> pl.Series | None:
    """The cells as dates, or None unless all that are filled are dates of one form."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return cells.dt.date()
    if not (cells.dtype.is_integer() or cells.dtype in (pl.String, pl.Categorical, pl.Enum)):
        return None
    texts = cells.cast(pl.String).str.strip_chars().replace("", None)
    distinct = texts.drop_nulls().unique()
    readings = [
        dates
        for form, pattern in _DATE_FORMATS.items()
        if len(distinct) and distinct[:1].str.contains(pattern).all()
        if not (dates := distinct.str.extract(pattern).str.to_date(form, strict=False)).has_nulls()
    ]
    if readings[1:] and not readings[0].equals(readings[1]):
        raise InputError(
            f"column {cells.name!r} may have the day or the month first; write dates as 2024-12-31"
        )
    return texts.replace_strict(distinct, readings[0], default=None) if readings else None


class Approvals(NamedTuple):
    """Which rows are approved, the `rule` in words, and the `risks` by which they are ranked."""

    approved: Flags
    rule: str
    risks: Floats


def approvals(model: Model, results: Scored, cutoff: float | None) -> Approvals | None:
    """By the cut-off, or else by the model's prediction. Only two classes have approvals."""
    target, probabilities = model.program.targets[0], results.predictions
    if not isinstance(target, Classification) or target.positive is None or probabilities is None:
        if cutoff is not None:
            raise InputError("a cut-off needs a model of two classes")
        return None
    label, is_wanted = target.classes[target.positive], favours_positive(model)
    risks = -probabilities if is_wanted else probabilities
    if cutoff is None:
        is_positive = results.outputs[model.program.outputs[0].name] == target.positive
        rule = f"{'if' if is_wanted else 'unless'} the model predicts {label}"
        return Approvals(is_positive == is_wanted, rule, risks)
    if 0 < cutoff < 1:
        rule = f"if its probability of {label} is {'at least' if is_wanted else 'below'} {cutoff:g}"
        return Approvals((probabilities >= cutoff) == is_wanted, rule, risks)
    if (points := results.points) is None or not np.isfinite(cutoff):
        raise InputError(f"the cut-off must be a probability or a scorecard's points, not {cutoff}")
    return Approvals(points >= cutoff, f"with {cutoff:g} points or more", risks)


def favours_positive(model: Model) -> bool:
    """Whether the positive class is the one that is wanted: by a card's points, or by its label."""
    target, card = model.program.targets[0], model.description.scorecard
    if card and card.points is not None:
        return card.favours_positive
    if not isinstance(target, Classification) or target.positive is None:
        return False
    bad = evident_event(target.name, target.classes, is_bad=True)
    return bad is not None and bad != target.classes[target.positive]
