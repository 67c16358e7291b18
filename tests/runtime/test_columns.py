from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from scorewright import AdjustedProbability, NaiveBayesScore
from scorewright_runtime import InputError, Model
from scorewright_runtime.ir.links import Logistic
from scorewright_runtime.ir.nodes import Band, Cut, Lookup, Match, Sum
from scorewright_runtime.ir.program import (
    Classification,
    Input,
    Program,
)
from tests.samples import mixed_table

# The score's units digit is the number's code, and its tens digit the string's.
MODEL = Model(
    Program.of(
        (Input("n", "number"), Input("unused", "other"), Input("s", "string")),
        (
            Cut("cut", "n", (0.1, 1.0, 16777216.5)),
            Match("match", "s", (("a",), ("None", "nan", "NA"))),
            Lookup("units", ("cut",), (0.0, 1.0, 2.0, 3.0, 4.0)),
            Lookup("tens", ("match",), (0.0, 10.0, 20.0, 30.0)),
            Sum("score", ("units", "tens")),
            Band("decision", "score", (15.0,)),
        ),
        (Classification("y", ("no", "yes"), "decision", Logistic("score")),),
    )
)
NUMBERS, STRINGS = [0.0, 1.0, None, 16777217.0, 1.0], ["a", None, "new", "", "NA"]
SCORES = [21, 3, 10, 4, 33]


def scores(table):
    return MODEL.score(table)["score"].tolist()


@pytest.mark.parametrize(
    "table",
    [
        {"n": NUMBERS, "s": STRINGS},
        pd.DataFrame({"s": STRINGS, "extra": 1, "n": NUMBERS}, index=[9, 3, 3, 1, 0]),
        pd.DataFrame({"n": NUMBERS, "s": STRINGS}, dtype=object),
        pd.DataFrame({"n": NUMBERS, "s": STRINGS}).convert_dtypes(),
        pd.DataFrame({"n": NUMBERS, "s": STRINGS}).astype("category"),
        pl.DataFrame({"n": NUMBERS, "s": STRINGS}),
        pl.DataFrame({"n": NUMBERS, "s": STRINGS}).cast({"n": pl.Int32, "s": pl.Categorical}),
        pa.table({"n": NUMBERS, "s": pa.chunked_array([STRINGS[:2], [], STRINGS[2:]], "string")}),
        pa.record_batch({"n": NUMBERS, "s": pa.array(STRINGS, pa.string_view())}),
        np.array([NUMBERS, [date(2020, 1, 1)] * 5, STRINGS], dtype=object).T,
        [list(row) for row in zip(NUMBERS, range(5), STRINGS, strict=True)],
    ],
)
def test_every_kind_of_table_gives_one_result(table):
    assert scores(table) == SCORES


@pytest.mark.parametrize("kind", [None, object, "category", {"n": "Float64", "s": "string"}])
def test_a_pandas_frame_of_one_row_gives_the_same_result(kind):
    table = pd.DataFrame({"s": STRINGS, "extra": 1, "n": NUMBERS})
    table = table.astype(kind) if kind else table
    assert [scores(table[row : row + 1])[0] for row in range(5)] == SCORES


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize(
    "cell", [pd.Timestamp("2020-01-01"), pd.Timestamp("2020-01-01", tz="UTC"), pd.Timedelta(1), 1j]
)
def test_what_pandas_holds_as_numbers_inside_is_no_number(cell, rows):
    with pytest.raises(InputError, match=r"column 'n', row 0: .* is not a number"):
        scores(pd.DataFrame({"n": [cell] * rows, "s": "a"}))


def test_single_rows_give_the_same_result():
    rows = [{"s": s, "n": n} for n, s in zip(NUMBERS, STRINGS, strict=True)]
    assert [MODEL.score_row(row)["score"] for row in rows] == SCORES
    assert MODEL.score_row({"n": pd.NA, "s": np.nan})["score"] == 0


def test_gaps_are_missing_but_their_names_are_levels():
    strings = pd.Series([None, np.nan, pd.NA, "None", "nan", "NA"], dtype=object)
    assert scores(pd.DataFrame({"n": np.nan, "s": strings})) == [0, 0, 0, 30, 30, 30]


@pytest.mark.parametrize(
    "column",
    [
        np.array([False, True]),
        np.array([0, 1], dtype=np.uint8),
        np.array([0, 1], dtype=">f8"),
        np.array([0, 1], dtype=np.float32),
        np.array([1, 7, 0])[::-2],
        [False, 1.0],
        [Decimal(0), Decimal("1.00")],
        pl.Series([False, True]),
    ],
)
def test_booleans_and_every_number_type_agree(column):
    assert scores({"n": column, "s": [None, None]}) == [1, 3]


