"""Ties, refusals, the traps of each library, and points and reasons."""

import math

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model, preprocessing
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from scorewright import build, convert, to_code, to_onnx, to_sql, verify
from scorewright_runtime import InputError
from scorewright_runtime.ir.nodes import Cut, Tree
from tests.importers.sources import (
    COMPLETE,
    FORMS,
    OUTCOMES,
    Logistic,
    OneHot,
    assert_source_agrees,
    awkward_table,
    fitted,
    library,
    lightgbm,
    xgboost,
)

pytestmark = pytest.mark.filterwarnings("ignore")

TABLE, SCORE = awkward_table()
IS_BAD = OUTCOMES["two"](SCORE)


@pytest.mark.parametrize(
    "estimator",
    [
        Logistic(),
        DecisionTreeClassifier(),
        ensemble.GradientBoostingClassifier(n_estimators=1),
        ensemble.HistGradientBoostingClassifier(max_iter=1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_tie_goes_to_the_class_of_the_source(estimator):
    rows = np.zeros((4, 1))
    expected = estimator.fit(rows, ["a", "b", "a", "b"]).predict(rows).tolist()
    positives = [None] if isinstance(estimator, DecisionTreeClassifier) else ["a", "b"]
    for positive in positives:
        assert convert(estimator, positive=positive).score(rows)["prediction"].tolist() == expected


def test_tied_votes_of_a_forest_stay_tied():
    forest = ensemble.RandomForestClassifier(30, random_state=0).fit(TABLE[COMPLETE], IS_BAD)
    rows = awkward_table(seed=1)[0][COMPLETE]
    assert (forest.predict_proba(rows) == 0.5).any()
    assert convert(forest).score(rows)["prediction"].tolist() == forest.predict(rows).tolist()


def test_stumps_become_one_table_for_each_column():
    model = convert(fitted("stumps").estimator)
    assert not any(isinstance(node, Tree) for node in model.program.nodes)
    titles = [table.title for table in model.description.tables]
    assert sorted(titles) == sorted(["Intercept", *COMPLETE, "Conversion"])


def test_the_printed_coefficients_are_in_the_units_of_the_source():
    estimator = fitted("linear").estimator
    intercept, lines, _ = convert(estimator).description.tables
    assert intercept.rows[0][0] == pytest.approx(estimator.intercept_)
    assert [row[1] for row in lines.rows] == pytest.approx(estimator.coef_)


def test_rows_that_the_source_refuses_are_named_in_a_warning():
    [missing] = convert(fitted("logistic").estimator).description.warnings
    assert "a missing value in net income, age" in missing
    assert convert(fitted("scaled logistic").estimator).description.warnings == ()


def test_exports_take_an_estimator_and_a_search():
    search = GridSearchCV(Logistic(), {"C": [1, 2]}, cv=2).fit(TABLE[COMPLETE], IS_BAD)
    model = convert(search.best_estimator_)
    assert (to_sql(search), to_code(search)) == (to_sql(model), to_code(model))


def test_none_and_booleans_can_be_categories():
    table = pd.DataFrame({"job": TABLE.job.astype(object).where(TABLE.job.notna(), None)})
    table["is old"] = TABLE.age > 40
    assert_source_agrees(make_pipeline(OneHot(), Logistic()).fit(table, IS_BAD), table)
    filling = make_pipeline(SimpleImputer(strategy="constant"), OneHot(), Logistic())
    with pytest.raises(InputError, match="None is not the missing value"):
        convert(filling.fit(table[["job"]], IS_BAD))


def test_a_number_can_stand_for_a_missing_value():
    table = TABLE[["age", "debts"]].fillna(-1)
    steps = SimpleImputer(missing_values=-1), preprocessing.StandardScaler()
    tree = make_pipeline(*steps, DecisionTreeClassifier(max_depth=5, random_state=0))
    assert_source_agrees(tree.fit(table, IS_BAD), table)


class Tweaked(Logistic):
    pass


class Doubler(BaseEstimator):
    """A user's transformer, which records nothing of its columns."""

    def fit(self, table, outcome):
        return self

    def transform(self, table):
        return table * 2


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (SVC(), "SVC"),
        (Tweaked(), "Tweaked"),
        (make_pipeline(PCA(), Logistic()), "PCA"),
        (make_pipeline(Doubler(), Logistic()), "Doubler"),
        (make_pipeline(preprocessing.StandardScaler(), "passthrough"), "StandardScaler"),
        (GridSearchCV(Logistic(), {"C": [1, 2]}, cv=2, refit=False), "not refitted"),
        (
            make_pipeline(preprocessing.FunctionTransformer(np.abs), Logistic()),
            "FunctionTransformer",
        ),
        (make_pipeline(preprocessing.MinMaxScaler(clip=True), Logistic()), "clips"),
        (ensemble.GradientBoostingRegressor(n_estimators=1, init=DummyRegressor()), "init"),
        (make_pipeline(preprocessing.StandardScaler()), "StandardScaler"),
    ],
)
def test_what_cannot_be_held_to_the_promise_is_refused(estimator, name):
    with pytest.raises(InputError, match=f"cannot convert .*{name}"):
        convert(estimator.fit(TABLE[COMPLETE], IS_BAD))


def test_other_mistakes_are_named():
    several = linear_model.Ridge().fit(TABLE[COMPLETE], TABLE[COMPLETE])
    empty = TABLE[["job"]].replace("clerk", "")
    for source, options, complaint in (
        (make_pipeline(Logistic()), {}, "not fitted"),
        (several, {}, "several targets"),
        (make_pipeline(OneHot(), Logistic()).fit(empty, IS_BAD), {}, "the empty text"),
        (fitted("tree").estimator, {"classes": [1, 2, 3]}, "has 2 classes"),
        (fitted("tree").estimator, {"points": 600}, "sum of tables"),
        (fitted("WoE").estimator, {"positive": "ugly"}, "one of two"),
        (fitted("WoE").estimator, {"reasons": 2}, "as data"),
        (fitted("WoE").estimator, {"cutoff": 0.2}, "does not apply"),
    ):
        with pytest.raises(InputError, match=complaint):
            convert(source, **options)


@pytest.mark.parametrize("positive", ["bad", "good"])
def test_points_and_reasons_leave_the_probabilities_alone(positive):
    estimator, table = fitted("WoE")
    options = {"data": table, "positive": positive}
    plain = convert(estimator, **options).score(table)
    model = convert(
        estimator, **options, points=600, odds=50, pdo=20, whole_points=False, reasons=2
    )
    results = model.score(table)
    assert all(results[name].tolist() == plain[name].tolist() for name in plain)
    unrounded = 600 + 20 * (-results["score"] - math.log(50)) / math.log(2)
    assert results["points"] == pytest.approx(unrounded, abs=(len(table.columns) + 1) / 32)
    assert {reason.partition(" is ")[0] for reason in results["reason_1"]} <= {"", *table.columns}
    assert len(set(results["reason_1"])) > 2
    assert model.description.tables[0].title == "Scorecard"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["WoE", "scaled Poisson"])
