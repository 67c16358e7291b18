"""Fit interpretable classifiers and compile them to files that score bit for bit like the model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scorewright.api import to_code as to_code
    from scorewright.api import to_onnx as to_onnx
    from scorewright.api import to_pmml as to_pmml
    from scorewright.api import to_sql as to_sql
    from scorewright.api import verify as verify
    from scorewright.building import build as build
    from scorewright.calibration import calibrate as calibrate
    from scorewright.cards import bin_settings as bin_settings
    from scorewright.cards import with_grades as with_grades
    from scorewright.converting import convert as convert
    from scorewright.difference import diff as diff
    from scorewright.io import read_table as read_table
    from scorewright.ir.model import load as load
    from scorewright.profiling import profile as profile
    from scorewright.trainers.apm import AdjustedProbability as AdjustedProbability
    from scorewright.trainers.cascade import CascadeBoosting as CascadeBoosting
    from scorewright.trainers.naive_bayes import NaiveBayesScore as NaiveBayesScore
    from scorewright.trainers.regression import AdditiveRegressor as AdditiveRegressor
    from scorewright.trainers.resampling import ProbabilityResampling as ProbabilityResampling
    from scorewright.trainers.scorecard import Scorecard as Scorecard
    from scorewright.trainers.sequence import AdaBoostSeq as AdaBoostSeq
    from scorewright.trainers.woe import WoeEncoder as WoeEncoder

    __version__: str

# Names load on first use, so that the command line starts without any numeric library.
_MODULE_OF = {
    "AdaBoostSeq": "scorewright.trainers.sequence",
    "AdditiveRegressor": "scorewright.trainers.regression",
    "AdjustedProbability": "scorewright.trainers.apm",
    "CascadeBoosting": "scorewright.trainers.cascade",
    "NaiveBayesScore": "scorewright.trainers.naive_bayes",
    "ProbabilityResampling": "scorewright.trainers.resampling",
    "Scorecard": "scorewright.trainers.scorecard",
    "WoeEncoder": "scorewright.trainers.woe",
    "bin_settings": "scorewright.cards",
    "build": "scorewright.building",
    "calibrate": "scorewright.calibration",
    "convert": "scorewright.converting",
    "diff": "scorewright.difference",
    "load": "scorewright.ir.model",
    "profile": "scorewright.profiling",
    "read_table": "scorewright.io",
    "to_code": "scorewright.api",
    "to_onnx": "scorewright.api",
    "to_pmml": "scorewright.api",
    "to_sql": "scorewright.api",
    "verify": "scorewright.api",
    "with_grades": "scorewright.cards",
}

__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, "__version__"})
