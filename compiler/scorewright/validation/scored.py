"""A model's results beside the true outcomes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from scorewright.trainers.data import checked_weights
from scorewright_runtime.arrays import Array, Floats, Integers
from scorewright_runtime.conversion import is_gap
from scorewright_runtime.errors import InputError
from scorewright_runtime.model import Model
from scorewright_runtime.program import LabelOutput, ProbabilityOutput, Program, Target

UNKNOWN = -1  # the class number of a row without an outcome


class TargetResults(NamedTuple):
    """One target's rows that have an outcome and a weight; `rows` gives their positions."""

    target: Target
    rows: Integers
    truth: Integers
    predicted: Integers
    probabilities: Floats  # rows by classes
    weights: Floats


@dataclass(frozen=True)
class Scored:
    """Rows scored by `Scorer.score_coded`. `basis` says which rows they are, for a reader.

    `truth` has a row for each target, with each row's class number or `UNKNOWN`.
    """

    basis: str
    program: Program
    outputs: dict[str, Array]
    truth: Integers
    weights: Floats

    def by_target(self) -> Iterator[TargetResults]:
        outputs = self.program.outputs
        decisions = [output.name for output in outputs if isinstance(output, LabelOutput)]
        for target, truth, decision in zip(
            self.program.targets, self.truth, decisions, strict=False
        ):
            rows = np.flatnonzero((truth != UNKNOWN) & (self.weights > 0))
            given = {
                output.class_number: self.outputs[output.name][rows]
                for output in outputs
                if isinstance(output, ProbabilityOutput) and output.link == target.link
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
    model: Model, X: Any, y: Any, sample_weight: Any = None, basis: str = "the given rows"
) -> Scored:
    """Score labelled rows. For a sequence, `y` has a column for each position."""
    outputs = model.scorer.score_coded(X)
    truth = class_numbers(model.program, y)
    rows = len(next(iter(outputs.values())))
    if truth.shape[1] != rows:
        raise InputError(f"there are {rows} rows but {truth.shape[1]} labels")
    return Scored(basis, model.program, outputs, truth, checked_weights(sample_weight, rows))


def class_numbers(program: Program, y: Any) -> Integers:
    """The class number of each label in `y`: a row for each target."""
    columns = label_columns(y)
    if len(columns) != len(program.targets):
        raise InputError(f"the model has {len(program.targets)} target(s), not {len(columns)}")
    truth = np.full((len(columns), len(columns[0])), UNKNOWN)
    for numbers, labels, target in zip(truth, columns, program.targets, strict=True):
        gaps = (
            np.fromiter(map(is_gap, labels), np.bool_)
            if labels.dtype == object
            else labels != labels
        )
        known = np.flatnonzero(~gaps)
        for number, label in enumerate(target.classes):
            numbers[known[labels[known] == label]] = number
        for row in known[numbers[known] == UNKNOWN]:
            if labels[row] != "":
                raise InputError(f"target {target.name!r}, row {row}: {labels[row]!r} is no class")
    return truth


def label_columns(y: Any) -> list[Array]:
    if hasattr(y, "columns"):
        return [np.asarray(y[name]) for name in getattr(y, "column_names", y.columns)]
    labels = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    return list(labels.reshape(len(labels), -1).T)
