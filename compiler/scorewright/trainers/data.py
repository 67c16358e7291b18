"""Training rows and their labels, checked and put in the form that every trainer uses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import structs
from sklearn.utils.validation import column_or_1d

from scorewright.ir.bins import BinnedColumn
from scorewright.ir.builder import Outcome
from scorewright.trainers.binning.statistics import class_counts
from scorewright_runtime.arrays import Array, Codes, Floats, Integers
from scorewright_runtime.arrow import decoded
from scorewright_runtime.cells import is_missing_value
from scorewright_runtime.errors import CellError, InputError
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.nodes import MAX_CLASSES, MAX_COLUMNS, Bins, is_portable
from scorewright_runtime.ir.program import Input, Label
from scorewright_runtime.kernel.evaluator import Evaluator, bin_codes

UNNAMED_TARGET = "target"
MAX_TOTAL_WEIGHT = 1e15
_MIN_ROWS_FOR_THREADS = 20_000


def require_target(y: Any) -> None:
    if y is None:  # scikit-learn's checks look for these words
        raise InputError("fitting requires y to be passed, but the target y is None")


def encode_labels(y: Any, name: str, classes: Array | None = None) -> tuple[Array, Integers]:
    """The classes in sorted order, unless they are given, and each row's class number."""
    require_target(y)
    if isinstance(y, list | tuple) and any(isinstance(label, str) for label in y):
        y = np.array(y, dtype=object)  # NumPy would turn a NaN among strings into "nan"
    try:
        values, dtype = _label_column(y)
        encoded = values.dictionary_encode(null_encoding="encode")
    except pa.ArrowException:
        raise InputError(f"Unknown label type: target {name!r} mixes types") from None
    found, positions = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    for position, label in enumerate(found):
        if fault := _fault_of(label, None if classes is None else classes.tolist()):
            raise CellError(name, int(np.argmax(positions == position)), fault)
    if classes is None:
        classes = np.unique(np.array(found, None if _has_own_dtype(found) else dtype))
    if len(classes) > MAX_CLASSES:
        raise InputError(f"target {name!r} has {len(classes):,} classes, over {MAX_CLASSES:,}")
    number_of = {label: number for number, label in enumerate(classes.tolist())}
    return classes, np.array([number_of[label] for label in found], dtype=np.int64)[positions]


def outcome_of(name: str, classes: Array, positive: Label | None) -> Outcome:
    labels = tuple(label + 0.0 if isinstance(label, float) else label for label in classes.tolist())
    if len(labels) < 2:
        raise InputError(f"target {name!r} has {len(labels)} class(es); 1 class is not enough")
    if positive is None:
        return Outcome(name, labels)
    if len(labels) > 2:
        raise InputError(f"a positive class needs two classes, but {name!r} has {len(labels)}")
    if positive not in labels:
        raise InputError(f"{positive!r} is not a class of {name!r}: {labels[0]!r}, {labels[1]!r}")
    return Outcome(name, labels, labels.index(positive))


def is_categorical(y: Any) -> bool:
    """Whether a pandas, polars or Arrow target declares its values to be classes."""
    declared = str(getattr(y, "dtype", None) or getattr(y, "type", ""))
    return declared.lower().startswith(("categor", "enum", "dictionary"))


def series_name(values: Any, default: str = UNNAMED_TARGET) -> str:
    """The name of a pandas or polars series, if a model can hold it."""
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and is_portable(name) else default


def _label_column(y: Any) -> tuple[pa.Array, np.dtype[Any]]:
    """The labels in Arrow, and the NumPy type that their classes are to have."""
    if type(y).__name__ in ("Series", "ChunkedArray"):
        # Through NumPy, a column of strings would become a Python object for each row.
        column = y.to_arrow() if hasattr(y, "to_arrow") else pa.array(y)
        return decoded(pa.chunked_array(column)).combine_chunks(), np.dtype(object)
    values = column_or_1d(np.asarray(y), warn=True)
    return pa.array(values, from_pandas=True), values.dtype


def _has_own_dtype(labels: Sequence[object]) -> bool:
    # scikit-learn's metrics refuse numbers and booleans that are held as objects.
    return not any(isinstance(label, str) for label in labels)


def _fault_of(label: object, classes: list[Label] | None) -> str | None:
    if is_missing_value(label) or label == "":
        return "the label is missing (empty, None or NaN)"
    if isinstance(label, float) and not label.is_integer():
        advice = "for an amount, use --loss or AdditiveRegressor"
        return f"Unknown label type: {label} is continuous or infinite, and no class; {advice}"
    if not isinstance(label, bool | int | float | str):
        return f"Unknown label type: {label!r} is not a number, a boolean or a string"
    if isinstance(label, str) and not is_portable(label):
        return f"XML cannot hold the label {label!r}"
    if classes is not None and label not in classes:
        return f"{label!r} is not one of the classes"
    return None


