"""What a model file says beside its program: facts that the program cannot give.

None affects a score. They refer to the program's nodes by name, and repeat no cut or weight.
"""

import math
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from msgspec import Meta, field

from scorewright.table import Cell, as_count
from scorewright_runtime.arrays import Flags, Floats
from scorewright_runtime.errors import ModelError
from scorewright_runtime.ir.nodes import Bins, Record

Count: TypeAlias = int | float
Index: TypeAlias = Annotated[int, Meta(ge=0)]
MIN_ROWS_FOR_A_MEAN = 10  # that of fewer would tell of one person's amount


class Counts(Record, frozen=True):
    """Each class's training weight in each cell of the code nodes `keys`, the last fastest.

    `title` names the table of those keys, where its columns do not. Where the target is an amount
    there is one class, and `totals` and any `exposures` are each cell's weighted sums. A total
    is None where it would tell of a few people's amounts.
    """

    keys: tuple[str, ...]
    by_class: tuple[tuple[Count, ...], ...]
    title: str = ""
    totals: tuple[Count | None, ...] = ()
    exposures: tuple[Count, ...] = ()

    def __post_init__(self) -> None:
        sums = filter(None, (self.totals, self.exposures))
        if not self.by_class or len(set(map(len, (*self.by_class, *sums)))) != 1:
            raise ModelError(f"the counts of {self.keys} differ in length")

    @classmethod
    def of(cls, keys: tuple[str, ...], cells: Floats, title: str = "") -> Self:
        return cls(keys, tuple(tuple(map(as_count, own)) for own in cells.T.tolist()), title)

    @classmethod
    def of_amounts(cls, keys: tuple[str, ...], weights: Floats, *sums: Floats) -> Self:
        """`sums` are the totals and then any exposures."""
        first, totals, *others = (tuple(map(as_count, own.tolist())) for own in (weights, *sums))
        hidden = suppressed(weights).tolist()
        told = tuple(None if hides else own for own, hides in zip(totals, hidden, strict=True))
        return cls(keys, (first,), "", told, *others)

    @property
    def cells(self) -> Floats:
        """A row for each cell, and a column for each class."""
        return np.array(self.by_class, dtype=np.float64).T


def suppressed(weights: Floats) -> Flags:
    """Which cells may show no amount: those of few rows, and one more if it gives theirs away."""
    hidden = (weights > 0) & (weights < MIN_ROWS_FOR_A_MEAN)
    if 0 < weights[hidden].sum() < MIN_ROWS_FOR_A_MEAN:
        hidden[np.where(weights < MIN_ROWS_FOR_A_MEAN, np.inf, weights).argmin()] = True
    return hidden


class ColumnCounts(Record, frozen=True):
    """The training weight in each bin of a column: a row for each code, a cell for each class.

    `settings` are those that the modeller gave for the column.
    """

    bins: Bins
    counts: tuple[tuple[Count, ...], ...]
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if len(self.counts) != self.bins.size or len(set(map(len, self.counts))) != 1:
            raise ModelError(f"the counts of column {self.bins.column!r} do not fit its bins")

    @property
    def rows(self) -> Floats:
        """The weight in each bin."""
        return np.sum(self.counts, axis=1, dtype=np.float64)


class Quality(Record, frozen=True):
    """How well the method did on rows that it was not fitted to. `basis` says which rows.

    Classes have the first three figures, and an amount the others. `explained` is the share of
    the deviance about the mean that the model takes away.
    """

    target: str
    basis: str
    auc: float | None = None
    log_loss: float | None = None
    accuracy: float | None = None
    deviance: float | None = None
    explained: float | None = None
    rmse: float | None = None
    gini: float | None = None

    @property
    def figures(self) -> dict[str, float | None]:
        """The figures that its kind of target has, by their headings."""
        if self.deviance is None:
            return {"AUC": self.auc, "log loss": self.log_loss, "accuracy": self.accuracy}
        errors = {"deviance": self.deviance, "explained": self.explained, "RMSE": self.rmse}
        return errors | {"Gini": self.gini}


class Override(Record, frozen=True):
    """A modeller has replaced the `fitted` points of the bin with this label."""

    column: str
    bin: str
    fitted: float
    given: float


class LossFacts(Record, frozen=True):
    """The loss that an amount was fitted by, with Tweedie's `power`, and the target's mean.

    With a total `exposure`, that mean and the model's prediction are for one unit of it.
    `exposure_column` is where a file holds each row's.
    """

    name: str
    mean: float
    power: float | None = None
    exposure: float | None = None
    exposure_column: str = ""


class ScorecardFacts(Record, frozen=True):
    """The model is shown as one card. A row gets `points`, if any, at `odds` good to one bad.

    If it `favours_positive`, likelier rows get more points, and the odds are that class's.
    """

    points: float | None
    odds: Annotated[float, Meta(gt=0)]
    pdo: Annotated[float, Meta(gt=0)]
    baseline: str
    favours_positive: bool = False
    overrides: tuple[Override, ...] = ()

    def points_at(self, score: float) -> float:
        """The points, unrounded, of the log odds of the positive class."""
        favoured = score if self.favours_positive else -score
        return (self.points or 0) + self.pdo * (favoured - math.log(self.odds)) / math.log(2)


