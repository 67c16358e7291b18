"""The commands of a modeller's year that fit no model: `profile` and `calibrate`."""

from pathlib import Path

from scorewright import calibration, profiling
from scorewright.cli.terminal import note, print_table, progress, say
from scorewright.io import FileOptions, Weighting, check_output, name_of, write_table
from scorewright.ir.analysis import logistic_target
from scorewright.ir.model import Model
from scorewright.ir.tables import calibration_table
from scorewright.labelled import DataOptions, read_test_rows, read_training_rows
from scorewright.methods import Recipe
from scorewright_runtime import InputError


def profile(
    data: DataOptions, config: Path | None, part: str | None, out: Path | None, reading: FileOptions
) -> None:
    check_output(out, [data.table, config])
    recipe = Recipe("apm", config=config)
    with progress() as step:
        step(f"reading {name_of(data.table)}")
        rows = read_training_rows(data, reading, recipe.method, recipe.kinds, may_stream=True)
        step("binning")
        positive, columns = rows.label(data.positive), recipe.estimator(None).columns
        with rows.naming_the_file():
            found = profiling.profile(*rows.to_fit, positive=positive, columns=columns)
    if rows.sample_of:
        note(f"note: the figures are those of a sample of {len(rows.outcome):,} rows")
    for warning in found.warnings:
        note(f"warning: {warning}")
    if out:
        write_table(getattr(found, part or "summary"), out)
        say(f"Wrote {out}")
        return
    for table in [getattr(found, part)] if part else (found.summary, found.left_out, found.bins):
        if table.rows:
            print_table(table)


def calibrate(
    model_file: Path,
    data: Path,
    out: Path,
    slope: bool,
    central_rate: float | None,
    weighting: Weighting,
    reading: FileOptions,
) -> None:
    check_output(out, [model_file, data])
    model = Model.read(model_file)
    logistic_target(model.program, "calibration")
    if weighting.exposure:
        raise InputError("--exposure needs a model of an amount")
    with progress() as step:
        step(f"reading {data.name}")
        rows = read_test_rows(data, model, reading, weighting)
        step("calibrating")
        try:
            calibrated = calibration.calibrate(
                model, *rows.to_fit, slope=slope, central_rate=central_rate, name=data.name
            )
        except InputError as error:
            raise InputError(f"{data}: {error}") from None
    calibrated.save(out)
    print_table(calibration_table(calibrated.description.calibrations))
    say(f"Wrote {out}. It is a new model: export and verify it again.")
