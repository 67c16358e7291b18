"""A model and its file: a program, with a description beside it, as versioned JSON."""

import hashlib
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from scorewright_runtime.arrays import Array
from scorewright_runtime.description import Description
from scorewright_runtime.errors import ModelError
from scorewright_runtime.files import write_whole
from scorewright_runtime.limits import MAX_MODEL_BYTES
from scorewright_runtime.nodes import Record
from scorewright_runtime.program import Label, Program

if TYPE_CHECKING:
    from scorewright_runtime.scorer import Scorer

FORMAT_VERSION = 2


class Model(Record, frozen=True, dict=True):
    """A trained model. It never changes, so threads may share it."""

    program: Program
    description: Description = msgspec.field(default_factory=Description)
    version_1_sha256: str = ""

    def score(self, table: object, *, threads: int | None = None) -> dict[str, Array]:
        """Score a table, and return a column for each output.

        A pandas, polars or Arrow table, or a dict of columns, is matched by name; a NumPy
        matrix needs every training column, in order.
        """
        return self.scorer.score(table, threads)

    def score_row(self, row: Mapping[str, Any]) -> dict[str, Label]:
        """Score one row, given by column name, and return its outputs by name."""
        return self.scorer.score_row(row)

    def to_json(self) -> bytes:
        """The contents of the model's file."""
        contents = ModelFile("scorewright-model", FORMAT_VERSION, self.program, self.description)
        encoded = msgspec.json.format(msgspec.json.encode(contents), indent=1) + b"\n"
        _check_size(len(encoded), "the model")
        return encoded

    @cached_property
    def sha256(self) -> str:
        """The hash of the program, by which exports, verifications and reports name the model."""
        return hashlib.sha256(msgspec.json.encode(self.program)).hexdigest()

    def is_named_by(self, sha256: str) -> bool:
        """Whether a hash is this model's. That of a version-1 file was the hash of all of it."""
        return bool(sha256) and sha256 in (self.sha256, self.version_1_sha256)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_whole(path, self.to_json())

    @cached_property
    def scorer(self) -> "Scorer":
        # Reading or exporting a model should not pay for importing numba.
        from scorewright_runtime.scorer import Scorer

        return Scorer(self.program)


class _Header(msgspec.Struct, frozen=True):
    format: Literal["scorewright-model"]
    version: int


class ModelFile(_Header, frozen=True, forbid_unknown_fields=True):
    """A scorewright model file."""

    program: Program
    description: Description


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model file and check all of it. No code in the file is run."""
    _check_size(Path(path).stat().st_size, os.fspath(path))
    return from_json(Path(path).read_bytes(), os.fspath(path))


def from_json(encoded: bytes, source: str = "the text") -> Model:
    """Read the contents of a model file. Errors call it `source`."""
    try:
        version = msgspec.json.decode(encoded, type=_Header).version
        if version in (1, FORMAT_VERSION):
            contents = msgspec.json.decode(encoded, type=ModelFile)
            whole = msgspec.json.format(encoded, indent=1) + b"\n" if version == 1 else b""
            digest = hashlib.sha256(whole).hexdigest() if whole else ""
            return Model(contents.program, contents.description, digest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ModelError(f"{source} is not a valid model file: {error}") from None
    raise ModelError(
        f"{source} has format version {version}, but this release reads up to {FORMAT_VERSION}"
    )


def file_schema() -> dict[str, Any]:
    """The JSON Schema of a model file."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **msgspec.json.schema(ModelFile),
    }


def _check_size(size: int, source: str) -> None:
    if size > MAX_MODEL_BYTES:
        raise ModelError(f"{source} is over the limit of {MAX_MODEL_BYTES >> 20} MiB for a model")
