"""All that a report shows, as data and as a page."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from importlib.metadata import version
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from msgspec import structs

import scorewright.report.findings as findings
from scorewright.ir.analysis import positive_class
from scorewright.ir.description import Quality
from scorewright.ir.model import Description, Model, model_of
from scorewright.ir.tables import left_out_table, quality_table
from scorewright.monitoring import Drift, drift
from scorewright.ranking import CONFIDENCE
from scorewright.report.charts import (
    amount_charts,
    binary_charts,
    column_chart,
    column_ranking,
    event_charts,
    month_charts,
)
from scorewright.report.columns import ColumnView, column_views
from scorewright.report.drawing import COLOURS, Chart, page_templates
from scorewright.report.events import (
    Amount,
    Event,
    Grade,
    amount_of,
    event_of,
    grade_table,
    grades_of,
)
from scorewright.report.findings import Finding
from scorewright.report.tallies import error_table
from scorewright.segments import (
    MIN_GROUP_ROWS,
    Breakdown,
    breakdown,
    check_cutoff,
    favours_positive,
    grouping_column,
)
from scorewright.table import COUNT, SHARE, STATISTIC, Cell, Table, columns, html_within
from scorewright.validation import Scored, quality, scored
from scorewright_runtime import InputError
from scorewright_runtime.files import write_whole

if TYPE_CHECKING:
    from scorewright.verifier import Verification

_MAX_COLUMN_CHARTS = 40


@dataclass(frozen=True)
class Evaluation:
    """A model's figures on the rows that `basis` names.

    Attributes
    ----------
    findings : tuple of Finding
        Each test's `topic`, `status` and `text`, the worst first.
    quality : tuple of Quality
        The main figures of each target.
    events : tuple of Event
        The figures of the positive class, or of each of many. An amount has `amount` instead.
    grades : tuple of Grade
        The Jeffreys test of each rating grade.
    breakdowns : tuple of Breakdown
        The figures by month or group.
    stability : Drift or None
        None where the rows are the training rows, held out in turn or not.
    charts : dict of str to Chart
        The pictures by title, but for those of single columns, which are in `column_charts`.
        A chart's `figure()` is a matplotlib figure.
    """

    model: Model = field(repr=False)
    basis: str
    findings: tuple[Finding, ...]
    warnings: tuple[str, ...]
    quality: tuple[Quality, ...]
    events: tuple[Event, ...] = field(repr=False)
    amount: Amount | None = field(repr=False)
    grades: tuple[Grade, ...] = field(repr=False)
    errors: Table | None = field(repr=False)
    breakdowns: tuple[Breakdown, ...] = field(repr=False)
    stability: Drift | None = field(repr=False)
    verification: "Verification | None" = field(repr=False)
    _views: Sequence[ColumnView] = field(repr=False)
    _curves: Sequence[Chart] = field(repr=False)

    @property
    def columns(self) -> tuple[Table, ...]:
        """Each column's rows and outcomes by bin, from the strongest column down."""
        return tuple(view.table() for view in self._views)

    @property
    def charts(self) -> dict[str, Chart]:
        by_month = (c for own in self.breakdowns if own.is_by_month for c in month_charts(own))
        return {c.title: c for c in (*self._curves, *by_month, *column_ranking(self._views))}

    @property
    def column_charts(self) -> dict[str, Chart]:
        return {view.name: column_chart(view) for view in self._views}

    def to_html(self) -> bytes:
        """The report: one page that needs no script, network or other file."""
        return _page(self).encode(errors="replace")

    def save(self, path: str | os.PathLike[str]) -> None:
        write_whole(path, self.to_html())

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        frame = '<iframe sandbox title="Model report" style="width:100%;height:48em;border:0"'
        return f'{frame} srcdoc="{escape(self.to_html().decode())}"></iframe>'


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    exposure: Any = None,
    name: str = "the given table",
    by: Any = None,
    cutoff: float | None = None,
    verification: "Verification | None" = None,
) -> Evaluation:
    """Measure a model or a fitted estimator on labelled rows, which the report calls `name`.

    A row without a label counts only for stability. A `verification` must be this model's.
    With `exposure`, an amount `y` is the total over it. `by` and `cutoff` are as for
    `scorewright.segments.by_group`; `by` may also be a list of names or of named columns.
    """
    model = model_of(model)
    if verification is not None and not model.is_named_by(verification.model_sha256):
        raise InputError("the verification is that of another model")
    if verification is not None and not verification.files:
        raise InputError("the verification covers no file")
    results = scored(model, X, y, sample_weight, exposure=exposure)
    rows = np.count_nonzero(results.labelled)
    weighted = "" if sample_weight is None else ", weighted"
    results = replace(results, basis=f"{rows:,} labelled rows of {name}{weighted}")
    # A list of so few items cannot be a column.
    is_several = isinstance(by, list | tuple) and len(by) < MIN_GROUP_ROWS
    groups = [grouping_column(X, own) for own in (by if is_several else [by]) if own is not None]
    return evaluation_of(model, results, X, verification, by=groups, cutoff=cutoff)


