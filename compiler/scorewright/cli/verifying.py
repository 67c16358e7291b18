"""The `verify` command, and the findings as `build` prints them too."""

from collections.abc import Sequence
from pathlib import Path

from scorewright.cli.terminal import print_table, progress, say
from scorewright.tables import FileOptions, check_output, read_scoring_table
from scorewright.verifier import Verification, verify_files
from scorewright_runtime import load
from scorewright_runtime.description import Cell, Table
from scorewright_runtime.files import write_whole

NOT_VERIFIED = 1


def verify(
    model_file: Path,
    files: Sequence[Path],
    data: Path | None,
    out: Path | None,
    reading: FileOptions,
) -> int:
    check_output(out, [model_file, *files, data])
    model = load(model_file)
    with progress() as step:
        rows = read_scoring_table(data, model.program, reading)[0] if data else None
        found = verify_files(model, files, rows, progress=step)
    if out:
        write_whole(out, found.to_json())
    print_verification(found)
    return 0 if found.passed else NOT_VERIFIED


def print_verification(found: Verification) -> None:
    runs = [(file.file, run) for file in found.files for run in file.engines]
    rows: list[tuple[Cell, ...]] = []
    for name, run in runs:
        counts = (None, None) if run.status == "not run" else (run.rows_compared, run.rows_differed)
        rows.append((name, run.title, *counts, run.status))
    edge = found.files[0].coverage
    note = (
        f"The rows include {edge.rows:,} generated edge rows, which hold every cut and level and "
        f"reach {edge.cells.reached:,} of {edge.cells.total:,} table cells"
        + (f" and {edge.rules.reached} of {edge.rules.total} rules." if edge.rules.total else ".")
    )
    header = ("file", "engine", "rows compared", "rows differed", "result")
    print_table(Table("Verification", header, tuple(rows), note))
    for name, run in runs:
        if run.reason:
            say(f"{name} in {run.engine}: {run.status}: {run.reason}")
        for difference in run.differences:
            say(f"{name} in {run.engine}: {difference}")
        if run.outputs_left_out:
            say(f"{name} in {run.engine}: cannot hold {', '.join(run.outputs_left_out)}")
    for name in found.files_not_run:
        say(f"{name} was not run in any engine, so it is not verified.")
