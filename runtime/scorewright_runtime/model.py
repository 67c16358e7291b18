"""A model that scores rows, and loading it from its file."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec

from scorewright_runtime.arrays import Array
from scorewright_runtime.files import write_whole
from scorewright_runtime.ir import file
from scorewright_runtime.ir.program import Label, Program

if TYPE_CHECKING:
    from scorewright_runtime.kernel.evaluator import Scorer


@dataclass(frozen=True)
class UnreadDescription:
    """A file's description, kept as JSON. Each attribute is parsed only if it is asked for."""

    json: bytes = b"{}"

    @property
    def left_out(self) -> dict[str, str]:
        """Why each unused column was left out."""
        return msgspec.json.decode(self.json).get("left_out", {})

    @property
    def warnings(self) -> tuple[str, ...]:
        """What the fit warned of."""
        return tuple(msgspec.json.decode(self.json).get("warnings", ()))

    def to_json(self) -> bytes:
        return self.json


@dataclass(frozen=True, repr=False)
class Model:
    """A trained model. It never changes, so threads may share it.

    Attributes
    ----------
    program : Program
        All that decides a result.
    description
        Facts for people, which no result depends on.
    """

    program: Program
    description: Any = UnreadDescription()
    version_1_sha256: str = field(default="", compare=False)

    def score(self, table: object, *, threads: int | None = None) -> dict[str, Array]:
        """Score a table, and return a NumPy array for each output.

        Parameters
        ----------
        table
            A pandas, polars or Arrow table, a dict of columns or a list of dicts, matched by
            name; or a matrix of every training column, in order.
        threads : int, optional
            All cores by default. The results do not depend on it.
        """
        return self.scorer.score(table, threads)

    def score_row(self, row: Mapping[str, Any]) -> dict[str, Label]:
        """Score one row, given by column name, and return its outputs by name."""
        return self.scorer.score_row(row)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model's file, whole or not at all."""
        write_whole(path, self.to_json())

    def to_json(self) -> bytes:
        """The contents of the model's file."""
        return file.encode(self.program, self.description.to_json())

    @classmethod
    def from_json(cls, encoded: bytes, source: str = "the text") -> Self:
        """Check and read the contents of a model file. Errors call it `source`."""
        program, description, version_1_sha256 = file.decode(encoded, source)
        return cls(program, UnreadDescription(description), version_1_sha256)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Check and read a model file, but leave the kernels to be loaded on first use."""
        file.check_size(Path(path).stat().st_size, os.fspath(path))
        return cls.from_json(Path(path).read_bytes(), os.fspath(path))

    @cached_property
    def sha256(self) -> str:
        """The hash of the program, by which exports, verifications and reports name the model."""
        return hashlib.sha256(msgspec.json.encode(self.program)).hexdigest()

    def is_named_by(self, sha256: str) -> bool:
        """Whether a hash is this model's, or that of the version-1 file that it was read from."""
        return bool(sha256) and sha256 in (self.sha256, self.version_1_sha256)

    def prepare(self) -> Self:
        """Load or compile the kernels now, so that the first row is as quick as any other."""
        self.scorer.prepare()
        return self

    @cached_property
    def scorer(self) -> "Scorer":
        # Reading or exporting a model should not pay for importing numba.
        from scorewright_runtime.kernel.evaluator import Scorer

        return Scorer(self.program)

    def __repr__(self) -> str:
        columns, outputs = self.program.used_inputs, self.program.outputs
        return f"<Model {self.sha256[:12]}: {len(columns)} columns, {len(outputs)} outputs>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "scorer"}


def load(path: str | os.PathLike[str]) -> Model:
    """Read and check a model file, and make it ready to score. No code in the file is run."""
    return Model.read(path).prepare()
