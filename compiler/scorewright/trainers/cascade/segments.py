"""Lists whose segments come from trees: the leaves of one, or those of several."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import logit

from scorewright.binning.statistics import class_prior
from scorewright.trainers.cascade.rules import Rows, Rule
from scorewright.trainers.cascade.shortening import Shortener
from scorewright.trainers.cascade.stages import Population, Settings, Stage, boost
from scorewright.trainers.cascade.statistics import (
    FOLDS,
    Record,
    answers,
    class_rates,
    drawn,
    lower_bound,
)
from scorewright.trainers.cascade.tree import Trees
from scorewright.trainers.folds import stratified_parts
from scorewright_runtime.arrays import Floats

_KEPT_OF_ONE_TREE = 1 / 4
_KEPT_OF_POOL = 1 / 10
_POOLED_TREES = 5
_SHARE_FOR_POOLED_TREE = 0.7
_PENALTY_FACTORS = (4.0, 2.0, 1.0, 0.5)


class Segmenter:
    """Makes a list of constants from the rows with `weights`, by the first two variants."""

    def __init__(
        self, rows: Rows, weights: Floats, settings: Settings, random: np.random.RandomState
    ) -> None:
        self.rows, self.weights, self.settings, self.random = rows, weights, settings, random
        self.prior = class_prior(rows.counts([Rule()], weights)[0])
        self.trees = Trees(rows, settings.criterion, settings.penalty, settings.max_depth)

    def boosted(self) -> Shortener:
        settings = self.settings
        fit_stage = self._exclusive if settings.segments == "exclusive" else self._intersecting
        rules = boost(fit_stage, self.rows, self.weights, settings, self.random)
        made = Shortener(rules, self.rows, self.weights)
        if settings.simplify:
            made.shorten(settings.criterion, settings.penalty)
        return made

    def _exclusive(self, population: Population) -> Stage:
        leaves = self.trees.leaves(population.fitting)
        ranked, bound = self._ranked([leaves], population)
        kept = ranked[: math.ceil(len(ranked) * _KEPT_OF_ONE_TREE)]
        return Stage(leaves, kept, bound, self._observe)

    def _intersecting(self, population: Population) -> Stage:
        """Where segments intersect, the best bound decides. So the model is their ranking."""
        trees = [
            self.trees.leaves(drawn(population.fitting, _SHARE_FOR_POOLED_TREE, self.random))
            for _ in range(_POOLED_TREES)
        ]
        ranked, bound = self._ranked(trees, population)
        count = math.ceil(len(ranked) * _KEPT_OF_POOL)
        kept = ranked[:count]
        if self.settings.segments == "intersecting-all":
            inside = population.fitting * self.rows.covered(kept, population.fitting)
            kept += [rule for rule in ranked[count:] if self.rows.covered([rule], inside).any()]
        return Stage([*ranked, Rule()], kept, bound, self._observe)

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

    def _observe(self, rules: list[Rule], population: Population) -> Record:
        fitted, observed = population.counts(self.rows, rules)
        return Record.of_constants(class_rates(fitted, self.prior), observed)


def cross_validated(
    rows: Rows, weights: Floats, settings: Settings, random: np.random.RandomState
) -> Settings:
    """The settings, with that multiple of their penalty which does best out of fold."""
    if len(weights) < FOLDS:
        return settings
    parts = stratified_parts(rows.labels, FOLDS, random)

    def loss_on(fold: Floats, candidate: Settings) -> float:
        made = Segmenter(rows, weights - fold, candidate, random).boosted()
        record = Record.of_constants(answers(made.counts), rows.counts(made.rules, fold))
        return record.loss(settings.criterion)

    return min(
        (replace(settings, penalty=factor * settings.penalty) for factor in _PENALTY_FACTORS),
        key=lambda one: sum(loss_on(weights * (parts == part), one) for part in range(FOLDS)),
    )
