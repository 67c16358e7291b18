"""Turns a model that another library fitted into a program. No such library is imported for it."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scorewright.importers import lightgbm, xgboost
from scorewright.importers.assembly import assemble
from scorewright.importers.ebm import Ebm
from scorewright.importers.features import Feature
from scorewright.importers.optbinning import OptBinning
from scorewright.importers.oracle import Oracle
from scorewright.importers.own import behind
from scorewright.importers.pipelines import columns_of, steps_of, transformed
from scorewright.importers.sklearn import ScikitLearn
from scorewright.importers.terms import Importer, Naming, Predictor, library_of, unsupported
from scorewright.ir.description import Conversion, ScorecardFacts
from scorewright.ir.model import Description, Model, model_of
from scorewright_runtime import InputError
from scorewright_runtime.errors import ScorewrightError
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.file import check_size
from scorewright_runtime.ir.nodes import MAX_COLUMNS

__all__ = ["Converted", "Naming", "converted", "oracle_for"]

_IMPORTERS: dict[str, Callable[[Any], Importer]] = {
    "interpret": Ebm,
    "lightgbm": lightgbm.LightGBM.of,
    "optbinning": OptBinning,
    "sklearn": ScikitLearn,
    "xgboost": xgboost.XGBoost.of,
}
_AS_IT_IS = Naming()
# What reading a damaged file can raise.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


class Converted(NamedTuple):
    """A model, and the source to check it against. A model of scorewright's own has none."""

    model: Model
    oracle: Oracle | None


def converted(source: Any, data: Any = None, naming: Naming = _AS_IT_IS) -> Converted:
    """Convert an estimator or a model file. A scorewright model or estimator is left as it is."""
    frame = None if data is None else Frame(data)
    if isinstance(source, str | os.PathLike):
        return _from_file(Path(source), frame, naming)
    if library_of(source) not in _IMPORTERS:
        is_own = hasattr(source, "model_") or library_of(source) == "scorewright"
        if hasattr(source, "predict") and not is_own:
            raise unsupported(f"a {type(source).__name__} of {library_of(source)}")
        return Converted(model_of(source), None)
    _require_fitted(source)
    *transforms, last = steps_of(source)
    if hasattr(last, "model_"):
        if naming.classes is not None or naming.positive is not None:
            raise InputError("a scorewright estimator keeps its own classes")
        return _ending_in_own(source, transforms, model_of(last), frame)
    if (library := library_of(last)) not in _IMPORTERS:
        raise unsupported(f"a pipeline that ends in a {type(last).__name__}")
    return _converted(_IMPORTERS[library](last), library, frame, naming, source)


def oracle_for(model: Model, source: Any, data: Any = None) -> Oracle:
    """The source that a model is said to be converted from."""
    again, oracle = converted(source, data)
    if oracle is None or model.description.conversion is None:
        raise InputError("only a converted model can be compared with a source")
    if again.program.inputs != model.program.inputs:
        raise InputError("the source has other columns than the model, or needs data to name them")
    return oracle


def _require_fitted(source: Any) -> None:
    last = source[-1] if hasattr(source, "steps") else source
    if not hasattr(last, "fit"):
        return
    is_fitted = any(name.endswith("_") and value is not None for name, value in vars(last).items())
    if not getattr(last, "__sklearn_is_fitted__", lambda: is_fitted)():
        raise InputError(f"the {type(last).__name__} is not fitted")


def _from_file(path: Path, data: Frame | None, naming: Naming) -> Converted:
    check_size(path.stat().st_size, str(path))
    contents = path.read_bytes()
    kind: type[lightgbm.LightGBM | xgboost.XGBoost]
    if lightgbm.is_model_file(contents):
        kind = lightgbm.LightGBM
    elif xgboost.is_model_file(contents):
        kind = xgboost.XGBoost
    else:
        advice = "save it with save_model as .txt or .json, or call scorewright.convert in Python"
        raise unsupported(f"{path}, which is neither LightGBM's text nor XGBoost's JSON", advice)
    try:
        return _converted(kind(contents.decode()), kind.__name__.lower(), data, naming)
    except ScorewrightError as error:
        raise InputError(f"{path}: {error}") from None
    except _MALFORMED as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise InputError(f"{path} is not a valid {kind.__name__} model: {reason}") from None


def _converted(
    importer: Importer, library: str, data: Frame | None, naming: Naming, whole: Any = None
) -> Converted:
    """`whole` is the importer's estimator, or a pipeline that ends in it."""
    transforms = steps_of(whole)[:-1]
    columns = columns_of(transforms[0]) if transforms else importer.columns(data)
    names = _names(columns, data)
    with np.errstate(all="ignore"):
        source = importer.read(transformed(transforms, map(Feature, names)), data)
        program, conversion = assemble(source, names, naming.outcome(source.classes))
    predictor = Predictor(whole) if transforms else importer
    oracle = Oracle(predictor, library, program.inputs, source.features, isinstance(columns, list))
    cautions = oracle.cautions(program.used_inputs)
    card = ScorecardFacts(None, 1.0, 1.0, "best") if source.points and source.classes else None
    description = Description(
        method=source.name, conversion=conversion, scorecard=card, warnings=cautions
    )
    return Converted(Model(program, description), oracle)


def _ending_in_own(
    pipeline: Any, transforms: Sequence[Any], inner: Model, data: Frame | None
) -> Converted:
    if not transforms:
        return Converted(inner, None)
    names = _names(columns := columns_of(transforms[0]), data)
    program, features = behind(inner.program, transformed(transforms, map(Feature, names)), names)
    oracle = Oracle(
        Predictor(pipeline), "sklearn", program.inputs, features, isinstance(columns, list)
    )
    # The inner model's counts are of other bins.
    description = Description(
        method=inner.description.method,
        scorecard=inner.description.scorecard,
        conversion=Conversion("scikit-learn's Pipeline", 0.0, 0.0),
        warnings=oracle.cautions(program.used_inputs),
    )
    return Converted(Model(program, description), oracle)


def _names(columns: list[str] | int, data: Frame | None) -> list[str]:
    """A source without names takes those of the data, if that has just its columns."""
    if not isinstance(columns, int):
        return columns
    if columns > MAX_COLUMNS:
        raise unsupported(f"a model of over {MAX_COLUMNS:,} columns")
    return data.names if data and len(data.names) == columns else [f"x{n}" for n in range(columns)]
