"""Measures a method on rows that it was not fitted to."""

from scorewright.validation.held_out import cross_validated, grouped_folds
from scorewright.validation.quality import quality
from scorewright.validation.scored import Scored, TargetResults, scored
from scorewright.validation.weights import at_base_rate, survey_weights

__all__ = [
    "Scored",
    "TargetResults",
    "at_base_rate",
    "cross_validated",
    "grouped_folds",
    "quality",
    "scored",
    "survey_weights",
]
