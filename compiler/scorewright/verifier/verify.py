"""Checks that each file is the model's export, runs it in each engine, and compares the bits."""

import codecs
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorewright.backends import backend_for
from scorewright.backends.provenance import VERSION, Provenance
from scorewright.importers.oracle import Oracle
from scorewright.verifier.cases import GeneratedCases, generate_cases
from scorewright.verifier.cases.probes import arrow_table
from scorewright.verifier.engines import ENGINES, Engine, Runner
from scorewright.verifier.engines.onnx import takes_float32
from scorewright.verifier.engines.sql import of_its_dialect
from scorewright.verifier.feeding import UserRows, cells_for
from scorewright.verifier.results import (
    MAX_DIFFERENCES_SHOWN,
    Difference,
    EngineResult,
    FileResult,
    Origin,
    Status,
    Verification,
    spelt_row,
)
from scorewright.verifier.source import compare_with_source
from scorewright_runtime import InputError, Model
from scorewright_runtime.arrays import Array, Flags, Integers
from scorewright_runtime.ir.program import Program

MAX_BATCH_ROWS = 16_384
MAX_BATCH_CELLS = 1_000_000  # rows times the program's columns and outputs
MAX_ROWS_ALONE = 16  # of the first batch of test cases, and of the user's rows
MIN_ROWS_IN_BUDGET = 200
_MAX_BYTES_FOR_ROWS_ALONE = 500_000  # a database plans the whole query again for each single row
_MAX_REASON_LENGTH = 500
_MAX_ROWS_TO_FIND_A_CAUSE = 100
_ONLY_OWN_EXPORT = "it is code, which is run only if this version exports the very same bytes"


def verify_files(
    model: Model,
    paths: Iterable[str | os.PathLike[str]],
    data: object = None,
    *,
    sample: int | None = None,
    budget: int | None = None,
    progress: Callable[[str], None] = lambda _: None,
    engines: Sequence[Engine] | None = None,
    source: Oracle | None = None,
) -> Verification:
    """Run files that were exported from `model` in real engines, and compare every output's bits.

    `data` is `UserRows`, or any table that `Model.score` takes. Slow engines get at most `sample`
    of its rows, and no more rows and test cases than `budget` over the file's bytes.
    `progress` is told of each step in a short line.
    The `source` of a converted model is asked about the same rows.
    """
    files = [Path(path) for path in paths]
    _check_request(files, sample)
    rows = data if isinstance(data, UserRows | None) else UserRows.of(model.program, data)
    verifier = _Verifier(model, rows, sample, budget, progress)
    results = tuple(verifier.verify(path, _engines_for(path, engines)) for path in files)
    if source is None:
        return Verification(model.sha256, results, VERSION)
    progress("comparing with the source")
    tables: dict[Origin, pa.Table] = {"edge": verifier.cases(float32=False).table}
    tables |= {"data": rows.values} if rows else {}
    return Verification(model.sha256, results, VERSION, compare_with_source(model, source, tables))


