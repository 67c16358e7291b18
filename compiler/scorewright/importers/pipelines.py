"""Folds the transforms of a pipeline into the features that its last step sees."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from scorewright.importers.features import Feature, is_missing
from scorewright.importers.own import codes_of
from scorewright.importers.terms import class_name, unsupported
from scorewright_runtime.arrays import Array, Integers
from scorewright_runtime.cells import is_missing_value

_NOWHERE = -1  # the slot of a category that sets no one-hot column


def steps_of(estimator: Any) -> list[Any]:
    """The steps that do something, with inner pipelines laid flat and searches resolved."""
    if class_name(estimator) in ("GridSearchCV", "RandomizedSearchCV"):
        if not hasattr(estimator, "best_estimator_"):
            raise unsupported(f"a {class_name(estimator)} that has not refitted its best estimator")
        return steps_of(estimator.best_estimator_)
    if class_name(estimator) != "Pipeline":
        return [estimator]
    steps = (step for _, step in estimator.steps if step not in (None, "passthrough"))
    return [inner for step in steps for inner in steps_of(step)]


def columns_of(step: Any) -> list[str] | int:
    """The names of the columns that a step was fitted to, or their number if they had none."""
    names = getattr(step, "feature_names_in_", getattr(step, "variable_names", None))
    if names is not None:
        return list(map(str, names))
    if not hasattr(step, "n_features_in_"):
        raise unsupported(f"a pipeline with a {type(step).__name__}")
    return step.n_features_in_


def transformed(steps: Iterable[Any], features: Iterable[Feature]) -> list[Feature]:
    """What comes out of fitted transformers in a row, the first of which is given `features`."""
    results = list(features)
    for step in steps:
        if (fold := _FOLDS.get(class_name(step))) is None:
            raise unsupported(f"a pipeline with a {type(step).__name__}")
        results = list(fold(step, results))
    return results


def _by_column(transformer: Any, features: Sequence[Feature]) -> Iterator[Feature]:
    if transformer.transformer_weights:
        raise unsupported("a ColumnTransformer with transformer_weights")
    results: list[Feature] = []
    for name, step, _ in transformer.transformers_:
        own = [features[at] for at in transformer._transformer_to_input_indices[name]]
        if own and step != "drop":
            results += own if step == "passthrough" else transformed(steps_of(step), own)
    is_float32 = all(feature.is_float32 for feature in results)
    for feature in results:
        yield replace(feature, is_sparse=transformer.sparse_output_, is_float32=is_float32)


def _function(transformer: Any, features: Sequence[Feature]) -> Sequence[Feature]:
    if transformer.func is not None:
        raise unsupported("a pipeline with a FunctionTransformer")
    return features


def _imputer(imputer: Any, features: Sequence[Feature]) -> Iterator[Feature]:
    if any(feature.is_sparse for feature in features):
        raise unsupported("a SimpleImputer of a sparse matrix")
    if is_missing_value(mark := imputer.missing_values):
        features = [feature.refusing(_is_infinite) for feature in features]
    else:
        features = [feature.refusing(is_missing).replacing(mark, np.nan) for feature in features]
    for feature, fill in zip(features, imputer.statistics_, strict=True):
        if imputer.keep_empty_features or not is_missing_value(fill):
            stored = np.array([fill]).astype(getattr(imputer, "_fill_dtype", object))
            yield feature.filled(stored.item())
    for at in imputer.indicator_.features_ if imputer.add_indicator else ():
        yield features[at].mapped(lambda values: is_missing(values) * 1.0).constant()


def _is_infinite(values: Array) -> Array:
    return (values == np.inf) | (values == -np.inf)


def _scaler(scaler: Any, features: Sequence[Feature]) -> Iterator[Feature]:
    """Each operation is the scaler's own, in its order, so that it rounds alike."""
    name = class_name(scaler)
    centres = getattr(scaler, "center_", scaler.mean_ if getattr(scaler, "with_mean", 0) else None)
    for at, feature in enumerate(features):
        if feature.is_float32:
            raise unsupported(f"a {name} of float32 values")
        feature = feature.refusing(np.isinf)
        scale = 1.0 if scaler.scale_ is None else float(scaler.scale_[at])
        if name == "MinMaxScaler":
            feature = feature.times(scale).minus(-float(scaler.min_[at]))
        elif feature.is_sparse:
            feature = feature.times(1 / scale)
        else:
            feature = feature.minus(0.0 if centres is None else float(centres[at])).over(scale)
        if getattr(scaler, "clip", False):
            feature = feature.clipped(*getattr(scaler, "feature_range", (-1.0, 1.0)))
        yield feature


def _slots(encoder: Any, at: int, apart: int | None = None) -> tuple[Integers, int]:
    """Each category's place among the frequent ones, and the place that the others share."""
    categories = encoder.categories_[at].tolist()
    rare = getattr(encoder, "infrequent_categories_", [None] * (at + 1))[at]
    texts = set(map(repr, [] if rare is None else rare.tolist()))  # as NaN is not itself
    is_rare = np.array([repr(category) in texts for category in categories])
    shared = int(np.count_nonzero(~is_rare[:apart]))
    return np.where(is_rare, shared, np.cumsum(~is_rare) - 1), shared if texts else _NOWHERE


