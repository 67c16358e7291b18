"""Exactness and accuracy with default settings, on the public data sets."""

import os

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold

from scorewright import AdjustedProbability
from scorewright.methods import estimator_class
from tests.engines import assert_engines_agree
from tests.support import data_set_names, load_data_set

pytestmark = pytest.mark.slow

# The Java engines take minutes over every row, so by default they get a sample.
JAVA_ROWS = None if os.environ.get("SCOREWRIGHT_ALL_ROWS") else 300
# What an explainable boosting machine with main effects reaches on the same folds.
EBM_AUC = {
    "german_credit": 0.794,
    "adult": 0.929,
    "taiwan_credit": 0.779,
    "bank_marketing": 0.782,
    "hmeq": 0.933,
    "mushroom": 1.0,
    "house_votes_84": 0.992,
    "kr_vs_kp": 0.995,
    "breast_cancer_wisconsin": 0.994,
    "crx": 0.932,
    "tic_tac_toe": 0.998,
    "spambase": 0.985,
}
EBM_ACCURACY = {"splice": 0.962, "car": 0.933}


def exports():
    """Each data set and method with its formats. Those that take minutes are a case apart."""
    is_long = pytest.mark.skipif(
        bool(JAVA_ROWS), reason="takes minutes: set SCOREWRIGHT_ALL_ROWS=1"
    )
    multiclass = data_set_names("multiclass")
    for name in data_set_names("binary", "multiclass"):
        for method in ("apm", "naive-bayes", "resampling", "cascade"):
            # Re-sampling has ten trees for each class, and letter has 26 classes.
            if method != "resampling" or name not in multiclass:
                yield name, method, "onnx+pmml+sql"
            else:
                quick, long = ("onnx", "pmml+sql") if name == "letter" else ("onnx+pmml", "sql")
                yield name, method, quick
                yield pytest.param(name, method, long, marks=is_long)


@pytest.mark.parametrize(("name", "method", "formats"), list(exports()))
def test_no_bit_differs_in_any_engine(name, method, formats, tmp_path):
    data = load_data_set(name)
    model = estimator_class(method)().fit(data.features, data.outcome).model_
    assert_engines_agree(model, data.features, tmp_path, JAVA_ROWS, formats.split("+"))


def cross_validated(estimator, name, prepare=lambda table: table):
    """The mean over folds of AUC, or of accuracy with many classes, and of log loss."""
    data = load_data_set(name)
    table, y = prepare(data.features), data.outcome.to_numpy()
    results = []
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(y, y):
        found = estimator.fit(table[train], y[train]).predict_proba(table[test])
        is_right = estimator.classes_[found.argmax(axis=1)] == y[test]
        quality = roc_auc_score(y[test], found[:, 1]) if found.shape[1] == 2 else is_right.mean()
        results.append((quality, log_loss(y[test], found)))
    return np.mean(results, axis=0)


def test_apm_keeps_up_with_an_explainable_boosting_machine():
    results = {
        name: cross_validated(AdjustedProbability(), name) for name in EBM_AUC | EBM_ACCURACY
    }
    auc, loss = np.mean([results[name] for name in EBM_AUC], axis=0)
    assert auc >= 0.924
    assert loss <= 0.222
    for name, theirs in (EBM_AUC | EBM_ACCURACY).items():
        assert results[name][0] >= theirs - 0.01, name


def test_apm_with_pairs_is_ahead_of_lightgbms_defaults():
    results = [cross_validated(AdjustedProbability(pairs=20), name) for name in EBM_AUC]
    auc, loss = np.mean(results, axis=0)
    assert auc > 0.928  # LightGBM's
    assert loss <= 0.215


def test_naive_bayes_beats_categorical_naive_bayes_on_deciles():
    from sklearn.naive_bayes import CategoricalNB

    def deciles(table):
        def codes(column):
            if not column.dtype.is_numeric():
                return column.rank("dense").fill_null(0).to_numpy()
            values = column.to_numpy()
            edges = np.unique(np.nanquantile(values, np.arange(1, 10) / 10))
            return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values))

        coded = np.column_stack([codes(column) for column in table]).astype(int)
        peer.min_categories = coded.max(axis=0) + 1
        return coded

    peer, ours = CategoricalNB(), estimator_class("naive-bayes")()
    peer_auc, peer_loss = np.mean([cross_validated(peer, n, deciles) for n in EBM_AUC], axis=0)
    auc, loss = np.mean([cross_validated(ours, name) for name in EBM_AUC], axis=0)
    assert auc >= peer_auc
    assert loss <= 0.8 * peer_loss
