"""The `fit` command: from options to a validated model."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace
from numba.core import event
from sklearn.base import clone

from scorewright.cli.config import read_config
from scorewright.cli.showing import print_summary
from scorewright.cli.terminal import note, progress, say
from scorewright.cli.training import LabelledRows, parse_kinds, read_test_rows, read_training_rows
from scorewright.methods import estimator_class
from scorewright.scorecard import Scorecard
from scorewright.tables import FileOptions, check_output, file_row
from scorewright.trainers.additive import AdditiveClassifier
from scorewright.trainers.baseline import with_baseline
from scorewright.trainers.data import checked_weights
from scorewright.validation import (
    Scored,
    at_base_rate,
    cross_validated,
    grouped_folds,
    quality,
    scored,
)
from scorewright_runtime import InputError, Model
from scorewright_runtime.errors import CellError


class Fitted(NamedTuple):
    """A model, the rows that it was fitted to, and its results on rows that it has not seen."""

    model: Model
    rows: LabelledRows
    held_out: Scored | None
    later: LabelledRows | None  # the rows of `held_out`, if they are not training rows


def fit(out: Path, **given: Any) -> None:
    check_output(out, input_files(given))
    with progress() as step:
        model = fit_and_validate(step, **given).model
    model.save(out)
    print_summary(model)
    say(f"Wrote {out}")


def input_files(given: Mapping[str, Any]) -> list[Path]:
    return [given[name] for name in ("data", "config", "validation") if given[name]]


def fit_and_validate(
    step: Callable[[str], None],
    *,
    data: Path,
    reading: FileOptions,
    targets: Sequence[str],
    positive: str | None,
    kinds: Sequence[str],
    ignore: Sequence[str],
    weight: str | None,
    survey: bool,
    group: str | None,
    folds: int,
    seed: int,
    method: str,
    settings: Sequence[str],
    config: Path | None,
    validation: Path | None,
    **card: Any,
) -> Fitted:
    """Fit as the options say. Those that are left over in `card` are a scorecard's."""
    if folds == 1:
        raise InputError("--folds must be 0, or 2 or more")
    controls = read_config(config) if config else {}
    chosen = dict(map(_parse_setting, settings)) | ({"columns": controls} if config else {})
    card = {name: value for name, value in card.items() if value is not None}
    _check_choices(method, chosen, card)

    step(f"reading {data.name}")
    typed = {name: control.type for name, control in controls.items() if control.type}
    rows = read_training_rows(
        data,
        reading,
        targets,
        is_sequence=method == "sequence",
        ignore=ignore,
        kinds=typed | parse_kinds(kinds),
        weight=weight,
        survey=survey,
        group=group,
        may_stream=issubclass(estimator_class(method), AdditiveClassifier),
    )
    estimator = new_estimator(method, rows, positive, seed).set_params(**chosen)
    if card:
        estimator = Scorecard(estimator, points=None).set_params(**card)

    step("fitting")
    with event.install_listener("numba:compile", _CompilingNotice()):
        try:
            model = _fitted(estimator, rows)
        except CellError as error:
            # In a batch, a row's number is not its number in the file.
            at = (
                ""
                if rows.sample_of
                else f", row {file_row(data, reading, error.row, required=targets)}"
            )
            raise InputError(f"{data}, column {error.column!r}{at}: {error.complaint}") from None
        except InputError as error:
            raise InputError(f"{data}: {error}") from None

    held_out = later = None
    if validation:
        later = read_test_rows(validation, model.program, reading, weight, survey)
        basis = f"{len(later.outcome):,} rows of {validation.name}"
        held_out = scored(model, later.features, later.outcome, later.weights, basis)
    elif folds:
        held_out = _held_out(estimator, rows, folds, seed, step)
        if held_out is None:
            note("warning: a class has too few rows for quality to be measured by folds")
        elif "base_rate" in card:
            held_out = at_base_rate(held_out, card["base_rate"])
    measured = quality(held_out) if held_out else ()
    model = replace(model, description=replace(model.description, quality=measured))
    return Fitted(model, rows, held_out, later)


def new_estimator(method: str, rows: LabelledRows, positive: str | None, seed: int) -> Any:
    """A method with its defaults, and with what the options say of the rows."""
    estimator = estimator_class(method)()
    known = estimator.get_params()
    offered = {"positive": rows.label(positive), "random_state": seed}
    if rows.groups is not None:
        offered["cv"] = grouped_folds(rows.groups, random_state=seed)
    return estimator.set_params(**{name: offered[name] for name in offered.keys() & known.keys()})


def _fitted(estimator: Any, rows: LabelledRows) -> Model:
    if rows.sample_of is None:
        return estimator.fit(rows.features, rows.outcome, rows.weights).model_
    weights = checked_weights(rows.weights, len(rows.outcome))
    return with_baseline(rows.sample_of.fit(estimator).model_, rows.features, weights, None)


def _held_out(
    estimator: Any, rows: LabelledRows, folds: int, seed: int, step: Callable[[str], None]
) -> Scored | None:
    given = rows.features, rows.outcome, rows.weights
    if rows.sample_of is None:
        return cross_validated(
            estimator, *given, groups=rows.groups, folds=folds, random_state=seed, progress=step
        )
    step("validating")
    model = rows.sample_of.fit(clone(estimator), without_sample=True).model_
    return scored(model, *given, f"a held-out sample of {len(rows.outcome):,} rows")


class _CompilingNotice(event.Listener):
    """Explains the wait, once, if numba finds a kernel missing from its cache."""

    is_said = False

    def on_start(self, _: event.Event) -> None:
        if not self.is_said:
            say("Compiling kernels for this machine. Later runs start sooner.")
        self.is_said = True

    def on_end(self, _: event.Event) -> None:
        pass


def _check_choices(method: str, chosen: Mapping[str, Any], card: Mapping[str, Any]) -> None:
    kind = estimator_class(method)
    if not issubclass(kind, AdditiveClassifier) and (card or "columns" in chosen):
        option = next(iter(card), "config").replace("_", "-")
        raise InputError(f"--{option} needs an additive method, apm or naive-bayes, not {method}")
    if "points" not in card and (alone := card.keys() & {"odds", "pdo", "whole_points"}):
        raise InputError(f"--{min(alone).replace('_', '-')} needs --points")
    known = kind().get_params(deep=False)
    if unknown := chosen.keys() - known.keys():
        raise InputError(f"{method} has no parameter {min(unknown)!r}; it has {', '.join(known)}")


def _parse_setting(assignment: str) -> tuple[str, Any]:
    """Read NAME=VALUE, where the value is TOML or a bare word.

    >>> [_parse_setting(text)[1] for text in ("a=10", "a=False", "a=none", "a=cv", "a=['x']")]
    [10, False, None, 'cv', ['x']]
    """
    name, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, not {assignment!r}")
    name, words = name.strip().replace("-", "_"), {"none": None, "true": True, "false": False}
    try:
        return name, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return name, words.get(text.lower(), text)