def evaluation_of(
    model: Model,
    results: Scored,
    X: Any = None,
    verification: "Verification | None" = None,
    *,
    is_new: bool = True,
    by: Sequence[pl.Series] = (),
    cutoff: float | None = None,
) -> Evaluation:
    """Measure rows that are scored already. `X` has their columns; training rows are not new."""
    if not (measured := quality(results)):
        raise InputError("no row has both an outcome and a weight above 0")
    check_cutoff(cutoff, by)
    forecasts, points, warnings = list(results.forecasts()), results.points, []
    # A class that all rows have, or none, cannot be ranked.
    ranked = [own for own in forecasts if own.actual.any() and not own.actual.all()]
    events = () if model.is_amount else tuple(event_of(own, points) for own in ranked)
    amount = amount_of(forecasts[0]) if model.is_amount else None
    if not amount and len(events) < len(forecasts):
        warnings.append("a class that all of these rows have, or none, has no AUC and no curves")
    curves: list[Chart] = []
    if len(events) == len(forecasts) == 1:
        curves += binary_charts(events[0], forecasts[0], points, is_wanted=favours_positive(model))
    if events:
        curves += event_charts(_drawn(events))
    if amount:
        curves += amount_charts(amount)
    stability = drift(model, X, results.weights) if is_new and X is not None else None
    if is_unmoved := stability and _is_unmoved(stability):
        own = "calibration's" if model.description.calibrations else "training"
        warnings.append(f"these seem to be the {own} rows, on which a model looks too good")
    grades = tuple(grades_of(results, forecasts[0]))
    breakdowns = tuple(breakdown(model, results, X, own, cutoff) for own in by)
    rows = int(np.count_nonzero(results.labelled))
    found = chain(
        findings.discrimination(measured, model.description.quality, events, rows),
        findings.calibration(forecasts),
        findings.grade_tests(grades),
        findings.stability(None if is_unmoved else stability, model),
        *map(findings.group_tests, breakdowns),
        findings.adjustments(model),
        findings.thin_bins(model),
        findings.missing_values(model),
    )
    return Evaluation(
        model,
        results.basis,
        findings.worst_first(found),
        (*model.description.warnings, *warnings),
        measured,
        events,
        amount,
        grades,
        None if amount else error_table(results),
        breakdowns,
        stability,
        verification,
        column_views(model, results, X, is_new=is_new),
        curves,
    )


def _drawn(events: Sequence[Event]) -> Sequence[Event]:
    """The commonest, if there are more than colours."""
    if len(events) <= len(COLOURS):
        return events
    return sorted(events, key=lambda event: -event.rate)[: len(COLOURS)]


def _is_unmoved(stability: Drift) -> bool:
    return bool(stability.outputs) and all(
        np.allclose(own.actual, own.expected, rtol=1e-9, atol=0) for own in stability.outputs
    )


