"""Measures a model on labelled rows, and a method on rows that it was not fitted to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import xlogy
from sklearn.base import clone
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import PredefinedSplit

from scorewright.ir.analysis import is_amount
from scorewright.ir.description import Quality
from scorewright.ir.model import Model
from scorewright.ranking import Ranking, gini
from scorewright.trainers.amounts import checked_amounts
from scorewright.trainers.data import checked_weights
from scorewright.trainers.folds import stratified_parts
from scorewright_runtime.arrays import Array, Flags, Floats, Integers
from scorewright_runtime.cells import is_missing_value
from scorewright_runtime.errors import InputError
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.links import Exp, Logistic
from scorewright_runtime.ir.program import (
    Classification,
    ClassTarget,
    LinkOutput,
    Program,
    Regression,
    Target,
)

UNKNOWN = -1  # the class number of a row without an outcome

MAX_ROWS_FOR_ALL_FOLDS = 100_000  # with more, one held-out fold says as much

_POWERS = {"squared": 0.0, "poisson": 1.0, "gamma": 2.0}
_EPSILON = float(np.finfo(np.float64).eps)


class TargetResults(NamedTuple):
    """One target's rows that have an outcome and a weight; `rows` gives their positions."""

    target: ClassTarget
    rows: Integers
    truth: Integers
    predicted: Integers
    probabilities: Floats  # rows by classes
    weights: Floats


class Forecast(NamedTuple):
    """An amount against its prediction, or being in class `number` against its probability.

    An amount is for one unit of any exposure, and `weights` are `row_weights` times that exposure.
    """

    target: Target
    number: int | None
    row_weights: Floats
    rows: Integers
    actual: Floats
    predicted: Floats
    weights: Floats

    @property
    def label(self) -> str:
        if isinstance(self.target, Regression) or self.number is None:
            return self.target.name
        return str(self.target.classes[self.number])

    @property
    def name(self) -> str:
        return self.label if self.number is None else f"{self.target.name} = {self.label}"

    @property
    def gini(self) -> float | None:
        return gini(self.predicted, self.actual, self.weights)

    @property
    def means(self) -> tuple[float, float] | tuple[None, None]:
        """The mean prediction and the mean outcome, if there are rows."""
        if not (total := float(self.weights.sum())):
            return None, None
        predicted, actual = ((self.weights * own).sum() for own in (self.predicted, self.actual))
        return float(predicted) / total, float(actual) / total

    def among(self, chosen: Flags) -> "Forecast":
        """The part that is among the `chosen` of all scored rows."""
        kept = np.flatnonzero(chosen[self.rows])
        return Forecast._make((self.target, self.number, *(part[kept] for part in self[2:])))


