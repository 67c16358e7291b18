"""Simplifies a boosted decision list, and compiles it with its inner models to one program."""

from collections.abc import Callable, Sequence
from functools import partial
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
    BinnedRows,
    Criterion,
    Rule,
    are_counts,
    loss,
    lower_bound,
)
from scorewright.trainers.data import TrainingSet
from scorewright_runtime.arrays import Codes, Flags, Floats, Integers
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.arithmetic import on_grid
from scorewright_runtime.ir.nodes import Bins, Condition, FirstMatch, Lookup, operands
from scorewright_runtime.ir.program import LabelOutput, Program
from scorewright_runtime.kernel.evaluator import Evaluator

_PRICE = 1 / 4  # of a rule, and of each of its tests, as a share of the penalty


class Simplifier:
    """A decision list being simplified. `owners` has each row's rule, or -1 if it has no weight.

    Rules and tests that decide no row are dropped at once; `simplify` drops more.
    """

    def __init__(self, rules: Sequence[Rule], rows: BinnedRows, weights: Floats) -> None:
        self.rows, self.weights = rows, weights
        self.rules = [*rules[:-1], Rule((), rules[-1].stage)]
        self.owners = np.full(len(weights), -1)
        subset = np.flatnonzero(weights > 0)
        self.owners[subset] = rows.owners(self.rules, subset)
        self.counts = rows.tally(self.owners[subset], len(rules), subset, weights)
        self._drop_idle()

    def simplify(self, criterion: Criterion, penalty: float) -> None:
        """Drop tests and rules while that lowers the loss plus their price."""
        while self._drop_rule(criterion, penalty) or self._drop_tests(criterion, penalty):
            pass
        self._drop_idle()

    def drop_small(self, min_rows: float) -> bool:
        """Pass on the rows of each rule that takes under `min_rows`; say whether there was one."""
        before = len(self.rules)
        while len(self.rules) > 1 and (sizes := self.counts.sum(axis=1)).min() < min_rows:
            number = int(sizes.argmin())
            if number < len(self.rules) - 1:
                self._move(*self._passed_on(number))
            else:  # no rule follows the default, so the one before it takes its place
                own = np.flatnonzero(self.owners == number)
                self._move(own, np.full(len(own), number - 1))
            self._drop_idle()
        return len(self.rules) < before

    def _passed_on(self, number: int) -> tuple[Integers, Integers]:
        """A rule's rows, and the later rule that would take each."""
        own = np.flatnonzero(self.owners == number)
        return own, number + 1 + self.rows.owners(self.rules[number + 1 :], own)

    def _drop_idle(self) -> None:
        taken = np.bincount(self.owners + 1, minlength=len(self.rules) + 1)[1:]
        for number in reversed(np.flatnonzero(taken == 0).tolist()):
            self._remove(number)
        self.rules[-1] = Rule((), self.rules[-1].stage)
        for number in range(len(self.rules) - 1):
            self._widen(number, lambda taken, _: len(taken), 0)

    def _drop_tests(self, criterion: Criterion, penalty: float) -> bool:
        cost = partial(self._cost, criterion=criterion)
        numbers = range(len(self.rules) - 1)
        return sum(self._widen(number, cost, _PRICE * penalty) for number in numbers) > 0

    def _widen(self, number: int, cost: Callable[[Integers, Integers], float], price: float) -> int:
        """Drop a rule's cheapest test while that costs at most `price`; say how many went."""
        tests, stage = self.rules[number]
        failing = [~self.rows.passing(test) for test in tests]
        while len(failing) > 1:
            failures = np.sum(failing, axis=0, dtype=np.uint8)
            near = np.flatnonzero((failures == 1) & (self.owners > number))
            taken = (near.compress(fails[near]) for fails in failing)
            moves = [(rows, np.full(len(rows), number)) for rows in taken]
            costs = [cost(*move) for move in moves]
            best = int(np.argmin(costs))
            if costs[best] > price:
                break
            self._move(*moves[best])
            del failing[best]
            kept = self.rules[number].tests
            self.rules[number] = Rule(kept[:best] + kept[best + 1 :], stage)
        return len(tests) - len(failing)

    def _drop_rule(self, criterion: Criterion, penalty: float) -> bool:
        moves, savings = [], []
        for number, rule in enumerate(self.rules[:-1]):
            moves.append(self._passed_on(number))
            price = (1 + len(rule.tests)) * _PRICE * penalty
            savings.append(price - self._cost(*moves[-1], criterion))
        if max(savings, default=-1) < 0:
            return False
        best = int(np.argmax(savings))
        self._move(*moves[best])
        self._remove(best)
        return True

    def _after(self, moved: Integers, owners: Integers) -> Floats:
        size = len(self.rules)
        lost = self.rows.tally(self.owners[moved], size, moved, self.weights)
        # Fractions that should cancel may not quite.
        return (self.counts - lost).clip(0) + self.rows.tally(owners, size, moved, self.weights)

    def _cost(self, moved: Integers, owners: Integers, criterion: Criterion) -> float:
        rises = loss(self._after(moved, owners), criterion) - loss(self.counts, criterion)
        return float(rises.sum())

    def _move(self, moved: Integers, owners: Integers) -> None:
        self.counts = self._after(moved, owners)
        self.owners[moved] = owners

    def _remove(self, number: int) -> None:
        del self.rules[number]
        self.counts = np.delete(self.counts, number, axis=0)
        self.owners -= self.owners > number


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
