"""From an additive model to a scorecard: points, a cut-off and reason codes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from scipy.special import logit
from sklearn.base import clone

from scorewright.ir.builder import Outcome, ProgramBuilder
from scorewright.ir.description import ScorecardFacts
from scorewright.ir.model import Model
from scorewright.table import Table
from scorewright.trainers.additive import AdditiveClassifier, AdditiveFit, Source, SourceClassifier
from scorewright.trainers.apm import AdjustedProbability
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.arithmetic import on_grid
from scorewright_runtime.ir.nodes import Rank
from scorewright_runtime.ir.program import Label, LabelOutput, Output, ValueOutput


@dataclass(frozen=True)
class Scale:
    """`points` at good-to-bad `odds`, and `pdo` more each time that the odds double.

    Points are rounded first and the weights are made from them, so that the printed points
    are the model. Scores here are log odds of the bad class.
    """

    points: float
    odds: float
    pdo: float
    whole: bool

    @property
    def unit(self) -> float:
        """What points are multiples of. A power of two prints exactly in a few digits.

        >>> Scale(600, 50, 20, whole=False).unit
        0.0625
        """
        return 1.0 if self.whole else min(1.0, 2.0 ** math.floor(math.log2(self.pdo / 256)))

    @property
    def step(self) -> float:
        """The log odds of one point. On the grid, equal whole points give equal probabilities."""
        step = math.log(2) / self.pdo
        return float(on_grid(step)) if self.whole else step

    def points_of(self, weights: Floats) -> Floats:
        return np.round(-weights / self.step / self.unit) * self.unit + 0.0

    def weights_of(self, points: Floats) -> Floats:
        return -points * self.step

    @property
    def score_at_zero(self) -> float:
        return self.points * self.step - math.log(self.odds)


Baseline: TypeAlias = Literal["best", "mean"]

NO_REASON = ""


class Merits(NamedTuple):
    """A table's cells: what each earns, higher being safer, and its training weight."""

    title: str
    keys: tuple[str, ...]
    earned: Floats
    rows: Floats
    wording: str

    def baseline(self, kind: Baseline) -> float:
        if kind == "best":
            return float(self.earned[self.rows > 0].max())
        return float(np.average(self.earned, weights=self.rows))


def reason_outputs(
    builder: ProgramBuilder, tables: Sequence[Merits], count: int, baseline: Baseline
) -> list[Output]:
    """`reason_1` to `reason_<count>`. Of equal losses, the earlier table's comes first."""
    losses = [
        builder.lookup(
            f"loss in {table.title}", table.keys, table.baseline(baseline) - table.earned
        )
        for table in tables
    ]
    # These zeros come first and so win a tie: a table that lost nothing is never a reason.
    ranked = (*[builder.sum("no loss", ())] * count, *losses)
    labels = (*[NO_REASON] * count, *(table.wording for table in tables))
    return [
        LabelOutput(
            f"reason_{place + 1}", builder.add(Rank(f"reason {place + 1}", ranked, place)), labels
        )
        for place in range(count)
    ]


class Card:
    """A fit whose weights stand for rounded points. Without a scale, log odds take their place."""

    def __init__(self, fit: AdditiveFit, scale: Scale | None) -> None:
        self._scale = scale
        self._to_bad = to_bad = 1.0 if fit.rules.outcome.positive else -1.0
        self.base = float(on_grid(to_bad * fit.constant[0]))
        if scale:
            base = scale.points_of(to_bad * fit.constant - scale.score_at_zero)
            tables = [
                replace(table, weights=to_bad * scale.weights_of(self._earned(table.weights)))
                for table in fit.tables
            ]
            constant = to_bad * (scale.weights_of(base) + scale.score_at_zero)
            fit, self.base = replace(fit, constant=constant, tables=tables), float(base[0])
        self.fit = fit.settled()

    def merits(self, keys: Sequence[tuple[str, ...]]) -> list[Merits]:
        """What each table earns, given the nodes that key it."""
        return [
            Merits(
                table.title,
                own_keys,
                self._earned(table.weights[:, 0]),
                table.counts.sum(axis=1),
                self.fit.rules.control(table.title).reason or table.title,
            )
            for table, own_keys in zip(self.fit.tables, keys, strict=True)
        ]

    def _earned(self, weights: Floats) -> Floats:
        """Points, or else log odds of the good class."""
        of_bad = self._to_bad * weights
        return self._scale.points_of(of_bad) if self._scale else on_grid(-of_bad)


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
        Make every entry of the table a whole number. Equal points then give equal probabilities.
    reasons : int
        How many reason codes to give, up to 20, as outputs `reason_1` and so on, largest loss
        first. A column that lost nothing is never a reason.
    baseline : "best" or "mean"
        A column's loss is counted from its best bin, or from its mean over the training rows.
    contributions : bool
        Give each column's points, or without points its log odds, as an output
        `points_<column>` or `contribution_<column>`.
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

        settings = method.get_params(deep=False) | self.get_params(deep=False)
        settings |= {"positive": self._positive(), "estimator": method}
        facts = ScorecardFacts(
            scale.points if scale else None, float(self.odds), float(self.pdo), self.baseline
        )
        program = builder.finish([target], extras)
        return card.fit.model(program, method.method, settings, source, scorecard=facts)

    @property
    def table_(self) -> Table:
        return self.model_.description.tables[0]

    def _check_settings(self, outcome: Outcome) -> None:
        if outcome.scores > 1:
            raise InputError(
                "Only binary classification is supported by a scorecard, "
                f"but {outcome.name!r} has {len(outcome.classes)} classes"
            )
        if not isinstance(self.estimator, AdditiveClassifier | None):
            raise InputError(f"a scorecard needs an additive method, not {self.estimator!r}")
        self.check_options()

    def check_options(self) -> None:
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
