"""Cross-validation splits, as sums over disjoint parts of the rows."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state

from scorewright.trainers.data import TrainingSet
from scorewright_runtime.arrays import Floats, Integers
from scorewright_runtime.errors import InputError


@dataclass(frozen=True)
class Folds:
    """Each row's part, and how often each part (columns) occurs in each split (rows).

    A histogram of each part therefore gives that of any split without another pass.
    Rows that come in batches have no parts yet; `random_state` deals those of each batch.
    Folds that `are_given` are the user's own, and may keep related rows together.
    """

    part_of_row: Integers
    train: Floats
    test: Floats
    random_state: Any = None
    are_given: bool = False

    @property
    def parts(self) -> int:
        return self.train.shape[1]


def k_folds(part_of_row: Integers, count: int, random_state: Any = None) -> Folds:
    """Each of `count` parts is held out once."""
    return Folds(part_of_row, 1 - np.eye(count), np.eye(count), random_state)


NO_FOLDS = k_folds(np.zeros(0, dtype=np.int64), 0)


def make_folds(cv: Any, data: TrainingSet, random_state: Any) -> Folds:
    """Folds for scikit-learn's `cv`. A number of folds is stratified and shuffled."""
    if cv is None or isinstance(cv, Integral):
        count = 5 if cv is None else int(cv)
        return k_folds(stratified_parts(data.labels, count, random_state), count)
    labels = data.over_table(data.labels)
    part_of_row = np.zeros(len(data.rows), dtype=np.int64)
    uses = np.zeros((0, 1))  # a row for each side of each split, a column for each part
    for split in check_cv(cv, labels, classifier=True).split(data.table, labels):
        for side in split:
            times = np.bincount(np.arange(len(labels))[side], minlength=len(labels))[data.rows]
            signature = part_of_row * (times.max() + 1) + times
            _, first, parts = np.unique(signature, return_index=True, return_inverse=True)
            uses, part_of_row = np.vstack([uses[:, part_of_row[first]], times[first]]), parts
    if not len(uses):
        raise InputError("cv gave no splits")
    return Folds(part_of_row, uses[0::2], uses[1::2], are_given=True)


def stratified_parts(labels: Integers, count: int, random_state: Any) -> Integers:
    """Deal the rows of each class, shuffled, into `count` parts."""
    if count < 2:
        raise InputError(f"cross-validation needs at least 2 folds, not {count}")
    shuffled = check_random_state(random_state).permutation(len(labels))
    # NumPy sorts 16-bit integers stably in linear time.
    by_class = shuffled[np.argsort(labels.astype(np.uint16)[shuffled], kind="stable")]
    parts = np.empty(len(labels), dtype=np.int64)
    parts[by_class] = np.arange(len(labels)) % count
    return parts
