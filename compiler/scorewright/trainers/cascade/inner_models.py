"""Other scorewright classifiers inside a cascade: a black box, or the model of a segment."""

from typing import Any

import numpy as np
from sklearn.base import clone

from scorewright.binning.statistics import class_prior
from scorewright.methods import ESTIMATOR_NAMES, estimator_class
from scorewright.trainers.base import Classifier
from scorewright.trainers.cascade.assembly import InnerModel
from scorewright.trainers.cascade.statistics import FOLDS
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.folds import stratified_parts
from scorewright_runtime.arrays import Floats, Integers
from scorewright_runtime.errors import InputError
from scorewright_runtime.model import Model

ADDITIVE = ("apm", "naive-bayes")
CLASSIFIERS = (*ADDITIVE, "resampling", "cascade")


def inner_classifier(
    parameter: str, given: Any, allowed: tuple[str, ...], threads: int | None
) -> Classifier | None:
    """The classifier that a parameter holds or names, of one of the `allowed` methods."""
    if isinstance(given, str) and given in allowed:
        given = estimator_class(given)(n_jobs=threads)
    if given is None:
        return None
    if isinstance(given, Classifier) and getattr(given, "method", None) in allowed:
        # An inner list's rows helped to choose the outer rules, so it can guarantee nothing.
        return clone(given).set_params(holdout=0) if given.method == "cascade" else given
    choices = ", ".join(f"{ESTIMATOR_NAMES[method]} ({method!r})" for method in allowed)
    name = repr(given) if isinstance(given, str) else type(given).__name__
    raise InputError(f"{parameter} must be one of {choices}, not {name}")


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
