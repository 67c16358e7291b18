import numpy as np
import polars as pl
import pytest
from python_calamine import CalamineWorkbook
from sklearn.metrics import roc_auc_score

from scorewright import CascadeBoosting, NaiveBayesScore, Scorecard, diff, read_table
from scorewright_runtime import InputError
from tests.cli.running import run
from tests.samples import LATER_LOANS, LOANS

TRAIN, LATER = map(pl.read_csv, (LOANS, LATER_LOANS))
IS_BAD = (LATER["outcome"] == "bad").to_numpy()


def card(cuts, *others, positive="bad"):
    base = NaiveBayesScore(columns={"utilisation": {"cuts": cuts}})
    X = TRAIN.select("utilisation", "purpose", *others)
    return Scorecard(base, positive=positive).fit(X, TRAIN["outcome"]).model_


@pytest.fixture(scope="module")
def models():
    return card([0.3, 0.6]), card([0.3, 0.7], "age")


def test_a_model_does_not_differ_from_itself(models):
    found = diff(models[0], models[0], LATER, cutoff=0.15)
    assert not found.changes.rows
    assert [line[1] for table in found.swaps for line in table.rows[1:3]] == [0] * 4


def test_moved_cuts_and_new_columns_are_listed(models):
    found = diff(*models)
    changes = {line[1]: line[3] for line in found.changes.rows if line[0] == "Scorecard"}
    assert changes["utilisation: >= 0.6"] == "removed"
    assert changes["utilisation: >= 0.7"] == "added"
    assert "purpose: car" not in changes
    assert ("column age", "", "used") in found.models.rows


def test_the_swap_set_and_the_quality_are_those_of_the_rows(models):
    found = diff(*models, LATER, LATER["outcome"], cutoff=540)
    points = [own.score(LATER)["points"] for own in models]
    old, new = (own >= 540 for own in points)
    sets = old & new, ~old & new, old & ~new, ~old & ~new, old, new
    expected = [(own.sum(), own.mean(), IS_BAD[own].mean()) for own in sets]
    np.testing.assert_allclose([line[1:] for line in found.swaps[0].rows], expected)
    assert found.swaps[1].rows[-1][1] == pytest.approx(old.sum(), rel=0.02)
    areas = [roc_auc_score(IS_BAD, -own) for own in points]
    assert list(found.results.rows[0][1:3]) == pytest.approx(areas)


def test_models_of_many_classes_and_of_two_methods_are_compared():
    X, y = TRAIN.select("age", "income"), TRAIN["outcome"] + (TRAIN["age"] > 40).cast(str)
    old, new = NaiveBayesScore().fit(X, y), CascadeBoosting().fit(X, y)
    assert diff(old, new, X, y).swaps[0].rows[1][1] == (old.predict(X) != new.predict(X)).sum()


def test_models_of_opposite_events_are_not_compared_on_rows(models):
    with pytest.raises(InputError, match="same classes and positive class"):
        diff(models[0], card([0.5], positive="good"), LATER)


def test_the_command_saves_a_sheet_for_each_table(models, tmp_path):
    paths, out = [tmp_path / "old.json", tmp_path / "new.json"], tmp_path / "diff.xlsx"
    for model, path in zip(models, paths, strict=True):
        model.save(path)
    assert "swapped in" in run("diff", *paths, "--data", LATER_LOANS, "--out", out).out
    names = CalamineWorkbook.from_path(out).sheet_names
    assert names[:4] == ["Changes in the tables", "Models", "Results on 2,000 rows", "Swap set"]


def test_a_spreadsheet_has_cuts_as_numbers(models, tmp_path):
    models[0].save(path := tmp_path / "model.json")
    run("show", path, "--out", out := tmp_path / "card.xlsx")
    book = CalamineWorkbook.from_path(out)
    assert book.sheet_names == [table.title for table in models[0].description.tables]
    ends = {line[1]: list(line[-2:]) for line in read_table(out, sheet="Scorecard").rows()}
    assert [ends[own] for own in ("< 0.3", "[0.3, 0.6)", ">= 0.6")] == [
        [None, 0.3],
        [0.3, 0.6],
        [0.6, None],
    ]


@pytest.mark.parametrize("name", ["Relevance", "Information value"])
def test_a_column_may_have_the_title_of_another_table(name):
    X, y = TRAIN.select(pl.col("purpose").alias(name)), TRAIN["outcome"]
    changes = diff(NaiveBayesScore().fit(X, y), NaiveBayesScore().fit(X[:900], y[:900])).changes
    assert {line[2] for line in changes.rows if line[0] == name} == {"weight"}
