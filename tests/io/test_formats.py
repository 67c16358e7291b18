"""What is particular to workbooks, Parquet, and the files of SAS, SPSS and Stata."""

import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter

from scorewright_runtime.errors import InputError
from tests.cli.running import run
from tests.io.samples import (
    NUMBER,
    program_reading,
    read_scoring_batches,
    read_training_table,
    scored,
    trained,
)
from tests.samples import LOANS
from tests.support import shared_path

DAY = date(2015, 12, 1)
TABLE = pl.DataFrame({"x": [1.5, None], "job": [None, "café"], "day": [DAY, None], "y": [0, 1]})


def kept(path, name):
    batches = read_scoring_batches(path, program_reading({"x": NUMBER}), keep=[name])
    return pl.concat(batch.kept for batch in batches)[name].to_list()


@pytest.fixture
def book(tmp_path):
    """An open workbook whose first sheet has the columns x and y, and two values of y."""
    book = xlsxwriter.Workbook(tmp_path / "rows.xlsx")
    sheet = book.add_worksheet()
    sheet.write_row("A1", ["x", "y"])
    sheet.write_column("B2", [0, 1])
    return book


@pytest.mark.parametrize("stored", ["", 0], ids=["nothing", "XlsxWriter's zero"])
def test_a_formula_that_was_never_calculated_is_refused(book, stored):
    book.worksheets()[0].write_formula("A3", "=B3+1", None, stored)
    book.close()
    with pytest.raises(InputError, match="column 'x', row 3: a formula was never calculated"):
        scored(book.filename, {"x": NUMBER})
    assert scored(book.filename, {"y": NUMBER}).rows() == [(0,), (1,)]


def test_a_calculated_formula_gives_its_result(book):
    book.worksheets()[0].write_formula("A2", "=2*B2", None, 0)
    book.worksheets()[0].write_formula("A3", "=2*B3", None, 2)
    book.close()
    assert scored(book.filename, {"x": NUMBER}).rows() == [(0,), (2,)]


@pytest.mark.parametrize("shown", [14, 17, 22, "mmm-yyyy", "yyyymmdd", "[$-409]d mmmm yy;@"])
def test_a_date_cell_is_no_amount(book, shown):
    book.worksheets()[0].write_column(
        "A2", [42339, 42339.5], book.add_format({"num_format": shown})
    )
    book.close()
    assert trained(book.filename)["x"].to_list() == ["2015-12-01", "2015-12-01 12:00:00"]


def test_a_far_cell_takes_no_memory(book):
    # The rectangle up to this cell would take 550 GB.
    notes = book.add_worksheet("notes")
    notes.write("A1", "Read me")
    notes.write("XFD1048576", "stray")
    book.close()
    assert trained(book.filename)["y"].to_list() == [0, 1]
    with pytest.raises(InputError, match="stray cells reach as far as XFD1048576"):
        trained(book.filename, sheet="notes")


NOON, KEY = datetime(2015, 12, 1, 12, tzinfo=UTC), UUID(int=2**100)


@pytest.mark.parametrize(
    ("cell", "kind", "read"),
    [
        (NOON, pa.timestamp("us", "+05:30"), NOON),
        (Decimal("0.10"), pa.decimal256(20, 2), Decimal("0.10")),
        (Decimal("0.1"), pa.decimal256(76, 38), 0.1),
        (Decimal(10**30 + 1), pa.decimal256(50, 0), Decimal(10**30 + 1)),
        ([{"a": Decimal(1)}], pa.list_(pa.struct({"a": pa.decimal256(9, 0)})), [{"a": Decimal(1)}]),
        (KEY.bytes, pa.uuid(), str(KEY)),
        ("{}", pa.json_(), "{}"),
    ],
    ids=["offset", "decimal", "long decimal", "long id", "nested", "uuid", "json"],
)
def test_parquet_types_that_polars_lacks(tmp_path, cell, kind, read):
    pq.write_table(pa.table({"x": [1, 2], "y": pa.array([cell, None], kind)}), tmp_path / "a.pq")
    assert kept(tmp_path / "a.pq", "y") == trained(tmp_path / "a.pq")["y"].to_list() == [read, None]


def test_integers_of_128_bits(tmp_path):
    pl.DataFrame({"x": pl.Series([-2, 2**100], dtype=pl.Int128)}).write_parquet(tmp_path / "a.pq")
    assert scored(tmp_path / "a.pq", {"x": NUMBER}).rows() == [(-2,), (2.0**100,)]
    assert kept(tmp_path / "a.pq", "x") == [-2, 2**100]


