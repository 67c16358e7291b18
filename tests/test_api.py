import pkgutil
from importlib.metadata import version

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import scorewright
from scorewright import NaiveBayesScore, Scorecard, build, load, read_table, to_onnx, to_sql, verify
from scorewright_runtime import InputError
from tests.cli.running import run
from tests.raw_tables import by_the_command, first_probability, in_duckdb
from tests.samples import LATER_LOANS, LOANS, mixed_table


@pytest.fixture
def from_r(tmp_path):
    """A file with R's mark for a missing value, and a category in several spellings."""
    random = np.random.default_rng(0)
    homes = ["own", "Own", " own", "rent", "NA", "N/A", "None", "", " "]
    home, debt = random.integers(len(homes), size=4_000), random.integers(9, size=4_000)
    is_bad = random.random(4_000) < 0.05 + 0.06 * (home * 7 % 10) + 0.03 * debt
    lines = (
        f"{homes[h]},{d or 'NA'},{'yes' if d % 2 else 'no'},{int(y)}\n"
        for h, d, y in zip(home, debt, is_bad, strict=True)
    )
    (tmp_path / "r.csv").write_text("home,debt,phone,y\n" + "".join(lines))
    return tmp_path / "r.csv"


def test_no_module_can_hide_a_public_name():
    modules = {module.name for module in pkgutil.iter_modules(scorewright.__path__)}
    assert modules.isdisjoint(scorewright.__all__)
    assert all(callable(getattr(scorewright, name)) for name in scorewright.__all__)
    assert scorewright.__version__ == version("scorewright")


def test_build_writes_the_bytes_that_the_command_does(from_r, tmp_path):
    options = ("--method", "naive-bayes", "--points", 600, "--positive", 1, "--folds", 2)
    printed = run("build", from_r, "--target", "y", *options, "--out", tmp_path / "a").out
    card = Scorecard(NaiveBayesScore(), points=600.0)
    built = build(from_r, "y", tmp_path / "b", card, positive=1, folds=2)
    for file in (tmp_path / "a").iterdir():
        assert file.read_bytes() == (tmp_path / "b" / file.name).read_bytes(), file.name
    assert built.model.sha256 == load(tmp_path / "b" / "model.json").sha256
    assert built.evaluation.quality == built.model.description.quality
    assert built.missing_texts == {"home": ("NA",)}
    assert "Read as a missing value in column 'home': 'NA'\n" in printed


@pytest.mark.parametrize("library", [pd, pl])
def test_build_fits_a_data_frame_as_the_estimator_does(library, tmp_path):
    table, later = library.read_csv(LOANS)[:600], library.read_csv(LATER_LOANS)
    if library is pd:
        table["band"], later["band"] = ((t["age"] // 20).astype("category") for t in (table, later))
    estimator = NaiveBayesScore(selection=None)
    built = build(table, "outcome", tmp_path, estimator, ignore="amount", validation=later)
    assert not hasattr(estimator, "model_")
    features = table[[name for name in table.columns if name not in ("outcome", "amount")]]
    assert built.model.program == estimator.fit(features, table["outcome"]).model_.program
    assert built.evaluation.basis == "2,000 rows of the data frame"
    assert built.verification.files[0].engines[0].data_rows == 600
    assert not built.verification.disagreed


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"target": "z"}, "the data frame has no column 'z'"),
        ({"target": "x"}, "the data frame, column 'x', row 1: has no value"),
        ({"method": "boost"}, "no method 'boost'"),
        ({"estimator": object()}, "expected a scorewright estimator"),
        ({"estimator": NaiveBayesScore(), "method": "apm"}, "either an estimator or a method"),
        ({"seperator": ";"}, "no option 'seperator'"),
        ({"kinds": {"x": "text"}}, "must be number or string"),
        ({"data": 3}, "expected a table"),
    ],
)
def test_build_names_a_mistaken_choice_and_writes_nothing(choices, message, tmp_path):
    table = pd.DataFrame({"x": [1, None, 3, 4], "y": [0, 1, 0, 1]})
    with pytest.raises(InputError, match=message):
        build(**{"data": table, "target": "y", "out": tmp_path / "out", **choices})
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("is_padded", [False, True])
def test_a_model_of_read_table_scores_the_raw_file_alike(from_r, is_padded, tmp_path):
    if is_padded:
        from_r.write_text(from_r.read_text().replace("N/A", " NA"))
    table, marks = read_table(from_r), {"NA", " NA"} if is_padded else {"N/A"}
    assert table["debt"].dtype == pl.Int64
    assert set(table["home"]) == {"own", "Own", " own", "rent", "None", " ", None, *marks}
    model = NaiveBayesScore(selection=None).fit(table["home", "phone"], table["y"]).model_
    model.save(tmp_path / "model.json")
    expected = model.score(table)[first_probability(model)].tolist()
    assert len(model.program.used_inputs) == 2
    assert in_duckdb(model, from_r) == expected
    assert by_the_command(tmp_path / "model.json", from_r, model) == expected


def test_a_number_that_only_read_table_could_parse_is_an_error_in_the_engine(from_r):
    table = read_table(from_r)
    model = NaiveBayesScore().fit(table.select("debt"), table["y"]).model_
    with pytest.raises(duckdb.ConversionException, match="'NA'"):
        in_duckdb(model, from_r)


def test_verify_feeds_a_file_as_the_command_does(from_r, tmp_path):
    model, query, found = (tmp_path / name for name in ("m.json", "m.sql", "found.json"))
    run("fit", from_r, "--target", "y", "--method", "naive-bayes", "--folds", 0, "--out", model)
    query.write_text(to_sql(load(model)))
    assert run("verify", model, query, "--data", from_r, "--out", found).status == 0
    assert verify(load(model), query, data=str(from_r), decimal=".").to_json() == found.read_bytes()


def test_verify_exports_the_files_itself_if_it_is_given_none():
    table, y = mixed_table()
    found = verify(NaiveBayesScore().fit(table, y), data=table, sample=20)
    assert [file.file for file in found.files] == ["model.onnx", "model.pmml"]
    assert found.files[0].engines[0].data_rows == len(table)
    assert not found.disagreed


def test_mistaken_arguments_are_named():
    table, y = mixed_table()
    with pytest.raises(InputError, match="fitted scorewright estimator"):
        to_onnx(NaiveBayesScore())
    with pytest.raises(InputError, match="rows are given as data="):
        verify(NaiveBayesScore().fit(table, y), table)
