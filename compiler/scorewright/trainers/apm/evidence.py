"""The items of evidence: columns, interactions of two columns, and other models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from scorewright.importers import converted
from scorewright.ir.analysis import AdditiveScores, log_odds_tables
from scorewright.ir.bins import BinnedColumn, code_map, joined_counts, ordinary_codes
from scorewright.ir.builder import ProgramBuilder
from scorewright.ir.model import Model
from scorewright.trainers.additive import ColumnRules
from scorewright.trainers.additive.terms import Term, column_terms, interaction_terms, rate_evidence
from scorewright.trainers.base import Classifier
from scorewright.trainers.binning.quantiles import distinct_values, quantile_edges
from scorewright.trainers.binning.supervised import category_groups, following, interval_groups
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.folds import Folds
from scorewright.trainers.foreign import ForeignClassifier, is_foreign
from scorewright.trainers.source import InMemory, Source
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.nodes import FIRST_INTERVAL, MAX_CODES, AnyNode, Band, Bins, Cut
from scorewright_runtime.kernel.evaluator import Evaluator, bin_codes


@dataclass(frozen=True)
class Evidence:
    """The terms, the inner models' nodes that they read, and why other columns were left out.

    The terms of one item share its exponent. `given` has the tables of inner additive models.
    """

    terms: list[Term]
    given: dict[Term, Floats]
    nodes: list[AnyNode]
    left_out: dict[str, str]
    max_bins: int
    smoothing: float

    @property
    def items(self) -> list[str]:
        return list(dict.fromkeys(term.item for term in self.terms))

    def table(self, term: Term, counts: Floats) -> Floats:
        """What an exponent scales, given the cells' class counts. Free bins are merged by rate."""
        if term in self.given:
            return self.given[term]
        groups = term.groups
        if len(term.bins) == 1 and not len(term.chain):
            own = counts[ordinary_codes(term.bins[0])]
            if term.is_ordered:
                merged = interval_groups(own)
            else:
                merged = category_groups(own, self.max_bins)
            groups = code_map(term.bins[0], merged)
        counts = joined_counts(counts, groups)
        table = following(term.chain, rate_evidence(counts, self.smoothing), counts)
        return table[groups] * term.weighted[:, None]


def collect_evidence(
    items: Sequence[Any] | None,
    source: Source,
    folds: Folds,
    rules: ColumnRules,
    max_bins: int,
    smoothing: float,
) -> Evidence:
    """Bin the columns and make a term of each item. If `items` is None, each column is one."""
    names = [column.name for column in source.inputs]
    singles, doubles, models = _by_kind(names if items is None else items)
    named = {*singles, *(name for pair in doubles for name in pair)}
    if unknown := named.difference(names):
        raise InputError(f"evidence names {min(map(str, unknown))!r}, which is not a column")
    usable, left_out = column_terms(source, named, rules, max_bins)
    terms = [usable[name] for name in dict.fromkeys(singles) if name in usable]
    pairs = [(usable[a], usable[b]) for a, b in doubles if {a, b} <= usable.keys()]
    joint = interaction_terms(pairs, source)
    builder = ProgramBuilder(source.inputs)
    inner: dict[Term, Floats | None] = {}
    for number, model in enumerate(models, 1):
        if not isinstance(source, InMemory):
            raise InputError("a model as evidence needs the whole table in memory")
        inner |= _model_terms(model, f"model {number}", source.data, folds, builder, max_bins)

    constrained = {term.item for term in terms if len(term.chain)}
    read_again = [*builder.nodes, *(bins for term in joint for bins in term.bins)]
    if undone := constrained & {node.column for node in read_again if isinstance(node, Bins)}:
        raise InputError(f"column {min(undone)!r} has a trend, which other evidence would undo")
    left_out |= {name: "is not in `evidence`" for name in names if name not in named}
    given = {term: table for term, table in inner.items() if table is not None}
    return Evidence([*terms, *inner, *joint], given, builder.nodes, left_out, max_bins, smoothing)


def is_model(item: object) -> bool:
    """Whether an item of evidence is neither a column's name nor a pair of names."""
    return not isinstance(item, str | tuple | list)


def _by_kind(items: Sequence[Any]) -> tuple[list[str], list[Sequence[str]], list[Any]]:
    singles = [str(item) for item in items if isinstance(item, str)]
    doubles: list[Sequence[str]] = [item for item in items if isinstance(item, tuple | list)]
    if odd := [pair for pair in doubles if len(pair) != 2]:
        raise InputError(f"a pair in evidence needs two column names, not {odd[0]!r}")
    return singles, doubles, list(filter(is_model, items))


def _model_terms(
    source: Any, item: str, data: TrainingSet, folds: Folds, builder: ProgramBuilder, max_bins: int
) -> dict[Term, Floats | None]:
    """The terms for a model or an estimator, each with its own table if that is to be scaled.

    A trained additive model of the same classes is scaled as it is. The scores of any other
    are binned. An unfitted estimator is fitted here, and its bins see only held-out scores.
    """
    if is_foreign(source):
        is_fitted = hasattr(source, "classes_")
        source = converted(source, data.table).model if is_fitted else ForeignClassifier(source)
    model = getattr(source, "model_", source)
    if isinstance(model, Model) and not model.program.sequence:
        (target,) = model.program.class_targets
        additive = log_odds_tables(model.program)
        same_classes = target.classes == data.outcome.classes
        if additive and same_classes and all(len(t) <= MAX_CODES for t in additive.tables.values()):
            return _scaled(model, additive, item, data, builder)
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
            "evidence must be a column's name, a pair of names, or a classifier or "
            f"model of one target, not {type(source).__name__}"
        )
    new_names = builder.include(model.program)
    nodes = model.program.class_targets[0].link.scores
    return {
        _binned(new_names[node], values, f"{item}: {node}", data, builder, max_bins): None
        for node, values in zip(nodes, scores, strict=True)
    }


def _scaled(
    model: Model, scores: AdditiveScores, item: str, data: TrainingSet, builder: ProgramBuilder
) -> dict[Term, Floats | None]:
    new_names = builder.include(model.program)
    terms: dict[Term, Floats | None] = {}
    for old_keys, table in scores.tables.items():
        keys, cells = tuple(new_names[key] for key in old_keys), np.arange(len(table))
        cell = builder.recode("cell", keys, cells)
        (codes,), _ = Evaluator(builder.inputs, builder.nodes, codes=[cell]).run(data.frame, 1)
        counts = data.counts(data.own_rows(codes), len(table))
        terms[Term(item, (), counts, cells, keys=keys)] = table
    return terms


def _binned(
    node: str, values: Floats, item: str, data: TrainingSet, builder: ProgramBuilder, max_bins: int
) -> Term:
    edges = quantile_edges(*distinct_values(values, data.uneven_weights), max_bins)
    bins = Cut(item, item, edges)
    codes = bin_codes(bins, Frame({item: values}))
    term = Term.of(BinnedColumn(bins, data.counts(codes, bins.size)), is_ordered=True)
    band = builder.add(Band(f"band of {item}", node, edges))
    key = builder.recode(f"bin of {item}", [band], FIRST_INTERVAL + np.arange(len(edges) + 1))
    return replace(term, keys=(key,), codes=codes)


def _scores(model: Model, data: TrainingSet) -> Floats:
    return model.scorer.link_scores(data.table)[:, data.rows]
