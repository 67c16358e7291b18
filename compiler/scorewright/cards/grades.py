"""Rating grades: bands of the score, from a master scale of probabilities."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any

from msgspec.structs import replace

from scorewright.cards.events import require_intended_event
from scorewright.ir.analysis import logistic_target
from scorewright.ir.description import Grade
from scorewright.ir.model import Model, model_of
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import Band, Namespace, is_portable, needed_for
from scorewright_runtime.ir.program import LabelOutput


def master_scale(grades: Mapping[str, float]) -> tuple[Grade, ...]:
    """The grades in rising order of their upper probabilities, of which the last must be 1."""
    if not isinstance(grades, Mapping) or len(grades) < 2:
        raise InputError("grades must give two or more names, each with its upper probability")
    for name, high in grades.items():
        if not is_portable(str(name)):
            raise InputError(f"{name!r} cannot name a grade")
        if not (isinstance(high, Real) and 0 < float(high) <= 1):
            raise InputError(f"grade {name!r} must end at a probability up to 1, not {high!r}")
    ordered = sorted((float(high), str(name)) for name, high in grades.items())
    for (low, one), (high, other) in pairwise(ordered):
        if low == high:
            raise InputError(f"grades {one!r} and {other!r} end at the same probability")
    if ordered[-1][0] < 1:
        raise InputError(f"the last grade, {ordered[-1][1]!r}, must end at 1 to hold every row")
    bounds = pairwise([(0.0, ""), *ordered])
    return tuple(Grade(name, low, high) for (low, _), (high, name) in bounds)


def grade_band(name: str, score: str, grades: Sequence[Grade]) -> Band:
    return Band(name, score, tuple(math.log(g.low / (1 - g.low)) for g in grades[1:]))


def with_grades(model: Any, grades: Mapping[str, float]) -> Model:
    """A copy of a model of two classes with the output `grade`, in place of any that it had.

    Parameters
    ----------
    model : Model or fitted estimator
        Any model with one logistic score.
    grades : dict of str to float
        The master scale: for each grade, the probability of the positive class below which it
        ends, such as ``{"A": 0.01, "B": 0.05, "C": 1}``.
    """
    model, scale = model_of(model), master_scale(grades)
    program = model.program
    require_intended_event(model, "grading")
    _, link = logistic_target(program, "grading")
    outputs = tuple(output for output in program.outputs if output.role != "grade")
    program = replace(program, outputs=outputs)
    nodes = needed_for(program.nodes, program.roots)
    band = grade_band(Namespace(node.name for node in nodes).claim("grade"), link.score, scale)
    name = Namespace(column.name for column in (*program.inputs, *outputs)).claim("grade")
    output = LabelOutput(name, band.name, tuple(grade.name for grade in scale), "grade")
    program = replace(program, nodes=(*nodes, band), outputs=(*outputs, output))
    return Model(program, replace(model.description, grades=scale))