def test_a_folder_of_parts_with_partitions(tmp_path):
    table = pa.table({"x": [1.5, 2.5, 3.5], "y": [0, 1, 1], "zip": ["01234", "20095", None]})
    pq.write_to_dataset(table, tmp_path, ["y", "zip"])
    (tmp_path / "_SUCCESS").touch()
    assert trained(tmp_path).equals(pl.DataFrame(table))
    pq.write_table(pa.table({"z": [1]}), tmp_path / "y=1" / "other.parquet")
    with pytest.raises(InputError, match=r"only one of .* has the column 'x'"):
        trained(tmp_path)


def test_partition_columns_that_the_parts_hold_too(tmp_path):
    table = pl.DataFrame({"job": ["a b", "c"], "y": [0, 1]})
    table.write_parquet(tmp_path, partition_by="job")
    assert trained(tmp_path).equals(table)


def test_a_folder_of_anything_else_is_refused(tmp_path):
    with pytest.raises(InputError, match="without Parquet files"):
        trained(tmp_path)
    TABLE.write_csv(tmp_path / "part.csv")
    with pytest.raises(InputError, match="cannot be read as a folder of Parquet files"):
        trained(tmp_path)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta table"):
        trained(tmp_path)


def test_commands_take_a_folder_or_a_file_without_a_header(tmp_path):
    loans, parts, model = pl.read_csv(LOANS).head(600), tmp_path / "parts", tmp_path / "model.json"
    parts.mkdir()
    for number, part in enumerate(loans.iter_slices(250)):
        part.write_parquet(parts / f"part-{number}.parquet")
    loans.drop("outcome").write_csv(tmp_path / "bare.csv", include_header=False)
    fit = ("fit", parts, "--target", "outcome", "--method", "naive-bayes", "--validation", parts)
    assert run(*fit, "--out", model).status == 0
    scores = run("score", model, parts).out
    assert scores.count("\n") == 601
    assert run("score", model, tmp_path / "bare.csv", "--no-header").out == scores


@pytest.mark.parametrize(("suffix", "writer"), [("sav", "sav"), ("dta", "dta"), ("xpt", "xport")])
def test_statistical_files(tmp_path, suffix, writer):
    path = tmp_path / f"rows.{suffix}"
    getattr(pyreadstat, f"write_{writer}")(TABLE, path)
    table = trained(path)
    assert (table.schema, table.rows()) == (TABLE.schema, TABLE.rows())
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=r"cut short|cannot be read"):
        trained(path)


@pytest.mark.parametrize(
    ("suffix", "writer", "shown", "stored"),
    [
        ("xpt", "xport", "MONYY7.", 20423),
        ("xpt", "xport", "YYMMN6.", 20423),
        ("sav", "sav", "MOYR8", 13_668_307_200),
        ("dta", "dta", "%tdnn/dd/CCYY", 20423),
        ("dta", "dta", "%tm", 671),
    ],
)
def test_dates_in_any_display_format(tmp_path, suffix, writer, shown, stored):
    path, table = tmp_path / f"rows.{suffix}", pd.DataFrame({"y": [float(stored)]})
    getattr(pyreadstat, f"write_{writer}")(table, path, variable_format={"y": shown})
    assert trained(path).rows() == [(DAY,)]


def test_a_sas_table_gives_the_values_of_its_csv():
    sas, csv = (
        read_training_table(shared_path("data", f"hmeq.{e}")) for e in ("sas7bdat", "csv.gz")
    )
    assert sas.schema == csv.schema
    exact = ~pl.selectors.float()  # the CSV has its fractions rounded, and its rows shuffled
    assert sas.select(exact).sort(pl.all()).equals(csv.select(exact).sort(pl.all()))
    assert sas.null_count().equals(csv.null_count())


def test_without_the_extra_the_error_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    (tmp_path / "rows.dta").touch()
    with pytest.raises(InputError, match=r"pip install 'scorewright\[stat\]'"):
        trained(tmp_path / "rows.dta")


def test_files_that_duckdb_cannot_load_are_verified_by_their_cells(tmp_path):
    loans = pl.read_csv(LOANS).drop_nulls().head(400)
    model, query = tmp_path / "model.json", tmp_path / "model.sql"
    pyreadstat.write_dta(loans, tmp_path / "rows.dta")
    (tmp_path / "rows.txt").write_text(loans.write_csv().replace(" ", "_").replace(",", "  "))
    fit = ("fit", tmp_path / "rows.dta", "--target", "outcome", "--method", "naive-bayes")
    assert run(*fit, "--out", model).status == run("export", model, "--out", query).status == 0
    for name in ("rows.dta", "rows.txt"):
        assert run("verify", model, query, "--data", tmp_path / name).status == 0
