"""The PMML engines, JPMML-Evaluator and pypmml.

Both run in one JVM inside this process. So no socket is opened, and nothing outlives the process.
"""

import os
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib import metadata, util
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from lxml import etree

from scorewright.backends.pmml import read_provenance
from scorewright.backends.pmml.document import dropped_outputs
from scorewright.backends.pmml.markup import label_type
from scorewright.verifier.engines.base import Engine, Runner
from scorewright_runtime.arrays import Array
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.program import LabelOutput, Output, Program

_Scorer: TypeAlias = Callable[[pa.Table], Mapping[str, Sequence[Any]]]

_PACKAGES = ("jpmml_evaluator", "pypmml")
_MIN_JAVA = 11
_JVM_OPTIONS = (
    "-XX:-UsePerfData",  # or the JVM keeps a file in the temporary folder
    "-XX:+UseSerialGC",  # rows are scored on one thread
    "-Xlog:disable",
    "-Xrs",  # leaves Ctrl-C and SIGTERM to Python; JPype's own handlers can crash it
)
# An engine's first model costs it most of a second, in loading classes. That needs no GIL.
_REHEARSALS = ThreadPoolExecutor(1)
_SMALL_MODEL = b"""<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><Header/>
<DataDictionary><DataField name="x" optype="continuous" dataType="double"/></DataDictionary>
<RegressionModel functionName="regression"><MiningSchema><MiningField name="x"/></MiningSchema>
<Output><OutputField name="y" optype="continuous" dataType="double" feature="transformedValue">
<Apply function="+"><FieldRef field="x"/><Constant>1</Constant></Apply></OutputField></Output>
<RegressionTable intercept="0"/></RegressionModel></PMML>"""


@dataclass(frozen=True)
class JavaEngine(Engine):
    """An engine whose jars come in a Python `package`."""

    name: str
    package: str
    open_scorer: Callable[[bytes], _Scorer]
    lenient: bool = False
    suffix = ".pmml"
    slow = True

    def why_unavailable(self) -> str | None:
        if not (util.find_spec(self.package) and util.find_spec("jpype")):
            return f"{self.package} is not installed: pip install {self.package} jpype1"
        if (found := _java_version()) is None or found < _MIN_JAVA:
            return (
                f"Java {'was not found' if found is None else f'{found} is too old'}: "
                f"install version {_MIN_JAVA} or later "
                "(on Debian or Ubuntu, apt install default-jre-headless), or set JAVA_HOME"
            )
        return None

    def warm_up(self) -> None:
        if self.why_unavailable() is None:
            # A build scores too few rows to repay the optimising compiler.
            _start_jvm("-XX:TieredStopAtLevel=1")
            _REHEARSALS.submit(lambda: self.open_scorer(_SMALL_MODEL)(pa.table({"x": [0.0]})))

    def version(self) -> str:
        return metadata.version(self.package)

    def load(self, path: Path, program: Program) -> Runner:
        omitted = omitted_outputs(path, program)
        outputs = [output for output in program.outputs if output.name not in omitted]
        _REHEARSALS.submit(int).result()  # so that two threads never use JPype at once
        _start_jvm()
        score = self.open_scorer(path.read_bytes())

        def run(rows: pa.Table) -> dict[str, Array]:
            columns = score(rows)
            if absent := [output.name for output in outputs if output.name not in columns]:
                raise InputError(f"the file has no output {absent[0]!r}")
            return {output.name: _as_array(columns[output.name], output) for output in outputs}

        return run


def omitted_outputs(path: Path, program: Program) -> tuple[str, ...]:
    """The outputs that a PMML file's version or form cannot hold. It must give the others."""
    with path.open("rb") as file:
        _, root = next(etree.iterparse(file, events=("start",), resolve_entities=False))
    if root.getroottree().docinfo.doctype:  # it could make an engine fetch other files
        raise InputError(f"{path} has a DOCTYPE, which PMML does not use")
    form = read_provenance(path.read_bytes()).options.get("form", "auto")
    return dropped_outputs(program, root.get("version"), form)


