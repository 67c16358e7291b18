"""Test vectors: the test cases as a table for any other system, and the check of its results."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa

from scorewright.backends.columns import type_of
from scorewright.backends.pmml.document import dropped_outputs
from scorewright.backends.provenance import VERSION
from scorewright.io import FileOptions
from scorewright.io.categories import places_among
from scorewright.io.reading import open_source
from scorewright.io.source import NO_OPTIONS
from scorewright.verifier.cases import generate_cases
from scorewright.verifier.cases.probes import arrow_table
from scorewright.verifier.results import (
    MAX_DIFFERENCES_SHOWN,
    Difference,
    EngineResult,
    FileResult,
    Verification,
    spelt_row,
)
from scorewright_runtime import Model
from scorewright_runtime.arrays import Floats
from scorewright_runtime.ir.nodes import Namespace
from scorewright_runtime.ir.program import Label, Output, Program

# A cell of each output, by name, for each row of a file.
Results: TypeAlias = Mapping[str, list[Label | None]]

_TRUTHS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_MAX_ERROR_OF_A_PARSER = 1e-14  # relative; pandas' default one is a few last bits off


def vectors_of(model: Model, *, float32: bool = False) -> pl.DataFrame:
    """The number of each test case, from 0, its inputs and its expected outputs."""
    cases = generate_cases(model.program, float32=float32).table
    numbers = {_case_column(model.program): range(cases.num_rows)}
    inputs = {name: pl.Series(cases[name]) for name in cases.column_names}
    outputs = {name: column.tolist() for name, column in model.score(cases).items()}
    return pl.DataFrame({**numbers, **inputs, **outputs})


def verify_results(
    model: Model, path: Path, options: FileOptions = NO_OPTIONS, *, float32: bool = False
) -> Verification:
    """Check the outputs that another system made of the vectors, in any order of rows."""
    cases = generate_cases(model.program, float32=float32)
    numbers, got = _read(model.program, path, options)
    count = cases.table.num_rows
    known = {at: n for at, n in enumerate(numbers) if type(n) is int and 0 <= n < count}
    faults = _misplaced(numbers, count)
    got = {name: [cells[at] for at in known] for name, cells in got.items()}
    order = list(known.values())

    def scored(table: pa.Table) -> Results:
        return {name: column[order].tolist() for name, column in model.score(table).items()}

    expected = scored(cases.table)
    wrong = {
        order[at]: (name, right, given) for name, at, right, given in _differences(expected, got)
    }
    differences = (
        Difference(
            "edge", case, name, repr(right), repr(given), False, spelt_row(cases.table, case)
        )
        for case, (name, right, given) in sorted(wrong.items())[:MAX_DIFFERENCES_SHOWN]
    )
    cause = _likely_cause(model.program, cases.table, scored, got) if wrong else ""
    run = EngineResult(
        "another system",
        "differed" if wrong or faults else "agreed",
        "; ".join(faults),
        edge_rows=len(known),
        rows_differed=len(wrong),
        differences=tuple(differences),
        outputs_left_out=tuple(name for name in expected if name not in got),
        likely_cause=cause,
    )
    sha256 = "" if path.is_dir() else hashlib.sha256(path.read_bytes()).hexdigest()
    file = FileResult(path.name, sha256, cases.coverage, (run,), compared="results")
    return Verification(model.sha256, (file,), VERSION)


def _misplaced(numbers: Sequence[Label | None], count: int) -> list[str]:
    """What keeps the rows' cases from being those from 0 to `count`, each once."""
    seen, wanted = Counter(numbers), set(range(count))
    faults: dict[str, Sequence[object]] = {
        "missing": [case for case in range(count) if case not in seen],
        "repeated": [case for case, copies in seen.items() if copies > 1],
        "unknown": [case for case in seen if case not in wanted],
    }
    return [
        f"{len(listed):,} of the cases {'is' if len(listed) == 1 else 'are'} {fault}, "
        f"such as {listed[0]!r}"
        for fault, listed in faults.items()
        if listed
    ]


def _case_column(program: Program) -> str:
    return Namespace(part.name for part in (*program.inputs, *program.outputs)).claim("case")


def _read(program: Program, path: Path, options: FileOptions) -> tuple[list[Label | None], Results]:
    """Each row's case and outputs. Only those that a form of PMML cannot hold may be absent."""
    case, names = _case_column(program), [output.name for output in program.outputs]
    source = open_source(path, options, [case, *names])
    found = zip(names, places_among(source.names, names), strict=True)
    absent = tuple(name for name, places in found if not places)
    forms = [("4.4", "points"), *[("4.0", "auto")] * (not program.sequence)]
    is_form = len(absent) < len(names) and any(
        absent == dropped_outputs(program, *f) for f in forms
    )
    outputs = [output for output in program.outputs if not (is_form and output.name in absent)]
    [numbers, *columns], _ = source.whole(source.find([case, *(out.name for out in outputs)]))

    def cells(output: Output, column: pl.Series) -> list[Label | None]:
        if (kind := type_of(output)) is str:
            return source.text(output.name, column).fill_null("").to_list()
        return [_parsed(cell, kind) for cell in column]

    results = {out.name: cells(out, column) for out, column in zip(outputs, columns, strict=True)}
    return [_parsed(cell, int) for cell in numbers], results


