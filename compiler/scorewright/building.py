"""The main job: fit, validate, export, verify and report.

This module is not named `build`, as importing it would then hide the function `scorewright.build`.
"""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs
from sklearn.base import clone

from scorewright.backends import backend_for
from scorewright.converting import converted_with_card
from scorewright.importers import Naming
from scorewright.importers.oracle import Oracle
from scorewright.io import (
    Data,
    FileOptions,
    Weighting,
    as_data,
    check_output,
    name_of,
    read_as_written,
)
from scorewright.ir.model import Model
from scorewright.labelled import (
    DataOptions,
    LabelledRows,
    read_test_rows,
    read_training_rows,
    split_by_date,
)
from scorewright.methods import Recipe
from scorewright.report import Evaluation, evaluate, evaluation_of
from scorewright.segments import MIN_GROUP_ROWS
from scorewright.trainers.scorecard import Scorecard
from scorewright.validation import (
    Scored,
    at_base_rate,
    by_class_factors,
    cross_validated,
    grouped_folds,
    quality,
)
from scorewright.verifier import UserRows, Verification, verify_files
from scorewright.verifier.engines import ENGINES
from scorewright_runtime import InputError
from scorewright_runtime.files import replacing
from scorewright_runtime.ir.program import ColumnKind, Label

Step = Callable[[str], None]

TOO_FEW_ROWS = "a class has too few rows for quality to be measured by folds"
MAX_ROWS_IN_SLOW_ENGINES = 2_000
MAX_WORK_IN_SLOW_ENGINES = 10**11  # rows times the bytes of the file
_EXPORTS = ("model.onnx", "model.pmml")
FILES = ("model.json", *_EXPORTS, "verification.json", "report.html")


@dataclass(frozen=True)
class Build:
    """What `build` made and found.

    Attributes
    ----------
    model : Model
        The model, as in model.json.
    verification : Verification
        What each engine made of the exported files, as in verification.json.
    evaluation : Evaluation
        The figures of report.html.
    missing_texts : dict of str to tuple of str
        For each column of text, the texts that were read as missing values, such as R's ``NA``.
    """

    model: Model
    verification: Verification
    evaluation: Evaluation
    missing_texts: dict[str, tuple[str, ...]]


class Fitted(NamedTuple):
    """A model, the rows that it was fitted to, and its results on rows that it has not seen."""

    model: Model
    rows: LabelledRows
    held_out: Scored | None
    later: LabelledRows | None  # the rows of `held_out`, if they are not training rows

    @property
    def missing_texts(self) -> dict[str, tuple[str, ...]]:
        return self.rows.file.missing_texts if self.rows.file else {}


