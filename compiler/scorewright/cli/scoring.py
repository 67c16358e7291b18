"""The `score` command."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from scorewright.cli.terminal import Step, note, progress
from scorewright.io import Batch, FileOptions, ScoringFile, check_output, write_batches
from scorewright_runtime import InputError, Model
from scorewright_runtime.ir.program import LabelOutput


def score(
    model_file: Path, data: Path, out: Path | None, keep: Sequence[str], reading: FileOptions
) -> None:
    check_output(out, [model_file, data])
    model = Model.read(model_file)
    if taken := {output.name for output in model.program.outputs}.intersection(keep):
        raise InputError(f"cannot keep column {min(taken)!r}: an output has that name")
    file = ScoringFile(data, model.program, reading, keep=list(dict.fromkeys(keep)))
    # A progress line would be drawn over rows that go to the same terminal.
    with progress(shown=out is not None) as step:
        write_batches(_scored(model, file.batches(), step), out)
    for text in file.notes():
        note(f"note: {text}")


def _scored(model: Model, batches: Iterable[Batch], step: Step) -> Iterator[pl.DataFrame]:
    outputs = model.program.outputs
    labels = {o.name: pl.Series(o.name, o.labels) for o in outputs if isinstance(o, LabelOutput)}
    rows = 0
    for inputs, _, kept, _ in batches:
        results = [
            labels[name].gather(values) if name in labels else pl.Series(name, values)
            for name, values in model.scorer.score_coded(inputs).items()
        ]
        yield pl.DataFrame([*kept, *results])
        rows += len(inputs)
        step(f"{rows:,} rows scored")
