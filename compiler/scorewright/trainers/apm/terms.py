"""The terms of the score, one table each, built from the `evidence` parameter.

An item of evidence is a column, an interaction of two columns, or another scorewright model.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from scorewright.ir.analysis import AdditiveScores, additive_scores
from scorewright.ir.bins import (
    BinnedColumn,
    code_map,
    joined,
    joined_counts,
    ordinary_codes,
    weighted_codes,
)
from scorewright.ir.builder import ProgramBuilder, as_scores
from scorewright.ir.model import Model
from scorewright.trainers.additive import ColumnRules
from scorewright.trainers.base import Classifier
from scorewright.trainers.binning.quantiles import distinct_values, quantile_edges, quantile_groups
from scorewright.trainers.binning.statistics import class_prior, smoothed_rates
from scorewright.trainers.binning.supervised import (
    category_groups,
    following,
    interval_groups,
    quantiles_and_steps,
)
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.folds import Folds
from scorewright.trainers.grid import Binning
from scorewright.trainers.source import InMemory, Source
from scorewright_runtime.arrays import Codes, Flags, Floats, Integers
from scorewright_runtime.errors import InputError
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.nodes import FIRST_INTERVAL, MAX_CODES, AnyNode, Band, Bins, Cut
from scorewright_runtime.kernel.evaluator import bin_codes

_BINS_IN_AN_INTERACTION = 12
_INTERVAL_RIDGE = 0.05

_FINE_BINS_IN_A_BIN = 8


@dataclass(frozen=True, eq=False)
class Term:
    """One table of the additive score.

    `evidence` turns the cells' class counts into the table that an exponent scales; terms of
    one `item` share their exponent. Only `adjustable` cells are corrected by the refit, which
    smooths across the `ordered` ones. Weights must rise along the `chain`.
    """

    item: str
    bins: tuple[Bins, ...]
    evidence: Callable[[Floats], Floats]
    adjustable: Flags
    ordered: range = range(0)
    chain: Integers = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    keys: tuple[str, ...] = ()  # as in `ScoreTable`
    codes: Codes | None = None  # the training rows' cells, if not those that the keys give

    @property
    def size(self) -> int:
        return len(self.adjustable)

    def centred(self, table: Floats, counts: Floats) -> tuple[Floats, Floats]:
        """The table less its mean over the rows, and that mean.

        The refit is free to shift a whole table. After this, the weight 0 that an unseen category
        or a new missing value gets is again that of an average row.
        """
        sizes = counts.sum(axis=1) * self.adjustable
        shifted = sizes > 0
        shifted[self.ordered] = True
        mean = sizes @ table / sizes.sum() if sizes.any() else np.zeros(table.shape[1])
        return table - np.outer(shifted, mean), mean


def column_term(
    column: BinnedColumn,
    max_groups: int,
    *,
    is_ordered: bool,
    chain: Sequence[int] | Integers = (),
) -> Term:
    """A binned column as evidence. Bins with a `chain` are final; others are merged by rate."""
    bins, weighted, rising = column.bins, weighted_codes(column.bins), np.array(chain, np.int64)
    ordinary = ordinary_codes(bins)

    def evidence(counts: Floats) -> Floats:
        if len(rising):
            return following(rising, _rate_evidence(counts), counts) * weighted[:, None]
        own = counts[ordinary]
        merged = code_map(
            bins, interval_groups(own) if is_ordered else category_groups(own, max_groups)
        )
        return _rate_evidence(joined_counts(counts, merged))[merged] * weighted[:, None]

    ordered = range(bins.size)[ordinary] if is_ordered else range(0)
    return Term(bins.column, (bins,), evidence, weighted, ordered, rising)


def coarse_codes(column: BinnedColumn) -> Integers:
    """Map a column's codes to a few bins. Numbers are cut at quantiles, ignoring the target.

    A pure interaction shows no effect in either column, so the target cannot guide the cuts.
    """
    counts = column.counts[ordinary_codes(column.bins)]
    if isinstance(column.bins, Cut):
        return code_map(column.bins, quantile_groups(counts.sum(axis=1), _BINS_IN_AN_INTERACTION))
    return code_map(column.bins, category_groups(counts, _BINS_IN_AN_INTERACTION))


def interaction_term(left: BinnedColumn, right: BinnedColumn) -> Term:
    """An interaction as evidence: a cell for each combination of two columns' coarse bins."""
    maps = coarse_codes(left), coarse_codes(right)
    bins = joined(left.bins, maps[0]), joined(right.bins, maps[1])
    weighted = np.outer(*map(weighted_codes, bins)).ravel()
    return Term(
        f"{left.name} & {right.name}",
        bins,
        lambda counts: _rate_evidence(counts) * weighted[:, None],
        weighted,
    )


