"""Each command's arguments and help. Its work is imported only when it runs, to start quickly."""

from pathlib import Path
from typing import Any

import click

from scorewright.backends import SUFFIXES
from scorewright.cli.options import (
    EXISTING_FILE,
    NEW_PATH,
    TABLE,
    Decorator,
    approval_option,
    by_option,
    column_options,
    config_option,
    conversion_options,
    data_options,
    export_options,
    file_options,
    grades_option,
    loss_options,
    model_options,
    weight_options,
)

_model_file = click.argument("model_file", metavar="MODEL", type=EXISTING_FILE)
_float32 = click.option("--float32", is_flag=True, help="The test cases for float32 inputs.")
_require_engines = click.option(
    "--require-engines", is_flag=True, help="Fail if some file was run in no engine."
)


def _out(explanation: str, metavar: str = "FILE", *, required: bool = False) -> Decorator:
    return click.option(
        "--out", type=NEW_PATH, metavar=metavar, required=required, help=explanation
    )


class _Reporting(click.Command):
    """A command that takes --json, which gathers what it prints through `cli.terminal`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        explanation = "Print one JSON object instead of text."
        self.params.append(click.Option(["--json", "as_json"], is_flag=True, help=explanation))

    def invoke(self, ctx: click.Context) -> Any:
        if not ctx.params.pop("as_json"):
            return super().invoke(ctx)
        from scorewright.cli.terminal import as_json, record

        with as_json():
            status = super().invoke(ctx)
            record(status=status or 0)
        return status


class _InOrder(click.Group):
    command_class = _Reporting  # a command that prints data instead is a plain `click.Command`

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        # `build --from` fits nothing, so it has options of its own.
        if args[0] == "build" and any(arg.partition("=")[0] == "--from" for arg in args):
            return "build", _build_from, args[1:]
        return super().resolve_command(ctx, args)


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
    engine disagrees, a file could not be run or a check failed, 2 bad input or usage.
    """


@scorewright.command()
@data_options
@_out("The folder to write to.", "DIR", required=True)
@_require_engines
@model_options
@file_options
def build(**given: Any) -> int:
    """Fit, export and verify: the main job.

    Writes model.json, model.onnx, model.pmml, verification.json and report.html. To start from
    another library's model instead, see `scorewright build --from FILE --help`.

    \b
    Examples:
      scorewright build loans.csv --target outcome --out out
      scorewright build loans.csv --target outcome --positive bad --points 600 --reasons 4 --out out
      scorewright build policies.csv --target claims --loss poisson --exposure years --out out
    """
    from scorewright.cli.fitting import build

    return build(**given)


@click.command(cls=_Reporting)
@click.argument("data", metavar="[DATA]", type=TABLE, required=False)
@click.option(
    "--from", "source", type=EXISTING_FILE, required=True, help="LightGBM's text, XGBoost's JSON."
)
@_out("The folder to write to.", "DIR", required=True)
@_require_engines
@conversion_options
@weight_options
@file_options
def _build_from(**given: Any) -> int:
    """Convert, export and verify another library's model, and report on DATA's labelled rows.

    \b
    Example:
      scorewright build loans.csv --from booster.txt --target default --out out
    """
    from scorewright.cli.converting import build

    return build(**given)


@scorewright.command()
@click.argument("source", metavar="FILE", type=EXISTING_FILE)
@_out("The model file to write.", required=True)
@click.option("--data", type=TABLE, help="Training rows, for drift, and for names that FILE lacks.")
@conversion_options
@file_options
def convert(**given: Any) -> None:
    """Make a model of LightGBM's text or XGBoost's JSON. Neither library is needed.

    \b
    Example:
      scorewright convert booster.txt --class good --class bad --out model.json
    """
    from scorewright.cli.converting import convert

    convert(**given)


@scorewright.command()
@data_options
@_out("The model file to write.", required=True)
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
@_out(f"Ends in {SUFFIXES}.", required=True)
@export_options
@click.option(
    "--self-test", is_flag=True, help="SQL: a query that returns the test cases it gets wrong."
)
def export(model_file: Path, out: Path, self_test: bool, **given: Any) -> None:
    """Compile a model to ONNX, PMML, SQL, Python, JavaScript, C or Java.

    \b
    Examples:
      scorewright export model.json --out model.pmml --pmml-version 4.2
      scorewright export model.json --out model.sql --dialect postgres --table applicants --keep id
      scorewright export model.json --out model.py
    """
    from scorewright.cli.models import export

    options = {name: value for name, value in given.items() if value not in (None, ())}
    export(model_file, out, options, self_test)


@scorewright.command()
@_model_file
@click.argument("files", metavar="[FILE]...", type=EXISTING_FILE, nargs=-1)
@click.option("--data", type=TABLE, help="Also compare on every row of this table.")
@click.option(
    "--results", type=TABLE, help="Instead of files: what another system made of `vectors`."
)
@click.option(
    "--from", "source", type=EXISTING_FILE, help="Also compare with the file that was converted."
)
@_float32
@_out("Save the findings as JSON.")
@file_options
def verify(**given: Any) -> int:
    """Run exported files in real engines and compare their bits with the model's.

    \b
    Examples:
      scorewright verify model.json model.onnx model.pmml --data loans.csv
      scorewright verify model.json --results results.csv
    """
    from scorewright.cli.checking import verify

    return verify(**given)


