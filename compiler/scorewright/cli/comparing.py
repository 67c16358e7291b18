"""The `compare` command: every method on one table."""

from pathlib import Path
from statistics import fmean
from timeit import repeat, timeit
from typing import Any

from scorewright.cli.estimators import default_estimator
from scorewright.cli.fitting import TOO_FEW_ROWS, held_out_results
from scorewright.cli.options import DataOptions
from scorewright.cli.terminal import Step, note, print_table, progress, say
from scorewright.cli.training import LabelledRows, read_training_rows
from scorewright.io import FileOptions, check_output, write_table
from scorewright.ir.description import Cell, Table
from scorewright.methods import ESTIMATOR_NAMES
from scorewright.validation import Scored, quality
from scorewright_runtime import InputError
from scorewright_runtime.ir.nodes import FirstMatch, Lookup, Recode

_HEADER = (
    "method",
    *("AUC", "log loss", "accuracy"),
    *("columns", "table cells", "rules"),
    *("fit, ms", "rows scored a second"),
)


def compare(data: DataOptions, out: Path | None, reading: FileOptions) -> None:
    if data.folds < 2:
        raise InputError("--folds must be 2 or more to compare methods")
    check_output(out, [data.path])
    is_sequence = len(data.targets) > 1
    methods = ["sequence"] if is_sequence else list(ESTIMATOR_NAMES)
    lines, refusals = [], {}
    with progress() as step:
        step(f"reading {data.path.name}")
        rows = read_training_rows(data, reading, methods[0], kinds={})
        for method in methods:
            estimator = default_estimator(method, rows, data)
            try:
                held_out = _validated(estimator, rows, data, step)
            except InputError as error:
                refusals[method] = error
                continue
            step(f"{method}: timing")
            lines.append((method, *_quality(held_out), *_size_and_speed(estimator, rows)))
    if not lines:
        raise InputError(f"{data.path}: {next(iter(refusals.values()))}")

    means = " Quality is the mean over the positions." if is_sequence else ""
    remark = f"Size and speed are those of a fit to all rows, on this machine.{means}"
    table = Table(f"Methods, from {held_out.basis}", _HEADER, tuple(lines), remark)
    print_table(table)
    for method, refusal in refusals.items():
        note(f"note: {method} is left out: {refusal}")
    if out:
        write_table(table, out)
        say(f"Wrote {out}")


def _validated(estimator: Any, rows: LabelledRows, data: DataOptions, step: Step) -> Scored:
    def own_step(text: str) -> None:
        step(f"{estimator.method}: {text}")

    own_step("fitting")
    if (held_out := held_out_results(estimator.fit(*rows.to_fit), rows, data, own_step)) is None:
        raise InputError(TOO_FEW_ROWS)
    return held_out


def _quality(held_out: Scored) -> tuple[Cell, ...]:
    measured = quality(held_out)
    areas = [own.auc for own in measured if own.auc is not None]
    return (
        fmean(areas) if areas else None,
        fmean(own.log_loss for own in measured),
        fmean(own.accuracy for own in measured),
    )


def _size_and_speed(estimator: Any, rows: LabelledRows) -> tuple[Cell, ...]:
    """Times a second fit, as the first also loads or compiles the method's kernels."""
    fitting = timeit(lambda: estimator.fit(*rows.to_fit), number=1)
    scoring = min(repeat(lambda: estimator.predict_proba(rows.features), number=1, repeat=3))
    program = estimator.model_.program
    return (
        len(program.used_inputs),
        sum(len(node.table) for node in program.nodes if isinstance(node, Lookup | Recode)),
        sum(len(node.rules) for node in program.nodes if isinstance(node, FirstMatch)),
        round(1_000 * fitting),
        int(float(f"{len(rows.features) / scoring:.2g}")),
    )
