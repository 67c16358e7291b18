"""Keeps the distribution of a model's results on its training rows, to measure drift against."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from scorewright.binning.quantiles import distinct_values, quantile_edges
from scorewright_runtime.arrays import Floats
from scorewright_runtime.description import ColumnCounts
from scorewright_runtime.model import Model
from scorewright_runtime.nodes import FIRST_INTERVAL, Cut
from scorewright_runtime.program import ProbabilityOutput

_BINS = 10


def with_baseline(model: Model, table: Any, weights: Floats, threads: int | None) -> Model:
    """Add counts by decile of each class's probability; of two classes, the positive one's."""
    results = model.score(table, threads=threads)
    counted = np.flatnonzero(weights)
    uneven = None if (weights[counted] == 1).all() else weights[counted]
    baselines = []
    for output in model.program.outputs:
        if not isinstance(output, ProbabilityOutput):
            continue
        if len(output.link.scores) > 1 or output.class_number == output.link.positive:
            values, totals = distinct_values(results[output.name][counted], uneven)
            edges = {float(f"{edge:.4g}") for edge in quantile_edges(values, totals, _BINS)}
            bins = Cut(output.name, output.name, tuple(sorted(edges)))
            codes = FIRST_INTERVAL + np.searchsorted(bins.edges, values, "right")
            counts = np.bincount(codes, totals, bins.size).tolist()
            baselines.append(ColumnCounts(bins, tuple((count,) for count in counts)))
    return replace(model, description=replace(model.description, outputs=tuple(baselines)))
