"""What every scorewright estimator shares: checks, the one driver of fits, and scoring."""

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, estimator_html_repr
from sklearn.utils.validation import check_array, check_is_fitted
from threadpoolctl import ThreadpoolController

from scorewright.ir.model import Model
from scorewright.parameters import ParameterChecks
from scorewright.table import notebook_html
from scorewright.trainers.baselines import with_score_facts
from scorewright.trainers.data import (
    TrainingSet,
    check_class_weights,
    encode_labels,
    is_categorical,
    outcome_of,
    series_name,
    training_set,
)
from scorewright.trainers.screening import check_classes
from scorewright.trainers.source import InMemory, Source
from scorewright_runtime.arrays import Array, Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.frames import column_names
from scorewright_runtime.ir.program import Label


class Estimator(ParameterChecks, BaseEstimator):
    """An estimator whose fitted state is `model_`. It never scores a row itself."""

    method: ClassVar[str]  # the name that the command line and the model file use
    n_jobs: int | None
    model_: Model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _html_repr(self) -> str:
        """In a notebook, a fitted estimator shows its tables below scikit-learn's diagram."""
        tables = notebook_html(self.model_.description.tables) if hasattr(self, "model_") else ""
        return estimator_html_repr(self) + tables

    def _fit(self, train: Callable[[], Model], rows: Source) -> Self:
        """Every way to fit ends here: train, then describe the model's scores on its `rows`."""
        # BLAS adds in an order that depends on its threads, which would reach the model file.
        with _thread_pools().limit(limits=1, user_api="blas"):
            model = train()
        self.model_ = with_score_facts(model, rows, self.n_jobs)
        return self

    def _training_table(self, X: Any) -> Any:
        """Check a table for fitting, and note its columns as scikit-learn expects."""
        for stale in {"model_", "feature_names_in_"}.intersection(vars(self)):
            delattr(self, stale)
        names = column_names(X)
        if names is None:
            X = _as_matrix(X, min_rows=1)
            self.n_features_in_ = X.shape[1]
        else:
            self.n_features_in_ = len(names)
            self.feature_names_in_ = np.array(names, dtype=object)
        return X

    def _scoring_table(self, X: Any) -> Any:
        if not hasattr(self, "model_"):
            check_is_fitted(self)  # which raises, and is too slow to call for every row
        if type(X) is np.ndarray and X.shape[1:] == (self.n_features_in_,) and X.dtype.kind == "f":
            return X
        if column_names(X) is not None:
            return X
        X = _as_matrix(X, min_rows=0)
        if X.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {X.shape[1]} features, but {type(self).__name__} "
                f"is expecting {self.n_features_in_} features as input"
            )
        return X


class Classifier(ClassifierMixin, Estimator):
    """An estimator of one target. A method implements `_train`."""

    positive: Label | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a table of numbers, strings and missing values. Weights count rows."""
        return self._fit_source(self._in_memory(X, y, sample_weight))

    def predict(self, X: Any) -> Array:
        """The class of each row. It comes from the scores; the first class wins a tie."""
        table = self._scoring_table(X)
        return self.classes_[self.model_.scorer.decisions(table, self.n_jobs)[0]]

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, in the order of `classes_`."""
        table = self._scoring_table(X)
        return self.model_.scorer.probabilities(table, self.n_jobs).T

    def decision_function(self, X: Any) -> Floats:
        """The log odds of `classes_[1]` or, with more than two classes, each class's score."""
        table = self._scoring_table(X)
        scores = self.model_.scorer.link_scores(table, self.n_jobs)
        if (positive := self.model_.program.class_targets[0].positive) is None:
            return scores.T
        return scores[0] if positive else 0.0 - scores[0]

    def _train(self, data: TrainingSet) -> Model:
        raise NotImplementedError

    def _train_on(self, source: Source) -> Model:
        """A method that needs only sums over the rows implements this, and not `_train`."""
        assert isinstance(source, InMemory)
        return self._train(source.data)

    def _fit_source(self, source: Source) -> Self:
        check_class_weights(source.class_weights)
        return self._fit(lambda: self._train_on(source), source)

    def _positive(self, target: str, classes: Array) -> Label | None:
        """The positive one of a target's classes, or None for the second."""
        return self.positive

    def _in_memory(
        self, X: Any, y: Any, sample_weight: Any, classes: Array | None = None
    ) -> InMemory:
        table, name = self._training_table(X), series_name(y)
        self.classes_, labels = encode_labels(y, name, classes)
        if not len(labels):
            raise InputError("there are no rows to fit")
        outcome = outcome_of(name, self.classes_, self._positive(name, self.classes_))
        data = training_set(table, outcome, labels, sample_weight)
        if classes is None and not is_categorical(y):
            check_classes(outcome, np.bincount(labels), data.class_weights)
        return InMemory(data, self.n_jobs)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _as_matrix(X: Any, min_rows: int) -> Any:
    is_plain = isinstance(X, np.ndarray) and X.dtype.kind != "c" and X.ndim == 2 and X.size
    if is_plain or (hasattr(X, "iloc") and X.ndim == 2):
        return X
    if isinstance(X, list | tuple):
        X = np.array(X, dtype=object)  # NumPy would turn the numbers of a mixed list into strings
    return check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=min_rows)
