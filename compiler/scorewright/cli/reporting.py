"""The `report` command."""

from pathlib import Path

import msgspec

from scorewright.cli.options import Weighting
from scorewright.cli.terminal import note, progress, say
from scorewright.cli.training import read_test_rows
from scorewright.io import FileOptions, check_output
from scorewright.ir.model import Model
from scorewright.report import evaluate
from scorewright.verifier import Verification
from scorewright_runtime import InputError


def report(
    model_file: Path,
    data: Path,
    out: Path,
    verification: Path | None,
    weighting: Weighting,
    reading: FileOptions,
) -> None:
    check_output(out, [model_file, data, verification])
    model = Model.read(model_file)
    found = _read_verification(verification) if verification else None
    with progress() as step:
        step(f"reading {data.name}")
        rows = read_test_rows(data, model.program, reading, weighting)
        step("writing the report")
        evaluation = evaluate(model, *rows.to_fit, name=data.name, verification=found)
        evaluation.save(out)
    for warning in evaluation.warnings:
        note(f"warning: {warning}")
    say(f"Wrote {out}, from {evaluation.basis}")


def _read_verification(path: Path) -> Verification:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Verification)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not a verification: {error}") from None
