"""The trees of a sum as flat tables, which one short loop walks in any language."""

from collections.abc import Mapping, Sequence

from scorewright_runtime.ir.nodes import Tree

SPLIT_WIDTH = 5
_LEAVES_A_BYTE = 8  # Python holds a bit for each leaf, and starts each tree at a whole byte


class Forest:
    """Trees with one numbering of their keys, splits and leaves.

    A split is five cells of `splits`: key, first, last, left and right. The key's codes from first
    to last go left. If last is -1, those go left for which `sets[first + code]` is 1. A child is
    the position of its split in `splits` or, if it is negative, `~leaf`.

    >>> stump = Tree("t", ("k",), (0,), (2,), (False,), (1,))
    >>> forest = Forest([stump, stump], {"k": 4})
    >>> forest.roots, forest.splits
    ([0, 5], [0, 1, 2, -1, -2, 0, 1, 2, -9, -10])
    """

    def __init__(self, trees: Sequence[Tree], sizes: Mapping[str, int]) -> None:
        self.keys: dict[str, int] = {}
        self.roots: list[int] = []
        self.splits: list[int] = []
        self.sets = [0]
        self.leaves = 0
        self._sizes = sizes
        self._set_starts: dict[bytes, int] = {}
        for tree in trees:
            self._add(tree)

    @property
    def has_sets(self) -> bool:
        return bool(self._set_starts)

    def weights(self, tables: Sequence[Sequence[float]]) -> list[float]:
        """A table for each tree, as one table for the forest's leaves."""
        return [w for table in tables for w in (*table, *[0.0] * (-len(table) % _LEAVES_A_BYTE))]

    def _add(self, tree: Tree) -> None:
        root = len(self.splits)
        self.roots.append(root)
        for split, (first, middle, end) in enumerate(tree.spans()):
            key, test = tree.keys[tree.split_keys[split]], tree.tests[split]
            codes = (int(not tree.missing_left[split]), test)
            if test < 0:
                codes = (self._start_of(tree.goes_left(split, self._sizes[key]).tobytes()), -1)
            left, right = (root + SPLIT_WIDTH * (split + ahead) for ahead in (1, middle - first))
            self.splits += (
                self.keys.setdefault(key, len(self.keys)),
                *codes,
                left if middle - first > 1 else ~(self.leaves + first),
                right if end - middle > 1 else ~(self.leaves + middle),
            )
        self.leaves += tree.size + -tree.size % _LEAVES_A_BYTE

    def _start_of(self, flags: bytes) -> int:
        if flags not in self._set_starts:
            self._set_starts[flags] = len(self.sets)
            self.sets += flags
        return self._set_starts[flags]
