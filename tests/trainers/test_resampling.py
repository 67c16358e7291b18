"""The re-sampling estimator as its users meet it."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline

import scorewright
from scorewright import AdjustedProbability, ProbabilityResampling
from scorewright.verifier.cases import generate_cases
from scorewright_runtime import InputError
from tests.support import data_set_names, load_data_set, require

VARIANTS = {
    "one tree": {"bags": 1},
    "ternary": {"tree": "ternary", "bags": 1},
    "mixed": {"tree": "mixed", "bags": 2},
    "literal": {"variant": "literal", "bags": 1},
    "unbinned": {"variant": "unbinned", "bags": 1},
    "unbinned ternary": {"variant": "unbinned", "tree": "ternary", "bags": 1},
}
each_variant = pytest.mark.parametrize("settings", VARIANTS.values(), ids=VARIANTS)


def interacting(rows, seed=0, noise=10):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 2 + noise))
    score = x[:, 0] + x[:, 1] + x[:, 0] * x[:, 1] - 0.5
    table = pd.DataFrame(x, columns=["a", "b", *(f"noise {j}" for j in range(noise))])
    return table, (random.logistic(size=rows) < score).astype(int)


def tables(estimator):
    return {table.title: table for table in estimator.model_.description.tables}


def joins(estimator):
    return [row[1] for row in tables(estimator)["Tree 1"].rows if row[1]]


def test_literal_method_matches_the_case_worked_in_the_spec():
    rows = [
        ("north", "no", "no", 1),
        ("north", "no", "yes", 1),
        ("north", "no", "yes", 0),
        ("north", "yes", "no", 0),
        ("south", "no", "no", 1),
        ("south", "no", "yes", 1),
        ("south", "yes", "yes", 1),
        ("south", "yes", "no", 0),
        ("west", "no", "no", 0),
        ("west", "yes", "yes", 0),
        ("west", "yes", "no", 0),
        ("west", "yes", "yes", 1),
    ]
    x = pd.DataFrame(rows, columns=["region", "owner", "phone", "bad"])
    y = x.pop("bad")
    fitted = ProbabilityResampling(tree=[["region", "owner"], "phone"], variant="literal", bags=1)
    shown = tables(fitted.fit(x, y))
    assert shown["Tree 1: region"].rows[2:] == (
        ("north, south", 4 + 4, 2 + 3, (0.5 + 0.75) / 2, 1),  # the program does not tell them apart
        ("west", 4, 1, 0.25, 0),
    )
    assert shown["Tree 1: join 1"].rows == (
        (0, 0, 3, 1, 0.333333, 0),
        (0, 1, 1, 0, 0.0, 0),
        (1, 0, 3, 1, 0.333333, 0),
        (1, 1, 5, 4, 0.8, 1),
    )
    assert [row[2:4] for row in shown["Tree 1: join 2"].rows] == [(4, 0), (3, 2), (2, 2), (3, 2)]
    thirds = np.array([3, 2, 2, 0, 3, 2, 2, 0, 0, 2, 0, 2])
    assert_allclose(fitted.predict_proba(x)[:, 1], thirds / 3, atol=2e-9)


@pytest.mark.parametrize("variant", ["repaired", "unbinned"])
@pytest.mark.parametrize("rows", [2_000, 20_000])
def test_beats_the_additive_model_where_columns_interact(variant, rows):
    (x, y), (new_x, new_y) = interacting(rows), interacting(20_000, seed=1)
    ours, additive = (
        log_loss(new_y, estimator.fit(x, y).predict_proba(new_x))
        for estimator in (ProbabilityResampling(variant=variant), AdjustedProbability())
    )
    assert ours < additive - 0.01


@pytest.mark.parametrize(
    ("rows", "columns", "rates"),
    [
        (500, 12, [0.7, 0.3]),
        (2_000, 100, [0.5, 0.5]),
        (2_000, 12, [0.97, 0.03]),
        (2_000, 12, [0.7, 0.2, 0.1]),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_stays_within_one_percent_of_the_prior(rows, columns, rates, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows + 10_000, columns))
    y = random.choice(len(rates), len(x), p=rates)
    fitted = ProbabilityResampling().fit(x[:rows], y[:rows])
    prior = np.tile(np.bincount(y[:rows]) / rows, (10_000, 1))
    assert log_loss(y[rows:], fitted.predict_proba(x[rows:])) < 1.01 * log_loss(y[rows:], prior)


def test_accuracy_floor():
    aucs = []
    for data in map(load_data_set, data_set_names("binary")):
        x, y = data.features, data.outcome.to_numpy()
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(y, y):
            fitted = ProbabilityResampling().fit(x[train], y[train])
            aucs.append(roc_auc_score(y[test], fitted.decision_function(x[test])))
    assert np.mean(aucs) >= 0.900


def test_several_classes_are_told_apart():
    data = load_data_set("car")
    x, y = data.features, data.outcome.to_numpy()
    train, test = next(StratifiedKFold(5, shuffle=True, random_state=0).split(y, y))
    assert ProbabilityResampling().fit(x[train], y[train]).score(x[test], y[test]) > 0.88


@each_variant
@pytest.mark.parametrize("name", ["crx", "car"])
def test_engines_return_the_same_bits(settings, name, tmp_path):
    data = load_data_set(name)
    fitted = ProbabilityResampling(**settings).fit(data.features, data.outcome)
    (tmp_path / "model.onnx").write_bytes(scorewright.to_onnx(fitted).SerializeToString())
    (tmp_path / "model.pmml").write_text(scorewright.to_pmml(fitted), encoding="utf-8")
    result = scorewright.verify(fitted, sorted(tmp_path.iterdir()), data=data.features, sample=50)
    assert result.passed
    for engine in (engine for file in result.files for engine in file.engines):
        require(engine.status != "not run", engine.reason)


@pytest.mark.parametrize("name", ["german_credit", "hmeq", "car"])
def test_edge_rows_reach_every_cell(name):
    data = load_data_set(name)
    fitted = ProbabilityResampling().fit(data.features, data.outcome)
    cells = generate_cases(fitted.model_.program).coverage.cells
    assert cells.reached == cells.total > 1_000


def test_a_chain_starts_with_the_signal_and_leaves_out_most_noise():
    fitted = ProbabilityResampling(bags=1).fit(*interacting(5_000))
    assert joins(fitted)[0] in ("a + b", "b + a")
    assert len(fitted.model_.description.left_out) > 5


def test_a_mixed_tree_takes_a_triplet_only_where_it_fits_better():
    random = np.random.default_rng(0)
    x = random.integers(2, size=(20_000, 3))
    # Two cells that have the same rate on the first two columns answer the third oppositely.
    rates = np.array([[[0.05, 0.05], [0.05, 0.95]], [[0.95, 0.05], [0.95, 0.99]]])
    tangled = random.random(len(x)) < rates[tuple(x.T)]
    additive = random.logistic(size=len(x)) < x @ [2, 1, 0.5] - 2
    x, tree = x[:, ::-1], ProbabilityResampling(tree="mixed", bags=1)
    assert [join.count("+") for join in joins(tree.fit(x, additive))] == [1, 1]
    assert [join.count("+") for join in joins(tree.fit(x, tangled))] == [2]


def test_a_given_tree_is_made_whole_but_for_unusable_columns():
    x, y = interacting(2_000, noise=4)
    x = x.assign(flat=1.0).rename(columns={"noise 2": "join 1"})
    layout = [["a", "b"], ["noise 0", "noise 1", ["join 1", "flat"]]]
    fitted = ProbabilityResampling(tree=layout, bags=1).fit(x, y)
    assert joins(fitted) == ["a + b", "noise 0 + noise 1 + join 1", "join 1 + join 2"]
    left_out = fitted.model_.description.left_out
    assert left_out == {"noise 3": "is not in the tree", "flat": "is constant"}


@pytest.mark.parametrize("positive", [0, 1])
def test_the_shown_tables_are_the_model(positive):
    x, y = interacting(3_000, noise=0)
    x = (x // 1).clip(-2, 1).astype(str)
    fitted = ProbabilityResampling(tree=["a", "b"], bags=1, positive=positive).fit(x, y)
    shown = tables(fitted)
    bins = [x[name].map({row[0]: row[-1] for row in shown[f"Tree 1: {name}"].rows}) for name in x]
    probabilities = fitted.predict_proba(x)[:, positive]
    for first, second, rows, events, estimate, _ in shown["Tree 1: join 1"].rows:
        inside = (bins[0] == first) & (bins[1] == second)
        assert (rows, events) == (inside.sum(), (y[inside] == positive).sum())
        assert_allclose(probabilities[inside], estimate, atol=1e-6)


def test_the_positive_class_only_turns_the_score():
    x, y = interacting(1_000)
    one, zero = (ProbabilityResampling(positive=p).fit(x, y).model_.score(x) for p in (1, 0))
    assert_array_equal(one["score"], -np.asarray(zero["score"]))


@pytest.mark.parametrize(("column", "new"), [("number", np.nan), ("text", "new"), ("text", None)])
def test_what_training_never_met_gets_the_prior(column, new):
    x, y = interacting(1_000)
    x = pd.DataFrame({"number": x["a"], "text": np.where(x["a"] > 0, "high", "low")})
    fitted = ProbabilityResampling(tree=[column]).fit(x, y)
    row = pd.DataFrame({"number": [0.0], "text": ["low"]} | {column: [new]})
    assert_allclose(fitted.predict_proba(row)[0, 1], (y.sum() + 1) / (len(y) + 2), atol=1e-8)


@each_variant
def test_weights_are_frequencies(settings):
    x, y = interacting(1_000, noise=2)
    weights = np.random.default_rng(0).integers(4, size=len(y))
    repeated = np.repeat(np.arange(len(y)), weights)
    tree = ProbabilityResampling(**settings | {"bags": 1})
    weighted = tree.fit(x, y, weights).model_.program
    assert weighted == tree.fit(x.iloc[repeated], y[repeated]).model_.program


def test_rows_of_weight_zero_are_no_rows_in_bags():
    x, y = interacting(1_000)
    kept = np.arange(len(y)) % 3 > 0
    weighted = ProbabilityResampling().fit(x, y, kept.astype(float))
    assert weighted.model_ == ProbabilityResampling().fit(x[kept], y[kept]).model_


@pytest.mark.parametrize("variant", ["repaired", "unbinned"])
@pytest.mark.parametrize("scale", [100.5, 1e12])
def test_bags_draw_from_within_heavy_rows(variant, scale):
    x = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], 2, axis=0)
    weights = scale * np.array([90, 10, 70, 30, 80, 20, 10, 90])
    fitted = ProbabilityResampling(variant=variant).fit(x, [0, 1] * 4, weights)
    assert_allclose(fitted.predict_proba(x[::2])[:, 1], [0.1, 0.3, 0.2, 0.9], atol=0.01)


def test_the_seed_decides_the_model_and_threads_do_not():
    x, y = interacting(20_000, noise=1)
    first = ProbabilityResampling(n_jobs=1).fit(x, y).model_
    assert first == ProbabilityResampling(n_jobs=2).fit(pl.from_pandas(x), y).model_
    assert first.program != ProbabilityResampling(random_state=1).fit(x, y).model_.program


@each_variant
@pytest.mark.parametrize("y", [[0, 1], [0, 0, 0, 1], ["a", "b", "c", "c"]])
def test_without_a_usable_column_the_model_is_the_prior(settings, y):
    x = pd.DataFrame({"flat": [1.0] * len(y), "empty": np.nan})
    counts = np.unique(y, return_counts=True)[1] + 1
    fitted = ProbabilityResampling(**settings).fit(x, y)
    assert_allclose(fitted.predict_proba(x)[0], counts / counts.sum(), atol=1e-8)


@each_variant
def test_two_rows_are_enough(settings):
    tiny = ProbabilityResampling(**settings | {"bags": 10, "subsample": 0.1})
    assert_array_equal(tiny.fit([[0, 5], [1, 3]], [0, 1]).predict_proba([[0, 5]]).sum(), 1)


def test_works_in_a_grid_search_and_survives_pickling():
    x, y = interacting(600)
    grid = {"probabilityresampling__tree": [["noise 0", "noise 1"], ["a", "b"]]}
    search = GridSearchCV(make_pipeline(ProbabilityResampling(bags=2)), grid, cv=2).fit(x, y)
    assert search.best_index_ == 1
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(x), search.predict_proba(x))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tree": "bushy"}, "tree must be 'binary'"),
        ({"tree": ["a", "c"]}, "'c', but there is no such column"),
        ({"tree": [["a", "b"], "a"]}, "'a' more than once"),
        ({"tree": ["a", "b", "noise 0", "noise 1"]}, "up to 3 parts"),
        ({"tree": ["a", 1]}, "tree holds 1"),
        ({"variant": "plain"}, "variant must be"),
        ({"bags": 0}, "bags must be"),
        ({"subsample": 0}, "subsample must be"),
        ({"probability_bins": 33, "tree": "mixed"}, "from 2 to 32"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        ProbabilityResampling(**settings).fit(*interacting(50))
