"""Naive Bayes as a linear score, with forward selection by leave-one-out log loss."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from msgspec import structs
from numba import uint64
from sklearn.utils.validation import check_is_fitted

from scorewright.ir.bins import BinnedColumn, codes_in, joined, joined_counts, weighted_codes
from scorewright.ir.builder import Outcome, as_scores
from scorewright.ir.description import Reference
from scorewright.ir.model import Model
from scorewright.table import Table
from scorewright.trainers.additive import AdditiveClassifier, AdditiveFit, ColumnRules, ScoreTable
from scorewright.trainers.binning.controls import Control
from scorewright.trainers.binning.statistics import (
    class_prior,
    entry_cost,
    independence_statistic,
    mutual_information,
)
from scorewright.trainers.binning.supervised import following, supervised_codes
from scorewright.trainers.data import TrainingSet, encode_labels, training_set
from scorewright.trainers.folds import NO_FOLDS, Folds
from scorewright.trainers.grid import MAX_BINS, Binning, Grid
from scorewright.trainers.screening import FEW_CATEGORIES
from scorewright.trainers.source import InMemory, OnePiece, Source, Summable
from scorewright_runtime.arrays import Array, Codes, Flags, Floats, Integers
from scorewright_runtime.errors import InputError
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.nodes import Bins, Cut, Match
from scorewright_runtime.ir.program import Input, Label
from scorewright_runtime.kernel.evaluator import Evaluator
from scorewright_runtime.kernel.jit import in_parallel, kernel

_MAX_SAMPLE_ROWS = 20_000  # for the baseline of the score's drift after `partial_fit` or `merge`
MIN_GAIN = 1.0  # in nats, over all rows
_COST_OF_A_CUT, _MAX_CHARGED_CUTS = 0.75, 3  # in nats, in a monotone model
_MAX_LOG_ODDS = 200.0  # leaves the kernel's running product room below 1e308
_MIN_CELLS_FOR_THREADS = 100_000

References: TypeAlias = Mapping[str, object] | Literal[False] | None


@dataclass(frozen=True)
class Attribute:
    """A binned column and the weight of each class (columns) in each bin (rows).

    `credit` is the share of the bins' differences that is not put down to chance.
    """

    bins: Bins
    counts: Floats
    credit: float = 1.0

    @cached_property
    def is_seen(self) -> Flags:
        """The bins that training rows fell in. Any other is as likely in every class."""
        return self.counts.any(axis=1) & weighted_codes(self.bins)

    @property
    def relevance(self) -> float:
        """Mutual information with the class, less what chance alone would give."""
        counts = self.counts[self.is_seen]
        freedom = (len(counts) - 1) * (counts.shape[1] - 1)
        return mutual_information(counts) - freedom / (2 * counts.sum()) if len(counts) else 0.0

    def log_likelihoods(self, rows_left_out: float = 0.0) -> Floats:
        """ln P(bin | class) with Laplace's correction, optionally without a row of that cell."""
        counts = self.counts[self.is_seen]
        totals = np.maximum(counts.sum(axis=0) - rows_left_out, 0) + len(counts)
        table = np.zeros_like(self.counts)
        table[self.is_seen] = np.log((np.maximum(counts - rows_left_out, 0) + 1) / totals)
        return self.credit * table


@dataclass(frozen=True)
class CodedRows:
    """Rows as selection needs them: a code for each attribute, a class number and a weight."""

    codes: Codes
    labels: Integers
    weights: Floats

    def sample(self) -> "CodedRows":
        """At most `_MAX_SAMPLE_ROWS` rows, drawn by weight, that weigh as much as all do."""
        if len(self.weights) <= _MAX_SAMPLE_ROWS:
            return self
        ends = np.cumsum(self.weights)
        share = ends[-1] / _MAX_SAMPLE_ROWS
        # One row from each stretch of equal weight, at random in case the rows have a period.
        points = np.arange(_MAX_SAMPLE_ROWS) + np.random.default_rng(0).random(_MAX_SAMPLE_ROWS)
        drawn = ends.searchsorted(points * share)
        return CodedRows(self.codes[:, drawn], self.labels[drawn], np.full(len(drawn), share))

    def __add__(self, other: "CodedRows") -> "CodedRows":
        """A sample of the rows of both."""
        return CodedRows(
            np.hstack([self.codes, other.codes]),
            np.append(self.labels, other.labels),
            np.append(self.weights, other.weights),
        ).sample()


