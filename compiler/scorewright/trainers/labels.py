"""A target's labels: checked, numbered in sorted order, and kept in their own type."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.utils.validation import column_or_1d

from scorewright_runtime.arrays import Array, Integers
from scorewright_runtime.conversion import decoded, is_gap
from scorewright_runtime.errors import CellError, InputError
from scorewright_runtime.limits import MAX_CLASSES
from scorewright_runtime.nodes import is_portable
from scorewright_runtime.program import Label


@dataclass(frozen=True)
class Outcome:
    """What is predicted. `positive` numbers the class whose log odds the score is, of two."""

    name: str
    classes: tuple[Label, ...]
    positive: int = 1

    @property
    def scores(self) -> int:
        """How many scores the link takes."""
        return 1 if len(self.classes) == 2 else len(self.classes)


def encode_labels(y: Any, name: str, classes: Array | None = None) -> tuple[Array, Integers]:
    """The classes in sorted order, unless they are given, and each row's class number."""
    if y is None:
        raise InputError("fitting requires y to be passed, but the target y is None")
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


def target_name(y: Any) -> str:
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and is_portable(name) else "target"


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
    if is_gap(label) or label == "":
        return "the label is missing (empty, None or NaN)"
    if isinstance(label, float) and not label.is_integer():
        return f"Unknown label type: {label} is continuous or infinite, but classes are needed"
    if not isinstance(label, bool | int | float | str):
        return f"Unknown label type: {label!r} is not a number, a boolean or a string"
    if isinstance(label, str) and not is_portable(label):
        return f"XML cannot hold the label {label!r}"
    if classes is not None and label not in classes:
        return f"{label!r} is not one of the classes"
    return None
