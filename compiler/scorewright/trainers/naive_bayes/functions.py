"""Naive Bayes written as linear classification functions over indicators."""

from collections.abc import Mapping, Sequence

import numpy as np

from scorewright.binning.bins import bin_labels
from scorewright.trainers.labels import Outcome
from scorewright.trainers.naive_bayes.attribute import Attribute
from scorewright_runtime.arrays import Floats
from scorewright_runtime.description import Cell, Table
from scorewright_runtime.errors import InputError
from scorewright_runtime.evaluator import Evaluator
from scorewright_runtime.program import Input


def classification_functions(
    attributes: Sequence[Attribute],
    inputs: Sequence[Input],
    log_prior: Floats,
    outcome: Outcome,
    references: Mapping[str, object],
) -> Table:
    """One function for each class, with an indicator for each bin but a column's reference.

    The reference is the bin of the value in `references`, or else the commonest bin.
    """
    lines: list[tuple[str, str, Floats]] = []
    constant = log_prior.copy()
    for attribute in attributes:
        column, table = attribute.bins.column, attribute.log_likelihoods()
        reference = _reference_code(attribute, inputs, references)
        constant += table[reference]
        for code, label in enumerate(bin_labels(attribute.bins)):
            if attribute.is_level[code] and code != reference:
                lines.append((column, label, table[code] - table[reference]))
    lines.append(("(constant)", "", constant))

    def row(column: str, label: str, values: Floats) -> tuple[Cell, ...]:
        score = values[outcome.positive] - values[1 - outcome.positive]
        return (column, label, *values.tolist(), *([float(score)] if outcome.scores == 1 else []))

    header = ("column", "bin", *map(str, outcome.classes), *["score"] * (outcome.scores == 1))
    note = "Each column's reference bin is the one that is not listed."
    return Table("Classification functions", header, tuple(row(*line) for line in lines), note)


def _reference_code(
    attribute: Attribute, inputs: Sequence[Input], references: Mapping[str, object]
) -> int:
    bins = attribute.bins
    if bins.column not in references:
        return int(np.argmax(attribute.counts.sum(axis=1) * attribute.is_level))
    (code,), _ = Evaluator(inputs, [bins], codes=[bins.name]).run_row(references)
    if not attribute.is_level[code]:
        value = references[bins.column]
        raise InputError(f"column {bins.column!r} has no bin for the reference {value!r}")
    return code
