"""AdaBoostSeq as a user meets it."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import logit
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import scorewright
from scorewright import AdaBoostSeq
from scorewright.ir import builder
from scorewright.verifier import verify_files
from scorewright.verifier.engines import ENGINES
from scorewright_runtime import InputError
from scorewright_runtime.ir.nodes import Lookup
from tests.support import load_data_set, require

MONTHS = ["m1", "m2", "m3", "m4"]
PUBLISHED = {"stumps": "discrete", "rounds": 40, "min_gain": 0}


def accounts(rows, seed=0, ragged=True):
    """Numbers, strings and missing values, and whether each account pays in up to four months."""
    random = np.random.default_rng(seed)
    debt, age = random.normal(size=(2, rows))
    region, has_age = random.integers(4, size=rows), random.random(rows) < 0.9
    score = np.tanh(debt) * -1.5 + np.where(has_age, age / 2, -1) + (region - 1.5) / 2
    paid, length, y = np.zeros(rows), random.integers(1 if ragged else 4, 5, rows), {}
    for month, name in enumerate(MONTHS):
        paid = random.logistic(size=rows) < score + 3 * paid - 1.5
        y[name] = pl.Series(np.where(month < length, paid, np.nan), nan_to_null=True).cast(int)
    x = {"debt": debt, "age": np.where(has_age, age, np.nan), "region": np.take([*"NESW"], region)}
    return pl.DataFrame(x), pl.DataFrame(y)


def chances(model, x):
    return np.column_stack([pair[:, 1] for pair in model.predict_proba(x)])


X, Y = accounts(3_000)
FRESH_X, FRESH_Y = accounts(20_000, seed=1, ragged=False)


@parametrize_with_checks([AdaBoostSeq()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_pipeline_search_clone_and_pickle():
    x, y = X.to_pandas(), Y.to_pandas()
    pipeline = make_pipeline(FunctionTransformer(), AdaBoostSeq())
    search = GridSearchCV(pipeline, {"adaboostseq__rounds": [1, 100]}, cv=KFold(3)).fit(x, y)
    best = search.best_estimator_[-1]
    assert best.rounds == 100
    assert clone(best).fit(x, y).model_ == best.model_
    assert (chances(pickle.loads(pickle.dumps(best)), x) == chances(best, x)).all()


def test_every_kind_of_table_gives_one_program():
    expected = AdaBoostSeq().fit(X, Y).model_.program
    for y in (Y.to_pandas(), Y.to_pandas().astype("Int64"), Y.to_arrow(), Y.to_dict()):
        program = AdaBoostSeq().fit(X.to_pandas(), y).model_.program
        assert program == expected
        assert {type(label) for target in program.targets for label in target.classes} == {int}
    lists = [[label for label in row if label is not None] for row in Y.rows()]
    by_name = chances(AdaBoostSeq().fit(X, Y), X)
    for y in (lists, Y.to_numpy()):
        assert (chances(AdaBoostSeq().fit(X.to_numpy(), y), X.to_numpy()) == by_name).all()


@pytest.mark.parametrize("classes", [(False, True), ("missed", "paid"), (-1, 1), (2.0, 5.0)])
def test_labels_keep_their_type_and_positive_only_picks_the_output(classes):
    y = Y.select(pl.all().replace_strict([0, 1], classes, default=None))
    model, flipped = AdaBoostSeq().fit(X, y), AdaBoostSeq(positive=classes[0]).fit(X, y)
    assert repr([pair.tolist() for pair in model.classes_]) == repr([list(classes)] * 4)
    assert {type(label) for label in model.predict(X).ravel().tolist()} == {type(classes[0])}
    assert (flipped.predict(X) == model.predict(X)).all()
    first_class = flipped.model_.score(X)["probability_m3"]
    assert first_class == pytest.approx(1 - model.model_.score(X)["probability_m3"])


def test_score_counts_whole_sequences_as_far_as_they_go():
    model = AdaBoostSeq().fit(X, Y)
    wrong = (model.predict(X) != Y.to_numpy()) & ~np.isnan(Y.to_numpy())
    assert model.score(X, Y) == (~wrong.any(axis=1)).mean()
    short = Y["m3"].is_null()
    assert model.score(X.filter(short), Y.filter(short)) == model.score(X, Y, short.to_numpy())


def test_positions_may_differ_in_type():
    predicted = AdaBoostSeq().fit(X, Y.with_columns(pl.col("m2").cast(bool))).predict(X)
    assert list(map(type, predicted[0])) == [int, bool, int, int]


def test_many_categories_are_used_for_signal_and_not_for_noise():
    random = np.random.default_rng(0)
    real, noise = random.integers(30, size=(2, 3_000))
    y = random.logistic(size=(3_000, 2)) < (real % 2 * 2 - 1)[:, None]
    x = {"real": real.astype(str), "noise": noise.astype(str)}
    scores = logit(chances(AdaBoostSeq().fit(x, y), x))
    assert np.abs(scores - (real % 2 * 2 - 1)[:, None]).mean() < 0.2


@pytest.mark.parametrize("settings", [{}, {"known_outcomes": True}, {**PUBLISHED, "xi": 0.6}])
def test_weights_are_frequencies_and_zero_is_no_row(settings):
    weights = np.random.default_rng(0).integers(4, size=len(X))
    rows = np.repeat(np.arange(len(X)), weights)
    weighted = AdaBoostSeq(**settings).fit(X, Y, weights)
    repeated = AdaBoostSeq(**settings).fit(X[rows], Y[rows])
    assert weighted.rounds_ == repeated.rounds_
    assert chances(weighted, X) == pytest.approx(chances(repeated, X), abs=1e-7)


def test_threads_do_not_change_the_file():
    x, y = accounts(90_000)
    one, two = (AdaBoostSeq(rounds=20, xi=0.8, n_jobs=n).fit(x, y).model_ for n in (1, 2))
    assert one.to_json() == two.to_json()


@pytest.mark.parametrize("known", range(4))
def test_probabilities_are_calibrated_however_many_outcomes_are_known(known):
    model = AdaBoostSeq(known_outcomes=True) if known else AdaBoostSeq()
    model.fit(*accounts(20_000, seed=2))
    predicted = chances(model, FRESH_X.with_columns(FRESH_Y.select(MONTHS[:known])))
    observed = FRESH_Y.to_numpy()
    assert predicted.mean(axis=0) == pytest.approx(observed.mean(axis=0), abs=0.02)
    for month in range(known + 1 if known else 4):
        for fifth in np.array_split(np.argsort(predicted[:, month]), 5):
            rate = observed[fifth, month].mean()
            assert predicted[fifth, month].mean() == pytest.approx(rate, abs=0.05)


def test_noise_gives_modest_probabilities():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 400, 20)), random.integers(2, size=(400, 3))
    assert chances(AdaBoostSeq().fit(x[0], y), x[1]).std() < 0.12


def test_known_outcomes_replace_predictions_and_reach_only_later_positions():
    model = AdaBoostSeq(known_outcomes=True).fit(X, Y)
    blind, informed = FRESH_X, FRESH_X.with_columns(FRESH_Y)
    errors = [(model.predict(x) != FRESH_Y.to_numpy()).mean(axis=0) for x in (blind, informed)]
    assert (errors[1][1:] < errors[0][1:] - 0.04).all()
    changed = chances(model, informed.with_columns(m2=1 - pl.col("m2"))) != chances(model, informed)
    assert changed.any(axis=0).tolist()[:3] == [False, False, True]
    empty = blind.with_columns(pl.lit(None).alias(month) for month in MONTHS)
    assert (chances(model, empty) == chances(model, blind)).all()


def test_a_target_left_in_the_table_is_never_read_unasked():
    model = AdaBoostSeq().fit(X.with_columns(Y), Y)
    assert model.model_.description.left_out == dict.fromkeys(MONTHS, "is a target")
    assert (chances(model, X.with_columns(Y)) == chances(AdaBoostSeq().fit(X, Y), X)).all()


def test_a_copy_of_a_later_target_is_reported():
    [warning] = (
        AdaBoostSeq(chain=None).fit(X.with_columns(z=Y["m3"]), Y).model_.description.warnings
    )
    assert "column 'z' alone all but gives 'm3' away" in warning


def test_what_training_never_met_scores_as_the_average_row():
    model = AdaBoostSeq(chain=None).fit(X.drop("age"), Y)
    strangers = pd.DataFrame({"debt": [np.nan] * 2, "region": ["abroad", None]})
    average = logit(chances(model, X)[:, 0]).mean()
    assert logit(chances(model, strangers)[:, 0]) == pytest.approx([average] * 2, abs=1e-6)


def test_the_shown_tables_give_the_score():
    model = AdaBoostSeq(known_outcomes=True).fit(X.select("region"), Y)
    tables = {table.title: table.rows for table in model.model_.description.tables}
    weight = {title: {row[0]: row[-1] for row in rows} for title, rows in tables.items()}
    [(_, _, factor, constant)] = [r for r in tables["With fewer outcomes known"] if r[0] == "m2"]
    row = dict.fromkeys(MONTHS) | {"region": "W"}
    for given, scale, start in ((1, 1, weight["Positions"]["m2"]), (None, factor, constant)):
        result = model.model_.score_row(row | {"m1": given})
        earlier = weight["m2: m1"][str(given or result["prediction_m1"])]
        expected = start + scale * (weight["m2: region"]["W"] + earlier)
        assert logit(result["probability_m2"]) == pytest.approx(expected, abs=1e-6)


def test_cross_validation_picks_the_weight_of_least_held_out_loss():
    x, y = FRESH_X[:600], FRESH_Y[:600]
    train, test = np.arange(400), np.arange(400, 600)

    def loss(xi):
        predicted = chances(AdaBoostSeq(xi=xi, **PUBLISHED).fit(x[train], y[train]), x[test])
        return -np.log(np.where(y[test].to_numpy(), predicted, 1 - predicted)).sum()

    x = x.with_columns(pl.col("debt", "age").round().clip(-1, 1))  # the same bins on any rows
    chosen = AdaBoostSeq(xi="cv", cv=[(train, test)], **PUBLISHED).fit(x, y)
    assert chosen.xi_ == min(np.arange(10, 3, -1) / 10, key=loss)

    errors = chosen.model_.description.tables[1]
    assert errors.header == ("xi", *y.columns)
    assert [row[0] for row in errors.rows] == (np.arange(10, 3, -1) / 10).tolist()
    for xi, *by_position in errors.rows:
        labels = AdaBoostSeq(xi=xi, **PUBLISHED).fit(x[train], y[train]).predict(x[test])
        assert by_position == (labels != y[test].to_numpy()).mean(axis=0).tolist()


@pytest.mark.parametrize("stumps", ["real", "discrete"])
def test_degenerate_tables_give_sound_models(stumps):
    model = AdaBoostSeq(stumps=stumps, known_outcomes=True)
    one_class = chances(model.fit(X, Y.with_columns(m4=pl.col("m4") * 0 + 1)), X)[:, 3]
    assert model.classes_[3].tolist() == [0, 1]
    assert ((one_class > 0.99) & (one_class < 1)).all()
    unusable = pl.DataFrame({"same": [1] * len(X)})
    assert chances(model.fit(unusable, Y), unusable)[0, 0] == pytest.approx(Y["m1"].mean(), 1e-2)
    assert (chances(model.fit(X, Y, Y["m4"].is_null().to_numpy()), X)[:, 3] == 0.5).all()
    tiny = model.fit([[0.0], [1.0]], [[0, 1], [1]])
    assert ((chances(tiny, [[0.0]]) > 0.1) & (chances(tiny, [[0.0]]) < 0.9)).all()
    apart = model.fit(np.arange(200.0)[:, None], np.arange(200)[:, None] >= [100, 100])
    assert apart.predict([[0], [199]]).tolist() == [[False, False], [True, True]]
    assert max(apart.rounds_) < 20


@pytest.mark.parametrize(
    ("y", "settings", "message"),
    [
        ({"a": [0, None, 1], "b": [0, 1, 1]}, {}, "'a', row 1: the label is missing, but 'b'"),
        ({"a": ["x", "", "y"], "b": [0, 1, 1]}, {}, "'a', row 1: the label is missing, but 'b'"),
        ({"a": [0, 1, 1], "b": [None] * 3}, {}, "'b' is empty in every row"),
        ({"a": [0, 1, 1], "b": [None, 1, 0.5]}, {}, "'b', row 2: .* continuous"),
        ({"a": [0, 1, 2]}, {}, "'a' has 3 classes"),
        ({"a": [0, 1, 1], "b": ["x"] * 3}, {}, "'b' has 1 class"),
        ({"a": [0, 1]}, {}, "3 rows but 2 labels"),
        ({"a": [0, 1, 1]}, {"positive": 2}, "2 is not a class of 'a'"),
        ({"a": [0, 1, 1]}, {"xi": 0}, "xi must be"),
        ({"a": [0, 1, 1]}, {"chain": True}, "chain must be"),
        ({"a": [0, 1, 1]}, {"chain": None, "known_outcomes": True}, "needs a chain"),
        (np.tile([[0], [1], [1]], 201), {}, "201 targets, over the limit"),
    ],
)
def test_bad_input_is_refused_by_name(y, settings, message):
    with pytest.raises(InputError, match=message):
        AdaBoostSeq(**settings).fit([[1], [2], [3]], y)


@pytest.mark.parametrize("settings", [{**PUBLISHED, "rounds": 300}, {"known_outcomes": True}])
def test_folding_leaves_a_table_for_each_column_and_position_and_changes_no_bit(
    settings, monkeypatch
):
    folded = AdaBoostSeq(**settings).fit(X, Y)
    monkeypatch.setattr(builder, "simplify", lambda program: program)
    unfolded = AdaBoostSeq(**settings).fit(X, Y)

    def tables(model):
        return sum(isinstance(node, Lookup) for node in model.model_.program.nodes)

    assert tables(folded) <= 4 * (3 + 3) < sum(unfolded.rounds_) <= tables(unfolded)
    rows = X.with_columns(Y)
    assert chances(folded, rows).tobytes() == chances(unfolded, rows).tobytes()
    assert (folded.predict(rows) == unfolded.predict(rows)).all()


def taiwan():
    data = load_data_set("taiwan_sequence")
    return AdaBoostSeq().fit(data.features, data.outcome), data.features


def ragged():
    return AdaBoostSeq(xi=0.6, **PUBLISHED).fit(X, Y), X


def partly_known():
    y = Y.select(pl.all().replace_strict([0, 1], ["missed", "paid"], default=None))
    return AdaBoostSeq(known_outcomes=True, positive="missed").fit(X, y), X.with_columns(y)


def tied(positive=None):
    """Mirrored rows, so that unseen and missing values score exactly 0 at the first position."""
    y = np.repeat([[0, 0], [1, 0], [1, 1], [0, 1]], [90, 10, 90, 10], axis=0)
    model = AdaBoostSeq(chain="observed", positive=positive)
    model.fit({"side": ["left"] * 100 + ["right"] * 100}, y)
    rows = {"side": ["middle", None, "left", "right"]}
    assert model.model_.scorer.link_scores(rows)[0, :2].tolist() == [0.0, 0.0]
    assert model.predict(rows)[:, 0].tolist() == [0, 0, 0, 1]
    return model, rows


def tied_for_the_first_class():
    return tied(positive=0)


@pytest.mark.parametrize("case", [taiwan, ragged, partly_known, tied, tied_for_the_first_class])
def test_engines_give_the_same_bits_at_every_position(case, tmp_path):
    engines = [e for e in ENGINES.values() if e.name == "onnxruntime" or e.suffix == ".pmml"]
    for engine in engines:
        require(engine.why_unavailable() is None, engine.why_unavailable())
    model, rows = case()
    files = [tmp_path / "model.onnx", tmp_path / "model.pmml"]
    files[0].write_bytes(scorewright.to_onnx(model).SerializeToString())
    files[1].write_text(scorewright.to_pmml(model), encoding="utf-8")
    verification = verify_files(model.model_, files, rows, sample=300, engines=engines)
    results = [engine for file in verification.files for engine in file.engines]
    assert [(r.status, r.outputs_left_out) for r in results] == [("agreed", ())] * 3, results
