"""The boosting loop, the choice of the list's length, and stages whose segments are tree leaves."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.special import logit

from scorewright.trainers.binning.statistics import class_prior
from scorewright.trainers.cascade.rules import (
    FOLDS,
    BinnedRows,
    Criterion,
    Performance,
    Rule,
    class_rates,
    lower_bound,
    rule_probabilities,
    subsample,
)
from scorewright.trainers.cascade.simplifier import Simplifier
from scorewright.trainers.cascade.tree import Trees
from scorewright.trainers.folds import stratified_parts
from scorewright_runtime.arrays import Floats

Segments: TypeAlias = Literal["exclusive", "intersecting", "intersecting-all"]
Observe: TypeAlias = Literal["training", "reserved"]
Length: TypeAlias = Literal["penalty", "observed", "bound"]

_MIN_ROWS = 20  # fewer than this start no stage
_RESERVED_SHARE = 1 / 3

_KEPT_OF_ONE_TREE = 1 / 4
_KEPT_OF_POOL = 1 / 10
_POOLED_TREES = 5
_SHARE_FOR_POOLED_TREE = 0.7
_PENALTY_FACTORS = (4.0, 2.0, 1.0, 0.5)


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters of the same names, with the penalty as a number."""

    segments: Segments
    criterion: Criterion
    penalty: float
    max_depth: int
    max_stages: int
    observe: Observe
    exclusion: float
    stop_margin: float | None
    length: Length
    simplify: bool
    confidence: float
    min_rows: float = 0.0


class Population(NamedTuple):
    """The weights of the rows that a stage is fitted to, and of those that it is observed on."""

    fitting: Floats
    observing: Floats

    def map(self, change: Callable[[Floats], Floats]) -> "Population":
        fitting = change(self.fitting)
        shared = self.observing is self.fitting
        return Population(fitting, fitting if shared else change(self.observing))

    def counts(self, rows: BinnedRows, rules: Sequence[Rule]) -> "Population":
        return self.map(lambda weights: rows.counts(rules, weights))


class Stage(NamedTuple):
    """A stage's whole model as a list of rules, and the segments of it that are kept.

    `best_bound` is the lowest upper bound on a segment's error rate. `observe` measures the
    model on the observing rows that some rules cover. The `additional` segments make no rules,
    but later stages are not fitted to their rows.
    """

    whole: list[Rule]
    kept: list[Rule]
    best_bound: float
    observe: Callable[[list[Rule], Population], Performance]
    additional: Sequence[Rule] = ()


def boost(
    fit_stage: Callable[[Population], Stage],
    rows: BinnedRows,
    weights: Floats,
    settings: Settings,
    random: np.random.RandomState,
) -> list[Rule]:
    """Run the stages and return the best list, as judged by `settings.length`.

    List J is the rules kept by the stages before J, followed by the whole model of stage J.
    """
    lists, records = zip(*_candidates(fit_stage, rows, weights, settings, random), strict=True)
    costs = [_cost(record, stages, settings) for stages, record in enumerate(records, 1)]
    return lists[np.argmin(costs)]


def _cost(record: Performance, stages: int, settings: Settings) -> float:
    if settings.length == "penalty":
        return record.loss(settings.criterion) + settings.penalty * record.rules
    if settings.length == "observed":
        return record.errors
    # A bound that holds for all the lists up to this one shares its risk among them.
    confidence = 1 - (1 - settings.confidence) / stages
    return 1 - float(lower_bound(record.rows - record.errors, record.rows, confidence))


def _candidates(
    fit_stage: Callable[[Population], Stage],
    rows: BinnedRows,
    weights: Floats,
    settings: Settings,
    random: np.random.RandomState,
) -> Iterator[tuple[list[Rule], Performance]]:
    remaining = Population(weights, weights)
    if settings.observe == "reserved":
        reserved = subsample(weights, _RESERVED_SHARE, random)
        if reserved.any() and (reserved < weights).any():
            remaining = Population(weights - reserved, reserved)
    # Uncertain exclusion and additional segments make these differ from the remaining rows.
    reaching = remaining
    rules: list[Rule] = []
    record = Performance()
    for number in range(settings.max_stages):
        stage = fit_stage(remaining)
        whole, kept = ([Rule(r.tests, number) for r in part] for part in (stage.whole, stage.kept))
        of_whole = stage.observe(whole, reaching)
        yield rules + whole, record + of_whole
        if not kept or not _is_promising(stage, of_whole, settings.stop_margin):
            return
        rules, record = rules + kept, record + stage.observe(kept, reaching)
        reaching = reaching.map(partial(_excluded, rows, kept, 1.0, random))
        retained = [*kept, *stage.additional]
        remaining = remaining.map(partial(_excluded, rows, retained, settings.exclusion, random))
        if min(reaching.fitting.sum(), remaining.fitting.sum()) < _MIN_ROWS:
            return