@dataclass(frozen=True)
class TrainingSet:
    """The user's table, and the class number and weight of each row that weighs more than 0.

    `rows` gives those rows' positions in the table.
    """

    table: Any
    frame: Frame
    inputs: tuple[Input, ...]
    outcome: Outcome
    rows: Integers
    labels: Integers
    weights: Floats

    @cached_property
    def class_weights(self) -> Floats:
        return self.counts(np.zeros(len(self.rows), dtype=np.uint16), 1)[0]

    @cached_property
    def uneven_weights(self) -> Floats | None:
        """The weights, or None if all are 1, which allows faster ways."""
        return None if (self.weights == 1).all() else self.weights

    def reweighted(self, weights: Floats) -> "TrainingSet":
        """The same table and classes, with the training rows that still weigh more than 0."""
        kept = np.flatnonzero(weights > 0)
        return replace(self, rows=self.rows[kept], labels=self.labels[kept], weights=weights[kept])

    def responses(self) -> tuple[Array, Floats]:
        """Each row's target as a loss reads it, and its weight in that loss."""
        return self.labels, self.weights

    def own_rows(self, column: Any) -> Any:
        """The training rows of a NumPy or Arrow column of the whole table."""
        return column if len(column) == len(self.rows) else column.take(self.rows)

    def over_table(self, values: Array) -> Array:
        """A value for each training row, spread over the whole table with 0 for the others."""
        spread = np.zeros(self.frame.rows, dtype=values.dtype)
        spread[self.rows] = values
        return spread

    def counts(self, codes: Array, size: int) -> Floats:
        """The weight of each class (columns) among the rows with each code (rows)."""
        return class_counts(codes, size, self.labels, len(self.outcome.classes), self.weights)

    def codes(self, bins: Sequence[Bins], threads: int | None) -> Codes:
        """Each training row's bin (columns) in each of `bins` (rows)."""
        named = [structs.replace(own, name=str(number)) for number, own in enumerate(bins)]
        coder = Evaluator(self.inputs, named, codes=[own.name for own in named])
        codes = coder.run(self.frame, threads)[0]
        return codes if self.frame.rows == len(self.rows) else codes.take(self.rows, axis=1)

    def counted(self, bins: Bins, frame: Frame | None = None) -> BinnedColumn:
        """The class weights in given bins of a column of the table, or of a like `frame`."""
        codes = self.own_rows(bin_codes(bins, frame or self.frame, threads=1))
        return BinnedColumn(bins, self.counts(codes, bins.size))

    def threads(self, requested: int | None) -> int | None:
        """One thread for few rows, where the work on a column is mostly Python's."""
        return requested if len(self.rows) >= _MIN_ROWS_FOR_THREADS else 1


def training_set(table: Any, outcome: Outcome, labels: Integers, weights: Any) -> TrainingSet:
    frame = Frame(table)
    if frame.rows != len(labels):
        raise InputError(f"there are {frame.rows} rows but {len(labels)} labels")
    weights = checked_weights(weights, frame.rows)
    rows = np.flatnonzero(weights)
    check_total_weight(weights.sum(), len(rows))
    return TrainingSet(table, frame, inputs_of(frame), outcome, rows, labels[rows], weights[rows])


def check_total_weight(total: float, rows: int) -> None:
    """Refuse weights so small that the model would be all prior."""
    if total < min(rows / 20, 100):
        raise InputError(
            f"weights count rows, but these add up to {total:.3g} for {rows:,} rows; "
            "rescale them with validation.survey_weights, or give --survey"
        )


def check_class_weights(class_weights: Floats) -> None:
    if np.count_nonzero(class_weights) < 2:
        raise InputError("only 1 class has rows that weigh more than 0; two are needed")


def inputs_of(frame: Frame) -> tuple[Input, ...]:
    if not 0 < len(frame.names) <= MAX_COLUMNS:
        raise InputError(f"a table needs 1 to {MAX_COLUMNS:,} columns, not {len(frame.names):,}")
    for name in frame.names:
        if not is_portable(name):
            raise InputError(f"{name!r} cannot name a column: it is empty or XML cannot hold it")
    return tuple(Input(name, frame.kind(name)) for name in frame.names)


def checked_weights(weights: Any, rows: int) -> Floats:
    if weights is None:
        return np.ones(rows)
    try:
        checked = np.asarray(weights, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"weights must be numbers: {error}") from None
    if checked.shape not in ((), (rows,)):
        raise InputError(f"there are {rows} rows, but the weights have shape {checked.shape}")
    checked = np.broadcast_to(checked, rows)
    if len(bad := np.flatnonzero(~(np.isfinite(checked) & (checked >= 0)))):
        raise InputError(f"row {bad[0]} has weight {checked[bad[0]]}, not a finite number from 0")
    if not checked.any():
        raise InputError("every weight is zero")
    if checked.sum() > MAX_TOTAL_WEIGHT:
        raise InputError(f"the weights add up to over {MAX_TOTAL_WEIGHT:g}; they count rows")
    return checked
