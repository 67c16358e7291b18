"""What a verification found. The same files and engines give the same JSON."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, TypeAlias

import msgspec
import pyarrow as pa
from msgspec import Struct

from scorewright.verifier.cases.coverage import Coverage

Status: TypeAlias = Literal["agreed", "differed", "failed", "not run"]
Origin: TypeAlias = Literal["edge", "data"]  # a test case, or a row of the user's

MAX_DIFFERENCES_SHOWN = 5


def row_name(origin: Origin, row: int) -> str:
    return f"{'test case' if origin == 'edge' else 'data row'} {row}"


def spelt_row(table: pa.Table, row: int) -> dict[str, str]:
    """A test case as the `inputs` of a `Difference`."""
    return {name: repr(table[name][row].as_py()) for name in table.column_names}


class Difference(Struct, frozen=True):
    """An output whose bits differ. `row` counts from 0 among the test cases or the user's data.

    Values are spelt as Python spells them, since JSON has no NaN. `inputs` is filled for a
    test case only: the user's rows are never copied.
    """

    source: Origin
    row: int
    output: str
    expected: str
    got: str
    alone: bool
    inputs: dict[str, str]

    def __str__(self) -> str:
        row = row_name(self.source, self.row) + (", scored alone" if self.alone else "")
        return f"{row}, output {self.output!r}: expected {self.expected}, got {self.got}"


class EngineResult(Struct, frozen=True):
    """One file in one engine. `reason` says why it failed, or why it was not run and the cure."""

    engine: str
    status: Status
    reason: str = ""
    version: str = ""
    edge_rows: int = 0  # the test cases that were compared
    data_rows: int = 0
    rows_differed: int = 0
    differences: tuple[Difference, ...] = ()
    outputs_left_out: tuple[str, ...] = ()  # those that the format's version cannot hold
    needs: tuple[str, ...] = ()  # what had to be done to the user's table for this engine
    likely_cause: str = ""  # of the differences
    budget: int | None = None  # in rows times bytes of the file, where it left some rows out

    @property
    def title(self) -> str:
        return f"{self.engine} {self.version}".strip()

    @property
    def rows_compared(self) -> int:
        return self.edge_rows + self.data_rows

    def remarks(self, cases: int) -> Iterator[str]:
        """What a reader must know beside the counts. `cases` is the number of all test cases."""
        if self.reason:
            yield f"{self.status}: {self.reason}"
        yield from map(str, self.differences)
        if self.likely_cause:
            yield f"likely cause: {self.likely_cause}"
        if self.outputs_left_out:
            yield f"cannot hold {', '.join(self.outputs_left_out)}"
        yield from self.needs
        if self.budget is not None:
            yield (
                f"as the file is large, {self.edge_rows:,} of the {cases:,} test cases and "
                f"{self.data_rows:,} of your rows were compared; `verify` compares all"
            )


class FileResult(Struct, frozen=True):
    """One file, by its name and its contents' hash, in each engine for its format.

    `written_by` is the version that it names. `fault` says why it is not the model's export.
    """

    file: str
    sha256: str
    coverage: Coverage
    engines: tuple[EngineResult, ...]
    written_by: str = ""
    compared: Literal["bytes and behaviour", "behaviour", "results"] = "behaviour"
    fault: str = ""

    @property
    def remarks(self) -> Iterator[str]:
        """What a reader must know beside the engines' counts, a sentence at a time."""
        if self.fault:
            yield f"{self.file} {self.fault}."
        elif self.compared == "behaviour" and any(r.status != "not run" for r in self.engines):
            writer = f"version {self.written_by}" if self.written_by else "another version"
            yield f"{self.file} was written by {writer}, so only its behaviour was compared."
        engines_of: defaultdict[str, list[str]] = defaultdict(list)
        for run in self.engines:
            for text in run.remarks(self.coverage.rows):
                engines_of[text].append(run.engine)
        for text, engines in engines_of.items():
            where = "" if 1 < len(engines) == len(self.engines) else f" in {' and '.join(engines)}"
            yield f"{self.file}{where}: {text}"


class SourceResult(Struct, frozen=True):
    """A converted model beside the library that fitted it.

    A row differs if a probability or amount is further from the library's than `bound`, or if it
    gets another class without being that close to a tie. `reason` names the first such rows.
    """

    source: str
    status: Status
    bound: float
    relative: bool = False
    reason: str = ""
    version: str = ""
    edge_rows: int = 0
    data_rows: int = 0
    rows_differed: int = 0
    rows_refused: int = 0  # of the user's, by the library
    largest_difference: float = 0.0

    def __str__(self) -> str:
        title = f"{self.source} {self.version}".strip()
        if self.status in ("failed", "not run"):
            return f"The model was not compared with {title}: {self.reason}."
        differed = f"{self.rows_differed:,} differed, first {self.reason}" * bool(self.reason)
        refused = f" It refuses {self.rows_refused:,} more rows." * bool(self.rows_refused)
        return (
            f"{title} itself scored {self.edge_rows + self.data_rows:,} rows, and "
            f"{differed or 'all agreed'}. The largest {'relative ' * self.relative}difference is "
            f"{self.largest_difference:.2g}, and the bound is {self.bound:.2g}.{refused}"
        )


class Verification(Struct, frozen=True):
    """Every file in every engine, compared with the model.

    Attributes
    ----------
    model_sha256 : str
        The model's hash.
    files : tuple of FileResult
        For each file, what each engine made of it.
    version : str
        The version of scorewright that verified them.
    source : SourceResult or None
        For a converted model, what the library that fitted it made of the same rows.
    """

    model_sha256: str
    files: tuple[FileResult, ...]
    version: str = ""
    source: SourceResult | None = None

    @property
    def disagreed(self) -> bool:
        """Whether a file is not the model's export, or an engine or the source disagreed."""
        statuses = {engine.status for file in self.files for engine in file.engines}
        statuses |= {self.source.status} if self.source else set()
        return bool(statuses & {"differed", "failed"}) or any(file.fault for file in self.files)

    @property
    def files_not_run(self) -> tuple[str, ...]:
        """The files for which no engine is installed. Nothing is known about them."""
        return tuple(
            file.file
            for file in self.files
            if all(engine.status == "not run" for engine in file.engines)
        )

    @property
    def passed(self) -> bool:
        """Whether every file was run, and every engine that ran agreed."""
        return not (self.disagreed or self.files_not_run)

    def to_json(self) -> bytes:
        contents = {"passed": self.passed, **msgspec.to_builtins(self)}
        return msgspec.json.format(msgspec.json.encode(contents), indent=1) + b"\n"