class Grade(Record, frozen=True):
    """The rows whose probability of the positive class is from `low` to below `high`."""

    name: str
    low: float
    high: float


class Calibration(Record, frozen=True):
    """A score s became `intercept + slope * s`, so as to fit some rows or their `central_rate`.

    `before` and `after` are those rows' mean probabilities of the positive class.
    """

    basis: str
    rows: Count
    observed: float
    before: float
    after: float
    intercept: float
    slope: float
    central_rate: float | None = None


class Reference(Record, frozen=True):
    """A column's reference bin in the classification functions, if they have one.

    Two classes' weights give only their difference, so `first_class` has the first's own.
    """

    code: Index | None
    first_class: tuple[float, ...] = ()


class Hits(Record, frozen=True):
    """For each rule, the weight of its rows, of those that it gets right, and of its events."""

    rows: tuple[Count, ...]
    right: tuple[Count, ...]
    events: tuple[Count, ...] = ()  # of two classes


class RuleFacts(Record, frozen=True):
    """How a decision list did.

    With `confidence`, each guarantee bounds a rule's accuracy, and each interval its event rate.
    """

    training: Hits
    held_out: Hits | None = None
    guarantees: tuple[float, ...] = ()
    confidence: float = 0.0
    weights: Literal["none", "whole", "fractional"] = "none"
    intervals: tuple[tuple[float, float], ...] = ()


class TreeNode(Record, frozen=True):
    """For each cell of a table in a tree: its bag's rows, their events, and the estimated rate."""

    rows: tuple[Count, ...]
    events: tuple[Count, ...]
    estimates: tuple[float, ...] = ()  # the root's follow from its weights


class SumFacts(Record, frozen=True, kw_only=True):
    """The facts of one sum of look-ups."""

    counts: tuple[Counts, ...] = ()
    exponents: dict[str, tuple[float, ...]] = field(default_factory=dict)
    relevance: dict[str, float] = field(default_factory=dict)


class InnerModelFacts(SumFacts, frozen=True):
    """A model with which some rules of a list answer. `rules` count from 0."""

    name: str
    rules: Annotated[tuple[Index, ...], Meta(min_length=1)]
    converted_from: str = ""


class PositionFacts(SumFacts, frozen=True):
    """A position of a sequence.

    Node `label` gives later positions its class, and `known` says how many outcomes are known.
    """

    stumps: int
    label: str
    known: str = ""
    errors: tuple[tuple[float, float], ...] = ()  # each xi that was tried, and its held-out error


class Conversion(Record, frozen=True):
    """The library that fitted the model, and how far the program's results can be from its own.

    `score_bound` holds before the link, and `bound` for each probability or amount. If `relative`,
    `bound` is a share of the amount. `points_bound` holds where the source gives points.
    """

    source: str
    score_bound: Annotated[float, Meta(ge=0)]
    bound: Annotated[float, Meta(ge=0)]
    relative: bool = False
    points_bound: Annotated[float, Meta(ge=0)] = 0.0


class StoredTable(Record, frozen=True):
    """A table as a version-1 file holds it."""

    title: str
    header: Annotated[tuple[str, ...], Meta(min_length=1)]
    rows: tuple[tuple[Cell, ...], ...]
    note: str = ""

    def __post_init__(self) -> None:
        if any(len(row) != len(self.header) for row in self.rows):
            raise ModelError(f"table {self.title!r} has a row that does not fit its header")


class Facts(SumFacts, frozen=True):
    """How a model was made, and what its training rows were like. Any fact may be absent."""

    method: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    column_settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    total_weight: float = 0.0
    left_out: dict[str, str] = field(default_factory=dict)  # each unused column's reason
    warnings: tuple[str, ...] = ()
    outputs: tuple[ColumnCounts, ...] = ()  # the training rows' results, in one class
    quality: tuple[Quality, ...] = ()
    class_weights: tuple[Count, ...] = ()
    loss: LossFacts | None = None
    scorecard: ScorecardFacts | None = None
    grades: tuple[Grade, ...] = ()  # the master scale, by the codes of the output `grade`
    calibrations: tuple[Calibration, ...] = ()  # the earliest first
    class_factors: tuple[float, ...] = ()  # a training row's true weight, if sampled by class
    calibration_counts: tuple[Counts, ...] = ()  # the columns in the last calibration's rows
    fitted_columns: tuple[ColumnCounts, ...] = ()  # those whose bins the program has since joined
    references: dict[str, Reference] | None = None  # by node
    rules: RuleFacts | None = None
    inner_models: tuple[InnerModelFacts, ...] = ()
    positions: tuple[PositionFacts, ...] = ()
    bags: Index = 0
    trees: dict[str, dict[str, TreeNode]] = field(default_factory=dict)  # by root, then by node
    conversion: Conversion | None = None
    reference_columns: tuple[ColumnCounts, ...] = ()  # of a model that came without counts
    version_1_columns: tuple[ColumnCounts, ...] = field(default=(), name="columns")
    version_1_tables: tuple[StoredTable, ...] = field(default=(), name="tables")
