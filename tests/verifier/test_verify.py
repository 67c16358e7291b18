import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from scorewright.backends.pmml import export_pmml
from scorewright.verifier import verify, verify_files
from scorewright.verifier.engines.onnx import OnnxRuntime
from scorewright_runtime import InputError, Model
from tests.support import require
from tests.verifier.typical import additive, write_onnx

MODEL = Model(additive(2, strings=1))
COLUMNS = {"s0": ["s0 level 1", None, "new", ""], "x1": [1, 2, None, 2**53 + 1], "x0": [0.1] * 4}


@dataclass(frozen=True)
class Altered(OnnxRuntime):
    """The real engine, with one thing about it changed."""

    name = "onnxruntime"
    optimised: bool = True
    slow: bool = False
    lack: str | None = None
    after: object = None

    def why_unavailable(self):
        return self.lack

    def load(self, path, program):
        run = super().load(path, program)
        return (lambda rows: self.after(rows, run(rows))) if self.after else run


@pytest.fixture
def path(tmp_path):
    return write_onnx(MODEL, tmp_path / "model.onnx")


def only_result(verification):
    ((result,),) = (file.engines for file in verification.files)
    return result


def test_default_engines_agree_and_the_record_is_repeatable(path, tmp_path):
    pmml = tmp_path / "model.pmml"
    pmml.write_text(export_pmml(MODEL), encoding="utf-8")
    lines = []
    verification = verify_files(MODEL, [path, pmml], COLUMNS, progress=lines.append)
    results = [result for file in verification.files for result in file.engines]
    require(all(result.status != "not run" for result in results), "a Java engine is absent")
    assert [(r.status, r.data_rows) for r in results] == [("agreed", 4)] * 4
    assert {result.edge_rows for result in results} == {verification.files[0].coverage.rows}
    assert verification.passed
    assert any("model.pmml in pypmml" in line for line in lines)
    assert verification.to_json() == verify_files(MODEL, [path, pmml], COLUMNS).to_json()
    assert [f["file"] for f in json.loads(verification.to_json())["files"]] == [
        path.name,
        pmml.name,
    ]


@pytest.mark.parametrize("float32", [False, True])
@pytest.mark.parametrize(
    "data",
    [
        pa.table(COLUMNS),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"s0": pl.Categorical}),
        pd.DataFrame(COLUMNS).astype({"s0": "category"}),
        np.array([[1e300, 2, "a"]] * 4, dtype=object),
    ],
    ids=["arrow", "polars", "polars categories", "pandas categories", "numpy"],
)
def test_any_table_that_the_model_scores_can_be_verified(data, float32, tmp_path):
    path = write_onnx(MODEL, tmp_path / "MODEL.ONNX", inputs="matrix", float32=float32)
    result = only_result(verify_files(MODEL, [path], data, engines=[Altered()]))
    assert (result.status, result.data_rows) == ("agreed", 4)


def test_only_slow_engines_get_a_sample(path):
    engines = [Altered(), Altered(slow=True)]
    (file,) = verify_files(MODEL, [path], COLUMNS, sample=3, engines=engines).files
    assert [result.data_rows for result in file.engines] == [4, 3]
    assert [result.edge_rows for result in file.engines] == [file.coverage.rows] * 2


def test_a_budget_limits_slow_engines_and_the_record_says_so(path, monkeypatch):
    monkeypatch.setattr(verify, "MIN_ROWS_IN_BUDGET", 1)
    engines, size = [Altered(), Altered(slow=True)], path.stat().st_size
    (file,) = verify_files(MODEL, [path], COLUMNS, budget=8 * size, engines=engines).files
    counts = [(run.edge_rows, run.data_rows, run.budget) for run in file.engines]
    assert counts == [(file.coverage.rows, 4, None), (6, 2, 8 * size)]
    *_, remark = file.remarks
    assert f", 6 of the {file.coverage.rows} test cases and 2 of your rows" in remark
    enough = (file.coverage.rows + 4) * size
    (file,) = verify_files(MODEL, [path], COLUMNS, budget=enough, engines=engines).files
    assert [run.budget for run in file.engines] == [None, None]


def test_a_users_row_is_named_by_its_number_and_not_copied(path, monkeypatch):
    def spoil(rows, outputs):
        assert rows.num_rows <= 10
        return {**outputs, "score": outputs["score"] + (rows["x0"].to_numpy() == 77)}

    monkeypatch.setattr(verify, "MAX_BATCH_ROWS", 10)
    data = {"x0": np.arange(100), "x1": np.zeros(100), "s0": ["secret"] * 100}
    verification = verify_files(MODEL, [path], data, engines=[Altered(after=spoil)])
    result = only_result(verification)
    assert (result.data_rows, result.rows_differed) == (100, 1)
    assert [(d.source, d.row, d.output) for d in result.differences] == [("data", 77, "score")]
    assert b"secret" not in verification.to_json()


def test_a_fault_in_single_rows_alone_is_found(path):
    def spoil(rows, outputs):
        return {**outputs, "score": outputs["score"] + (rows.num_rows == 1)}

    result = only_result(verify_files(MODEL, [path], engines=[Altered(after=spoil)]))
    assert result.rows_differed == verify.MAX_ROWS_ALONE
    assert [difference.alone for difference in result.differences] == [True] * 5


@pytest.mark.parametrize(
    ("spoil", "status"),
    [
        (lambda _, got: {**got, "prediction": got["prediction"].astype(float)}, "differed"),
        (lambda _, got: {**got, "score": got["score"].astype(np.float32)}, "differed"),
        (lambda _, got: {**got, "score": got["score"][:1]}, "failed"),
        (lambda _, got: {}, "failed"),
    ],
)
def test_outputs_of_another_type_or_length_do_not_pass(spoil, status, path):
    assert only_result(verify_files(MODEL, [path], engines=[Altered(after=spoil)])).status == status


@pytest.mark.parametrize("contents", [b"", b"not a graph", "another model"])
def test_a_file_that_the_engine_cannot_run_fails(contents, path):
    if isinstance(contents, bytes):
        path.write_bytes(contents)
    else:
        write_onnx(Model(additive(5)), path)
    verification = verify_files(MODEL, [path])
    assert verification.disagreed
    for result in verification.files[0].engines:
        assert (result.status, result.rows_compared) == ("failed", 0)
        assert result.reason
        assert str(path.parent) not in result.reason


def test_an_absent_engine_is_not_a_pass(path):
    absent = Altered(lack="install it")
    verification = verify_files(MODEL, [path], engines=[absent])
    assert (only_result(verification).status, only_result(verification).reason) == (
        "not run",
        "install it",
    )
    assert verification.files_not_run == ("model.onnx",)
    assert not verification.disagreed
    assert not verification.passed
    assert verify_files(MODEL, [path], engines=[absent, Altered()]).passed


def test_bad_requests_are_refused_in_one_line(path):
    with pytest.raises(InputError, match="no file"):
        verify_files(MODEL, [])
    with pytest.raises(InputError, match=r"must end in one of \.onnx, \.pmml"):
        verify_files(MODEL, [path.with_suffix(".txt")])
    with pytest.raises(InputError, match="is not a file"):
        verify_files(MODEL, [path.with_name("absent.onnx")])
    with pytest.raises(InputError, match="column 'x1' is missing"):
        verify_files(MODEL, [path], {"x0": [1.0]})
    with pytest.raises(InputError, match="0 rows or more"):
        verify_files(MODEL, [path], sample=-1)
