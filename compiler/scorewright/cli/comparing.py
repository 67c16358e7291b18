"""The `compare` command: every method on one table."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from timeit import repeat, timeit
from typing import Any

from scorewright.cli.fitting import new_estimator
from scorewright.cli.showing import save_table
from scorewright.cli.terminal import note, print_table, progress, say
from scorewright.cli.training import LabelledRows, parse_kinds, read_training_rows
from scorewright.methods import ESTIMATOR_NAMES
from scorewright.tables import FileOptions, check_output
from scorewright.validation import Scored, cross_validated, quality
from scorewright_runtime import InputError
from scorewright_runtime.description import Cell, Table
from scorewright_runtime.nodes import FirstMatch, Lookup, Recode

_HEADER = (
    "method",
    *("AUC", "log loss", "accuracy"),
    *("columns", "table cells", "rules"),
    *("fit, ms", "rows scored a second"),
)


def compare(
    data: Path,
    out: Path | None,
    reading: FileOptions,
    targets: Sequence[str],
    positive: str | None,
    kinds: Sequence[str],
    folds: int,
    seed: int,
    **roles: Any,
) -> None:
    if folds < 2:
        raise InputError("--folds must be 2 or more to compare methods")
    if out:
        check_output(out, [data])
    is_sequence = len(targets) > 1
    lines, refusals = [], {}
    with progress() as step:
        step(f"reading {data.name}")
        rows = read_training_rows(
            data, reading, targets, is_sequence=is_sequence, kinds=parse_kinds(kinds), **roles
        )
        for method in ["sequence"] if is_sequence else ESTIMATOR_NAMES:
            estimator = new_estimator(method, rows, positive, seed)
            try:
                held_out = _validated(estimator, rows, folds, seed, step)
            except InputError as error:
                refusals[method] = error
                continue
            step(f"{method}: timing")
            lines.append((method, *_quality(held_out), *_size_and_speed(estimator, rows)))
    if not lines:
        raise InputError(f"{data}: {next(iter(refusals.values()))}")

    means = " Quality is the mean over the positions." if is_sequence else ""
    remark = f"Size and speed are those of a fit to all rows, on this machine.{means}"
    table = Table(f"Methods, from {held_out.basis}", _HEADER, tuple(lines), remark)
    print_table(table)
    for method, refusal in refusals.items():
        note(f"note: {method} is left out: {refusal}")
    if out:
        save_table(table, out)
        say(f"Wrote {out}")


def _validated(
    estimator: Any, rows: LabelledRows, folds: int, seed: int, step: Callable[[str], None]
) -> Scored:
    step(f"{estimator.method}: fitting")
    given = rows.features, rows.outcome, rows.weights
    held_out = cross_validated(
        estimator.fit(*given),
        *given,
        groups=rows.groups,
        folds=folds,
        random_state=seed,
        progress=lambda text: step(f"{estimator.method}: {text}"),
    )
    if held_out is None:
        raise InputError("a class has too few rows for quality to be measured by folds")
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
    fitting = timeit(lambda: estimator.fit(rows.features, rows.outcome, rows.weights), number=1)
    scoring = min(repeat(lambda: estimator.predict_proba(rows.features), number=1, repeat=3))
    program = estimator.model_.program
    return (
        len(program.used_inputs),
        sum(len(node.table) for node in program.nodes if isinstance(node, Lookup | Recode)),
        sum(len(node.rules) for node in program.nodes if isinstance(node, FirstMatch)),
        round(1_000 * fitting),
        int(float(f"{len(rows.features) / scoring:.2g}")),
    )
