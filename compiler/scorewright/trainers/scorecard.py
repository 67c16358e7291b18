"""The scorecard estimator: an additive method's fit, made into a card."""

import warnings
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from scorewright.cards import Card, Characteristic, Design
from scorewright.cards.design import Baseline, HigherPoints
from scorewright.cards.events import evident_event, question
from scorewright.ir.bins import codes_in, ordinary_codes
from scorewright.ir.builder import Outcome
from scorewright.ir.model import Model
from scorewright.table import Table
from scorewright.trainers.additive import (
    AdditiveClassifier,
    AdditiveFit,
    ScoreTable,
    Source,
    SourceClassifier,
)
from scorewright.trainers.apm import AdjustedProbability
from scorewright.trainers.binning.controls import Control
from scorewright.trainers.data import UNNAMED_TARGET, TrainingSet
from scorewright_runtime.arrays import Array, Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import Cut
from scorewright_runtime.ir.program import Label

_SHARE_NEAR_CUTOFF = 0.05
_BAND_WIDTH, _BANDS = 1 / 64, 1_024  # of the log odds beyond the cut-off


class Scorecard(SourceClassifier):
    """An additive model of two classes, with points, a cut-off, reason codes and grades.

    Parameters
    ----------
    estimator : AdjustedProbability or NaiveBayesScore, optional
        The method, with its control of the bins. By default, `AdjustedProbability()`.
    points, odds, pdo : float
        A row gets `points` at `odds` good to one bad, and `pdo` more where the odds double.
        Points turn on the estimator's `monotone` unless it is False. None gives no points.
    whole_points : bool, optional
        Make every entry of the table a whole number. Equal points then give equal probabilities.
        By default they are whole if `pdo` is 10 or more.
    higher_points : "safer" or "likelier"
        Who gets more points: the rows less likely to be of the positive class or, as in
        marketing, those more likely. `odds` are then those of the positive class.
    reasons : int
        How many reason codes to give, up to 20, as outputs `reason_1` and so on, largest loss
        first. A column that lost nothing is never a reason.
    baseline : "mean", "cutoff" or "best"
        A column's loss is counted from its mean over the training rows, from its mean over those
        that just pass the cut-off, or from its best bin.
    contributions : bool
        Give each column's points, or without points its log odds, as an output
        `points_<column>` or `contribution_<column>`.
    cutoff : float
        The probability of the positive class beyond which that class is predicted.
    cutoff_points : float, optional
        The cut-off as the least points that pass, instead of `cutoff`.
    grades : dict of str to float, optional
        A master scale, for the output `grade`: each grade's name, and the probability of the
        positive class below which it ends. The last ends at 1.
    base_rate : float, optional
        The true share of the positive class, where the training rows were sampled by class.
    positive : label, optional
        The bad class, or the event. By default the estimator's `positive`. Points, reasons and
        grades need it, unless the labels leave no doubt, as 0 and 1 or "good" and "bad" do.
    n_jobs : int, optional
        Threads to use; all cores by default. The model does not depend on it.

    Attributes
    ----------
    model_ : the trained `Model`, whose `score` gives `points`, the reasons and `grade` too.
    table_ : the scorecard as a `Table`.
    """

    def __init__(
        self,
        estimator: AdditiveClassifier | None = None,
        *,
        points: float | None = 600,
        odds: float = 50,
        pdo: float = 20,
        whole_points: bool | None = None,
        higher_points: HigherPoints = "safer",
        reasons: int = 0,
        baseline: Baseline = "mean",
        contributions: bool = False,
        cutoff: float = 0.5,
        cutoff_points: float | None = None,
        grades: Mapping[str, float] | None = None,
        base_rate: float | None = None,
        positive: Label | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.points = points
        self.odds = odds
        self.pdo = pdo
        self.whole_points = whole_points
        self.higher_points = higher_points
        self.reasons = reasons
        self.baseline = baseline
        self.contributions = contributions
        self.cutoff = cutoff
        self.cutoff_points = cutoff_points
        self.grades = grades
        self.base_rate = base_rate
        self.positive = positive
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. `estimator__…` also reaches the default estimator."""
        is_default = params.get("estimator", self.estimator) is None
        if is_default and any(name.startswith("estimator__") for name in params):
            params["estimator"] = AdjustedProbability()
        return super().set_params(**params)

    @property
    def table_(self) -> Table:
        return self.model_.description.tables[0]

    def _positive(self, target: str, classes: Array) -> Label | None:
        given = self.positive
        if given is None:
            given = getattr(self.estimator, "positive", None)
        has_direction = self.points is not None or self.reasons or self.grades
        if given is not None or len(classes) != 2 or not has_direction:
            return given
        labels, is_bad = classes.tolist(), self.higher_points != "likelier"
        if (event := evident_event(target, labels, is_bad=is_bad)) is not None:
            return event
        asked = question(target, labels, is_bad=is_bad)
        if target != UNNAMED_TARGET or hasattr(self, "feature_names_in_"):
            raise InputError(asked)
        # scikit-learn requires that a classifier accept any two labels for a bare matrix.
        warnings.warn(f"{labels[1]!r} is taken as positive, but {asked}", stacklevel=4)
        return None

    def _train_on(self, source: Source) -> Model:
        outcome = source.outcome
        design = self._design(outcome)
        method = AdjustedProbability() if self.estimator is None else clone(self.estimator)
        if method.monotone is None:
            method.monotone = self.points is not None
        method.n_jobs = self.n_jobs or method.n_jobs
        fit = _in_stated_bins(method._fit_tables(source), source)
        factors = self._class_factors(fit)
        card = _card(design, fit, factors)
        needs_rows = design.reasons and design.baseline == "cutoff"
        near_cutoff = _entries_near_cutoff(design, fit, factors, source) if needs_rows else None
        builder, _ = fit.started_program()
        target = card.target(builder, outcome)
        outputs = card.outputs(builder, target.link.scores[0], near_cutoff)

        settings = method.get_params(deep=False) | self.get_params(deep=False)
        settings |= {"positive": outcome.classes[outcome.positive], "estimator": method}
        facts = card.facts | {"class_factors": tuple(factors.tolist()) if self.base_rate else ()}
        program = builder.finish([target], outputs)
        return fit.model(program, method.method, settings, source, **facts)

    def _design(self, outcome: Outcome) -> Design:
        if outcome.scores > 1:
            raise InputError(
                "Only binary classification is supported by a scorecard, "
                f"but {outcome.name!r} has {len(outcome.classes)} classes"
            )
        if not isinstance(self.estimator, AdditiveClassifier | None):
            raise InputError(f"a scorecard needs an additive method, not {self.estimator!r}")
        if self.base_rate is not None:
            self._require_number("base_rate", lambda x: 0 < x < 1, "between 0 and 1")
        return Design(**{field.name: getattr(self, field.name) for field in fields(Design)})

    def _class_factors(self, fit: AdditiveFit) -> Floats:
        """For each class, what a training row weighs in a population at the base rate."""
        if self.base_rate is None:
            return np.ones(2)
        shares = np.full(2, 1 - self.base_rate)
        shares[fit.rules.outcome.positive] = self.base_rate
        return shares * fit.totals.sum() / fit.totals


def _in_stated_bins(found: AdditiveFit, source: Source) -> AdditiveFit:
    """The settled fit. A column whose bins the modeller names has every cut that was given."""
    fit, rules = found.settled(), found.rules
    tables = {table.title: table for table in fit.tables}
    with_flat = {table.title: table for table in found.tables}
    for name, control in rules.controls.items():
        if not (control.points or control.reasons):
            continue
        if (table := tables.get(name, with_flat.get(name))) is None or not (
            bins := table.column_bins
        ):
            if control.points and control.use is not False:
                raise InputError(f"column {name!r} has `points`, but is left out of the model")
            continue
        if isinstance(bins, Cut) and control.cuts is not None:
            [stated] = source.counted([Cut(bins.name, name, control.cuts, bins.specials)])
            weights = table.weights[codes_in(stated.bins, bins)]
            table = ScoreTable(name, (stated.bins,), stated.counts, weights)
        tables[name] = table
    return replace(fit, tables=list(tables.values()))


def _card(design: Design, fit: AdditiveFit, class_factors: Floats) -> Card:
    sign = 1.0 if fit.rules.outcome.positive else -1.0
    tables = [
        _characteristic(table, keyed.keys, sign, class_factors, fit.rules.controls[table.title])
        for table, keyed in zip(fit.tables, fit.started_program()[1], strict=True)
    ]
    # Sampling by class shifts the log odds of every row alike, so only the intercept moves.
    intercept = fit.constant[0] + np.log(class_factors[1] / class_factors[0])
    return Card(design, sign * float(intercept), tables)


def _characteristic(
    table: ScoreTable, keys: tuple[str, ...], sign: float, class_factors: Floats, control: Control
) -> Characteristic:
    weights, bins = sign * table.weights[:, 0], table.column_bins
    rows = table.counts @ class_factors
    reasons, points = control.reasons or {}, control.points or {}
    own = Characteristic(
        table.title, keys, weights, rows, bins, control.specials, control.reason, reasons, points
    )
    if bins and not control.is_manual:
        fixed = own.labels
        del fixed[ordinary_codes(bins)]
        if loose := {*reasons, *points}.difference(fixed):
            raise InputError(
                f"column {table.title!r} needs `cuts` or `groups` to have the bin {min(loose)!r}"
            )
    return own


def _entries_near_cutoff(
    design: Design, fit: AdditiveFit, class_factors: Floats, source: Source
) -> Floats:
    """Each table's mean entry among the twentieth of the rows that pass by the least."""
    card = _card(replace(design, reasons=0, contributions=True), fit, class_factors)
    builder, _ = fit.started_program()
    target = card.target(builder, source.outcome)
    outputs = card.outputs(builder, target.link.scores[0])
    draft, tables = Model(builder.finish([target], outputs)), len(card.entries)

    def sums_by_band(data: TrainingSet) -> Floats:
        results = list(map(data.own_rows, draft.scorer.score_coded(data.table).values()))
        score = results[len(draft.program.target_outputs) - 1]
        margins = design.direction * (score - design.cutoff_score)
        bands = (margins / _BAND_WIDTH).clip(0, _BANDS - 1).astype(np.int64)
        weights = data.weights * class_factors[data.labels] * (margins >= 0)
        summed = (weights, *(weights * entry for entry in results[len(results) - tables :]))
        return np.column_stack([np.bincount(bands, own, _BANDS) for own in summed])

    running = source.total(sums_by_band).cumsum(axis=0)
    if not running[-1, 0]:
        raise InputError("no training row passes the cut-off, so it cannot be the baseline")
    last = min(running[:, 0].searchsorted(_SHARE_NEAR_CUTOFF * fit.totals.sum()), _BANDS - 1)
    return running[last, 1:] / running[last, 0]
