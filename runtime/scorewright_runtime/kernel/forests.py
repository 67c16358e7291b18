"""Lays trees out for the kernel, which reads their keys' codes as planes of bytes.

A split sends a row right where `plane & mask > threshold`. A key has a plane for each side that
missing values take and each 254 codes, and one for each eight sets of codes.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from scorewright_runtime.arrays import Integers
from scorewright_runtime.ir.nodes import Tree
from scorewright_runtime.kernel.kernels import CODES_IN_A_PLANE, MAX_SWEPT_LEAVES


class OrderPlane(NamedTuple):
    """The code less `offset`, clamped to a byte, with `missing` for code 0."""

    offset: int
    missing: int


Plane: TypeAlias = OrderPlane | Integers  # or else a table from code to byte


class TreeLayout(NamedTuple):
    """A tree as `_sweep` reads it, unless it is too large, and as `_walk` does."""

    splits: Integers | None
    nodes: Integers


class Planes:
    """The numbered planes that some trees need, by key, and the layout of each tree."""

    def __init__(self, trees: Iterable[Tree], sizes: Mapping[str, int]) -> None:
        self.count = 1  # plane 0 is scratch
        self.of_key: defaultdict[str, dict[int, Plane]] = defaultdict(dict)
        self._sizes = sizes
        self._tests: dict[object, int] = {}
        self._ordered: dict[tuple[str, OrderPlane], int] = {}
        self._sets: defaultdict[str, list[int]] = defaultdict(list)  # the plane of each set
        self.layouts = {tree.name: self._layout(tree) for tree in trees}

    def _layout(self, tree: Tree) -> TreeLayout:
        tests = np.empty(len(tree.tests), dtype=np.int64)
        splits = zip(tree.split_keys, tree.tests, tree.missing_left, strict=True)
        for split, (key, test, missing_left) in enumerate(splits):
            asked = tree.keys[key], test if test >= 0 else tree.sets[-1 - test], missing_left
            if asked not in self._tests:
                self._tests[asked] = self._new_test(tree, split)
            tests[split] = self._tests[asked]
        first, middle, _ = np.array(tree.spans(), dtype=np.int64).reshape(-1, 3).T
        # In preorder, a split comes after the splits before it and the leaves on their left.
        places = np.arange(len(tests)) + first
        nodes = np.full(2 * tree.size - 1, -1)
        nodes[places] = 2 * (middle - first) << 40 | tests
        nodes[nodes < 0] = ~np.arange(tree.size)
        swept = tests >> 16 << 32 | middle << 24 | first << 16 | tests & 0xFFFF
        return TreeLayout(swept if tree.size <= MAX_SWEPT_LEAVES else None, nodes)

    def _new_test(self, tree: Tree, split: int) -> int:
        """A split's plane, mask and threshold, packed in that order."""
        key, test = tree.keys[tree.split_keys[split]], tree.tests[split]
        if test >= 0:
            threshold = test % CODES_IN_A_PLANE
            plane = OrderPlane(test - threshold, 0 if tree.missing_left[split] else 255)
            if (key, plane) not in self._ordered:
                self._ordered[key, plane] = self._new_plane(key, plane)
            return self._ordered[key, plane] << 16 | 0xFF << 8 | threshold
        earlier, size = self._sets[key], self._sizes[key]
        bit = len(earlier) % 8
        earlier.append(earlier[-1] if bit else self._new_plane(key, np.zeros(size, np.int64)))
        table = np.asarray(self.of_key[key][earlier[-1]])
        table[~tree.goes_left(split, size)] |= 1 << bit
        return earlier[-1] << 16 | 1 << bit << 8

    def _new_plane(self, key: str, plane: Plane) -> int:
        self.of_key[key][self.count] = plane
        self.count += 1
        return self.count - 1
