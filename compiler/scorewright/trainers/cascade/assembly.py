"""Makes one program of a list and of the models inside it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scorewright.passes.additive import additive_scores
from scorewright.trainers.builder import ProgramBuilder, Weights, as_scores
from scorewright.trainers.cascade.rules import Rule
from scorewright.trainers.data import TrainingSet
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.model import Model
from scorewright_runtime.nodes import Bins, Condition, FirstMatch, Lookup
from scorewright_runtime.program import Extra, Program


class InnerModel(NamedTuple):
    """A model, and the positions in the list of the rules that answer with it."""

    name: str
    model: Model
    rules: list[int]


class DecisionList(NamedTuple):
    """A rule answers with its row of class `rates`, unless one of the `models` lists it."""

    bins: Sequence[Bins]
    rules: Sequence[Rule]
    rates: Floats
    models: Sequence[InnerModel]


def assemble(made: DecisionList, data: TrainingSet) -> Program:
    outcome, builder = data.outcome, ProgramBuilder(data.inputs)
    # The inner nodes go first, as the last list in a program is the one that is exported as such.
    inner_names = [builder.include(inner.model.program) for inner in made.models]
    tested = sorted({test.column for rule in made.rules for test in rule.tests})
    keys = {column: builder.add(made.bins[column]) for column in tested}
    conditions = (
        tuple(Condition(keys[c], tuple(np.flatnonzero(ok).tolist())) for c, ok in rule.merged())
        for rule in made.rules[:-1]
    )
    fired = builder.add(FirstMatch("rule", tuple(conditions)))

    constants = as_scores(np.log(made.rates))
    tables = [Weights("rule", (fired,), constants)]
    for inner, new_names in zip(made.models, inner_names, strict=True):
        uses = np.isin(np.arange(len(made.rules)), inner.rules)
        gate = builder.recode(f"uses {inner.name}", [fired], uses, size=2)
        sums = additive_scores(inner.model.program, inner.model.program.targets[0].link)
        if sums is None:
            raise InputError("an inner model's scores must be sums of tables")
        constants[uses] = sums.constant
        for inner_keys, table in sums.tables.items():
            own_keys = [new_names[key] for key in inner_keys]
            title = f"{' and '.join(own_keys)} in {inner.name}"
            tables.append(Weights(title, (gate, *own_keys), np.vstack([0 * table, table])))
    scores = builder.additive_scores(outcome, np.zeros(outcome.scores), tables)
    if not made.models:
        # The rule's table is then the score itself, which lets a back end tabulate the link.
        scores = [node.name for node in builder.nodes if isinstance(node, Lookup)]
    numbers = Extra("rule", fired, tuple(range(1, len(made.rules) + 1)))
    return builder.finish([builder.target(outcome, scores)], [numbers])
