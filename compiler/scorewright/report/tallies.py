"""Tables that count rows: by class, and by position in a sequence."""

import numpy as np

from scorewright.table import COUNT, SHARE, Cell, Column, Table, as_count, columns
from scorewright.trainers.binning.statistics import class_counts
from scorewright.validation import Scored, TargetResults
from scorewright_runtime.arrays import Array, Floats


def error_table(results: Scored) -> Table:
    """The model's own decisions against the outcomes."""
    if results.program.sequence:
        return _position_table(results)
    [own] = results.by_target()
    labels = list(map(str, own.target.classes))
    lines = tuple(
        (label, *map(as_count, counts.tolist()), _share(counts, number))
        for number, (label, counts) in enumerate(zip(labels, _confusion(own), strict=True))
    )
    note = "A line for each true class, and a column for each class that the model predicts."
    return Table(
        "Confusion matrix",
        ("true class", *columns(COUNT, *labels), ("share right", SHARE)),
        lines,
        note,
    )


def _position_table(results: Scored) -> Table:
    lines: list[tuple[Cell, ...]] = []
    has_erred = np.zeros(len(results.weights), dtype=np.bool_)
    for own in results.by_target():
        has_erred[own.rows] |= own.truth != own.predicted
        confusion, positive = _confusion(own), int(own.target.positive == 1)
        errors = (
            _share(np.array([confusion.trace(), confusion[0, 1] + confusion[1, 0]]), 1),
            _share(confusion[positive], 1 - positive),
            _share(confusion[1 - positive], positive),
            _share(np.bincount(has_erred[own.rows], own.weights, 2), 1),
        )
        lines.append((own.target.name, as_count(confusion.sum()), *errors))
    shares = ("wrong", "of positives missed", "of negatives flagged", "wrong here or earlier")
    header: tuple[Column, ...] = (
        "position",
        ("rows", COUNT),
        *((f"share {words}", SHARE) for words in shares),
    )
    return Table("Errors by position", header, tuple(lines))


def _confusion(results: TargetResults) -> Floats:
    size = len(results.target.classes)
    return class_counts(results.truth, size, results.predicted, size, results.weights)


def _share(counts: Array, number: int) -> float | None:
    return float(counts[number] / counts.sum()) if counts.any() else None
