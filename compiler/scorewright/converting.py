"""`convert`: another library's model as one of ours, with points and reasons if it is additive."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from scorewright.importers import Converted, Naming, converted
from scorewright.ir.analysis import additive_scores
from scorewright.ir.builder import ProgramBuilder
from scorewright.ir.description import ScorecardFacts
from scorewright.ir.model import Model
from scorewright.ir.passes import simplify
from scorewright_runtime import InputError
from scorewright_runtime.arrays import Floats
from scorewright_runtime.ir.links import Logistic
from scorewright_runtime.ir.nodes import Bins, Tree, needed_for
from scorewright_runtime.ir.program import Label, Output, Program, ValueOutput

CARD_OPTIONS = ("points", "odds", "pdo", "whole_points", "reasons", "baseline")


def convert(
    source: Any,
    *,
    data: Any = None,
    target: str = "target",
    classes: Sequence[Label] | None = None,
    positive: Label | None = None,
    **card: Any,
) -> Model:
    """Make a model of one that another library fitted. Every row takes the same leaves and bins.

    Parameters
    ----------
    source : estimator or path
        A fitted estimator, booster or pipeline, or a file of LightGBM's text or XGBoost's JSON.
    data : table, optional
        Training rows, for the names and categories that the source does not store in full, and
        for the baselines of reasons.
    target : str, default "target"
        The name of the column that the model predicts.
    classes : sequence of labels, optional
        Labels for the source's classes, in its order. A booster knows them only as 0, 1 and so on.
    positive : label, optional
        The event, or bad class, of two. By default it is the second.
    **card
        For an additive model of two classes: ``points``, ``odds``, ``pdo``, ``whole_points``,
        ``reasons`` and ``baseline``, as for `Scorecard`. They change no probability.

    Returns
    -------
    Model
        Its ``description.conversion`` bounds the difference from the source's results.

    Raises
    ------
    InputError
        If the source, or one of its steps or settings, cannot be converted. The message names it.
    """
    return converted_with_card(source, data, Naming(target, classes, positive), card).model


def converted_with_card(
    source: Any, data: Any, naming: Naming, card: Mapping[str, Any]
) -> Converted:
    """A converted model with any options of a card, and its source as an oracle."""
    if unknown := card.keys() - set(CARD_OPTIONS):
        raise InputError(f"{min(unknown)} does not apply to a converted model")
    model, oracle = converted(source, data, naming)
    return Converted(_with_card(model, data, card) if card else model, oracle)


def _with_card(model: Model, data: Any, options: Mapping[str, Any]) -> Model:
    from scorewright.trainers.scorecard import Merits, Scale, Scorecard, reason_outputs

    program, card = model.program, Scorecard(points=None).set_params(**options)
    sums = additive_scores(program, link := program.targets[0].link)
    has_trees = any(isinstance(node, Tree) for node in program.nodes)
    if sums is None or has_trees or not isinstance(link, Logistic) or not program.class_targets:
        raise InputError("points and reasons need a model of two classes that is a sum of tables")
    if program.output_for("reason_1") or (card.points is not None and program.output_for("points")):
        raise InputError("the source gives points or reasons of its own")
    if card.points is None and (scale_options := options.keys() & {"odds", "pdo"}):
        raise InputError(f"{min(scale_options)} needs points")
    if data is None and card.reasons:
        raise InputError("reasons need the training rows as data, for each column's baseline")
    card.check_options()

    builder = ProgramBuilder(program.inputs)
    builder.include(program)
    to_bad = 1.0 if link.positive else -1.0
    earned = {keys: -to_bad * table[:, 0] for keys, table in sums.tables.items()}
    titles = {keys: _title(program, keys) for keys in earned}
    further: list[Output] = list(program.outputs[len(program.target_outputs) :])
    if card.points is not None:
        scale = Scale(float(card.points), float(card.odds), float(card.pdo), card.whole_points)
        earned = {keys: scale.points_of(-table) for keys, table in earned.items()}
        parts = [builder.lookup(f"points of {titles[k]}", k, table) for k, table in earned.items()]
        [base] = scale.points_of(to_bad * sums.constant - scale.score_at_zero)
        further.append(ValueOutput("points", builder.sum("points", parts, base)))
    if card.reasons:
        rows = _rows_in_cells(program, list(earned), data)
        merits = [Merits(titles[k], k, earned[k], rows[k], titles[k]) for k in earned]
        further += reason_outputs(builder, merits, card.reasons, card.baseline)
    facts = ScorecardFacts(card.points, float(card.odds), float(card.pdo), card.baseline)
    carded = simplify(Program.of(program.inputs, builder.nodes, program.targets, further))
    return Model(carded, replace(model.description, scorecard=facts))


def _title(program: Program, keys: Sequence[str]) -> str:
    nodes = needed_for(program.nodes, keys)
    return " & ".join(node.column for node in nodes if isinstance(node, Bins))


def _rows_in_cells(
    program: Program, tables: Sequence[tuple[str, ...]], data: Any
) -> dict[tuple[str, ...], Floats]:
    """How many rows fall in each cell of the tables with these keys."""
    builder = ProgramBuilder(program.inputs)
    builder.include(program)
    sizes = [math.prod(program.sizes[key] for key in keys) for keys in tables]
    cells = [
        ValueOutput(f"cell {at}", builder.lookup("cell", keys, range(size)))
        for at, (keys, size) in enumerate(zip(tables, sizes, strict=True))
    ]
    results = Model(Program.of(program.inputs, builder.nodes, program.targets, cells)).score(data)
    found = list(results.values())[len(program.target_outputs) :]
    if not len(next(iter(results.values()))):
        raise InputError("the data has no rows")
    return {
        keys: np.bincount(own.astype(np.int64), minlength=size).astype(np.float64)
        for keys, own, size in zip(tables, found, sizes, strict=True)
    }
