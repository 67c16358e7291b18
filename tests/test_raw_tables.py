"""What the reader did to a training cell is part of the program, or an error in the engine."""

import json
import re
import sqlite3
from functools import partial

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from scorewright import NaiveBayesScore, to_onnx, to_sql, verify
from scorewright_runtime import load
from tests.cli.running import run
from tests.raw_tables import (
    by_the_command,
    first_probability,
    in_duckdb,
    in_jpmml,
    in_onnxruntime,
    in_postgres,
)
from tests.servers import postgres, spark  # noqa: F401
from tests.support import data_set_names, load_data_set

ROWS = 600
COLUMNS = {
    "t and f": ["t", "f"],
    "yes and no": ["Yes", "No", ""],
    "leading blanks": [" 36 months", " 60 months"],
    "two cases": ["own", "OWN", "rent"],
    "padding": ["own  ", "rent ", "     "],
    "R's missing text": ["clerk", "NA", "cook"],
    "R's missing number": ["1.5", "NA", "20"],
    "codes with zeros": ["01", "02", "10", ""],
    "times": ["9:00", "17:30"],
}
LOADERS = [in_duckdb, in_onnxruntime, in_jpmml]


def saved(folder, cells, name="rows.csv"):
    """A file in which each of the cells, repeated in column x, has a bad rate of its own."""
    kinds = np.arange(ROWS) % len(cells)
    is_bad = np.random.default_rng(0).random(ROWS) < (kinds + 0.5) / len(cells)
    lines = (f"{row},{cells[kinds[row]]},{int(is_bad[row])}\n" for row in range(ROWS))
    (folder / name).write_text("id,x,y\n" + "".join(lines), encoding="utf-8")
    return folder / name


def fitted(path, *options, target="y"):
    out = path.with_name("model.json")
    result = run("fit", path, "--target", target, "--folds", 0, "--out", out, *options)
    assert result.status == 0, result.err
    return load(out), out


def fitted_frame(cells, **settings):
    column = pd.Series(cells * 100)
    is_bad = (
        np.random.default_rng(0).random(len(column))
        < np.resize([0.1, 0.9, 0.4], len(cells)).tolist() * 100
    )
    return NaiveBayesScore(selection=None, **settings).fit(column.to_frame("x"), is_bad).model_


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize("column", COLUMNS)
def test_the_exports_score_the_training_file_as_the_command_does(column, loader, tmp_path):
    model, file = fitted(path := saved(tmp_path, COLUMNS[column]))
    expected = by_the_command(file, path, model)
    assert len(set(expected)) > 1
    assert loader(model, path) == expected


def test_a_null_scores_as_the_cells_that_r_wrote_for_it(tmp_path):
    model, _ = fitted(saved(tmp_path, COLUMNS["R's missing text"]))
    null, mark, unseen = (model.score_row({"x": cell}) for cell in (None, "NA", "judge"))
    assert null == mark != unseen


@pytest.mark.parametrize("cells", [["DE", "NA", "FR"], ["clerk", "NA", ""], ["a", "None", "b"]])
def test_a_mark_can_be_a_category(cells, tmp_path):
    model, _ = fitted(saved(tmp_path, cells))
    assert cells[1] in model.program.categories["x"]
    assert model.score_row({"x": cells[1]}) != model.score_row({"x": None})


@pytest.mark.parametrize("options", [(), ("--kind", "x=string")])
def test_hashed_codes_are_kept_apart(options, tmp_path):
    model, file = fitted(saved(tmp_path, ["aXbQ", "AxBq"]), *options)
    assert model.program.categories["x"] == {"aXbQ", "AxBq"}
    assert "does not list" in run("score", file, saved(tmp_path, ["axbq"], "new.csv")).err


def test_codes_in_a_double_column_match(tmp_path):
    model, file = fitted(path := saved(tmp_path, ["1", "2", "30"]), "--kind", "x=string")
    doubles = saved(tmp_path, ["1.0", "2.0", "30.0"], "doubles.csv")
    assert in_duckdb(model, doubles) == by_the_command(file, path, model)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_data_frames_missing_text_is_missing_in_onnxruntime(missing):
    model = fitted_frame(["a", None, "b"])
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    got = session.run(["score"], {"x": np.array([missing, "c"], dtype=object)})[0]
    assert got.tolist() == [model.score_row({"x": cell})["score"] for cell in (None, "c")]
    assert got[0] != got[1]


def test_a_category_that_spells_a_null_is_named_by_verify(tmp_path):
    model = fitted_frame(["a", None, "None"])
    assert model.score_row({"x": "None"}) != model.score_row({"x": None})
    (tmp_path / "m.onnx").write_bytes(to_onnx(model).SerializeToString())
    found = verify(model, tmp_path / "m.onnx", data={"x": ["None", None]})
    assert found.passed
    assert "must be fed ''" in next(found.files[0].remarks)


