"""A validator's figures, as data and as one HTML page."""

from scorewright.report.evaluation import Evaluation, evaluate, evaluation_of
from scorewright.report.events import Event

__all__ = ["Evaluation", "Event", "evaluate", "evaluation_of"]
