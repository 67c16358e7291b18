"""The compiler's model: the runtime's, with its description read."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np

import scorewright_runtime
from scorewright.ir.analysis import is_amount
from scorewright.ir.description import ColumnCounts, Counts, Facts, ScorecardFacts
from scorewright.ir.tables import counted_columns, tables_of
from scorewright.table import Table
from scorewright_runtime import InputError, ModelError
from scorewright_runtime.arrays import Floats
from scorewright_runtime.ir.file import ModelFile
from scorewright_runtime.ir.program import Program


class Description(Facts, frozen=True, dict=True):
    """A model's facts, and what follows from them and from the program of the model."""

    @cached_property
    def tables(self) -> tuple[Table, ...]:
        """The tables that explain the model, the main one first."""
        return tables_of(vars(self)["program"], self)

    @cached_property
    def columns(self) -> tuple[ColumnCounts, ...]:
        """The bins that the program scores each column in, with their training counts."""
        return counted_columns(vars(self)["program"], self)

    @cached_property
    def column_baselines(self) -> tuple[ColumnCounts, ...]:
        """Those bins with the counts from which drift is measured.

        They are the last calibration's rows, or else the training rows at their true base rate.
        """
        renewed = {own.keys: own.cells for own in self.calibration_counts}

        def baseline(column: ColumnCounts) -> ColumnCounts:
            cells = renewed.get((column.bins.name,))
            if cells is None or len(cells) != column.bins.size:
                cells = np.array(column.counts) * self.class_weighting(len(column.counts[0]))
            return msgspec.structs.replace(column, counts=tuple(map(tuple, cells.tolist())))

        return tuple(map(baseline, self.columns))

    def class_weighting(self, classes: int) -> Floats:
        """For each class, what one of its training rows weighs in the population."""
        return np.resize(self.class_factors or 1.0, classes)

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)


@dataclass(frozen=True, repr=False)
class Model(scorewright_runtime.Model):
    """A trained model, which scores, saves and is exported.

    Attributes
    ----------
    description : Description
        How it was made, its counts, and its tables.
    """

    description: Description = field(default_factory=Description)

    def __post_init__(self) -> None:
        # Each model has a copy that knows its program, so a changed program changes the tables.
        description = msgspec.structs.replace(self.description)
        vars(description)["program"] = self.program
        vars(self)["description"] = description

    @property
    def is_amount(self) -> bool:
        """Whether it predicts an amount, and not classes."""
        return is_amount(self.program)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def upgraded(self) -> "Model":
        """The model with a version-1 file's printed tables replaced by facts, fit to be changed."""
        old = self.description
        if not (old.version_1_tables or old.version_1_columns):
            return self
        settings, counts = old.settings, [np.array(column.counts) for column in old.columns]
        card = None
        if "pdo" in settings:
            scale = {name: settings.get(name) for name in ("points", "odds", "pdo", "baseline")}
            card = msgspec.convert(scale, ScorecardFacts)
        description = msgspec.structs.replace(
            old,
            counts=tuple(map(Counts.of, ((c.bins.name,) for c in old.columns), counts)),
            column_settings={c.bins.column: c.settings for c in old.columns if c.settings},
            class_weights=tuple(counts[0].sum(axis=0).tolist()) if counts else (),
            scorecard=card,
            version_1_columns=(),
            version_1_tables=(),
        )
        return Model(self.program, description)

    @classmethod
    def from_json(cls, encoded: bytes, source: str = "the text") -> Self:
        return cls.described(scorewright_runtime.Model.from_json(encoded, source), source)

    @classmethod
    def described(cls, model: scorewright_runtime.Model, source: str = "the model") -> Self:
        """A model that the runtime has loaded, with its description read and checked."""
        try:
            description = msgspec.json.decode(model.description.to_json(), type=Description)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ModelError(f"{source} is not a valid model file: {error}") from None
        return cls(model.program, description, model.version_1_sha256)


def load(path: str | os.PathLike[str]) -> Model:
    """Read and check a model file, and make it ready to score. No code in the file is run."""
    return Model.read(path).prepare()


def model_of(source: Any) -> Model:
    """The model of a fitted estimator, or the model itself."""
    model = getattr(source, "model_", source)
    if not isinstance(model, scorewright_runtime.Model):
        raise InputError(
            f"expected a fitted scorewright estimator or a model, not {type(source).__name__}"
        )
    return model if isinstance(model, Model) else Model.described(model)


def file_schema() -> dict[str, Any]:
    """The JSON Schema of a model file."""
    (program, description), parts = msgspec.json.schema_components([Program, Description])
    whole = msgspec.json.schema(ModelFile)["$defs"]["ModelFile"]
    whole["properties"] |= {"program": program, "description": description}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **whole, "$defs": parts}
