"""Reads XGBoost's JSON format. XGBoost compares and adds in float32."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import accumulate, pairwise
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from scorewright.importers.features import Feature, float32_edges
from scorewright.importers.terms import (
    Branch,
    Importer,
    LinkName,
    SourceModel,
    Split,
    TreeTerm,
    check_score_count,
    unsupported,
)
from scorewright_runtime.arrays import Array, Floats
from scorewright_runtime.frames import Frame

_LINKS: dict[str, LinkName] = {
    **dict.fromkeys(("reg:squarederror", "reg:squaredlogerror", "reg:linear"), "identity"),
    **dict.fromkeys(("reg:pseudohubererror", "reg:absoluteerror", "reg:quantileerror"), "identity"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "log"),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "logit"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
}
_Index = Annotated[int, Meta(ge=0, lt=2**24)]


class _Tree(Struct):
    left_children: list[int]
    right_children: list[int]
    split_indices: list[Annotated[int, Meta(ge=0)]]
    split_conditions: list[float]  # and the weights of the leaves
    default_left: list[int | bool]
    tree_param: dict[str, str]
    categories: list[_Index] = []
    categories_nodes: list[_Index] = []
    categories_segments: list[_Index] = []
    categories_sizes: list[_Index] = []


class _Categories(Struct):
    """A column's numbers, or its texts' bytes and the offset of each text."""

    values: list[int | float]
    offsets: list[_Index] | None = None


def is_model_file(contents: bytes) -> bool:
    return bool(re.match(rb'\s*\{\s*"', contents)) and b'"learner"' in contents


class XGBoost(Importer):
    """A booster's JSON, and the booster or scikit-learn wrapper that gave it, if any."""

    def __init__(self, text: str, estimator: Any = None) -> None:
        self._text, self._learner, self.estimator = text, json.loads(text)["learner"], estimator
        self._wrapper = estimator if hasattr(estimator, "get_booster") else None

    @classmethod
    def of(cls, estimator: Any) -> "XGBoost":
        booster = estimator.get_booster() if hasattr(estimator, "fit") else estimator
        return cls(booster.save_raw("json").decode(), estimator)

    def predict(self, rows: Any) -> Array:
        if self._wrapper is not None:
            return super().predict(rows)
        if self.estimator is None:
            load = import_module("xgboost").Booster
            self.estimator = load(model_file=bytearray(self._text.encode()))
        best = self._best_iteration()
        predict = partial(
            self.estimator.inplace_predict, rows, (0, 0 if best is None else best + 1)
        )
        if self._learner["objective"]["name"] != "multi:softmax":  # which gives only the class
            return predict()
        shares = np.exp(predict(predict_type="margin"), dtype=np.float64)
        return shares / shares.sum(axis=1, keepdims=True)

    def columns(self, data: Frame | None) -> list[str] | int:
        names = msgspec.convert(self._learner.get("feature_names", []), list[str])
        return names or int(self._learner["learner_model_param"]["num_feature"])

    def read(self, features: Sequence[Feature], data: Frame | None) -> SourceModel:
        booster, settings = self._learner["gradient_booster"], self._learner["learner_model_param"]
        objective = self._learner["objective"]["name"]
        if booster["name"] not in ("gbtree", "dart"):
            raise unsupported(f"XGBoost with the booster {booster['name']!r}")
        if callable(getattr(self._wrapper, "objective", None)):
            raise unsupported("XGBoost with a custom objective")
        if objective not in _LINKS:
            raise unsupported(f"XGBoost with the objective {objective!r}")
        if int(settings.get("num_target", 1)) != 1:
            raise unsupported("XGBoost with several targets")
        link, count = _LINKS[objective], max(int(settings["num_class"]), 1)
        check_score_count(link, count)
        forest = booster.get("gbtree", booster)["model"]
        features = self._as_seen(features, forest, data)
        stored = msgspec.convert(forest["trees"], list[_Tree])
        scores = msgspec.convert(forest["tree_info"], list[_Index])
        if max(scores, default=0) >= count:
            raise ValueError("a tree belongs to no class")
        drops = booster.get("weight_drop") or forest.get("weight_drop")
        parts = list(zip(stored, _float32(drops or [1] * len(stored)), scores, strict=True))
        if (best := self._best_iteration()) is not None:
            parallel = int(forest["gbtree_model_param"].get("num_parallel_tree", 1))
            parts = parts[: (best + 1) * count * parallel]
        is_classifier = objective.startswith(("binary:", "multi:"))
        return SourceModel(
            "XGBoost",
            features,
            link,
            tuple(range(max(count, 2))) if is_classifier and not self._is_regressor() else (),
            np.broadcast_to(_margins(settings["base_score"], link), count),
            [_tree(tree, features, weight, score) for tree, weight, score in parts],
            precision=2.0**-22 if drops else 2.0**-24,  # dart takes four steps for each tree
        ).as_wrapped_by(self._wrapper, objective)

    def _saved_wrapper(self) -> str:
        return self._learner.get("attributes", {}).get("scikit_learn", "")

    def _is_regressor(self) -> bool:
        return '"regressor"' in self._saved_wrapper()

    def _best_iteration(self) -> int | None:
        """A wrapper stops at its best iteration, as does a file that it saved; no booster does."""
        best = self._learner.get("attributes", {}).get("best_iteration")
        is_wrapped = self._wrapper is not None or self._saved_wrapper()
        return int(best) if is_wrapped and best is not None else None

    def _as_seen(
        self, features: Sequence[Feature], forest: Any, data: Frame | None
    ) -> list[Feature]:
        stored = msgspec.convert(forest.get("cats", {}).get("enc", []), list[_Categories])
        kinds = self._learner.get("feature_types") or ()
        missing = getattr(self._wrapper, "missing", None)
        seen = []
        for at, feature in enumerate(features):
            if stored and stored[at].values:
                feature = _coded(feature, _categories(stored[at], feature.column, data))
            elif kinds and kinds[at] == "c" and (given := _given(feature, data)):
                feature = _coded(feature, given)
            if feature.is_sparse:  # XGBoost takes an absent entry for a missing one
                feature = feature.replacing(0.0, math.nan)
            if missing is not None and not math.isnan(missing):
                above = np.nextafter(np.float32(missing), np.float32(np.inf))
                feature = feature.missing_between(*float32_edges([missing, above]))
            seen.append(feature.within_float32())
        return seen


