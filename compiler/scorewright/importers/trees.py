"""Rewrites a source's trees, which test features, as nodes that test the bins of raw columns."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from scorewright.importers.columns import BinnedColumns
from scorewright.importers.features import Feature
from scorewright.importers.terms import Split, TreeTerm
from scorewright_runtime.arrays import Flags, Floats
from scorewright_runtime.ir.nodes import MISSING, Tree


class _Test(NamedTuple):
    """The last code that goes left, or the set that does. `swapped` exchanges the sides."""

    codes: int | tuple[int, ...]
    missing_left: bool
    swapped: bool = False


class TreeWriter:
    def __init__(self, columns: BinnedColumns) -> None:
        self._columns = columns
        self._tests: dict[Split, _Test] = {}
        self._sorted: dict[Feature, list[float] | None] = {}

    def node(self, name: str, tree: TreeTerm) -> tuple[Tree, Floats]:
        """A tree's node, and the weights of its leaves from left to right."""
        leaves_under: dict[int, int] = {}
        for at, (_, left, right) in reversed(tree.branches.items()):
            leaves_under[at] = leaves_under.get(left, 1) + leaves_under.get(right, 1)
        keys: dict[str, int] = {}
        sets: dict[tuple[int, ...], int] = {}
        splits, leaves, waiting = [], [], [0]
        while waiting:
            if (at := waiting.pop()) not in tree.branches:
                leaves.append(at)
                continue
            split, left, right = tree.branches[at]
            if split not in self._tests:
                self._tests[split] = self._test(split)
            codes, missing_left, swapped = self._tests[split]
            if swapped:
                left, right = right, left
            column = split.feature.column
            if isinstance(codes, int):
                key, test = self._columns.threshold(column, codes)
            else:
                key, test = self._columns.key(column), -1 - sets.setdefault(codes, len(sets))
            splits.append(
                (keys.setdefault(key, len(keys)), test, missing_left, leaves_under.get(left, 1))
            )
            waiting += right, left
        split_keys, tests, missing_sides, left_leaves = zip(*splits, strict=True)
        node = Tree(name, tuple(keys), split_keys, tests, missing_sides, left_leaves, tuple(sets))
        return node, tree.weights[leaves]

    def table(self, tree: TreeTerm) -> Floats:
        """The weights in each bin, of a tree that reads one column."""
        reached = np.zeros(len(self._columns.values(tree.branches[0].split.feature)), np.int64)
        for at, (split, left, right) in tree.branches.items():
            reached = np.where(
                reached == at, np.where(self._goes_left(split), left, right), reached
            )
        return tree.weights[reached]

    def _goes_left(self, split: Split) -> Flags:
        values = self._columns.values(split.feature).astype(np.float64)
        # An infinite edge is one that no value reaches.
        passed = np.searchsorted([e for e in split.edges if e < np.inf], values, side="right")
        return np.where(np.isnan(values), split.missing_left, passed % 2 == 0)

    def _test(self, split: Split) -> _Test:
        feature, edges, missing_left = split
        if feature not in self._sorted:
            values = self._columns.values(feature).astype(np.float64)
            rises = np.isfinite(values[1:]).all() and (np.diff(values[1:]) >= 0).all()
            self._sorted[feature] = values.tolist() if rises else None
        # The usual split needs no look at every bin, of which a forest makes thousands.
        if len(edges) == 1 and (ordered := self._sorted[feature]):
            filled = ordered[MISSING]
            missing_left = missing_left if filled != filled else filled < edges[0]
            return _Test(bisect_left(ordered, edges[0], 1) - 1, missing_left)
        goes_left = self._goes_left(split)
        tests = []
        for swapped in (False, True):
            flags = goes_left ^ swapped
            codes = tuple((np.flatnonzero(flags[1:]) + 1).tolist())
            if not codes or codes[-1] == len(codes):
                return _Test(len(codes), bool(flags[MISSING]), swapped)
            tests.append((len(codes), _Test(codes, bool(flags[MISSING]), swapped)))
        return min(tests)[1]