@scorewright.command()
@_model_file
@_out("CSV, Parquet or xlsx.", required=True)
@_float32
def vectors(**given: Any) -> None:
    """Write the test cases and their outputs, for another system to score.

    \b
    Example:
      scorewright vectors model.json --out vectors.csv
    """
    from scorewright.cli.checking import vectors

    vectors(**given)


@scorewright.command(cls=click.Command)
@_model_file
@click.argument("data", type=TABLE)
@_out("Instead of CSV on standard output.")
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
@_out("Save as xlsx, or the first table as CSV.")
def show(**given: Any) -> None:
    """Print a model's tables or rules.

    \b
    Examples:
      scorewright show model.json
      scorewright show model.json --out card.xlsx
    """
    from scorewright.cli.models import show

    show(**given)


@scorewright.command()
@_model_file
@click.argument("data", type=TABLE)
@_out("The HTML file to write.", required=True)
@click.option("--verification", type=EXISTING_FILE, help="A verification.json to include.")
@by_option
@approval_option
@weight_options
@file_options
def report(**given: Any) -> None:
    """Write a validator's report on labelled rows, as one HTML file.

    \b
    Examples:
      scorewright report model.json later_loans.csv --out report.html
      scorewright report model.json later_loans.csv --by opened --by sex --out report.html
    """
    from scorewright.cli.checking import report

    report(**given)


@scorewright.command()
@_model_file
@click.argument("data", type=TABLE)
@_out("Save every bin's figures as a table.")
@click.option(
    "--fail-on",
    type=click.Choice(["moderate", "major"]),
    help="Exit with status 1 on a shift of this size or more.",
)
@by_option
@approval_option
@weight_options
@file_options
def drift(**given: Any) -> int:
    """Measure how far new rows have moved from the training rows. No labels are needed.

    \b
    Examples:
      scorewright drift model.json later_loans.csv
      scorewright drift model.json later_loans.csv --by opened
    """
    from scorewright.cli.checking import drift

    return drift(**given)


@scorewright.command()
@click.argument("old_file", metavar="OLD", type=EXISTING_FILE)
@click.argument("new_file", metavar="NEW", type=EXISTING_FILE)
@click.option("--data", type=TABLE, help="Also compare their results on these rows.")
@approval_option
@_out("Save all as xlsx, or changes as CSV.")
@weight_options
@file_options
def diff(**given: Any) -> None:
    """Show what changed between two models, and for whom.

    \b
    Example:
      scorewright diff old.json new.json --data later_loans.csv --cutoff 560
    """
    from scorewright.cli.checking import diff

    diff(**given)


@scorewright.command()
@data_options
@_out("Save the table as CSV or xlsx.")
@loss_options
@file_options
def compare(**given: Any) -> None:
    """Cross-validate every method on one table, and print quality, size and speed.

    \b
    Example:
      scorewright compare loans.csv --target outcome
    """
    from scorewright.cli.fitting import compare

    compare(**given)


@scorewright.command(cls=click.Command)
@_model_file
@_out("Instead of standard output.")
def bins(**given: Any) -> None:
    """Write a model's bins as a file for --config, to edit and fit again.

    \b
    Example:
      scorewright bins model.json --out bins.toml
    """
    from scorewright.cli.models import bins

    bins(**given)


@scorewright.command()
@column_options
@config_option
@click.option(
    "--table",
    "part",
    type=click.Choice(["summary", "bins", "correlations"]),
    help="Only this table.",
)
@_out("Save that table, or the summary, as CSV or xlsx.")
@file_options
def profile(**given: Any) -> None:
    """Give each column's missing share, IV, Gini, VIF and table of WoE.

    \b
    Example:
      scorewright profile loans.csv --target outcome --positive bad
    """
    from scorewright.cli.cards import profile

    profile(**given)


@scorewright.command()
@_model_file
@click.argument("data", type=TABLE)
@_out("The new model file.", required=True)
@click.option("--slope", is_flag=True, help="Fit a slope too, and not only the intercept.")
@click.option(
    "--central-rate",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="P",
    help="Make P the rows' mean probability, and not their observed rate.",
)
@weight_options
@file_options
def calibrate(**given: Any) -> None:
    """Fit a model's probabilities to later labelled rows, keeping its bins and reasons.

    \b
    Example:
      scorewright calibrate model.json later_loans.csv --out calibrated.json
    """
    from scorewright.cli.cards import calibrate

    calibrate(**given)


@scorewright.command()
@_model_file
@grades_option(required=True)
@_out("The new model file.", required=True)
def grade(**given: Any) -> None:
    """Add rating grades from a master scale to a model, as the output `grade`.

    \b
    Example:
      scorewright grade model.json --grades A=0.03,B=0.1,C=0.25,D=1 --out graded.json
    """
    from scorewright.cli.models import grade

    grade(**given)
