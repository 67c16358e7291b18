"""Cascade boosting beside a tuned tree and imodels' rule lists: quality, and length."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

from benchmarks.data import folds, public_names, public_table
from benchmarks.results import Results
from scorewright import CascadeBoosting
from scorewright_runtime.ir.nodes import FIRST_INTERVAL, Cut, FirstMatch

MEASURES = ("AUC", "accuracy", "rules", "conditions")


def results() -> Iterator[Results]:
    if by_set := [cross_validated(name) for name in public_names("binary")]:
        means = {model: np.mean([own[model] for own in by_set], axis=0) for model in by_set[0]}
        lines = ((model, *_rounded(measures)) for model, measures in means.items())
        yield Results(f"Means over {len(by_set)} data sets", ("model", *MEASURES), lines)


def cross_validated(name: str) -> dict[str, np.ndarray]:
    table, outcome = public_table(name)
    y = np.unique(outcome, return_inverse=True)[1]
    by_fold = []
    for train, test in folds(5).split(table, y):
        by_fold.append(
            {
                model: (
                    roc_auc_score(y[test], rates[test, 1]),
                    np.mean(rates[test].argmax(axis=1) == y[test]),
                    *size,
                )
                for model, rates, *size in _fitted_models(table, y, train)
            }
        )
    return {model: np.mean([fold[model] for fold in by_fold], axis=0) for model in by_fold[0]}


def tuned_tree(x: np.ndarray, y: np.ndarray) -> DecisionTreeClassifier:
    sizes = {"max_leaf_nodes": [4, 8, 16, 32, 64], "min_samples_leaf": [5, 20]}
    return _tuned(DecisionTreeClassifier(criterion="entropy", random_state=0), sizes, x, y)


def count_conditions(cascade: CascadeBoosting) -> int:
    """An interval with two ends counts twice, and a set of categories once."""
    nodes = {node.name: node for node in cascade.model_.program.nodes}
    (rules,) = (node for node in nodes.values() if isinstance(node, FirstMatch))
    count = 0
    for test in (test for rule in rules.rules for test in rule):
        bins = nodes[test.key]
        inside = test.meets(bins.size)[FIRST_INTERVAL:]
        count += max(1, np.count_nonzero(np.diff(inside))) if isinstance(bins, Cut) else 1
    return count


def _fitted_models(table: pd.DataFrame, y: np.ndarray, train: np.ndarray) -> Iterator[tuple]:
    """Each model's name, its probabilities for every row, its rules and its conditions."""
    from imodels import FastFrugalTreeClassifier, GreedyRuleListClassifier

    for name, holdout in (("cascade", 0.2), ("cascade, holdout=0", 0)):
        ours = CascadeBoosting(holdout=holdout).fit(table.iloc[train], y[train])
        yield name, ours.predict_proba(table), len(ours.rules_.rows), count_conditions(ours)

    x = pd.get_dummies(table, dtype=float).to_numpy(np.float64)
    tree = tuned_tree(x[train], y[train])
    is_leaf = tree.tree_.children_left < 0
    depths = tree.tree_.compute_node_depths()[is_leaf] - 1
    yield "tuned tree", tree.predict_proba(x), len(depths), depths.sum()
    # As a list, the class whose leaves have the most conditions becomes the default.
    labels = tree.tree_.value[is_leaf, 0].argmax(axis=1)
    listed = min(depths[labels == 0], depths[labels == 1], key=np.sum)
    yield "that tree as a list of labels", np.eye(2)[tree.predict(x)], len(listed) + 1, listed.sum()

    # imodels takes no missing values, so they become a number below every other.
    x = np.where(np.isnan(x), np.nanmin(x, axis=0) - 1, x)
    greedy = _tuned(GreedyRuleListClassifier(), {"max_depth": [4, 8, 16]}, x[train], y[train], _auc)
    for peer in (greedy, FastFrugalTreeClassifier().fit(x[train], y[train])):
        rules = len(peer.rules_)
        yield f"imodels {type(peer).__name__}", peer.predict_proba(x), rules, rules - 1


def _auc(estimator, x, y) -> float:
    # scikit-learn's own scorer does not take imodels' lists for classifiers.
    return roc_auc_score(y, estimator.predict_proba(x)[:, 1])


def _tuned(estimator, grid, x, y, scoring="neg_log_loss"):
    return GridSearchCV(estimator, grid, scoring=scoring, cv=folds(3)).fit(x, y).best_estimator_


def _rounded(measures: np.ndarray) -> list[str]:
    return [f"{m:.{digits}f}" for m, digits in zip(measures, (3, 3, 1, 1), strict=True)]
