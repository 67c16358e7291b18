"""Cuts each raw column into bins in which the source does one thing, and asks it what."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from scorewright.importers.features import Feature
from scorewright.importers.terms import unsupported
from scorewright.ir.builder import ProgramBuilder
from scorewright_runtime.arrays import Array
from scorewright_runtime.ir.nodes import MAX_CODES, Bins, Cut, Match
from scorewright_runtime.ir.program import Input

UNSEEN_TEXT = "\x01"  # no category can hold this character
_MAX_EDGES = MAX_CODES - 2


def inputs_of(names: Sequence[str], features: Iterable[Feature]) -> list[Input]:
    """A column is of strings if some feature lists a text among its categories."""
    listed = ((f.column, category) for f in features for category in f.categories)
    strings = {column for column, category in listed if isinstance(category, str)}
    return [Input(name, "string" if name in strings else "number") for name in names]


class BinnedColumns:
    """One node of bins for each column, fine enough for the given edges of each of its features.

    Categories of a column that also has edges become special values. With `in_order` they become
    intervals of one number, so that a threshold still divides the codes in two.
    """

    def __init__(
        self, builder: ProgramBuilder, edges: Mapping[Feature, Iterable[float]], in_order: bool
    ) -> None:
        strings = {column.name for column in builder.inputs if column.kind == "string"}
        by_column: defaultdict[str, dict[Feature, Iterable[float]]] = defaultdict(dict)
        for feature, own in edges.items():
            by_column[feature.column][feature] = own
        self._keys: dict[str, list[str]] = {}
        self._examples: dict[str, Array] = {}
        self._values: dict[Feature, Array] = {}
        for column in (column.name for column in builder.inputs if column.name in by_column):
            features = by_column[column]
            is_text = column in strings
            bins = _texts(column, features) if is_text else _numbers(column, features, in_order)
            self._keys[column] = list(map(builder.add, _in_pieces(bins)))
            self._examples[column] = _examples(bins)

    def key(self, column: str) -> str:
        """The node that gives a column's bin."""
        first, *others = self._keys[column]
        if others:
            raise unsupported(f"a model that needs over {MAX_CODES:,} bins of column {column!r}")
        return first

    def threshold(self, column: str, last_code: int) -> tuple[str, int]:
        """The node that tells the bins up to `last_code` from the rest, and its own such code."""
        keys = self._keys[column]
        piece = min(max(last_code - 1, 0) // _MAX_EDGES, len(keys) - 1)
        return keys[piece], last_code - piece * _MAX_EDGES

    def values(self, feature: Feature) -> Array:
        """The feature's value in each bin of its column."""
        if feature not in self._values:
            with np.errstate(all="ignore"):
                self._values[feature] = feature.values(self._examples[feature.column])
        return self._values[feature]


def _in_pieces(bins: Bins) -> list[Bins]:
    """A deep forest can have more thresholds on a column than one node holds."""
    if bins.size <= MAX_CODES:
        return [bins]
    if not isinstance(bins, Cut) or bins.specials:
        raise unsupported(f"a model that needs {bins.size:,} bins of column {bins.column!r}")
    starts = range(0, len(bins.edges), _MAX_EDGES)
    return [Cut(bins.name, bins.column, bins.edges[at : at + _MAX_EDGES]) for at in starts]


def _categories(features: Iterable[Feature]) -> list[str | float]:
    listed = dict.fromkeys(category for feature in features for category in feature.categories)
    return [category for category in listed if category is not None]


def _texts(column: str, features: Iterable[Feature]) -> Match:
    categories = _categories(features)
    if any(f.rising for f in features) or not all(isinstance(c, str) for c in categories):
        raise unsupported(f"column {column!r}, which is read both as numbers and as text")
    for feature in features:
        missing, empty = feature.values(np.array([math.nan, ""], dtype=object)).tolist()
        if "" in feature.categories and repr(missing) != repr(empty):
            advice = "it is a missing value in every output format"
            raise unsupported(f"the empty text as a category of column {column!r}", advice)
    return Match(column, column, tuple((category,) for category in categories if category))


def _numbers(column: str, features: Mapping[Feature, Iterable[float]], in_order: bool) -> Bins:
    categories = list(map(float, _categories(features)))
    edges = [x for f, own in features.items() for x in (*f.edges, *f.raw_edges(list(own)))]
    if categories and not edges:
        return Match(column, column, tuple((category,) for category in categories))
    if in_order:
        edges, categories = [*edges, *categories, *np.nextafter(categories, np.inf)], []
    return Cut(column, column, tuple((np.unique(edges) + 0.0).tolist()), tuple(categories))


def _examples(bins: Bins) -> Array:
    """A raw value for each code."""
    if isinstance(bins, Cut):
        first = math.nextafter(bins.edges[0], -math.inf) if bins.edges else 0.0
        inside = [_first_outside(bins.specials, edge, math.inf) for edge in bins.edges]
        first = _first_outside(bins.specials, first, -math.inf)
        return np.array([math.nan, first, *inside, *bins.specials])
    categories = [category for (category,) in bins.groups]
    if categories and not isinstance(categories[0], str):
        return np.array([math.nan, _first_outside(categories, 0.5, math.inf), *categories])
    return np.array([math.nan, UNSEEN_TEXT, *categories], dtype=object)


def _first_outside(taken: Sequence[object], number: float, towards: float) -> float:
    while number in taken:
        number = math.nextafter(number, towards)
    return number
