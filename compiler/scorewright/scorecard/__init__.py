"""From an additive model to a scorecard: points, a cut-off and reason codes."""

from scorewright.scorecard.estimator import Scorecard

__all__ = ["Scorecard"]