def test_a_yes_no_column_takes_booleans():
    model = fitted_frame(["Yes", "No"])
    expected = model.score({"x": ["Yes", "No", None]})["score"].tolist()
    for table in (pl.DataFrame, pd.DataFrame, pa.table):
        assert model.score(table({"x": [True, False, None]}))["score"].tolist() == expected


def test_nan_in_a_parquet_file_is_missing_in_duckdb(tmp_path):
    model = fitted_frame([1.0, 9.0, np.nan])
    pl.DataFrame({"x": [9.0, np.nan]}).write_parquet(
        path := tmp_path / "rows.parquet", use_pyarrow=True
    )
    assert (
        in_duckdb(model, path) == model.score({"x": [9.0, None]})[first_probability(model)].tolist()
    )


def test_sqlite_is_given_no_fraction_to_parse():
    query = to_sql(fitted_frame([0.7, 1e-310, 2.5e300]), "sqlite").partition("\n")[2]
    assert not re.search(r"\d\.\d*[1-9]|\de-", query)
    assert "CAST(" in query


@pytest.mark.parametrize("cell", ['"62,711"', "52.4%"])
def test_text_that_is_no_number_is_an_error_in_the_engines(cell, tmp_path):
    model, _ = fitted(saved(tmp_path, ["1.5", "20"]))
    path = saved(tmp_path, [cell], "new.csv")
    with pytest.raises(duckdb.ConversionException):
        in_duckdb(model, path)
    with sqlite3.connect(":memory:") as database:
        database.execute("CREATE TABLE rows AS SELECT ? AS x", [cell.strip('"')])
        with pytest.raises(sqlite3.OperationalError, match="not a number"):
            database.execute(to_sql(model, "sqlite")).fetchall()
    with pytest.raises(RuntimeError, match="row 0"):
        in_jpmml(model, path)


def test_verify_says_what_a_refused_column_must_be_fed(tmp_path):
    _, file = fitted(path := saved(tmp_path, ["1.5%", "52.4%"]))
    files = [tmp_path / name for name in ("m.onnx", "m.sql")]
    for out in files:
        run("export", file, "--out", out)
    result = run("verify", file, *files, "--data", path)
    assert result.status == 0
    assert result.out.count("column 'x' must be fed as numbers, with 52.4% as 0.524") == 2


def test_verify_finds_a_table_that_an_engine_reads_otherwise(tmp_path):
    _, file = fitted(saved(tmp_path, ["own", "rent"]))
    run("export", file, "--out", tmp_path / "m.sql")
    path = saved(tmp_path, ["own", "RENT"], "new.csv")
    result = run("verify", file, tmp_path / "m.sql", "--data", path, "--out", tmp_path / "v.json")
    [file_result] = json.loads((tmp_path / "v.json").read_text())["files"]
    assert (result.status, file_result["engines"][0]["rows_differed"]) == (1, ROWS / 2)
    assert "300 cell(s), which the exported files would not match" in run("score", file, path).err


@pytest.mark.parametrize(
    ("trained", "scored", "message"),
    [
        (["1.5%", "52.4%"], ["52.4"], "'52.4' has no unit, but the training cells had %"),
        (["1.5", "52.4"], ["52.4%"], "'52.4%' has the unit %, but the training cells had none"),
        (["$1", "$50"], ["50 €"], "has the unit €, but the training cells had $"),
        (["1.5%", "52.4%"], ["0", "1.5%"], ""),
        (["$1", "$50"], ["50", "USD 1"], ""),
    ],
)
def test_a_file_is_held_to_the_training_unit(trained, scored, message, tmp_path):
    _, file = fitted(saved(tmp_path, trained))
    result = run("score", file, saved(tmp_path, scored, "new.csv"))
    assert result.status == (2 if message else 0)
    assert message in result.err


def test_typed_numbers_must_be_the_size_of_the_training_percentages(tmp_path):
    _, file = fitted(saved(tmp_path, ["11.5%", "52.4%"]))
    for value, status in [(0.524, 0), (52.4, 2)]:
        pl.DataFrame({"x": [value]}).write_parquet(tmp_path / "new.parquet")
        assert run("score", file, tmp_path / "new.parquet").status == status


def test_two_units_in_one_column_are_refused(tmp_path):
    result = run(
        "fit", saved(tmp_path, ["52.4%", "52.4"]), "--target", "y", "--out", tmp_path / "m"
    )
    assert "column 'x', row 3: '52.4' has no unit, but the cells above had %" in result.err


def test_fit_and_score_read_a_decimal_mark_alike(tmp_path):
    path = saved(tmp_path, ['12.000,"0,19"', '69.000,"0,19"'])
    path.write_text(path.read_text().replace("id,x,y", "id,x,unused,y"))
    model, file = fitted(path)
    expected = model.score({"x": [12_000, 69_000]})[first_probability(model)].tolist()
    assert by_the_command(file, path, model)[:2] == expected
    assert expected[0] != expected[1]


FLOAT32_COLUMN = {"x": {"cuts": [0.7], "specials": {"unknown": -999.9}}}


