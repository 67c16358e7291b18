"""The adjusted probability model: naive Bayes with a fitted exponent on each item of evidence."""

from scorewright.trainers.apm.estimator import AdjustedProbability

__all__ = ["AdjustedProbability"]
