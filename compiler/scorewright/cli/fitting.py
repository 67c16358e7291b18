"""The commands that fit: `build`, `fit` and `compare`."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from timeit import repeat, timeit
from typing import Any

from numba.core import event

from scorewright.building import (
    FILES,
    TOO_FEW_ROWS,
    build_in,
    estimator_for,
    fit_and_validate,
    held_out_results,
)
from scorewright.cli.checking import exit_status, print_verification
from scorewright.cli.models import print_summary
from scorewright.cli.terminal import Step, note, print_table, progress, say
from scorewright.io import FileOptions, check_output, name_of, write_table
from scorewright.labelled import DataOptions, LabelledRows, read_training_rows
from scorewright.methods import Recipe
from scorewright.report.findings import findings_table
from scorewright.table import COUNT, ROUNDED, Cell, Table, columns
from scorewright.trainers import ESTIMATOR_NAMES
from scorewright.validation import Scored, quality
from scorewright_runtime import InputError
from scorewright_runtime.ir.nodes import FirstMatch, Lookup, Recode

_REGRESSIONS: dict[str, dict[str, Any]] = {
    "additive": {},
    "additive, monotone=true": {"monotone": True},
    "additive, pairs=10": {"pairs": 10},
}
_SIZE_AND_SPEED = columns(
    COUNT, "columns", "table cells", "rules", "fit, ms", "rows scored a second"
)


def build(
    out: Path,
    require_engines: bool,
    data: DataOptions,
    recipe: Recipe,
    validation: Path | None,
    reading: FileOptions,
) -> int:
    with progress() as step, event.install_listener("numba:compile", _CompilingNotice()):
        built = build_in(out, data, recipe, validation, reading, step)
    print_summary(built.model)
    _print_missing_texts(built.missing_texts)
    print_table(findings_table(built.evaluation.findings))
    print_verification(built.verification)
    for name in built.verification.files_not_run:
        command = shlex.join(["scorewright", "verify", str(out / "model.json"), str(out / name)])
        say(f"Once an engine is installed, run: {command}")
    say(f"Wrote {', '.join(FILES)} in {out}")
    return exit_status(built.verification, require_engines=require_engines)


def fit(
    out: Path, data: DataOptions, recipe: Recipe, validation: Path | None, reading: FileOptions
) -> None:
    check_output(out, [data.table, recipe.config, validation])
    with progress() as step, event.install_listener("numba:compile", _CompilingNotice()):
        fitted = fit_and_validate(data, recipe, validation, reading, step)
    fitted.model.save(out)
    print_summary(fitted.model)
    _print_missing_texts(fitted.missing_texts)
    say(f"Wrote {out}")


def compare(
    data: DataOptions, out: Path | None, regression: Mapping[str, Any], reading: FileOptions
) -> None:
    if data.folds < 2:
        raise InputError("--folds must be 2 or more to compare methods")
    if data.date:
        raise InputError("methods are compared by folds; --date is for fit and build")
    check_output(out, [data.table])
    is_sequence = len(data.targets) > 1
    methods = ["sequence"] if is_sequence else list(ESTIMATOR_NAMES)
    recipes = {method: Recipe(method) for method in methods}
    if regression:
        recipes = {name: Recipe(None, own, **regression) for name, own in _REGRESSIONS.items()}
    lines, refusals = [], {}
    with progress() as step:
        step(f"reading {name_of(data.table)}")
        rows = read_training_rows(data, reading, next(iter(recipes.values())).method, kinds={})
        for method, recipe in recipes.items():
            estimator = estimator_for(recipe, rows, data)
            try:
                with rows.naming_the_file():
                    held_out = _validated(estimator, rows, data, step)
            except InputError as error:
                refusals[method] = error
                continue
            step(f"{method}: timing")
            figures = _quality(held_out)
            lines.append((method, *figures.values(), *_size_and_speed(estimator, rows)))
    if not lines:
        raise next(iter(refusals.values()))

    means = " Quality is the mean over the positions." if is_sequence else ""
    remark = f"Size and speed are those of a fit to all rows, on this machine.{means}"
    header = "method", *columns(ROUNDED, *figures), *_SIZE_AND_SPEED
    table = Table(f"Methods, from {held_out.basis}", header, tuple(lines), remark)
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
    if (held_out := held_out_results(rows.fit(estimator), rows, data, own_step)) is None:
        raise InputError(TOO_FEW_ROWS)
    return held_out


def _quality(held_out: Scored) -> dict[str, float | None]:
    """Each figure's mean over the targets that have it."""
    measured = [own.figures for own in quality(held_out)]
    known = {name: [x for own in measured if (x := own[name]) is not None] for name in measured[0]}
    return {name: fmean(own) if own else None for name, own in known.items()}


def _size_and_speed(estimator: Any, rows: LabelledRows) -> tuple[Cell, ...]:
    """Times a second fit, as the first also loads or compiles the method's kernels."""
    fitting = timeit(lambda: rows.fit(estimator), number=1)
    scoring = min(
        repeat(lambda: estimator.model_.scorer.probabilities(rows.features), number=1, repeat=3)
    )
    program = estimator.model_.program
    return (
        len(program.used_inputs),
        sum(len(node.table) for node in program.nodes if isinstance(node, Lookup | Recode)),
        sum(len(node.rules) for node in program.nodes if isinstance(node, FirstMatch)),
        round(1_000 * fitting),
        int(float(f"{len(rows.features) / scoring:.2g}")),
    )


def _print_missing_texts(texts: Mapping[str, Sequence[str]]) -> None:
    for column, marks in texts.items():
        say(f"Read as a missing value in column {column!r}: {', '.join(map(repr, marks))}")
    if texts:
        say()


class _CompilingNotice(event.Listener):
    """Explains the wait when numba finds a kernel missing from its cache."""

    is_said = False

    def on_start(self, _: event.Event) -> None:
        if not self.is_said:
            say("Compiling kernels for this machine. Later runs start sooner.")
        self.is_said = True

    def on_end(self, _: event.Event) -> None:
        pass
