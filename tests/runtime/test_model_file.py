import json
import pickle

import jsonschema
import pytest

import scorewright
from scorewright import Scorecard
from scorewright.ir.model import file_schema
from scorewright_runtime import ModelError, load
from scorewright_runtime.files import replacing
from scorewright_runtime.ir.nodes import MAX_MODEL_BYTES
from scorewright_runtime.model import Model
from tests.runtime.fuzz import SEED_MODEL, fuzz
from tests.samples import loans, same_bits
from tests.support import ROOT

SCHEMA = json.loads((ROOT / "specs" / "model.schema.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def model():
    return Scorecard(reasons=2).fit(*loans()).model_


def test_a_saved_model_comes_back_whole(model, tmp_path):
    model.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").to_json() == model.to_json()
    for copy in (scorewright.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert copy == model
        assert copy.to_json() == model.to_json()
        assert same_bits(copy.score(loans()[0]), model.score(loans()[0]))


def test_the_published_schema_is_current_and_accepts_real_files(model):
    assert json.loads(json.dumps(file_schema())) == SCHEMA
    for written in (model, SEED_MODEL):
        jsonschema.validate(json.loads(written.to_json()), SCHEMA)


def edited(node, **changes):
    contents = json.loads(SEED_MODEL.to_json())
    next(n for n in contents["program"]["nodes"] if n["name"] == node).update(changes)
    return json.dumps(contents).encode()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "not a valid model file"),
        (b"\xff\xfe{}", "not a valid model file"),
        (b'{"format": "other", "version": 1}', "format"),
        (b'{"format": "scorewright-model", "version": 3}', "format version 3"),
        (b'{"format": "scorewright-model", "x": ' + b"[" * 100_000, "not a valid model file"),
        (edited("cut", edges=[2, 1]), "finite and rising"),
        (edited("cut", column="s"), "not a number column"),
        (edited("cut", surprise=1), "unknown field"),
        (edited("match", groups=[["a"], ["a"]]), "listed once"),
        (edited("match", groups=[["a\u0000"], ["b"]]), "cannot be a category"),
        (edited("weight", table=[0.5]), "needs a table of"),
        (edited("weight", table=[0.1] * 5), "multiples of 2\\^-32"),
        (edited("weight", table=[-0.0] * 5), "not -0.0"),
        (edited("weight", keys=["decision"]), "not an earlier code"),
        (edited("score", constant=2.0**20 - 1), "can reach 2\\^20"),
        (edited("joint", size=1), "below the size"),
        (edited("rule", rules=[[{"key": "cut", "codes": [99]}]]), "tests a code"),
        (edited("top", place=2), "no value has that place"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_refused_with_its_cause(contents, message):
    with pytest.raises(ModelError, match=message):
        Model.from_json(contents)


def test_an_oversized_file_is_refused_before_it_is_read(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(MAX_MODEL_BYTES + 1)
    with pytest.raises(ModelError, match="over the limit"):
        load(tmp_path / "huge.json")


def test_mutated_files_are_refused_or_score_correctly():
    outcomes = fuzz(3_000, seed=0)
    assert outcomes["refused"] > 1_000
    assert outcomes["valid"] > 100


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    def write_half():
        with replacing(tmp_path / "out") as draft:
            draft.write_text("half")
            raise OSError(28, "No space left on device")

    (tmp_path / "out").write_text("whole")
    with pytest.raises(OSError, match="No space"):
        write_half()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out", "whole")]
