"""A file that is not what the model exports fails, even where no test case can show it."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import onnx
import pytest

from scorewright import AdjustedProbability, verify
from scorewright.backends import backend_for
from scorewright.backends.provenance import VERSION
from scorewright.verifier import verify_files
from tests.cli.running import run
from tests.samples import loans
from tests.support import ROOT

OPTIONS = {"model.sql": {"keep": ["id"], "table": 'risk."a.b"'}, "model.pmml": {"version": "4.2"}}


@pytest.fixture(scope="module")
def model():
    features, outcome = loans()
    return AdjustedProbability(max_bins=4).fit(features.head(1000), outcome.head(1000)).model_


def exported(model, folder, name, change=lambda contents: contents):
    contents = backend_for(name).export(model, OPTIONS.get(name))
    (folder / name).write_bytes(change(contents))
    return folder / name


def swap(old, new):
    def change(contents):
        assert old.encode() in contents
        return contents.replace(old.encode(), new.encode(), 1)

    return change


def with_metadata(key, value):
    def change(contents):
        graph = onnx.load_from_string(contents)
        next(entry for entry in graph.metadata_props if entry.key == key).value = value
        return graph.SerializeToString()

    return change


KEPT_ID = '"source"."id"'
TAMPERINGS = {
    "a limit": ("model.sql", lambda query: query + b"LIMIT 20000\n"),
    "a replaced id": ("model.sql", swap(KEPT_ID, "0")),
    "a filtered id": ("model.sql", lambda query: query + b'WHERE "kept_id" <> 77.25\n'),
    "a band between cuts": (
        "model.sql",
        swap('WHEN "age" <', 'WHEN "age" = 3 THEN 0 WHEN "age" <'),
    ),
    "other options": ("model.sql", swap('"keep": ["id"]', '"keep": []')),
    "reversed classes": ("model.onnx", with_metadata("classes", '["good","bad"]')),
    "a wrong hash": ("model.onnx", with_metadata("model_sha256", "0" * 64)),
    "unknown options": ("model.onnx", with_metadata("export_options", '{"x": 1}')),
    "another version label": ("model.pmml", swap('version="4.2"', 'version="4.0"')),
    "a missing age": ("model.pmml", swap('<Value value="NaN"', '<Value value="99"')),
    "wrong embedded rows": ("model.pmml", swap(">good</field", ">bad</field")),
}


@pytest.mark.parametrize("name", ["model.onnx", "model.pmml", "model.sql"])
def test_an_export_names_its_origin_and_passes(model, name, tmp_path):
    path = exported(model, tmp_path, name)
    said = backend_for(name).read_provenance(path.read_bytes())
    [file] = verify_files(model, [path], engines=[]).files
    assert (said.model_sha256, said.version) == (model.sha256, VERSION)
    assert (file.fault, file.compared) == ("", "bytes and behaviour")


@pytest.mark.parametrize("tampering", TAMPERINGS)
def test_a_changed_file_fails(model, tampering, tmp_path):
    found = verify_files(model, [exported(model, tmp_path, *TAMPERINGS[tampering])], engines=[])
    assert found.files[0].fault
    assert found.disagreed


def test_line_ends_may_change(model, tmp_path):
    path = exported(model, tmp_path, "model.sql", lambda query: query.replace(b"\n", b"\r\n"))
    assert verify(model, path).passed


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda query: query, "agreed"),
        (swap(KEPT_ID, "0"), "failed"),
        (swap('WHEN "age" <', 'WHEN "age" <='), "differed"),
        (lambda query: query + b"LIMIT 3\n", "failed"),
    ],
)
def test_another_versions_file_is_compared_by_behaviour(model, change, status, tmp_path):
    older = swap(f'"{VERSION}"', '"0.1.5"')
    found = verify(model, exported(model, tmp_path, "model.sql", lambda q: change(older(q))))
    assert (found.files[0].engines[0].status, found.passed) == (status, status == "agreed")
    assert "version 0.1.5, so only its behaviour" in next(found.files[0].remarks)


def test_the_hash_covers_the_program_alone(model):
    assert replace(model, description=type(model.description)()).sha256 == model.sha256


def test_the_record_says_whether_it_passed(model, tmp_path):
    model.save(tmp_path / "model.json")
    for change, passed in [(lambda query: query, True), (TAMPERINGS["a limit"][1], False)]:
        path, out = exported(model, tmp_path, "model.sql", change), tmp_path / "found.json"
        result = run("verify", tmp_path / "model.json", path, "--out", out)
        record = json.loads(out.read_text())
        assert (result.status, record["passed"], record["version"]) == (1 - passed, passed, VERSION)
        assert ("agreed" in result.out) == passed


def test_every_process_exports_the_same_bytes():
    """The order of a set of strings differs between processes, and must not reach a file."""
    script = """
from hashlib import sha256
from scorewright.backends import BACKENDS, SQL
from scorewright_runtime import Model
from tests.verifier.typical import additive

model = Model(additive(2, strings=2))
files = [backend.export(model) for backend in BACKENDS]
files += [SQL.export(model, {"dialect": name}) for name in SQL.options[0].choices]
print(*(sha256(file).hexdigest() for file in files))
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=ROOT, env={**os.environ, "PYTHONHASHSEED": seed}
        ).split()
        for seed in "12"
    )
    assert first == second