@dataclass(frozen=True)
class Scored:
    """Rows scored by `Scorer.score_coded`. `basis` says which rows they are, for a reader.

    `truth` has a row for each target, with each row's class number or `UNKNOWN`; or else with
    its amount or NaN. An amount's deviance is Tweedie's of that `power`, or a fraction's if None.
    With `exposures`, it is the amount for one unit.
    """

    basis: str
    program: Program
    outputs: dict[str, Array]
    truth: Array
    weights: Floats
    power: float | None = None
    exposures: Floats | float = 1.0

    @property
    def is_amount(self) -> bool:
        return is_amount(self.program)

    @property
    def predictions(self) -> Floats | None:
        """Each row's amount or its probability of the positive class, if the model has just one."""
        target, outputs = self.program.targets[0], self.program.outputs
        if self.is_amount:
            return self.outputs[outputs[0].name]
        if isinstance(target, Classification) and target.positive is not None:
            return self.outputs[outputs[1 + target.positive].name]
        return None

    @property
    def points(self) -> Floats | None:
        output = self.program.output_for("points")
        return None if output is None else self.outputs[output.name]

    @property
    def labelled(self) -> Flags:
        """Which rows have an outcome and a weight."""
        known = ~np.isnan(self.truth) if self.is_amount else self.truth != UNKNOWN
        return known.any(axis=0) & (self.weights > 0)

    def forecasts(self) -> Iterator[Forecast]:
        """The amount, or each target's positive class of two, or each of many classes."""
        if self.is_amount:
            rows, predicted = np.flatnonzero(self.labelled), self.program.outputs[0].name
            parts = self.truth[0], self.outputs[predicted], self.weights * self.exposures
            own = (part[rows] for part in parts)
            yield Forecast(self.program.targets[0], None, self.weights[rows], rows, *own)
            return
        for target, rows, truth, _, probabilities, weights in self.by_target():
            for k in range(len(target.classes)) if target.positive is None else [target.positive]:
                actual = 1.0 * (truth == k)
                yield Forecast(target, k, weights, rows, actual, probabilities[:, k], weights)

    def by_target(self) -> Iterator[TargetResults]:
        """The labelled rows of each target, with their predictions."""
        outputs = self.program.target_outputs
        decisions = [output.name for output in outputs if output.role == "prediction"]
        for target, truth, decision in zip(
            self.program.class_targets, self.truth, decisions, strict=False
        ):
            rows = np.flatnonzero((truth != UNKNOWN) & (self.weights > 0))
            given = {
                output.position: self.outputs[output.name][rows]
                for output in outputs
                if isinstance(output, LinkOutput)
                and self.program.class_targets[output.target] is target
            }
            # A sequence gives only the positive class's probability.
            columns = [
                given[k] if k in given else 1 - given[1 - k] for k in range(len(target.classes))
            ]
            predicted = self.outputs[decision][rows].astype(np.int64)
            yield TargetResults(
                target, rows, truth[rows], predicted, np.column_stack(columns), self.weights[rows]
            )


def scored(
    model: Model,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    basis: str = "the given rows",
    *,
    exposure: Any = None,
) -> Scored:
    """Score rows. For a sequence, `y` has a column for each position; None labels no row.

    With `exposure`, an amount `y` is the total over it.
    """
    outputs, program = model.scorer.score_coded(X), model.program
    rows = len(next(iter(outputs.values())))
    weights = checked_weights(sample_weight, rows)
    if model.is_amount:
        amounts, exposures = (
            (np.full(rows, np.nan), 1.0) if y is None else amounts_of(model, y, exposure)
        )
        results = Scored(basis, program, outputs, amounts[None], weights, _power(model), exposures)
    elif exposure is not None:
        raise InputError("an exposure needs a model of an amount")
    else:
        shape = len(program.targets), rows
        truth = np.full(shape, UNKNOWN) if y is None else _class_numbers(program, y)
        results = Scored(basis, program, outputs, truth, weights)
    if results.truth.shape[1] != rows:
        raise InputError(f"there are {rows} rows but {results.truth.shape[1]} labels")
    return results


def amounts_of(model: Model, y: Any, exposure: Any) -> tuple[Floats, Floats]:
    """Each row's amount for one unit of exposure, or NaN if it is unknown; and its exposure."""
    name, facts, columns = model.program.targets[0].name, model.description.loss, _label_columns(y)
    if len(columns) != 1:
        raise InputError(f"the model has 1 target, not {len(columns)}")
    if exposure is None and facts and facts.exposure is not None:
        raise InputError("the model predicts an amount for one unit of exposure; give the exposure")
    totals = Frame({name: columns[0]}).numbers(name).astype(np.float64)
    is_unknown, exposure_name = np.isnan(totals), getattr(exposure, "name", None) or "exposure"
    exposures = checked_amounts(np.zeros(len(totals)), exposure, "squared", name, exposure_name)[1]
    # Half of the exposure is an amount that every loss allows.
    checked_amounts(np.where(is_unknown, exposures / 2, totals), exposure, _loss(model), name, "")
    return totals / np.where(exposures > 0, exposures, np.nan), exposures


