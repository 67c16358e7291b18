"""Stages whose model has no segments: a small tree finds where that model is right."""

import copy

import numpy as np

from scorewright.trainers.base import Classifier
from scorewright.trainers.cascade.assembly import InnerModel
from scorewright.trainers.cascade.inner_models import fitted, out_of_fold
from scorewright.trainers.cascade.rules import Rows, Rule
from scorewright.trainers.cascade.shortening import Shortener
from scorewright.trainers.cascade.stages import Population, Settings, Stage, boost
from scorewright.trainers.cascade.statistics import FOLDS, Record, lower_bound
from scorewright.trainers.cascade.tree import Trees
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.folds import stratified_parts
from scorewright_runtime.arrays import Floats

_MOST_KEPT = 2


class BlackBox:
    """Makes a list by the third variant, whose rules say which stage's model answers."""

    def __init__(
        self,
        classifier: Classifier,
        data: TrainingSet,
        rows: Rows,
        settings: Settings,
        random: np.random.RandomState,
    ) -> None:
        self.classifier, self.data, self.rows = classifier, data, rows
        self.settings, self.random = settings, random
        self._parts = stratified_parts(data.labels, FOLDS, random)
        self._weights_of_stage: list[Floats] = []

    def boosted(self) -> tuple[Shortener, list[InnerModel]]:
        rules = boost(self._stage, self.rows, self.data.weights, self.settings, self.random)
        short, models = Shortener(rules, self.rows, self.data.weights), []
        for stage, weights in enumerate(self._weights_of_stage):
            own = [position for position, rule in enumerate(short.rules) if rule.stage == stage]
            if own and (model := fitted(self.classifier, self.data.reweighted(weights))):
                models.append(InnerModel(f"model of stage {stage + 1}", model, own))
        return short, models

    def _stage(self, population: Population) -> Stage:
        self._weights_of_stage.append(population.fitting)
        errors, losses = out_of_fold(self.classifier, self.data, population.fitting, self._parts)
        marked = copy.copy(self.rows)
        marked.labels, marked.classes = errors.astype(np.int64), 2
        trees = Trees(marked, "log_loss", self.settings.penalty, self.settings.max_depth)
        leaves = trees.leaves(population.fitting)
        right, wrong = marked.counts(leaves, population.observing).T
        bounds = 1 - lower_bound(right, right + wrong, self.settings.confidence)
        best = np.argsort(bounds, kind="stable")[:_MOST_KEPT].tolist()
        kept = [leaves[i] for i in best if bounds[i] * (right + wrong).sum() < wrong.sum()]

        def observe(rules: list[Rule], reaching: Population) -> Record:
            weights = reaching.observing * self.rows.covered(rules, reaching.observing)
            return Record(len(rules), weights.sum(), *(np.array([errors, losses]) @ weights))

        return Stage([Rule()], kept, float(bounds.min()), observe)
