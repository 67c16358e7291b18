"""What a verification found. The same files and engines give the same JSON."""

from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

from scorewright.verifier.cases import Coverage

Status: TypeAlias = Literal["agreed", "differed", "failed", "not run"]
Origin: TypeAlias = Literal["edge", "data"]


class Difference(Struct, frozen=True):
    """An output whose bits differ. `row` counts from 0 among the edge rows or the user's data.

    Values are spelt as Python spells them, since JSON has no NaN. `inputs` is filled for an
    edge row only: the user's rows are never copied.
    """

    source: Origin
    row: int
    output: str
    expected: str
    got: str
    alone: bool
    inputs: dict[str, str]

    def __str__(self) -> str:
        row = f"{self.source} row {self.row}" + (", scored alone" if self.alone else "")
        return f"{row}, output {self.output!r}: expected {self.expected}, got {self.got}"


class EngineResult(Struct, frozen=True):
    """One file in one engine. `reason` says why it failed, or why it was not run and the cure."""

    engine: str
    status: Status
    reason: str = ""
    version: str = ""
    edge_rows: int = 0
    data_rows: int = 0
    rows_differed: int = 0
    differences: tuple[Difference, ...] = ()
    outputs_left_out: tuple[str, ...] = ()  # those that the format's version cannot hold

    @property
    def title(self) -> str:
        return f"{self.engine} {self.version}".strip()

    @property
    def rows_compared(self) -> int:
        return self.edge_rows + self.data_rows


class FileResult(Struct, frozen=True):
    """One file, by its name and its contents' hash, in each engine for its format."""

    file: str
    sha256: str
    coverage: Coverage
    engines: tuple[EngineResult, ...]


class Verification(Struct, frozen=True):
    """Every file in every engine, compared with the model whose file has the given hash."""

    model_sha256: str
    files: tuple[FileResult, ...]

    @property
    def disagreed(self) -> bool:
        """Whether any engine gave other bits than the model, or failed on its file."""
        statuses = {engine.status for file in self.files for engine in file.engines}
        return bool(statuses & {"differed", "failed"})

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
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"
