"""What a fit records of its training rows' results: the baseline for drift, and a leak's AUC."""

import dataclasses
from dataclasses import dataclass
from operator import add
from typing import Any

import numpy as np
from msgspec.structs import replace

from scorewright.ir.bins import BinnedColumn
from scorewright.ir.description import ColumnCounts
from scorewright.ir.model import Model
from scorewright.table import as_count
from scorewright.trainers.binning.quantiles import quantile_edges
from scorewright.trainers.data import (
    TrainingSet,
)
from scorewright.trainers.screening import SUSPICIOUS_AUC, auc_warnings
from scorewright.trainers.sketches import NumberSketch
from scorewright.trainers.source import InMemory, Source
from scorewright_runtime.ir.nodes import FIRST_INTERVAL, Cut
from scorewright_runtime.ir.program import LinkOutput

_BASELINE_BINS = 10


@dataclass(frozen=True)
class _ScoreSketches:
    """A sketch of each probability. Of two classes, `of_positives` is that of one's rows alone."""

    outputs: list[NumberSketch]
    of_positives: list[NumberSketch]

    def __add__(self, other: "_ScoreSketches") -> "_ScoreSketches":
        return _ScoreSketches(
            list(map(add, self.outputs, other.outputs)),
            list(map(add, self.of_positives, other.of_positives)),
        )


def with_score_facts(model: Model, rows: Source, threads: int | None) -> Model:
    """Add the baseline for the score's drift, and a warning if the AUC is too good to be true.

    The baseline is the deciles of an amount, or of each class's probability; of two classes, the
    positive one's.
    """
    targets = () if model.is_amount else model.program.class_targets
    names = [
        output.name
        for output in model.program.outputs
        if isinstance(output, LinkOutput)
        and (model.is_amount or targets[output.target].positive in (None, output.position))
    ]
    description, is_whole = model.description, isinstance(rows, InMemory)
    checks_auc = rows.outcome.scores == 1 and not (model.is_amount or description.warnings)

    def sketched(data: TrainingSet) -> _ScoreSketches:
        results, uneven = model.scorer.score_coded(data.table, threads), data.uneven_weights
        if description.class_factors:
            uneven = data.weights * np.take(description.class_factors, data.labels)

        def sketch(name: str, chosen: Any = slice(None)) -> NumberSketch:
            weights = None if uneven is None else uneven[chosen]
            whole = NumberSketch.of(data.own_rows(results[name])[chosen], weights)
            return whole if is_whole else whole.shortened()

        positives = [sketch(names[0], data.labels == data.outcome.positive)] if checks_auc else []
        return _ScoreSketches(list(map(sketch, names)), positives)

    found: _ScoreSketches = rows.total(sketched)
    description = replace(description, outputs=tuple(map(score_baseline, names, found.outputs)))
    if checks_auc and (auc := _auc(found.outputs[0], found.of_positives[0])) >= SUSPICIOUS_AUC:
        columns = [BinnedColumn(c.bins, np.array(c.counts)) for c in model.description.columns]
        description = replace(description, warnings=tuple(auc_warnings(auc, columns)))
    return dataclasses.replace(model, description=description)


def score_baseline(name: str, scores: NumberSketch) -> ColumnCounts:
    """An output's counts by decile, from which its drift is measured."""
    deciles = quantile_edges(scores.values, scores.weights, _BASELINE_BINS)
    bins = Cut(name, name, tuple(sorted({float(f"{edge:.4g}") for edge in deciles})))
    codes = FIRST_INTERVAL + np.searchsorted(bins.edges, scores.values, "right")
    counts = np.bincount(codes, scores.weights, bins.size).tolist()
    return ColumnCounts(bins, tuple((as_count(count),) for count in counts))


def _auc(everyone: NumberSketch, positives: NumberSketch) -> float:
    """The AUC from the positive rows' mean rank among all rows, which needs no second sort."""
    midranks = np.cumsum(everyone.weights) - everyone.weights / 2
    ranks = np.interp(positives.values, everyone.values, midranks)
    own, total = positives.weights.sum(), everyone.weights.sum()
    pairs = own * (total - own)
    return float(((ranks * positives.weights).sum() - own**2 / 2) / pairs) if pairs > 0 else 0.5
