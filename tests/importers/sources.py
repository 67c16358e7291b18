"""A small, awkward table, and a fitted model of every source and mode."""

from functools import cache
from importlib import import_module
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model, preprocessing, tree
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from scorewright import NaiveBayesScore, Scorecard, WoeEncoder
from scorewright.importers import converted
from scorewright.verifier import UserRows, generate_cases
from scorewright.verifier.source import compare_with_source
from tests.support import require_extra

NUMBERS, COMPLETE, TEXTS = ["net income", "debts", "age"], ["net income", "age"], ["job", "town"]


def awkward_table(seed=0, rows=400):
    """Computed numbers, zeros, missing values and rare categories, and a score that they give."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "net income": random.normal(size=rows).round(1) - random.normal(size=rows).round(1),
            "debts": random.choice([0, 0, 1e-36, 0.1, 2.5, -1, 1e6 / 3, np.nan], rows),
            "age": random.integers(18, 70, rows),
            "job": random.choice(np.array(["clerk", "NA", "café", "x y", np.nan], object), rows),
            "town": random.choice(list("abcdef"), rows, p=[0.4, 0.3, 0.2, 0.06, 0.02, 0.02]),
            "branch": random.choice([0, 3, 7, 40], rows),
        }
    )
    score = table["net income"] + (table.debts == 0) - table.debts.isna() + (table.age - 40) / 20
    score += 2.0 * (table.job == "café") - table.job.isna() + 2.0 * table.town.isin(["b", "d"])
    return table, (score - 2.0 * (table.branch == 7) + random.normal(size=rows)).to_numpy() / 2


OUTCOMES = {
    "two": lambda score: (score > 0.3).astype(int),
    "words": lambda score: np.where(score > 0.3, "bad", "good"),
    "three": lambda score: np.digitize(score, [-0.2, 0.8]),
    "amount": lambda score: score,
    "huge": lambda score: score * 1e12,
    "tiny": lambda score: score * 1e-12,
    "positive": np.exp,
    "fraction": lambda score: 1 / (1 + np.exp(-score)),
}
FORMS = {
    "raw": lambda table: table,
    "numbers": lambda table: table[[*NUMBERS, "branch"]],
    "complete": lambda table: table[COMPLETE],
    "matrix": lambda table: table[[*NUMBERS, "branch"]].to_numpy(),
    "categories": lambda table: table.astype(dict.fromkeys([*TEXTS, "branch"], "category")),
}


def library(name):
    require_extra(name.partition(".")[0], "sources")
    return import_module(name)


def lightgbm(kind="Classifier", **settings):
    usual = {"n_estimators": 4, "num_leaves": 6, "min_data_per_group": 5, "min_child_samples": 5}
    return getattr(library("lightgbm"), f"LGBM{kind}")(verbose=-1, n_jobs=1, **usual | settings)


def xgboost(kind="Classifier", **settings):
    usual = {"n_estimators": 4, "max_depth": 3, "enable_categorical": True}
    return getattr(library("xgboost"), f"XGB{kind}")(n_jobs=1, **usual | settings)


def ebm(kind="Classifier", **settings):
    usual = {"outer_bags": 1, "max_rounds": 9, "max_bins": 12, "max_interaction_bins": 5}
    usual |= {"smoothing_rounds": 2, "interaction_smoothing_rounds": 2, "interactions": 2}
    maker = getattr(library("interpret.glassbox"), f"ExplainableBoosting{kind}")
    return maker(n_jobs=1, **usual | settings)


def binning_process(**settings):
    names = list(awkward_table()[0])
    usual = {"categorical_variables": ["branch"], "special_codes": [-1], "max_n_prebins": 6}
    return library("optbinning").BinningProcess(names, **usual | settings)


def optbinning(estimator, **settings):
    return library("optbinning").Scorecard(binning_process(), estimator, **settings)


def prepared(last, scaler=None, encoder=None, **settings):
    """The usual pipeline: numbers are filled and scaled, and categories are encoded."""
    scaler = scaler or preprocessing.StandardScaler()
    encoder = encoder or preprocessing.OneHotEncoder(handle_unknown="ignore")
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), scaler)
    steps = (numbers, NUMBERS), (encoder, [*TEXTS, "branch"])
    return make_pipeline(make_column_transformer(*steps, **settings), last)


def ordinal(**settings):
    return preprocessing.OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2, **settings
    )


def bins(encode):
    return preprocessing.KBinsDiscretizer(4, encode=encode, strategy="uniform")


SMALL = {"n_estimators": 4, "max_depth": 4, "random_state": 0}
FEW = {"max_iter": 4, "max_leaf_nodes": 6, "min_samples_leaf": 5}
POINTS = {"pdo": 20, "odds": 30, "scorecard_points": 600}
Logistic = linear_model.LogisticRegression
OneHot = preprocessing.OneHotEncoder

# Each has the form of its table, its outcome, and a maker of the estimator.
OF_SKLEARN = {
    "tree": ("numbers", "words", lambda: tree.DecisionTreeClassifier(max_depth=5, random_state=0)),
    "tree of amounts": ("matrix", "huge", lambda: tree.DecisionTreeRegressor(max_depth=4)),
    "forest": ("numbers", "three", lambda: ensemble.RandomForestClassifier(**SMALL)),
    "extra trees": ("numbers", "amount", lambda: ensemble.ExtraTreesRegressor(**SMALL)),
    "boosting": ("complete", "three", lambda: ensemble.GradientBoostingClassifier(**SMALL)),
    "exponential boosting": (
        *("complete", "words"),
        lambda: ensemble.GradientBoostingClassifier(loss="exponential", **SMALL),
    ),
    "stumps": ("complete", "amount", lambda: ensemble.GradientBoostingRegressor(max_depth=1)),
    "histograms": ("categories", "three", lambda: ensemble.HistGradientBoostingClassifier(**FEW)),
    "histograms of counts": (
        *("categories", "positive"),
        lambda: ensemble.HistGradientBoostingRegressor(loss="poisson", **FEW),
    ),
    "logistic": ("complete", "three", lambda: Logistic(max_iter=500)),
    "linear": ("complete", "huge", linear_model.LinearRegression),
    "lasso": ("complete", "tiny", lambda: linear_model.Lasso(1e-14)),
    "scaled logistic": ("raw", "words", lambda: prepared(Logistic())),
    "scaled Poisson": (
        *("raw", "positive"),
        lambda: prepared(
            linear_model.PoissonRegressor(), preprocessing.MinMaxScaler(), OneHot(drop="first")
        ),
    ),
    "scaled forest": (
        *("raw", "two"),
        lambda: prepared(
            ensemble.RandomForestClassifier(**SMALL),
            preprocessing.RobustScaler(),
            OneHot(min_frequency=30, handle_unknown="infrequent_if_exist", drop="first"),
        ),
    ),
    "clipped histograms": (
        *("raw", "amount"),
        lambda: prepared(
            ensemble.HistGradientBoostingRegressor(**FEW),
            preprocessing.MinMaxScaler(clip=True),
            ordinal(max_categories=3),
        ),
    ),
    "binned logistic": ("raw", "two", lambda: prepared(Logistic(), bins("onehot"))),
    "filled texts": (
        *("raw", "amount"),
        lambda: prepared(
            linear_model.Ridge(),
            bins("ordinal"),
            make_pipeline(SimpleImputer(strategy="most_frequent"), OneHot()),
        ),
    ),
    "WoE": ("raw", "words", lambda: make_pipeline(WoeEncoder(min_iv=0.1), Logistic())),
    "own scorecard": (
        *("raw", "two"),
        lambda: prepared(Scorecard(NaiveBayesScore(), points=600, reasons=2), encoder=ordinal()),
    ),
}
OF_OTHERS = {
    "LightGBM": ("categories", "words", lambda: lightgbm(sigmoid=0.7)),
    "LightGBM of three": ("categories", "three", lambda: lightgbm(zero_as_missing=True)),
    "LightGBM softmax of two": (
        "numbers",
        "two",
        lambda: lightgbm(objective="multiclass", num_class=2),
    ),
    "LightGBM dart": ("matrix", "huge", lambda: lightgbm("Regressor", boosting_type="dart")),
    "LightGBM forest": (
        *("numbers", "amount"),
        lambda: lightgbm("Regressor", boosting_type="rf", subsample=0.6, subsample_freq=1),
    ),
    **{
        f"LightGBM {name}": (
            "categories",
            "positive",
            lambda n=name: lightgbm("Regressor", objective=n),
        )
        for name in ("poisson", "gamma", "tweedie")
    },
    "LightGBM pipeline": ("raw", "two", lambda: prepared(lightgbm(use_missing=False))),
    "LightGBM sparse": (
        *("raw", "two"),
        lambda: prepared(lightgbm(max_bin=4), preprocessing.MaxAbsScaler(), sparse_threshold=1),
    ),
    "XGBoost": ("categories", "two", xgboost),
    "XGBoost of three": ("categories", "three", lambda: xgboost(objective="multi:softmax")),
    "XGBoost dart": (
        "matrix",
        "amount",
        lambda: xgboost("Regressor", booster="dart", rate_drop=0.4),
    ),
    "XGBoost forest": ("numbers", "three", lambda: xgboost("RFClassifier", missing=-1)),
    "XGBoost fraction": (
        "numbers",
        "fraction",
        lambda: xgboost("Regressor", objective="reg:logistic"),
    ),
    **{
        f"XGBoost {name}": (
            "categories",
            "positive",
            lambda n=name: xgboost("Regressor", objective=n),
        )
        for name in ("count:poisson", "reg:gamma", "reg:tweedie")
    },
    "XGBoost sparse": ("raw", "two", lambda: prepared(xgboost(), sparse_threshold=1)),
    "EBM": ("categories", "words", ebm),
    "EBM of three": ("raw", "three", lambda: ebm(interactions=0)),
    "EBM of counts": ("matrix", "positive", lambda: ebm("Regressor", objective="poisson_deviance")),
    "optbinning": (
        *("raw", "two"),
        lambda: optbinning(Logistic(), scaling_method="pdo_odds", scaling_method_params=POINTS),
    ),
    "optbinning of amounts": (
        *("raw", "amount"),
        lambda: optbinning(linear_model.LinearRegression(), intercept_based=True),
    ),
    "optbinning pipeline": (
        *("raw", "two"),
        lambda: make_pipeline(binning_process(special_codes={"none": [0], "low": -1}), Logistic()),
    ),
}
EVERY_SOURCE = [*OF_SKLEARN, *(pytest.param(name, marks=pytest.mark.slow) for name in OF_OTHERS)]


class Fitted(NamedTuple):
    estimator: object
    table: object


@cache
def fitted(name):
    form, outcome, make = (OF_SKLEARN | OF_OTHERS)[name]
    table, score = awkward_table()
    table = FORMS[form](table)
    return Fitted(make().fit(table, OUTCOMES[outcome](score)), table)


def assert_source_agrees(source, table):
    """The library itself gives the model's results, on every boundary and on the table's rows."""
    model, oracle = converted(source, table)
    rows = UserRows.of(model.program, table).values
    found = compare_with_source(
        model, oracle, {"edge": generate_cases(model.program).table, "data": rows}
    )
    assert (found.status, found.data_rows) == ("agreed", len(table)), found
    assert found.edge_rows > 0 or not model.program.used_inputs
    return model
