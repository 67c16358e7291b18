"""Checks that each file is the model's export, and runs it in each engine for its format."""

import codecs
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from scorewright.backends import backend_for
from scorewright.backends.provenance import VERSION, Provenance
from scorewright.verifier.cases import GeneratedCases, generate_cases
from scorewright.verifier.cases.probes import arrow_table
from scorewright.verifier.comparison import Batch, Tally
from scorewright.verifier.engines import ENGINES, Engine
from scorewright.verifier.engines.onnx import takes_float32
from scorewright.verifier.engines.sql import of_its_dialect
from scorewright.verifier.feeding import UserRows, cells_for
from scorewright.verifier.results import EngineResult, FileResult, Origin, Status, Verification
from scorewright_runtime import InputError, Model
from scorewright_runtime.ir.program import Program

BATCH_ROWS = 16_384
BATCH_CELLS = 1_000_000  # rows times the program's columns and outputs
ROWS_ALONE = 16  # of the first batch of edge rows, and of the user's
_LARGE_FILE = 500_000  # bytes; a database plans the whole query again for each single row
_LONGEST_REASON = 500


def verify_files(
    model: Model,
    paths: Iterable[str | os.PathLike[str]],
    data: object = None,
    *,
    sample: int | None = None,
    progress: Callable[[str], None] = lambda _: None,
    engines: Sequence[Engine] | None = None,
) -> Verification:
    """Run files that were exported from `model` in real engines, and compare every output's bits.

    `data` is `UserRows`, or any table that `Model.score` takes. Slow engines get at most `sample`
    of its rows, and always every test case. `progress` is told of each step in a short line.
    """
    files = [Path(path) for path in paths]
    _check_request(files, sample)
    program = model.program
    rows = data if isinstance(data, UserRows | None) else UserRows.of(program, data)

    @cache
    def cases(float32: bool) -> GeneratedCases:
        progress("generating test cases")
        return generate_cases(program, float32=float32)

    def run_in(engine: Engine, path: Path) -> EngineResult:
        if lack := engine.why_unavailable():
            return EngineResult(engine.name, "not run", lack)
        float32, alone = takes_float32(path), ROWS_ALONE if path.stat().st_size < _LARGE_FILE else 1
        tally, failure, needs = Tally(model), "", list[str]()

        def compare(source: Origin, values: pa.Table, cells: pa.Table, most: int | None) -> None:
            rounded = _rounded_to_float32(values) if float32 else values
            for batch in _batches(program, source, rounded, cells, most, alone):
                progress(f"{path.name} in {engine.name}: {sum(tally.compared.values()):,} rows")
                tally.add(run, batch)

        is_private = False
        try:
            run, table = engine.load(path, program), cases(float32).table
            compare("edge", table, table, None)
            if rows is not None:
                is_private = True
                cells, needs = cells_for(engine, run, program, rows)
                compare("data", rows.values, cells, sample if engine.slow else None)
        except Exception as error:  # engines share no base class for their errors
            failure = _reason(error, path, is_private)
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
            tuple(needs),
        )

    def verify_file(path: Path) -> FileResult:
        contents = path.read_bytes()
        written_by, fault = _origin(model, path, contents)
        return FileResult(
            path.name,
            hashlib.sha256(contents).hexdigest(),
            cases(takes_float32(path)).coverage,
            tuple(run_in(engine, path) for engine in _engines_for(path, engines)),
            written_by,
            "bytes and behaviour" if written_by == VERSION else "behaviour",
            fault,
        )

    return Verification(model.sha256, tuple(map(verify_file, files)), VERSION)


def _check_request(files: Sequence[Path], sample: int | None) -> None:
    if not files:
        raise InputError("there is no file to verify")
    if sample is not None and sample < 0:
        raise InputError(f"the sample must be 0 rows or more, not {sample}")
    for path in files:
        backend_for(path)
        if not path.is_file():
            raise InputError(f"{path} is not a file")


def _engines_for(path: Path, chosen: Sequence[Engine] | None) -> list[Engine]:
    backend = backend_for(path)
    engines = [ENGINES[name] for name in backend.engines] if chosen is None else chosen
    return of_its_dialect(path, [engine for engine in engines if engine.suffix == backend.suffix])


def _origin(model: Model, path: Path, contents: bytes) -> tuple[str, str]:
    """The version that a file names, and why it is not what the model exports, if it is not."""
    backend, said = backend_for(path), Provenance()
    try:
        said = backend.read_provenance(contents)
        if said.model_sha256 and not model.is_named_by(said.model_sha256):
            return said.version, "names another model"
        if said.version != VERSION:
            return said.version, ""
        exported = backend.export(model, said.options)
    except (ValueError, TypeError):
        return said.version, f"does not say how it was exported as {backend.title}"
    # Editors and git change a text's line ends, and add a byte-order mark.
    as_written = contents.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    if exported == contents or (backend.suffix != ".onnx" and exported == as_written):
        return said.version, ""
    return said.version, "is not what the model exports with the options that it names"


def _reason(error: Exception, path: Path, is_private: bool) -> str:
    if is_private and not isinstance(error, InputError):
        # An engine's message may quote a cell.
        return f"it raised {type(error).__name__} on the table's rows"
    message = " ".join(str(error).replace(str(path.absolute()), path.name).split())
    return message[:_LONGEST_REASON] or type(error).__name__


def _batches(
    program: Program,
    source: Origin,
    values: pa.Table,
    cells: pa.Table,
    most: int | None,
    alone: int,
) -> Iterator[Batch]:
    rows = np.arange(values.num_rows)
    if most is not None and most < len(rows):
        rows = np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))
    size = min(BATCH_ROWS, 1 + BATCH_CELLS // (len(program.inputs) + len(program.outputs)))
    for start in range(0, len(rows), size):
        chosen = rows[start : start + size]
        spans = (table.slice(chosen[0], chosen[-1] + 1 - chosen[0]) for table in (values, cells))
        own_values, own_cells = (
            arrow_table(
                {n: span[n].take(chosen - chosen[0]) for n in span.column_names}, len(chosen)
            )
            for span in spans
        )
        yield Batch(source, chosen, own_values, own_cells, 0 if start else alone)


def _rounded_to_float32(table: pa.Table) -> pa.Table:
    """The caller of a float32 file rounds the numbers, so the model is given those too."""
    columns = {
        name: column.cast(pa.float32(), safe=False) if column.type == pa.float64() else column
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    return arrow_table(columns, table.num_rows)
