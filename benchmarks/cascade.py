"""Cascade boosting against scikit-learn's tree and imodels' rule lists."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.tree import DecisionTreeClassifier

import scorewright
from benchmarks.data import numeric_table, public_index, public_table
from benchmarks.timing import Comparison, compare, onnx_session, seconds
from scorewright import CascadeBoosting
from scorewright_runtime.description import Table
from scorewright_runtime.nodes import FIRST_INTERVAL, Cut, FirstMatch

FITTED_ROWS = 1_000_000
SCORED_ROWS = 100_000
MEASURES = ("AUC", "accuracy", "rules", "conditions")


def comparisons() -> Iterator[Comparison]:
    from skl2onnx import to_onnx

    x, y = numeric_table(FITTED_ROWS)
    ours = CascadeBoosting()
    fit = seconds(lambda: ours.fit(x, y))
    leaves = len(ours.rules_.rows)
    tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=leaves, random_state=0)
    job, peer = f"fit {leaves} rules, {FITTED_ROWS:,} x {x.shape[1]}", "scikit-learn's tree"
    yield Comparison(job, peer, fit, seconds(lambda: tree.fit(x, y)), 2)

    rows = numeric_table(SCORED_ROWS, seed=1)[0]
    job = f"score {leaves} rules, {SCORED_ROWS:,} rows"
    yield compare(job, peer, lambda: ours.predict_proba(rows), lambda: tree.predict_proba(rows), 2)

    narrow = rows.astype(np.float32)
    theirs = onnx_session(to_onnx(tree, narrow[:1], options={"zipmap": False}))
    named = onnx_session(scorewright.to_onnx(ours))
    matrix = onnx_session(scorewright.to_onnx(ours, inputs="matrix"))
    columns = {f"x{j}": column for j, column in enumerate(rows.T.copy())}
    for name, count, own, feed, goal in (
        (f"{job}, named columns", SCORED_ROWS, named, columns.get, 1.5),
        (f"{job}, one matrix", SCORED_ROWS, matrix, lambda _: rows, None),
        (f"score {leaves} rules, 1 row, one matrix", 1, matrix, lambda _: rows[:1], 1 / 3),
    ):
        own_feed = {item.name: feed(item.name) for item in own.get_inputs()}
        yield compare(
            f"{name}, onnxruntime",
            "skl2onnx",
            partial(own.run, ["probabilities"], own_feed),
            partial(theirs.run, ["probabilities"], {"X": narrow[:count]}),
            goal,
        )


def tables() -> Iterator[Table]:
    """Five-fold results on the public two-class sets: each model's means, then each set's."""
    names = [name for name, entry in public_index().items() if entry["task"] == "binary"]
    if not names:
        return
    results = {name: cross_validated(name) for name in names}
    means = (
        (model, *_rounded(np.mean([result[model] for result in results.values()], axis=0)))
        for model in results[names[0]]
    )
    yield Table(f"Means over {len(names)} data sets", ("model", *MEASURES), tuple(means))
    rows = (
        (name, *_rounded(result["cascade"]), *_rounded(result["tuned tree"]))
        for name, result in results.items()
    )
    header = ("data", *MEASURES, *(f"tree's {measure}" for measure in MEASURES))
    yield Table("The cascade and the tuned tree", header, tuple(rows))


def cross_validated(name: str) -> dict[str, np.ndarray]:
    table, outcome = public_table(name)
    y = np.unique(outcome, return_inverse=True)[1]
    by_fold = []
    for train, test in _folds(5).split(table, y):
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
    """An interval with two ends counts twice, and a set of levels once."""
    nodes = {node.name: node for node in cascade.model_.program.nodes}
    (rules,) = (node for node in nodes.values() if isinstance(node, FirstMatch))
    count = 0
    for test in (test for rule in rules.rules for test in rule):
        bins = nodes[test.key]
        inside = np.isin(np.arange(FIRST_INTERVAL, bins.size), test.codes)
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

    # imodels takes no gaps, so they become a number below every other.
    x = np.where(np.isnan(x), np.nanmin(x, axis=0) - 1, x)
    greedy = _tuned(GreedyRuleListClassifier(), {"max_depth": [4, 8, 16]}, x[train], y[train], _auc)
    for peer in (greedy, FastFrugalTreeClassifier().fit(x[train], y[train])):
        rules = len(peer.rules_)
        yield f"imodels {type(peer).__name__}", peer.predict_proba(x), rules, rules - 1


def _auc(estimator, x, y) -> float:
    # scikit-learn's own scorer does not take imodels' lists for classifiers.
    return roc_auc_score(y, estimator.predict_proba(x)[:, 1])


def _tuned(estimator, grid, x, y, scoring="neg_log_loss"):
    return GridSearchCV(estimator, grid, scoring=scoring, cv=_folds(3)).fit(x, y).best_estimator_


def _folds(count: int) -> StratifiedKFold:
    return StratifiedKFold(count, shuffle=True, random_state=0)


def _rounded(measures: np.ndarray) -> list[float]:
    return [round(float(m), digits) for m, digits in zip(measures, (3, 3, 1, 1), strict=True)]
