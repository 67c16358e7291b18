"""Every source and mode keeps the promise, in the runtime and in every engine."""

import os
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler

from scorewright import convert, to_onnx, to_pmml, to_sql, verify
from scorewright.importers import converted
from scorewright.ir.model import Model
from scorewright.verifier import UserRows, Verification, generate_cases, verify_files
from scorewright.verifier.engines import ENGINES
from scorewright.verifier.source import compare_with_source
from scorewright_runtime.ir.nodes import Tree
from scorewright_runtime.ir.program import LabelOutput, Program
from tests import servers
from tests.importers.sources import (
    EVERY_SOURCE,
    FEW,
    FORMS,
    OF_OTHERS,
    OF_SKLEARN,
    OUTCOMES,
    assert_source_agrees,
    awkward_table,
    bins,
    ebm,
    fitted,
    lightgbm,
    ordinal,
    prepared,
    xgboost,
)
from tests.support import load_data_set, require
from tests.verifier.onnx_engines import OldestOnnxRuntime

postgres = servers.postgres
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", EVERY_SOURCE)
def test_source_agrees_on_every_boundary(name):
    assert_source_agrees(*fitted(name))


@pytest.mark.parametrize("name", EVERY_SOURCE)
def test_saved_model_gives_the_results_of_the_source(name):
    estimator, table = fitted(name)
    model = Model.from_json(convert(estimator, data=table).to_json())
    facts, results = model.description.conversion, model.score(table)
    predicted = estimator.predict(table)
    if model.program.output_for("probability"):
        shares = np.column_stack([results[n] for n in results if n.startswith("probability_")])
        assert np.abs(shares - estimator.predict_proba(table)).max() <= facts.bound < 1e-4
        assert results["prediction"].tolist() == predicted.tolist()
    else:
        size = predicted if facts.relative else 1
        assert (np.abs(results["prediction"] - predicted) <= facts.bound * size).all()
        assert facts.bound < 1e-4 * np.abs(predicted).max()
    assert model.description.tables


@pytest.mark.parametrize("name", ["forest", "scaled Poisson"])
def test_verify_takes_the_estimator_and_asks_it_too(name):
    found = verify(fitted(name).estimator, data=fitted(name).table, sample=50)
    assert not found.disagreed
    assert (found.source.status, found.source.data_rows) == ("agreed", 400)
    assert 0 < found.source.largest_difference <= found.source.bound


def test_a_source_that_differs_fails_the_verification():
    estimator = deepcopy(fitted("tree").estimator)
    model, oracle = converted(estimator)
    estimator.tree_.threshold[0] += 1e-6
    found = compare_with_source(model, oracle, {"edge": generate_cases(model.program).table})
    assert found.status == "differed"
    assert Verification("", (), source=found).disagreed


def test_a_row_beyond_the_range_of_a_line_differs():
    estimator, table = fitted("linear")
    model, oracle = converted(estimator)
    rows = UserRows.of(model.program, table.head(2).assign(age=[1e4, 1e30])).values
    assert compare_with_source(model, oracle, {"data": rows}).reason == "data row 1"


@pytest.fixture(scope="module")
def engines(postgres):
    oldest = OldestOnnxRuntime()
    suffixes = (".onnx", ".pmml", ".sql")
    usual = [engine for engine in ENGINES.values() if engine.suffix in suffixes]
    yield [*usual, oldest, servers.postgres_engine(postgres)]
    oldest.close()


def assert_same_bits(model, table, engines, folder):
    exports = {
        "model.onnx": to_onnx(model).SerializeToString(),
        "model.pmml": to_pmml(model).encode(),
    }
    for dialect in ("duckdb", "sqlite", "postgres"):
        exports[f"{dialect}.sql"] = to_sql(model, dialect).encode()
    for name, contents in exports.items():
        (folder / name).write_bytes(contents)
    found = verify_files(model, [folder / name for name in exports], table, engines=engines)
    runs = [run for file in found.files for run in file.engines]
    assert [run for run in runs if run.status in ("differed", "failed")] == []
    assert len(runs) >= 8
    for run in runs:
        require(run.status == "agreed", run.reason)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*OF_SKLEARN, *OF_OTHERS])
