"""Other classifiers inside a cascade: the model of a segment, or a black box."""

import copy
from dataclasses import replace
from itertools import chain

import numpy as np
from sklearn.base import clone

from scorewright.ir.model import Model
from scorewright.trainers.base import Classifier
from scorewright.trainers.binning.statistics import class_prior
from scorewright.trainers.cascade.boosting import (
    Population,
    Settings,
    Stage,
    additional_segments,
    boost,
    grown,
)
from scorewright.trainers.cascade.decision_list import InnerModel
from scorewright.trainers.cascade.rules import FOLDS, BinnedRows, Performance, Rule, lower_bound
from scorewright.trainers.cascade.simplifier import Simplifier
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.folds import stratified_parts
from scorewright_runtime.arrays import Floats, Integers

_MAX_KEPT = 2


def fitted(classifier: Classifier, data: TrainingSet) -> Model | None:
    """A model with the cascade's own classes, or None if the rows are all of one class."""
    return clone(classifier)._train(data) if np.count_nonzero(data.class_weights) > 1 else None


def out_of_fold(
    classifier: Classifier | None, data: TrainingSet, weights: Floats, parts: Integers
) -> Floats:
    """Each row's error and log loss, from a model fitted to `weights` of the other folds."""
    marks = np.zeros((2, len(weights)))
    for part in range(FOLDS):
        own = np.flatnonzero(parts == part)
        marks[:, own] = _marked(classifier, data, weights * (parts != part), own)
    return marks


def _marked(
    classifier: Classifier | None, data: TrainingSet, weights: Floats, rows: Integers
) -> Floats:
    """The errors (0 or 1) and log losses on `rows` of a fit to `weights`, or of a constant."""
    fitting, labels = data.reweighted(weights), data.labels[rows]
    if classifier is not None and (model := fitted(classifier, fitting)):
        rates = model.scorer.probabilities(data.table, classifier.n_jobs).T[data.rows[rows]]
    else:
        rates = np.tile(class_prior(fitting.class_weights), (len(rows), 1))
    of_label = rates[np.arange(len(rows)), labels].clip(np.finfo(np.float64).eps)
    return np.array([rates.argmax(axis=1) != labels, -np.log(of_label)])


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

    A classifier has no segments, so a small tree finds the observing rows that it gets right.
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
        short.drop_small(self.settings.min_rows)
        for stage, weights in enumerate(self._weights_of_stage):
            own = [position for position, rule in enumerate(short.rules) if rule.stage == stage]
            if own and (model := fitted(self.classifier, self.data.reweighted(weights))):
                models.append(InnerModel(f"model of stage {stage + 1}", model, own))
        return short, models

    def _stage(self, population: Population) -> Stage:
        self._weights_of_stage.append(population.fitting)
        errors, _ = marks = self._marks(population)
        marked = copy.copy(self.rows)
        marked.labels, marked.classes = errors.astype(np.int64), 2
        observing, settings = population.observing, replace(self.settings, criterion="log_loss")
        trees = grown(marked, observing, settings, self.random)
        right, wrong = np.vstack([marked.counts(leaves, observing) for leaves in trees]).T
        bounds = 1 - lower_bound(right, right + wrong, settings.confidence)
        leaves = list(chain(*trees))
        ranked = [leaves[i] for i in np.argsort(bounds, kind="stable")]
        kept = min(_MAX_KEPT, int((bounds * observing.sum() < errors @ observing).sum()))
        additional = additional_segments(marked, observing, settings, ranked, kept)

        def observe(rules: list[Rule], reaching: Population) -> Performance:
            weights = reaching.observing * self.rows.covered(rules, reaching.observing)
            return Performance(len(rules), weights.sum(), *(marks @ weights))

        return Stage([Rule()], ranked[:kept], float(bounds.min()), observe, additional)

    def _marks(self, population: Population) -> Floats:
        """Each row's error and log loss, from a model that was not fitted to it."""
        if population.observing is population.fitting:
            return out_of_fold(self.classifier, self.data, population.fitting, self._parts)
        return _marked(self.classifier, self.data, population.fitting, np.arange(len(self._parts)))
