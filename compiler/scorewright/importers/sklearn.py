"""Reads scikit-learn's trees, forests, gradient boosters and linear models."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from scorewright.importers.features import Feature, float32_edges, is_missing
from scorewright.importers.pipelines import columns_of, transformed
from scorewright.importers.terms import (
    Branch,
    Importer,
    LineTerm,
    LinkName,
    SourceModel,
    Split,
    TreeTerm,
    class_name,
    edges_around,
    labels_of,
    unsupported,
)
from scorewright_runtime.arrays import Floats
from scorewright_runtime.frames import Frame


class ScikitLearn(Importer):
    def __init__(self, estimator: Any) -> None:
        if class_name(estimator) not in _READERS:
            raise unsupported(f"a {type(estimator).__name__}")
        self.estimator = estimator

    def columns(self, data: Frame | None) -> list[str] | int:
        return columns_of(self.estimator)

    def read(self, features: Sequence[Feature], data: Frame | None) -> SourceModel:
        estimator = self.estimator
        if getattr(estimator, "n_outputs_", 1) > 1:
            raise unsupported(f"a {type(estimator).__name__} with several targets")
        if not estimator.__sklearn_tags__().input_tags.allow_nan:
            features = [feature.refusing(is_missing) for feature in features]
        return _READERS[class_name(estimator)](estimator, features)


def _model(estimator: Any, features: Sequence[Feature], link: LinkName, start: Any) -> SourceModel:
    name, intercepts = f"scikit-learn's {type(estimator).__name__}", np.ravel(start)
    return SourceModel(name, features, link, labels_of(estimator), intercepts)


def _class_link(estimator: Any) -> LinkName:
    return "logit" if len(estimator.classes_) == 2 else "softmax"


def _tree(tree: Any, features: Sequence[Feature], factor: float = 1.0, score: int = 0) -> TreeTerm:
    """The test is `float32(x) <= t`, for a float64 t."""
    nearest = tree.threshold.astype(np.float32)
    above = np.where(nearest > tree.threshold, nearest, np.nextafter(nearest, np.float32(np.inf)))
    edges, columns = float32_edges(above).tolist(), tree.feature.tolist()
    lefts, rights = tree.children_left.tolist(), tree.children_right.tolist()
    missing_left = tree.missing_go_to_left.astype(bool).tolist()

    def branch_at(node: int) -> Branch | None:
        if lefts[node] < 0:
            return None
        split = Split(features[columns[node]], (edges[node],), missing_left[node])
        return Branch(split, lefts[node], rights[node])

    return TreeTerm.walked(branch_at, tree.value[:, 0] * factor, score)


def _forest(estimator: Any, features: Sequence[Feature]) -> SourceModel:
    features = [feature.within_float32() for feature in features]
    trees = [_tree(own.tree_, features) for own in getattr(estimator, "estimators_", [estimator])]
    model = _model(estimator, features, "identity", np.zeros(trees[0].weights.shape[1]))
    # The votes are added first and divided last, so that a tie stays a tie.
    return replace(model, trees=trees, divisor=len(trees))


def _gradient_boosting(estimator: Any, features: Sequence[Feature]) -> SourceModel:
    if estimator.init not in (None, "zero"):
        raise unsupported(f"a {type(estimator).__name__} with an estimator as init")
    features = [feature.within_float32() for feature in features]
    slope = 2.0 if estimator.loss == "exponential" else 1.0
    start = estimator._raw_predict_init(np.zeros((1, len(features)))) * slope
    trees = [
        _tree(own.tree_, features, estimator.learning_rate * slope, score)
        for stage in estimator.estimators_
        for score, own in enumerate(stage)
    ]
    link = _class_link(estimator) if labels_of(estimator) else "identity"
    return replace(_model(estimator, features, link, start), trees=trees, second_on_tie=True)


def _histogram_boosting(estimator: Any, features: Sequence[Feature]) -> SourceModel:
    if not isinstance(estimator.loss, str):
        raise unsupported(f"a {type(estimator).__name__} with a custom loss")
    if estimator._preprocessor is not None:  # which puts the categorical columns first
        pairs = list(zip(features, estimator.is_categorical_, strict=True))
        encoder = estimator._preprocessor.named_transformers_["encoder"]
        coded = transformed([encoder], [feature for feature, is_coded in pairs if is_coded])
        features = [*coded, *(feature for feature, is_coded in pairs if not is_coded)]
    trees = [
        _histogram_tree(predictor, features, score)
        for stage in estimator._predictors
        for score, predictor in enumerate(stage)
    ]
    link: LinkName = "log" if estimator.loss in ("poisson", "gamma") else "identity"
    link = _class_link(estimator) if labels_of(estimator) else link
    return replace(_model(estimator, features, link, estimator._baseline_prediction), trees=trees)


def _histogram_tree(predictor: Any, features: Sequence[Feature], score: int) -> TreeTerm:
    def branch_at(at: int) -> Branch | None:
        node = predictor.nodes[at]
        if node["is_leaf"]:
            return None
        edges: tuple[float, ...] = (math.nextafter(node["num_threshold"], math.inf),)
        if node["is_categorical"]:
            edges = (-math.inf, *edges_around(predictor.raw_left_cat_bitsets[node["bitset_idx"]]))
        split = Split(features[node["feature_idx"]], edges, bool(node["missing_go_to_left"]))
        return Branch(split, int(node["left"]), int(node["right"]))

    return TreeTerm.walked(branch_at, predictor.nodes["value"][:, None], score)


def _linear(estimator: Any, features: Sequence[Feature]) -> SourceModel:
    name = type(estimator).__name__
    if hasattr(estimator.coef_, "toarray"):
        raise unsupported(f"a {name} with sparse coefficients", "call its densify first")
    if estimator.coef_.dtype == np.float32 and all(feature.is_float32 for feature in features):
        raise unsupported(f"a {name} that adds in float32")
    coefficients = np.atleast_2d(estimator.coef_).astype(np.float64)
    link: LinkName = "identity"
    if labels_of(estimator):
        link, scheme = _class_link(estimator), getattr(estimator, "multi_class", None)
        is_one_against_rest = scheme == "ovr" or estimator.solver == "liblinear"
        has_other_link = is_one_against_rest if link == "softmax" else scheme == "multinomial"
        if has_other_link:
            raise unsupported(f"a {name} with this multi_class or solver")
    elif len(coefficients) > 1:
        raise unsupported(f"a {name} with several targets")
    elif hasattr(estimator, "_base_loss") and class_name(estimator._base_loss.link) == "LogLink":
        link = "log"
    features = [feature.refusing(np.isinf) for feature in features]
    intercepts: Floats = np.broadcast_to(estimator.intercept_, len(coefficients))
    lines = [LineTerm(*pair) for pair in zip(features, coefficients.T, strict=True)]
    return replace(_model(estimator, features, link, intercepts), lines=lines)


def _both(*stems: str) -> list[str]:
    return [stem + kind for stem in stems for kind in ("Classifier", "Regressor")]


_READERS: dict[str, Callable[[Any, Sequence[Feature]], SourceModel]] = {
    **dict.fromkeys(_both("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees"), _forest),
    **dict.fromkeys(_both("GradientBoosting"), _gradient_boosting),
    **dict.fromkeys(_both("HistGradientBoosting"), _histogram_boosting),
    **dict.fromkeys(("LogisticRegression", "LogisticRegressionCV", "LinearRegression"), _linear),
    **dict.fromkeys(("Ridge", "RidgeCV", "Lasso", "LassoCV"), _linear),
    **dict.fromkeys(("ElasticNet", "ElasticNetCV"), _linear),
    **dict.fromkeys(("PoissonRegressor", "GammaRegressor", "TweedieRegressor"), _linear),
}
