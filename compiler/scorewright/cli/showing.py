"""The `show` command, and the summary that `fit` and `build` print."""

from pathlib import Path

from scorewright.cli.terminal import note, print_table, say
from scorewright.ir.description import Table
from scorewright.ir.model import Model
from scorewright_runtime import InputError


def show(model_file: Path, title: str | None, out: Path | None) -> None:
    model = Model.read(model_file)
    tables = model.description.tables
    if title is not None:
        tables = tuple(table for table in tables if table.title.casefold() == title.casefold())
    if not tables and (title or out):
        titles = ", ".join(repr(table.title) for table in model.description.tables[:12])
        raise InputError(f"{model_file} has no such table; it has {titles or 'none'}")
    if out:
        from scorewright.io import check_output, write_table

        check_output(out, [model_file])
        write_table(tables[0], out)
        return
    if title is None:
        print_summary(model)
    for table in tables:
        print_table(table, exact=table.header[-1:] == ("points",))


def print_summary(model: Model) -> None:
    program, description = model.program, model.description
    targets = ", ".join(target.name for target in program.targets)
    say(
        f"A model of {targets} by method {description.method}, "
        f"from {description.total_weight:,.0f} rows, "
        f"using {len(program.used_inputs)} of {len(program.inputs)} columns"
    )
    first = program.targets[0]
    if first.positive is not None:
        say(f"The positive class is {first.classes[first.positive]!r}.")
    say()
    if description.left_out:
        print_table(
            Table("Left out", ("column", "because it"), tuple(description.left_out.items()))
        )
    if description.quality:
        rows = tuple((q.target, q.auc, q.log_loss, q.accuracy) for q in description.quality)
        title = f"Quality, from {description.quality[0].basis}"
        print_table(Table(title, ("target", "AUC", "log loss", "accuracy"), rows))
    for warning in description.warnings:
        note(f"warning: {warning}")
