"""A validator's figures, as data and as one HTML page."""

from scorewright.report.evaluation import Evaluation, evaluate, evaluation_of
from scorewright.report.events import Event
from scorewright.report.markup import tables_html

__all__ = ["Evaluation", "Event", "evaluate", "evaluation_of", "tables_html"]
