"""Where a trainer's rows come from. An additive one sees them only through sums."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Generic, Protocol, TypeVar

from scorewright.ir.bins import BinnedColumn
from scorewright.ir.builder import Outcome
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.folds import NO_FOLDS, Folds, make_folds
from scorewright.trainers.grid import Binning, Grid, bin_columns
from scorewright_runtime.arrays import Floats
from scorewright_runtime.ir.nodes import Bins
from scorewright_runtime.ir.program import Input

Prepared = TypeVar("Prepared")
Prepared_co = TypeVar("Prepared_co", covariant=True)


class Summable(Protocol[Prepared_co]):
    """Rows in a trainer's own form, in one piece or in many."""

    def total(self, measure: Callable[[Prepared_co], Any]) -> Any:
        """Measure each piece and add up the results. `measure` may be sent to another process."""


class Source(Protocol):
    """Training rows: a table in memory, or batches that are never all in one place."""

    inputs: tuple[Input, ...]
    outcome: Outcome
    class_weights: Floats

    def total(self, measure: Callable[[TrainingSet], Any]) -> Any:
        """Measure each piece of the rows, in order, and add up the results."""

    def grid(self, inputs: Sequence[Input], binning: Binning) -> Grid: ...

    def counted(self, bins: Sequence[Bins]) -> list[BinnedColumn]:
        """The class counts in given bins."""

    def folds(self, cv: Any, random_state: Any) -> Folds: ...

    def given_folds(self, cv: Any) -> Folds:
        """The folds if the user has chosen their rows, or else none."""

    def prepared(
        self, prepare: Callable[[TrainingSet, Folds], Prepared], folds: Folds
    ) -> Summable[Prepared]:
        """Keep what `prepare` makes of each piece of the rows and that piece's folds."""


class InMemory:
    """A table that is all in this process."""

    def __init__(self, data: TrainingSet, threads: int | None) -> None:
        self.data, self._threads = data, threads
        self.inputs, self.outcome = data.inputs, data.outcome
        self.class_weights = data.class_weights

    def total(self, measure: Callable[[TrainingSet], Any]) -> Any:
        return measure(self.data)

    def grid(self, inputs: Sequence[Input], binning: Binning) -> Grid:
        return bin_columns(self.data, inputs, binning, self._threads)

    def counted(self, bins: Sequence[Bins]) -> list[BinnedColumn]:
        return list(map(self.data.counted, bins))

    def folds(self, cv: Any, random_state: Any) -> Folds:
        return make_folds(cv, self.data, random_state)

    def given_folds(self, cv: Any) -> Folds:
        return NO_FOLDS if isinstance(cv, Integral | None) else self.folds(cv, None)

    def prepared(
        self, prepare: Callable[[TrainingSet, Folds], Prepared], folds: Folds
    ) -> Summable[Prepared]:
        return OnePiece(prepare(self.data, folds))


@dataclass(frozen=True)
class OnePiece(Generic[Prepared]):
    """A `Summable` that is all in this process."""

    piece: Prepared

    def total(self, measure: Callable[[Prepared], Any]) -> Any:
        return measure(self.piece)
