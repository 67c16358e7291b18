"""Lays an evaluation out as a page."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version

from jinja2 import ChoiceLoader, PackageLoader

from scorewright.html import TEMPLATES, tables_within
from scorewright.ranking import CONFIDENCE
from scorewright.report.charts import COLOURS, charts
from scorewright.report.evaluation import Evaluation
from scorewright.report.events import Event
from scorewright.report.verified import verification_tables
from scorewright_runtime.description import Description, Table

_TEMPLATES = TEMPLATES.overlay(
    loader=ChoiceLoader([PackageLoader("scorewright.report"), PackageLoader("scorewright.html")])
)


def page(evaluation: Evaluation) -> str:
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
        tables=tables_within,
        summary=_summary_tables(evaluation),
        drawn=drawn,
        colours=COLOURS,
        charts=charts(drawn) if drawn else [],
        moved=[own for own in measured if own.is_shifted],
        stability_tables=(own.table() for own in measured if own is measured[0] or own.is_shifted),
        making=_making_tables(model.description),
        verified=verification_tables(verification) if verification else [],
    )


def _summary_tables(evaluation: Evaluation) -> Iterator[Table]:
    stored = [own for own in evaluation.model.description.quality if own not in evaluation.quality]
    yield Table(
        "Quality",
        ("target", "from", "AUC", "log loss", "accuracy"),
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
            ("class", "share of rows", "AUC", "from", "to", "Gini", "KS", "Brier score"),
            tuple(
                (e.name, e.rate, e.auc, *(e.auc_interval or (None, None)), e.gini, e.ks, e.brier)
                for e in evaluation.events
            ),
            f"From {evaluation.basis}. The AUC's interval is DeLong's, at {CONFIDENCE:.0%}.",
        )


def _making_tables(description: Description) -> Iterator[Table]:
    settings = tuple((name, str(value)) for name, value in description.settings.items())
    yield Table("Parameters", ("name", "value"), settings)
    yield Table("Columns left out", ("column", "because it"), tuple(description.left_out.items()))
    controls = tuple(
        (column.bins.column, name, str(value))
        for column in description.columns
        for name, value in column.settings.items()
    )
    yield Table("Settings for columns", ("column", "name", "value"), controls)