def _loss(model: Model) -> str:
    """The model's loss or, if it names none, the usual one of its link."""
    if facts := model.description.loss:
        return facts.name
    link = model.program.targets[0].link
    return {Logistic: "fraction", Exp: "poisson"}.get(type(link), "squared")


def _power(model: Model) -> float | None:
    facts = model.description.loss
    return (facts and facts.power) or _POWERS.get(_loss(model))


def _class_numbers(program: Program, y: Any) -> Integers:
    """The class number of each label in `y`: a row for each target."""
    columns, targets = _label_columns(y), program.class_targets
    if len(columns) != len(targets):
        raise InputError(f"the model has {len(targets)} target(s), not {len(columns)}")
    truth = np.full((len(columns), len(columns[0])), UNKNOWN)
    for numbers, labels, target in zip(truth, columns, targets, strict=True):
        missing = (
            np.fromiter(map(is_missing_value, labels), np.bool_)
            if labels.dtype == object
            else labels != labels
        )
        known = np.flatnonzero(~missing)
        for number, label in enumerate(target.classes):
            numbers[known[labels[known] == label]] = number
        for row in known[numbers[known] == UNKNOWN]:
            if labels[row] != "":
                raise InputError(f"target {target.name!r}, row {row}: {labels[row]!r} is no class")
    return truth


def _label_columns(y: Any) -> list[Array]:
    if hasattr(y, "columns"):
        return [np.asarray(y[name]) for name in getattr(y, "column_names", y.columns)]
    labels = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    return list(labels.T) if labels.ndim == 2 else [labels.ravel()]


def quality(results: Scored) -> tuple[Quality, ...]:
    """The figures of each target that has labels. Many classes' AUC is the mean one-vs-rest AUC."""
    if results.is_amount:
        return tuple(_amount_quality(own, results) for own in results.forecasts() if len(own.rows))
    return tuple(_quality(own, results.basis) for own in results.by_target() if len(own.rows))


def _quality(results: TargetResults, basis: str) -> Quality:
    target, _, truth, predicted, probabilities, weights = results
    present = np.unique(truth)
    ranked = present[1:] if len(target.classes) == 2 or len(present) == 1 else present
    areas = [Ranking(probabilities[:, k], truth == k, weights).auc for k in ranked]
    of_truth = np.maximum(probabilities[np.arange(len(truth)), truth], _EPSILON)
    return Quality(
        target.name,
        basis,
        float(np.mean(areas)) if areas else None,
        float(np.average(-np.log(of_truth), weights=weights)),
        float(np.average(truth == predicted, weights=weights)),
    )


def _amount_quality(forecast: Forecast, results: Scored) -> Quality:
    *_, actual, predicted, weights = forecast

    def deviance(means: Floats) -> float:
        if results.power is not None:
            means = np.maximum(means, np.finfo(np.float64).tiny) if results.power else means
            return mean_tweedie_deviance(actual, means, sample_weight=weights, power=results.power)
        means = means.clip(_EPSILON, 1 - _EPSILON)
        halves = xlogy(actual, actual / means) + xlogy(1 - actual, (1 - actual) / (1 - means))
        return float(2 * np.average(halves, weights=weights))

    own, about_mean = deviance(predicted), deviance(np.full_like(actual, forecast.means[1]))
    return Quality(
        forecast.name,
        results.basis,
        deviance=float(own),
        explained=float(1 - own / about_mean) if np.ptp(actual) else None,
        rmse=float(np.sqrt(np.average((actual - predicted) ** 2, weights=weights))),
        gini=forecast.gini,
    )


