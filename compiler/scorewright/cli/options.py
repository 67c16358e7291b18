"""The options that several commands share."""

import os
import tomllib
from collections.abc import Callable, Iterable, Sequence
from functools import partial, wraps
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeAlias

import click

from scorewright.backends import BACKENDS
from scorewright.trainers import ESTIMATOR_NAMES, LOSSES

Command: TypeAlias = Callable[..., Any]
Decorator: TypeAlias = Callable[[Command], Command]

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
TABLE = click.Path(exists=True, path_type=Path)  # a file, or a folder of Parquet files
NEW_PATH = click.Path(path_type=Path)


def _gathered(
    name: str, gather: Callable[..., Any], keys: Iterable[str], *options: Decorator
) -> Decorator:
    """Add options. The values under `keys` reach the command as the one argument `name`."""
    keys = list(keys)

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_argument(**given: Any) -> Any:
            gathered = gather(**{key: given.pop(key) for key in keys})
            return command(**given, **{name: gathered})

        decorated: Command = with_argument
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


def export_options(command: Command) -> Command:
    """Add every back end's options. One that is not given is None or empty."""
    for option in reversed(dict.fromkeys(o for backend in BACKENDS for o in backend.options)):
        titles = ", ".join(backend.title for backend in BACKENDS if option in backend.options)
        default = f" [{option.default}]" if option.default else ""
        command = click.option(
            option.flag,
            option.name,
            type=click.Choice(option.choices) if option.choices else None,
            metavar=option.metavar,
            is_flag=option.default is False,
            multiple=option.default == (),
            default=None,
            help=f"{titles}: {option.help}{default}.",
        )(command)
    return command


def _instance_of(name: str) -> Callable[..., Any]:
    """A class that is imported only when a command runs."""
    return lambda **given: resolve_name(name)(**given)


