"""However a table is saved, both readers give the clean file's values or name the cause."""

import bz2
import csv
import gzip
import io
import lzma
import subprocess
import sys
import zipfile
from datetime import date

import duckdb
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from scorewright.io import Columns, FileOptions, TrainingFile, delimited, read_table
from scorewright_runtime.errors import InputError
from tests.io.samples import (
    NUMBER,
    program_reading,
    read_scoring_batches,
    read_training_table,
    save,
    scored,
    trained,
    workbook,
)
from tests.support import data_set_names, load_data_set

CLEAN = "age,job,y\n34.5,café,1\n,nurse,0\n27,clerk,1\n"
VALUES = {"age": [34.5, None, 27.0], "job": ["café", "nurse", "clerk"], "y": [1, 0, 1]}
COLUMNS = {"age": NUMBER, "job": VALUES["job"], "y": NUMBER}
READERS = pytest.mark.parametrize(
    "read",
    [trained, lambda path, **options: scored(path, COLUMNS, **options)],
    ids=["fit", "score"],
)

SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "blanks": CLEAN.replace(",", " "),
    "aligned": " age   job  y \n34.5  café  1 \n  NA nurse  0\n  27 clerk  1\n",
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "UTF-8 mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 big end first": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "title": "Loans, by job\n\n" + CLEAN,
    "title saved by a spreadsheet": "Loans,,\nSaved,today,\n,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "padding": CLEAN.replace(",", " , "),
    "quotes": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "blanks before quotes": CLEAN.replace(",", ", ").replace("nurse", '"nurse"'),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "row labels": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.split())),
    "target in capitals": CLEAN.replace("y", "Y"),
    **{
        f"missing {mark}": CLEAN.replace("\n,", f"\n{mark},") for mark in ("NA", "?", "NULL", "NaN")
    },
}

REFUSED = {
    "empty": ("", "is empty"),
    "short row": (CLEAN + "1,clerk", "row 5: .* has 2"),
    "long row": (CLEAN.replace("nurse", "nur,se"), "row 3: .* has 4"),
    "short and long rows": (CLEAN + "1,clerk\n1,clerk,1,1\n", "row 5: .* has 2"),
    "open quote": (CLEAN.replace(",0", ',"0'), "row 3: a quoted cell is not closed"),
    "two open quotes": (CLEAN.replace(",c", ',"c'), "row 2: a quoted cell is not closed"),
    "Windows-1252": (CLEAN.encode("cp1252"), "--encoding"),
    "UTF-16 without a mark": (CLEAN.replace("é", "e").encode("utf-16-le"), "--encoding"),
    "repeated name": ("age,job,y,age\n1,a,0,2\n", "named 'age'"),
    "no header": (CLEAN.partition("\n")[2], "has no column .*--header-row"),
    "totals": ("job,age,y\nclerk,1,0\nnurse,2,1\nTotal,3,1\n", "row 4: 'Total' sums up"),
    "names in a second row": ("who,what,class\n" + CLEAN, "give --header-row 2"),
    "names in both rows": ("who,what,y\n" + CLEAN, "--header-row 2"),
    "units in a second row": (CLEAN.replace("y\n", "y\nyears,,flag\n"), "row 2 .* second header"),
    "word among numbers": ("Title\n" + CLEAN + "\nold,clerk,0\n", "'age', row 7: 'old' is not"),
}


@READERS
@pytest.mark.parametrize("case", SAME)
def test_gives_the_clean_values(tmp_path, read, case):
    assert read(save(tmp_path, SAME[case])).to_dict(as_series=False) == VALUES


@READERS
@pytest.mark.parametrize("case", REFUSED)
def test_names_the_cause(tmp_path, read, case):
    contents, cause = REFUSED[case]
    with pytest.raises(InputError, match=f"rows.csv.*{cause}"):
        read(save(tmp_path, contents))


@READERS
@pytest.mark.parametrize(
    ("contents", "options"),
    [
        (CLEAN.encode("cp1252"), {"encoding": "windows-1252"}),
        (CLEAN.encode("utf-16-le"), {"encoding": "utf-16-le"}),
        (CLEAN.replace(",", "~"), {"separator": "~"}),
        ("who,what,class\n" + CLEAN, {"header_row": 2}),
        ("\n" * 500 + CLEAN, {"header_row": 501}),
    ],
    ids=["windows", "utf-16", "separator", "two headers", "late header"],
)
def test_options_settle_the_rest(tmp_path, read, contents, options):
    assert read(save(tmp_path, contents), **options).to_dict(as_series=False) == VALUES


