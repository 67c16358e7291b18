"""The commands that start from another library's model file: `convert` and `build --from`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scorewright.cli.models import print_summary
from scorewright.cli.terminal import print_table, progress, say
from scorewright.converting import converted_with_card
from scorewright.importers import Naming
from scorewright.io import FileOptions, Weighting, check_output, read_as_written
from scorewright.ir.tables import quality_table
from scorewright_runtime import InputError


def convert(
    source: Path,
    out: Path,
    data: Path | None,
    naming: Mapping[str, Any],
    card: Mapping[str, Any],
    reading: FileOptions,
) -> None:
    check_output(out, [source, data])
    rows = read_as_written(data, reading) if data else None
    model = converted_with_card(source, rows, Naming(**naming), card).model
    model.save(out)
    print_summary(model)
    # A column may have given its own table that title, but those come first.
    print_table([own for own in model.description.tables if own.title == "Conversion"][-1])
    say(f"Wrote {out}")


def build(
    source: Path,
    out: Path,
    data: Path | None,
    require_engines: bool,
    naming: Mapping[str, Any],
    card: Mapping[str, Any],
    weighting: Weighting,
    reading: FileOptions,
) -> int:
    from scorewright.building import FILES, build_from
    from scorewright.cli.checking import exit_status, print_verification
    from scorewright.report.findings import findings_table

    if data and "target" not in naming:
        raise InputError(f"a report on {data} needs --target")
    with progress() as step:
        model, found, evaluation = build_from(
            out, source, data, Naming(**naming), card, weighting, reading, step
        )
    print_summary(model)
    if evaluation:
        print_table(quality_table(evaluation.quality))
        print_table(findings_table(evaluation.findings))
    print_verification(found)
    say(f"Wrote {', '.join(FILES if evaluation else FILES[:-1])} in {out}")
    if not evaluation:
        say("For a report too, give a table of labelled rows and --target.")
    return exit_status(found, require_engines=require_engines)