def _float32(numbers: Any) -> Floats:
    with np.errstate(over="ignore"):
        return np.array(numbers, dtype=np.float32).astype(np.float64)


def _margins(base_score: str, link: LinkName) -> Floats:
    """The base score is stored as a prediction, but for many classes."""
    base = np.array(base_score.strip("[]").split(","), dtype=np.float32)
    if link == "logit":
        return -np.log(1 / base - 1, dtype=np.float64)
    return np.log(base, dtype=np.float64) if link == "log" else base.astype(np.float64)


def _coded(feature: Feature, categories: list[Any]) -> Feature:
    """XGBoost refuses an unseen category. Here it goes the way of a missing value."""
    coded = feature.coded(categories, unseen=-1).refusing(lambda codes: codes < 0)
    return replace(coded.replacing(-1.0, math.nan), declared=tuple(categories))


def _given(feature: Feature, data: Frame | None) -> list[Any]:
    """The categories of a column of the caller's, in the order that pandas gives them."""
    if data is None or feature.column not in data.names or not feature.rising:
        return []
    if data.kind(feature.column) != "string":
        return []
    texts = data.strings(feature.column).combine_chunks()
    listed = getattr(texts, "dictionary", None)
    return sorted(texts.drop_null().unique().to_pylist()) if listed is None else listed.to_pylist()


def _categories(stored: _Categories, column: str, data: Frame | None) -> list[Any]:
    if stored.offsets is None:
        return stored.values
    encoded = bytes(int(byte) % 256 for byte in stored.values)
    if encoded.isascii():
        return [encoded[start:end].decode() for start, end in pairwise(stored.offsets)]
    # XGBoost counts characters for bytes, so it stores only the beginning of such a list.
    given = _given(Feature(column), data)
    lengths = ([len(text) for text in given], [len(text.encode()) for text in given])
    fits = any(list(accumulate(own, initial=0)) == stored.offsets for own in lengths)
    if not (fits and "".join(given).encode().startswith(encoded)):
        what = f"column {column!r}, as XGBoost cuts short categories that are not ASCII"
        raise unsupported(what, "give its training rows as data")
    return given


def _tree(tree: _Tree, features: Sequence[Feature], weight: float, score: int) -> TreeTerm:
    if int(tree.tree_param.get("size_leaf_vector", 1)) > 1:
        raise unsupported("XGBoost with multi_strategy='multi_output_tree'")
    numbers = _float32(tree.split_conditions)
    thresholds = float32_edges(numbers).tolist()
    spans = zip(tree.categories_segments, tree.categories_sizes, strict=True)
    span_of = dict(zip(tree.categories_nodes, spans, strict=True))

    def branch_at(node: int) -> Branch | None:
        if tree.left_children[node] == -1:
            return None
        edges: tuple[float, ...] = (thresholds[node],)
        if node in span_of:
            start, size = span_of[node]
            members = np.unique(tree.categories[start : start + size])
            edges = tuple(float32_edges(np.setxor1d(members, members + 1)).tolist())
        elif math.isnan(thresholds[node]):
            raise ValueError("a threshold is not a number")
        split = Split(features[tree.split_indices[node]], edges, bool(tree.default_left[node]))
        return Branch(split, tree.left_children[node], tree.right_children[node])

    return TreeTerm.walked(branch_at, numbers[:, None] * weight, score)
