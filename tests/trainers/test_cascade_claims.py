"""The patent's claims, each against a plain transcription, and other libraries' black boxes."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import beta
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from scorewright import (
    AdjustedProbability,
    CascadeBoosting,
    NaiveBayesScore,
    convert,
    to_onnx,
    to_pmml,
    to_sql,
)
from scorewright.trainers.cascade import boosting, inner_models
from scorewright.trainers.cascade.boosting import Segmenter, Settings
from scorewright.trainers.cascade.rules import BinnedRows
from scorewright.verifier import verify_files
from scorewright_runtime import InputError
from scorewright_runtime.ir.nodes import Cut
from tests.trainers.test_cascade import loans

PUBLISHED = Settings("exclusive", "errors", 2, 4, 3, "training", 1, None, "observed", False, 0.95)


@pytest.fixture
def stages(monkeypatch):
    """Each stage's rows, weights and trees, as they are grown."""
    seen, grown = [], boosting.grown

    def recording(rows, weights, *others):
        seen.append((rows, weights, grown(rows, weights, *others)))
        return seen[-1][-1]

    for module in (boosting, inner_models):
        monkeypatch.setattr(module, "grown", recording)
    return seen


def members(rows, rule):
    passed = (test.allowed[rows.columns[test.column]] for test in rule.tests)
    return np.all([np.ones(len(rows.labels), bool), *passed], axis=0)


def error_bound(wrong, rows):
    return beta.ppf(0.95, wrong + 1, rows - wrong) if wrong < rows else 1.0


@pytest.mark.parametrize(("segments", "share"), [("exclusive", 1 / 4), ("intersecting-all", 0.1)])
def test_claims_1_and_6(segments, share, stages):
    random = np.random.default_rng(0)
    codes = random.integers(1, 5, (6, 4_000)).astype(np.uint16)
    y = (codes.T @ [3, 2, 2, 1, 1, 0] + 2 * random.logistic(size=4_000) > 22.5).astype(int)
    rows = BinnedRows([Cut(str(j), str(j), (1.0, 2.0, 3.0)) for j in range(6)], codes, y, 2)
    settings, weights = replace(PUBLISHED, segments=segments), np.ones(len(y))
    random = np.random.RandomState(0)
    stage = Segmenter(rows, weights, settings, random)._stage
    _, (second, _), *_ = boosting._candidates(stage, rows, weights, settings, random)

    def bound(segment):
        return error_bound(np.bincount(y[segment], minlength=2).min(), segment.sum())

    ranked = sorted((members(rows, leaf) for tree in stages[0][2] for leaf in tree), key=bound)
    better = ranked[: math.ceil(share * len(ranked))]
    covered = np.any(better, axis=0)
    retained = [segment for segment in ranked if (segment & covered).any()]
    assert (len(retained) > len(better)) == (segments == "intersecting-all")
    assert (stages[1][1] == ~np.any(retained, axis=0)).all()

    # The better segments admit a row, and the best of all the retained ones that hold answers it.
    listed = [members(rows, rule) for rule in second if rule.stage == 0]
    assert (np.any(listed, axis=0) == covered).all()
    answers = (np.array(own)[np.argmax(own, axis=0)[covered]] for own in (listed, retained))
    assert np.array_equal(*answers)


@pytest.mark.parametrize("segments", ["exclusive", "intersecting", "intersecting-all"])
def test_claim_11_builds_the_auxiliary_model_from_the_observing_rows(segments, stages):
    table, y = loans(4_000)
    settings = {"observe": "reserved", "holdout": 0, "max_stages": 2, "segments": segments}
    CascadeBoosting(black_box="naive-bayes", **settings).fit(table, y)
    (marked, observing, trees), (_, next_observing, _) = stages
    assert observing.mean() == pytest.approx(1 / 3, abs=0.03)
    wrong = NaiveBayesScore().fit(table, y, 1 - observing).predict(table) != y
    assert (marked.labels == wrong).all()

    def bound(segment):
        return error_bound(wrong[segment].sum(), segment.sum())

    assert len(trees) == (1 if segments == "exclusive" else 5)
    own = observing > 0
    ranked = sorted((members(marked, leaf) & own for tree in trees for leaf in tree), key=bound)
    covered = np.any([s for s in ranked[:2] if bound(s) < wrong[own].mean()], axis=0)
    if segments == "intersecting-all":
        covered = np.any([segment for segment in ranked if (segment & covered).any()], axis=0)
    assert (next_observing == own & ~covered).all()


def lightgbm(**settings):
    module = pytest.importorskip("lightgbm")
    return module.LGBMClassifier(n_estimators=8, num_leaves=4, n_jobs=1, verbose=-1, **settings)


def xgboost():
    module = pytest.importorskip("xgboost")
    return module.XGBClassifier(n_estimators=5, max_depth=2, n_jobs=1, enable_categorical=True)


def categorical_loans(rows, classes):
    table, y = loans(rows, classes)
    return table.astype({"job": object}).astype({"job": "category"}), y


BOXES = {"LightGBM": lightgbm, "stumps": lambda: lightgbm(max_depth=1), "XGBoost": xgboost}


