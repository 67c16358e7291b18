"""What the methods whose score is a sum of tables have in common."""

from scorewright.trainers.additive.estimator import AdditiveClassifier, SourceClassifier
from scorewright.trainers.additive.fit import AdditiveFit, ScoreTable
from scorewright.trainers.additive.rules import ColumnRules
from scorewright.trainers.source import Source

__all__ = [
    "AdditiveClassifier",
    "AdditiveFit",
    "ColumnRules",
    "ScoreTable",
    "Source",
    "SourceClassifier",
]
