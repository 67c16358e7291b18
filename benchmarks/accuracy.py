"""Cross-validated quality and size of every method and peer, with defaults, on the public data."""

import pickle
import warnings
from collections.abc import Callable, Iterator
from importlib.util import find_spec

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder

from benchmarks.data import public_index, public_table
from scorewright import AdjustedProbability, CascadeBoosting, NaiveBayesScore, ProbabilityResampling
from scorewright_runtime.description import Table


def binned_regression():
    numbers = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True), KBinsDiscretizer(10)
    )
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=500))


def estimators() -> dict[str, Callable]:
    found = {
        "APM": AdjustedProbability,
        "APM, 20 pairs": lambda: AdjustedProbability(pairs=20),
        "naive Bayes": NaiveBayesScore,
        "re-sampling": ProbabilityResampling,
        "cascade": CascadeBoosting,
        "bins and logistic regression": binned_regression,
        "LightGBM": lambda: LGBMClassifier(verbose=-1),
    }
    if find_spec("interpret"):
        from interpret.glassbox import ExplainableBoostingClassifier

        found["EBM"] = lambda: ExplainableBoostingClassifier(interactions=0, outer_bags=4)
    return found


def cross_validated(make: Callable, frame: pd.DataFrame, y: pd.Series) -> np.ndarray:
    """Means over five folds: AUC, or accuracy with many classes; log loss; kilobytes."""
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    frame.columns = [f"x{position}" for position in range(frame.shape[1])]  # as LightGBM needs
    results = []
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(frame, y):
        fitted, truth = make().fit(frame.iloc[train], y.iloc[train]), y.iloc[test]
        found = fitted.predict_proba(frame.iloc[test])
        is_right = fitted.classes_[found.argmax(axis=1)] == truth
        quality = roc_auc_score(truth, found[:, 1]) if found.shape[1] == 2 else is_right.mean()
        saved = fitted.model_.to_json() if hasattr(fitted, "model_") else pickle.dumps(fitted)
        results.append((quality, log_loss(truth, found, labels=fitted.classes_), len(saved) / 1e3))
    return np.mean(results, axis=0)


def as_text(result: np.ndarray) -> str:
    return f"{result[0]:.3f} / {result[1]:.3f}".replace("0.", ".")


def tables() -> Iterator[Table]:
    warnings.simplefilter("ignore")
    makers = estimators()
    for task, title in (("binary", "AUC / log loss"), ("multiclass", "Accuracy / log loss")):
        names = [name for name, entry in public_index().items() if entry["task"] == task]
        if not names:
            continue
        results = np.array(
            [
                [cross_validated(make, *public_table(name)) for make in makers.values()]
                for name in names
            ]
        )
        rows = [(name, *map(as_text, row)) for name, row in zip(names, results, strict=True)]
        rows.append(("mean", *map(as_text, results.mean(axis=0))))
        rows.append(("median kB", *(round(size) for size in np.median(results[..., 2], axis=0))))
        yield Table(title, ("data", *makers), tuple(rows))