def _as_array(cells: Sequence[Any], output: Output) -> Array:
    """A column in the type that the engine gave it. With a null, it is one of objects."""
    if isinstance(output, LabelOutput) and label_type(output.labels) == "string":
        # Integers that are too wide for PMML travel as digits.
        label_of = {str(label): label for label in output.labels}
        # A reason code's place that nothing fills is null in JPMML.
        is_reason = output.role.startswith("reason_")
        cells = ["" if c is None and is_reason else label_of.get(c, c) for c in cells]
    return np.array(cells, dtype=object if any(isinstance(cell, str) for cell in cells) else None)


def _java_version() -> int | None:
    """The major version of the Java that JPype would start, or None if there is none."""
    import jpype

    try:
        library = Path(os.fsdecode(jpype.getDefaultJVMPath()))
    except (ValueError, OSError, subprocess.CalledProcessError, jpype.JVMNotSupportedException):
        return None  # on macOS, JPype asks a program that fails without Java
    # Every Java home has a `release` file. Up to 8, a version was written 1.8.
    for release in (folder / "release" for folder in library.parents):
        text = release.read_text(errors="replace") if release.is_file() else ""
        if found := re.search(r'^JAVA_VERSION="(?:1\.)?(\d+)', text, re.MULTILINE):
            return int(found[1])
    return 8 if "jre" in library.parts else _MIN_JAVA  # that folder went with Java 9


@cache
def _start_jvm(*options: str) -> None:
    import jpype

    for package in _PACKAGES:
        if (spec := util.find_spec(package)) and spec.origin:
            for jar in sorted(Path(spec.origin).parent.glob("*/*.jar")):
                jpype.addClassPath(jar)
    if not jpype.isJVMStarted():
        jpype.startJVM(*_JVM_OPTIONS, *options)


def _open_jpmml(contents: bytes) -> _Scorer:
    from jpmml_evaluator import PythonEvaluatorUtil, make_evaluator

    # Without `lax`, a model may have at most 1,000 columns.
    evaluator = make_evaluator(contents, backend="jpype", lax=True)

    def score(rows: pa.Table) -> dict[str, list[Any]]:
        # No field has an empty name, and that column keeps the count of rows if it is alone.
        columns = {**rows.to_pydict(), "": [None] * rows.num_rows}
        # The wrapper's own `evaluateAll` would hide NaNs from the engine, and nulls from us.
        results = PythonEvaluatorUtil.evaluateAll(
            evaluator.backend,
            evaluator.javaEvaluator,
            {"columns": list(columns), "data": list(columns.values())},
            dropColumns=None,
            parallelism=1,
        )
        for row, error in enumerate(results["errors"] or ()):
            if error:
                raise RuntimeError(f"row {row}: {error}")
        return dict(zip(results["columns"], results["data"], strict=True))

    return score


def _open_pypmml(contents: bytes) -> _Scorer:
    # pypmml is a thin wrapper around this class. It would start a gateway that listens on a port,
    # and it rounds the numbers of a data frame.
    import jpype

    model = jpype.JClass("org.pmml4s.model.Model").fromBytes(contents)
    inputs, outputs = list(map(str, model.inputNames())), list(map(str, model.outputNames()))
    java, objects = jpype.java.lang, jpype.JObject[:]
    plain = {java.Double: float, java.Long: int, java.Boolean: bool, java.String: str}

    def score(rows: pa.Table) -> dict[str, list[Any]]:
        columns: dict[str, list[Any]] = {name: [] for name in outputs}
        for row in rows.to_pylist():
            results = model.predict(objects([row.get(name) for name in inputs]))
            for column, cell in zip(columns.values(), results, strict=True):
                column.append(None if cell is None else plain[type(cell)](cell))
        return columns

    return score


JPMML = JavaEngine("JPMML-Evaluator", "jpmml_evaluator", _open_jpmml)
PYPMML = JavaEngine("pypmml", "pypmml", _open_pypmml, lenient=True)
