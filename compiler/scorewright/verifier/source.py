"""The second oracle: compares a converted model with the library that fitted it."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from scorewright.importers.oracle import Answers, Oracle
from scorewright.ir.description import Conversion
from scorewright.verifier.results import MAX_DIFFERENCES_SHOWN, Origin, SourceResult, row_name
from scorewright_runtime import Model
from scorewright_runtime.arrays import Array, Flags, Floats
from scorewright_runtime.ir.arithmetic import LINK_LIMIT
from scorewright_runtime.ir.nodes import Ramp

MAX_BATCH_ROWS = 50_000


def compare_with_source(
    model: Model, source: Oracle, tables: Mapping[Origin, pa.Table]
) -> SourceResult:
    """Compare on each table's rows. A test case beyond the model's stated ranges is left out."""
    facts: Conversion = model.description.conversion
    result = partial(SourceResult, facts.source, bound=facts.bound, relative=facts.relative)
    if lack := source.why_unavailable():
        return result("not run", reason=lack)
    compared: dict[Origin, int] = {"edge": 0, "data": 0}
    differing: list[str] = []
    refused, largest = 0, 0.0
    for origin, table in tables.items():
        for start in range(0, table.num_rows, MAX_BATCH_ROWS):
            rows = table.slice(start, min(MAX_BATCH_ROWS, table.num_rows - start))
            rows = source.made_acceptable(rows) if origin == "edge" else rows
            ours, numbers = model.score(rows), np.arange(rows.num_rows)
            if origin == "edge":
                numbers = np.flatnonzero(_within_ranges(model, rows, ours))
            try:
                answers = source.answers(rows.take(numbers) if rows.num_columns else rows)
            except Exception as error:  # libraries share no base class, and may quote a cell
                detail = f": {' '.join(str(error).split())[:300]}" if origin == "edge" else ""
                return result("failed", reason=f"it raised {type(error).__name__}{detail}")
            if origin == "data":
                refused += int((~answers.accepted).sum())
            if not len(numbers := numbers[answers.accepted]):
                continue
            distances, differs = _differences(model, {n: ours[n][numbers] for n in ours}, answers)
            differing += [row_name(origin, start + row) for row in numbers[differs]]
            compared[origin] += len(numbers)
            largest = max(largest, float(np.nan_to_num(distances).max()))
    return result(
        "differed" if differing else "agreed",
        reason=", ".join(differing[:MAX_DIFFERENCES_SHOWN]),
        version=source.version(),
        edge_rows=compared["edge"],
        data_rows=compared["data"],
        rows_differed=len(differing),
        rows_refused=refused,
        largest_difference=largest,
    )


def _within_ranges(model: Model, rows: pa.Table, ours: Mapping[str, Array]) -> Flags:
    """Whether no ramp clamps a row's number, and no exponential its score."""
    within = np.ones(rows.num_rows, dtype=np.bool_)
    for node in model.program.nodes:
        if isinstance(node, Ramp):
            numbers = rows[node.column].to_numpy()
            within &= ~((numbers < node.low) | (numbers > node.high))
    if model.description.conversion.relative:
        within &= np.abs(np.log(ours[model.program.outputs[0].name])) < LINK_LIMIT - 1e-6
    return within


def _differences(model: Model, ours: Mapping[str, Array], theirs: Answers) -> tuple[Floats, Flags]:
    """Each row's largest difference, and whether the row breaks the promise."""
    program, facts = model.program, model.description.conversion
    first, *others = program.target_outputs
    outputs = [output for output in others if output.role == "probability"] or [first]
    results = np.column_stack([ours[output.name] for output in outputs])
    expected = np.asarray(theirs.results, dtype=np.float64).reshape(len(results), -1)
    # Of two classes, a booster gives only the second's probability.
    distances = np.abs(results[:, -expected.shape[1] :] - expected).max(axis=1)
    if facts.relative:
        distances /= results[:, 0]
    differs = ~(distances <= facts.bound)
    if theirs.labels is not None:
        second, best = np.sort(results, axis=1)[:, -2:].T
        labels = np.array(program.class_targets[0].classes)[theirs.labels]
        differs |= (ours[first.name] != labels) & (best - second > 2 * facts.bound)
    if theirs.points is not None and (points := program.output_for("points")):
        differs |= ~(np.abs(ours[points.name] - theirs.points) <= facts.points_bound)
    return distances, differs
