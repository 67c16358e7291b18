"""Compiles a decision list with its inner models to one program."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import logit

from scorewright.ir.analysis import additive_scores
from scorewright.ir.builder import ProgramBuilder, Weights, as_scores
from scorewright.ir.description import Counts, Hits, InnerModelFacts, RuleFacts
from scorewright.ir.model import Model
from scorewright.table import as_count
from scorewright.trainers.cascade.rules import (
    Rule,
    are_counts,
    lower_bound,
)
from scorewright.trainers.data import TrainingSet
from scorewright_runtime.arrays import Codes, Flags, Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.arithmetic import on_grid
from scorewright_runtime.ir.nodes import Bins, Condition, FirstMatch, Lookup, operands
from scorewright_runtime.ir.program import LabelOutput, Program
from scorewright_runtime.kernel.evaluator import Evaluator


class InnerModel(NamedTuple):
    """A model, and the positions in the list of the rules that answer with it."""

    name: str
    model: Model
    rules: list[int]


class DecisionList(NamedTuple):
    """Rules in order. Each predicts its row of class `rates`, unless one of `models` lists it."""

    bins: Sequence[Bins]
    rules: Sequence[Rule]
    rates: Floats
    models: Sequence[InnerModel]


def assemble(made: DecisionList, data: TrainingSet, cutoff: float) -> Program:
    """One program for the list and its inner models, with the rule's number as an output.

    Of two classes, it predicts the positive one beyond the probability `cutoff`.
    """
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
        sums = additive_scores(inner.model.program, inner.model.program.class_targets[0].link)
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
    numbers = LabelOutput("rule", fired, tuple(range(1, len(made.rules) + 1)))
    target = builder.target(outcome, scores, float(on_grid(logit(cutoff))))
    return builder.finish([target], [numbers])


def list_facts(
    made: DecisionList,
    program: Program,
    data: TrainingSet,
    held_out: Floats,
    confidence: float,
    threads: int | None,
) -> dict[str, Any]:
    """How the finished program does on the rows that each rule takes, for its `Description`."""
    nodes = [operands(program.outputs[-1])[0], program.class_targets[0].decision]
    codes = Evaluator(program.inputs, program.nodes, codes=nodes).run(data.frame, threads)[0]
    fired, decisions = map(data.own_rows, codes)
    making = data.weights - held_out

    def inner_facts(inner: InnerModel) -> InnerModelFacts:
        own, weights = inner.model.description, making * np.isin(fired, inner.rules)
        used = inner.model.program.used_names
        bins = [node for node in program.nodes if isinstance(node, Bins) and node.column in used]
        segment = data.reweighted(weights)
        counts = tuple(Counts.of((b.name,), segment.counted(b).counts) for b in bins)
        return InnerModelFacts(
            inner.name,
            tuple(inner.rules),
            own.method if own.conversion else "",
            counts=counts,
            exponents=own.exponents,
            relevance=own.relevance,
        )

    rules = _rule_facts(len(made.rules), fired, decisions, data, held_out, confidence)
    return {"rules": rules, "inner_models": tuple(map(inner_facts, made.models))}


def _rule_facts(
    count: int,
    fired: Codes,
    decisions: Codes,
    data: TrainingSet,
    held_out: Floats,
    confidence: float,
) -> RuleFacts:
    """The hits of each of `count` rules, and the guarantees that any held-out rows give."""
    is_right, is_event = decisions == data.labels, data.labels == data.outcome.positive
    has_event = data.outcome.scores == 1

    def total(weights: Floats) -> Floats:
        return np.bincount(fired, weights, count).astype(np.float64)

    def hits(weights: Floats) -> Hits:
        counted = [weights, weights * is_right] + [weights * is_event] * has_event
        return Hits(*(tuple(map(as_count, total(own))) for own in counted))

    facts = RuleFacts(hits(data.weights - held_out))
    if not held_out.any():
        return facts
    worth = np.ones(count)
    if not are_counts(data.weights):
        # Such weights cannot count rows, so Kish's effective number of rows stands in.
        squares = total(held_out**2)
        np.divide(total(held_out), squares, out=worth, where=squares > 0)
        facts = replace(facts, weights="fractional")
    elif data.uneven_weights is not None:
        facts = replace(facts, weights="whole")

    def thousandths(holds: Flags, confidence: float) -> Floats:
        """A lower bound on each rule's share of such rows, which rounding does not raise."""
        found, rows = worth * total(held_out * holds), worth * total(held_out)
        return np.floor(1_000 * lower_bound(found, rows, confidence))

    if has_event:
        low, of_others = (thousandths(e, (1 + confidence) / 2) for e in (is_event, ~is_event))
        ends = np.column_stack([low, 1_000 - of_others]) / 1_000
        facts = replace(facts, intervals=tuple(map(tuple, ends.tolist())))
    bounds = tuple((thousandths(is_right, confidence) / 1_000).tolist())
    return replace(facts, held_out=hits(held_out), guarantees=bounds, confidence=float(confidence))