def test_build_takes_a_source(name, tmp_path):
    estimator, table = fitted(name)
    labelled = table.assign(y=OUTCOMES["words" if name == "WoE" else "positive"](SCORE))
    built = build(labelled, "y", tmp_path, source=estimator)
    assert (built.verification.source.status, built.verification.disagreed) == ("agreed", False)
    assert (tmp_path / "report.html").exists()


@pytest.mark.slow
def test_early_stopping_is_as_in_predict(tmp_path):
    table, noise = FORMS["numbers"](TABLE), awkward_table(seed=1)[1] > 0
    stopping = library("lightgbm").early_stopping(3, verbose=False)
    light = lightgbm(n_estimators=50).fit(
        table, IS_BAD, eval_set=[(table, noise)], callbacks=[stopping]
    )
    extreme = xgboost(n_estimators=50, early_stopping_rounds=3)
    extreme.fit(table, IS_BAD, eval_set=[(table, noise)], verbose=False)
    extreme.save_model(tmp_path / "wrapper.json")
    extreme.get_booster().save_model(tmp_path / "booster.json")
    sources = extreme, tmp_path / "wrapper.json", extreme.get_booster(), tmp_path / "booster.json"
    sizes = [len(assert_source_agrees(source, table).program.nodes) for source in sources]
    assert sizes[0] == sizes[1] < sizes[2] == sizes[3]
    for source in (light, light.booster_):
        assert_source_agrees(source, table)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["LightGBM", "LightGBM of three", "XGBoost", "XGBoost of three"])