def _parse_kinds(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for assignment in given:
        name, _equals, kind = assignment.rpartition("=")
        if not name or kind not in ("number", "string"):
            raise click.UsageError(f"--kind takes COL=number or COL=string, not {assignment!r}")
        kinds[name] = kind
    return kinds


def _parse_setting(assignment: str) -> tuple[str, Any]:
    """Read NAME=VALUE, where the value is TOML or a bare word.

    >>> [_parse_setting(text)[1] for text in ("a=10", "a=False", "a=none", "a=cv", "a=['x']")]
    [10, False, None, 'cv', ['x']]
    """
    name, equals, text = assignment.partition("=")
    if not equals:
        raise click.UsageError(f"--set takes NAME=VALUE, not {assignment!r}")
    name, words = name.strip().replace("-", "_"), {"none": None, "true": True, "false": False}
    try:
        return name, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return name, words.get(text.lower(), text)


def _parse_grades(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    """A master scale: NAME=P,NAME=P, or a table of names and probabilities."""
    if text is None:
        return None
    pairs: list[Sequence[Any]] = [part.split("=") for part in text.split(",")]
    if "=" not in text or os.path.exists(text):  # noqa: PTH110 (Path raises on a long text)
        from scorewright.io import read_named_numbers

        pairs = list(read_named_numbers(text).rows())
    try:
        grades = {str(name).strip(): float(high) for name, high in pairs}
    except (TypeError, ValueError):
        raise click.UsageError(
            "--grades takes NAME=P,NAME=P,... or a table of two columns: the grade, "
            "and the probability at which it ends"
        ) from None
    if len(grades) < len(pairs):
        raise click.UsageError("--grades names a grade twice")
    return grades


def grades_option(*, required: bool = False) -> Decorator:
    return click.option(
        "--grades",
        metavar="SCALE",
        callback=_parse_grades,
        required=required,
        help="Each grade's upper probability, as A=0.01,B=0.05,C=1 or a table of two columns.",
    )


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


file_options = _gathered(
    "reading",
    _instance_of("scorewright.io:FileOptions"),
    ("separator", "decimal", "encoding", "sheet", "header_row", "no_header"),
    click.option("--separator", metavar="CHAR", help="What stands between the cells of a CSV."),
    click.option("--decimal", metavar="CHAR", help="The decimal mark: '.' or ','."),
    click.option("--encoding", metavar="NAME", help="The text encoding, such as cp1252."),
    click.option("--sheet", metavar="NAME", help="The sheet of an xlsx file."),
    click.option("--header-row", type=int, metavar="N", help="The row that names the columns."),
    click.option("--no-header", is_flag=True, help="No row does: they are column0, column1, ..."),
)

weight_options = _gathered(
    "weighting",
    _instance_of("scorewright.io:Weighting"),
    ("weight", "survey", "exposure"),
    click.option("--weight", metavar="COL", help="A column of weights: 3 counts as three rows."),
    click.option("--survey", is_flag=True, help="The weights are a survey's, not frequencies."),
    click.option("--exposure", metavar="COL", help="What an amount is the total over, as years."),
)

config_option = click.option(
    "--config", type=EXISTING_FILE, help="A TOML file of settings for columns."
)
by_option = click.option(
    "--by",
    metavar="COL",
    multiple=True,
    help="Also measure each group of this column, or each month of its dates. Repeatable.",
)
approval_option = click.option(
    "--cutoff",
    "--cutoff-points",
    "cutoff",
    type=float,
    metavar="N",
    help="Approve by these points, or by this probability [the model's own prediction].",
)

_COLUMN_KEYS = "table", "targets", "positive", "ignore", "kinds", "weighting"
_COLUMN_OPTIONS = (
    click.argument("table", metavar="DATA", type=TABLE),
    click.option(
        "--target",
        "targets",
        metavar="COL",
        multiple=True,
        required=True,
        help="The column to predict. For a sequence, once for each position, in order.",
    ),
    click.option("--positive", metavar="VALUE", help="The event, or bad class, of two."),
    click.option("--ignore", metavar="COL", multiple=True, help="Leave a column out. Repeatable."),
    click.option(
        "--kind",
        "kinds",
        metavar="COL=KIND",
        callback=_parse_kinds,
        multiple=True,
        help="Read a column as 'number' or 'string'. Repeatable.",
    ),
    weight_options,
)

column_options = _gathered(
    "data",
    partial(_instance_of("scorewright.labelled:DataOptions"), group=None, folds=0, seed=0),
    _COLUMN_KEYS,
    *_COLUMN_OPTIONS,
)

data_options = _gathered(
    "data",
    _instance_of("scorewright.labelled:DataOptions"),
    (*_COLUMN_KEYS, "group", "folds", "seed", "date", "validate_from"),
    *_COLUMN_OPTIONS,
    click.option("--group", metavar="COL", help="Keep rows with one value of COL in one fold."),
    click.option(
        "--folds",
        type=click.IntRange(0, 100),
        default=5,
        metavar="N",
        show_default=True,
        help="Folds for measuring quality; 0 measures none.",
    ),
    click.option(
        "--seed",
        type=click.IntRange(0, 2**31),
        default=0,
        metavar="N",
        show_default=True,
        help="Seeds every shuffle.",
    ),
    click.option("--date", metavar="COL", help="Hold the latest rows out, by this column's dates."),
    click.option("--validate-from", metavar="DATE", help="The first of those dates [last fifth]."),
)

_card_options = _gathered(
    "card",
    _given,
    (
        "points",
        "odds",
        "pdo",
        "whole_points",
        "higher_points",
        "reasons",
        "baseline",
        "contributions",
        "cutoff",
        "cutoff_points",
        "grades",
        "base_rate",
    ),
    click.option(
        "--points", type=float, metavar="N", help="Make a scorecard with this base score."
    ),
    click.option("--odds", type=float, metavar="N", help="Good to bad at the base score [50]."),
    click.option("--pdo", type=float, metavar="N", help="Points to double the odds [20]."),
    click.option(
        "--whole-points/--fine-points",
        default=None,
        help="Round entries to whole points [if --pdo is 10 or more].",
    ),
    click.option(
        "--higher-points",
        type=click.Choice(["safer", "likelier"]),
        help="Who gets more points; likelier suits marketing [safer].",
    ),
    click.option("--reasons", type=int, metavar="N", help="Give N reason codes for each row."),
    click.option(
        "--baseline",
        type=click.Choice(["mean", "cutoff", "best"]),
        help="What a reason's loss is counted from [mean].",
    ),
    click.option("--contributions", is_flag=True, default=None, help="Give each column's part."),
    click.option(
        "--cutoff",
        type=float,
        metavar="P",
        help="Predict the event beyond P [0.5; for a cascade, less if it is rare].",
    ),
    click.option("--cutoff-points", type=float, metavar="N", help="The least points that pass."),
    grades_option(),
    click.option(
        "--base-rate", type=float, metavar="P", help="The event's true share of all rows."
    ),
)

_LOSS_OPTIONS = (
    click.option("--loss", type=click.Choice(LOSSES), help="Fit an amount by this loss."),
    click.option("--power", type=float, metavar="P", help="Tweedie's power, from 1 to 2 [1.5]."),
)
loss_options = _gathered("regression", _given, ("loss", "power"), *_LOSS_OPTIONS)

model_options = _gathered(
    "recipe",
    _instance_of("scorewright.methods:Recipe"),
    ("method", "settings", "config", "card", "loss", "power"),
    click.option("--method", type=click.Choice(list(ESTIMATOR_NAMES)), help="[apm]"),
    *_LOSS_OPTIONS,
    click.option(
        "--set",
        "settings",
        metavar="NAME=VALUE",
        callback=lambda _, __, given: dict(map(_parse_setting, given)),
        multiple=True,
        help="A parameter of the method, such as pairs=10 or max_columns=12. Repeatable.",
    ),
    config_option,
    click.option(
        "--validation",
        type=TABLE,
        help="Measure quality on this file, such as later rows, as well as by folds.",
    ),
    _card_options,
)


conversion_options = _gathered(
    "naming",
    _given,
    ("target", "classes", "positive"),
    click.option("--target", metavar="COL", help="The column that the model predicts."),
    click.option(
        "--class",
        "classes",
        metavar="LABEL",
        callback=lambda _, __, given: given or None,
        multiple=True,
        help="A label for the source's class 0, then for 1, and so on.",
    ),
    click.option("--positive", metavar="VALUE", help="The event, of two classes [the second]."),
    _card_options,
)
