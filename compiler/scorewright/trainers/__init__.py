"""The methods. A trainer's only product is a model; it knows no output format."""

from typing import Literal

# The methods by the names that the command line and model files use. Classes are named and not
# imported, so that the command line starts without any numeric library.
ESTIMATOR_NAMES = {
    "apm": "scorewright.trainers.apm:AdjustedProbability",
    "naive-bayes": "scorewright.trainers.naive_bayes:NaiveBayesScore",
    "resampling": "scorewright.trainers.resampling:ProbabilityResampling",
    "cascade": "scorewright.trainers.cascade:CascadeBoosting",
    "sequence": "scorewright.trainers.sequence:AdaBoostSeq",
}

REGRESSION = "additive"  # the one method for amounts, which a loss chooses
LINK_OF_LOSS: dict[str, Literal["identity", "log", "logit"]] = {
    "squared": "identity",
    "poisson": "log",
    "gamma": "log",
    "tweedie": "log",
    "fraction": "logit",
}
LOSSES = tuple(LINK_OF_LOSS)
