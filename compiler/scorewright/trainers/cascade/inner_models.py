"""Other scorewright classifiers inside a cascade: the model of a segment, or a black box."""

import copy

import numpy as np
from sklearn.base import clone

from scorewright.ir.model import Model
from scorewright.trainers.base import Classifier
from scorewright.trainers.binning.statistics import class_prior
from scorewright.trainers.cascade.boosting import Population, Settings, Stage, boost
from scorewright.trainers.cascade.decision_list import InnerModel, Simplifier
from scorewright.trainers.cascade.rules import FOLDS, BinnedRows, Performance, Rule, lower_bound
from scorewright.trainers.cascade.tree import Trees
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.folds import stratified_parts
from scorewright_runtime.arrays import Floats, Integers

_MAX_KEPT = 2


def fitted(classifier: Classifier, data: TrainingSet) -> Model | None:
    """A model with the cascade's own classes, or None if the rows are all of one class."""
    return clone(classifier)._train(data) if np.count_nonzero(data.class_weights) > 1 else None


def out_of_fold(
    classifier: Classifier | None, data: TrainingSet, weights: Floats, parts: Integers
) -> tuple[Floats, Floats]:
    """Each row's error (0 or 1) and log loss, from a model fitted to `weights` of the other folds.

    Without a classifier, the model is a constant.
    """
    errors, losses = np.zeros((2, len(weights)))
    for part in range(FOLDS):
        rest, own = data.reweighted(weights * (parts != part)), np.flatnonzero(parts == part)
        if classifier is not None and (model := fitted(classifier, rest)):
            rates = model.scorer.probabilities(data.table, classifier.n_jobs).T[data.rows[own]]
        else:
            rates = np.tile(class_prior(rest.class_weights), (len(own), 1))
        errors[own] = rates.argmax(axis=1) != data.labels[own]
        of_label = rates[np.arange(len(own)), data.labels[own]]
        losses[own] = -np.log(of_label.clip(np.finfo(np.float64).eps))
    return errors, losses


def segment_models(
    classifier: Classifier, data: TrainingSet, owners: Integers, random: np.random.RandomState
) -> list[InnerModel]:
    """A model for each rule on whose rows it beats a constant, out of fold."""
    models = []
    for position in np.unique(owners).tolist():
        segment = data.reweighted(data.weights * (owners == position))
        parts = stratified_parts(segment.labels, FOLDS, random)
        own, constant = (
            out_of_fold(rival, segment, segment.weights, parts)[1] for rival in (classifier, None)
        )
        if (constant - own) @ segment.weights > 1 and (model := fitted(classifier, segment)):
            models.append(InnerModel(f"model of rule {position + 1}", model, [position]))
    return models


class BlackBox:
    """Boosts a list whose rules say which stage's classifier predicts.

    A classifier has no segments, so a small tree finds where it is right out of fold.
    """

    def __init__(
        self,
        classifier: Classifier,
        data: TrainingSet,
        rows: BinnedRows,
        settings: Settings,
        random: np.random.RandomState,
    ) -> None:
        self.classifier, self.data, self.rows = classifier, data, rows
        self.settings, self.random = settings, random
        self._parts = stratified_parts(data.labels, FOLDS, random)
        self._weights_of_stage: list[Floats] = []

    def boosted(self) -> tuple[Simplifier, list[InnerModel]]:
        rules = boost(self._stage, self.rows, self.data.weights, self.settings, self.random)
        short, models = Simplifier(rules, self.rows, self.data.weights), []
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
        best = np.argsort(bounds, kind="stable")[:_MAX_KEPT].tolist()
        kept = [leaves[i] for i in best if bounds[i] * (right + wrong).sum() < wrong.sum()]

        def observe(rules: list[Rule], reaching: Population) -> Performance:
            weights = reaching.observing * self.rows.covered(rules, reaching.observing)
            return Performance(len(rules), weights.sum(), *(np.array([errors, losses]) @ weights))

        return Stage([Rule()], kept, float(bounds.min()), observe)
