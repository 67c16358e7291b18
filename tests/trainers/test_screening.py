"""Which columns, categories and classes may enter a model, by every way to fit one."""

import re
import sqlite3
import tomllib
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV

from scorewright import (
    AdaBoostSeq,
    AdjustedProbability,
    CascadeBoosting,
    NaiveBayesScore,
    ProbabilityResampling,
    Scorecard,
    batches,
    load,
)
from scorewright.ir.spellings import NULL_TEXTS
from scorewright.trainers import sketches
from scorewright.trainers.screening import special_values
from scorewright_runtime import InputError
from tests.cli.running import run
from tests.samples import LOANS, mixed_table

ROWS = 6_000
METHODS = [
    AdjustedProbability,
    NaiveBayesScore,
    ProbabilityResampling,
    CascadeBoosting,
    AdaBoostSeq,
]


def in_memory(method):
    def fit(table, y, weights=None):
        return method().fit(table, y, weights).model_

    return fit


def in_batches(table, y, weights=None, **settings):
    weights = np.ones(len(y)) if weights is None else weights
    whole = table.with_columns(y=pl.Series(y), weight=pl.Series(weights))
    estimator = NaiveBayesScore(**settings)
    return batches.fit(estimator, lambda: whole.iter_slices(700), "y", weight="weight").model_


@pytest.fixture
def on_the_command_line(tmp_path):
    def fit(table, y, weights=None, options=()):
        rows, model = tmp_path / "rows.csv", tmp_path / "model.json"
        table = table.with_columns(y=pl.Series(y))
        if weights is not None:
            table, options = table.with_columns(w=pl.Series(weights)), [*options, "--weight", "w"]
        table.write_csv(rows)
        arguments = ["fit", rows, "--target", "y", "--folds", "2", "--out", model, *options]
        if status := run(*arguments).status:
            raise InputError(f"exit status {status}")
        return load(model)

    return fit


@pytest.fixture(params=[*METHODS, "batches", "command"])
def fit(request, on_the_command_line):
    others = {"batches": in_batches, "command": on_the_command_line}
    return others.get(request.param) or in_memory(request.param)


def draw(log_odds, seed=1):
    return (np.random.default_rng(seed).logistic(size=len(log_odds)) < log_odds).astype(int)


def node_of(model, column):
    (node,) = (n for n in model.program.nodes if getattr(n, "column", None) == column)
    return node


def auc(model, table, y):
    return roc_auc_score(y, model.scorer.probabilities(table)[1])


def test_weights_do_not_make_identifiers_common(fit):
    loans = pl.read_csv(LOANS)
    model = fit(loans.drop("outcome"), loans["outcome"], np.full(len(loans), 10))
    assert "identifier" in model.description.left_out["loan_id"]
    assert loans["loan_id"][0].encode() not in model.to_json()


@pytest.mark.parametrize("weight", [1, 50])
def test_no_value_of_a_few_rows_or_of_one_customer_is_stored(fit, weight):
    random = np.random.default_rng(0)
    customer = random.permutation(ROWS) // 12
    risk = random.normal(size=500)[customer]
    y = (risk > 0.5).astype(int)
    events = set(np.flatnonzero(y)[:25])
    table = pl.DataFrame(
        {
            "x": risk + random.normal(size=ROWS),
            "contact": [f"Secret{row}@mail.org" if row in events else None for row in range(ROWS)],
            "referee": [f"Ann Secret{row}" if row in events else None for row in range(ROWS)],
            "home": [f"Secret House {number}" for number in customer],
            "visits": [f"Secret {number}" for number in np.sort(random.integers(0, 500, ROWS))],
            "address": [f"Secret House {number // 3}" for number in customer],
            "place": [f"{number // 3} Secret Street" for number in customer],
            "job": [f"Secret {row}" if row < 5 else "ab"[y[row] * row % 2] for row in range(ROWS)],
            "customer_id": 7_000_000 + 13 * customer,
        }
    )
    model = fit(table, y, np.full(ROWS, weight))
    assert b"Secret" not in model.to_json()
    assert {column.name for column in model.program.used_inputs} == {"x", "job"}


@pytest.mark.slow
def test_nothing_that_build_writes_holds_a_personal_value(tmp_path):
    table, y = mixed_table(1_200)
    contact = [f"Secret{row}@mail.org" if row < 25 else None for row in range(1_200)]
    home = [f"Secret House {row // 12}" for row in range(1_200)]
    rows = (
        table.with_columns(y=y).sort("y").hstack(pl.DataFrame({"contact": contact, "home": home}))
    )
    rows.write_csv(tmp_path / "rows.csv")
    result = run("build", tmp_path / "rows.csv", "--target", "y", "--out", tmp_path / "built")
    assert result.status == 0
    assert "Secret" not in result.out + result.err
    files = list((tmp_path / "built").iterdir())
    assert len(files) >= 5
    assert not [file.name for file in files if b"Secret" in file.read_bytes()]