def _encoded(encoder: Any, at: int, feature: Feature, table: Array, unknown: float) -> Feature:
    """Each category's entry in a table. A missing value that is no category is unknown."""
    coded = feature.refusing(_is_infinite).coded(encoder.categories_[at])
    if encoder.handle_unknown == "error":
        coded = coded.refusing(is_missing)
    return _as_stored(coded.looked_up(table, unknown), encoder)


def _as_stored(feature: Feature, encoder: Any) -> Feature:
    is_sparse = getattr(encoder, "sparse_output", getattr(encoder, "encode", "") == "onehot")
    return replace(feature, is_sparse=is_sparse, is_float32=encoder.dtype == np.float32)


def _indicators(slots: Feature, wanted: Iterable[int]) -> Iterator[Feature]:
    for slot in wanted:
        yield slots.mapped(partial(lambda own, values: (values == own) * 1.0, slot))


def _one_hot(encoder: Any, features: Sequence[Feature]) -> Iterator[Feature]:
    for at, feature in enumerate(features):
        slots, shared = _slots(encoder, at)
        unknown = shared if encoder.handle_unknown in ("infrequent_if_exist", "warn") else _NOWHERE
        drop = None if encoder.drop_idx_ is None else encoder.drop_idx_[at]
        kept = (slot for slot in range(slots.max() + 1) if drop is None or slot != slots[drop])
        yield from _indicators(_encoded(encoder, at, feature, slots, unknown), kept)


def _ordinal(encoder: Any, features: Sequence[Feature]) -> Iterator[Feature]:
    for at, feature in enumerate(features):
        has_nan = bool(is_missing(encoder.categories_[at][-1:]))
        table = _slots(encoder, at, -1 if has_nan else None)[0].astype(np.float64)
        if has_nan:
            table[-1] = encoder.encoded_missing_value
        unknown = math.nan if encoder.unknown_value is None else encoder.unknown_value
        yield _encoded(encoder, at, feature, table, unknown)


def _discretizer(discretizer: Any, features: Sequence[Feature]) -> Iterator[Feature]:
    if discretizer.dtype == np.float32:
        raise unsupported("a KBinsDiscretizer with dtype float32")
    for feature, edges in zip(features, discretizer.bin_edges_, strict=True):
        bins = feature.refusing(lambda values: ~np.isfinite(values)).binned(edges[1:-1])
        bins = _as_stored(bins, discretizer)
        is_ordinal = discretizer.encode == "ordinal"
        yield from [bins] if is_ordinal else _indicators(bins, range(len(edges) - 1))


def _woe(encoder: Any, features: Sequence[Feature]) -> Iterator[Feature]:
    for column, feature in zip(encoder.model_.program.inputs, features, strict=True):
        if bins := encoder.bins_.get(column.name):
            yield codes_of(bins, column, feature).looked_up(encoder.woe_[column.name])
        else:
            yield feature.stepping(lambda values: np.zeros(len(values)), (), ())


def binned_by(process: Any, features: Sequence[Feature], **metrics: Any) -> Iterator[Feature]:
    """Each variable that optbinning selected, through its own transform.

    `features` are those of all its variables, and `metrics` are the arguments of `transform`.
    """
    for at in process.get_support(indices=True):
        binning = process.get_binned_variable(name := process.variable_names[at])
        if class_name(binning) not in ("OptimalBinning", "ContinuousOptimalBinning"):
            raise unsupported(f"optbinning's {type(binning).__name__}")
        given = metrics | (process.binning_transform_params or {}).get(name, {})
        given = {key: value for key, value in given.items() if value is not None}
        codes = () if binning.special_codes is None else binning.special_codes
        groups = list(codes.values() if isinstance(codes, dict) else codes)
        is_number = binning.dtype == "numerical"
        groups += [] if is_number else binning.splits
        singled_out = [value for own in groups for value in np.ravel(np.array(own, dtype=object))]
        if not is_number:
            singled_out = _of_one_kind(singled_out)
        yield features[at].stepping(
            partial(binning.transform, **given), binning.splits if is_number else (), singled_out
        )


def _of_one_kind(values: list[Any]) -> list[Any]:
    """A process's special codes are numbers that its columns of text never hold."""
    return [value for value in values if isinstance(value, str)] or values


_FOLDS: dict[str, Callable[[Any, Sequence[Feature]], Iterable[Feature]]] = {
    "ColumnTransformer": _by_column,
    "FunctionTransformer": _function,
    "SimpleImputer": _imputer,
    **dict.fromkeys(("StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler"), _scaler),
    "OneHotEncoder": _one_hot,
    "OrdinalEncoder": _ordinal,
    "KBinsDiscretizer": _discretizer,
    "WoeEncoder": _woe,
    "BinningProcess": binned_by,
}
