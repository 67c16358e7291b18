"""The commands that check a model: `verify`, `vectors`, `report`, `drift` and `diff`.

The last three import their work when they run, as `verify` needs no scikit-learn.
"""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from scorewright.cli.terminal import note, print_table, progress, record, say
from scorewright.importers import oracle_for
from scorewright.io import (
    FileOptions,
    ScoringFile,
    Weighting,
    check_output,
    read_as_written,
    read_cells,
    write_batches,
    write_tables,
)
from scorewright.ir.model import Model
from scorewright.table import COUNT, Cell, Table, columns
from scorewright.verifier import UserRows, Verification, verify_files
from scorewright.verifier.vectors import vectors_of, verify_results
from scorewright_runtime import InputError
from scorewright_runtime.files import write_whole

_NOT_VERIFIED = _SHIFTED = 1


def verify(
    model_file: Path,
    files: Sequence[Path],
    data: Path | None,
    results: Path | None,
    source: Path | None,
    float32: bool,
    out: Path | None,
    reading: FileOptions,
) -> int:
    if bool(files) == bool(results) or (results and (data or source)) or (files and float32):
        raise InputError(
            "give either exported files and perhaps --data, or --results and perhaps --float32"
        )
    check_output(out, [model_file, *files, data, results, source])
    model = Model.read(model_file)
    with progress() as step:
        rows = UserRows.read(model.program, data, reading) if data else None
        if results:
            found = verify_results(model, results, reading, float32=float32)
        else:
            named = read_as_written(data, reading) if data and source else None
            oracle = oracle_for(model, source, named) if source else None
            found = verify_files(model, files, rows, source=oracle, progress=step)
    if out:
        write_whole(out, found.to_json())
    print_verification(found)
    return exit_status(found, require_engines=True)


def exit_status(found: Verification, *, require_engines: bool) -> int:
    """A file that no engine ran is a failure only if engines are required."""
    has_failed = not found.passed if require_engines else found.disagreed
    return _NOT_VERIFIED if has_failed else 0


def vectors(model_file: Path, out: Path, float32: bool) -> None:
    check_output(out, [model_file])
    table = vectors_of(Model.read(model_file), float32=float32)
    write_batches([table], out)
    record(cases=len(table))
    say(f"Wrote {len(table):,} test cases to {out}")


def print_verification(found: Verification) -> None:
    record(passed=found.passed, **msgspec.to_builtins(found))
    rows: list[tuple[Cell, ...]] = []
    for file in found.files:
        for run in file.engines:
            counts = (
                (None, None) if run.status == "not run" else (run.rows_compared, run.rows_differed)
            )
            status = "altered" if file.fault and run.status == "agreed" else run.status
            rows.append((file.file, run.title, *counts, status))
    cases = found.files[0].coverage
    is_limited = any(run.budget for file in found.files for run in file.engines)
    opening = "There are" if is_limited else "The rows include"
    rules = f" and {cases.rules.reached} of {cases.rules.total} rules" if cases.rules.total else ""
    reach = (
        f"{opening} {cases.rows:,} test cases, which hold every cut and category and "
        f"reach {cases.cells.reached:,} of {cases.cells.total:,} table cells{rules}."
    )
    header = ("file", "engine", *columns(COUNT, "rows compared", "rows differed"), "result")
    print_table(Table("Verification", header, tuple(rows), reach))
    for file in found.files:
        for remark in file.remarks:
            say(remark)
    for name in found.files_not_run:
        say(f"{name} was not run in any engine, so it is not verified.")
    if found.source:
        say(str(found.source))


