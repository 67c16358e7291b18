"""A modeller's control of the bins, in both additive methods."""

import numpy as np
import polars as pl
import pytest

from scorewright import AdjustedProbability, NaiveBayesScore
from scorewright_runtime import InputError
from tests.samples import loans, mixed_table, table_titled

pytestmark = pytest.mark.parametrize("method", [NaiveBayesScore, AdjustedProbability])


def fitted_table(method, column, **settings):
    model = method(columns={column: settings}, positive="bad").fit(*loans()).model_
    return model, table_titled(model, column).rows


def scores_along(model, column, values):
    row = loans()[0].row(0, named=True)
    return np.array([model.score_row(row | {column: value})["score"] for value in values])


def test_manual_cuts_are_kept(method):
    _, rows = fitted_table(method, "income", cuts=np.array([20_000, 35_000.5]))
    assert [row[0] for row in rows] == ["(missing)", "< 20000", "[20000, 35000.5)", ">= 35000.5"]


def test_a_special_value_wins_over_the_interval_around_it(method):
    model, rows = fitted_table(method, "months_on_file", specials={"no record": -999})
    assert rows[-1][:2] == ("is -999 (no record)", (loans()[0]["months_on_file"] == -999).sum())
    below, special, above = scores_along(model, "months_on_file", [-1_000, -999, -998])
    assert special > below == above


def test_manual_groups_are_kept_and_other_levels_stay_apart(method):
    _, rows = fitted_table(method, "purpose", groups=[["car", "home"], ["debt", "business"]])
    assert [row[0] for row in rows] == ["car, home", "debt, business", "education"]


def test_numbers_can_be_levels(method):
    model, rows = fitted_table(method, "late_payments", type="string", groups=[["2", 3]])
    assert [row[0] for row in rows][:4] == ["(other)", "2, 3", "0", "1"]
    between, unseen, two, three = scores_along(model, "late_payments", [0.5, 77, 2, 3])
    assert between == unseen != two == three


def test_ordered_levels_follow_a_trend(method):
    order = ["own", "rent", "mortgage", "with family"]  # the data has the middle two reversed
    model, _ = fitted_table(method, "housing", order=order, trend="rising")
    scores = scores_along(model, "housing", order)
    assert scores[0] <= scores[1] == scores[2] <= scores[3]
    assert scores[0] < scores[3]


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("trend", ["rising", "falling", "peak", "valley", "monotone", "auto"])
def test_a_trend_holds_in_the_final_scores_even_against_the_data(method, trend, positive):
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, 6_000)
    table = {"x": x, "close to x": x + random.normal(size=6_000)}
    y = random.logistic(size=6_000) < np.sin(1.5 * x) + 0.3 * x - 0.5 * table["close to x"]
    model = method(columns={"x": {"trend": trend}}, positive=positive).fit(table, y).model_
    steps = np.diff(
        model.score({"x": np.linspace(-1, 11, 999), "close to x": np.ones(999)})["score"]
    )
    signs = np.sign(steps[steps != 0])
    runs = signs[np.diff(signs, prepend=0) != 0].tolist()
    allowed = {"rising": [[1]], "falling": [[-1]], "peak": [[1, -1]], "valley": [[-1, 1]]}
    allowed |= {"monotone": [], "auto": [[1, -1], [-1, 1]]}
    one_way = [] if trend in ("rising", "falling") else [[1], [-1]]
    assert runs in [[], *one_way, *allowed[trend]]


def test_a_monotone_model_never_reverses_a_sign(method):
    random = np.random.default_rng(0)
    driver = random.normal(size=5_000)
    proxy = driver + 0.7 * random.normal(size=5_000)  # rises with the rate alone, falls beside
    table = {"driver": driver, "proxy": proxy, "band": np.digitize(proxy, [-1, 0, 1]).astype(str)}
    y = random.logistic(size=5_000) < 2.5 * driver - proxy
    for table_ in method(monotone=True).fit(table, y).model_.description.tables:
        if table_.title in table:
            weights = [row[3] for row in sorted(table_.rows, key=lambda row: row[2])]
            assert weights == sorted(weights)


def test_limits_on_bins_are_met(method):
    assert len(fitted_table(method, "utilisation", max_bins=3)[1]) == 3
    assert len(fitted_table(method, "purpose", max_bins=2)[1]) == 2
    assert min(row[1] for row in fitted_table(method, "utilisation", min_bin_size=0.2)[1]) >= 1_000
    assert min(row[1] for row in fitted_table(method, "purpose", min_bin_size=900)[1]) >= 900


@pytest.mark.parametrize(
    ("settings", "like"),
    [({"unseen": "missing"}, None), ({"unseen": "worst"}, "blue"), ({"unseen_like": "red"}, "red")],
)
def test_an_unseen_level_gets_what_was_asked_for(method, settings, like):
    table, y = mixed_table(3_000)
    model = method(columns={"colour": settings}).fit(table.select("colour"), y).model_
    assert model.score_row({"colour": "new"}) == model.score_row({"colour": like})


def test_information_value_selects_columns_and_says_why(method):
    table, y = mixed_table(3_000)
    left_out = method(min_iv=0.05, max_columns=2).fit(table, y).model_.description.left_out
    assert list(left_out) == ["colour", "noise"]
    assert "not among the best 2" in left_out["colour"]
    assert "under the minimum of 0.05" in left_out["noise"]


def test_information_value_is_the_usual_sum(method):
    table = pl.DataFrame({"x": ["a", "a", "b", "b"]})
    model = method().fit(table, [0, 1, 0, 1], [60_000, 10_000, 40_000, 30_000]).model_
    expected = (0.6 - 0.25) * np.log(0.6 / 0.25) + (0.4 - 0.75) * np.log(0.4 / 0.75)
    assert table_titled(model, "Information value").rows[0][1] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("column", "settings", "message"),
    [
        ("absent", {}, "not a column"),
        ("age", {"cutz": [1]}, "unknown field `cutz`"),
        ("age", {"cuts": [2, 1]}, "finite and rising"),
        ("age", {"cuts": [1], "groups": [[1]]}, "`cuts` conflicts with `groups`"),
        ("age", {"cuts": [30, 40], "max_bins": 2}, "`cuts` conflicts with `max_bins`"),
        ("age", {"type": "string", "specials": {"a": 1}}, "`specials` conflicts with `type`"),
        ("age", {"specials": {"a": 1, "b": 1}}, "distinct"),
        ("age", {"trend": "up"}, "trend"),
        ("purpose", {"cuts": [1]}, "does not hold numbers"),
        ("purpose", {"trend": "rising"}, "no `order`"),
        ("purpose", {"order": ["car", "home"]}, "not in its `order`"),
        ("purpose", {"groups": [["car"], ["car"]]}, "listed twice"),
        ("purpose", {"unseen_like": "boat"}, "no category 'boat'"),
    ],
)
def test_settings_that_cannot_hold_name_their_column(method, column, settings, message):
    with pytest.raises(InputError, match=f"'{column}'.*{message}"):
        fitted_table(method, column, **settings)


def test_cuts_beside_all_the_numbers_are_the_reason_that_a_column_is_left_out(method):
    fitted = method(columns={"age": {"cuts": [200, 300]}}).fit(*loans())
    assert "in one interval of its `cuts`" in fitted.model_.description.left_out["age"]
