"""The list that cascade boosting makes, its variants and its printed form."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from scorewright import AdaBoostSeq, CascadeBoosting, NaiveBayesScore
from scorewright.methods import Recipe
from scorewright.trainers.cascade.boosting import Settings, Stage, boost
from scorewright.trainers.cascade.rules import BinnedRows, Performance, Rule
from scorewright.trainers.cascade.rules import Test as Check
from scorewright_runtime import InputError
from scorewright_runtime.ir.nodes import Cut

VARIANTS = {
    "default": {},
    "errors": {"criterion": "errors", "penalty": 2, "simplify": False},
    "reserved": {"observe": "reserved", "exclusion": 0.9, "length": "bound"},
    "stop rule": {"stop_margin": 0.2, "length": "observed"},
    "cv": {"penalty": "cv"},
    "intersecting": {"segments": "intersecting"},
    "intersecting-all": {"segments": "intersecting-all", "observe": "reserved"},
    "segment model": {"segment_model": "naive-bayes"},
    "black box": {"black_box": "naive-bayes"},
}
every_variant = pytest.mark.parametrize("settings", VARIANTS.values(), ids=VARIANTS)


def loans(rows=3_000, classes=2, seed=0):
    """Numbers, strings and missing values. Debt is bad for the young and good for the old."""
    random = np.random.default_rng(seed)
    age, debt = random.integers(18, 80, rows), random.normal(size=rows).round(2)
    job = random.choice(["clerk", "cook", "nurse", "pilot", None], rows)
    has_debt = random.random(rows) < 0.9
    score = np.where(age < 40, 2, -2) * debt * has_debt + 2 * (job == "cook") - 2 * ~has_debt
    y = np.digitize(score + random.logistic(size=rows), np.linspace(-3, 3, classes + 1)[1:-1])
    debt = np.where(has_debt, debt, np.nan)
    return pd.DataFrame({"age": age, "debt": debt, "job": pd.array(job, dtype="string")}), y


def column(cascade, name):
    return [row[cascade.rules_.header.index(name)] for row in cascade.rules_.rows]


def holds(text, table):
    """Read one printed test as a person would, by the note under the list."""
    if found := re.fullmatch(r"\((.*) or (\w+) is missing\)", text):
        return holds(found[1], table) | holds(f"{found[2]} is missing", table)
    if found := re.fullmatch(r"(\w+) is (not )?missing", text):
        return table[found[1]].isna().to_numpy() ^ bool(found[2])
    if found := re.fullmatch(r"(\w+) (not )?in \((.*)\)", text):
        values = table[found[1]]
        listed = values.isin(re.findall("'(.*?)'", found[3]))
        return (listed | (values.isna() & found[3].endswith("missing"))).to_numpy() ^ bool(found[2])
    text = re.sub(r"(\w+) >= (\S+)", r"\2 <= \1", text)
    low, name, high = re.fullmatch(r"(?:(\S+) <= )?(\w+)(?: < (\S+))?", text).groups()
    return table[name].between(float(low or "-inf"), float(high or "inf"), "left").to_numpy()


def printed_tests(cascade):
    bodies = (re.sub("^(ELSE IF |IF |ELSE|ALWAYS)", "", c) for c in column(cascade, "condition"))
    return [body.split(" AND ") if body else [] for body in bodies]


def first_rule(rules, table):
    fires = [np.all([np.ones(len(table), bool), *(holds(t, table) for t in r)], 0) for r in rules]
    return np.argmax(fires, axis=0) + 1


@parametrize_with_checks([CascadeBoosting()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_pipelines_searches_clones_and_pickles():
    table, y = loans(1_000)
    pipeline = make_pipeline(CascadeBoosting())
    search = GridSearchCV(pipeline, {"cascadeboosting__penalty": [1e6, 4]}, cv=3).fit(table, y)
    assert search.best_params_ == {"cascadeboosting__penalty": 4}
    for copy in (pickle.loads(pickle.dumps(search)), clone(search.best_estimator_).fit(table, y)):
        assert (copy.predict_proba(table) == search.predict_proba(table)).all()


@every_variant
@pytest.mark.parametrize("classes", [2, 3])
def test_the_printed_list_is_the_model(settings, classes):
    cascade = CascadeBoosting(**settings).fit(*loans(1_500, classes))
    table, y = loans(seed=1, classes=classes)
    assert cascade.score(table, y) > np.bincount(y).max() / len(y) + 0.1
    table.loc[::7, "age"], table.loc[::11, "job"] = np.nan, "never seen"
    fired = cascade.model_.score(table)["rule"]
    assert (first_rule(printed_tests(cascade), table) == fired).all()
    for number, _, prediction, probability, *_ in cascade.rules_.rows:
        if probability is not None and len(own := table[fired == number]):
            assert (cascade.predict(own) == prediction).all()
            lane = 1 if classes == 2 else prediction
            assert cascade.predict_proba(own)[:, lane] == pytest.approx(probability)


@every_variant
def test_no_printed_rule_or_test_is_redundant(settings):
    table, y = loans(1_000)
    cascade = CascadeBoosting(**settings).fit(table, y)
    table, rules = table[cascade.held_out_ == 0], printed_tests(cascade)
    fired = first_rule(rules, table)
    assert np.bincount(fired)[1:].tolist() == column(cascade, "rows")
    assert min(column(cascade, "rows")) >= cascade.min_rows_ == 20
    for number, tests in enumerate(rules):
        for test in tests:
            wider = [*rules[:number], [t for t in tests if t != test], *rules[number + 1 :]]
            assert (first_rule(wider, table) != fired).any()


def test_a_list_recovers_a_rule_that_fragments_a_tree():
    x = np.random.default_rng(0).integers(2, size=(4_000, 6))
    y = (x[:, 0] & x[:, 1]) | (x[:, 2] & x[:, 3]) | (x[:, 4] & x[:, 5])
    cascade = CascadeBoosting().fit(x, y)
    assert cascade.score(x, y) == 1
    assert DecisionTreeClassifier().fit(x, y).get_n_leaves() >= 15
    assert list(map(len, printed_tests(cascade))) == [2, 2, 2, 0]


def test_one_stage_unsimplified_is_an_entropy_tree():
    random = np.random.default_rng(0)
    x = random.integers(2, size=(2_000, 6))
    y = x @ [3, 2, 2, 1, 1, 0] + 2 * random.logistic(size=2_000) > 4.5
    plain = {"holdout": 0, "penalty": 0, "simplify": False, "max_stages": 1, "max_depth": 3}
    rules = CascadeBoosting(**plain).fit(x, y).model_.score(x)["rule"]
    leaves = DecisionTreeClassifier(criterion="entropy", max_depth=3).fit(x, y).apply(x)
    assert len(set(zip(rules, leaves, strict=True))) == len(set(rules)) == len(set(leaves)) == 8


@pytest.mark.parametrize(
    "change",
    [
        {"segments": "intersecting"},
        {"segments": "intersecting-all"},
        {"criterion": "errors"},
        {"observe": "reserved"},
        {"exclusion": 0.5},
        {"stop_margin": 0.99},
        {"length": "penalty"},
        {"simplify": True},
    ],
    ids=str,
)
def test_each_option_changes_the_list(change):
    base = {"length": "observed", "simplify": False, "penalty": 2}
    one, other = (CascadeBoosting(**s).fit(*loans(6_000)) for s in (base, base | change))
    assert printed_tests(one) != printed_tests(other)


@pytest.mark.parametrize(("length", "stages"), [("penalty", 1), ("bound", 2), ("observed", 3)])
def test_each_way_to_choose_the_length(length, stages):
    # Three lists, of 2, 3 and 4 rules, that err on 100, 90 and 89 of 1,000 rows.
    wholes = iter(
        [Performance(2, 1_000, 100), Performance(2, 1_000, 90), Performance(2, 1_000, 89)]
    )
    never = Rule((Check(0, np.zeros(2, bool)),))

    def fit_stage(_):
        whole = next(wholes)
        return Stage(
            [Rule()], [never], 0, lambda part, _: Performance(1) if part[0].tests else whole
        )

    codes = np.ones(1_000, np.uint16)
    rows = BinnedRows([Cut("bin", "x", ())], codes[None], codes.astype(int), 2)
    settings = Settings("exclusive", "errors", 20, 6, 3, "training", 1, None, length, True, 0.95)
    assert boost(fit_stage, rows, np.ones(1_000), settings, None)[-1].stage + 1 == stages


@pytest.mark.parametrize("positive", [0, 1])
def test_a_segments_model_gives_the_very_scores_of_a_fit_to_its_rows(positive):
    table, y = loans(6_000)
    cascade = CascadeBoosting(segment_model="naive-bayes", positive=positive, penalty=150)
    scored = cascade.fit(table, y).model_.score(table)
    with_model = [row[0] for row in cascade.rules_.rows if row[3] is None]
    assert len(with_model) >= 2
    for number in with_model:
        own = scored["rule"] == number
        alone = NaiveBayesScore(positive=positive).fit(table, y, own * (1 - cascade.held_out_))
        assert (alone.model_.score(table)["score"] == scored["score"])[own].all()


def test_a_black_box_is_refitted_where_it_was_wrong():
    (table, y), (new, new_y) = loans(6_000), loans(seed=1)
    box = NaiveBayesScore()
    alone, boosted = (
        roc_auc_score(new_y, model.fit(table, y).decision_function(new))
        for model in (clone(box), CascadeBoosting(black_box=box))
    )
    assert boosted > alone + 0.03
    assert not hasattr(box, "model_")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"black_box": LinearRegression()}, "must be a classifier, not LinearRegression"),
        ({"min_rows": -1}, "min_rows must be"),
        ({"cutoff": 1}, "cutoff must be"),
        ({"black_box": AdaBoostSeq()}, "not AdaBoostSeq"),
        ({"black_box": "forest"}, "not 'forest'"),
        ({"segment_model": CascadeBoosting()}, "segment_model must be .* not CascadeBoosting"),
        ({"segment_model": "resampling"}, "not 'resampling'"),
        ({"black_box": "apm", "segment_model": "apm"}, "cannot go with"),
        ({"segments": "tree"}, "segments must be one of"),
        ({"penalty": -1}, "penalty must be"),
        ({"holdout": 1}, "holdout must be"),
        ({"confidence": 95}, "confidence must be"),
        ({"exclusion": 0}, "exclusion must be"),
        ({"max_depth": 0}, "max_depth must be"),
    ],
)
def test_bad_parameters_are_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        CascadeBoosting(**settings).fit(*loans(100))


@every_variant
def test_rows_of_weight_zero_are_no_rows(settings):
    table, y = loans(600)
    weights = np.arange(len(y)) % 3
    kept = weights > 0
    weighted = CascadeBoosting(**settings).fit(table, y, weights)
    assert weighted.model_ == clone(weighted).fit(table[kept], y[kept], weights[kept]).model_


def test_without_random_subsets_a_weight_of_three_is_three_rows():
    table, y = loans(1_000)
    weights = np.arange(len(y)) % 4
    repeated = np.repeat(np.arange(len(y)), weights)
    weighted = CascadeBoosting(holdout=0).fit(table, y, weights)
    plain = clone(weighted).fit(table.iloc[repeated], y[repeated])
    assert (weighted.model_.program, weighted.rules_) == (plain.model_.program, plain.rules_)


@every_variant
@pytest.mark.parametrize("rows", [2, 7, 60])
def test_tiny_tables_and_useless_columns_give_a_sound_model(settings, rows):
    y = np.arange(rows) == 0
    for x in (np.ones((rows, 1)), np.arange(rows)[:, None]):
        cascade = CascadeBoosting(**settings).fit(x, y)
        assert cascade.predict_proba(x)[:, 1].mean() == pytest.approx(y.mean(), abs=0.1)
        assert sum(column(cascade, "rows")) + cascade.held_out_.sum() == rows


def test_a_class_without_weight_keeps_its_place_in_inner_models():
    table, y = loans(classes=3)
    cascade = CascadeBoosting(black_box="naive-bayes").fit(table, y, y != 1)
    assert set(cascade.predict(table)) == {0, 2}


def rare_events(rows=6_000, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 4))
    return x, random.logistic(size=rows) < x[:, 0] + x[:, 1] / 2 - 3.7


@pytest.mark.parametrize("positive", [True, False])
def test_a_rare_class_is_predicted_beyond_twice_its_rate(positive):
    x, y = rare_events()
    cascade = CascadeBoosting(positive=positive).fit(x, y)
    cutoff = cascade.cutoff_ if positive else 1 - cascade.cutoff_
    assert cutoff == pytest.approx(2 * y[cascade.held_out_ == 0].mean(), abs=0.002)
    assert (cascade.predict(x) == (cascade.predict_proba(x)[:, 1] > cutoff)).all()
    assert cascade.predict(x)[y].mean() > 0.3
    printed = np.array(column(cascade, "prediction"))[cascade.model_.score(x)["rule"] - 1]
    assert (printed == cascade.predict(x)).all()
    assert f"The cut-off is {cascade.cutoff_:g}:" in cascade.rules_.note
    assert min(column(cascade, "rows")) >= cascade.min_rows_ > 4.9 / y.mean()


def test_a_given_cutoff_changes_only_the_predictions():
    x, y = rare_events()
    half, low = (
        Recipe("cascade", card={"cutoff": c}).estimator(None).fit(x, y) for c in (0.5, 0.03)
    )
    assert (half.predict_proba(x) == low.predict_proba(x)).all()
    assert (low.predict(x) == (low.predict_proba(x)[:, 1] > 0.03)).all()
    assert "cut-off" not in half.rules_.note
    with pytest.raises(InputError, match="a cutoff needs two classes, not 3"):
        CascadeBoosting(cutoff=0.2).fit(*loans(300, classes=3))


@every_variant
@pytest.mark.parametrize("min_rows", [150, 5_000])
def test_no_rule_takes_under_min_rows_unless_it_is_the_only_one(settings, min_rows):
    rows = column(CascadeBoosting(min_rows=min_rows, **settings).fit(*loans(1_000)), "rows")
    assert min(rows) >= min_rows if min_rows < 1_000 else len(rows) == 1