def select(
    attributes: Sequence[Attribute],
    among: Sequence[int],
    totals: Floats,
    rows: Sequence[Summable[CodedRows]],
    rules: ColumnRules,
    threads: int | None,
) -> list[int]:
    """Add the attribute that lowers the loss most, while that repays its entry and there is room.

    Leaving a row out lowers only its own class's counts, so the odds of each rival class
    against it come from a table by bin and class, and no model is fitted twice.
    """
    classes = len(totals)
    rivals = np.array([np.delete(np.arange(classes), own) for own in range(classes)])

    def against_own(with_row: Floats, without_row: Floats) -> Floats:
        return np.ascontiguousarray(with_row[:, rivals] - without_row[:, :, None])

    steps = [against_own(a.log_likelihoods(), a.log_likelihoods(1.0)) for a in attributes]
    prior = against_own(np.log(totals + 1)[None], np.log(np.maximum(totals, 1))[None])[0]
    loss = float(totals @ np.log1p(np.exp(prior).sum(axis=1)))
    chosen: dict[int, Floats] = {}
    candidates = {j: np.exp(steps[j]) for j in among}
    # The target has chosen the cuts, which leaving a row out does not undo.
    cuts = np.array([len(a.bins.edges) if isinstance(a.bins, Cut) else 0 for a in attributes])
    charges = np.minimum(cuts, _MAX_CHARGED_CUTS) * (_COST_OF_A_CUT if rules.monotone else 0.0)
    while candidates and len(chosen) != rules.max_columns:
        measure = partial(_losses, prior, chosen, candidates, threads)
        # Rounding lets the first of two equal columns win, in whatever order the rows came.
        losses = np.round(np.sum([some.total(measure) for some in rows], axis=0), 6)
        gains = loss - losses - charges[list(candidates)]
        if gains.max() < MIN_GAIN + entry_cost(len(among), len(chosen)):
            break
        loss, best = losses[gains.argmax()], list(candidates)[gains.argmax()]
        chosen[best] = steps[best]
        del candidates[best]
    return sorted(chosen)


def _losses(
    prior: Floats,
    chosen: Mapping[int, Floats],
    candidates: Mapping[int, Floats],
    threads: int | None,
    rows: CodedRows,
) -> Floats:
    """The rows' loss with each candidate's factors on top of the chosen attributes' steps."""
    codes, labels, weights = rows.codes, rows.labels, rows.weights
    odds = prior.take(labels, axis=0)
    for j, steps in chosen.items():
        _add_steps(odds, steps, codes[j], labels)
    np.exp(np.minimum(odds, _MAX_LOG_ODDS, out=odds), out=odds)
    losses = in_parallel(
        lambda j: _loss(odds, candidates[j], codes[j], labels, weights),
        list(candidates),
        threads if odds.size >= _MIN_CELLS_FOR_THREADS else 1,
    )
    return np.array(losses)


@kernel
def _add_steps(log_odds: Floats, steps: Floats, codes: Codes, labels: Integers) -> None:
    for rival in range(log_odds.shape[1]):
        for row in range(len(log_odds)):
            log_odds[row, rival] += steps[uint64(codes[row]), uint64(labels[row]), rival]