def test_every_engine_gives_the_same_bits(name, engines, tmp_path):
    estimator, table = fitted(name)
    assert_same_bits(convert(estimator, data=table), table[:40], engines, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hmeq", "german_credit", "crx", "car"])
def test_public_data(name, engines, tmp_path):
    data = load_data_set(name)
    raw, outcome = data.features.to_pandas(), np.unique(data.outcome, return_inverse=True)[1]
    texts, numbers = (
        list(raw.select_dtypes(**{side: "number"})) for side in ("exclude", "include")
    )
    table = raw.astype(dict.fromkeys(texts, "category"))
    steps = (
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore"), texts),
    )
    lasts = RandomForestClassifier(3, max_depth=5, random_state=0), LogisticRegression()
    for estimator in (
        *(lightgbm(), xgboost(), ebm(), HistGradientBoostingClassifier(**FEW)),
        *(make_pipeline(make_column_transformer(*steps), last) for last in lasts),
    ):
        model = assert_source_agrees(estimator.fit(table, outcome), table)
        if os.environ.get("SCOREWRIGHT_ALL_ROWS"):
            assert_same_bits(model, table, engines, tmp_path)


def drawn_estimator(random):
    """A source with settings drawn at random, and the form and outcome that it takes."""

    def one(*choices):
        return choices[random.integers(len(choices))]

    kind, outcome = one(("Classifier", "two"), ("Classifier", "three"), ("Regressor", "positive"))
    is_amount, form = kind == "Regressor", one("categories", "numbers", "matrix", "raw")
    match one("LightGBM", "XGBoost", "histograms", "forest"):
        case "LightGBM":
            estimator = lightgbm(
                kind,
                objective=one("regression_l1", "huber", "tweedie", "mape") if is_amount else None,
                boosting_type=one("gbdt", "dart", "rf"),
                subsample=0.7,
                subsample_freq=1,
                num_leaves=one(2, 5, 20),
                max_bin=one(4, 255, 1000),
                max_cat_to_onehot=one(1, 10),
                extra_trees=one(False, True),
                **one({}, {"zero_as_missing": True}, {"use_missing": False}),
            )
        case "XGBoost":
            estimator = xgboost(
                kind,
                **one({}, {"booster": "dart", "rate_drop": 0.5}, {"num_parallel_tree": 2}),
                **one(
                    {}, {"objective": one("reg:gamma", "reg:absoluteerror")} if is_amount else {}
                ),
                **one({}, {"base_score": 0.9}, {"gamma": 3}, {"grow_policy": "lossguide"}),
                tree_method=one("hist", "approx", "hist" if form == "categories" else "exact"),
                enable_categorical=form == "categories",
                max_depth=one(1, 3, 6),
                max_cat_to_onehot=one(1, 10),
            )
        case "histograms":
            maker = getattr(ensemble, f"HistGradientBoosting{kind}")
            estimator = maker(max_iter=3, max_bins=one(8, 255), max_leaf_nodes=one(2, 20))
        case _:
            maker = getattr(ensemble, one("RandomForest", "ExtraTrees") + kind)
            estimator = maker(3, max_depth=one(1, 4, 7), random_state=0)
            form = "raw" if form == "categories" else form
    if form == "raw":
        scaler = one(StandardScaler(with_mean=False), MaxAbsScaler(), bins("onehot-dense"))
        rare = one({}, {"min_frequency": 20}, {"max_categories": 3})
        unknown = one("error", "ignore", "infrequent_if_exist")
        one_hot = OneHotEncoder(
            drop=one(None, "first", "if_binary"), handle_unknown=unknown, **rare
        )
        encoder = one(one_hot, ordinal(**rare))
        is_sparse = "Hist" not in repr(estimator) and one(False, True)
        estimator = prepared(estimator, scaler, encoder, sparse_threshold=float(is_sparse))
    return estimator, form, outcome


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("SCOREWRIGHT_DRAWS", 60))))
def test_drawn_settings(seed):
    estimator, form, outcome = drawn_estimator(np.random.default_rng(seed))
    table, score = awkward_table(seed)
    table = FORMS[form](table)
    assert_source_agrees(estimator.fit(table, OUTCOMES[outcome](score)), table)


@pytest.mark.parametrize(
    "name",
    [
        "tree",
        "extra trees",
        *(pytest.param(n, marks=pytest.mark.slow) for n in ("LightGBM", "XGBoost")),
    ],
)
def test_every_row_takes_the_leaf_of_the_source(name):
    estimator, table = fitted(name)
    model, oracle = converted(estimator, table)
    cases = oracle.made_acceptable(generate_cases(model.program).table).to_pandas()
    rows = pd.concat([table, cases.reindex(columns=table.columns)], ignore_index=True)
    for column in table.select_dtypes("category"):
        known = table[column].cat.categories
        rows[column] = pd.Categorical(rows[column].where(rows[column].isin(known)), known)
    leaves = (
        estimator.predict(rows, pred_leaf=True) if name == "LightGBM" else estimator.apply(rows)
    )
    program = model.program
    trees = [node for node in program.nodes if isinstance(node, Tree)]
    outputs = [LabelOutput(tree.name, tree.name, tuple(range(tree.size))) for tree in trees]
    ours = Model(Program.of(program.inputs, program.nodes, program.targets, outputs)).score(rows)
    for tree, theirs in zip(trees, leaves.reshape(len(rows), -1).T, strict=True):
        pairs = set(zip(ours[tree.name], theirs, strict=True))
        assert len(pairs) == len(set(theirs)) == tree.size
