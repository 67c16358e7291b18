"""A source model in terms that no library owns: a link of sums of trees, tables and lines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from scorewright.importers.features import Feature
from scorewright.ir.builder import Outcome
from scorewright_runtime import InputError
from scorewright_runtime.arrays import Array, Floats
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.nodes import MAX_CLASSES
from scorewright_runtime.ir.program import Label

LinkName: TypeAlias = Literal["identity", "log", "logit", "softmax"]


class Split(NamedTuple):
    """A value goes left if an even number of `edges` are at or below it.

    One edge makes a threshold, and pairs of edges make a set of categories.
    """

    feature: Feature
    edges: tuple[float, ...]
    missing_left: bool


class Branch(NamedTuple):
    split: Split
    left: int
    right: int


class TreeTerm(NamedTuple):
    """A tree whose root is node 0. Each parent comes before its children in `branches`.

    `weights` has a row for each node, and a column for each score from `first_score` on.
    """

    branches: dict[int, Branch]
    weights: Floats
    first_score: int = 0

    @classmethod
    def walked(
        cls, branch_at: Callable[[int], Branch | None], weights: Floats, first_score: int = 0
    ) -> Self:
        """The nodes that the root leads to. `branch_at` gives None for a leaf."""
        branches, seen, waiting = {}, set(), [0]
        while waiting:
            node = waiting.pop()
            if node in seen or not 0 <= node < len(weights):
                raise InputError("the nodes of a tree do not form a tree")
            seen.add(node)
            if branch := branch_at(node):
                branches[node] = branch
                waiting += branch.right, branch.left
        return cls(branches, weights, first_score)


class TableTerm(NamedTuple):
    """`weights` has an axis for each feature, whose values are positions, then the scores."""

    features: tuple[Feature, ...]
    weights: Floats


class LineTerm(NamedTuple):
    """A feature times a coefficient for each score. A missing value counts as 0."""

    feature: Feature
    coefficients: Floats


@dataclass(frozen=True)
class SourceModel:
    """Each score is its intercept plus its terms, over `divisor`.

    `features` are all that the estimator is given. There are no `classes` for an amount. Of two,
    a score of 0 predicts the first, unless `second_on_tie`. `precision` is the relative error
    of one of the source's own operations. `points` is a second sum, which a scorecard may have.
    """

    name: str
    features: Sequence[Feature]
    link: LinkName
    classes: tuple[Label, ...]
    intercepts: Floats
    trees: Sequence[TreeTerm] = ()
    tables: Sequence[TableTerm] = ()
    lines: Sequence[LineTerm] = ()
    divisor: int = 1
    second_on_tie: bool = False
    precision: float = 2.0**-53
    points: Sequence[TableTerm] = ()
    base_points: float = 0.0

    def as_wrapped_by(self, wrapper: Any, objective: str) -> Self:
        """A booster with the classes of its scikit-learn wrapper, of which a regressor has none."""
        if wrapper is None:
            return self
        classes = labels_of(wrapper)
        counts = {"logit": (0, 2), "softmax": (len(self.intercepts),)}.get(self.link, (0,))
        if len(classes) not in counts:
            raise unsupported(f"a {type(wrapper).__name__} with the objective {objective!r}")
        return replace(self, classes=classes)


class Naming(NamedTuple):
    """What the caller calls the target and the source's classes, and which of two is the event."""

    target: str = "target"
    classes: Sequence[Label] | None = None
    positive: Label | None = None

    def outcome(self, own: tuple[Label, ...]) -> Outcome:
        classes = own if self.classes is None else tuple(map(_plain, self.classes))
        if len(classes) != len(own):
            raise InputError(f"the source has {len(own)} classes, not {len(classes)}")
        if self.positive is None:
            return Outcome(self.target, classes)
        # The command line has only texts.
        named = [self.positive in (label, str(label)) for label in classes]
        if len(classes) != 2 or not any(named):
            raise InputError(f"the positive class must be one of two, but there are {classes}")
        return Outcome(self.target, classes, named.index(True))


class Predictor:
    """How to ask an estimator for its results. It is None for a file that is not yet loaded."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def predict(self, rows: Any) -> Array:
        """The library's own probabilities or amounts."""
        estimator = self.estimator
        return (estimator.predict_proba if labels_of(estimator) else estimator.predict)(rows)

    def points(self, rows: Any) -> Array | None:
        """The library's own points, if it gives any."""
        return None


class Importer(Predictor, ABC):
    """One fitted model. `data` is any of its rows, for what its library does not store."""

    @abstractmethod
    def columns(self, data: Frame | None) -> list[str] | int:
        """The names of its columns, or their number if it knows them by position."""

    @abstractmethod
    def read(self, features: Sequence[Feature], data: Frame | None) -> SourceModel:
        """Its terms, given what it sees in each of its columns."""


def library_of(estimator: Any) -> str:
    return type(estimator).__module__.partition(".")[0]


def class_name(estimator: Any) -> str:
    """The name of a library's own class. Anyone else's may behave otherwise, and has none."""
    is_known = library_of(estimator) in ("sklearn", "optbinning", "scorewright")
    return type(estimator).__name__ if is_known else ""


def check_score_count(link: LinkName, count: int) -> None:
    """Raise `ValueError` for a booster's file whose link cannot have `count` scores."""
    if not (2 <= count <= MAX_CLASSES if link == "softmax" else count == 1):
        raise ValueError(f"its objective does not have {count} scores")


def edges_around(words: ArrayLike) -> list[float]:
    """The intervals from k to k + 1, for each member k of a bit set of 32-bit words."""
    bits = np.unpackbits(np.array(words, dtype="<u4").view(np.uint8), bitorder="little")
    return np.flatnonzero(np.diff(bits, prepend=0, append=0)).astype(np.float64).tolist()


def labels_of(estimator: Any) -> tuple[Label, ...]:
    """An estimator's classes as Python's own values. A regressor has none."""
    return tuple(map(_plain, getattr(estimator, "classes_", ())))


def _plain(label: Any) -> Label:
    return label.item() if isinstance(label, np.generic) else label


def unsupported(what: str, advice: str = "") -> InputError:
    """The error that refuses something by name."""
    return InputError(f"cannot convert {what}" + (f"; {advice}" if advice else ""))