def test_a_float32_is_scored_as_the_float64_that_it_widens_to():
    model = fitted_frame([0.7, -999.9, 0.1], columns=FLOAT32_COLUMN)
    rows = pa.table({"x": np.float32([0.7, -999.9])})
    expected = model.score({"x": [0.699999988079071, -999.9000244140625]})["score"].tolist()
    session = onnxruntime.InferenceSession(to_onnx(model, float32=True).SerializeToString())
    assert model.score(rows)["score"].tolist() == expected
    assert session.run(["score"], {"x": rows["x"].to_numpy()})[0].tolist() == expected
    assert duckdb.sql(to_sql(model)).pl()["score"].to_list() == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "kind"), [("t and f", "boolean"), ("yes and no", "boolean"), ("padding", "char(5)")]
)
def test_postgres_types(postgres, column, kind, tmp_path):  # noqa: F811
    model, file = fitted(path := saved(tmp_path, COLUMNS[column]))
    types = {"id": "int", "x": kind, "y": "int"}
    assert in_postgres(postgres, model, path, types) == by_the_command(file, path, model)


@pytest.mark.slow
def test_postgres_strips_what_its_driver_padded_and_widens_a_real(postgres, tmp_path):  # noqa: F811
    for model, cells, kind, values in [
        (fitted_frame(["own  ", "rent "]), ["own", "rent"], "char(5)", ["own  ", "rent "]),
        (
            fitted_frame([0.7, -999.9, 0.1], columns=FLOAT32_COLUMN),
            ["0.7", "-999.9"],
            "real",
            np.float32([0.7, -999.9]),
        ),
    ]:
        types = {"id": "int", "x": kind, "y": "int"}
        got = in_postgres(postgres, model, saved(tmp_path, cells), types)[:2]
        assert got == model.score({"x": values})[first_probability(model)].tolist()


@pytest.mark.slow
def test_spark_padding_collation_and_escapes(spark):  # noqa: F811
    model, cells = fitted_frame(["own", "it's", None]), ["own", "it's", "OWN", ""]
    spark.sql("CREATE TABLE padded (x CHAR(6)) USING parquet")
    spark.createDataFrame([[cell] for cell in cells], "x string").coalesce(1).write.insertInto(
        "padded"
    )
    spark.conf.set("spark.sql.parser.escapedStringLiterals", "true")
    try:
        query = to_sql(model, "spark", "padded")
        spark.sql(f"CREATE VIEW blind DEFAULT COLLATION UTF8_LCASE AS {query}")
        got = [row.score for row in spark.table("blind").collect()]
    finally:
        spark.conf.unset("spark.sql.parser.escapedStringLiterals")
    assert got == model.score({"x": cells})["score"].tolist()


@pytest.mark.slow
def test_spark_refuses_text_outside_ansi_mode(spark):  # noqa: F811
    spark.createDataFrame([["52.4%"]], "x string").createOrReplaceTempView("rows")
    spark.conf.set("spark.sql.ansi.enabled", "false")
    try:
        with pytest.raises(Exception, match="not a number"):
            spark.sql(to_sql(fitted_frame([1.0, 9.0]), "spark")).collect()
    finally:
        spark.conf.unset("spark.sql.ansi.enabled")


def as_r_writes(table, path):
    table.write_csv(path, null_value="NA", quote_style="non_numeric")
    path.write_text(path.read_text().replace('"NA"', "NA"))


def as_postgres_copies(table, path):
    truths = {"y": "t", "yes": "t", "n": "f", "no": "f"}
    is_flag = [c.name for c in table if set(c.drop_nulls().unique()) <= {*truths, "t", "f"}]
    table.with_columns(pl.col(name).replace(truths) for name in is_flag).write_csv(path)


def as_padded_export(table, path):
    text = pl.col(pl.String)
    table.with_columns(text.fill_null("").str.pad_end(text.str.len_chars().max() + 1)).write_csv(
        path
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "write", [pl.DataFrame.write_csv, as_r_writes, as_postgres_copies, as_padded_export]
)
@pytest.mark.parametrize("name", data_set_names("binary", "multiclass"))
def test_no_row_of_a_public_table_differs(postgres, name, write, tmp_path):  # noqa: F811
    data = load_data_set(name)
    write(table := data.features.with_columns(data.outcome), path := tmp_path / "rows.csv")
    model, file = fitted(
        path, "--method", "naive-bayes", "--set", "selection=none", target=data.target
    )
    expected = by_the_command(file, path, model)
    cells = pl.read_csv(path, infer_schema=False)
    types = {
        column.name: "boolean"
        if set(cells[column.name].drop_nulls().unique()) <= {"t", "f"}
        else "float8"
        if column.dtype.is_numeric() and "NA" not in cells[column.name]
        else "char(60)"
        for column in table
    }
    assert len(expected) == len(table)
    for loader in (in_duckdb, in_onnxruntime, partial(in_postgres, postgres, types=types)):
        assert loader(model, path) == expected
    assert in_jpmml(model, path, 300) == expected[:300]
