"""Other scorewright models as evidence, compiled into the same program."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from scorewright.binning.bins import BinnedColumn
from scorewright.binning.quantiles import distinct_values, quantile_edges
from scorewright.passes.additive import AdditiveScores, additive_scores
from scorewright.trainers.apm.terms import Term, column_term
from scorewright.trainers.base import Classifier
from scorewright.trainers.builder import ProgramBuilder
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.folds import Folds
from scorewright_runtime.arrays import Floats
from scorewright_runtime.columns import Frame
from scorewright_runtime.errors import InputError
from scorewright_runtime.evaluator import bin_codes
from scorewright_runtime.limits import MAX_CODES
from scorewright_runtime.model import Model
from scorewright_runtime.nodes import FIRST_INTERVAL, Band, Cut


def model_terms(
    source: Any, item: str, data: TrainingSet, folds: Folds, builder: ProgramBuilder, max_bins: int
) -> list[Term]:
    """The terms for a model or an estimator.

    A trained additive model of the same classes is scaled as it is. The scores of any other
    are binned. An unfitted estimator is fitted here, and its bins see only held-out scores.
    """
    model = getattr(source, "model_", source)
    if isinstance(model, Model) and not model.program.sequence:
        (target,) = model.program.targets
        additive = additive_scores(model.program, target.link)
        same_classes = target.classes == data.outcome.classes
        if additive and same_classes and all(len(t) <= MAX_CODES for t in additive.tables.values()):
            return _scaled(model, additive, item, builder)
        scores = _scores(model, data)
    elif isinstance(source, Classifier):
        model = clone(source)._train(data)
        scores = _scores(model, data)
        for train, test in zip(folds.train, folds.test, strict=True):
            held_out = test[folds.part_of_row] > 0
            inner = clone(source)._train(data.reweighted(data.weights * train[folds.part_of_row]))
            scores[:, held_out] = _scores(inner, data)[:, held_out]
    else:
        raise InputError(
            "evidence must be a column's name, a pair of names, or a scorewright classifier or "
            f"model of one target, not {type(source).__name__}"
        )
    new_names = builder.include(model.program)
    nodes = model.program.targets[0].link.scores
    return [
        _binned(new_names[node], values, f"{item}: {node}", data, builder, max_bins)
        for node, values in zip(nodes, scores, strict=True)
    ]


def _scaled(model: Model, scores: AdditiveScores, item: str, builder: ProgramBuilder) -> list[Term]:
    program = model.program
    new_names = builder.include(program)

    def term(keys: Sequence[str], table: Floats) -> Term:
        return Term(
            item,
            (),
            lambda _: table,
            np.zeros(len(table), dtype=np.bool_),
            keys=tuple(new_names[key] for key in keys),
        )

    return [term(keys, table) for keys, table in scores.tables.items()]


def _binned(
    node: str, values: Floats, item: str, data: TrainingSet, builder: ProgramBuilder, max_bins: int
) -> Term:
    edges = quantile_edges(*distinct_values(values, data.uneven_weights), max_bins)
    bins = Cut(item, item, edges)
    codes = bin_codes(bins, Frame({item: values}))
    term = column_term(BinnedColumn(bins, data.counts(codes, bins.size)), max_bins, is_ordered=True)
    band = builder.add(Band(f"band of {item}", node, edges))
    key = builder.recode(f"bin of {item}", [band], FIRST_INTERVAL + np.arange(len(edges) + 1))
    return replace(term, keys=(key,), codes=codes)


def _scores(model: Model, data: TrainingSet) -> Floats:
    return model.scorer.link_scores(data.table)[:, data.rows]