@pytest.mark.slow
@pytest.mark.parametrize("box", BOXES.values(), ids=BOXES)
@pytest.mark.parametrize(("classes", "positive"), [(2, 0), (2, 1), (3, None)])
def test_one_stage_is_the_other_librarys_model(box, classes, positive):
    table, y = categorical_loans(600, classes)
    weights = 1 + np.arange(len(y)) % 2
    cascade = CascadeBoosting(black_box=box(), max_stages=1, holdout=0, positive=positive)
    expected = box().fit(table, y, sample_weight=weights).predict_proba(table)
    assert cascade.fit(table, y, weights).predict_proba(table) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("last", "bound"),
    [
        (LogisticRegression(), 1e-8),
        (RandomForestClassifier(3, max_depth=3, random_state=0), 1 / 64),  # a step of its log odds
    ],
    ids=["ramps", "votes"],
)
def test_one_stage_is_the_pipeline(last, bound, classes):
    table, y = loans(600, classes)
    columns, weights = {name: table[name].to_numpy() for name in ("age", "debt")}, 1 + y % 2
    box, numbers = Pipeline([("fill", SimpleImputer()), ("last", clone(last))]), table[[*columns]]
    cascade = CascadeBoosting(black_box=box, max_stages=1, holdout=0).fit(columns, y, weights)
    expected = box.fit(numbers, y, last__sample_weight=weights).predict_proba(numbers)
    assert cascade.predict_proba(columns) == pytest.approx(expected, abs=bound)


@pytest.mark.slow
def test_a_class_that_a_stage_lacks_is_never_predicted():
    table, y = categorical_loans(600, 3)
    cascade = CascadeBoosting(black_box=xgboost(), max_stages=1, holdout=0).fit(table, y, y != 1)
    expected = xgboost().fit(table[y != 1], y[y != 1] // 2).predict_proba(table)
    assert cascade.predict_proba(table)[:, ::2] == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3])
def test_a_cascade_of_converted_trees_is_one_exact_program(classes, tmp_path):
    table, y = categorical_loans(2_000, classes)
    box = lightgbm().set_params(n_estimators=3, num_leaves=3, learning_rate=0.5)
    cascade = CascadeBoosting(black_box=box, max_stages=2, length="observed", holdout=0)
    cascade.fit(table, y)
    _, *outlines = cascade.model_.description.tables
    assert len(outlines) > 1
    assert all(source == "LightGBM" and trees for own in outlines for source, trees, _ in own.rows)
    # The second stage is the library's model of the rows that the first passes on.
    got = cascade.predict_proba(table)
    is_left = (abs(got - clone(box).fit(table, y).predict_proba(table)) > 1e-6).any(axis=1)
    assert 0 < is_left.sum() < len(y)
    second = clone(box).fit(table[is_left], y[is_left]).predict_proba(table[is_left])
    assert got[is_left] == pytest.approx(second, abs=1e-6)
    onnx, pmml, sql = files = [tmp_path / name for name in ("m.onnx", "m.pmml", "m.sql")]
    onnx.write_bytes(to_onnx(cascade).SerializeToString())
    pmml.write_text(to_pmml(cascade), encoding="utf-8")
    sql.write_text(to_sql(cascade), encoding="utf-8")
    verification = verify_files(cascade.model_, files, table, sample=50, budget=0)
    assert not verification.disagreed, [list(file.remarks) for file in verification.files]
    assert "m.onnx" not in verification.files_not_run


def test_a_black_box_that_cannot_be_fitted_or_converted_is_named():
    table, y = loans(300)
    with pytest.raises(InputError, match=r"^KNeighborsClassifier could not be fitted: "):
        CascadeBoosting(black_box=KNeighborsClassifier()).fit(table, y)
    with pytest.raises(InputError, match="cannot convert a KNeighborsClassifier"):
        CascadeBoosting(black_box=KNeighborsClassifier()).fit(table[["age"]], y)


@pytest.mark.parametrize("state", ["unfitted", "fitted", "converted"])
@pytest.mark.parametrize("kind", [HistGradientBoostingClassifier, RandomForestClassifier])
def test_apm_takes_another_librarys_model_as_evidence(kind, state, tmp_path):
    x = np.random.default_rng(0).normal(size=(2_000, 3)).round(1)
    y = np.random.default_rng(1).logistic(size=len(x)) < 3 * (x[:, 0] > 0) * x[:, 1] + x[:, 2]
    size = {"max_iter" if kind is HistGradientBoostingClassifier else "n_estimators": 8}
    box = kind(max_depth=4, random_state=0, **size)
    if state != "unfitted":
        box.fit(x[:1_000], y[:1_000])
    evidence = ["x0", "x1", "x2", convert(box) if state == "converted" else box]
    alone, both = (
        AdjustedProbability(evidence=own, cv=2).fit(x[1_000:], y[1_000:])
        for own in (evidence[:3], evidence)
    )
    assert log_loss(y, both.predict_proba(x)) < log_loss(y, alone.predict_proba(x)) - 0.02
    (path := tmp_path / "m.onnx").write_bytes(to_onnx(both).SerializeToString())
    assert verify_files(both.model_, [path], x).passed
    assert all(map(repr, both.model_.description.tables))