def test_many_honest_categories_stay_usable(fit):
    random = np.random.default_rng(0)
    district = random.integers(0, 200, ROWS)
    table = pl.DataFrame({"postcode": [f"N{number}" for number in district]})
    y = draw(2 * random.normal(size=200)[district])
    assert auc(fit(table, y), table, y) > 0.8


@pytest.mark.parametrize("regions", [4, 16])
def test_a_table_of_counts_fits_as_its_repeated_rows(regions):
    counts = np.random.default_rng(0).integers(20, 900, 2 * regions)
    counts[0], counts[-2:] = 0, 3  # one category has a single row, and one is rare
    table = pl.DataFrame({"region": [f"r{row // 2}" for row in range(2 * regions)]})
    y, rows = pl.Series("y", np.arange(2 * regions) % 2), np.arange(2 * regions).repeat(counts)
    expected = NaiveBayesScore().fit(table[rows], y[rows]).model_
    assert sum(map(len, node_of(expected, "region").groups)) == regions - 1
    assert NaiveBayesScore().fit(table, y, counts).model_.program == expected.program
    assert in_batches(table, y, counts).program == expected.program


def test_a_small_table_of_people_is_no_table_of_counts():
    table = pl.DataFrame({"who": [f"Secret {row}" for row in range(24)]})
    model = NaiveBayesScore(selection=None).fit(table, np.arange(24) % 2, np.full(24, 900)).model_
    assert b"Secret" not in model.to_json()


@pytest.mark.parametrize("fit", [*map(in_memory, METHODS), in_batches])
def test_a_category_that_spells_a_null_is_listed_however_rare(fit, monkeypatch):
    monkeypatch.setattr(sketches, "MAX_SKETCH_SIZE", 50)
    kinds = [f"rare {row}" if row % 9 == 0 else "ab"[row % 2] for row in range(2_000)]
    kinds[-len(NULL_TEXTS) :] = NULL_TEXTS
    model = fit(pl.DataFrame({"kind": kinds}), draw(np.arange(2_000) % 2 * 3 - 1.5))
    assert set(NULL_TEXTS) <= set(node_of(model, "kind").code_of_category())


def coded_table():
    """Late payments raise the risk. The codes beside them have risks of their own."""
    random = np.random.default_rng(0)
    months, late = random.integers(0, 25, ROWS), random.integers(0, 13, ROWS)
    log_odds = 0.08 * months + 0.3 * late - 3
    for column, code, share, effect in [
        (months, -9, 0.2, 2.0),
        (months, -8, 0.05, -3.0),
        (months, -7, 0.01, 1.0),
        (late, 96, 0.01, 1.0),
        (late, 98, 0.1, -3.0),
    ]:
        chosen = random.random(ROWS) < share
        column[chosen], log_odds[chosen] = code, effect
    return pl.DataFrame({"months": months, "late": late}), draw(log_odds)


def test_codes_get_bins_of_their_own(fit):
    model = fit(*coded_table())
    assert node_of(model, "months").specials == (-9, -8, -7)
    assert node_of(model, "late").specials == (96, 98)
    assert "98" in str([table.rows for table in model.description.tables])


def test_printed_rules_with_codes_are_the_model():
    table, y = coded_table()
    fitted = CascadeBoosting().fit(table, y)
    tests = [row[1].removeprefix("ELSE").replace("IF", "").strip() for row in fitted.rules_.rows]
    cases = " ".join(f"WHEN {test or 1} THEN {number}" for number, test in enumerate(tests, 1))
    query = f"SELECT CASE {cases} END FROM (SELECT ? AS months, ? AS late)"
    query = re.sub(r"(\S+) <= (\w+) <", r"\1 <= \2 AND \2 <", query)
    query = query.replace("missing", "NULL")
    grid = [(months, late) for months in range(-10, 26) for late in (*range(14), 96, 97, 98)]
    with closing(sqlite3.connect(":memory:")) as database:
        printed = [database.execute(query, row).fetchone()[0] for row in grid]
    assert "!=" in query
    assert printed == fitted.model_.score(np.array(grid))["rule"].tolist()


AMOUNTS = np.random.default_rng(0).lognormal(8, 1, 3_000).round()
CHANGES = np.random.default_rng(0).normal(0, 900, 3_000).round()
COUNTS = np.random.default_rng(0).poisson(3, 3_000)


