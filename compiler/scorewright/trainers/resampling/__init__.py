"""Probability estimate re-sampling: trees of joint tables over binned class probabilities."""

from scorewright.trainers.resampling.estimator import ProbabilityResampling

__all__ = ["ProbabilityResampling"]
