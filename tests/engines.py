"""Runs a trained model's exported files in every default engine."""

from scorewright import to_onnx, to_pmml, to_sql, verify
from tests.support import require

EXPORTS = {
    "onnx": lambda model: to_onnx(model).SerializeToString(),
    "pmml": lambda model: to_pmml(model).encode(),
    "sql": lambda model: to_sql(model).encode(),
}


def assert_engines_agree(model, table, folder, sample=None, formats=tuple(EXPORTS)):
    """Fail on any differing bit. Only then skip, if an engine is absent."""
    files = [folder / f"model.{name}" for name in formats]
    for name, path in zip(formats, files, strict=True):
        path.write_bytes(EXPORTS[name](model))
    found = verify(model, *files, data=table, sample=sample)
    runs = [run for file in found.files for run in file.engines]
    assert [run for run in runs if run.status in ("differed", "failed")] == []
    for run in runs:
        require(run.status == "agreed", run.reason)
        assert run.edge_rows > 0
        assert run.data_rows >= min(len(table), sample or len(table))
