"""Runs each exported file in each engine, over the edge rows and the user's rows."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorewright.verifier.cases import GeneratedCases, generate_cases
from scorewright.verifier.cases.probes import arrow_table
from scorewright.verifier.comparison import Tally
from scorewright.verifier.engines import ENGINES, Engine
from scorewright.verifier.engines.onnx import takes_float32
from scorewright.verifier.engines.sql import of_its_dialect
from scorewright.verifier.results import EngineResult, FileResult, Origin, Status, Verification
from scorewright_runtime import InputError, Model
from scorewright_runtime.arrays import Integers
from scorewright_runtime.columns import Frame
from scorewright_runtime.program import ColumnKind, Program

BATCH_ROWS = 16_384
BATCH_CELLS = 1_000_000  # rows times the program's columns and outputs
ROWS_ALONE = 16  # of the first batch of edge rows, and of the user's
_LARGE_FILE = 500_000  # bytes; a database plans the whole query again for each single row
_LONGEST_REASON = 500


class _Batch(NamedTuple):
    source: Origin
    rows: Integers
    table: pa.Table
    alone: int


def verify_files(
    model: Model,
    paths: Iterable[str | os.PathLike[str]],
    data: object = None,
    *,
    sample: int | None = None,
    progress: Callable[[str], None] | None = None,
    engines: Sequence[Engine] = ENGINES,
) -> Verification:
    """Run files that were exported from `model` in real engines, and compare every output's bits.

    `data` is any table that `Model.score` takes. Slow engines get at most `sample` of its rows,
    and always every edge row. `progress` is told of each step in a short line.
    """
    files = [Path(path) for path in paths]
    _check_request(files, sample, engines)
    program, report = model.program, progress or (lambda _: None)
    user_rows = arrow_table({}, 0) if data is None else _used_columns(program, data)

    @cache
    def edges(float32: bool) -> GeneratedCases:
        report("generating edge rows")
        return generate_cases(program, float32=float32)

    def verify_file(path: Path) -> FileResult:
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        float32 = takes_float32(path)
        table, coverage = edges(float32)
        alone = ROWS_ALONE if path.stat().st_size < _LARGE_FILE else 1
        results = []
        for engine in of_its_dialect(path, _engines_for(path, engines)):
            batches = chain(
                _batches(program, "edge", table, None, float32, alone),
                _batches(
                    program, "data", user_rows, sample if engine.slow else None, float32, alone
                ),
            )
            results.append(_run(model, path, engine, batches, report))
        return FileResult(path.name, digest, coverage, tuple(results))

    return Verification(model.sha256, tuple(map(verify_file, files)))


def _check_request(files: Sequence[Path], sample: int | None, engines: Sequence[Engine]) -> None:
    if not files:
        raise InputError("there is no file to verify")
    if sample is not None and sample < 0:
        raise InputError(f"the sample must be 0 rows or more, not {sample}")
    for path in files:
        if not _engines_for(path, engines):
            known = " or ".join(dict.fromkeys(engine.suffix for engine in engines))
            raise InputError(f"{path} cannot be verified: its name must end in {known}")
        if not path.is_file():
            raise InputError(f"{path} is not a file")


def _engines_for(path: Path, engines: Sequence[Engine]) -> list[Engine]:
    return [engine for engine in engines if engine.suffix == path.suffix.lower()]


def _run(
    model: Model,
    path: Path,
    engine: Engine,
    batches: Iterable[_Batch],
    report: Callable[[str], None],
) -> EngineResult:
    if lack := engine.why_unavailable():
        return EngineResult(engine.name, "not run", lack)
    tally, failure = Tally(model), ""
    try:
        run = engine.load(path, model.program)
        for batch in batches:
            report(f"{path.name} in {engine.name}: {sum(tally.compared.values()):,} rows compared")
            tally.add(run, *batch)
    except Exception as error:  # engines share no base class for their errors
        message = " ".join(str(error).replace(str(path.absolute()), path.name).split())
        failure = message[:_LONGEST_REASON] or type(error).__name__
    status: Status = "failed" if failure else "differed" if tally.differed else "agreed"
    return EngineResult(
        engine.name,
        status,
        failure,
        engine.version(),
        tally.compared["edge"],
        tally.compared["data"],
        tally.differed,
        tuple(tally.differences),
        tuple(sorted(tally.absent)),
    )


def _used_columns(program: Program, data: object) -> pa.Table:
    frame = Frame.for_program(program, data)
    columns = {
        # Arrow cannot take rows from a column of string views, which polars gives.
        name: frame.numbers(name) if kind == "number" else frame.strings(name).cast("large_string")
        for name, kind in ((column.name, column.kind) for column in program.used_inputs)
    }
    return arrow_table(columns, frame.rows)


def _batches(
    program: Program, source: Origin, table: pa.Table, most: int | None, float32: bool, alone: int
) -> Iterator[_Batch]:
    rows = np.arange(table.num_rows)
    if most is not None and most < len(rows):
        rows = np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))
    size = min(BATCH_ROWS, 1 + BATCH_CELLS // (len(program.inputs) + len(program.outputs)))
    for start in range(0, len(rows), size):
        chosen = rows[start : start + size]
        span = table.slice(chosen[0], chosen[-1] + 1 - chosen[0])
        columns = {
            column.name: _as_fed(values.take(chosen - chosen[0]), column.kind, float32)
            for column, values in zip(program.used_inputs, span.columns, strict=True)
        }
        yield _Batch(source, chosen, arrow_table(columns, len(chosen)), 0 if start else alone)


def _as_fed(values: pa.ChunkedArray, kind: ColumnKind, float32: bool) -> pa.ChunkedArray:
    if kind == "string":
        return values.cast(pa.string())
    # The caller of a float32 file rounds the numbers, so the model is given those too.
    return (values.cast(pa.float32(), safe=False) if float32 else values).cast(
        pa.float64(), safe=False
    )