def smoothness(terms: Sequence[Term], starts: Integers) -> tuple[Floats, Floats]:
    """The refit's penalty, as the diagonal and the superdiagonal of a tridiagonal matrix.

    It is 0.05 sum(w^2) + L/4 sum(step^2) over each run of L ordered cells, and sum(w^2) elsewhere.
    """
    diagonal, to_next = np.ones(starts[-1]), np.zeros(starts[-1])
    for term, start in zip(terms, starts, strict=False):
        if ordered := term.ordered:
            low, high, stiffness = start + ordered.start, start + ordered.stop, len(ordered) / 4
            diagonal[low:high] = _INTERVAL_RIDGE
            diagonal[low : high - 1] += stiffness
            diagonal[low + 1 : high] += stiffness
            to_next[low : high - 1] = -stiffness
    return diagonal, to_next


def _rate_evidence(counts: Floats) -> Floats:
    prior = class_prior(counts.sum(axis=0))
    is_filled = counts.any(axis=1, keepdims=True)
    return as_scores(np.log(smoothed_rates(counts, prior) / prior)) * is_filled


class Evidence(NamedTuple):
    """The terms, the inner models' nodes that they read, and why other columns were left out.

    `free_columns` are those that an interaction may use, keyed by their term's position.
    """

    terms: list[Term]
    nodes: list[AnyNode]
    free_columns: dict[int, BinnedColumn]
    left_out: dict[str, str]


def collect_evidence(
    items: Sequence[Any] | None,
    source: Source,
    folds: Folds,
    rules: ColumnRules,
    max_bins: int,
) -> Evidence:
    """Bin the columns and make a term of each item. If `items` is None, each column is one."""
    names = [column.name for column in source.inputs]
    singles, doubles, models = _by_kind(names if items is None else items)
    named = {*singles, *(name for pair in doubles for name in pair)}
    if unknown := named.difference(names):
        raise InputError(f"evidence names {min(map(str, unknown))!r}, which is not a column")
    merge = partial(quantiles_and_steps, max_bins=max_bins)
    binning = Binning(_FINE_BINS_IN_A_BIN * max_bins, merge, rules.controls)
    grid = source.grid([column for column in source.inputs if column.name in named], binning)
    weak = rules.weak_columns(grid.columns)
    usable = {column.name: column for column in grid.columns if column.name not in weak}

    terms: list[Term] = []
    free_columns = {}
    for column in (usable[name] for name in dict.fromkeys(singles) if name in usable):
        codes, chain = rules.shape(*column)
        column = column.joined(codes)
        if not len(chain):
            free_columns[len(terms)] = column
        is_ordered = rules.is_ordered(column.bins)
        terms.append(column_term(column, max_bins, is_ordered=is_ordered, chain=chain))
    constrained = {term.item for term in terms if len(term.chain)}
    joint = [interaction_term(usable[a], usable[b]) for a, b in doubles if {a, b} <= usable.keys()]
    builder = ProgramBuilder(source.inputs)
    for number, model in enumerate(models, 1):
        if not isinstance(source, InMemory):
            raise InputError("a model as evidence needs the whole table in memory")
        terms += _model_terms(model, f"model {number}", source.data, folds, builder, max_bins)

    read_again = [*builder.nodes, *(bins for term in joint for bins in term.bins)]
    if undone := constrained & {node.column for node in read_again if isinstance(node, Bins)}:
        raise InputError(f"column {min(undone)!r} has a trend, which other evidence would undo")
    unlisted = {name: "is not in `evidence`" for name in names if name not in named}
    return Evidence(terms + joint, builder.nodes, free_columns, grid.left_out | weak | unlisted)


def _by_kind(items: Sequence[Any]) -> tuple[list[str], list[Sequence[str]], list[Any]]:
    singles = [item for item in items if isinstance(item, str)]
    doubles: list[Sequence[str]] = [item for item in items if isinstance(item, tuple | list)]
    if odd := [pair for pair in doubles if len(pair) != 2]:
        raise InputError(f"a pair in evidence needs two column names, not {odd[0]!r}")
    return singles, doubles, [item for item in items if not isinstance(item, str | tuple | list)]


def _model_terms(
    source: Any, item: str, data: TrainingSet, folds: Folds, builder: ProgramBuilder, max_bins: int
) -> list[Term]:
    """The terms for a model or an estimator.

    A trained additive model of the same classes is scaled as it is. The scores of any other
    are binned. An unfitted estimator is fitted here, and its bins see only held-out scores.
    """
    model = getattr(source, "model_", source)
    if isinstance(model, Model) and not model.program.sequence:
        (target,) = model.program.class_targets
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
    nodes = model.program.class_targets[0].link.scores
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
