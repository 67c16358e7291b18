"""The model file: versioned JSON with a program, and a description that is not read here."""

import hashlib
from typing import Literal, NamedTuple

import msgspec

from scorewright_runtime.errors import ModelError
from scorewright_runtime.ir.links import Logistic, Softmax
from scorewright_runtime.ir.nodes import MAX_MODEL_BYTES, AnyNode, Record
from scorewright_runtime.ir.program import (
    Classification,
    Input,
    Label,
    LabelOutput,
    Program,
    SequencePosition,
    Target,
    ValueOutput,
)

FORMAT_VERSION = 2


class _Header(msgspec.Struct, frozen=True):
    format: Literal["scorewright-model"]
    version: int


class ModelFile(_Header, frozen=True, forbid_unknown_fields=True):
    """A scorewright model file."""

    program: Program
    description: msgspec.Raw


class Contents(NamedTuple):
    """What a file holds. Exports and verifications of version 1 named the whole file's hash."""

    program: Program
    description: bytes
    version_1_sha256: str = ""


def encode(program: Program, description: bytes) -> bytes:
    """The file of the current version. `description` is JSON."""
    contents = ModelFile("scorewright-model", FORMAT_VERSION, program, msgspec.Raw(description))
    encoded = msgspec.json.format(msgspec.json.encode(contents), indent=1) + b"\n"
    check_size(len(encoded), "the model")
    return encoded


def decode(encoded: bytes, source: str) -> Contents:
    """Read and check a file of any released version. Errors call it `source`."""
    try:
        version = msgspec.json.decode(encoded, type=_Header).version
        if version == FORMAT_VERSION:
            contents = msgspec.json.decode(encoded, type=ModelFile)
            return Contents(contents.program, bytes(contents.description))
        if version == 1:
            return _from_version_1(encoded)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, ModelError) as error:
        raise ModelError(f"{source} is not a valid model file: {error}") from None
    raise ModelError(
        f"{source} has format version {version}, but this release reads up to {FORMAT_VERSION}"
    )


def check_size(size: int, source: str) -> None:
    if size > MAX_MODEL_BYTES:
        raise ModelError(f"{source} is over the limit of {MAX_MODEL_BYTES >> 20} MiB for a model")


class _Link1(Record, frozen=True):
    scores: tuple[str, ...]
    positive: int = 1


class _Target1(Record, frozen=True):
    name: str
    classes: tuple[Label, ...]
    decision: str
    link: _Link1


class _Extra1(Record, frozen=True):
    name: str
    node: str
    labels: tuple[Label, ...] = ()


class _Program1(Record, frozen=True):
    inputs: tuple[Input, ...]
    nodes: tuple[AnyNode, ...]
    targets: tuple[_Target1, ...]
    extras: tuple[_Extra1, ...] = ()
    sequence: bool = False


class _File1(_Header, frozen=True, forbid_unknown_fields=True):
    program: _Program1
    description: msgspec.Raw


def _from_version_1(encoded: bytes) -> Contents:
    """Version 1 left the kind of a link, the kind of a target and the usual outputs unsaid."""
    file = msgspec.json.decode(encoded, type=_File1)

    def target(old: _Target1) -> Target:
        if len(old.link.scores) != 1:
            return Classification(old.name, old.classes, old.decision, Softmax(old.link.scores))
        kind = SequencePosition if file.program.sequence else Classification
        link = Logistic(old.link.scores[0], old.link.positive)
        return kind(old.name, old.classes, old.decision, link)

    further = (
        LabelOutput(old.name, old.node, old.labels)
        if old.labels
        else ValueOutput(old.name, old.node)
        for old in file.program.extras
    )
    program = Program.of(
        file.program.inputs, file.program.nodes, map(target, file.program.targets), further
    )
    digest = hashlib.sha256(msgspec.json.format(encoded, indent=1) + b"\n").hexdigest()
    return Contents(program, bytes(file.description), digest)
