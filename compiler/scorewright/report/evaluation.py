"""All that a report shows, as data and as a page."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import ChoiceLoader, PackageLoader

from scorewright.ir.description import Quality
from scorewright.ir.model import Description, Model, model_of
from scorewright.monitoring import Drift, drift
from scorewright.ranking import CONFIDENCE
from scorewright.report.events import Event, events_of
from scorewright.report.tallies import bin_tables, error_table
from scorewright.table import COUNT, ROUNDED, SHARE, Cell, Table, columns, html_within, templates
from scorewright.validation import UNKNOWN, Scored, quality, scored
from scorewright_runtime import InputError
from scorewright_runtime.files import write_whole

if TYPE_CHECKING:
    from scorewright.verifier import Verification

_TEMPLATES = templates().overlay(
    loader=ChoiceLoader([PackageLoader("scorewright.report"), PackageLoader("scorewright.table")])
)


@dataclass(frozen=True)
class Evaluation:
    """A model's figures on the rows that `basis` names.

    `stability` is None where those are the training rows, held out in turn or not.
    """

    model: Model = field(repr=False)
    basis: str
    warnings: tuple[str, ...]
    quality: tuple[Quality, ...]
    events: tuple[Event, ...] = field(repr=False)
    errors: Table = field(repr=False)
    columns: tuple[Table, ...] = field(repr=False)
    stability: Drift | None = field(repr=False)
    verification: "Verification | None" = field(repr=False)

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
    name: str = "the given table",
    verification: "Verification | None" = None,
) -> Evaluation:
    """Measure a model or a fitted estimator on labelled rows, which the report calls `name`.

    A row without a label counts only for stability. A `verification` must be this model's.
    """
    model = model_of(model)
    if verification is not None and not model.is_named_by(verification.model_sha256):
        raise InputError("the verification is that of another model")
    if verification is not None and not verification.files:
        raise InputError("the verification covers no file")
    results = scored(model, X, y, sample_weight)
    rows = np.count_nonzero((results.truth != UNKNOWN).any(axis=0) & (results.weights > 0))
    weighted = "" if sample_weight is None else ", weighted"
    results = replace(results, basis=f"{rows:,} labelled rows of {name}{weighted}")
    return evaluation_of(model, results, X, verification)


def evaluation_of(
    model: Model, results: Scored, X: Any = None, verification: "Verification | None" = None
) -> Evaluation:
    """Measure rows that are scored already. `X` holds their columns, if they are new rows."""
    if not (measured := quality(results)):
        raise InputError("no row has both an outcome and a weight above 0")
    events = tuple(events_of(results))
    stability = None if X is None else drift(model, X, results.weights)
    warnings = list(model.description.warnings)
    ranked = sum(1 if len(t.classes) == 2 else len(t.classes) for t in model.program.class_targets)
    if len(events) < ranked:
        warnings.append("a class that all of these rows have, or none, has no AUC and no curves")
    if stability and _is_unmoved(stability):
        warnings.append("these seem to be the training rows, on which a model looks too good")
    by_bin = tuple(bin_tables(model, results, X))
    figures = measured, events, error_table(results), by_bin, stability
    return Evaluation(model, results.basis, tuple(warnings), *figures, verification)


def _is_unmoved(stability: Drift) -> bool:
    return bool(stability.outputs) and all(
        np.allclose(own.actual, own.expected, rtol=1e-9, atol=0) for own in stability.outputs
    )


def _page(evaluation: Evaluation) -> str:
    # This needs matplotlib, which is slow to import.
    from scorewright.report.charts import COLOURS, charts

    model, events, stability = evaluation.model, evaluation.events, evaluation.stability
    drawn: Sequence[Event] = events
    if len(events) > len(COLOURS):
        drawn = sorted(events, key=lambda event: -event.rate)[: len(COLOURS)]
    measured = (*stability.outputs, *stability.columns) if stability else ()
    verification = evaluation.verification
    return _TEMPLATES.get_template("report.html").render(
        evaluation=evaluation,
        program=model.program,
        description=model.description,
        digest=model.sha256,
        version=version("scorewright"),
        confidence=f"{CONFIDENCE:.0%}",
        tables=html_within,
        summary=_summary_tables(evaluation),
        drawn=drawn,
        colours=COLOURS,
        charts=charts(drawn) if drawn else [],
        moved=[own for own in measured if own.is_shifted],
        stability_tables=(own.table() for own in measured if own is measured[0] or own.is_shifted),
        making=_making_tables(model.description),
        verified=_verification_tables(verification) if verification else [],
    )


def _summary_tables(evaluation: Evaluation) -> Iterator[Table]:
    stored = [own for own in evaluation.model.description.quality if own not in evaluation.quality]
    yield Table(
        "Quality",
        ("target", "from", *columns(ROUNDED, "AUC", "log loss", "accuracy")),
        tuple(
            (own.target, basis, own.auc, own.log_loss, own.accuracy)
            for own, basis in [
                *((own, own.basis) for own in evaluation.quality),
                *((own, f"{own.basis}, when the model was fitted") for own in stored),
            ]
        ),
    )
    if len(evaluation.events) > 1:
        yield Table(
            "Each class against the rest",
            (
                "class",
                ("share of rows", SHARE),
                *columns(ROUNDED, "AUC", "from", "to", "Gini", "KS", "Brier score"),
            ),
            tuple(
                (e.name, e.rate, e.auc, *(e.auc_interval or (None, None)), e.gini, e.ks, e.brier)
                for e in evaluation.events
            ),
            f"From {evaluation.basis}. The AUC's interval is DeLong's, at {CONFIDENCE:.0%}.",
        )


def _making_tables(description: Description) -> Iterator[Table]:
    settings = tuple(
        (name, str(value)) for name, value in description.settings.items() if name != "columns"
    )
    yield Table("Parameters", ("name", "value"), settings)
    yield Table("Columns left out", ("column", "because it"), tuple(description.left_out.items()))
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
    yield Table("Remarks", ("remark",), tuple(remarks))
    files = tuple(
        (file.file, file.sha256, file.coverage.cells.reached, file.coverage.cells.total)
        for file in verification.files
    )
    note = "Test cases are generated from the model: they hold every cut and every category."
    yield Table(
        "Files", ("file", "SHA-256", *columns(COUNT, "table cells reached", "out of")), files, note
    )
