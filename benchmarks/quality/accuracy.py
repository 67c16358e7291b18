"""Cross-validated quality and size of every method and peer, with defaults, on the public data."""

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder

from benchmarks import peers
from benchmarks.data import folds, public_names, public_table, string_columns
from benchmarks.results import Results
from scorewright import (
    AdaBoostSeq,
    AdjustedProbability,
    CascadeBoosting,
    NaiveBayesScore,
    ProbabilityResampling,
    Scorecard,
)


def binned_regression():
    numbers = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True), KBinsDiscretizer(10)
    )
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=500))


MODELS: dict[str, Callable] = {
    "APM": AdjustedProbability,
    "APM, 20 pairs": partial(AdjustedProbability, pairs=20),
    "scorecard": Scorecard,
    "naive Bayes": NaiveBayesScore,
    "re-sampling": ProbabilityResampling,
    "cascade": CascadeBoosting,
    "sequence": AdaBoostSeq,
    "scikit-learn": binned_regression,
    "optbinning": peers.Optbinning,
    # With its default steps and bags, this one column would take hours.
    "EBM": partial(peers.boosting_machine, outer_bags=2, learning_rate=0.1, max_rounds=500),
    "LightGBM": peers.lightgbm,
}
FOR_TWO_CLASSES = ("scorecard", "sequence", "optbinning")


def results() -> Iterator[Results]:
    if public_names("binary"):
        header = ("data", "task", "model", "auc", "log_loss", "kilobytes")
        yield Results("Means over five folds", header, lines())


def lines() -> Iterator[tuple]:
    for task in ("binary", "multiclass"):
        for name, (model, make) in product(public_names(task), MODELS.items()):
            if task == "binary" or model not in FOR_TWO_CLASSES:
                auc, loss, size = cross_validated(make, *public_table(name))
                yield name, task, model, round(auc, 4), round(loss, 4), round(size)


def with_event(model, y: pd.Series):
    """A scorecard asks for its bad class, on which its probabilities do not depend."""
    return model.set_params(positive=y.max()) if isinstance(model, Scorecard) else model


def cross_validated(make: Callable, frame: pd.DataFrame, y: pd.Series) -> np.ndarray:
    """Means over five folds: AUC, with many classes each against the rest; log loss; kilobytes."""
    frame = frame.astype(dict.fromkeys(string_columns(frame), "category"))
    frame.columns = [f"x{position}" for position in range(frame.shape[1])]  # as LightGBM needs
    by_fold = []
    for train, test in folds().split(frame, y):
        fitted, truth = (
            with_event(make(), y).fit(frame.iloc[train], y.iloc[train]),
            y.iloc[test].to_numpy(),
        )
        found, is_class = fitted.predict_proba(frame.iloc[test]), truth[:, None] == fitted.classes_
        present = is_class.any(axis=0)
        auc = roc_auc_score(is_class[:, present], found[:, present])
        saved = fitted.model_.to_json() if hasattr(fitted, "model_") else pickle.dumps(fitted)
        by_fold.append((auc, log_loss(truth, found, labels=fitted.classes_), len(saved) / 1e3))
    return np.mean(by_fold, axis=0)
