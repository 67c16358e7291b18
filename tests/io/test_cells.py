"""What a cell means: worked out from its column for fitting, and from the model for scoring."""

from decimal import Decimal

import polars as pl
import pytest
from msgspec.structs import replace

from scorewright.io import delimited, read_labels, typed
from scorewright_runtime.errors import InputError
from tests.io.samples import (
    NUMBER,
    program_reading,
    read_scoring_batches,
    read_training_table,
    save,
    save_column,
    scored,
    trained,
)

AWKWARD = ["a b", "x,y", '5"', "O'B", "<&>", "end\\", " start", "NA", "None", "nan"]
READERS = pytest.mark.parametrize(
    "read",
    [trained, lambda path, **options: scored(path, {"x": NUMBER, "y": NUMBER}, **options)],
    ids=["fit", "score"],
)


@READERS
@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234", "1,234.5"], [1234, 1234.5]),
        (["1,234", "1,5"], [1.234, 1.5]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["12,34,567", "1'234", "1\xa0234"], [1234567, 1234, 1234]),
        (["1.1%", "50 %"], [0.011, 0.5]),
        (["$1,200.50", "-$3", "$-3", "($4.00)", "USD 5"], [1200.5, -3, -3, -4, 5]),
        (["1 200,50 €", "-3 €"], [1200.5, -3]),
        (
            ["\u22122", "2-", "+2", " 2 ", "2E1", ".5", "-inf"],
            [-2, -2, 2, 2, 20, 0.5, -float("inf")],
        ),
        (["01.5", "002"], [1.5, 2]),
        (["TRUE", "false", " True", "1", "n/a"], [1, 0, 1, 1, None]),
    ],
)
def test_numbers_as_people_write_them(tmp_path, read, separator, cells, numbers):
    assert read(save_column(tmp_path, cells, separator))["x"].to_list() == numbers


@READERS
@pytest.mark.parametrize(("cell", "separator"), [("1,234", ","), ("1,234", ";"), ("1.234", ";")])
def test_an_ambiguous_mark_needs_the_option(tmp_path, read, cell, separator):
    path = save_column(tmp_path, ["7", cell], separator)
    with pytest.raises(InputError, match=f"'x', row 3: '{cell}' .*--decimal"):
        read(path)
    for decimal in ".,":
        assert read(path, decimal=decimal)["x"][1] == (1.234 if decimal in cell else 1234)


@READERS
def test_another_column_can_show_the_mark(tmp_path, read):
    assert read(save(tmp_path, "x;y\n1.234;0,5\n"))["x"][0] == 1234
    assert read(save(tmp_path, "x;y\n1.234;0.5\n"))["x"][0] == 1.234


@READERS
@pytest.mark.parametrize("stray", ["12 kg", "#DIV/0!", "-", "1,5", "1.2.3", "{x}"])
@pytest.mark.parametrize("levels", [2, 100])
def test_a_stray_among_numbers_is_refused(tmp_path, read, stray, levels):
    cells = [f"{n % levels}.5" for n in range(2000)] + [stray] * 3
    with pytest.raises(InputError, match=r"'x', row 2002: .* is not a number"):
        read(save_column(tmp_path, cells))


def test_one_word_that_often_stands_for_a_number_is_refused_until_the_kind_is_given(tmp_path):
    path = save_column(tmp_path, [*map(str, range(50)), *["unknown"] * 99])
    with pytest.raises(InputError, match="'unknown' is not a number"):
        trained(path)
    assert read_training_table(path, kinds={"X": "string"})["x"][49] == "49"


def test_rows_and_marks_carry_over_from_block_to_block(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1)
    assert scored(save_column(tmp_path, ["1,5", "1.234"]), {"x": NUMBER})["x"][1] == 1234
    with pytest.raises(InputError, match="row 5: 'a' is not a number"):
        scored(save(tmp_path, "x,y\n1,0\n\n2,0\na,0\n"), {"x": NUMBER})


@pytest.mark.parametrize(
    ("cells", "dtype", "values"),
    [
        (["1", "2.0", "?"], pl.Int64, [1, 2, None]),
        (["TRUE", "false", "NA"], pl.Boolean, [True, False, None]),
        (["01234", "20095"], pl.String, ["01234", "20095"]),
        (["12345678901234567", "1"], pl.String, ["12345678901234567", "1"]),
        (["NA", "DE", " "], pl.String, ["NA", "DE", None]),
        (["2", "4", "more"] * 9, pl.String, ["2", "4", "more"] * 9),
        (["yes", "YES", "yes ", "No", "no", "no"], pl.String, ["yes"] * 3 + ["no"] * 3),
        (["a", "A", "b"], pl.String, ["a", "A", "b"]),
        (["1.2.3", "1.2.4"], pl.String, ["1.2.3", "1.2.4"]),
        (["may", "jun"], pl.String, ["may", "jun"]),
    ],
)
def test_types_come_from_all_the_rows(tmp_path, cells, dtype, values):
    column = trained(save_column(tmp_path, cells))["x"]
    assert (column.dtype, column.to_list()) == (dtype, values)


def test_a_missing_value_mark_does_not_become_a_class_by_chance(tmp_path):
    path = save(tmp_path, "x,y\n1,good\n2,NA\n3,bad\n")
    with pytest.raises(InputError, match="'y', row 3: 'NA' may be a missing value"):
        trained(path)
    assert read_training_table(path, required=["y"], kinds={"y": "string"})["y"][1] == "NA"