def _is_promising(stage: Stage, record: Performance, margin: float | None) -> bool:
    return margin is None or stage.best_bound * record.rows < (1 - margin) * record.errors


def _excluded(
    rows: BinnedRows,
    rules: list[Rule],
    chance: float,
    random: np.random.RandomState,
    weights: Floats,
) -> Floats:
    covered = weights * rows.covered(rules, weights)
    return weights - (covered if chance == 1 else subsample(covered, chance, random))


def grown(
    rows: BinnedRows, weights: Floats, settings: Settings, random: np.random.RandomState
) -> list[list[Rule]]:
    """The leaves of one tree or, for intersecting segments, of several on subsets of the rows."""
    trees = Trees(rows, settings.criterion, settings.penalty, settings.max_depth, settings.min_rows)
    if settings.segments == "exclusive":
        return [trees.leaves(weights)]
    subsets = (subsample(weights, _SHARE_FOR_POOLED_TREE, random) for _ in range(_POOLED_TREES))
    return list(map(trees.leaves, subsets))


def additional_segments(
    rows: BinnedRows, weights: Floats, settings: Settings, ranked: list[Rule], kept: int
) -> list[Rule]:
    """Under claim 6, the other segments that share a row with one of the first `kept`."""
    if settings.segments != "intersecting-all":
        return []
    inside = weights * rows.covered(ranked[:kept], weights)
    return [rule for rule in ranked[kept:] if rows.covered([rule], inside).any()]


class Segmenter:
    """Boosts a list whose rules are the leaves of trees, and predict constant class rates."""

    def __init__(
        self, rows: BinnedRows, weights: Floats, settings: Settings, random: np.random.RandomState
    ) -> None:
        self.rows, self.weights, self.settings, self.random = rows, weights, settings, random
        self.prior = class_prior(rows.counts([Rule()], weights)[0])

    def boosted(self) -> Simplifier:
        settings = self.settings
        rules = boost(self._stage, self.rows, self.weights, settings, self.random)
        made = Simplifier(rules, self.rows, self.weights)
        if settings.simplify:
            made.simplify(settings.criterion, settings.penalty)
        while made.drop_small(settings.min_rows) and settings.simplify:
            made.simplify(settings.criterion, settings.penalty)
        return made

    def _stage(self, population: Population) -> Stage:
        trees = grown(self.rows, population.fitting, self.settings, self.random)
        ranked, bound = self._ranked(trees, population)
        if self.settings.segments == "exclusive":
            kept = math.ceil(len(ranked) * _KEPT_OF_ONE_TREE)
            return Stage(trees[0], ranked[:kept], bound, self._observe)
        # The best merit arbitrates, so an additional segment never answers a kept one's row.
        kept = math.ceil(len(ranked) * _KEPT_OF_POOL)
        additional = additional_segments(self.rows, population.fitting, self.settings, ranked, kept)
        return Stage([*ranked, Rule()], ranked[:kept], bound, self._observe, additional)

    def _ranked(self, trees: list[list[Rule]], population: Population) -> tuple[list[Rule], float]:
        """The leaves that have a test, best first, and the least bound on a leaf's error rate."""
        by_tree = [population.counts(self.rows, leaves) for leaves in trees]
        fitted, observed = map(np.vstack, zip(*by_tree, strict=True))
        sizes = observed.sum(axis=1, keepdims=True)
        bounds = lower_bound(observed, sizes, self.settings.confidence)
        merits = accuracy = bounds[np.arange(len(bounds)), fitted.argmax(axis=1)]
        if self.settings.criterion == "log_loss":
            # How surely some class is commoner here than overall: risky counts as much as safe.
            overall = class_prior(by_tree[0].observing.sum(axis=0))
            merits = (logit(bounds) - logit(overall)).max(axis=1)
        leaves = [leaf for tree in trees for leaf in tree]
        ranked = (leaves[i] for i in np.argsort(-merits, kind="stable"))
        return [leaf for leaf in ranked if leaf.tests], 1 - accuracy.max()

    def _observe(self, rules: list[Rule], population: Population) -> Performance:
        fitted, observed = population.counts(self.rows, rules)
        return Performance.of_constants(class_rates(fitted, self.prior), observed)


def cross_validated(
    rows: BinnedRows, weights: Floats, settings: Settings, random: np.random.RandomState
) -> Settings:
    """The settings, with that multiple of their penalty which does best out of fold."""
    if len(weights) < FOLDS:
        return settings
    parts = stratified_parts(rows.labels, FOLDS, random)

    def loss_on(fold: Floats, candidate: Settings) -> float:
        made = Segmenter(rows, weights - fold, candidate, random).boosted()
        record = Performance.of_constants(
            rule_probabilities(made.counts), rows.counts(made.rules, fold)
        )
        return record.loss(settings.criterion)

    return min(
        (replace(settings, penalty=factor * settings.penalty) for factor in _PENALTY_FACTORS),
        key=lambda one: sum(loss_on(weights * (parts == part), one) for part in range(FOLDS)),
    )
