import os
import signal
import stat
import subprocess
import sys
from datetime import timedelta

import polars as pl
import pytest

from scorewright.io import check_output, write_batches
from scorewright_runtime.errors import InputError
from scorewright_runtime.files import replacing
from tests.io.samples import read_training_table
from tests.support import require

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
    with pytest.raises(InputError, match="part of the input"):
        check_output(tmp_path / "out.parquet", [tmp_path])


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_bytes_and_durations_are_spelled_out(tmp_path, name):
    table = pl.DataFrame({"key": [b"id\xff\0", None], "took": [None, timedelta(1, 90)]})
    write_batches([table], tmp_path / name)
    assert read_training_table(tmp_path / name).rows() == [
        (r"id\xff\x00", None),
        (None, "P1DT1M30S"),
    ]


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444, 0o666], ids=oct)
def test_an_output_keeps_its_mode_and_is_private_until_then(tmp_path, mode):
    require(os.name == "posix", "needs file modes")
    path = tmp_path / "out.csv"
    path.touch()
    path.chmod(mode)
    with replacing(path) as draft:
        draft.write_text("new")
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()) == (mode, "new")


def command_that_writes(tmp_path, name, before="pass", between="pass"):
    """Run a command that writes two batches, with a statement before them and one between."""
    script = f"""
import os, resource, signal, polars as pl
from scorewright.cli import main, scorewright
from scorewright.io import write_batches

def batches():
    yield pl.DataFrame({{"a": range(5000)}})
    {between}
    yield pl.DataFrame({{"a": range(5000)}})

{before}
scorewright.command("write")(lambda: write_batches(batches(), {name!r}))
main(["write"])
"""
    require(os.name == "posix", "needs signals and limits")
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", script]
    ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    return ended.returncode, ended.stderr, [path.name for path in tmp_path.iterdir()]


@pytest.mark.parametrize(("name", "ending"), [("out.csv", "SIGHUP"), ("out.xlsx", "SIGTERM")])
def test_a_terminated_command_leaves_nothing(tmp_path, name, ending):
    heeded = f"signal.signal(signal.{ending}, signal.SIG_DFL)"  # as it is not under nohup
    ended = command_that_writes(tmp_path, name, heeded, f"os.kill(os.getpid(), signal.{ending})")
    assert ended == (128 + signal.Signals[ending], "", [])


def test_a_command_under_nohup_goes_on(tmp_path):
    ignore, send = "signal.signal(signal.SIGHUP, signal.SIG_IGN)", "signal.raise_signal(1)"
    assert command_that_writes(tmp_path, "out.csv", ignore, send) == (0, "", ["out.csv"])


@pytest.mark.parametrize(
    ("name", "room"),
    [("out.parquet", 1000), ("out.xlsx", 1000), ("out.xlsx", 445_000)],
    ids=["parquet", "xlsx rows", "xlsx on closing"],
)
def test_a_full_disk_is_one_line(tmp_path, name, room):
    limit = f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    assert command_that_writes(tmp_path, name, limit) == (2, f"error: {name}: File too large\n", [])


def test_a_lack_of_memory_is_one_line(tmp_path):
    status, message, files = command_that_writes(tmp_path, "out.csv", between="bytes(2**60)")
    assert (status, message.count("\n"), files) == (2, 1, [])
    assert message.startswith("error: out of memory")
