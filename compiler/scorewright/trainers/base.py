"""What every scorewright estimator shares: checks on the way in, the runtime on the way out."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, estimator_html_repr
from sklearn.utils.validation import check_array, check_is_fitted
from threadpoolctl import ThreadpoolController

from scorewright.trainers.baseline import with_baseline
from scorewright.trainers.data import (
    TrainingSet,
    encode_labels,
    outcome_of,
    target_name,
    training_set,
)
from scorewright_runtime.arrays import Array, Floats
from scorewright_runtime.columns import column_names
from scorewright_runtime.errors import InputError
from scorewright_runtime.model import Model
from scorewright_runtime.program import Label


class Estimator(BaseEstimator):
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
        from scorewright.html import tables_html

        tables = tables_html(self.model_.description.tables) if hasattr(self, "model_") else ""
        return estimator_html_repr(self) + tables

    def _training_table(self, X: Any) -> Any:
        """Check a table for fitting, and note its columns as scikit-learn expects."""
        for stale in {"model_", "feature_names_in_"}.intersection(vars(self)):
            delattr(self, stale)
        names = column_names(X)
        if names is None:
            X = _as_matrix(X, least_rows=1)
            self.n_features_in_ = X.shape[1]
        else:
            self.n_features_in_ = len(names)
            self.feature_names_in_ = np.array(names, dtype=object)
        return X

    def _scoring_table(self, X: Any) -> Any:
        check_is_fitted(self)
        if column_names(X) is not None:
            return X
        X = _as_matrix(X, least_rows=0)
        if X.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {X.shape[1]} features, but {type(self).__name__} "
                f"is expecting {self.n_features_in_} features as input"
            )
        return X

    def _require(self, name: str, is_valid: Callable[[Any], bool], expected: str) -> None:
        if not is_valid(value := getattr(self, name)):
            raise InputError(f"{name} must be {expected}, not {value!r}")

    def _require_number(self, name: str, is_valid: Callable[[Any], bool], limits: str) -> None:
        self._require(name, lambda x: isinstance(x, Real) and is_valid(x), f"a number {limits}")

    def _require_count(self, name: str, least: int, most: int) -> None:
        self._require(
            name,
            lambda value: isinstance(value, Integral) and least <= int(value) <= most,
            f"a whole number from {least} to {most:,}",
        )


class Classifier(ClassifierMixin, Estimator):
    """An estimator of one target. A method implements `_train`."""

    positive: Label | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a table of numbers, strings and gaps. A weight of 3 counts as three rows."""
        data = self._training_set(X, y, sample_weight)
        if np.count_nonzero(data.class_weights) < 2:
            raise InputError("only 1 class has rows that weigh more than 0; two are needed")
        with one_blas_thread():
            model = self._train(data)
        self.model_ = with_baseline(model, data.table, data.over_table(data.weights), self.n_jobs)
        return self

    def predict(self, X: Any) -> Array:
        """The class of each row. It comes from the scores; the first class wins a tie."""
        table = self._scoring_table(X)
        return self.classes_.take(self.model_.scorer.decisions(table, self.n_jobs)[0])

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, in the order of `classes_`."""
        table = self._scoring_table(X)
        return self.model_.scorer.probabilities(table, self.n_jobs).T

    def decision_function(self, X: Any) -> Floats:
        """The log odds of `classes_[1]` or, with more than two classes, each class's score."""
        table = self._scoring_table(X)
        scores = self.model_.scorer.link_scores(table, self.n_jobs)
        if len(scores) > 1:
            return scores.T
        return scores[0] if self.model_.program.targets[0].link.positive else 0.0 - scores[0]

    def _train(self, data: TrainingSet) -> Model:
        raise NotImplementedError

    def _positive(self) -> Label | None:
        return self.positive

    def _training_set(
        self, X: Any, y: Any, sample_weight: Any, classes: Array | None = None
    ) -> TrainingSet:
        table, name = self._training_table(X), target_name(y)
        self.classes_, labels = encode_labels(y, name, classes)
        if not len(labels):
            raise InputError("there are no rows to fit")
        outcome = outcome_of(name, self.classes_, self._positive())
        return training_set(table, outcome, labels, sample_weight)


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS adds in an order that depends on its threads, which would reach the model file."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _as_matrix(X: Any, least_rows: int) -> Any:
    is_plain = isinstance(X, np.ndarray) and X.dtype.kind != "c" and X.ndim == 2 and X.size
    if is_plain or (hasattr(X, "iloc") and X.ndim == 2):
        return X
    if isinstance(X, list | tuple):
        X = np.array(X, dtype=object)  # NumPy would turn the numbers of a mixed list into strings
    return check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=least_rows)