@pytest.mark.parametrize(
    "options", [{"encoding": "hex"}, {"separator": ";;"}, {"decimal": ";"}, {"header_row": 9}]
)
def test_bad_options_are_named(tmp_path, options):
    with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
        trained(save(tmp_path, CLEAN), **options)


def zipped(contents, names=("loans/rows.csv", "__MACOSX/loans/._rows.csv")):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, contents)
    return packed.getvalue()


PACKERS = {
    "CSV.GZ": gzip.compress,
    "csv.bz2": bz2.compress,
    "csv.xz": lzma.compress,
    "csv.zst": lambda contents: pa.compress(contents, "zstd", asbytes=True),
    "zip": zipped,
}


@READERS
@pytest.mark.parametrize("ending", PACKERS)
def test_a_compressed_file_is_read_whole_or_refused(tmp_path, read, ending):
    packed = PACKERS[ending](CLEAN.encode())
    assert read(save(tmp_path, packed, f"a.{ending}")).to_dict(as_series=False) == VALUES
    for damaged in (packed[:-4], CLEAN):
        with pytest.raises(InputError, match="damaged or cut short"):
            read(save(tmp_path, damaged, f"b.{ending}"))


@pytest.mark.parametrize("names", [["a.csv", "b.csv"], ["a.xlsx"], []])
def test_an_archive_must_hold_one_text(tmp_path, names):
    with pytest.raises(InputError, match="unpack it"):
        trained(save(tmp_path, zipped(CLEAN, names), "rows.zip"))


@pytest.mark.parametrize("width", [3, 10, 11])
def test_without_a_header_columns_are_named_as_in_duckdb(tmp_path, width):
    path = save(tmp_path, "\n".join([",".join(map(str, range(width)))] * 2))
    table = TrainingFile(path, FileOptions(no_header=True), Columns()).whole()
    assert table.equals(duckdb.read_csv(str(path), header=False).pl())


def test_without_a_header_a_models_inputs_go_by_position(tmp_path):
    rows = [list(row) for row in zip(*VALUES.values(), strict=True)]
    for path in (save(tmp_path, CLEAN.partition("\n")[2]), workbook(tmp_path, rows=rows)):
        assert scored(path, COLUMNS, no_header=True).to_dict(as_series=False) == VALUES
        assert scored(path, {"column2": NUMBER}, no_header=True).rows() == [(1,), (0,), (1,)]
        with pytest.raises(InputError, match=r"has 3 columns; .* the model's 2 inputs"):
            scored(path, {"age": NUMBER, "y": NUMBER}, no_header=True)


@pytest.mark.parametrize("name", ["rows.parquet", "rows.xlsx", "rows.sav", "rows.xls"])
def test_a_file_of_another_format_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=name):
        trained(save(tmp_path, CLEAN, name))


def test_a_path_is_no_pattern(tmp_path):
    assert len(trained(save(tmp_path, CLEAN, "[a].csv"))) == 3
    with pytest.raises(InputError, match="does not exist"):
        trained(tmp_path / "*.csv")


@READERS
def test_parquet(tmp_path, read):
    pl.DataFrame(VALUES).write_parquet(tmp_path / "[a].parquet", row_group_size=2)
    assert read(tmp_path / "[a].parquet").to_dict(as_series=False) == VALUES


@READERS
def test_the_sheet_with_the_columns_is_read(tmp_path, read):
    rows = [
        ["Loans"],
        [],
        list(VALUES),
        [34.5, "café", 1],
        [],
        ["NA", "nurse", 0],
        ["27", "clerk", 1],
    ]
    path = workbook(tmp_path, notes=[["Read me"]], loans=rows)
    assert read(path).to_dict(as_series=False) == VALUES
    path = workbook(tmp_path, old=rows[:4], new=rows)
    with pytest.raises(InputError, match="'old', 'new'; choose one with --sheet"):
        read(path)
    assert read(path, sheet="new").to_dict(as_series=False) == VALUES