def test_typed_names(tmp_path):
    path = save(tmp_path, "ID,Zip, Class ,a,A\n1,01,x,1,2\n")
    table = read_training_table(
        path, required=["class", "A"], ignore=["id"], kinds={"zip": "number"}
    )
    assert table.to_dicts() == [{"Zip": 1, "class": "x", "a": 1, "A": 2}]
    with pytest.raises(InputError, match="no column 'Clas'; did you mean ' Class '"):
        read_training_table(path, ignore=["Clas"])


def test_awkward_levels_match_themselves(tmp_path):
    pl.DataFrame({"x": AWKWARD, "y": 0}).write_csv(path := tmp_path / "rows.csv")
    assert trained(path)["x"].to_list() == AWKWARD
    assert scored(path, {"x": AWKWARD})["x"].to_list() == AWKWARD


def test_exact_level_first_and_then_the_only_one_like_it(tmp_path):
    path = save_column(tmp_path, ["ab", "AB", "Ab", " CAFE\u0301 ", "new", " ", "1", "1.0", "01"])
    levels = scored(path, {"x": ["ab", "AB", "café", "01"]})["x"].to_list()
    assert levels == ["ab", "AB", "Ab", "café", "new", None, "1", "1.0", "01"]


def test_a_number_column_reads_every_spelling_of_one(tmp_path):
    assert set(scored(save_column(tmp_path, ["1", "1.0", "01"]), {"x": NUMBER})["x"]) == {1.0}


def test_one_column_cannot_serve_as_two(tmp_path):
    with pytest.raises(InputError, match="no column 'X'"):
        scored(save_column(tmp_path, ["1"]), {"x": NUMBER, "X": NUMBER})


def test_the_models_kinds_rule_over_parquet_types(tmp_path):
    path = tmp_path / "rows.parquet"
    columns = {"a": [2.0], "b": [True], "c": ["1,5"], "d": [Decimal("1.234")], "e": [[1]]}
    pl.DataFrame(columns).write_parquet(path)
    kinds = {"a": ["2"], "b": ["TRUE"], "c": NUMBER, "d": NUMBER}
    assert scored(path, kinds).rows() == [("2", "TRUE", 1.5, 1.234)]
    assert scored(path, kinds, decimal=",")["d"][0] == 1.234
    with pytest.raises(InputError, match="column 'e' holds List"):
        scored(path, {"e": NUMBER})


def test_kept_columns_are_untouched(tmp_path):
    path = save(tmp_path, "id,x\n007,1.50\n 12345678901234567890 ,NA\n")
    [batch] = read_scoring_batches(path, program_reading({"x": NUMBER}), keep=["id", "x"])
    assert batch.kept.rows() == [("007", "1.50"), (" 12345678901234567890 ", "NA")]
    assert batch.inputs["x"].to_list() == [1.5, None]


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
@pytest.mark.parametrize("columns", [{"x": NUMBER, "y": ["a"]}, {}])
@pytest.mark.parametrize("rows", [0, 2])
def test_there_is_always_a_batch_of_the_files_height(tmp_path, name, columns, rows):
    table = pl.DataFrame({"x": [1, 2], "y": ["a", "b"]}).head(rows)
    (table.write_csv if name.endswith("csv") else table.write_parquet)(tmp_path / name)
    [batch] = read_scoring_batches(tmp_path / name, program_reading(columns))
    assert batch.inputs.shape == (rows, len(columns))
    assert batch.inputs.dtypes == [pl.Float64, pl.String][: len(columns)]


@pytest.mark.parametrize(
    ("cells", "classes", "labels"),
    [
        (["YES ", "no", "", "?"], ["no", "yes"], ["yes", "no", None, None]),
        (["NA", "eu"], ["EU", "NA"], ["NA", "EU"]),
        (["1.0", "0", "NA"], [0, 1], [1, 0, None]),
        (["TRUE", "0"], [False, True], [True, False]),
    ],
)
def test_labels_match_known_classes(tmp_path, cells, classes, labels):
    read = read_labels(save_column(tmp_path, cells), "X", classes)
    assert (read.to_list(), type(read[0])) == (labels, type(labels[0]))


def test_an_unknown_label_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"row 3: '0\.5' is none of the model's classes"):
        read_labels(save_column(tmp_path, ["1", "0.5"]), "x", [0, 1])


def test_rows_without_a_number_do_not_settle_a_unit(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1)
    path = save_column(tmp_path, ["NA", "0"] * 100 + ["52%"])
    assert scored(path, {"x": NUMBER})["x"][-1] == 0.52


def test_one_large_value_in_a_last_batch_is_not_taken_for_another_scale(tmp_path, monkeypatch):
    monkeypatch.setattr(typed, "_BLOCK_CELLS", 20)
    program = program_reading({"x": NUMBER})
    cut, *others = program.nodes
    inputs = (replace(program.inputs[0], unit="%"),)
    program = replace(program, inputs=inputs, nodes=(replace(cut, edges=(0.05,)), *others))
    pl.DataFrame({"x": [0.04] * 10 + [0.9]}).write_parquet(tmp_path / "rows.parquet")
    batches = read_scoring_batches(tmp_path / "rows.parquet", program)
    assert [len(batch.inputs) for batch in batches] == [10, 1]
