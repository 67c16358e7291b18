"""Reads LightGBM's text format, which alone holds every threshold in full."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from scorewright.importers.features import Feature
from scorewright.importers.terms import (
    Branch,
    Importer,
    LinkName,
    SourceModel,
    Split,
    TreeTerm,
    check_score_count,
    edges_around,
    unsupported,
)
from scorewright_runtime.arrays import Array
from scorewright_runtime.frames import Frame

_LINKS: dict[str, LinkName] = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair"), "identity"),
    **dict.fromkeys(("quantile", "mape"), "identity"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "log"),
    **dict.fromkeys(("binary", "cross_entropy"), "logit"),
    "multiclass": "softmax",
}
# LightGBM takes any number in this interval for 0, but for one that a sparse matrix holds.
_ZERO_LOW = -float(np.float32(1e-35))
_ZERO_HIGH = math.nextafter(-_ZERO_LOW, math.inf)
_CATEGORICAL, _DEFAULT_LEFT = 1, 2  # bits of a split's decision type
_NO_MISSING, _ZERO_IS_MISSING = 0, 1  # its next two bits


def is_model_file(contents: bytes) -> bool:
    return contents.startswith((b"tree\n", b"tree\r\n"))


class LightGBM(Importer):
    """A booster's text, and the booster or scikit-learn wrapper that gave it, if any."""

    def __init__(self, text: str, estimator: Any = None) -> None:
        trees, ending, self._footer = text.replace("\r\n", "\n").partition("\nend of trees")
        if not ending:
            raise ValueError("it is cut short")
        self._header, *self._trees = map(_fields, trees.split("\nTree="))
        self._text, self.estimator = text, estimator
        self._wrapper = estimator if hasattr(estimator, "booster_") else None

    @classmethod
    def of(cls, estimator: Any) -> "LightGBM":
        # As `predict` does, this stops at the best iteration.
        booster = estimator.booster_ if hasattr(estimator, "fit") else estimator
        return cls(booster.model_to_string(), estimator)

    def predict(self, rows: Any) -> Array:
        if self.estimator is None:
            self.estimator = import_module("lightgbm").Booster(model_str=self._text)
        return super().predict(rows)

    def columns(self, data: Frame | None) -> list[str] | int:
        names = self._header["feature_names"].split(" ")
        if names == [f"Column_{position}" for position in range(len(names))]:
            return len(names)
        # LightGBM writes a blank as an underscore.
        given = {name.replace(" ", "_"): name for name in data.names} if data else {}
        return [name if data and name in data.names else given.get(name, name) for name in names]

    def read(self, features: Sequence[Feature], data: Frame | None) -> SourceModel:
        objective, *settings = self._header.get("objective", "custom").split()
        if objective not in _LINKS or "sqrt" in settings:
            name = "reg_sqrt" if "sqrt" in settings else f"the objective {objective!r}"
            raise unsupported(f"LightGBM with {name}")
        link, count = _LINKS[objective], int(self._header["num_tree_per_iteration"])
        check_score_count(link, count)
        if len(self._trees) != len(self._header["tree_sizes"].split()) or len(self._trees) % count:
            raise ValueError("it lacks some of its trees")
        slope = float(dict(setting.split(":") for setting in settings).get("sigmoid", 1))
        features = self._with_categories(features, data)
        zeroless = [feature.missing_between(_ZERO_LOW, _ZERO_HIGH) for feature in features]
        trees = [
            _tree(fields, features, zeroless, slope, number % count)
            for number, fields in enumerate(self._trees)
        ]
        is_classifier = objective in ("binary", "multiclass")
        classes = tuple(range(max(count, 2))) if is_classifier else ()
        divisor = max(len(trees) // count, 1) if "average_output" in self._header else 1
        model = SourceModel("LightGBM", features, link, classes, np.zeros(count), trees)
        return replace(model, divisor=divisor).as_wrapped_by(self._wrapper, objective)

    def _with_categories(self, features: Sequence[Feature], data: Frame | None) -> list[Feature]:
        """Code the columns that pandas held as categories. The file does not name them."""
        stored = re.search(r"^pandas_categorical:(.*)", self._footer, re.MULTILINE)
        lists = (json.loads(stored[1]) if stored else None) or []
        infos = self._header["feature_infos"].split(" ")
        declared = {at for at, info in enumerate(infos) if info != "none" and info[:1] != "["}
        if listed := re.search(r"^\[categorical_feature: ([\d,]+)\]", self._footer, re.MULTILINE):
            declared.update(map(int, listed[1].split(",")))
        in_data = {
            at
            for at, feature in enumerate(features)
            if data and feature.column in data.names and feature.rising
            if data.is_categorical(feature.column) or data.kind(feature.column) == "string"
        }
        for positions in (in_data, declared | in_data, set[int]()):
            if len(positions) == len(lists):
                categories = dict(zip(sorted(positions), lists, strict=True))
                return [
                    _coded(feature, categories[at]) if at in categories else feature
                    for at, feature in enumerate(features)
                ]
        advice = "give some of its training rows as data"
        raise unsupported("a LightGBM model that does not say which columns are categories", advice)


def _coded(feature: Feature, categories: list[Any]) -> Feature:
    return replace(feature.coded(categories), declared=tuple(categories))


def _fields(block: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _tree(
    fields: dict[str, str],
    features: Sequence[Feature],
    zeroless: Sequence[Feature],
    slope: float,
    score: int,
) -> TreeTerm:
    def integers(key: str) -> list[int]:
        return list(map(int, fields.get(key, "").split()))

    if fields.get("is_linear", "0") != "0":
        raise unsupported("LightGBM with linear_tree")
    columns, kinds = integers("split_feature"), integers("decision_type")
    thresholds = list(map(float, fields.get("threshold", "").split()))
    leaves = [float(value) * slope for value in fields["leaf_value"].split()]
    if len(leaves) != len(columns) + 1 or min(columns, default=0) < 0:
        raise ValueError("a tree's splits do not fit its leaves")
    # A leaf is numbered -1, -2 and so on. Here it follows the splits.
    lefts, rights = (
        [child if child >= 0 else len(columns) + ~child for child in integers(side)]
        for side in ("left_child", "right_child")
    )
    starts, words = integers("cat_boundaries"), integers("cat_threshold")

    def branch_at(node: int) -> Branch | None:
        if node >= len(columns):
            return None
        kind, threshold, feature = kinds[node], thresholds[node], features[columns[node]]
        if kind & _CATEGORICAL:
            around = edges_around(words[starts[int(threshold)] : starts[int(threshold) + 1]])
            # A number is truncated towards zero, so category 0 begins just above -1.
            edges = tuple(edge or math.nextafter(-1, 0) for edge in around)
            return Branch(Split(feature, edges, True), rights[node], lefts[node])
        if math.isnan(threshold):
            raise ValueError("a threshold is not a number")
        edge = math.nextafter(threshold, math.inf)
        if _ZERO_LOW < edge < _ZERO_HIGH and not feature.is_sparse:
            edge = _ZERO_HIGH if edge > 0 else _ZERO_LOW
        missing_left = edge > 0 if kind >> 2 == _NO_MISSING else bool(kind & _DEFAULT_LEFT)
        if kind >> 2 == _ZERO_IS_MISSING:
            feature = zeroless[columns[node]]
        return Branch(Split(feature, (edge,), missing_left), lefts[node], rights[node])

    return TreeTerm.walked(branch_at, np.array([0.0] * len(columns) + leaves)[:, None], score)