def test_cells_of_a_workbook_keep_their_meaning(tmp_path):
    rows = [
        ["x", "zip", "day", "member", "y"],
        [1.234, "01234", date(2024, 1, 31), True, 1e-20],
        ["NA", 20095, date(2024, 2, 1), False, 0.1234567890123456],
    ]
    assert trained(workbook(tmp_path, rows=rows)).rows() == [
        (1.234, "01234", "2024-01-31", True, 1e-20),
        (None, "20095", "2024-02-01", False, 0.1234567890123456),
    ]


def test_file_row_counts_titles_and_empty_rows(tmp_path):
    path = save(tmp_path, "Loans\n\n" + CLEAN.replace("0\n", "0\n\n,,\n"))
    assert [TrainingFile(path, FileOptions(), Columns()).row_in_file(row) for row in range(3)] == [
        4,
        5,
        8,
    ]


def test_a_value_is_never_taken_for_a_column_name(tmp_path):
    with pytest.raises(InputError, match="has no column 'nurse'"):
        read_training_table(save(tmp_path, CLEAN), required=["nurse"])


def test_a_column_with_values_needs_a_name(tmp_path):
    with pytest.raises(InputError, match="column 2 has a value in row 2 but no name"):
        trained(save(tmp_path, CLEAN.replace("job", "")))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    rows=st.lists(st.tuples(*[st.text('a1,"\n\r', max_size=4)] * 2), max_size=12),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block=st.sampled_from([1, 20, 1000]),
    line_end=st.sampled_from(["\r\n", "\n", "\r"]),
)
def test_any_cells_survive_any_block_size(tmp_path_factory, rows, quoting, block, line_end):
    text = io.StringIO()
    # Python quotes a line break only if it is the kind that ends the lines.
    quoting = quoting if line_end == "\r\n" else csv.QUOTE_ALL
    writer = csv.writer(text, quoting=quoting, lineterminator=line_end)
    writer.writerows([("x", "a", "b"), *((n, *cells) for n, cells in enumerate(rows))])
    path = save(tmp_path_factory.getbasetemp(), text.getvalue())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_BLOCK_BYTES", block)
        batches = list(read_scoring_batches(path, program_reading({"x": NUMBER}), keep=["a", "b"]))
    assert pl.concat(batch.kept for batch in batches).fill_null("").rows() == rows
    assert pl.concat(batch.inputs for batch in batches)["x"].to_list() == list(range(len(rows)))


@pytest.mark.parametrize("name", data_set_names())
def test_public_data_needs_no_option(name):
    data = load_data_set(name)
    table = read_training_table(data.path)
    as_text = pl.read_csv(data.path, infer_schema=False)
    for column in data.features:
        is_code = as_text[column.name].str.contains(r"^0\d+$").any()
        assert table[column.name].equals(as_text[column.name] if is_code else column)


def test_import_is_light():
    script = "import sys, scorewright.io; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pandas", "sklearn", "numba"} & set(loaded)


def test_an_error_cell_of_a_workbook_is_not_taken_for_missing(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "rows.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "y"])
        sheet.write_column(1, 1, [0, 1])
        sheet.write_formula(1, 0, "=NA()", None, "#N/A")
        sheet.write_formula(2, 0, "=1/0", None, "#DIV/0!")
    with pytest.raises(InputError, match="column 'x', row 3: '#DIV/0!' is not a number"):
        scored(tmp_path / "rows.xlsx", {"x": NUMBER})


def test_another_columns_decimal_comma_makes_a_point_a_mark_of_thousands(tmp_path):
    rows = [["x", "y"], ["27.000", "17.500,5"]]
    for path in (workbook(tmp_path, rows=rows), save(tmp_path, 'x,y\n27.000,"17.500,5"\n')):
        assert scored(path, {"x": NUMBER, "y": NUMBER}).rows() == [(27_000, 17_500.5)]
    with pytest.raises(InputError, match="--decimal"):
        scored(workbook(tmp_path, rows=rows), {"x": NUMBER})


@pytest.mark.parametrize("title", ["", "Rates, 2024\n"])
@pytest.mark.parametrize("separator", [";", "\t"])
def test_decimal_commas_in_every_cell_are_not_taken_for_separators(title, separator, tmp_path):
    text = title + "a;b;c\n0,5;1,5;2,5\n3,5;4,5;5,5\n6,5;7,5;8,5\n".replace(";", separator)
    (path := tmp_path / "a.csv").write_text(text)
    assert read_table(path).row(0, named=True) == {"a": 0.5, "b": 1.5, "c": 2.5}
