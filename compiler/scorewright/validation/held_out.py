"""Scores each row with a model that was fitted without it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit

from scorewright.trainers.folds import stratified_parts
from scorewright.validation.scored import Scored, scored
from scorewright_runtime.arrays import Integers
from scorewright_runtime.errors import InputError

MOST_ROWS_FOR_ALL_FOLDS = 100_000  # with more, one held-out fold says as much


def cross_validated(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    groups: Any = None,
    folds: int = 5,
    random_state: int = 0,
    progress: Callable[[str], None] = lambda _: None,
) -> Scored | None:
    """Refit a fitted estimator from scratch in each fold, binning and selection included.

    Rows of one group stay in one fold. The result is None if some fold would be left with
    one class to fit.
    """
    results = scored(estimator.model_, X, y, sample_weight)
    weights, strata = results.weights, results.truth[0]
    if groups is None:
        part_of_row = stratified_parts(strata + 1, folds, random_state)
    else:
        part_of_row = _group_parts(groups, folds, random_state)
    parts = range(folds if len(weights) <= MOST_ROWS_FOR_ALL_FOLDS else 1)
    if any(len(np.unique(strata[(part_of_row != p) & (weights > 0)])) < 2 for p in parts):
        return None
    for part in parts:
        progress(f"validating: fold {part + 1} of {len(parts)}")
        held_out = part_of_row == part
        # A weight of 0 takes a row out without copying the table, and keeps every class known.
        model = clone(estimator).fit(X, y, sample_weight=weights * ~held_out).model_
        for name, values in model.scorer.score_coded(X).items():
            if name in results.outputs:
                results.outputs[name][held_out] = values[held_out]
    weights = weights * np.isin(part_of_row, parts)
    how = f"{folds}-fold cross-validation on" if len(parts) > 1 else "a held-out part of"
    together = "" if groups is None else ", keeping groups together"
    basis = f"{how} {np.count_nonzero(weights):,} rows{together}"
    return replace(results, basis=basis, weights=weights)


def grouped_folds(groups: Any, folds: int = 5, random_state: int = 0) -> PredefinedSplit:
    """Folds for an estimator's `cv` that keep the rows of each group together."""
    # Another shuffle than validation's, so that no inner fold is the held-out one.
    return PredefinedSplit(_group_parts(groups, folds, random_state + 1))


def _group_parts(groups: Any, folds: int, random_state: int) -> Integers:
    encoded = pa.array(np.asarray(groups), from_pandas=True).dictionary_encode()
    if encoded.null_count:
        raise InputError(f"row {encoded.is_null().index(True).as_py()} has no group")
    if len(encoded.dictionary) < folds:
        raise InputError(f"{folds} folds need as many groups, not {len(encoded.dictionary)}")
    one_class = np.zeros(len(encoded.dictionary), dtype=np.int64)
    return stratified_parts(one_class, folds, random_state)[encoded.indices.to_numpy()]
