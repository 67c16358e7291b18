"""AdaBoostSeq: boosted stumps for each position of a sequence of two-class outcomes."""

from scorewright.trainers.sequence.estimator import AdaBoostSeq

__all__ = ["AdaBoostSeq"]
