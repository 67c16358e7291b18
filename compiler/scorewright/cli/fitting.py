"""The `fit` command: from options to a validated model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs
from sklearn.base import clone

from scorewright.cli.compiling import saying_if_compiling
from scorewright.cli.estimators import Recipe
from scorewright.cli.options import DataOptions, ModelOptions
from scorewright.cli.showing import print_summary
from scorewright.cli.terminal import Step, note, progress, say
from scorewright.cli.training import LabelledRows, read_test_rows, read_training_rows
from scorewright.io import FileOptions, check_output
from scorewright.ir.model import Model
from scorewright.validation import (
    Scored,
    at_base_rate,
    cross_validated,
    quality,
    scored,
)
from scorewright_runtime import InputError
from scorewright_runtime.errors import CellError

TOO_FEW_ROWS = "a class has too few rows for quality to be measured by folds"


class Fitted(NamedTuple):
    """A model, the rows that it was fitted to, and its results on rows that it has not seen."""

    model: Model
    rows: LabelledRows
    held_out: Scored | None
    later: LabelledRows | None  # the rows of `held_out`, if they are not training rows


def fit(out: Path, data: DataOptions, chosen: ModelOptions, reading: FileOptions) -> None:
    check_output(out, input_files(data, chosen))
    with progress() as step:
        model = fit_and_validate(data, chosen, reading, step).model
    model.save(out)
    print_summary(model)
    say(f"Wrote {out}")


def input_files(data: DataOptions, chosen: ModelOptions) -> list[Path | None]:
    return [data.path, chosen.config, chosen.validation]


def fit_and_validate(
    data: DataOptions, chosen: ModelOptions, reading: FileOptions, step: Step
) -> Fitted:
    if data.folds == 1:
        raise InputError("--folds must be 0, or 2 or more")
    recipe = Recipe(chosen)
    step(f"reading {data.path.name}")
    rows = read_training_rows(
        data, reading, chosen.method, recipe.kinds, may_stream=recipe.is_additive
    )
    estimator = recipe.estimator(rows, data)
    step("fitting")
    with saying_if_compiling(), _naming_the_file(data.path, rows):
        model = _fitted(estimator, rows)
    if rows.file:
        model = replace(model, program=rows.file.recorded_in(model.program))

    held_out = later = None
    if chosen.validation:
        later = read_test_rows(chosen.validation, model.program, reading, data.weighting)
        basis = f"{len(later.outcome):,} rows of {chosen.validation.name}"
        held_out = scored(model, *later.to_fit, basis)
    elif data.folds:
        held_out = held_out_results(estimator, rows, data, step)
        if held_out is None:
            note(f"warning: {TOO_FEW_ROWS}")
        else:
            held_out = at_base_rate(held_out, chosen.card.get("base_rate"))
    measured = quality(held_out) if held_out else ()
    model = replace(model, description=structs.replace(model.description, quality=measured))
    return Fitted(model, rows, held_out, later)


def held_out_results(
    estimator: Any, rows: LabelledRows, data: DataOptions, step: Step
) -> Scored | None:
    """By folds or, of a large file, by a second fit that leaves the sample out."""
    if rows.sample_of is None:
        return cross_validated(
            estimator,
            *rows.to_fit,
            groups=rows.groups,
            folds=data.folds,
            random_state=data.seed,
            progress=step,
        )
    step("validating")
    model = rows.sample_of.fit(clone(estimator), without_sample=True).model_
    return scored(model, *rows.to_fit, f"a held-out sample of {len(rows.outcome):,} rows")


def _fitted(estimator: Any, rows: LabelledRows) -> Model:
    if rows.sample_of is None:
        return estimator.fit(*rows.to_fit).model_
    return rows.sample_of.fit(estimator).model_


@contextmanager
def _naming_the_file(path: Path, rows: LabelledRows) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        # In a batch, a row's number is not its number in the file.
        at = f", row {rows.file.row_in_file(error.row)}" if rows.file and not rows.sample_of else ""
        raise InputError(f"{path}, column {error.column!r}{at}: {error.complaint}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
