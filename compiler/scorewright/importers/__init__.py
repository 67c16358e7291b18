"""Turns a model that another library fitted into a program. No such library is imported."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from scorewright.importers import lightgbm, xgboost
from scorewright.importers.assembly import assemble
from scorewright.importers.features import Feature
from scorewright.importers.terms import SourceModel, unsupported
from scorewright.ir.model import Description, Model
from scorewright_runtime import InputError
from scorewright_runtime.errors import ScorewrightError
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.file import check_size
from scorewright_runtime.ir.nodes import MAX_COLUMNS


class Importer(Protocol):
    """One fitted model. `data` is any of its rows, for what its library does not store."""

    def columns(self, data: Frame | None) -> list[str] | int:
        """The names of its columns, or their number if it knows them by position."""

    def read(self, features: Sequence[Feature], data: Frame | None) -> SourceModel:
        """Its terms, given what it sees in each of its columns."""


def convert(source: Any, data: Any = None, target: str = "target") -> Model:
    frame = None if data is None else Frame(data)
    if not isinstance(source, str | os.PathLike):
        return _converted(_importer_of(source), frame, target)
    path = Path(source)
    check_size(path.stat().st_size, str(path))
    contents = path.read_bytes()
    kind = lightgbm.LightGBM if lightgbm.is_model_file(contents) else xgboost.XGBoost
    if kind is xgboost.XGBoost and not xgboost.is_model_file(contents):
        advice = "save it with save_model, or give the estimator to scorewright.convert in Python"
        raise unsupported(f"{path}, which is neither LightGBM's text nor XGBoost's JSON", advice)
    try:
        with np.errstate(all="ignore"):
            return _converted(kind(contents.decode()), frame, target)
    except ScorewrightError as error:
        raise InputError(f"{path}: {error}") from None
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as e:
        reason = f"it lacks {e}" if isinstance(e, KeyError) else str(e)[:200]
        raise InputError(f"{path} is not a valid {kind.__name__} model: {reason}") from None


def _importer_of(estimator: Any) -> Importer:
    library = type(estimator).__module__.partition(".")[0]
    if library == "lightgbm":
        return lightgbm.LightGBM.of(estimator)
    if library == "xgboost":
        return xgboost.XGBoost.of(estimator)
    raise unsupported(f"a {type(estimator).__name__}")


def _converted(importer: Importer, data: Frame | None, target: str) -> Model:
    names = importer.columns(data)
    if isinstance(names, int):
        if names > MAX_COLUMNS:
            raise unsupported(f"a model of over {MAX_COLUMNS:,} columns")
        is_whole = data is not None and len(data.names) == names
        names = data.names if data and is_whole else [f"x{at}" for at in range(names)]
    model = importer.read(list(map(Feature, names)), data)
    program, conversion = assemble(model, names, target)
    return Model(program, Description(method=model.name, conversion=conversion))
