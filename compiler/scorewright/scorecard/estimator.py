"""The scorecard estimator."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import logit
from sklearn.base import clone

from scorewright.ir.builder import Outcome
from scorewright.ir.description import Table
from scorewright.ir.model import Model
from scorewright.scorecard.card import Card
from scorewright.scorecard.reasons import Baseline, Merits, reason_outputs
from scorewright.scorecard.scale import Scale
from scorewright.trainers.additive import AdditiveClassifier, AdditiveFit, Source, SourceClassifier
from scorewright.trainers.apm import AdjustedProbability
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.arithmetic import on_grid
from scorewright_runtime.ir.program import Label, Output, ValueOutput

MAX_REASONS = 20


class Scorecard(SourceClassifier):
    """An additive model of two classes, with points, a cut-off and reason codes.

    Parameters
    ----------
    estimator : AdjustedProbability or NaiveBayesScore, optional
        The method, with its control of the bins. By default, `AdjustedProbability()`.
    points, odds, pdo : float
        A row gets `points` at `odds` good to one bad, and `pdo` more where the odds double.
        Points turn on the estimator's `monotone` unless it is False. None gives no points.
    whole_points : bool
        Make every entry of the table a whole number.
    reasons : int
        How many reason codes to give, as outputs `reason_1` and so on.
    baseline : "best" or "mean"
        A column's loss is counted from its best bin, or from its mean over the training rows.
    contributions : bool
        Give each column's points, or without points its log odds, as an output.
    cutoff : float
        The probability of the bad class beyond which that class is predicted.
    base_rate : float, optional
        The true share of the bad class, where the training rows were sampled by class.
    positive : label, optional
        The bad class. By default the estimator's `positive`, or else `classes_[1]`.
    n_jobs : int, optional
        Threads to use; all cores by default. The model does not depend on it.

    Attributes
    ----------
    model_ : the trained `Model`, whose `score` gives `points` and the reasons too.
    table_ : the scorecard as a `Table`.
    """

    def __init__(
        self,
        estimator: AdditiveClassifier | None = None,
        *,
        points: float | None = 600,
        odds: float = 50,
        pdo: float = 20,
        whole_points: bool = False,
        reasons: int = 0,
        baseline: Baseline = "best",
        contributions: bool = False,
        cutoff: float = 0.5,
        base_rate: float | None = None,
        positive: Label | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.points = points
        self.odds = odds
        self.pdo = pdo
        self.whole_points = whole_points
        self.reasons = reasons
        self.baseline = baseline
        self.contributions = contributions
        self.cutoff = cutoff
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

    def _positive(self) -> Label | None:
        return getattr(self.estimator, "positive", None) if self.positive is None else self.positive

    def _train_on(self, source: Source) -> Model:
        self._check_settings(source.outcome)
        method = AdjustedProbability() if self.estimator is None else clone(self.estimator)
        if method.monotone is None:
            method.monotone = self.points is not None
        method.n_jobs = self.n_jobs or method.n_jobs
        fit = self._at_base_rate(method._fit_tables(source))
        scale = None
        if self.points is not None:
            scale = Scale(float(self.points), float(self.odds), float(self.pdo), self.whole_points)
        card = Card(fit, scale)

        builder, weights = card.fit.started_program()
        scores = builder.additive_scores(source.outcome, card.fit.constant, weights)
        target = builder.target(source.outcome, scores, float(on_grid(logit(self.cutoff))))
        merits = card.merits([table.keys for table in weights])
        noun, sign = ("points", 1) if scale else ("contribution", -1)
        parts = [builder.lookup(f"{noun} of {m.title}", m.keys, sign * m.earned) for m in merits]
        extras: list[Output] = (
            [ValueOutput("points", builder.sum("points", parts, card.base))] if scale else []
        )
        extras += reason_outputs(builder, merits, self.reasons, self.baseline)
        if self.contributions:
            extras += [
                ValueOutput(f"{noun}_{m.title}", part)
                for m, part in zip(merits, parts, strict=True)
            ]

        self.table_ = card.table()
        settings = method.get_params(deep=False) | self.get_params(deep=False)
        settings["positive"] = self._positive()
        del settings["estimator"]
        tables = [self.table_, *([self._reason_table(merits)] if self.reasons else [])]
        return card.fit.model(builder.finish([target], extras), method.method, settings, tables)

    def _check_settings(self, outcome: Outcome) -> None:
        if outcome.scores > 1:
            raise InputError(
                "Only binary classification is supported by a scorecard, "
                f"but {outcome.name!r} has {len(outcome.classes)} classes"
            )
        if not isinstance(self.estimator, AdditiveClassifier | None):
            raise InputError(f"a scorecard needs an additive method, not {self.estimator!r}")
        if self.points is not None:
            self._require_number("points", lambda x: abs(x) < 1e5, "within 100,000 of 0")
        elif self.whole_points:
            raise InputError("whole_points needs points")
        self._require_number("odds", lambda x: 0 < x < math.inf, "above 0")
        self._require_number("pdo", lambda x: 1e-3 < x < 1e4, "between 0.001 and 10,000")
        self._require_number("cutoff", lambda x: 0 < x < 1, "between 0 and 1")
        if self.base_rate is not None:
            self._require_number("base_rate", lambda x: 0 < x < 1, "between 0 and 1")
        self._require("baseline", lambda value: value in ("best", "mean"), "'best' or 'mean'")
        self._require_count("reasons", 0, MAX_REASONS)

    def _at_base_rate(self, fit: AdditiveFit) -> AdditiveFit:
        """Sampling by class shifts the log odds of every row alike, so only the constant moves."""
        if self.base_rate is None:
            return fit
        true = logit(self.base_rate) * (1 if fit.rules.outcome.positive else -1)
        return replace(fit, constant=fit.constant + true - np.log(fit.totals[1] / fit.totals[0]))

    def _reason_table(self, merits: list[Merits]) -> Table:
        rows = tuple((m.title, m.baseline(self.baseline), m.wording) for m in merits)
        note = (
            f"A column's loss is its baseline, here its {self.baseline} entry, less the row's. "
            "The largest loss comes first, the earlier column on a tie; no loss is no reason."
        )
        return Table("Reasons", ("column", "baseline", "wording"), rows, note)