@pytest.mark.parametrize(
    ("ordinary", "spikes", "expected"),
    [
        (AMOUNTS, [-999], [-999]),
        (AMOUNTS, [-1], [-1]),
        (AMOUNTS, [0, 9999], [9999]),
        (AMOUNTS, [-9, 999999], [-9, 999999]),
        (AMOUNTS.round(-2), [-9, -8], [-9, -8]),
        (CHANGES, [-999], [-999]),
        (CHANGES / 100, [-999.9], [-999.9]),
        (-AMOUNTS % 15_000 - 15_000, [365243], [365243]),
        (np.arange(3_000) % 2, [-9, 99], [-9, 99]),
        (np.arange(3_000) % 60 + 18, [99], [99]),
        (COUNTS, [-2, -1], []),
        (AMOUNTS, [0, 1000, 5000, 10_000, 1_000_000], []),
        (AMOUNTS, [499, 999, 1999], []),
        (np.arange(3_000) % 99, [40, 99], []),
        (np.arange(3_000) % 5 * 12 + 12, [96], []),
        (np.arange(3_000) % 19 - 9, [], []),
    ],
)
def test_what_is_a_code(ordinary, spikes, expected):
    for rows in (35, 600):
        values, counts = np.unique(np.r_[ordinary, np.repeat(spikes, rows)], return_counts=True)
        assert list(special_values(values.astype(float), counts.astype(float))) == expected


def test_a_shortened_sketch_keeps_codes(monkeypatch):
    monkeypatch.setattr(sketches, "MAX_SKETCH_SIZE", 1_000)
    x = np.where(np.arange(3_000) % 50, AMOUNTS, 9999)
    model = in_batches(pl.DataFrame({"x": x}), draw(np.log(AMOUNTS) - 8))
    assert node_of(model, "x").specials == (9999,)
    assert sum(model.description.columns[0].counts[-1]) == 60


def test_found_codes_survive_a_refit_and_can_be_switched_off(on_the_command_line, tmp_path):
    table, y = coded_table()
    config = tmp_path / "bins.toml"
    first = on_the_command_line(table, y, options=["--points", "600"])
    run("bins", tmp_path / "model.json", "--out", config)
    assert tomllib.loads(config.read_text())["columns"]["late"]["specials"] == {"96": 96, "98": 98}
    second = on_the_command_line(table, y, options=["--points", "600", "--config", config])
    assert node_of(second, "late") == node_of(first, "late")
    points = second.score({"months": [5, 5], "late": [4, 12]})["points"]
    assert points[1] < points[0]
    config.write_text("[columns.late]\nspecials = {}")
    third = on_the_command_line(table, y, options=["--config", config])
    assert (node_of(third, "late").specials, node_of(third, "months").specials[0]) == ((), -9)


def test_dates_and_identifiers_are_left_out(fit):
    table, y = mixed_table(2_000)
    order, random = np.argsort(y, kind="stable"), np.random.default_rng(0)
    table, y = table[order], y[order]  # so that anything in row order gives the class away
    days = pd.date_range("2014-01-01", periods=500).repeat(4)
    spellings = "%b-%Y %b-%y %Y-%m %m/%Y %d%b%y %Y%m%d %Y%m %d.%m.%Y %m/%d/%y %d%b%Y:10:00:00"
    spellings = [*spellings.split(), "%d %B %Y", "%b %dth, %Y", "%Y-%m-%dT10:00:00+01:00"]
    dates = {spelling: list(days.strftime(spelling).str.upper()) for spelling in spellings}
    dates["number"] = np.where(np.arange(2_000) % 9, days.strftime("%Y%m%d").astype(int), 0)
    dates["partly"] = [text if row % 3 else "never" for row, text in enumerate(dates["%Y-%m"])]
    keys = ["CLIENTNUM", "SK_ID_CURR", "custid", "RowNumber"]
    identifiers = {name: random.choice(10**9, 2_000, replace=False) for name in keys}
    identifiers["serial"] = 100_000 + random.integers(1, 9, 2_000).cumsum()
    honest = {
        "DAYS_ID_PUBLISH": random.integers(0, 5_000, 2_000),
        "paid": random.choice(10**6, 2_000, replace=False),
        "sorted by": np.unique(random.lognormal(14, 1, 2_100).round())[:2_000],
        "month": list(days.strftime("%b")),
        "year": days.year.to_numpy(),
        "band": ["10-12" if row < 900 else "1-9" for row in range(2_000)],
    }
    left_out = fit(table.hstack(pl.DataFrame(dates | identifiers | honest)), y).description.left_out
    assert {name for name, why in left_out.items() if "dates" in why} == set(dates)
    assert {name for name, why in left_out.items() if "identifier" in why} == set(identifiers)