@dataclass(frozen=True)
class _Verifier:
    """What the files of one verification share. The fields are as for `verify_files`."""

    model: Model
    rows: UserRows | None
    sample: int | None
    budget: int | None
    progress: Callable[[str], None]
    _cases: dict[bool, GeneratedCases] = field(default_factory=dict)

    def cases(self, float32: bool) -> GeneratedCases:
        if float32 not in self._cases:
            self.progress("generating test cases")
            self._cases[float32] = generate_cases(self.model.program, float32=float32)
        return self._cases[float32]

    def verify(self, path: Path, engines: Iterable[Engine]) -> FileResult:
        contents, float32 = path.read_bytes(), takes_float32(path)
        written_by, fault = _origin(self.model, path, contents)

        def run_in(engine: Engine) -> EngineResult:
            if lack := engine.why_unavailable():
                return EngineResult(engine.name, "not run", lack)
            if not engine.runs_code:
                return self._compare(engine, path, float32)
            if fault or written_by != VERSION:
                return EngineResult(engine.name, "not run", _ONLY_OWN_EXPORT)
            with TemporaryDirectory() as folder:  # the file itself could change after it was read
                Path(folder, path.name).write_bytes(contents)
                return self._compare(engine, Path(folder, path.name), float32)

        return FileResult(
            path.name,
            hashlib.sha256(contents).hexdigest(),
            self.cases(float32).coverage,
            tuple(map(run_in, engines)),
            written_by,
            "bytes and behaviour" if written_by == VERSION else "behaviour",
            fault,
        )

    def _compare(self, engine: Engine, path: Path, float32: bool) -> EngineResult:
        program, size = self.model.program, path.stat().st_size
        alone = MAX_ROWS_ALONE if size < _MAX_BYTES_FOR_ROWS_ALONE else 1
        tally, failure, cause, needs = _Tally(self.model), "", "", list[str]()
        table = self.cases(float32).table
        of_cases, of_data, is_limited = self._shares(engine, size, table.num_rows)
        table = table.slice(0, of_cases)

        def compare(source: Origin, values: pa.Table, cells: pa.Table, limit: int) -> None:
            rounded = _rounded_to_float32(values) if float32 else values
            for batch in _batches(program, source, rounded, cells, limit, alone):
                done = sum(tally.compared.values())
                self.progress(f"{path.name} in {engine.name}: {done:,} rows")
                tally.add(run, batch)

        is_private = False
        try:
            run = engine.load(path, program)
            compare("edge", table, table, of_cases)
            if self.rows is not None:
                is_private = True
                cells, needs = cells_for(engine, run, program, self.rows)
                compare("data", self.rows.values, cells, of_data)
                cause = tally.likely_cause(run)
        except Exception as error:  # engines share no base class for their errors
            failure = _reason(error, path, is_private)
        status: Status = "failed" if failure else "differed" if tally.differed else "agreed"
        return EngineResult(
            engine.name,
            status,
            failure,
            engine.version(),
            edge_rows=tally.compared["edge"],
            data_rows=tally.compared["data"],
            rows_differed=tally.differed,
            differences=tuple(tally.differences),
            outputs_left_out=tuple(sorted(tally.absent)),
            needs=tuple(needs),
            likely_cause=cause,
            budget=self.budget if is_limited and not failure else None,
        )

    def _shares(self, engine: Engine, size: int, cases: int) -> tuple[int, int, bool]:
        """How many test cases and rows of data an engine gets, and whether the budget cut them."""
        rows = 0 if self.rows is None else self.rows.values.num_rows
        if engine.slow and self.sample is not None:
            rows = min(rows, self.sample)
        if not engine.slow or self.budget is None:
            return cases, rows, False
        room = max(self.budget // max(size, 1), MIN_ROWS_IN_BUDGET)
        kept = min(cases, room - min(rows, room // 4))
        return kept, min(rows, room - kept), cases + rows > room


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
    return message[:_MAX_REASON_LENGTH] or type(error).__name__


class _Batch(NamedTuple):
    """The numbers of some rows, their `values` for the model and their `cells` for the engine.

    `alone` of them are also to be run singly.
    """

    source: Origin
    rows: Integers
    values: pa.Table
    cells: pa.Table
    alone: int


class _Tally:
    """Counts the rows that one engine scored and those that differed, and keeps the first few."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.compared: dict[Origin, int] = {"edge": 0, "data": 0}
        self.differed = 0
        self.absent: set[str] = set()
        self.differences: list[Difference] = []
        self._wrong_data: tuple[pa.Table, pa.Table] | None = None  # some rows' values and cells

    def add(self, run: Runner, batch: _Batch) -> None:
        """Run a batch, and then some of its rows singly."""
        source, rows, values, cells, alone = batch
        expected = self._model.score(values)
        wrong = np.zeros(len(rows), dtype=np.bool_)
        singles = np.unique(np.linspace(0, len(rows) - 1, alone, dtype=np.int64)).tolist()
        for part, (start, size) in enumerate([(0, len(rows)), *((row, 1) for row in singles)]):
            got = run(cells.slice(start, size))
            self.absent.update(name for name in expected if name not in got)
            if len(self.absent) == len(expected):
                raise InputError("the file has none of the model's outputs")
            for name in (name for name in expected if name in got):
                column, results = expected[name], got[name]
                if results.shape != (size,):
                    raise InputError(f"output {name!r} does not hold one value for each row")
                differs = differing(column[start : start + size], results)
                new = np.flatnonzero(differs & ~wrong[start : start + size])
                wrong[start + new] = True
                for at in new[: MAX_DIFFERENCES_SHOWN - len(self.differences)].tolist():
                    row = start + at
                    spelt = repr(column.item(row)), repr(results.item(at))
                    inputs = spelt_row(values, row) if source == "edge" else {}
                    self.differences.append(
                        Difference(source, int(rows[row]), name, *spelt, part > 0, inputs)
                    )
        self.compared[source] += len(rows)
        self.differed += int(wrong.sum())
        if source == "data" and wrong.any() and self._wrong_data is None:
            some = np.flatnonzero(wrong)[:_MAX_ROWS_TO_FIND_A_CAUSE]
            self._wrong_data = _taken(values, some), _taken(cells, some)

    def likely_cause(self, run: Runner) -> str:
        """Names each column whose cells as written, among values that agree, change a result."""
        if self._wrong_data is None:
            return ""
        values, cells = self._wrong_data
        expected = self._model.score(values)

        def differs(table: pa.Table) -> bool:
            return any(differing(expected[name], got).any() for name, got in run(table).items())

        if differs(values):
            return ""
        misread = [
            repr(name)
            for at, name in enumerate(values.column_names)
            if not cells[name].equals(values[name])
            and differs(values.set_column(at, name, cells[name]))
        ]
        remedy = "feed plain numbers, and categories spelt as in training"
        return f"it misreads the cells of {', '.join(misread)}; {remedy}" if misread else ""


def differing(expected: Array, got: Array) -> Flags:
    """Where two columns differ in type or in any bit.

    >>> differing(np.array([0.0, 1.0]), np.array([-0.0, 1.0])).tolist()
    [True, False]
    >>> differing(np.array([1, 1]), np.array([1, True], dtype=object)).tolist()
    [False, True]
    """
    if expected.dtype != got.dtype:
        pairs = zip(expected.tolist(), got.tolist(), strict=True)
        return np.array([repr(left) != repr(right) for left, right in pairs], dtype=np.bool_)
    if expected.dtype == np.float64:
        return expected.view(np.uint64) != got.view(np.uint64)
    return expected != got


def _batches(
    program: Program,
    source: Origin,
    values: pa.Table,
    cells: pa.Table,
    limit: int,
    alone: int,
) -> Iterator[_Batch]:
    rows = np.arange(values.num_rows)
    if limit < len(rows):
        rows = np.sort(np.random.default_rng(0).choice(len(rows), limit, replace=False))
    size = min(MAX_BATCH_ROWS, 1 + MAX_BATCH_CELLS // (len(program.inputs) + len(program.outputs)))
    for start in range(0, len(rows), size):
        own = rows[start : start + size]
        yield _Batch(source, own, _taken(values, own), _taken(cells, own), 0 if start else alone)


def _taken(table: pa.Table, rows: Integers) -> pa.Table:
    """Rows in ascending order. Arrow's `take` alone would join all of a column's chunks first."""
    span, places = table.slice(rows[0], rows[-1] + 1 - rows[0]), rows - rows[0]
    return arrow_table({name: span[name].take(places) for name in span.column_names}, len(rows))


def _rounded_to_float32(table: pa.Table) -> pa.Table:
    """The caller of a float32 file rounds the numbers, so the model is given those too."""
    columns = {
        name: column.cast(pa.float32(), safe=False) if column.type == pa.float64() else column
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    return arrow_table(columns, table.num_rows)
