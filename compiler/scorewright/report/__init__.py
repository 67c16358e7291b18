"""A validator's figures, as data and as one HTML page."""

from scorewright.report.drawing import Chart
from scorewright.report.evaluation import Evaluation, evaluate, evaluation_of
from scorewright.report.events import Event
from scorewright.report.findings import Finding

__all__ = ["Chart", "Evaluation", "Event", "Finding", "evaluate", "evaluation_of"]