@kernel
def _loss(odds: Floats, factors: Floats, codes: Codes, labels: Integers, weights: Floats) -> float:
    loss, product = 0.0, 1.0
    for row in range(len(odds)):
        code, label = uint64(codes[row]), uint64(labels[row])
        inverse = 1.0 + odds[row, 0] * factors[code, label, 0]  # of two classes, the only rival
        for rival in range(1, odds.shape[1]):
            inverse += odds[row, rival] * factors[code, label, rival]
        if weights[row] != 1.0:
            loss += weights[row] * math.log(inverse)
        else:  # one logarithm serves hundreds of rows
            product *= inverse
            if product > 1e150:
                loss, product = loss + math.log(product), 1.0
    return loss + math.log(product)


def _reference_code(
    attribute: Attribute, inputs: Sequence[Input], references: References
) -> int | None:
    if references is False:
        return None
    bins, references = attribute.bins, references or {}
    if bins.column not in references:
        return int(np.argmax(attribute.counts.sum(axis=1) * attribute.is_seen))
    (code,), _ = Evaluator(inputs, [bins], codes=[bins.name]).run_row(references)
    if not attribute.is_seen[code]:
        value = references[bins.column]
        raise InputError(f"column {bins.column!r} has no bin for the reference {value!r}")
    return code


@dataclass(frozen=True)
class _Tally:
    """All that the estimator has seen.

    Its `rows`, which are codes, are only a sample unless selection needs them all.
    """

    inputs: tuple[Input, ...]
    outcome: Outcome
    left_out: dict[str, str]
    attributes: list[Attribute]
    totals: Floats
    rows: list[Summable[CodedRows]]
    has_all_rows: bool

    def __add__(self, other: "_Tally") -> "_Tally":
        pairs = zip(self.attributes, other.attributes, strict=True)
        attributes = [Attribute(own.bins, own.counts + more.counts) for own, more in pairs]
        totals, rows = self.totals + other.totals, self.rows + other.rows
        both = replace(self, attributes=attributes, totals=totals, rows=rows)
        return both if self.has_all_rows and other.has_all_rows else both.sampled()

    def sample(self) -> CodedRows:
        return reduce(add, (some.total(CodedRows.sample) for some in self.rows))

    def sampled(self) -> "_Tally":
        return replace(self, rows=[OnePiece(self.sample())], has_all_rows=False)

    def stand_in_rows(self) -> TrainingSet:
        """A table that any model on these bins scores as it would the sample's own rows."""
        sample = self.sample()
        table = {column.name: np.full(len(sample.labels), np.nan) for column in self.inputs}
        for attribute, codes in zip(self.attributes, sample.codes, strict=True):
            table[attribute.bins.column] = _value_in_each_bin(attribute.bins)[codes]
        rows = np.arange(len(sample.labels))
        return TrainingSet(
            table, Frame(table), self.inputs, self.outcome, rows, sample.labels, sample.weights
        )


def _value_in_each_bin(bins: Bins) -> Array:
    if isinstance(bins, Cut):
        lows = np.array([-np.inf, *bins.edges])
        lows = np.where(np.isin(lows, bins.specials), np.nextafter(lows, np.inf), lows)
        return np.r_[np.nan, lows, bins.specials]
    listed = [group[0] for group in bins.groups]
    if any(isinstance(category, str) for category in listed):
        return np.array([None, "\0", *listed], dtype=object)  # no model can list that text
    return np.array([np.nan, np.inf, *listed])