def cross_validated(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    exposure: Any = None,
    groups: Any = None,
    folds: int = 5,
    random_state: int = 0,
    progress: Callable[[str], None] = lambda _: None,
) -> Scored | None:
    """Refit a fitted estimator from scratch in each fold, binning and selection included.

    Rows of one group stay in one fold. The result is None if some fold would be left with
    one class to fit.
    """
    results = scored(estimator.model_, X, y, sample_weight, exposure=exposure)
    weights, strata = results.weights, results.truth[0]
    if results.is_amount:  # rare claims are dealt out as evenly as a rare class
        strata = (strata > np.nanmin(strata)).astype(np.int64)
    if groups is None:
        part_of_row = stratified_parts(strata + 1, folds, random_state)
    else:
        part_of_row = _group_parts(groups, folds, random_state)
    parts = range(folds if len(weights) <= MAX_ROWS_FOR_ALL_FOLDS else 1)
    if any(len(np.unique(results.truth[0, (part_of_row != p) & (weights > 0)])) < 2 for p in parts):
        return None
    further = {} if exposure is None else {"exposure": exposure}
    for part in parts:
        progress(f"validating: fold {part + 1} of {len(parts)}")
        held_out = part_of_row == part
        # A weight of 0 takes a row out without copying the table, and keeps every class known.
        model = clone(estimator).fit(X, y, sample_weight=weights * ~held_out, **further).model_
        for name, values in model.scorer.score_coded(X).items():
            if name in results.outputs:
                results.outputs[name][held_out] = values[held_out]
    results = replace(results, weights=weights * np.isin(part_of_row, parts))
    how = f"{folds}-fold cross-validation on" if len(parts) > 1 else "a held-out part of"
    together = "" if groups is None else ", keeping groups together"
    given = any({"cuts", "groups"} & set(own) for own in model.description.column_settings.values())
    fixed = ", with the given bins held fixed" * given
    basis = f"{how} {np.count_nonzero(results.labelled):,} rows{together}{fixed}"
    return replace(results, basis=basis)


def grouped_folds(groups: Any, folds: int = 5, random_state: int = 0) -> PredefinedSplit:
    """Folds for an estimator's `cv` that keep the rows of each group together."""
    # Another shuffle than validation's, so that no inner fold is the held-out one.
    return PredefinedSplit(_group_parts(groups, folds, random_state + 1))


def _group_parts(groups: Any, folds: int, random_state: int) -> Integers:
    encoded = pa.array(np.asarray(groups), from_pandas=True).dictionary_encode()
    if encoded.null_count:
        raise InputError(f"row {encoded.is_null().index(True).as_py()} has no group")
    if len(encoded.dictionary) < folds:
        raise InputError(f"{folds} folds need as many groups, not {len(encoded.dictionary)}")
    one_class = np.zeros(len(encoded.dictionary), dtype=np.int64)
    return stratified_parts(one_class, folds, random_state)[encoded.indices.to_numpy()]


def survey_weights(weights: Any) -> Floats:
    """Turn survey weights into frequencies that add up to Kish's effective number of rows.

    Left as they are, weights in the thousands would pass for thousands of times the evidence.

    >>> survey_weights([500, 500]).tolist()
    [1.0, 1.0]
    """
    checked = checked_weights(weights, len(weights))
    relative = checked / checked.max()
    return relative * (relative.sum() / (relative**2).sum())


def at_base_rate(results: Scored, base_rate: float | None) -> Scored:
    """Reweight rows that were sampled by class, so that the positive one has its true share."""
    if base_rate is None:
        return results
    positive = results.program.class_targets[0].positive
    share = np.average(results.truth[0] == positive, weights=results.weights)
    if share in (0, 1):
        return results
    factors = np.where(np.arange(2) == positive, base_rate / share, (1 - base_rate) / (1 - share))
    return by_class_factors(results, factors, f"to a base rate of {base_rate:g}")


def by_class_factors(results: Scored, factors: Floats, how: str) -> Scored:
    """Multiply the weight of each labelled row by its class's factor."""
    weights = results.weights * np.where(results.truth[0] == UNKNOWN, 1, factors[results.truth[0]])
    return replace(results, basis=f"{results.basis}, weighted {how}", weights=weights)
