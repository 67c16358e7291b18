"""Tables that count rows: by class, by position in a sequence, and by bin."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from scorewright.ir.bins import counted_labels
from scorewright.ir.description import ColumnCounts
from scorewright.ir.model import Model
from scorewright.table import COUNT, RATE, SHARE, Cell, Column, Table, as_count, columns
from scorewright.trainers.binning.statistics import class_counts
from scorewright.validation import Scored, TargetResults
from scorewright_runtime.arrays import Array, Floats
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.program import ClassTarget
from scorewright_runtime.kernel.evaluator import bin_codes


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


def bin_tables(model: Model, results: Scored, X: Any) -> Iterator[Table]:
    """Each column's bins in training and, unless `X` is None, in the evaluated rows."""
    program, counted = model.program, model.description.columns
    own = next(results.by_target())
    if X is None:
        yield from (_bin_table(column, own.target, {}) for column in counted)
        return
    frame = Frame.for_program(program, X)
    for column in counted:
        codes = bin_codes(column.bins, frame, column=program.input_named[column.bins.column])
        counts = _by_class(codes[own.rows], column.bins.size, own.truth, own)
        yield _bin_table(column, own.target, {"evaluated": counts})


def _bin_table(column: ColumnCounts, target: ClassTarget, others: dict[str, Floats]) -> Table:
    samples = {"in training": np.array(column.counts)} | others
    is_binary = target.positive is not None
    lines = []
    for code, label in enumerate(counted_labels(column)):
        counts = [table[code] for table in samples.values()]
        if filled := [own for own in counts if own.any()]:
            number = int(filled[0].argmax()) if target.positive is None else target.positive
            named = () if is_binary else (str(target.classes[number]),)
            rows = (as_count(own.sum()) for own in counts)
            lines.append((label, *named, *rows, *(_share(own, number) for own in counts)))
    figures = (
        (f"{noun} {sample}", kind)
        for noun, kind in (("rows", COUNT), ("rate", RATE))
        for sample in samples
    )
    header = ("bin", *(() if is_binary else ("commonest class",)), *figures)
    return Table(column.bins.column, header, tuple(lines))


def _confusion(results: TargetResults) -> Floats:
    return _by_class(results.truth, len(results.target.classes), results.predicted, results)


def _by_class(codes: Array, size: int, classes: Array, results: TargetResults) -> Floats:
    return class_counts(codes, size, classes, len(results.target.classes), results.weights)


def _share(counts: Array, number: int) -> float | None:
    return float(counts[number] / counts.sum()) if counts.any() else None
