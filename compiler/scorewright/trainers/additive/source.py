"""Where an additive trainer's rows come from. It sees them only through sums."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

from scorewright.binning.controls import Control
from scorewright.trainers.data import Outcome, TrainingSet
from scorewright.trainers.folds import Folds, make_folds
from scorewright.trainers.grid import BinnedColumn, Grid, bin_columns, code_column
from scorewright_runtime.arrays import Floats, Integers
from scorewright_runtime.nodes import Bins
from scorewright_runtime.program import Input

Prepared = TypeVar("Prepared")
Prepared_co = TypeVar("Prepared_co", covariant=True)
Merge = Callable[[Floats], Integers]


class Summable(Protocol[Prepared_co]):
    """Rows in a trainer's own form, in one piece or in many."""

    def total(self, measure: Callable[[Prepared_co], Any]) -> Floats:
        """Measure each piece and add up the results. `measure` may be sent to another process."""


class Source(Protocol):
    """Training rows: a table in memory, or batches that are never all in one place."""

    inputs: tuple[Input, ...]
    outcome: Outcome
    class_weights: Floats

    def grid(
        self,
        max_bins: int,
        inputs: Sequence[Input],
        merge: Merge | None,
        controls: Mapping[str, Control],
    ) -> Grid:
        """As `bin_columns` does. Only the columns' bins and counts may be relied on."""

    def counted(self, bins: Sequence[Bins]) -> tuple[BinnedColumn, ...]:
        """The class counts in given bins."""

    def folds(self, cv: Any, random_state: Any) -> Folds: ...

    def prepared(
        self, prepare: Callable[[TrainingSet, Folds], Prepared], folds: Folds
    ) -> Summable[Prepared]:
        """Keep what `prepare` makes of each piece of the rows and that piece's folds."""


class Whole:
    """A table in memory."""

    def __init__(self, data: TrainingSet, threads: int | None) -> None:
        self.data, self._threads = data, threads
        self.inputs, self.outcome, self.class_weights = (
            data.inputs,
            data.outcome,
            data.class_weights,
        )

    def grid(
        self,
        max_bins: int,
        inputs: Sequence[Input],
        merge: Merge | None,
        controls: Mapping[str, Control],
    ) -> Grid:
        return bin_columns(self.data, max_bins, self._threads, inputs, merge, controls)

    def counted(self, bins: Sequence[Bins]) -> tuple[BinnedColumn, ...]:
        return tuple(code_column(self.data, own) for own in bins)

    def folds(self, cv: Any, random_state: Any) -> Folds:
        return make_folds(cv, self.data, random_state)

    def prepared(
        self, prepare: Callable[[TrainingSet, Folds], Prepared], folds: Folds
    ) -> Summable[Prepared]:
        return Pieces([prepare(self.data, folds)])


class Pieces(Generic[Prepared]):
    """Prepared rows in this process."""

    def __init__(self, pieces: Sequence[Prepared]) -> None:
        self.pieces = pieces

    def total(self, measure: Callable[[Prepared], Any]) -> Floats:
        first, *others = self.pieces
        return sum(map(measure, others), measure(first))
