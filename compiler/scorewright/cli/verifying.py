"""The `verify` command, and the findings as `build` prints them too."""

from collections.abc import Sequence
from pathlib import Path

from scorewright.cli.terminal import print_table, progress, say
from scorewright.io import FileOptions, ScoringFile, check_output
from scorewright.io.delimited import Delimited
from scorewright.io.typed import Parquet, ParquetFolder
from scorewright.ir.description import Cell, Table
from scorewright.verifier import DuckDbFile, UserRows, Verification, verify_files
from scorewright_runtime import Model
from scorewright_runtime.files import write_whole
from scorewright_runtime.ir.program import Program

NOT_VERIFIED = 1


def verify(
    model_file: Path,
    files: Sequence[Path],
    data: Path | None,
    out: Path | None,
    reading: FileOptions,
) -> int:
    check_output(out, [model_file, *files, data])
    model = Model.read(model_file)
    with progress() as step:
        rows = user_rows(data, model.program, reading) if data else None
        found = verify_files(model, files, rows, progress=step)
    if out:
        write_whole(out, found.to_json())
    print_verification(found)
    return 0 if found.passed else NOT_VERIFIED


def user_rows(path: Path, program: Program, reading: FileOptions) -> UserRows:
    """A file's rows as `score` reads them, as they are written, and as DuckDB would load them."""
    file = ScoringFile(path, program, reading)
    (values, cells, *_), source = file.whole(as_written=True), file.source
    rows = UserRows.of(program, values, cells)
    if isinstance(source, Delimited) and not source.is_aligned:
        options = {"sep": source.separator, "skiprows": max(source.header_row - 1, 0)}
        options["header"] = source.header_row > 0
        return rows.in_file(DuckDbFile(path, options, file.positions))
    is_parquet = isinstance(source, Parquet | ParquetFolder)
    return rows.in_file(DuckDbFile(path, None, file.positions) if is_parquet else None)


def print_verification(found: Verification) -> None:
    rows: list[tuple[Cell, ...]] = []
    for file in found.files:
        for run in file.engines:
            counts = (
                (None, None) if run.status == "not run" else (run.rows_compared, run.rows_differed)
            )
            status = "altered" if file.fault and run.status == "agreed" else run.status
            rows.append((file.file, run.title, *counts, status))
    edge = found.files[0].coverage
    note = (
        f"The rows include {edge.rows:,} generated edge rows, which hold every cut and level and "
        f"reach {edge.cells.reached:,} of {edge.cells.total:,} table cells"
        + (f" and {edge.rules.reached} of {edge.rules.total} rules." if edge.rules.total else ".")
    )
    header = ("file", "engine", "rows compared", "rows differed", "result")
    print_table(Table("Verification", header, tuple(rows), note))
    for file in found.files:
        for remark in file.remarks:
            say(remark)
    for name in found.files_not_run:
        say(f"{name} was not run in any engine, so it is not verified.")
