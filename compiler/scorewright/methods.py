"""The methods by the names that the command line and model files use."""

from typing import TYPE_CHECKING

import scorewright

if TYPE_CHECKING:
    from scorewright.trainers.base import Estimator

ESTIMATOR_NAMES = {
    "apm": "AdjustedProbability",
    "naive-bayes": "NaiveBayesScore",
    "resampling": "ProbabilityResampling",
    "cascade": "CascadeBoosting",
    "sequence": "AdaBoostSeq",
}


def estimator_class(method: str) -> "type[Estimator]":
    return getattr(scorewright, ESTIMATOR_NAMES[method])
