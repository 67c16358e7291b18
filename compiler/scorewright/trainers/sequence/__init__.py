"""AdaBoostSeq: boosted stumps for each position of a sequence of two-class outcomes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin
from sklearn.utils import Tags

from scorewright.ir.bins import BinnedColumn
from scorewright.ir.builder import Outcome, ProgramBuilder, Weights
from scorewright.ir.description import Counts, PositionFacts
from scorewright.ir.model import Model
from scorewright.trainers.base import Estimator
from scorewright.trainers.data import TrainingSet, checked_weights, outcome_of, training_set
from scorewright.trainers.describe import column_counts, described
from scorewright.trainers.folds import make_folds
from scorewright.trainers.grid import MAX_BINS, Binning, Grid, bin_columns
from scorewright.trainers.screening import leak_warnings
from scorewright.trainers.sequence.boosting import Settings
from scorewright.trainers.sequence.chain import Chain, Earlier, Position
from scorewright.trainers.sequence.targets import Targets, read_targets, with_two_classes
from scorewright.trainers.source import InMemory
from scorewright_runtime.arrays import Array, Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.links import Logistic
from scorewright_runtime.ir.nodes import FIRST_GROUP, MAX_NODES, Bins, Match, Recode
from scorewright_runtime.ir.program import Input, Label, Program, SequencePosition

XI_GRID = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4)
MAX_POSITIONS = 200
MAX_POSITIONS_WITH_KNOWN_OUTCOMES = 60  # the model grows with the square of their number
_OVERVIEW = Outcome("share of the second class", (0, 1, 2, 3))


class AdaBoostSeq(MultiOutputMixin, ClassifierMixin, Estimator):
    """Boosted stumps for each position of a sequence; earlier labels feed later positions.

    Parameters
    ----------
    stumps : "real" or "discrete"
        Whether each side of a stump has a vote of its own size, or both have one, as published.
    rounds : int
        The maximum number of stumps at a position. File size and scoring time do not grow with it.
    min_gain : float
        Stop when no stump gains more than this, on the scale of a chi-square statistic.
        A column's first stump must gain more. 0 runs every round.
    xi : float or "cv"
        The weight, up to 1, of a position's own loss against that of the earlier positions.
        "cv" chooses it, and adds a table of each position's held-out error for each xi.
    chain : "predicted", "observed" or None
        The earlier labels that a position is trained on. None fits independent positions.
    known_outcomes : bool
        Let scoring take earlier outcomes, in columns named as the targets, in place of its own
        predictions. Positions are then trained on observed labels.
    max_bins : int
        The maximum number of bins of a numeric column.
    cv : int, splitter or iterable of splits
        The folds on which `xi="cv"` is chosen.
    positive : label, optional
        The class whose probability the model's files give. By default, each position's second.
    random_state : int, optional
        Shuffles the folds.
    n_jobs : int, optional
        Threads to use; all cores by default. The model does not depend on it.

    Attributes
    ----------
    model_ : the trained `Model`.
    classes_ : a list with the two classes of each position; for a single target, just those.
    n_outputs_ : the number of positions.
    rounds_ : the number of stumps at each position.
    xi_ : the weight that was given or chosen.
    """

    method = "sequence"

    def __init__(
        self,
        *,
        stumps: Literal["real", "discrete"] = "real",
        rounds: int = 1_000,
        min_gain: float = 3.0,
        xi: float | Literal["cv"] = 1.0,
        chain: Earlier = "predicted",
        known_outcomes: bool = False,
        max_bins: int = 64,
        cv: Any = 5,
        positive: Label | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.stumps = stumps
        self.rounds = rounds
        self.min_gain = min_gain
        self.xi = xi
        self.chain = chain
        self.known_outcomes = known_outcomes
        self.max_bins = max_bins
        self.cv = cv
        self.positive = positive
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a column of `y` for each position. A shorter sequence ends in missing values."""
        table, targets = self._training_table(X), with_two_classes(read_targets(y))
        self._check_parameters(len(targets.names))
        outcomes = [
            outcome_of(name, classes, self.positive)
            for name, classes in zip(targets.names, targets.classes, strict=True)
        ]
        data = _training_set(table, targets, sample_weight)
        first = InMemory(_of_position(data, outcomes[0], targets.labels[0, data.rows]), self.n_jobs)
        return self._fit(lambda: self._train(data, targets, outcomes), first)

    def _train(self, data: TrainingSet, targets: Targets, outcomes: Sequence[Outcome]) -> Model:
        features = [column for column in data.inputs if column.name not in targets.names]
        grid = bin_columns(data, features, Binning(self.max_bins), self.n_jobs)
        labels, present = targets.labels.take(data.rows, 1), targets.present.take(data.rows, 1)
        codes = data.codes(grid.bins, self.n_jobs)
        chain = Chain(grid.bins, codes, labels, present, self.chain, self.known_outcomes)
        settings = Settings(self.stumps == "real", self.rounds, self.min_gain, 1.0, self.n_jobs)
        if self.xi == "cv":
            self.xi_, errors = self._best_xi(chain, data, settings)
        else:
            self.xi_, errors = float(self.xi), np.zeros((len(outcomes), 0))
        positions = [fit for fit, _ in chain.fit(data.weights, settings._replace(xi=self.xi_))]
        self.n_outputs_ = len(outcomes)
        self.classes_ = self._per_output(targets.classes)
        self.rounds_ = [len(position.stumps) for position in positions]
        return self._model_of(data, grid, chain, outcomes, positions, errors)

    def predict(self, X: Any) -> Array:
        """The labels, with a column for each position. The first class wins a tie."""
        table = self._scoring_table(X)
        decisions = self.model_.scorer.decisions(table, self.n_jobs)
        if self.n_outputs_ == 1:
            return self.classes_[decisions[0]]
        is_mixed = len({classes.dtype.kind for classes in self.classes_}) > 1
        labels = list(map(np.take, self.classes_, decisions))
        return np.array(labels, dtype=object if is_mixed else None).T

    def predict_proba(self, X: Any) -> Floats | list[Floats]:
        """For each position, the probabilities of its two classes."""
        table = self._scoring_table(X)
        probabilities = self.model_.scorer.probabilities(table, self.n_jobs)
        return self._per_output([pair.T for pair in np.split(probabilities, self.n_outputs_)])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of sequences that are right at every position that they have."""
        predicted = self.predict(X).reshape(-1, self.n_outputs_).T
        targets = read_targets(y)
        if targets.labels.shape != predicted.shape:
            raise InputError(f"y has shape {targets.labels.T.shape}, not {predicted.T.shape}")
        wrong = list(map(np.not_equal, predicted, targets.values())) & targets.present
        weights = checked_weights(sample_weight, predicted.shape[1]) * targets.present[0]
        return float(np.average(~wrong.any(axis=0), weights=weights))

    def _per_output(self, items: list[Array]) -> Any:
        return items if self.n_outputs_ > 1 else items[0]

    def _check_parameters(self, positions: int) -> None:
        limit = MAX_POSITIONS_WITH_KNOWN_OUTCOMES if self.known_outcomes else MAX_POSITIONS
        if positions > limit:
            raise InputError(f"there are {positions:,} targets, over the limit of {limit}")
        self._require_choice("stumps", "real", "discrete")
        self._require_count("rounds", 1, min(10_000, MAX_NODES // 2 // positions))
        self._require("min_gain", lambda v: isinstance(v, Real) and float(v) >= 0, "0 or more")
        self._require("xi", _is_xi, "'cv' or a number above 0 and at most 1")
        self._require_choice("chain", "predicted", "observed", None)
        self._require_choice("known_outcomes", True, False)
        self._require_count("max_bins", 2, MAX_BINS)
        if self.known_outcomes and self.chain is None:
            raise InputError("known_outcomes needs a chain: with chain=None nothing reads them")

    def _best_xi(self, chain: Chain, data: TrainingSet, settings: Settings) -> tuple[float, Floats]:
        """The weight of least held-out log loss over all positions, the largest on a tie.

        Also the share of wrong labels at each position (rows) for each weight (columns).
        """
        folds = make_folds(self.cv, data, self.random_state)
        losses, tested = np.zeros(len(XI_GRID)), np.zeros(len(chain.labels))
        wrong = np.zeros((len(chain.labels), len(XI_GRID)))
        for shares in zip(folds.train, folds.test, strict=True):
            train, test = (data.weights * side[folds.part_of_row] for side in shares)
            tested += chain.present @ test
            for number, xi in enumerate(XI_GRID):
                fits = chain.fit(train, settings._replace(xi=xi))
                log_odds = np.array([own for _, own in fits])
                loss = np.logaddexp(0, np.where(chain.labels, -log_odds, log_odds))
                losses[number] += (loss * chain.present).sum(axis=0) @ test
                wrong[:, number] += (((log_odds > 0) != chain.labels) * chain.present) @ test
        errors = wrong / np.where(tested > 0, tested, 1)[:, None]
        return XI_GRID[losses.astype(np.float32).argmin()], errors

    def _model_of(
        self,
        data: TrainingSet,
        grid: Grid,
        chain: Chain,
        outcomes: Sequence[Outcome],
        positions: Sequence[Position],
        errors: Floats,
    ) -> Model:
        inputs = {column.name: column for column in data.inputs}
        if self.known_outcomes:
            inputs |= {outcome.name: _outcome_input(outcome) for outcome in outcomes[:-1]}
        bins = grid.bins
        program = _program([*inputs.values()], bins, outcomes, positions, self.known_outcomes)
        first = _of_position(data, outcomes[0], chain.labels[0])
        columns = [
            BinnedColumn(b, first.counts(c, b.size)) for b, c in zip(bins, chain.codes, strict=True)
        ]
        leaking = [
            text
            for outcome, position in zip(outcomes, positions, strict=True)
            for column, counts in position.counts.items()
            if column < len(bins)
            for text in leak_warnings(bins[column].column, counts, repr(outcome.name))
        ]
        return described(
            program,
            self.method,
            self.get_params(deep=False),
            data.weights.sum(),
            columns,
            grid.left_out | {outcome.name: "is a target" for outcome in outcomes},
            warnings=tuple(leaking),
            positions=tuple(_position_facts(program, bins, positions, errors)),
        )


def _position_facts(
    program: Program, bins: Sequence[Bins], positions: Sequence[Position], errors: Floats
) -> Iterator[PositionFacts]:
    nodes, known = {node.name: node for node in program.nodes}, ""
    labels: list[str] = []
    for target, position, by_xi in zip(program.class_targets, positions, errors, strict=True):
        columns = [BinnedColumn(bins[j], c) for j, c in position.counts.items() if j < len(bins)]
        earlier = [(labels[j - len(bins)], c) for j, c in position.counts.items() if j >= len(bins)]
        counts = list(column_counts(program, columns))
        for key, cells in earlier:
            if isinstance(node := nodes[key], Recode) and not node.keys[1:]:  # which is folded
                key, cells = node.keys[0], cells[list(node.table)]
            counts.append(Counts.of((key,), cells))
        label, now_known = f"label of {target.name}", f"known up to {target.name}"
        labels.append(label if label in nodes else target.decision)
        tried = tuple(zip(XI_GRID, by_xi.tolist(), strict=False))
        yield PositionFacts(len(position.stumps), labels[-1], known, tried, counts=tuple(counts))
        known = now_known if now_known in nodes else ""


def _training_set(table: Any, targets: Targets, sample_weight: Any) -> TrainingSet:
    """The rows that have an outcome.

    For binning and folds, their class is the share of positions with the second class,
    rounded to thirds.
    """
    lengths = targets.present.sum(axis=0)
    thirds = 3 * (targets.labels * targets.present).sum(axis=0) / np.maximum(lengths, 1)
    data = training_set(table, _OVERVIEW, thirds.round().astype(np.int64), sample_weight)
    if not (kept := lengths[data.rows] > 0).any():
        raise InputError("no row that weighs more than 0 has an outcome")
    return data.reweighted(data.weights * kept)


def _of_position(data: TrainingSet, outcome: Outcome, labels: Array) -> TrainingSet:
    return replace(data, outcome=outcome, labels=labels.astype(np.int64))


def _is_xi(xi: object) -> bool:
    return xi == "cv" or (isinstance(xi, Real) and 0 < float(xi) <= 1)


def _outcome_input(outcome: Outcome) -> Input:
    """The column in which scoring may be given an outcome that is already known."""
    return Input(outcome.name, "string" if isinstance(outcome.classes[0], str) else "number")


def _program(
    inputs: Sequence[Input],
    bins: Sequence[Bins],
    outcomes: Sequence[Outcome],
    positions: Sequence[Position],
    known_outcomes: bool,
) -> Program:
    """A look-up for each stump, which the passes fold into one for each column and position."""
    builder = ProgramBuilder(inputs)
    keys = [builder.add(column) for column in bins]
    titles = [column.column for column in bins] + [outcome.name for outcome in outcomes]
    known: tuple[str, ...] = ()  # the node that says up to which position outcomes are known
    targets = []
    for number, (outcome, position) in enumerate(zip(outcomes, positions, strict=True), 1):
        slopes, intercepts = position.lines.T[:, :, None]
        tables = [Weights(outcome.name, known, slopes * position.intercept + intercepts)]
        constant = np.zeros(1) if known else tables.pop().table[0]
        for column, votes in position.stumps:
            title = f"{titles[column]} for {outcome.name}"
            tables.append(Weights(title, (*known, keys[column]), (slopes * votes).reshape(-1, 1)))
        [score] = builder.additive_scores(outcome, constant, tables)
        label = builder.target(outcome, [score]).decision
        link = Logistic(score, outcome.positive)
        targets.append(SequencePosition(outcome.name, outcome.classes, label, link))
        if known_outcomes and number < len(outcomes):
            categories = tuple((c if isinstance(c, str) else float(c),) for c in outcome.classes)
            given = builder.add(Match(f"given {outcome.name}", outcome.name, categories))
            chosen = [[0, 1]] * FIRST_GROUP + [[0, 0], [1, 1]]
            label = builder.recode(f"label of {outcome.name}", (given, label), chosen)
            last = [range(number)] * FIRST_GROUP + [[number] * number] * 2
            known = (builder.recode(f"known up to {outcome.name}", (given, *known), last),)
        keys.append(label)
    return builder.finish(targets)