class NaiveBayesScore(AdditiveClassifier):
    """Naive Bayes on binned columns, written as a linear score.

    Parameters
    ----------
    selection : "forward" or None
        Add columns one by one while the leave-one-out log loss falls. None keeps every
        column, which is the published model.
    max_bins : int
        The number of quantiles that a number column's bins are merged from, and the groups
        that selection puts a column of many categories in.
    bins : sequence of Cut and Match, optional
        Bins to use as they are, such as another estimator's `bins_`.
    reference : dict or False, optional
        For some columns, a value whose bin is the reference in `classification_functions_`.
        By default it is the commonest bin. With False there is none: every bin has an indicator.
    columns, monotone, min_iv, max_columns
        Control of the bins and of which columns are used; see `AdditiveClassifier`.
    positive : label, optional
        The class, of two, whose log odds the `score` output is. By default, `classes_[1]`.
    n_jobs : int, optional
        Threads to use; all cores by default. The model does not depend on it.

    Attributes
    ----------
    model_ : the trained `Model`.
    bins_ : the bins of every column that could be used, selected or not.
    relevance_ : each such column's mutual information with the class, less its bias.
    classification_functions_ : a `Table` with one linear function for each class.
    """

    method = "naive-bayes"
    _tally: _Tally

    def __init__(
        self,
        *,
        selection: Literal["forward"] | None = "forward",
        max_bins: int = 20,
        bins: Sequence[Bins] | None = None,
        reference: References = None,
        columns: Mapping[str, Any] | None = None,
        monotone: bool | None = None,
        min_iv: float = 0.0,
        max_columns: int | None = None,
        positive: Label | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.selection = selection
        self.max_bins = max_bins
        self.bins = bins
        self.reference = reference
        self.columns = columns
        self.monotone = monotone
        self.min_iv = min_iv
        self.max_columns = max_columns
        self.positive = positive
        self.n_jobs = n_jobs

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The first call fixes the bins and the classes; selection is redone."""
        if not hasattr(self, "model_"):
            known = None if classes is None else np.unique(classes)
            first = self._in_memory(X, y, sample_weight, known)
            return self._fit(lambda: self._train_on(first), first)
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise InputError("classes must be the same as in the first call")
        seen, table = self._tally, self._scoring_table(X)
        labels = encode_labels(y, seen.outcome.name, self.classes_)[1]
        data = training_set(table, seen.outcome, labels, sample_weight)
        frame = Frame(table, [column.name for column in seen.inputs])
        source = InMemory(replace(data, frame=frame, inputs=seen.inputs), self.n_jobs)
        more = self._tally_of(source, Grid(source.counted(self.bins_), {}))
        return self._fit_tally(seen + more)

    def merge(self, other: "NaiveBayesScore") -> Self:
        """A new estimator that equals one fit to the rows of both. They must share their bins."""
        check_is_fitted(self)
        check_is_fitted(other)
        if (self.bins_, self._tally.outcome) != (other.bins_, other._tally.outcome):
            raise InputError("only models with the same bins, target and classes can be merged")
        return copy.copy(self)._fit_tally(self._tally + other._tally)

    @property
    def _selects(self) -> bool:
        return bool(self.selection or self.max_columns)

    def _fit_tally(self, tally: _Tally) -> Self:
        rows = InMemory(tally.stand_in_rows(), self.n_jobs)
        return self._fit(lambda: self._model_of(self._tables_of(tally), rows), rows)

    def _fit_tables(self, source: Source) -> AdditiveFit:
        self._require_choice("selection", "forward", None)
        self._require_count("max_bins", 2, MAX_BINS)
        if self.bins is not None:
            listed = {bins.column for bins in self.bins}
            unlisted = {c.name: "is not in `bins`" for c in source.inputs if c.name not in listed}
            grid = Grid(source.counted(self.bins), unlisted)
        else:
            controls = self._rules(source.inputs, source.outcome).controls
            binning = Binning(self.max_bins, controls=controls)
            columns, left_out = source.grid(source.inputs, binning)
            grid = Grid(
                [_with_merged_intervals(c, binning.controls[c.name]) for c in columns], left_out
            )
        fit = self._tables_of(self._tally_of(source, grid))
        if not isinstance(source, InMemory):  # such rows may lie in other processes
            self._tally = self._tally.sampled()
        return fit

    def _tally_of(self, source: Source, grid: Grid) -> _Tally:
        attributes = [Attribute(*column) for column in grid.columns]
        bins, inputs, threads = grid.bins, source.inputs, self.n_jobs
        keeps_all = self._selects

        def prepare(data: TrainingSet, _: Folds) -> CodedRows:
            coded = CodedRows(data.codes(bins, threads), data.labels, data.weights)
            return coded if keeps_all else coded.sample()

        rows, totals = [source.prepared(prepare, NO_FOLDS)], source.class_weights
        return _Tally(inputs, source.outcome, grid.left_out, attributes, totals, rows, keeps_all)

    def _tables_of(self, tally: _Tally) -> AdditiveFit:
        rules = self._rules(tally.inputs, tally.outcome)
        self._require("reference", lambda x: not x or isinstance(x, Mapping), "a dict or False")
        if unknown := set(self.reference or ()) - {column.name for column in tally.inputs}:
            raise InputError(f"there is no column {min(unknown)!r} to have a reference")
        weak = rules.weak_columns([BinnedColumn(a.bins, a.counts) for a in tally.attributes])
        chosen = [j for j, a in enumerate(tally.attributes) if a.bins.column not in weak]
        usable = [tally.attributes[j].bins.column for j in chosen]
        if self._selects:
            if not tally.has_all_rows:
                raise InputError("selection needs all earlier rows, fitted in memory with it on")
            chosen = select(tally.attributes, chosen, tally.totals, tally.rows, rules, self.n_jobs)
            weak |= rules.beyond_limit(usable, [tally.attributes[j].bins.column for j in chosen])

        attributes, tables = [], []
        for j in chosen:
            attribute, chain = self._shaped(tally.attributes[j], rules)
            weights = following(chain, as_scores(attribute.log_likelihoods()), attribute.counts)
            attributes.append(attribute)
            tables.append(
                ScoreTable(attribute.bins.column, (attribute.bins,), attribute.counts, weights)
            )
        log_prior = np.log(class_prior(tally.totals))
        self._tally = tally
        self.bins_ = tuple(attribute.bins for attribute in tally.attributes)
        self.relevance_ = {a.bins.column: float(a.relevance) for a in tally.attributes}
        self._references = {
            a.bins.column: (a, _reference_code(a, tally.inputs, self.reference)) for a in attributes
        }
        left_out, facts = tally.left_out | weak, {"relevance": self.relevance_}
        return AdditiveFit(rules, tally.totals, as_scores(log_prior), tables, left_out, facts)

    def _model_of(self, found: AdditiveFit, rows: Source) -> Model:
        model, references = super()._model_of(found, rows), {}
        for node in (node for node in model.program.nodes if isinstance(node, Bins)):
            attribute, reference = self._references[node.column]
            if (codes := codes_in(attribute.bins, node)) is not None:
                first = np.zeros(node.size)
                first[codes] = attribute.log_likelihoods()[:, 0]
                kept = tuple(first.tolist()) if rows.outcome.scores == 1 else ()
                code = None if reference is None else int(codes[reference])
                references[node.name] = Reference(code, kept)
        return replace(model, description=structs.replace(model.description, references=references))

    @property
    def classification_functions_(self) -> Table:
        return self.model_.description.tables[-1]

    def _shaped(self, attribute: Attribute, rules: ColumnRules) -> tuple[Attribute, Integers]:
        """Categories are grouped only after selection, which would take their noise for signal."""
        bins, counts, credit = attribute.bins, attribute.counts, 1.0
        if self.selection and isinstance(bins, Match) and len(bins.groups) > FEW_CATEGORIES:
            statistic, freedom = independence_statistic(counts[attribute.is_seen])
            credit = 1 - freedom / max(statistic, freedom, 1)
            if bins.column not in rules.controls.named:
                codes = supervised_codes(bins, counts, self.max_bins)
                bins, counts = joined(bins, codes), joined_counts(counts, codes)
        codes, chain = rules.shape(bins, counts)
        return Attribute(joined(bins, codes), joined_counts(counts, codes), credit), chain


def _with_merged_intervals(column: BinnedColumn, control: Control) -> BinnedColumn:
    """Merge along the likeliest trend, unless the modeller has chosen the cuts or the trend."""
    if isinstance(column.bins, Match) or control.is_manual or control.trend:
        return column
    return column.joined(supervised_codes(*column, column.bins.size))
