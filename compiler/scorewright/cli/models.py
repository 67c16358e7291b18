"""The commands that need only a model's file: `show`, `export`, `bins` and `grade`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import tomli_w

from scorewright.api import to_sql
from scorewright.backends import BACKENDS, PMML, SQL, backend_for
from scorewright.cards import bin_settings, with_grades
from scorewright.cli.terminal import note, print_table, say
from scorewright.ir.analysis import positive_class
from scorewright.ir.model import Model
from scorewright.ir.tables import left_out_table, master_scale_table, quality_table
from scorewright_runtime import InputError
from scorewright_runtime.files import write_whole


def show(model_file: Path, title: str | None, out: Path | None) -> None:
    model = Model.read(model_file)
    tables = model.description.tables
    if title is not None:
        tables = tuple(table for table in tables if table.title.casefold() == title.casefold())
    if not tables and (title or out):
        titles = ", ".join(repr(table.title) for table in model.description.tables[:12])
        raise InputError(f"{model_file} has no such table; it has {titles or 'none'}")
    if out:
        from scorewright.io import check_output, write_tables

        check_output(out, [model_file])
        write_tables(tables, out)
        return
    if title is None:
        print_summary(model)
    for table in tables:
        print_table(table)


def print_summary(model: Model) -> None:
    program, description = model.program, model.description
    targets = ", ".join(target.name for target in program.targets)
    origin = f"by method {description.method}, from {description.total_weight:,.0f} rows"
    if description.conversion:
        origin = f"converted from {description.conversion.source}"
    say(
        f"A model of {targets} {origin}, "
        f"using {len(program.used_inputs)} of {len(program.inputs)} columns"
    )
    if (positive := positive_class(program)) is not None:
        say(f"The positive class is {positive!r}.")
    if program.percentages:
        say(f"Fractions, where 52.4% is 0.524: {', '.join(map(repr, program.percentages))}.")
    say()
    if description.left_out:
        print_table(left_out_table(description.left_out))
    if description.quality:
        print_table(quality_table(description.quality))
    for warning in description.warnings:
        note(f"warning: {warning}")


def export(model_file: Path, out: Path, options: Mapping[str, Any], self_test: bool) -> None:
    _check_output(out, model_file)
    backend, model = backend_for(out), Model.read(model_file)
    for option in (option for other in BACKENDS for option in other.options):
        if option.name in options and option not in backend.options:
            raise InputError(f"{option.flag} does not apply to a {backend.suffix} file")
    if self_test and backend is not SQL:
        raise InputError(f"--self-test does not apply to a {backend.suffix} file")
    if backend.language == "java" and re.fullmatch("[A-Z][A-Za-z0-9_]*", out.stem):
        options = {"name": out.stem, **options}
    if self_test:
        write_whole(out, to_sql(model, **options, self_test=True).encode())
    else:
        write_whole(out, backend.export(model, options))
    if backend is PMML:
        from scorewright.backends.pmml.document import dropped_outputs

        version, form = options.get("version", ""), options.get("form", "")
        if dropped := dropped_outputs(model.program, version, form):
            what = "the points form" if form == "points" else f"PMML {version}"
            note(f"warning: {what} cannot hold these outputs: {', '.join(dropped)}")
    say(f"Wrote {out}")


def bins(model_file: Path, out: Path | None) -> None:
    text = tomli_w.dumps({"columns": bin_settings(Model.read(model_file))})
    # tomli_w gives each item of a list a line of its own.
    text = re.sub(r",\n +", ", ", re.sub(r"(?<=\[)\n +|,\n *(?=\])", "", text))
    if out is None:
        click.echo(text.encode(), nl=False)  # TOML is UTF-8, whatever the terminal is
        return
    _check_output(out, model_file)
    write_whole(out, text.encode())


def grade(model_file: Path, grades: Mapping[str, float], out: Path) -> None:
    _check_output(out, model_file)
    graded = with_grades(Model.read(model_file), grades)
    graded.save(out)
    print_table(master_scale_table(graded.description.grades, graded.description.scorecard))
    say(f"Wrote {out}. It is a new model: export and verify it again.")


def _check_output(out: Path, model_file: Path) -> None:
    from scorewright.io import check_output  # which loads polars, as printing need not

    check_output(out, [model_file])
