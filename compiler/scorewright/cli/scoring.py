"""The `score` command."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from scorewright.cli.terminal import Step, note, progress
from scorewright.tables import Batch, FileOptions, check_output, read_scoring_batches, write_batches
from scorewright_runtime import InputError, Model, load
from scorewright_runtime.program import LabelOutput, Program


def score(
    model_file: Path, data: Path, out: Path | None, keep: Sequence[str], reading: FileOptions
) -> None:
    check_output(out, [model_file, data])
    model = load(model_file)
    if taken := {output.name for output in model.program.outputs}.intersection(keep):
        raise InputError(f"cannot keep column {min(taken)!r}: an output has that name")
    unseen = _UnseenLevels(model.program)
    batches = read_scoring_batches(data, model.program, reading, keep=list(dict.fromkeys(keep)))
    # A progress line would be drawn over rows that go to the same terminal.
    with progress(shown=out is not None) as step:
        write_batches(_scored(model, map(unseen.counted, batches), step), out)
    for column, rows in (+unseen.rows).items():
        note(f"note: column {column!r} has a level that the model does not list in {rows:,} row(s)")


def _scored(model: Model, batches: Iterable[Batch], step: Step) -> Iterator[pl.DataFrame]:
    outputs = model.program.outputs
    labels = {o.name: pl.Series(o.name, o.labels) for o in outputs if isinstance(o, LabelOutput)}
    rows = 0
    for inputs, kept, _ in batches:
        results = [
            labels[name].gather(values) if name in labels else pl.Series(name, values)
            for name, values in model.scorer.score_coded(inputs).items()
        ]
        yield pl.DataFrame([*kept, *results])
        rows += len(inputs)
        step(f"{rows:,} rows scored")


class _UnseenLevels:
    """Counts, by column, the rows whose level no node lists."""

    def __init__(self, program: Program) -> None:
        self.rows: Counter[str] = Counter()
        gaps = {c.name: "" if c.kind == "string" else float("nan") for c in program.used_inputs}
        self._known = {
            name: pl.Series([gaps[name], *own]).implode() for name, own in program.levels.items()
        }

    def counted(self, batch: Batch) -> Batch:
        for column, levels in self._known.items():
            self.rows[column] += int((~batch.inputs[column].is_in(levels)).sum())
        return batch
