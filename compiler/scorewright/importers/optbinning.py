"""Reads optbinning's scorecard: a binning process, a linear model, and a table of points."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from scorewright.importers.features import Feature
from scorewright.importers.pipelines import binned_by
from scorewright.importers.sklearn import ScikitLearn
from scorewright.importers.terms import Importer, SourceModel, TableTerm, labels_of, unsupported
from scorewright_runtime.arrays import Array
from scorewright_runtime.frames import Frame


class OptBinning(Importer):
    def __init__(self, estimator: Any) -> None:
        if type(estimator).__name__ != "Scorecard":
            raise unsupported(f"optbinning's {type(estimator).__name__}")
        self.estimator = estimator

    def columns(self, data: Frame | None) -> list[str] | int:
        return list(self.estimator.binning_process_.variable_names)

    def read(self, features: Sequence[Feature], data: Frame | None) -> SourceModel:
        card, process = self.estimator, self.estimator.binning_process_
        special, missing = card._metric_special, card._metric_missing
        evidence = binned_by(process, features, metric_special=special, metric_missing=missing)
        model = ScikitLearn(card.estimator_).read(list(evidence), data)
        # As in its `score`, an unseen category is at -1, and so gets the points of a missing value.
        metrics = dict.fromkeys(("metric_special", "metric_missing"), "empirical")
        positions = binned_by(process, features, metric="indices", **metrics)
        table = card.table("summary")
        points = [
            TableTerm((feature,), table.Points[table.Variable == name].to_numpy(float))
            for feature, name in zip(positions, process.get_support(names=True), strict=True)
        ]
        base = float(card.intercept_)
        return replace(model, name="optbinning", points=points, base_points=base)

    def predict(self, rows: Any) -> Array:
        card = self.estimator
        return (card.predict_proba if labels_of(card.estimator_) else card.predict)(rows)

    def points(self, rows: Any) -> Array | None:
        return self.estimator.score(rows)
