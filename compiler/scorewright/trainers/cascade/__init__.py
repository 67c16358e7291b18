"""Cascade boosting: a short decision list, each rule with a guarantee. See specs/cascade.md."""

from scorewright.trainers.cascade.estimator import CascadeBoosting

__all__ = ["CascadeBoosting"]