def test_a_decimal_on_a_cut_lands_above_it():
    assert scores({"n": pa.array([Decimal("0.100000000000000000")]), "s": [None]}) == [2]


def test_masked_cells_are_gaps():
    assert scores({"n": np.ma.array([5.0, 5.0], mask=[0, 1]), "s": [None, None]}) == [3, 0]


def test_a_column_of_gaps_may_have_any_type():
    assert scores({"n": pa.array([None], pa.string()), "s": np.array([np.nan])}) == [0]


def test_no_rows_give_empty_columns():
    assert scores(pl.DataFrame(schema={"n": pl.Float64, "s": pl.String})) == []


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"n": [1.0]}, "column 's' is missing"),
        ({"n": ["1", "many"], "s": ["a", "a"]}, "column 'n', row 1: 'many' is not a number"),
        ({"n": [1.0, "many"], "s": ["a", "a"]}, "column 'n', row 1: 'many' is not a number"),
        ({"n": [1.0], "s": [7]}, "column 's', row 0: 7 is not a string"),
        ({"n": [date(2020, 1, 1)], "s": ["a"]}, "column 'n', row 0"),
        ({"n": [1.0, 2.0], "s": ["a"]}, "differ in length"),
        (pd.DataFrame([[1, 1, "a"]], columns=["n", "n", "s"]), "2 columns named 'n'"),
        (np.zeros((1, 2)), "needs 3 columns, not 2"),
        (np.zeros(3), "expected a table"),
    ],
)
def test_bad_tables_are_refused_by_name(table, message):
    with pytest.raises(InputError, match=message):
        MODEL.score(table)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"s": "a"}, "column 'n' is missing"),
        ({"n": "1.5", "s": "a"}, "column 'n'.*'1.5' is not a number"),
        ({"n": 1, "s": 1}, "column 's'.* 1 is not a string"),
    ],
)
def test_bad_rows_are_refused_by_name(row, message):
    with pytest.raises(InputError, match=message):
        MODEL.score_row(row)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.int16])
def test_a_matrix_of_any_layout_scores_as_its_columns_do(dtype):
    x = (10 * np.random.default_rng(0).normal(size=(1_200, 12))).astype(dtype)
    model = AdjustedProbability().fit(x[:, :6], x[:, 1] + x[:, 4] > 0).model_
    for matrix in (x[:0, :6], x[:, :6], x[::-2, ::-2], np.asfortranarray(x[:, 6:]), x[:1, 3:9]):
        columns = {f"x{position}": column.copy() for position, column in enumerate(matrix.T)}
        assert model.score(matrix)["score"].tobytes() == model.score(columns)["score"].tobytes()


@pytest.mark.parametrize("labels", [[0, 1], [2010, 2011], [("a", 1), ("a", 2)]])
def test_columns_labelled_by_numbers_or_tuples_are_matched_by_label(labels):
    table, y = mixed_table()
    frame = table.select("a", "b").to_pandas().set_axis(labels, axis=1)
    for trained in (frame, frame.iloc[:, ::-1]):
        classifier = NaiveBayesScore().fit(trained, y)
        assert (
            classifier.predict_proba(frame) == classifier.predict_proba(frame.iloc[:, ::-1])
        ).all()


def test_bytes_intervals_and_records_are_used():
    table, y = mixed_table()
    frame = pd.DataFrame(
        {"band": pd.cut(table["a"].to_numpy(), 4), "colour": table["colour"].to_list()}
    )
    texts = frame.assign(band=frame["band"].astype(str))
    as_bytes = frame.assign(colour=[c and c.encode() for c in table["colour"]])
    binary = pl.from_pandas(texts).with_columns(pl.col("colour").cast(pl.Binary))
    expected = NaiveBayesScore(selection=None).fit(texts, y).predict_proba(texts)
    for given in (frame, as_bytes, binary, texts.to_dict("records")):
        assert (
            NaiveBayesScore(selection=None).fit(given, y).predict_proba(given) == expected
        ).all()


def test_polars_widest_integers_are_numbers():
    table, y = mixed_table()
    narrow = table.select((100 * pl.col("a")).cast(pl.Int64))
    wide = narrow.cast(pl.Int128)
    assert NaiveBayesScore().fit(wide, y).model_ == NaiveBayesScore().fit(narrow, y).model_


def test_one_row_scores_as_it_does_among_many():
    table, y = mixed_table()
    numbers = table.drop("colour")
    for given in (table, table.to_pandas(), numbers.to_numpy(), numbers.to_numpy().astype("f4")):
        classifier = NaiveBayesScore(selection=None).fit(given, y)
        alone = [classifier.predict_proba(given[row : row + 1])[0] for row in range(70)]
        assert np.array(alone).tobytes() == classifier.predict_proba(given[:70]).copy().tobytes()
