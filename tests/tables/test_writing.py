import polars as pl
import pytest

from scorewright.tables import check_output, write_batches
from scorewright_runtime.errors import InputError
from tests.tables.samples import read_training_table

NAMES = ["out.csv", "out.tsv", "out.csv.gz", "out.tsv.gz", "out.parquet", "OUT.XLSX"]
TABLE = pl.DataFrame(
    {
        "id": ["007", "=1+1", 'a,"b"\tc', None],
        "value": [0.1 + 0.2, 5e-324, 1 - 2**-53, -1.7976931348623157e308],
        "count": [1, None, 3, 4],
        "flag": [True, False, None, True],
    }
)


@pytest.mark.parametrize("name", NAMES)
def test_rows_read_back_exactly_and_bytes_repeat(tmp_path, name):
    path = tmp_path / name
    write_batches([TABLE[:0], TABLE[:1], TABLE[1:]], path)
    assert read_training_table(path).equals(TABLE)
    first = path.read_bytes()
    write_batches([TABLE[:0], TABLE[:1], TABLE[1:]], path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("name", NAMES)
def test_a_failure_leaves_the_earlier_output(tmp_path, name):
    def failing():
        yield TABLE
        raise InputError("a bad row")

    path = tmp_path / name
    path.write_text("earlier")
    with pytest.raises(InputError, match="a bad row"):
        write_batches(failing(), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")


def test_standard_output(capsysbinary):
    write_batches([pl.DataFrame({"a": ["é"]})] * 2, None)
    assert capsysbinary.readouterr().out == "a\né\né\n".encode()


@pytest.mark.parametrize(
    ("name", "cell", "cause"),
    [
        ("out.json", 1, "must end in"),
        ("out.xlsx", "a" * 40_000, "row 2 does not fit"),
        ("out.csv", [1], "write .parquet"),
    ],
    ids=["ending", "long text", "list"],
)
def test_what_cannot_be_written_is_refused(tmp_path, name, cell, cause):
    with pytest.raises(InputError, match=cause):
        write_batches([pl.DataFrame({"a": [cell]})], tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_check_output(tmp_path):
    given = tmp_path / "in.csv"
    given.touch()
    (tmp_path / "soft.csv").symlink_to(given)
    (tmp_path / "hard.csv").hardlink_to(given)
    check_output(tmp_path / "out.csv", [given])
    refused = {"in.csv": "input", "soft.csv": "input", "hard.csv": "input", ".": "is a folder"}
    for name, cause in (refused | {"absent/out.csv": "no folder"}).items():
        with pytest.raises(InputError, match=cause):
            check_output(tmp_path / name, [given])
