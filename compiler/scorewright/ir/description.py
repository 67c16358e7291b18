"""Numbers for people. They sit beside the program in a model file and never affect a score."""

from typing import Any, TypeAlias

import msgspec
from msgspec import field

from scorewright_runtime.errors import ModelError
from scorewright_runtime.ir.nodes import Bins, Record

Cell: TypeAlias = bool | int | float | str | None


class Table(Record, frozen=True):
    """A table in which a trainer explains its model."""

    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]
    note: str = ""

    def __post_init__(self) -> None:
        if any(len(row) != len(self.header) for row in self.rows):
            raise ModelError(f"table {self.title!r} has a row that does not fit its header")


class ColumnCounts(Record, frozen=True):
    """The training weight in each bin of a column: a row for each code, a cell for each class.

    `settings` are those that the modeller gave for the column.
    """

    bins: Bins
    counts: tuple[tuple[float, ...], ...]
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if len(self.counts) != self.bins.size or len(set(map(len, self.counts))) != 1:
            raise ModelError(f"the counts of column {self.bins.column!r} do not fit its bins")


class Quality(Record, frozen=True):
    """How well the method did on rows that it was not fitted to. `basis` says which rows."""

    target: str
    basis: str
    auc: float | None
    log_loss: float
    accuracy: float


class Description(Record, frozen=True):
    """How a model was made and what it holds. `left_out` gives each unused column's reason."""

    method: str = ""
    settings: dict[str, Cell] = field(default_factory=dict)
    total_weight: float = 0.0
    left_out: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    columns: tuple[ColumnCounts, ...] = ()
    outputs: tuple[ColumnCounts, ...] = ()  # the training rows' results, in one class
    tables: tuple[Table, ...] = ()
    quality: tuple[Quality, ...] = ()

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)