def test_a_last_small_batch_of_distinct_values_makes_no_identifier():
    random = np.random.default_rng(0)
    x = np.r_[random.integers(0, 100, 2_100), np.arange(50)]
    model = in_batches(pl.DataFrame({"risk_index": x}), draw(x / 20 - 2))
    assert not model.description.left_out


def test_a_column_that_gives_away_most_bad_rows_is_named(fit):
    table, y = mixed_table(3_000)
    random = np.random.default_rng(0)
    y = y * (random.random(3_000) < 0.4)
    assert not fit(table, y).description.warnings
    recovered = y * (random.random(3_000) < 2 / 3) * random.lognormal(6, 1, 3_000)
    (warning,) = fit(table.with_columns(recoveries=recovered), y).description.warnings
    assert "'recoveries'" in warning


def test_an_auc_that_is_too_good_names_its_columns(fit):
    table, y = mixed_table(4_000)
    random = np.random.default_rng(0)
    flags = {name: y ^ (random.random(4_000) < 0.03) for name in ("chased", "closed", "sold")}
    (warning,) = fit(table.with_columns(**flags), y).description.warnings
    assert "AUC" in warning
    assert all(repr(name) in warning for name in flags)


@pytest.mark.parametrize("fit", [*map(in_memory, METHODS[:4]), in_batches])
def test_a_target_that_is_not_classes_is_refused(fit):
    table, y = mixed_table(3_000)
    with pytest.raises(InputError, match="stray value 'Bda' in only 1 of 3,000 rows"):
        fit(table, ["Bda", *np.array(["good", "bad"])[y[1:]].tolist()])
    with pytest.raises(InputError, match="285 different numbers, so it is an amount"):
        fit(table, np.arange(3_000) % 285 * 50)


def test_a_rare_class_can_be_fitted(on_the_command_line):
    table, y = mixed_table(3_000, classes=4)
    y[0] = 9
    assert len(NaiveBayesScore().fit(table, y).classes_) == 5
    y[1:] //= 2
    assert len(NaiveBayesScore().fit(table, pd.Series(y, dtype="category")).classes_) == 3
    with pytest.raises(InputError):
        on_the_command_line(table, y)
    model = on_the_command_line(table, y, options=["--kind", "y=string"])
    assert model.program.targets[0].classes == ("0", "1", "9")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"colour": {"groups": [["red", "gren"]]}}, "no category 'gren'.*did you mean 'green'"),
        ({"a": {"unseen": "worst"}}, "'a' holds numbers, so it has no unseen"),
    ],
)
def test_settings_that_do_not_fit_the_column_are_refused(columns, message):
    table, y = mixed_table()
    with pytest.raises(InputError, match=message):
        AdjustedProbability(columns=columns).fit(table, y)
    with pytest.raises(InputError, match=message):
        in_batches(table, y, columns=columns)


def test_batches_that_come_only_once_are_refused():
    table, y = mixed_table()
    for given in (lambda once: once, lambda once: lambda: once):
        once = table.with_columns(y=y).iter_slices(100)
        with pytest.raises(InputError, match="anew each time"):
            batches.fit(NaiveBayesScore(), given(once), "y")


def test_a_search_reaches_the_default_estimator_of_a_scorecard():
    table, y = mixed_table()
    search = GridSearchCV(Scorecard(), {"estimator__max_bins": [2, 16]}, scoring="roc_auc", cv=2)
    assert search.fit(table.to_pandas(), y).best_params_ == {"estimator__max_bins": 16}


@pytest.mark.parametrize("selection", ["forward", None])
def test_every_way_to_fit_gives_the_same_baseline(selection):
    table, y = coded_table()
    table = table.hstack(mixed_table(ROWS)[0].select("b", "colour"))
    whole = NaiveBayesScore(selection=selection).fit(table, y)
    first, second, stepwise = (
        NaiveBayesScore(selection=selection, bins=whole.bins_) for _ in "123"
    )
    merged = first.fit(table[:900], y[:900]).merge(second.fit(table[900:], y[900:]))
    stepwise.partial_fit(table[:900], y[:900]).partial_fit(table[900:], y[900:])
    (expected,) = whole.model_.description.outputs
    assert np.sum(expected.counts) == ROWS
    for model in (merged.model_, stepwise.model_, in_batches(table, y, selection=selection)):
        assert model.description.outputs == (expected,)
