"""Compiles and runs source files. They are code, so they get only the model's own export."""

import ctypes
import json
import math
import platform
import runpy
import shutil
import subprocess
import weakref
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cache
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from scorewright.backends.columns import type_of
from scorewright.verifier.engines.base import Engine, Runner
from scorewright_runtime import InputError
from scorewright_runtime.arrays import Array
from scorewright_runtime.ir.program import Label, Program

Row: TypeAlias = Sequence[Label | None]
# From rows of the used inputs to rows of the outputs, each in the program's order.
Scorer: TypeAlias = Callable[[Sequence[Row]], Iterable[Row]]

_DRIVERS = files(__package__) / "drivers"


class SourceEngine(Engine):
    """A language's toolchain. Loading a file runs its self-test."""

    runs_code = True
    tool = ""

    def why_unavailable(self) -> str | None:
        return None if shutil.which(self.tool) else f"{self.tool} is not installed, or not on PATH"

    def version(self) -> str:
        return _version(self.tool)

    def load(self, path: Path, program: Program) -> Runner:
        resources = ExitStack()
        folder = Path(resources.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))

        def run(table: pa.Table) -> dict[str, Array]:
            columns = [table[column.name].to_pylist() for column in program.used_inputs]
            rows = list(zip(*columns, strict=True)) or [()] * table.num_rows
            results = zip(program.outputs, zip(*score(rows), strict=True), strict=True)
            return {output.name: _as_column(cells) for output, cells in results}

        weakref.finalize(run, resources.close)
        score = self._scorer(path, program, folder, resources)
        return run

    @abstractmethod
    def _scorer(self, path: Path, program: Program, folder: Path, resources: ExitStack) -> Scorer:
        """Build the file in `folder`. What must be closed afterwards goes in `resources`."""


class Python(SourceEngine):
    name, suffix = "Python", ".py"

    def why_unavailable(self) -> None:
        return None

    def version(self) -> str:
        return platform.python_version()

    def _scorer(self, path: Path, program: Program, folder: Path, resources: ExitStack) -> Scorer:
        module, names = runpy.run_path(str(path)), [column.name for column in program.used_inputs]
        module["self_test"]()
        score = module["score"]
        return lambda rows: ([*score(dict(zip(names, row, strict=True))).values()] for row in rows)


class Node(SourceEngine):
    tool = "node"

    def __init__(self, name: str, suffix: str) -> None:
        self.name, self.suffix = name, suffix

    def _scorer(self, path: Path, program: Program, folder: Path, resources: ExitStack) -> Scorer:
        copy = shutil.copy(path, folder / ("model.mjs" if self.suffix == ".mjs" else "model.cjs"))
        driver = shutil.copy(str(_DRIVERS / "driver.mjs"), folder)
        score = _piped([self.tool, str(driver), str(copy)], program, resources)
        # JavaScript has one type for whole numbers and fractions.
        whole = [type_of(output) is int for output in program.outputs]

        def typed(cell: Label | None, is_whole: bool) -> Label | None:
            return int(cell) if is_whole and isinstance(cell, float) else cell

        return lambda rows: ([*map(typed, row, whole)] for row in score(rows))


class Java(SourceEngine):
    name, suffix, tool = "Java", ".java", "javac"

    def _scorer(self, path: Path, program: Program, folder: Path, resources: ExitStack) -> Scorer:
        name = _name_in(path)
        copy = shutil.copy(path, folder / f"{name.rpartition('.')[2]}.java")
        quick = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        sources = [copy, _DRIVERS / "ScorewrightDriver.java"]
        _build(self.tool, *(f"-J{flag}" for flag in quick), "-d", folder, *sources)
        java = Path(str(shutil.which(self.tool))).with_name("java")
        command = [str(java), *quick, "-cp", str(folder), "ScorewrightDriver", name]
        return _piped(command, program, resources)


