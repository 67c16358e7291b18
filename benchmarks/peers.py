"""The other libraries' models, each set up to do the job of one of ours as fast as it can."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from lightgbm import LGBMClassifier, early_stopping
from lightgbm.callback import CallbackEnv, EarlyStopException
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

from benchmarks.data import string_columns
from benchmarks.timing import THREADS
from scorewright_runtime import Model
from scorewright_runtime.ir.nodes import Cut

Table = pd.DataFrame | np.ndarray

_MOST_STUMPS = 3_000


def lightgbm(**settings: object) -> LGBMClassifier:
    return LGBMClassifier(n_jobs=THREADS, verbose=-1, **settings)


def stumps_as_good_as(probabilities: np.ndarray, training: tuple, test: tuple) -> LGBMClassifier:
    """The fewest stumps that come within 0.5% of the log loss of `probabilities` on `test`.

    If no number of stumps does, it is the best number.
    """
    good_enough = 1.005 * log_loss(test[1], probabilities)

    def stop_if_good_enough(state: CallbackEnv) -> None:
        if state.evaluation_result_list[0][2] <= good_enough:
            raise EarlyStopException(state.iteration, state.evaluation_result_list)

    stumps = lightgbm(num_leaves=2, n_estimators=_MOST_STUMPS, learning_rate=0.7, max_bin=63)
    stops = [stop_if_good_enough, early_stopping(100, verbose=False)]
    stumps.fit(*training, eval_set=[test], callbacks=stops)
    return clone(stumps).set_params(n_estimators=stumps.best_iteration_)


def tree(leaves: int) -> DecisionTreeClassifier:
    return DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=leaves, random_state=0)


def binned(model: Model, table: Table, classifier: object = None) -> Pipeline:
    """One-hot categories and as many bins as `model` has, then by default logistic regression."""
    sizes = {n.column: len(n.edges) + 1 for n in model.program.nodes if isinstance(n, Cut)}
    numbers = [column.name for column in model.program.inputs if column.kind == "number"]
    # Quantiles coincide in a column of mostly zeros, and the peer would then drop those bins.
    bins = KBinsDiscretizer([max(sizes.get(name, 0), 2) for name in numbers], strategy="uniform")
    if strings := string_columns(table):
        categories = OneHotEncoder(handle_unknown="ignore")
        bins = ColumnTransformer([("numbers", bins, numbers), ("strings", categories, strings)])
    return make_pipeline(bins, classifier or LogisticRegression(max_iter=300))


def boosting_machine(**settings: object):
    """interpret's explainable boosting machine, with main effects only."""
    from interpret.glassbox import ExplainableBoostingClassifier

    return ExplainableBoostingClassifier(interactions=0, **settings)


class Optbinning:
    """optbinning's scorecard, with automatic trends, and missing values at their observed rate."""

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads

    def fit(self, table: Table, y: object) -> "Optbinning":
        from optbinning import BinningProcess, Scorecard

        frame, self.classes_ = _named(table), np.unique(y)
        categories = string_columns(frame)
        bins = BinningProcess(list(frame), categorical_variables=categories, n_jobs=self.threads)
        scale = {"pdo": 20, "odds": 50, "scorecard_points": 600}
        self.card = Scorecard(bins, LogisticRegression(max_iter=500), "pdo_odds", scale)
        self.card.fit(frame, (y == self.classes_[1]).astype(int), metric_missing="empirical")
        return self

    def predict_proba(self, table: Table) -> np.ndarray:
        return self.card.predict_proba(_named(table))


class CategoryNumbers:
    """Makes a matrix of a data frame's columns, for the peers that take nothing else.

    Strings must be the first columns. A matrix passes through.
    """

    def __init__(self, table: Table) -> None:
        self._table, self.columns = table, list(_named(table))
        self._categories = {
            name: pc.unique(pa.array(table[name])).sort() for name in string_columns(table)
        }
        self._numbers = {
            name: {category: number for number, category in enumerate(categories.to_pylist())}
            for name, categories in self._categories.items()
        }

    def of_table(self, table: Table) -> np.ndarray:
        """By Arrow, which is many times faster than scikit-learn's encoder."""
        if isinstance(table, np.ndarray):
            return table
        matrix = np.empty((len(self.columns), len(table)))
        for lane, name in zip(matrix, self.columns, strict=True):
            cells, known = table[name].values, self._categories.get(name)
            lane[:] = pc.index_in(pa.array(cells), known).fill_null(-1) if known else cells
        return matrix.T

    def of_row(self, row: Mapping[str, object]) -> np.ndarray:
        known = self._numbers
        cells = [known[n].get(row[n], -1) if n in known else row[n] for n in self.columns]
        return np.array([cells], dtype=np.float64)

    def before(self, fitted: object) -> Pipeline:
        """The same numbers in a form that can be pickled and converted."""
        if isinstance(self._table, np.ndarray):
            return make_pipeline(fitted)
        encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        numbers = self.columns[len(self._categories) :]
        columns = ColumnTransformer(
            [("categories", encoder, list(self._categories)), ("numbers", "passthrough", numbers)]
        )
        return make_pipeline(columns.fit(self._table), fitted)


def columns_used(fitted: object) -> np.ndarray:
    """Whether any tree of a fitted peer splits each column."""
    return np.any([m.feature_importances_ for m in getattr(fitted, "estimators_", [fitted])], 0)


def boosters_of(fitted: object) -> list:
    """The LightGBM models in a fitted peer: one for each outcome, or none."""
    return [m.booster_ for m in getattr(fitted, "estimators_", [fitted]) if hasattr(m, "booster_")]


def without_checks(fitted: object) -> Callable[[np.ndarray], object]:
    """Score a matrix past scikit-learn's checks, which take longer than a few rows do."""
    if boosters := boosters_of(fitted):
        return lambda matrix: [booster.predict(matrix) for booster in boosters]
    return lambda matrix: fitted.predict_proba(matrix.astype(np.float32), check_input=False)


def _named(table: Table) -> pd.DataFrame:
    return pd.DataFrame(table).add_prefix("x") if isinstance(table, np.ndarray) else table
