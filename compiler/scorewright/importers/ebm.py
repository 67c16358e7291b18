"""Reads InterpretML's explainable boosting machines, which are sums of tables already."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from scorewright.importers.features import Feature
from scorewright.importers.terms import (
    Importer,
    LinkName,
    SourceModel,
    TableTerm,
    labels_of,
    unsupported,
)
from scorewright_runtime.frames import Frame

_LINKS: dict[str, LinkName] = {
    "identity": "identity",
    "log": "log",
    "logit": "logit",
    "mlogit": "softmax",
}
_TRUTHS = {"False": False, "True": True}


class Ebm(Importer):
    def __init__(self, estimator: Any) -> None:
        if not type(estimator).__name__.removeprefix("DP").startswith("ExplainableBoosting"):
            raise unsupported(f"a {type(estimator).__name__}")
        self.estimator = estimator

    def columns(self, data: Frame | None) -> list[str] | int:
        names = list(self.estimator.feature_names_in_)
        is_unnamed = names == [f"feature_{at:04}" for at in range(len(names))]
        return len(names) if is_unnamed else names

    def read(self, features: Sequence[Feature], data: Frame | None) -> SourceModel:
        ebm = self.estimator
        if ebm.link_ not in _LINKS:
            raise unsupported(f"an EBM with the link {ebm.link_!r}")
        # A column has bins for its own table, and may have others for its interactions.
        axes = [
            [_axis(feature, bins, data) for bins in own]
            for feature, own in zip(features, ebm.bins_, strict=True)
        ]
        tables = [
            TableTerm(tuple(axes[at][: len(term)][-1] for at in term), weights)
            for term, weights in zip(ebm.term_features_, ebm.term_scores_, strict=True)
        ]
        seen = [own[0] if own else feature for feature, own in zip(features, axes, strict=True)]
        link, intercepts = _LINKS[ebm.link_], np.ravel(ebm.intercept_)
        return SourceModel("EBM", seen, link, labels_of(ebm), intercepts, tables=tables)


def _axis(feature: Feature, bins: Any, data: Frame | None) -> Feature:
    """Positions on an axis: missing comes first, then the bins, and unseen last."""
    if not isinstance(bins, dict):
        return feature.binned(bins).looked_up(range(1, len(bins) + 2), missing=0)
    is_text = feature.has_texts
    if feature.is_raw and data and feature.column in data.names:
        is_text = data.kind(feature.column) == "string"
    categories = list(bins) if is_text else _as_numbers(list(bins))
    coded = feature.coded(categories, unseen=len(bins)).looked_up([*bins.values(), -1], missing=0)
    return replace(coded, declared=tuple(categories)) if feature.is_raw else coded


def _as_numbers(texts: list[str]) -> list[Any]:
    """EBM stores every category as text. These are the numbers, if all were written from one."""
    for read in (_TRUTHS.__getitem__, int, float):
        try:
            numbers = list(map(read, texts))
        except (KeyError, ValueError):
            continue
        if list(map(str, numbers)) == texts and np.isfinite(np.array(numbers, float)).all():
            return numbers
    return texts
