"""Export and verification for Python callers, who may hold an estimator or a model."""

import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias

from scorewright.ir.model import model_of
from scorewright_runtime import InputError

if TYPE_CHECKING:
    import onnx

    from scorewright.backends.onnx.signature import Layout
    from scorewright.backends.pmml import Form
    from scorewright.backends.pmml.document import Version
    from scorewright.backends.sql.dialects import Dialect
    from scorewright.verifier import Verification

_File: TypeAlias = str | os.PathLike[str]

# Each back end is imported when it is used, as its libraries take long to load.


def to_onnx(
    model: Any, *, inputs: "Layout" = "columns", float32: bool = False
) -> "onnx.ModelProto":
    """Compile to ONNX, with an input for each column or, with `inputs="matrix"`, one for all."""
    from scorewright.backends.onnx import export_onnx

    return export_onnx(model_of(model), inputs=inputs, float32=float32)


def to_pmml(model: Any, version: "Version" = "4.4", *, form: "Form" = "auto") -> str:
    """Compile to PMML. Save the text as UTF-8."""
    from scorewright.backends.pmml import export_pmml

    return export_pmml(model_of(model), version=version, form=form)


def to_sql(
    model: Any, dialect: "Dialect" = "duckdb", table: str = "rows", *, keep: Sequence[str] = ()
) -> str:
    """Compile to one SELECT over `table`, which passes the `keep` columns through."""
    from scorewright.backends.sql import export_sql

    return export_sql(model_of(model), dialect=dialect, table=table, keep=keep)


def verify(
    model: Any, *files: _File | Sequence[_File], data: Any = None, sample: int | None = None
) -> "Verification":
    """Run exported files in every installed engine, and compare their bits with the model's.

    Without `files`, the model's default ONNX and PMML are run. The rows are generated edge rows
    and those of `data`, of which slow engines get at most `sample`. The result's `passed` is
    true only if every file was run and no bit differed.
    """
    from scorewright.verifier import verify_files

    paths: list[Any] = []
    for file in files:
        paths += file if isinstance(file, list | tuple) else [file]
    if others := [file for file in paths if not isinstance(file, str | os.PathLike)]:
        given = type(others[0]).__name__
        raise InputError(f"expected a file's path, not a {given}; rows are given as data=")
    if files:
        return verify_files(model_of(model), paths, data, sample=sample)
    with TemporaryDirectory() as folder:
        onnx_file, pmml_file = Path(folder, "model.onnx"), Path(folder, "model.pmml")
        onnx_file.write_bytes(to_onnx(model).SerializeToString())
        pmml_file.write_bytes(to_pmml(model).encode())
        return verify(model, onnx_file, pmml_file, data=data, sample=sample)
