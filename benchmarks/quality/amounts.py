"""The additive regressor against EBM's defaults without interactions, on the public amounts."""

import json
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import make_scorer, mean_tweedie_deviance
from sklearn.model_selection import KFold, cross_validate

from benchmarks.data import PUBLIC_DATA
from benchmarks.results import Results, duration, times
from benchmarks.timing import THREADS
from scorewright import AdditiveRegressor

FOLDER = PUBLIC_DATA / "regression"
# For each loss, the power of its deviance and EBM's name for it.
LOSSES = {
    "squared": (0, "rmse"),
    "poisson": (1, "poisson_deviance"),
    "gamma": (2, "gamma_deviance"),
}


def results() -> Iterator[Results]:
    if FOLDER.exists():
        index = json.loads((FOLDER / "index.json").read_text(encoding="utf-8"))
        header = ("data", "loss", "deviance", "EBM's", "difference", "fit", "EBM's fit", "ratio")
        yield Results("Amounts, over three folds", header, map(line, index, index.values()))


def line(name: str, entry: dict) -> list[str]:
    from interpret.glassbox import ExplainableBoostingRegressor

    table, (power, objective) = pd.read_csv(FOLDER / entry["file"]), LOSSES[entry["loss"]]
    x, y = table.drop(columns=entry["target"]), table[entry["target"]]
    scoring = make_scorer(mean_tweedie_deviance, power=power)

    def measured(estimator: object) -> tuple[float, float]:
        folds = KFold(3, shuffle=True, random_state=0)
        found = cross_validate(estimator, x, y, scoring=scoring, cv=folds)
        return found["test_score"].mean(), np.median(found["fit_time"])

    peer = ExplainableBoostingRegressor(objective=objective, interactions=0, n_jobs=THREADS)
    (ours, our_time), (theirs, their_time) = map(measured, (AdditiveRegressor(entry["loss"]), peer))
    errors = f"{ours:.4g}", f"{theirs:.4g}", f"{ours / theirs - 1:+.1%}"
    speeds = duration(our_time), duration(their_time), times(their_time / our_time)
    return [name, entry["loss"], *errors, *speeds]
