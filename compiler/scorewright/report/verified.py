"""A verification in a report: whether it is this model's, and what it found."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import get_args

from scorewright.api import to_onnx, to_pmml
from scorewright.backends.pmml import Form, Version
from scorewright.verifier import Verification
from scorewright_runtime import InputError, Model, ScorewrightError
from scorewright_runtime.description import Cell, Table


def require_own(model: Model, verification: Verification) -> None:
    """A verification names its files by hash, and a model always exports the same bytes."""
    if not verification.files:
        raise InputError("the verification covers no file")
    for file in verification.files:
        exports = _exports(model, Path(file.file).suffix.lower())
        if file.sha256 not in (hashlib.sha256(contents).hexdigest() for contents in exports):
            raise InputError(f"the verified {file.file} is not a file that this model exports")


def _exports(model: Model, suffix: str) -> Iterator[bytes]:
    """The model under every choice of options that can hold it, the defaults first."""
    if suffix == ".onnx":
        from scorewright.backends.onnx.signature import Layout  # onnx is slow to import

        for layout, float32 in product(get_args(Layout), (False, True)):
            with suppress(ScorewrightError):
                yield to_onnx(model, inputs=layout, float32=float32).SerializeToString()
    elif suffix == ".pmml":
        for form, version in product(get_args(Form), reversed(get_args(Version))):
            with suppress(ScorewrightError):
                yield to_pmml(model, version, form=form).encode()


def verification_tables(verification: Verification) -> Iterator[Table]:
    runs: list[tuple[Cell, ...]] = []
    remarks: list[tuple[Cell, ...]] = []
    for file in verification.files:
        for run in file.engines:
            names = file.file, f"{run.engine} {run.version}".strip()
            counts = run.edge_rows, run.data_rows, run.rows_differed
            runs.append((*names, run.status, *(counts if run.status != "not run" else [None] * 3)))
            absent = [f"cannot hold the output {name!r}" for name in run.outputs_left_out]
            remarks += [
                (*names, str(text)) for text in (run.reason, *run.differences, *absent) if text
            ]
    header = ("file", "engine", "result", "edge rows", "data rows", "rows that differed")
    yield Table("Engines", header, tuple(runs))
    yield Table("Remarks", ("file", "engine", "remark"), tuple(remarks))
    files = tuple(
        (file.file, file.sha256, file.coverage.cells.reached, file.coverage.cells.total)
        for file in verification.files
    )
    note = "Edge rows are generated from the model: they hold every cut and every level."
    yield Table("Files", ("file", "SHA-256", "table cells reached", "out of"), files, note)
