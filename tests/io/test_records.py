"""Every record gets a score, and nothing else does."""

import io

import polars as pl
import pytest

from scorewright.io import FileOptions, delimited
from scorewright.io.reading import open_source
from scorewright_runtime.errors import InputError
from tests.cli.running import run
from tests.io.samples import NUMBER, save, scored, trained, workbook
from tests.support import load_data_set

NUMBERS = {"a": NUMBER, "b": NUMBER}
MISSING = (None, None)


@pytest.fixture(params=["csv", "csv in small blocks", "xlsx"])
def saved(request, tmp_path, monkeypatch):
    """Saves lines, given with slashes between them."""
    if "small" in request.param:
        monkeypatch.setattr(delimited, "_BLOCK_BYTES", 4)
    if request.param == "xlsx":
        return lambda text: workbook(tmp_path, rows=[row.split(",") for row in text.split("/")])
    return lambda text: save(tmp_path, text.replace("/", "\n") + "\n")


@pytest.mark.parametrize(
    ("text", "records"),
    [
        ("a,b/1,2/NA,NA/3,4/NA,NA", [(1, 2), MISSING, (3, 4), MISSING]),
        ("id,a,b/7,1,2/NA,NA,NA/8,3,4", [(1, 2), MISSING, (3, 4)]),
        ("a,b/,/1,2/,/ , /3,4/,/,", [MISSING, (1, 2), MISSING, MISSING, (3, 4)]),
        ("a,b,c,d/1,2,x,0.5/,,,/3,4,x,0.7", [(1, 2), MISSING, (3, 4)]),
        ("id,a,b/7,1,2/,,/,3,4", [(1, 2), MISSING, (3, 4)]),
        ("id,a,b/7,1,2/,,/8,,/9,3,4", [(1, 2), MISSING, (3, 4)]),
        ("a,b,y/1,2,0/,,/3,4,0", [(1, 2), (3, 4)]),
    ],
    ids=["NA", "NA for an id", "empty", "no id", "id in some rows", "spacer", "labelled"],
)
def test_an_empty_row_is_a_record_if_it_can_be(saved, text, records):
    assert scored(saved(text), NUMBERS).rows() == records


def test_a_blank_line_is_no_record(tmp_path):
    path = save(tmp_path, "a,b\n\n1,\n  \n,\n,4\n,\n")
    assert scored(path, NUMBERS).rows() == [(1, None), MISSING, (None, 4)]
    source = open_source(path, FileOptions(), [])
    assert (source.whole([0]).rows.to_list(), source.skipped_rows) == ([3, 5, 6], 3)


def test_fitting_passes_over_an_empty_row(saved, tmp_path):
    records = [(1, None), (None, 0)]
    assert trained(saved("a,y/1,/,/,0")).rows() == records
    pl.DataFrame({"a": [1, None, None], "y": [None, None, 0]}).write_parquet(tmp_path / "a.pq")
    assert trained(tmp_path / "a.pq").rows() == records


def test_house_votes_has_a_score_for_the_member_who_never_voted(tmp_path):
    votes, model = load_data_set("house_votes_84"), tmp_path / "model.json"
    fit = ("fit", votes.path, "--target", votes.target, "--method", "naive-bayes", "--folds", 0)
    assert run(*fit, "--out", model).status == 0
    votes.features.write_csv(tmp_path / "votes.csv")
    scores = run("score", model, tmp_path / "votes.csv").out
    assert len(pl.read_csv(io.StringIO(scores))) == 435
    assert scores == run("score", model, votes.path).out


@pytest.mark.parametrize(
    "text",
    [
        "id,a,b/L1,1,2/L2,5,2/Total,3,2/L3,3,4",
        "id,a,b/n,1,2/n,5,2/Subtotal,3,2/s,3,4/Subtotal,3,4",
        "id,a,b/n,1,2/n,5,2/Total,6,4/s,3,4/s,1,1/Total,4,5/w,1,1",
        "id,a,b/n,1,2/n,5,2/North Total,6,4/s,3,4",
        "id,a,b,c/n,1,2,x/n,5,2,x/TOTAL:,3,2,/s,3,4,x",
        "id,c,a,b/1,x,1,2/2,x,5,2/,Total,6,4/3,x,3,4",
    ],
    ids=["among ids", "subtotal", "sums", "named", "means", "second column"],
)
def test_a_row_of_totals_is_refused(tmp_path, text):
    rows = [row.split(",") for row in text.split("/")]
    for path in (save(tmp_path, text.replace("/", "\n")), workbook(tmp_path, rows=rows)):
        with pytest.raises(InputError, match=r"row 4: .* sums up rows"):
            scored(path, NUMBERS)


@pytest.mark.parametrize(
    "text",
    [
        "loss,a,b\nPart,1,2\nPart,5,2\nTotal,9,1\nPart,3,4",
        "loss,a,b\nTotal,1,2\nPart,5,2\nTotal,9,1\nTotal,3,4",
        "firm,a,b\nAcme,1,2\nBolt,5,2\nTotal Wine,9,1\nZeta,3,4",
    ],
    ids=["rare category", "common category", "name"],
)
def test_a_record_may_be_called_total(tmp_path, text):
    assert scored(save(tmp_path, text), NUMBERS).rows() == [(1, 2), (5, 2), (9, 1), (3, 4)]
