"""A scorecard's bins as a scikit-learn transformer that gives each column's weight of evidence."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from scorewright.cards.events import evident_event
from scorewright.ir.bins import BinnedColumn, information_value, weighted_codes, weights_of_evidence
from scorewright.ir.builder import ProgramBuilder
from scorewright.ir.model import Model
from scorewright.trainers.additive import ColumnRules
from scorewright.trainers.additive.estimator import AdditiveEstimator
from scorewright.trainers.binning.statistics import class_prior
from scorewright.trainers.data import (
    check_class_weights,
    encode_labels,
    outcome_of,
    series_name,
    training_set,
)
from scorewright.trainers.describe import as_json, described
from scorewright.trainers.source import InMemory
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.arithmetic import on_grid
from scorewright_runtime.ir.nodes import Bins
from scorewright_runtime.ir.program import Label, ValueOutput

_MAX_BINS = 32  # those from which a scorecard starts


class WoeEncoder(OneToOneFeatureMixin, TransformerMixin, AdditiveEstimator):
    """Replaces each value by the weight of evidence (WoE) of its bin, for a target of two classes.

    The bins are those of a scorecard. WoE is ln(share of the positive class / share of the other),
    so it rises with risk. A column that cannot be binned, such as an identifier, becomes 0.

    Parameters
    ----------
    columns : dict, optional
        Settings of the bins, as in `AdditiveClassifier`.
    monotone : bool
        Give each number column a trend, and join thin bins. False keeps up to 32 bins.
    min_iv : float
        Give 0 for the columns whose information value is less.
    positive : label, optional
        The bad class. By default a class named like "bad", or else `classes_[1]`.
    n_jobs : int, optional
        Threads to use; all cores by default. The result does not depend on it.

    Attributes
    ----------
    bins_
        Each binned column's `Cut` or `Match` node, by the column's name.
    woe_
        For each of those columns, the WoE of each code of its node.
    counts_
        For each of those columns, the training weight by code (rows) and class (columns).
    iv_
        Each of those columns' information value.
    left_out_
        Why each other column becomes 0.
    model_ : a `Model` with an output `woe_<column>` for each, which every back end exports.
        Its score is their plain sum, and the prior's log odds.
    """

    method = "woe"

    def __init__(
        self,
        *,
        columns: Mapping[str, Any] | None = None,
        monotone: bool = True,
        min_iv: float = 0.0,
        positive: Label | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.columns = columns
        self.monotone = monotone
        self.min_iv = min_iv
        self.positive = positive
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Bin a table of numbers, strings and missing values. Weights count rows."""
        self._require_choice("monotone", True, False)
        table, name = self._training_table(X), series_name(y)
        self.classes_, labels = encode_labels(y, name)
        positive = self.positive
        if positive is None and len(self.classes_) == 2:
            positive = evident_event(name, self.classes_.tolist(), is_bad=True)
        outcome = outcome_of(name, self.classes_, positive)
        if outcome.scores > 1:
            raise InputError(f"WoE needs two classes, but {name!r} has {len(outcome.classes)}")
        data = training_set(table, outcome, labels, sample_weight)
        check_class_weights(data.class_weights)
        rules = self._rules(data.inputs, outcome)
        columns, self.left_out_ = rules.grid(InMemory(data, self.n_jobs), data.inputs, _MAX_BINS)
        binned = [column.joined(rules.shape(*column).codes) for column in columns]
        self.bins_: dict[str, Bins] = {column.name: column.bins for column in binned}
        self.counts_ = {column.name: column.counts for column in binned}
        self.woe_ = {column.name: _woe(column, rules) for column in binned}
        self.iv_ = {column.name: information_value(column.counts) for column in binned}
        self.model_ = self._model(binned, rules, data.class_weights)
        return self

    def transform(self, X: Any) -> Floats:
        """A matrix with the WoE of every training column, in order."""
        table = self._scoring_table(X)
        results = list(self.model_.scorer.score_coded(table, self.n_jobs).values())
        woe = dict(zip(self.woe_, results[len(results) - len(self.woe_) :], strict=True))
        zeros = np.zeros(len(results[0]))
        return np.column_stack([woe.get(name, zeros) for name in self.model_.program.input_names])

    def _model(self, binned: list[BinnedColumn], rules: ColumnRules, totals: Floats) -> Model:
        builder, outcome = ProgramBuilder(rules.inputs), rules.outcome
        terms = {
            name: builder.lookup(f"WoE of {name}", [builder.add(bins)], self.woe_[name])
            for name, bins in self.bins_.items()
        }
        prior = np.log(class_prior(totals))
        intercept = prior[outcome.positive] - prior[1 - outcome.positive]
        target = builder.target(outcome, [builder.sum("score", terms.values(), intercept)])
        outputs = [ValueOutput(f"woe_{name}", node) for name, node in terms.items()]
        return described(
            builder.finish([target], outputs),
            self.method,
            self.get_params(deep=False),
            totals.sum(),
            binned,
            self.left_out_,
            class_weights=tuple(totals.tolist()),
            column_settings=as_json(rules.controls),
        )


def _woe(column: BinnedColumn, rules: ColumnRules) -> Floats:
    of_second = weights_of_evidence(column.counts)[:, 1:] * weighted_codes(column.bins)[:, None]
    settled = rules.settled_weights(column.bins, column.counts, of_second)[:, 0]
    return on_grid(settled if rules.outcome.positive else -settled)