def report(
    model_file: Path,
    data: Path,
    out: Path,
    verification: Path | None,
    by: Sequence[str],
    cutoff: float | None,
    weighting: Weighting,
    reading: FileOptions,
) -> None:
    from scorewright.labelled import read_test_rows
    from scorewright.report import evaluate
    from scorewright.report.findings import findings_table

    check_output(out, [model_file, data, verification])
    model = Model.read(model_file)
    found = _read_verification(verification) if verification else None
    with progress() as step:
        step(f"reading {data.name}")
        rows = read_test_rows(data, model, reading, weighting)
        step("writing the report")
        groups = [read_cells(data, column, reading) for column in by]
        evaluation = evaluate(
            model,
            *rows.to_fit,
            exposure=rows.exposure,
            name=data.name,
            by=groups,
            cutoff=cutoff,
            verification=found,
        )
        evaluation.save(out)
    print_table(findings_table(evaluation.findings))
    for own in evaluation.breakdowns:
        print_table(own.table())
    for warning in evaluation.warnings:
        note(f"warning: {warning}")
    say(f"Wrote {out}, from {evaluation.basis}")


def _read_verification(path: Path) -> Verification:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Verification)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not a verification: {error}") from None


def drift(
    model_file: Path,
    data: Path,
    out: Path | None,
    fail_on: str | None,
    by: Sequence[str],
    cutoff: float | None,
    weighting: Weighting,
    reading: FileOptions,
) -> int:
    from scorewright.labelled import read_test_rows
    from scorewright.monitoring import Monitor
    from scorewright.segments import breakdown, check_cutoff

    check_cutoff(cutoff, by)
    check_output(out, [model_file, data])
    model = Model.read(model_file)
    monitor = Monitor(model)
    with progress() as step:
        step(f"reading {data.name}")
        # Shares do not depend on the scale of the weights, so a survey's need no conversion.
        for batch in ScoringFile(data, model.program, reading, weight=weighting.weight).batches():
            if batch.weights is None or batch.weights.any():
                monitor.add(batch.inputs, batch.weights)
        rows = read_test_rows(data, model, reading, weighting, needs_labels=False) if by else None
        groups = [read_cells(data, column, reading) for column in by]
    try:
        found = monitor.result()
        breakdowns = []
        if rows:
            results = rows.scored_by(model)
            breakdowns = [
                breakdown(model, results, rows.features, own, cutoff).table() for own in groups
            ]
    except InputError as error:
        raise InputError(f"{data}: {error}") from None
    if out:
        write_tables([found.details(), found.summary(), *breakdowns], out)
    print_table(replace(found.summary(), title=f"Stability of {found.rows:,} rows of {data.name}"))
    for table in breakdowns:
        print_table(table)
    if out:
        say(f"Wrote {out}")
    if fail_on and not (found.outputs or found.columns):
        raise InputError("--fail-on needs a model with training counts")
    failing = (fail_on, "major") if fail_on else ()
    shifted = [own.name for own in (*found.outputs, *found.columns) if own.shift in failing]
    if shifted:
        say(f"Failed, on a {fail_on} shift or worse in: {', '.join(shifted)}")
    return _SHIFTED if shifted else 0


def diff(
    old_file: Path,
    new_file: Path,
    data: Path | None,
    cutoff: float | None,
    out: Path | None,
    weighting: Weighting,
    reading: FileOptions,
) -> None:
    from scorewright.difference import check_comparable, difference_of

    check_output(out, [old_file, new_file, data])
    models, results = (Model.read(old_file), Model.read(new_file)), []
    if data:
        from scorewright.labelled import read_test_rows

        check_comparable(*models)
        for model in models:  # each has its own columns, and its own way to read them
            rows = read_test_rows(data, model, reading, weighting, needs_labels=False)
            results.append(rows.scored_by(model))
    elif cutoff is not None or weighting.weight or weighting.exposure:
        raise InputError("--cutoff, --weight and --exposure need --data")
    found = difference_of(*models, results, cutoff)
    if out:
        write_tables([found.changes, *(t for t in found.tables if t is not found.changes)], out)
    for table in found.tables:
        print_table(table)
    if out:
        say(f"Wrote {out}")
