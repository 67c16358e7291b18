"""Cross-validated quality and size of every method and peer, with defaults, on the public data."""

import pickle
from collections.abc import Callable, Iterator
from functools import partial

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
        yield Results("AUC / log loss / kB", ("data", *MODELS), lines())


def lines() -> Iterator[tuple[str, ...]]:
    of_two_classes = []
    for name in public_names("binary"):
        of_two_classes.append([cross_validated(m, *public_table(name)) for m in MODELS.values()])
        yield name, *map(as_text, of_two_classes[-1])
    yield "**mean of those**", *map(as_text, np.mean(of_two_classes, axis=0))
    for name in public_names("multiclass"):
        yield (
            name,
            *(
                ""
                if model in FOR_TWO_CLASSES
                else as_text(cross_validated(make, *public_table(name)))
                for model, make in MODELS.items()
            ),
        )


def cross_validated(make: Callable, frame: pd.DataFrame, y: pd.Series) -> np.ndarray:
    """Means over five folds: AUC, with many classes each against the rest; log loss; kilobytes."""
    frame = frame.astype(dict.fromkeys(string_columns(frame), "category"))
    frame.columns = [f"x{position}" for position in range(frame.shape[1])]  # as LightGBM needs
    by_fold = []
    for train, test in folds().split(frame, y):
        fitted, truth = make().fit(frame.iloc[train], y.iloc[train]), y.iloc[test].to_numpy()
        found, is_class = fitted.predict_proba(frame.iloc[test]), truth[:, None] == fitted.classes_
        present = is_class.any(axis=0)
        auc = roc_auc_score(is_class[:, present], found[:, present])
        saved = fitted.model_.to_json() if hasattr(fitted, "model_") else pickle.dumps(fitted)
        by_fold.append((auc, log_loss(truth, found, labels=fitted.classes_), len(saved) / 1e3))
    return np.mean(by_fold, axis=0)


def as_text(measures: np.ndarray) -> str:
    auc, loss, size = measures
    return f"{auc:.3f} / {loss:.3f}".replace("0.", ".") + f" / {size:,.0f}"
