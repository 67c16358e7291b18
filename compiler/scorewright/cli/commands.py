"""Each command's arguments and help. Its work is imported only when it runs, to start quickly."""

from pathlib import Path
from typing import Any

import click

from scorewright.backends import SUFFIXES
from scorewright.cli.options import (
    EXISTING_FILE,
    NEW_PATH,
    TABLE,
    data_options,
    export_options,
    file_options,
    model_options,
    weight_options,
)

_model_file = click.argument("model_file", metavar="MODEL", type=EXISTING_FILE)


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="scorewright")
def scorewright() -> None:
    """Fit an interpretable model, and compile it to files that score bit for bit like it.

    \b
    Example:
      scorewright build loans.csv --target outcome --positive bad --out out

    Tables may be CSV, TSV, Parquet, xlsx, SAS, SPSS or Stata files. Exit status: 0 done, 1 an
    engine disagrees or a file could not be run, 2 bad input or usage.
    """


@scorewright.command()
@data_options
@click.option("--out", type=NEW_PATH, metavar="DIR", required=True, help="The folder to write to.")
@model_options
@file_options
def build(**given: Any) -> int:
    """Fit, export and verify: the main job.

    Writes model.json, model.onnx, model.pmml, verification.json and report.html.

    \b
    Examples:
      scorewright build loans.csv --target outcome --out out
      scorewright build loans.csv --target outcome --positive bad --points 600 --reasons 4 --out out
    """
    from scorewright.cli.fitting import build

    return build(**given)


@scorewright.command()
@data_options
@click.option(
    "--out", type=NEW_PATH, metavar="FILE", required=True, help="The model file to write."
)
@model_options
@file_options
def fit(**given: Any) -> None:
    """Fit a model and save it.

    \b
    Example:
      scorewright fit loans.csv --target outcome --method naive-bayes --out model.json
    """
    from scorewright.cli.fitting import fit

    fit(**given)


@scorewright.command()
@_model_file
@click.option("--out", type=NEW_PATH, metavar="FILE", required=True, help=f"Ends in {SUFFIXES}.")
@export_options
def export(model_file: Path, out: Path, **given: Any) -> None:
    """Compile a model to ONNX, PMML or SQL.

    \b
    Examples:
      scorewright export model.json --out model.pmml --pmml-version 4.2
      scorewright export model.json --out model.sql --dialect postgres --table applicants --keep id
    """
    from scorewright.cli.models import export

    options = {name: value for name, value in given.items() if value not in (None, ())}
    export(model_file, out, options)


@scorewright.command()
@_model_file
@click.argument("files", metavar="FILE...", type=EXISTING_FILE, nargs=-1, required=True)
@click.option("--data", type=TABLE, help="Also compare on every row of this table.")
@click.option("--out", type=NEW_PATH, metavar="FILE", help="Save the findings as JSON.")
@file_options
def verify(**given: Any) -> int:
    """Run exported files in real engines and compare their bits with the model's.

    \b
    Example:
      scorewright verify model.json model.onnx model.pmml --data loans.csv
    """
    from scorewright.cli.checking import verify

    return verify(**given)


@scorewright.command()
@_model_file
@click.argument("data", type=TABLE)
@click.option("--out", type=NEW_PATH, metavar="FILE", help="Instead of CSV on standard output.")
@click.option("--keep", metavar="COL", multiple=True, help="Pass a column through. Repeatable.")
@file_options
def score(**given: Any) -> None:
    """Score a table of any size, row for row.

    \b
    Example:
      scorewright score model.json applicants.csv --keep id --out scores.parquet
    """
    from scorewright.cli.scoring import score

    score(**given)


@scorewright.command()
@_model_file
@click.option("--table", "title", metavar="TITLE", help="Only the table with this title.")
@click.option(
    "--out", type=NEW_PATH, metavar="FILE", help="Save that table, or the first, as CSV or xlsx."
)
def show(**given: Any) -> None:
    """Print a model's tables or rules.

    \b
    Examples:
      scorewright show model.json
      scorewright show model.json --table Scorecard --out card.xlsx
    """
    from scorewright.cli.models import show

    show(**given)


@scorewright.command()
@_model_file
@click.argument("data", type=TABLE)
@click.option("--out", type=NEW_PATH, metavar="FILE", required=True, help="The HTML file to write.")
@click.option("--verification", type=EXISTING_FILE, help="A verification.json to include.")
@weight_options
@file_options
def report(**given: Any) -> None:
    """Write a validator's report on labelled rows, as one HTML file.

    \b
    Example:
      scorewright report model.json later_loans.csv --out report.html
    """
    from scorewright.cli.checking import report

    report(**given)


@scorewright.command()
@_model_file
@click.argument("data", type=TABLE)
@click.option("--out", type=NEW_PATH, metavar="FILE", help="Save every bin's figures as a table.")
@weight_options
@file_options
def drift(**given: Any) -> None:
    """Measure how far new rows have moved from the training rows. No labels are needed.

    \b
    Example:
      scorewright drift model.json later_loans.csv
    """
    from scorewright.cli.checking import drift

    drift(**given)


@scorewright.command()
@data_options
@click.option("--out", type=NEW_PATH, metavar="FILE", help="Save the table as CSV or xlsx.")
@file_options
def compare(**given: Any) -> None:
    """Cross-validate every method on one table, and print quality, size and speed.

    \b
    Example:
      scorewright compare loans.csv --target outcome
    """
    from scorewright.cli.fitting import compare

    compare(**given)


@scorewright.command()
@_model_file
@click.option("--out", type=NEW_PATH, metavar="FILE", help="Instead of standard output.")
def bins(**given: Any) -> None:
    """Write a model's bins as a file for --config, to edit and fit again.

    \b
    Example:
      scorewright bins model.json --out bins.toml
    """
    from scorewright.cli.models import bins

    bins(**given)
