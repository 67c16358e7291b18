"""Runs a trained model's exported files in every default engine."""

from scorewright import to_onnx, to_pmml, to_sql, verify
from tests.support import require


def assert_engines_agree(model, table, folder, sample=None, *, in_sql=True):
    """Fail on any differing bit. Only then skip, if an engine is absent."""
    files = {
        folder / "model.onnx": to_onnx(model).SerializeToString(),
        folder / "model.pmml": to_pmml(model).encode(),
    }
    if in_sql:
        files[folder / "model.sql"] = to_sql(model).encode()
    for path, contents in files.items():
        path.write_bytes(contents)
    found = verify(model, *files, data=table, sample=sample)
    runs = [run for file in found.files for run in file.engines]
    assert [run for run in runs if run.status in ("differed", "failed")] == []
    for run in runs:
        require(run.status == "agreed", run.reason)
        assert run.edge_rows > 0
        assert run.data_rows >= min(len(table), sample or len(table))