def build(
    data: Any,
    target: str | Sequence[str],
    out: str | os.PathLike[str],
    estimator: Any = None,
    *,
    method: str | None = None,
    source: Any = None,
    loss: str | None = None,
    power: float | None = None,
    exposure: str | None = None,
    positive: Label | None = None,
    ignore: str | Sequence[str] = (),
    kinds: Mapping[str, ColumnKind] | None = None,
    weight: str | None = None,
    survey: bool = False,
    group: str | None = None,
    folds: int = 5,
    seed: int = 0,
    validation: Any = None,
    date: str | None = None,
    validate_from: str | None = None,
    config: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Build:
    """Fit, validate, export, verify and report, as the command ``scorewright build`` does.

    Writes model.json, model.onnx, model.pmml, verification.json and report.html. No file is
    replaced until all five are written.

    Parameters
    ----------
    data : path or data frame
        A file that the commands read, or a pandas, polars or Arrow table. It holds the target.
    target : str or sequence of str
        The column to predict. For a sequence, a column for each position, in order.
    out : path
        The folder to write to. It is made if it does not exist.
    estimator : estimator, optional
        Any scorewright estimator, such as ``Scorecard(points=600)``. A copy of it is fitted.
    method : {"apm", "naive-bayes", "resampling", "cascade", "sequence"}, optional
        A method with its default settings, instead of `estimator`. The default is "apm".
    source : estimator or path, optional
        A fitted model of another library, to `convert` instead of fitting one. `data` then serves
        to verify it and to measure it, and `classes` is an option too.
    loss : {"squared", "poisson", "gamma", "tweedie", "fraction"}, optional
        Fit an amount with `AdditiveRegressor`, instead of `estimator`.
    power : float, optional
        The power of the loss "tweedie".
    exposure : str, optional
        A column, such as years insured, that the amount is the total over.
    positive : label, optional
        The event, or bad class, of two.
    ignore : str or sequence of str, optional
        Columns to leave out.
    kinds : dict of str to {"number", "string"}, optional
        How to read the columns whose kind is not to be worked out.
    weight : str, optional
        A column of weights: 3 counts as three rows.
    survey : bool, default False
        Whether the weights are a survey's, and not frequencies.
    group : str, optional
        A column whose rows of one value stay in one fold.
    folds : int, default 5
        Folds for measuring quality; 0 measures none.
    seed : int, default 0
        Seeds every shuffle, but for those of an estimator with its own `random_state`.
    validation : path or data frame, optional
        Labelled rows, such as later ones, on which to measure quality as well as by folds.
    date : str, optional
        A column of dates. The latest rows are then not fitted, but measure quality out of time.
    validate_from : str, optional
        The first date of those rows, such as "2024-07-01". By default they are the latest whole
        months that hold a fifth of the rows.
    config : path, optional
        A TOML file of settings for columns.
    **options
        Parameters of `Scorecard`, such as ``points=600`` or ``reasons=4``, and the file options
        of `read_table`, such as ``decimal=","``.

    Returns
    -------
    Build
        The model, its verification and its evaluation.

    Raises
    ------
    InputError
        If the rows or the options cannot be used. Nothing is written then.

    Warns
    -----
    RuntimeWarning
        If an engine disagrees with the model. The files are written, and say where.
    """
    if sum(given is not None for given in (estimator, method, loss, source)) > 1:
        raise InputError("give either an estimator or a method, or a loss, or else a source")
    of_card = Scorecard().get_params(deep=False).keys() - {"estimator", "n_jobs"}
    card = {name: options.pop(name) for name in list(options) if name in of_card}
    if source is not None:
        if (
            ignore
            or kinds
            or group
            or date
            or config
            or validation is not None
            or _names(target)[1:]
        ):
            raise InputError(
                "a source is not fitted, so it takes one target and no option of a fit"
            )
        naming = Naming(_names(target)[0], options.pop("classes", None), positive)
        reading, weighting = FileOptions.of(**options), Weighting(weight, survey, exposure)
        model, found, evaluation = build_from(
            Path(out), source, as_data(data), naming, card, weighting, reading
        )
        assert evaluation is not None
        built = Build(model, found, evaluation, {})
    else:
        chosen = method if estimator is None else estimator
        recipe = Recipe(
            chosen, config=Path(config) if config else None, card=card, loss=loss, power=power
        )
        roles = (
            _names(target),
            positive,
            _names(ignore),
            kinds or {},
            Weighting(weight, survey, exposure),
            group,
        )
        training = DataOptions(as_data(data), *roles, folds, seed, date, validate_from)
        later = None if validation is None else as_data(validation)
        built = build_in(Path(out), training, recipe, later, FileOptions.of(**options))
    if built.verification.disagreed:
        where = Path(out, "verification.json")
        warnings.warn(f"an engine disagrees with the model; see {where}", RuntimeWarning, 2)
    return built


def build_from(
    out: Path,
    source: Any,
    data: Data | None,
    naming: Naming,
    card: Mapping[str, Any],
    weighting: Weighting,
    reading: FileOptions,
    step: Step = lambda _: None,
) -> tuple[Model, Verification, Evaluation | None]:
    """Convert, export and verify another library's model, and report on the rows, if any."""
    _prepare(out, [data, source if isinstance(source, Path) else None])
    step("converting")
    rows = None if data is None else read_as_written(data, reading)
    model, oracle = converted_with_card(source, rows, naming, card)
    labelled = None if data is None else read_test_rows(data, model, reading, weighting)
    cells = None if data is None else UserRows.read(model.program, data, reading)
    contents, found = _exported_and_verified(model, cells, step, oracle)
    evaluation = None
    if data is not None and labelled:
        step("writing the report")
        evaluation = evaluate(
            model,
            *labelled.to_fit,
            exposure=labelled.exposure,
            name=name_of(data),
            verification=found,
        )
        contents["report.html"] = evaluation.to_html()
    _write_together(out, contents)
    if evaluation is None:  # an earlier report would be of another model
        (out / "report.html").unlink(missing_ok=True)
    return model, found, evaluation


def build_in(
    out: Path,
    data: DataOptions,
    recipe: Recipe,
    validation: Data | None,
    reading: FileOptions,
    step: Step = lambda _: None,
) -> Build:
    """Do the work of `build`, and tell `step` of each step in a short line."""
    _prepare(out, [data.table, recipe.config, validation])
    model, rows, *_ = fitted = fit_and_validate(data, recipe, validation, reading, step)
    is_whole = isinstance(data.table, Path) and not rows.sample_of
    cells = UserRows.read(model.program, data.table, reading) if is_whole else rows.features
    contents, found = _exported_and_verified(model, cells, step)
    step("writing the report")
    evaluation = _evaluation(fitted, found, recipe.base_rate)
    _write_together(out, contents | {"report.html": evaluation.to_html()})
    return Build(model, found, evaluation, fitted.missing_texts)


def _prepare(out: Path, inputs: Sequence[Data | None]) -> None:
    """Refuse a folder that cannot be written, and start the engines that take long to."""
    if out.is_dir():
        for name in FILES:
            check_output(out / name, inputs)
    elif not (nearest := next(p for p in (out, *out.absolute().parents) if p.exists())).is_dir():
        raise InputError(f"cannot write to {out}: {nearest} is not a folder")
    for name in _EXPORTS:
        for engine in backend_for(name).engines:
            ENGINES[engine].warm_up()


def _exported_and_verified(
    model: Model, rows: object, step: Step, source: Oracle | None = None
) -> tuple[dict[str, bytes], Verification]:
    """The contents of every file but the report, and what the engines made of the exports."""
    step("exporting")
    contents = {name: backend_for(name).export(model) for name in _EXPORTS}
    with TemporaryDirectory() as scratch:
        drafts = [Path(scratch, name) for name in _EXPORTS]
        for draft in drafts:
            draft.write_bytes(contents[draft.name])
        found = verify_files(
            model,
            drafts,
            rows,
            sample=MAX_ROWS_IN_SLOW_ENGINES,
            budget=MAX_WORK_IN_SLOW_ENGINES,
            progress=step,
            source=source,
        )
    return contents | {"model.json": model.to_json(), "verification.json": found.to_json()}, found


def fit_and_validate(
    data: DataOptions, recipe: Recipe, validation: Data | None, reading: FileOptions, step: Step
) -> Fitted:
    """Fit a model, and measure it by folds and then on the `validation` rows or the latest."""
    if validation is not None and data.date:
        raise InputError("give either --validation or --date")
    step(f"reading {name_of(data.table)}")
    rows = read_training_rows(
        data, reading, recipe.method, recipe.kinds, may_stream=recipe.is_additive
    )
    held_out = later = None
    if data.date:
        rows, later = split_by_date(rows, data.validate_from)
    estimator = estimator_for(recipe, rows, data)
    step("fitting")
    model = _fitted(estimator, rows)

    cautions = model.description.warnings
    if validation is not None:
        later = read_test_rows(validation, model, reading, data.weighting)
    if data.folds:
        held_out = held_out_results(estimator, rows, data, step)
        if held_out is None:
            cautions = (*cautions, TOO_FEW_ROWS)
        else:
            held_out = at_base_rate(held_out, recipe.base_rate)
    measured = quality(held_out) if held_out else ()
    if later:
        held_out = _later_results(model, later, validation, recipe.base_rate)
        measured += quality(held_out)
    description = structs.replace(model.description, quality=measured, warnings=cautions)
    if description.loss and (exposure := data.weighting.exposure):
        loss = structs.replace(description.loss, exposure_column=exposure)
        description = structs.replace(description, loss=loss)
    return Fitted(replace(model, description=description), rows, held_out, later)


def _later_results(
    model: Model, later: LabelledRows, validation: Data | None, base_rate: float | None
) -> Scored:
    rows = f"{len(later.outcome):,}"
    if validation is not None:
        return later.scored_by(model, f"{rows} rows of {name_of(validation)}")
    assert later.dates is not None
    basis = f"{rows} later rows, {later.dates.min()!s} to {later.dates.max()!s}"
    results = later.scored_by(model, basis)
    if base_rate is None:
        return results
    # They were sampled as the training rows were, and their own rate is what is to be measured.
    factors = np.array(model.description.class_factors)
    return by_class_factors(results, factors, "as the training rows are to the base rate")


def estimator_for(recipe: Recipe, rows: LabelledRows, data: DataOptions) -> Any:
    """The recipe's estimator, with what the options say of the rows."""
    offered: dict[str, Any] = {"random_state": data.seed}
    if rows.groups is not None:
        offered["cv"] = grouped_folds(rows.groups, random_state=data.seed)
    return recipe.estimator(rows.label(data.positive), **offered)


def held_out_results(
    estimator: Any, rows: LabelledRows, data: DataOptions, step: Step
) -> Scored | None:
    """By folds or, of a large file, by a second fit that leaves the sample out."""
    if rows.sample_of is None:
        return cross_validated(
            estimator,
            *rows.to_fit,
            exposure=rows.exposure,
            groups=rows.groups,
            folds=data.folds,
            random_state=data.seed,
            progress=step,
        )
    step("validating")
    model = rows.sample_of.fit(clone(estimator), without_sample=True).model_
    return rows.scored_by(model, f"a held-out sample of {len(rows.outcome):,} rows")


def _fitted(estimator: Any, rows: LabelledRows) -> Model:
    """The model, with what the reader did to the cells. An error names the file."""
    file = rows.file
    assert file is not None
    with rows.naming_the_file():
        model = rows.fit(estimator).model_
    return replace(model, program=file.recorded_in(model.program))


def _evaluation(fitted: Fitted, found: Verification, base_rate: float | None) -> Evaluation:
    model, rows, results, later = fitted
    if results is None:
        basis = "the training rows (none was held out, so the model looks too good)"
        results = at_base_rate(rows.scored_by(model, basis), base_rate)
    dates = later.dates if later else None
    by = [dates] if dates is not None and len(dates) >= 2 * MIN_GROUP_ROWS else []
    X = (later or rows).features
    return evaluation_of(model, results, X, found, is_new=later is not None, by=by)


def _write_together(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Replace no file until all are written, so that a full disk leaves an earlier build whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:
        for name, data in contents.items():
            drafts.enter_context(replacing(folder / name)).write_bytes(data)


def _names(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)