class C(SourceEngine):
    """A compiler with some flags. The file is built as a library, and called in this process."""

    suffix = ".c"
    _TYPES: dict[type, Any] = {  # noqa: RUF012
        bool: ctypes.c_bool,
        int: ctypes.c_longlong,
        float: ctypes.c_double,
        str: ctypes.c_char_p,
    }

    def __init__(self, tool: str, *flags: str) -> None:
        self.tool, self.flags, self.name = tool, flags, " ".join([tool, *flags])

    def _scorer(self, path: Path, program: Program, folder: Path, resources: ExitStack) -> Scorer:
        built, name = folder / "model.so", _name_in(path)
        source = shutil.copy(path, folder / "model.c")
        _build(self.tool, *self.flags, "-shared", "-fPIC", "-o", built, source)
        library = ctypes.CDLL(str(built))
        if failed := library[f"{name}_self_test"]():
            raise InputError(f"case {failed} of its self-test failed")
        kinds = [str if column.kind == "string" else float for column in program.used_inputs]
        inputs, outputs = self._struct(kinds), self._struct(map(type_of, program.outputs))
        function, out = library[f"{name}_score"], outputs()

        def score_row(row: Row) -> Row:
            function(ctypes.byref(inputs(*map(_for_c, kinds, row))), ctypes.byref(out))
            cells = (getattr(out, field) for field, _ in out._fields_)
            return [cell.decode() if isinstance(cell, bytes) else cell for cell in cells]

        return lambda rows: map(score_row, rows)

    def _struct(self, kinds: Iterable[type]) -> Any:
        fields = [(f"field{number}", self._TYPES[kind]) for number, kind in enumerate(kinds)]
        return type("Struct", (ctypes.Structure,), {"_fields_": fields})


def _for_c(kind: type, cell: Label | None) -> float | bytes | None:
    if kind is float:
        return math.nan if cell is None or cell == "" else float(cell)
    return None if cell is None else (cell if isinstance(cell, str) else json.dumps(cell)).encode()


def _piped(command: Sequence[str], program: Program, resources: ExitStack) -> Scorer:
    """Start a driver, which answers each line of rows with a line of rows. See its source."""
    pipe = subprocess.PIPE
    driver = resources.enter_context(
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True)
    )
    names = [[part.name for part in parts] for parts in (program.used_inputs, program.outputs)]

    def score(rows: Sequence[Row]) -> Iterable[Row]:
        assert driver.stdin
        assert driver.stdout
        lines = (" ".join(map(_encoded, row)) for row in (*names, *rows))
        print(*lines, sep=";", file=driver.stdin, flush=True)
        status, _, answer = driver.stdout.readline().rstrip("\n").partition(" ")
        if status != "rows":
            raise RuntimeError(_decoded(answer) if status == "error" else f"{status} {answer}")
        return ([*map(_decoded, row.split())] for row in answer.split(";"))

    return score


def _encoded(cell: Label | None) -> str:
    if isinstance(cell, str):
        return "s" + cell.encode().hex()
    if cell is None or isinstance(cell, bool):
        return json.dumps(cell)
    return "d" + json.dumps(float(cell))


def _decoded(cell: str) -> Label:
    if cell[0] == "s":
        return bytes.fromhex(cell[1:]).decode()
    return float(cell[1:]) if cell[0] == "d" else json.loads(cell)


def _as_column(cells: Row) -> Array:
    return np.array(cells, dtype=np.float64 if set(map(type, cells)) == {float} else object)


def _name_in(path: Path) -> str:
    from scorewright.backends.source import read_provenance

    return read_provenance(path.read_bytes()).options["name"]


def _build(*command: object) -> None:
    built = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if built.returncode:
        raise InputError(f"{command[0]} failed: {built.stderr}")


@cache
def _version(tool: str) -> str:
    flag = "--version" if tool in ("node", "javac") else "-dumpversion"
    printed = subprocess.run([tool, flag], capture_output=True, text=True, check=False).stdout
    return printed.strip().removeprefix(tool).lstrip(" v")


SOURCE_ENGINES = (
    Python(),
    Node("Node", ".mjs"),
    Node("Node, CommonJS", ".js"),
    Java(),
    C("gcc", "-O2"),
    C("clang", "-O2"),
)
