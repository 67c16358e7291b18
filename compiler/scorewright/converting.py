"""`convert`: another library's model as one of ours, with points and reasons if it is additive."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec.structs import replace

from scorewright.cards import Card, Characteristic, Design, with_grades
from scorewright.cards.events import evident_event, question
from scorewright.importers import Converted, Naming, converted
from scorewright.ir.analysis import additive_scores
from scorewright.ir.builder import ProgramBuilder
from scorewright.ir.model import Model
from scorewright.ir.passes import simplify
from scorewright.monitoring import counted
from scorewright_runtime import InputError
from scorewright_runtime.arrays import Floats
from scorewright_runtime.frames import column_names
from scorewright_runtime.ir.links import Logistic
from scorewright_runtime.ir.nodes import Bins, Tree, needed_for
from scorewright_runtime.ir.program import Label, Program, ValueOutput

_CARD_OPTIONS = {"points", "odds", "pdo", "whole_points", "higher_points", "reasons", "baseline"}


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
        Training rows, for the names and categories that the source does not store in full, for
        the baselines of reasons, and for the counts that drift and the report compare with.
    target : str, default "target"
        The name of the column that the model predicts.
    classes : sequence of labels, optional
        Labels for the source's classes, in its order. A booster knows them only as 0, 1 and so on.
    positive : label, optional
        The event, or bad class, of two. By default it is the second.
    **card
        For an additive model of two classes: ``points``, ``odds``, ``pdo``, ``whole_points``,
        ``higher_points``, ``reasons`` and ``baseline``, as for `Scorecard`; for any model of two
        classes, ``grades``. They change no probability.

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
    additive = {name: value for name, value in card.items() if name != "grades"}
    if unknown := additive.keys() - _CARD_OPTIONS:
        raise InputError(f"{min(unknown)} does not apply to a converted model")
    model, oracle = converted(source, data, naming)
    if additive:
        model = _with_card(model, data, additive, naming.positive is not None)
    if card.get("grades"):
        model = with_grades(model, card["grades"])
    return Converted(model if data is None else _counted(model, data), oracle)


def _counted(model: Model, data: Any) -> Model:
    """With the counts of each class too, if the rows hold the target as the model knows it."""
    if (target := model.program.targets[0].name) in (column_names(data) or ()):
        with suppress(InputError):
            return counted(model, data, data[target])
    return counted(model, data)


def _with_card(model: Model, data: Any, options: Mapping[str, Any], is_stated: bool) -> Model:
    """With points or reasons beside the source's own score. `is_stated`: the event was named."""
    program, link = model.program, model.program.targets[0].link
    settings: dict[str, Any] = {"points": None, **options}
    design = Design(**settings)
    sums = additive_scores(program, link)
    has_trees = any(isinstance(node, Tree) for node in program.nodes)
    if sums is None or has_trees or not isinstance(link, Logistic) or not program.class_targets:
        raise InputError("points and reasons need a model of two classes that is a sum of tables")
    if program.output_for("reason_1") or (design.scale and program.output_for("points")):
        raise InputError("the source gives points or reasons of its own")
    if design.scale is None and (scale_options := options.keys() & {"odds", "pdo"}):
        raise InputError(f"{min(scale_options)} needs points")
    if data is None and design.reasons:
        raise InputError("reasons need the training rows as data, for each column's baseline")
    if design.baseline == "cutoff":
        raise InputError("a converted model's baseline must be 'mean' or 'best'")
    [target], is_bad = program.class_targets, design.direction < 0
    evident = evident_event(target.name, target.classes, is_bad=is_bad)
    if not is_stated and evident != target.classes[link.positive]:
        raise InputError(question(target.name, target.classes, is_bad=is_bad))

    sign, nodes = 1.0 if link.positive else -1.0, {node.name: node for node in program.nodes}
    rows = {} if data is None else _rows_in_cells(program, list(sums.tables), data)
    tables = [
        Characteristic(
            _title(program, keys),
            keys,
            sign * table[:, 0],
            rows.get(keys, np.zeros(len(table))),
            bins if not keys[1:] and isinstance(bins := nodes[keys[0]], Bins) else None,
        )
        for keys, table in sums.tables.items()
    ]
    card = Card(design, sign * sums.constant.item(), tables)
    builder = ProgramBuilder(program.inputs)
    builder.include(program)
    further = [*program.outputs[len(program.target_outputs) :], *card.outputs(builder, link.score)]
    carded = simplify(Program.of(program.inputs, builder.nodes, program.targets, further))
    return Model(carded, replace(model.description, **card.facts))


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
