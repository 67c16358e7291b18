"""The `drift` command."""

from pathlib import Path

from msgspec.structs import replace

from scorewright.cli.options import Weighting
from scorewright.cli.terminal import print_table, progress, say
from scorewright.io import FileOptions, ScoringFile, check_output, write_table
from scorewright.ir.model import Model
from scorewright.monitoring import Monitor
from scorewright_runtime import InputError


def drift(
    model_file: Path, data: Path, out: Path | None, weighting: Weighting, reading: FileOptions
) -> None:
    check_output(out, [model_file, data])
    model = Model.read(model_file)
    monitor = Monitor(model)
    with progress() as step:
        step(f"reading {data.name}")
        # Shares do not depend on the scale of the weights, so a survey's need no conversion.
        for batch in ScoringFile(data, model.program, reading, weight=weighting.weight).batches():
            if batch.weights is None or batch.weights.any():
                monitor.add(batch.inputs, batch.weights)
    try:
        found = monitor.result()
    except InputError as error:
        raise InputError(f"{data}: {error}") from None
    if out:
        write_table(found.details(), out)
    print_table(replace(found.summary(), title=f"Stability of {found.rows:,} rows of {data.name}"))
    if out:
        say(f"Wrote {out}")
