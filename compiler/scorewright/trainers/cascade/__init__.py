"""Cascade boosting: a short decision list, each rule with a guarantee. See specs/cascade.md."""

import math
from typing import Any, Literal, get_args

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_random_state

from scorewright.ir.model import Model
from scorewright.table import Table
from scorewright.trainers.apm import AdjustedProbability
from scorewright.trainers.base import Classifier
from scorewright.trainers.binning.statistics import class_prior
from scorewright.trainers.cascade.boosting import (
    Length,
    Observe,
    Segmenter,
    Segments,
    Settings,
    cross_validated,
)
from scorewright.trainers.cascade.decision_list import DecisionList, assemble, list_facts
from scorewright.trainers.cascade.inner_models import BlackBox, segment_models
from scorewright.trainers.cascade.rules import (
    BinnedRows,
    Criterion,
    loss,
    rule_probabilities,
    subsample,
)
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.describe import described
from scorewright.trainers.foreign import ForeignClassifier, is_foreign
from scorewright.trainers.grid import MAX_BINS, Binning, bin_columns
from scorewright.trainers.naive_bayes import NaiveBayesScore
from scorewright.trainers.resampling import ProbabilityResampling
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import Bins
from scorewright_runtime.ir.program import Label

_ADDITIVE = (AdjustedProbability, NaiveBayesScore)
_MIN_ROWS_TO_HOLD_OUT = 50  # a few held-out rows would guarantee nothing
_MIN_PENALTY = {"log_loss": 1.0, "errors": 2.5}  # under log loss, splits also pay for chance
_SHARE_OF_LOSS = 1 / 2_000  # without it, a large table would earn hundreds of rules
_MIN_RULE_ROWS, _MIN_RULE_SHARE = 20, 0.005
_MIN_EXPECTED_EVENTS = 5  # in a rule, at the overall rate
_MAX_RULE_SHARE = 0.05  # a small table cannot spare that many rows for each rule
_FLAGGED_LIFT = 2  # times a rare class's overall rate
_PRICE_OF_MODEL = 20  # in rules: a segment has to be large to carry a model


