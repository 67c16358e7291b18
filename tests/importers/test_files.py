"""The two file readers and their commands, which need neither library."""

import json
import pickle
import subprocess
import sys

import pytest

from scorewright import convert, load
from scorewright_runtime import InputError
from tests.cli.running import run
from tests.importers.fuzz import fuzz
from tests.support import ROOT

EXAMPLES = ROOT / "examples"
ROWS = {
    "age": [23, 61, None],
    "income": [18000, None, 52000],
    "amount": [9000, 4000, 30000],
    "utilisation": [0.93, 0.1, 0.5],
    "late_payments": [3, 0, 1],
    "months_on_file": [9, 300, None],
    "purpose": ["debt", "car", None],
    "housing": ["rent", "own", "mortgage"],
}
# What each library itself gives for those rows.
PROBABILITIES = {
    "lightgbm.txt": [0.9237597933120465, 0.0278006829070434, 0.1903486918710363],
    "xgboost.json": [0.7562199234962463, 0.02353941649198532, 0.08075573295354843],
}


@pytest.mark.parametrize("name", PROBABILITIES)
def test_a_file_gives_the_probabilities_of_its_library(name, tmp_path):
    out, naming = tmp_path / "model.json", ("--class", "good", "--class", "bad")
    assert run("convert", EXAMPLES / name, *naming, "--out", out).status == 0
    model = load(out)
    bound = model.description.conversion.bound
    assert model.score(ROWS)["probability_bad"] == pytest.approx(PROBABILITIES[name], abs=bound)
    shown = run("show", out).out
    assert "converted from" in shown
    assert len(shown.splitlines()) < 30


def test_neither_library_is_imported():
    script = (
        "import sys, scorewright\n"
        "for path in sys.argv[1:]: scorewright.convert(path)\n"
        "assert not {'lightgbm', 'xgboost'} & set(sys.modules)"
    )
    paths = (EXAMPLES / name for name in PROBABILITIES)
    subprocess.run([sys.executable, "-c", script, *paths], check=True)


@pytest.mark.parametrize("name", PROBABILITIES)
def test_the_first_class_can_be_the_positive_one(name):
    usual, turned = (convert(EXAMPLES / name, positive=label).score(ROWS) for label in (1, 0))
    assert turned["score"].tolist() == (-usual["score"]).tolist()
    assert turned["prediction"].tolist() == usual["prediction"].tolist()
    assert turned["probability_1"] == pytest.approx(usual["probability_1"], abs=1e-12)


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("lightgbm.txt", "is_linear=0", "is_linear=1", "linear_tree"),
        ("lightgbm.txt", "objective=binary", "objective=multiclassova", "multiclassova"),
        ("lightgbm.txt", "objective=binary sigmoid:1", "objective=regression sqrt", "reg_sqrt"),
        ("lightgbm.txt", "objective=binary sigmoid:1\n", "", "custom"),
        ("lightgbm.txt", "end of trees", "", "cut short"),
        ("lightgbm.txt", "left_child=", "left_child=0 ", "do not form a tree"),
        ("lightgbm.txt", "pandas_categorical:[", "pandas_categorical:[[1], ", "give some of its"),
        ("xgboost.json", '"gbtree"', '"gblinear"', "gblinear"),
        ("xgboost.json", "binary:logistic", "survival:cox", "survival:cox"),
        ("xgboost.json", '"num_target":"1"', '"num_target":"2"', "several targets"),
        ("xgboost.json", '"size_leaf_vector":"1"', '"size_leaf_vector":"3"', "multi_output_tree"),
        ("xgboost.json", '"values":[98,', '"values":[-61,', "not ASCII"),
    ],
)
def test_what_cannot_be_held_to_the_promise_is_refused(name, old, new, complaint, tmp_path):
    (path := tmp_path / name).write_text((EXAMPLES / name).read_text().replace(old, new))
    with pytest.raises(InputError, match=f"{name}.*{complaint}"):
        convert(path)


def test_a_pickle_is_never_read(tmp_path):
    (path := tmp_path / "model.pkl").write_bytes(pickle.dumps({"learner": 1}))
    result = run("convert", path, "--out", tmp_path / "model.json")
    assert (result.status, len(result.err.splitlines())) == (2, 1)
    assert "neither LightGBM's text nor XGBoost's JSON" in result.err


def test_damaged_files_are_refused_or_score_correctly():
    outcomes, _ = fuzz(450, seed=0)
    assert len(outcomes) == 6
    assert min(outcomes.values()) >= 10


@pytest.mark.slow
def test_build_from_a_file(tmp_path):
    start = "build", "--from", EXAMPLES / "lightgbm.txt", "--out", tmp_path
    naming = "--target", "outcome", "--class", "good", "--class", "bad"
    result = run(*start, EXAMPLES / "loans.csv", *naming)
    assert result.status == 0, result.err
    found = json.loads((tmp_path / "verification.json").read_bytes())["source"]
    assert found["status"] in ("agreed", "not run")
    assert found["largest_difference"] <= found["bound"]
    assert "LightGBM" in (tmp_path / "report.html").read_text(encoding="utf-8")

    assert run(*start).status == 0
    assert not (tmp_path / "report.html").exists()
    assert run(*start, "--method", "apm").status == 2
