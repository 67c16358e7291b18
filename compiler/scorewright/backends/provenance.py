"""What every exported file says of its origin, from which the same bytes can be made again."""

import json
from importlib import metadata
from typing import Any

import msgspec

from scorewright_runtime import Model

VERSION = metadata.version("scorewright")


class Provenance(msgspec.Struct, frozen=True):
    """The model's hash, the version that exported it, and the options. Old files lack some."""

    model_sha256: str = ""
    version: str = ""
    options: dict[str, Any] = {}

    @classmethod
    def of(cls, model: Model, **options: Any) -> "Provenance":
        return cls(model.sha256, VERSION, options)

    @property
    def options_json(self) -> str:
        return json.dumps(self.options)

    @classmethod
    def from_texts(cls, model_sha256: str, version: str, options_json: str) -> "Provenance":
        return cls(model_sha256, version, msgspec.json.decode(options_json or "{}", type=dict))