def test_a_booster_and_its_file_agree_with_the_library(name, tmp_path):
    estimator, table = fitted(name)
    booster = estimator.booster_ if "Light" in name else estimator.get_booster()
    booster.save_model(path := tmp_path / ("model.txt" if "Light" in name else "model.json"))
    assert assert_source_agrees(booster, table) == assert_source_agrees(path, table)


@pytest.mark.slow
def test_numbers_as_categories():
    table = TABLE[["branch", "age"]].astype(float)
    assert_source_agrees(lightgbm().fit(table, IS_BAD, categorical_feature=["branch"]), table)
    assert_source_agrees(xgboost(feature_types=["c", "q"]).fit(table.values, IS_BAD), table.values)


@pytest.mark.slow
def test_an_ordered_category_needs_data():
    table = TABLE[["town", "age"]].astype({"town": pd.CategoricalDtype(list("fbdace"), True)})
    estimator = lightgbm().fit(table, IS_BAD)
    assert_source_agrees(estimator, table)
    with pytest.raises(InputError, match="which columns are categories"):
        convert(estimator)


@pytest.mark.slow
def test_a_forest_can_have_more_thresholds_than_a_node_has_codes():
    rows = np.random.default_rng(0).normal(size=(60_000, 2))
    rows[:, 1], rows[::50, 0] = rows[:, 1] > 0, np.nan
    forest = ensemble.ExtraTreesRegressor(3, random_state=0)
    model = convert(forest.fit(rows[:30_000], np.nansum(rows[:30_000], axis=1)))
    cuts = [node for node in model.program.nodes if isinstance(node, Cut) and node.column == "x0"]
    assert len(cuts) == 2
    edges = np.concatenate([cut.edges for cut in cuts])
    beside = np.concatenate([edges, np.nextafter(edges, -np.inf)])
    rows = np.vstack([rows, *(np.column_stack([beside, np.full_like(beside, b)]) for b in (0, 1))])
    differences = np.abs(model.score(rows)["prediction"] - forest.predict(rows))
    assert differences.max() <= model.description.conversion.bound


@pytest.mark.slow
def test_verify_takes_the_names_from_the_data_and_a_source_beside_a_model(tmp_path):
    estimator, table = fitted("LightGBM")
    model = convert(estimator, data=table, target="outcome", classes=["no", "yes"], positive="no")
    (path := tmp_path / "model.sql").write_text(to_sql(model), encoding="utf-8")
    for found in (verify(estimator, data=table), verify(model, path, data=table, source=estimator)):
        assert (found.disagreed, found.source.data_rows) == (False, len(table))
    other = lightgbm(n_estimators=5).fit(table, IS_BAD)
    assert verify(model, path, data=table, source=other).source.status == "differed"


def test_onnxruntime_keeps_apart_the_leaves_of_neighbouring_tests_of_a_category(tmp_path):
    """It joins such tests where their leaves begin with the same weight, and look alike."""
    table = pd.DataFrame({"town": list("abcdef") * 3, "job": ["x"] * 17 + ["y"]})
    forest = make_pipeline(OneHot(), DecisionTreeClassifier(random_state=0))
    forest.fit(table, table.town + table.job)
    (path := tmp_path / "model.onnx").write_bytes(to_onnx(forest).SerializeToString())
    assert verify(forest, path, data=table).passed