class CascadeBoosting(Classifier):
    """A short decision list, each rule with a guaranteed accuracy.

    Parameters
    ----------
    segments : "exclusive", "intersecting" or "intersecting-all"
        A stage's segments are the leaves of one tree, or those of several. With the last choice,
        as published, later stages also leave out the rows of each segment that meets a kept one.
    segment_model : additive classifier or its method's name, optional
        Fitted inside each rule, where it beats a constant.
    black_box : classifier or its method's name, optional
        Ours, or another library's that `convert` takes. It is fitted at each stage, and the
        rules say which stage's model answers.
    criterion : "log_loss" or "errors"
        What pruning and simplifying lower. Counting errors is the published way, and finds no
        rules for a rare class.
    penalty : "auto", "cv" or float
        The loss that a rule must save. For a shorter list, double the fitted `penalty_`.
    min_rows : "auto" or float
        The fewest rows that a rule may take, of those that make the list. By default the most of
        20, 0.5% of those rows, and as many as hold 5 of the rarer of two classes; but at most 5%.
    cutoff : "auto" or float
        Of two classes, predict the positive one beyond this probability. By default 0.5, but a
        class with under a quarter of the rows is predicted beyond twice its overall rate.
    max_depth, max_stages : int, optional
        By default 6 and 15, or 3 and 6 with a black box.
    max_bins : int
        The number of quantiles at which a numeric column may be cut.
    observe : "training" or "reserved"
        Segments are ranked on the rows that they were fitted to, or on a reserved third.
    exclusion : float
        The probability that a row covered by a kept rule is left out of later stages.
    stop_margin : float, optional
        Stop when no segment's error bound is this share below the stage's error.
    length : "penalty", "observed" or "bound"
        Choose the last stage by penalised loss, by observed errors, or by their bound.
    simplify : bool
        Drop tests and rules that save too little. Those that change no row always go.
    holdout : float
        The share of rows kept out of the fit for the guarantees. With 0 there are none.
    confidence : float
        That of the guarantees and the rates' intervals, and of the bounds that rank segments.
    positive : label, optional
        The class, of two, whose log odds the `score` output is. By default, `classes_[1]`.
    random_state : int, optional
        Draws the held-out rows and every other subset.
    n_jobs : int, optional
        Threads to use; all cores by default. The model does not depend on it.

    Attributes
    ----------
    model_ : the trained `Model`. Its output `rule` numbers the rule that fired, from 1.
    rules_ : a `Table` of the rules, with their rows, accuracy, event rate and guarantee.
    held_out_ : for each row of the table, how much of its weight was held out.
    penalty_, min_rows_, cutoff_ : the values that were used.
    """

    method = "cascade"

    def __init__(
        self,
        *,
        segments: Segments = "exclusive",
        segment_model: Classifier | str | None = None,
        black_box: BaseEstimator | str | None = None,
        criterion: Criterion = "log_loss",
        penalty: float | Literal["auto", "cv"] = "auto",
        min_rows: float | Literal["auto"] = "auto",
        cutoff: float | Literal["auto"] = "auto",
        max_depth: int | None = None,
        max_stages: int | None = None,
        max_bins: int = 64,
        observe: Observe = "training",
        exclusion: float = 1.0,
        stop_margin: float | None = None,
        length: Length = "penalty",
        simplify: bool = True,
        holdout: float = 0.2,
        confidence: float = 0.95,
        positive: Label | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.segments = segments
        self.segment_model = segment_model
        self.black_box = black_box
        self.criterion = criterion
        self.penalty = penalty
        self.min_rows = min_rows
        self.cutoff = cutoff
        self.max_depth = max_depth
        self.max_stages = max_stages
        self.max_bins = max_bins
        self.observe = observe
        self.exclusion = exclusion
        self.stop_margin = stop_margin
        self.length = length
        self.simplify = simplify
        self.holdout = holdout
        self.confidence = confidence
        self.positive = positive
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _train(self, data: TrainingSet) -> Model:
        self._check_parameters()
        additive = self._inner("segment_model", *_ADDITIVE)
        black_box = self._black_box()
        random = check_random_state(self.random_state)
        held_out = self._held_out(data.weights, random)

        # Nothing from here to the finished program sees a held-out row, not even the bins.
        making = data.reweighted(data.weights - held_out)
        grid = bin_columns(making, making.inputs, Binning(self.max_bins), self.n_jobs)
        rows = BinnedRows(
            grid.bins,
            making.codes(grid.bins, self.n_jobs),
            making.labels,
            len(data.outcome.classes),
        )
        settings, cutoff = self._settings(making), self._cutoff(making)
        if self.penalty == "cv":
            settings = cross_validated(rows, making.weights, settings, random)
        if black_box is None:
            short = Segmenter(rows, making.weights, settings, random).boosted()
            models = segment_models(additive, making, short.owners, random) if additive else []
        else:
            short, models = BlackBox(black_box, making, rows, settings, random).boosted()
        rates = rule_probabilities(short.counts)
        made = DecisionList(rows.bins, short.rules, rates, models)
        program = assemble(made, making, cutoff)

        self.penalty_, self.min_rows_, self.cutoff_ = settings.penalty, settings.min_rows, cutoff
        self.held_out_ = data.over_table(held_out)
        facts = list_facts(made, program, data, held_out, self.confidence, self.n_jobs)
        counts = [data.counted(node) for node in program.nodes if isinstance(node, Bins)]
        given, weight = self.get_params(deep=False), data.weights.sum()
        return described(program, self.method, given, weight, counts, grid.left_out, **facts)

    @property
    def rules_(self) -> Table:
        return self.model_.description.tables[0]

    def _black_box(self) -> Classifier | None:
        if is_foreign(self.black_box):
            return ForeignClassifier(self.black_box, self.n_jobs)
        return self._inner("black_box", *_ADDITIVE, ProbabilityResampling, CascadeBoosting)

    def _inner(self, parameter: str, *allowed: type[Classifier]) -> Classifier | None:
        """The classifier that a parameter holds or names, which must be of an `allowed` method."""
        given, by_method = getattr(self, parameter), {kind.method: kind for kind in allowed}
        if isinstance(given, str) and given in by_method:
            given = by_method[given]().set_params(n_jobs=self.n_jobs)
        if given is None:
            return None
        if isinstance(given, Classifier) and getattr(given, "method", None) in by_method:
            # An inner list's rows helped to choose the outer rules, so it can guarantee nothing.
            return clone(given).set_params(holdout=0) if given.method == self.method else given
        choices = ", ".join(f"{kind.__name__} ({kind.method!r})" for kind in allowed)
        name = repr(given) if isinstance(given, str) else type(given).__name__
        raise InputError(f"{parameter} must be one of {choices}, not {name}")

    def _held_out(self, weights: Floats, random: np.random.RandomState) -> Floats:
        # The draw ignores the labels, so that a rule's held-out hits are binomial.
        held_out = subsample(weights, self.holdout, random)
        is_enough = max(weights.sum(), len(weights)) >= _MIN_ROWS_TO_HOLD_OUT
        return held_out * (is_enough and (held_out < weights).any())

    def _cutoff(self, data: TrainingSet) -> float:
        has_event = data.outcome.scores == 1
        if self.cutoff != "auto":
            if not has_event:
                raise InputError(f"a cutoff needs two classes, not {len(data.outcome.classes)}")
            return float(self.cutoff)
        if not has_event or self.criterion == "errors":
            return 0.5
        rates = class_prior(data.class_weights)
        of_rarer = float(f"{min(_FLAGGED_LIFT * rates.min(), 0.5):.2g}")
        return of_rarer if rates.argmin() == data.outcome.positive else 1 - of_rarer

    def _settings(self, data: TrainingSet) -> Settings:
        depth, stages = (6, 15) if self.black_box is None else (3, 6)
        of_one_segment = float(loss(data.class_weights, self.criterion))
        automatic = _MIN_PENALTY[self.criterion] + _SHARE_OF_LOSS * of_one_segment
        if self.segment_model is not None:
            automatic *= _PRICE_OF_MODEL
        return Settings(
            segments=self.segments,
            criterion=self.criterion,
            penalty=automatic if isinstance(self.penalty, str) else float(self.penalty),
            max_depth=self.max_depth or depth,
            max_stages=self.max_stages or stages,
            observe=self.observe,
            exclusion=self.exclusion,
            stop_margin=self.stop_margin,
            length=self.length,
            simplify=self.simplify,
            confidence=self.confidence,
            min_rows=_default_min_rows(data) if self.min_rows == "auto" else self.min_rows,
        )

    def _check_parameters(self) -> None:
        for name, kind in (
            ("segments", Segments),
            ("criterion", Criterion),
            ("observe", Observe),
            ("length", Length),
        ):
            self._require_choice(name, *get_args(kind))
        for name, limit in (("max_depth", 10), ("max_stages", 100)):
            if getattr(self, name) is not None:
                self._require_count(name, 1, limit)
        self._require_count("max_bins", 2, MAX_BINS)
        self._require_choice("simplify", True, False)
        if self.penalty not in ("auto", "cv"):
            self._require_number("penalty", lambda x: 0 <= x < math.inf, "from 0, 'auto' or 'cv'")
        if self.min_rows != "auto":
            self._require_number("min_rows", lambda x: 0 <= x < math.inf, "from 0, or 'auto'")
        if self.cutoff != "auto":
            self._require_number("cutoff", lambda x: 0 < x < 1, "between 0 and 1, or 'auto'")
        if self.stop_margin is not None:
            self._require_number("stop_margin", lambda x: 0 <= x < 1, "from 0 to below 1, or None")
        self._require_number("exclusion", lambda x: 0 < x <= 1, "above 0 and up to 1")
        self._require_number("holdout", lambda x: 0 <= x < 1, "from 0 to below 1")
        self._require_number("confidence", lambda x: 0.5 <= x < 1, "from 0.5 to below 1")
        if self.black_box is not None and (self.segment_model is not None or self.penalty == "cv"):
            raise InputError("black_box cannot go with segment_model or penalty='cv'")


def _default_min_rows(data: TrainingSet) -> int:
    rows = data.weights.sum()
    wanted = [_MIN_RULE_ROWS, _MIN_RULE_SHARE * rows]
    if data.outcome.scores == 1:
        wanted.append(_MIN_EXPECTED_EVENTS / class_prior(data.class_weights).min())
    return math.floor(min(max(wanted), _MAX_RULE_SHARE * rows))
