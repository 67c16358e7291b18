"""The methods by the names that the command line and model files use."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scorewright.trainers.base import Estimator

# Classes load on first use, so that the command line starts without any numeric library.
ESTIMATOR_NAMES = {
    "apm": "scorewright.trainers.apm:AdjustedProbability",
    "naive-bayes": "scorewright.trainers.naive_bayes:NaiveBayesScore",
    "resampling": "scorewright.trainers.resampling:ProbabilityResampling",
    "cascade": "scorewright.trainers.cascade:CascadeBoosting",
    "sequence": "scorewright.trainers.sequence:AdaBoostSeq",
}


def estimator_class(method: str) -> "type[Estimator]":
    """Import and return the estimator class of a method."""
    return resolve_name(ESTIMATOR_NAMES[method])