def _page(evaluation: Evaluation) -> str:
    model, stability, views = evaluation.model, evaluation.stability, evaluation._views
    classes = () if model.is_amount else model.program.class_targets[0].classes
    positive = positive_class(model.program)
    measured = (*stability.outputs, *stability.columns) if stability else ()
    verification = evaluation.verification
    return (
        page_templates()
        .get_template("report.html")
        .render(
            evaluation=evaluation,
            program=model.program,
            description=model.description,
            digest=model.sha256,
            version=version("scorewright"),
            confidence=f"{CONFIDENCE:.0%}",
            tables=html_within,
            summary=_summary_tables(evaluation),
            classes=classes,
            positive=positive,
            drawn=_drawn(evaluation.events),
            curves=evaluation._curves,
            grades=grade_table(evaluation.grades, str(positive)),
            breakdowns=[
                (own.table(), list(month_charts(own)) if own.is_by_month else [])
                for own in evaluation.breakdowns
            ],
            ranking=list(column_ranking(views)),
            charted=[(column_chart(view), view.table()) for view in views[:_MAX_COLUMN_CHARTS]],
            uncharted=(view.table() for view in views[_MAX_COLUMN_CHARTS:]),
            stability_tables=(
                own.table() for own in measured if own is measured[0] or own.is_shifted
            ),
            making=_making_tables(model.description),
            verified=_verification_tables(verification) if verification else [],
        )
    )


def _summary_tables(evaluation: Evaluation) -> Iterator[Table]:
    stored = [own for own in evaluation.model.description.quality if own not in evaluation.quality]
    then = (structs.replace(own, basis=f"{own.basis}, when the model was fitted") for own in stored)
    yield quality_table([*evaluation.quality, *then])
    if len(evaluation.events) > 1:
        yield Table(
            "Each class against the rest",
            (
                "class",
                ("share of rows", SHARE),
                *columns(STATISTIC, "AUC", "from", "to", "Gini", "KS", "Brier score"),
            ),
            tuple(
                (e.name, e.rate, e.auc, *(e.auc_interval or (None, None)), e.gini, e.ks, e.brier)
                for e in evaluation.events
            ),
            f"From {evaluation.basis}. The AUC's interval is DeLong's, at {CONFIDENCE:.0%}.",
        )


def _making_tables(description: Description) -> Iterator[Table]:
    settings = tuple(
        (name, str(value))
        for name, value in description.settings.items()
        if name not in ("columns", "estimator") and value is not None  # those are listed by parts
    )
    yield Table("Parameters", ("name", "value"), settings)
    yield left_out_table(description.left_out, "Columns left out")
    controls = tuple(
        (column.bins.column, name, str(value))
        for column in description.columns
        for name, value in column.settings.items()
    )
    yield Table("Settings for columns", ("column", "name", "value"), controls)


def _verification_tables(verification: "Verification") -> Iterator[Table]:
    runs: list[tuple[Cell, ...]] = []
    remarks: list[tuple[Cell, ...]] = []
    for file in verification.files:
        for run in file.engines:
            names = file.file, run.title
            counts = run.edge_rows, run.data_rows, run.rows_differed
            runs.append((*names, run.status, *(counts if run.status != "not run" else [None] * 3)))
        remarks += [(remark,) for remark in file.remarks]
    header = (
        "file",
        "engine",
        "result",
        *columns(COUNT, "test cases", "data rows", "rows that differed"),
    )
    yield Table("Engines", header, tuple(runs))
    remarks += [(str(verification.source),)] if verification.source else []
    yield Table("Remarks", ("remark",), tuple(remarks))
    files = tuple(
        (file.file, file.sha256, file.coverage.cells.reached, file.coverage.cells.total)
        for file in verification.files
    )
    note = "Test cases are generated from the model: they hold every cut and every category."
    yield Table(
        "Files", ("file", "SHA-256", *columns(COUNT, "table cells reached", "out of")), files, note
    )
