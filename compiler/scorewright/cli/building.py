"""The `build` command: fit, export, verify and report."""

import shlex
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from scorewright.backends import backend_for
from scorewright.cli.fitting import Fitted, fit_and_validate, input_files
from scorewright.cli.options import DataOptions, ModelOptions
from scorewright.cli.showing import print_summary
from scorewright.cli.terminal import progress, say
from scorewright.cli.verifying import NOT_VERIFIED, print_verification, user_rows
from scorewright.io import FileOptions, check_output
from scorewright.report import Evaluation, evaluation_of
from scorewright.validation import at_base_rate, scored
from scorewright.verifier import Verification, verify_files
from scorewright_runtime import InputError
from scorewright_runtime.files import replacing

ROWS_FOR_SLOW_ENGINES = 2_000
_EXPORTS = ("model.onnx", "model.pmml")
_FILES = ("model.json", *_EXPORTS, "verification.json", "report.html")


def build(out: Path, data: DataOptions, chosen: ModelOptions, reading: FileOptions) -> int:
    if out.is_dir():
        for name in _FILES:
            check_output(out / name, input_files(data, chosen))
    elif not (nearest := next(p for p in (out, *out.absolute().parents) if p.exists())).is_dir():
        raise InputError(f"cannot write to {out}: {nearest} is not a folder")

    with progress() as step, TemporaryDirectory() as scratch:
        model, rows, *_ = fitted = fit_and_validate(data, chosen, reading, step)
        step("exporting")
        contents = {name: backend_for(name).export(model) for name in _EXPORTS}
        drafts = [Path(scratch, name) for name in _EXPORTS]
        for draft in drafts:
            draft.write_bytes(contents[draft.name])
        cells = rows.features if rows.sample_of else user_rows(data.path, model.program, reading)
        found = verify_files(model, drafts, cells, sample=ROWS_FOR_SLOW_ENGINES, progress=step)
        step("writing the report")
        contents["report.html"] = _evaluation(fitted, found, chosen.card.get("base_rate")).to_html()
    _write_together(
        out, contents | {"model.json": model.to_json(), "verification.json": found.to_json()}
    )

    print_summary(model)
    print_verification(found)
    for name in found.files_not_run:
        command = shlex.join(["scorewright", "verify", str(out / "model.json"), str(out / name)])
        say(f"Once an engine is installed, run: {command}")
    say(f"Wrote {', '.join(_FILES)} in {out}")
    return NOT_VERIFIED if found.disagreed else 0


def _evaluation(fitted: Fitted, found: Verification, base_rate: float | None) -> Evaluation:
    model, rows, results, later = fitted
    if results is None:
        basis = "the training rows (none was held out, so the model looks too good)"
        results = at_base_rate(scored(model, *rows.to_fit, basis), base_rate)
    return evaluation_of(model, results, later.features if later else None, found)


def _write_together(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Replace no file until all are written, so that a full disk leaves an earlier build whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:
        for name, data in contents.items():
            drafts.enter_context(replacing(folder / name)).write_bytes(data)
