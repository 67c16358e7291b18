"""Tables are derived from the program, and printed as their columns declare."""

import copy
import json
import pickle
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import scorewright as sw
from scorewright.ir.model import Description, Model
from scorewright.report import evaluate
from scorewright.table import COUNT, SHARE, Table
from tests.samples import loans

METHODS = {
    "interactions": lambda: sw.AdjustedProbability(pairs=1),
    "naive Bayes": sw.NaiveBayesScore,
    "scorecard": lambda: sw.Scorecard(reasons=2),
    "trees": lambda: sw.ProbabilityResampling(bags=2),
    "rules": sw.CascadeBoosting,
    "inner models": lambda: sw.CascadeBoosting(black_box=sw.NaiveBayesScore()),
}


@cache
def fitted(method):
    return METHODS[method]().fit(*loans()).model_


def shown(model):
    return "\n".join(map(str, model.description.tables))


def with_new_cut(encoded):
    contents = json.loads(encoded)
    cut = next(n for n in contents["program"]["nodes"] if n.get("column") == "utilisation")
    old = cut["edges"][0]
    cut["edges"][0] = new = round(old - 0.000123, 6)
    return Model.from_json(json.dumps(contents).encode()), old, new


@pytest.mark.parametrize("method", METHODS)
def test_an_edited_cut_is_printed_everywhere(method):
    model, old, new = with_new_cut(fitted(method).to_json())
    for text in (shown(model), evaluate(model, *loans()).to_html().decode()):
        assert f" {new}" in text
        assert f"[{old}," not in text


def test_an_edited_cut_of_a_version_1_file_is_printed():
    model, old, new = with_new_cut((Path(__file__).parent / "version_1/apm.json").read_bytes())
    assert f"< {new}" in shown(model)
    assert str(old) not in shown(model)


@pytest.mark.parametrize(
    ("method", "prefix"),
    [("scorecard", "points of"), ("scorecard", "weight of"), ("naive Bayes", ""), ("trees", "")],
)
def test_an_edited_weight_is_printed(method, prefix):
    contents = json.loads(fitted(method).to_json())
    lookups = (n for n in contents["program"]["nodes"] if n["node"] == "Lookup")
    next(n for n in lookups if n["name"].startswith(prefix))["table"][-1] = 7.03125
    assert "7.03125" in shown(Model.from_json(json.dumps(contents).encode()))


@pytest.mark.parametrize("method", METHODS)
def test_tables_survive_copies_and_need_no_facts(method):
    model = fitted(method)
    for same in (Model.from_json(model.to_json()), pickle.loads(pickle.dumps(model))):
        assert shown(copy.deepcopy(same)) == shown(model)
    assert replace(model, description=Description()).description.tables[0].rows


def test_an_interaction_counts_every_row():
    x = np.random.default_rng(0).normal(size=(2_000, 2))
    model = sw.AdjustedProbability(pairs=1).fit(x, x[:, 0] * x[:, 1] > 0).model_
    counted = [t.to_polars()["rows"].sum() for t in model.description.tables if "rows" in t.header]
    assert set(counted) == {2_000}
    assert any(table.header[:3] == ("x0", "x1", "rows") for table in model.description.tables)


def test_settings_are_stored_whole():
    inner = fitted("inner models").description.settings["black_box"]
    assert (inner["class"], inner["max_bins"]) == ("NaiveBayesScore", 20)


def test_a_class_name_does_not_choose_a_format():
    x = np.repeat([[0.0], [1.0]], [63, 37], axis=0)
    y = np.where(x[:, 0], "hold", "rate rise")
    errors = evaluate(sw.NaiveBayesScore().fit(x, y), x, y).errors
    assert errors.texts()[1] == ("rate rise", "0", "63", "100.00%")


def test_data_frames_keep_every_digit_and_every_column():
    table = Table("t", ["a", ("a", SHARE), ("n", COUNT)], [("x", 1 / 3, 1), ("y", 0.5, 2.5)])
    expected = {"a": ["x", "y"], "a_": [1 / 3, 0.5], "n": [1, 2.5]}
    assert table.to_polars().to_dict(as_series=False) == expected
    assert table.to_pandas().to_dict("list") == expected


def test_the_bands_of_an_inner_model_count_every_row():
    table, y = loans()
    model = sw.AdjustedProbability(evidence=["age", sw.CascadeBoosting(), sw.NaiveBayesScore()])
    tables = model.fit(table, y).model_.description.tables
    banded = [own for own in tables if own.title.startswith("model ")]
    assert [own.to_polars()["rows"].sum() for own in banded] == [len(y)] * 2
