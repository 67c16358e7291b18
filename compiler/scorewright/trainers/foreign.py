"""Another library's classifier as one of ours: fitted, converted, and written as sums of tables."""

from collections.abc import Mapping
from typing import Any, TypeGuard

import numpy as np
import pyarrow as pa
from scipy.special import expit, log_expit
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from scorewright.importers import converted
from scorewright.ir.analysis import log_odds_tables
from scorewright.ir.builder import ProgramBuilder, Weights, as_scores
from scorewright.ir.model import Model
from scorewright.trainers.base import Classifier, Estimator
from scorewright.trainers.data import TrainingSet
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.links import Logistic, Mean
from scorewright_runtime.ir.nodes import Band
from scorewright_runtime.ir.program import Program

_BASE = 16
_DIGIT_STEPS = float(_BASE) ** np.arange(1, -9, -1)  # from 16 down to the grid's 2^-32
_LOG_ODDS_OF_VOTES = np.arange(-256, 257) / 32
_SCORE_OF_ABSENT_CLASS = -256.0  # below any that the digits can give


def is_foreign(estimator: object) -> TypeGuard[BaseEstimator]:
    """Whether this is another library's estimator, of scikit-learn's kind."""
    return isinstance(estimator, BaseEstimator) and not isinstance(estimator, Estimator)


class ForeignClassifier(Classifier):
    """Fits a copy of `estimator`, which `convert` must take, to the classes' numbers."""

    method = "foreign"

    def __init__(self, estimator: Any, n_jobs: int | None = None) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs

    def _train(self, data: TrainingSet) -> Model:
        # XGBoost takes only the classes 0, 1, ... with none absent.
        present, labels = np.unique(data.labels, return_inverse=True)
        table = data.table
        if isinstance(table, Mapping | pa.Table | pa.RecordBatch):
            import polars as pl  # here, as every fit of APM imports this module

            table = pl.DataFrame(pa.table(table))
        rows = _safe_indexing(table, data.rows)
        model = converted(_fitted(self.estimator, rows, labels, data.uneven_weights), rows).model

        builder, outcome = ProgramBuilder(data.inputs), data.outcome
        constant, tables = _log_scores(builder, model.program)
        lanes = np.eye(len(outcome.classes))[present]
        absent = _SCORE_OF_ABSENT_CLASS * ~lanes.any(axis=0)
        tables = [own._replace(table=as_scores(own.table @ lanes)) for own in tables]
        scores = builder.additive_scores(outcome, as_scores(constant @ lanes + absent), tables)
        program = builder.finish([builder.target(outcome, scores)])
        return Model(program, model.description)


def _fitted(estimator: Any, rows: Any, labels: Any, weights: Floats | None) -> Any:
    if not is_classifier(estimator):
        raise InputError(f"an inner model must be a classifier, not {type(estimator).__name__}")
    copy = clone(estimator)
    seeds = (name for name, value in copy.get_params().items() if value is None)
    copy.set_params(**{name: 0 for name in seeds if name.endswith("random_state")})
    last, path = copy, ""
    while isinstance(last, Pipeline):
        step, last = last.steps[-1]
        path += f"{step}__"
    weighting = {} if weights is None else {f"{path}sample_weight": weights}
    try:
        return copy.fit(rows, labels, **weighting)
    except (ValueError, TypeError) as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"{type(estimator).__name__} could not be fitted: {reason}") from error


def _log_scores(builder: ProgramBuilder, program: Program) -> tuple[Floats, list[Weights]]:
    """Include a model of classes, and give each class's log probability, up to a common term.

    The result is a constant and tables, with a column for each class.
    """
    names, [target] = builder.include(program), program.class_targets
    link, lanes = target.link, np.eye(len(target.classes))
    if sums := log_odds_tables(program):
        lanes = lanes[-len(link.scores) :]  # of two classes, these are log odds of the second
        return sums.constant @ lanes, [
            Weights(" & ".join(keys), tuple(map(names.__getitem__, keys)), table @ lanes)
            for keys, table in sums.tables.items()
        ]
    if isinstance(link, Logistic):
        lanes = lanes[[link.positive]]
    tables = []
    for score, lane in zip(map(names.__getitem__, link.scores), lanes, strict=True):
        if isinstance(link, Mean):
            found = _log_share(builder, score, link.divisor)
        else:
            found = _digits(builder, score)
        tables += [Weights(key, (key,), np.outer(values, lane)) for key, values in found.items()]
    return np.zeros(len(target.classes)), tables


def _digits(builder: ProgramBuilder, score: str) -> dict[str, Floats]:
    """Bands whose values add up to the very score, where that lies within 128 of 0.

    A table can be scaled or switched off, which a sum of trees or ramps cannot.
    """
    digits: dict[str, Floats] = {}
    rest = score
    for place, step in enumerate(_DIGIT_STEPS, 1):
        values = step * (np.arange(_BASE) - (0 if digits else _BASE // 2))
        digit = builder.add(Band(f"digit {place} of {score}", rest, tuple(values[1:].tolist())))
        digits[digit] = values
        taken = builder.lookup(f"less {digit}", [digit], -values)
        rest = builder.sum(f"after {digit}", [rest, taken])
    return digits


def _log_share(builder: ProgramBuilder, votes: str, divisor: float) -> dict[str, Floats]:
    """The log of a class's share of the votes, to the nearest step of its log odds."""
    edges = divisor * expit((_LOG_ODDS_OF_VOTES[1:] + _LOG_ODDS_OF_VOTES[:-1]) / 2)
    band = builder.add(Band(f"band of {votes}", votes, tuple(edges.tolist())))
    return {band: log_expit(_LOG_ODDS_OF_VOTES)}
