"""Files that release 0.1.0 wrote, beside the scores and the text that it gave for them."""

import json
import re
from pathlib import Path

import pytest

from scorewright_runtime import load
from tests.cli.running import run
from tests.runtime.fuzz import SEED_MODEL
from tests.samples import LATER_LOANS

HERE = Path(__file__).parent
NAMES = ["apm", "naive_bayes", "scorecard", "resampling", "cascade", "sequence"]


@pytest.fixture(params=["as it is", "saved again"])
def opened(request, tmp_path):
    def path_of(name):
        if request.param == "as it is":
            return HERE / f"{name}.json"
        load(HERE / f"{name}.json").save(tmp_path / "model.json")
        return tmp_path / "model.json"

    return path_of


@pytest.mark.parametrize("name", NAMES)
def test_a_file_gives_the_bits_that_it_gave(name, opened):
    model = load(opened(name))
    for line in (HERE / f"{name}.scores.jsonl").read_text().splitlines():
        case = json.loads(line)
        assert repr(model.score_row(case["row"])) == repr(case["outputs"])


@pytest.mark.parametrize("name", NAMES)
def test_show_prints_every_line_that_it_printed(name, opened):
    def words(text):
        unpadded = re.sub(r"(\.\d*?)0+\b", r"\1", text)  # a column's decimals may differ
        lines = re.sub(r"(?<=\d)\.(?!\d)", "", unpadded).splitlines()
        return [line.split() for line in lines if line.strip("─")]

    assert words(run("show", opened(name)).out) == words((HERE / f"{name}.shown.txt").read_text())


def test_every_kind_of_node_opens():
    assert load(HERE / "every_node.json").program == SEED_MODEL.program


def test_its_verification_still_belongs_to_it(tmp_path):
    report = "--verification", HERE / "cascade.verification.json", "--out", tmp_path / "r.html"
    assert run("report", HERE / "cascade.json", LATER_LOANS, *report).status == 0
    assert "<b>Verified:" in (tmp_path / "r.html").read_text()
    assert "another model" in run("report", HERE / "apm.json", LATER_LOANS, *report).err


def test_its_exports_are_compared_by_behaviour():
    files = [HERE / f"cascade.{suffix}" for suffix in ("onnx", "sql")]
    result = run("verify", HERE / "cascade.json", *files, "--data", LATER_LOANS)
    assert (result.status, result.out.count("only its behaviour was compared")) == (0, 2)