def _parsed(cell: object, kind: type) -> Label | None:
    """A cell as a `kind`, however the file spells that, or else as its text."""
    text = str(cell).strip().replace(",", ".")
    if kind is bool:
        return _TRUTHS.get(text.lower().removesuffix(".0"), text)
    with suppress(ArithmeticError, ValueError):
        if kind is float:
            return float(text)
        if abs(number := Decimal(text)) <= 2**63 and number == int(number):
            return int(number)
    return None if cell is None else str(cell)


def _differences(expected: Results, got: Results) -> Iterator[tuple[str, int, object, object]]:
    """The output, row, expected cell and given cell, wherever a bit differs."""
    for name, cells in reversed(list(got.items())):
        for at, (right, given) in enumerate(zip(expected[name], cells, strict=True)):
            if repr(right) != repr(given):
                yield name, at, right, given


def _likely_cause(
    program: Program, cases: pa.Table, scored: Callable[[pa.Table], Results], got: Results
) -> str:
    """A known mishap to the inputs, the outputs or both, that explains every difference."""
    for mishap, changed in _mishandled(program, cases):
        left = [pair for _, _, *pair in _differences(scored(changed), got)]
        if not left:
            return mishap
        if all(type(right) is type(given) is float for right, given in left):
            for of_outputs, explains in _MISHAPS_TO_OUTPUTS:
                if all(explains(*pair) for pair in left):
                    return ", and ".join(filter(None, (mishap, of_outputs)))
    return ""


def _mishandled(program: Program, cases: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    """The cases after each known mishap to the inputs, the first of which is none."""
    columns = dict(zip(cases.column_names, cases.columns, strict=True))
    texts = {name: columns.pop(name) for name in program.string_columns if name in columns}
    for mishap, change in _MISHAPS_TO_NUMBERS:
        with np.errstate(over="ignore"):
            numbers = {name: pa.array(change(own), pa.float64()) for name, own in columns.items()}
        yield mishap, arrow_table(numbers | texts, cases.num_rows)
    for mishap, key in _MISHAPS_TO_TEXTS:
        matched = {}
        for name, cells in texts.items():
            known = program.categories[name]
            like = {key(str(category)): category for category in sorted(known, key=str)}
            loose = (
                c if c is None or c in known else like.get(key(c), c) for c in cells.to_pylist()
            )
            matched[name] = pa.array(loose, pa.string())
        yield mishap, arrow_table(columns | matched, cases.num_rows)


def _with_digits(digits: int, cells: pa.ChunkedArray) -> Floats:
    return np.array([float(f"{number:.{digits}g}") for number in cells.to_numpy().tolist()])


def _is_float32_of(right: float, given: float) -> bool:
    return given in (float(np.float32(right)), float(str(np.float32(right))))


def _is_rounded_from(right: float, given: float) -> bool:
    _, _, exponent = Decimal(repr(given)).as_tuple()
    half_a_digit = 10.0**exponent / 2 if isinstance(exponent, int) else 0.0
    return abs(given - right) <= half_a_digit + abs(right) * _MAX_ERROR_OF_A_PARSER


_MISHAPS_TO_NUMBERS: list[tuple[str, Callable[[pa.ChunkedArray], Floats]]] = [
    ("", lambda cells: cells.to_numpy()),
    ("the inputs were read as float32", lambda cells: cells.to_numpy().astype(np.float32)),
    ("a null was read as 0", lambda cells: cells.fill_null(0.0).to_numpy()),
    ("a null or NaN was read as 0", lambda cells: np.where(np.isnan(cells), 0.0, cells)),
    *(
        (f"the inputs were rounded, as text of {digits} digits", partial(_with_digits, digits))
        for digits in range(16, 5, -1)
    ),
]
_MISHAPS_TO_TEXTS: list[tuple[str, Callable[[str], str]]] = [
    ("text was trimmed", str.strip),
    ("text was matched in any letter case", str.casefold),
    ("text was trimmed, and matched in any letter case", lambda text: text.strip().casefold()),
]
_MISHAPS_TO_OUTPUTS: list[tuple[str, Callable[..., bool]]] = [
    ("the outputs were stored as float32", _is_float32_of),
    ("the outputs were rounded as text, and need 17 digits", _is_rounded_from),
]
