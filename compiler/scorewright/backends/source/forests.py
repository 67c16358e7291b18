"""The trees of a sum as flat tables, which one short loop searches in any language."""

from collections.abc import Mapping, Sequence

from scorewright_runtime.ir.nodes import Tree

_WIDTH = 4


class Forest:
    """Trees with one numbering of their keys, nodes and leaves.

    A node is four cells of `nodes`: key, first, count and left. `count` of the key's codes, from
    `first` on, lead to the node at position `left`, and the others to the node after that. If
    `count` is 0, those lead left for which `sets[first + code]` is 1. In a leaf, `first` is
    `~leaf` and every code leads back to the leaf.

    >>> stump = Tree("t", ("k",), (0,), (2,), (False,), (1,))
    >>> Forest([stump], {"k": 4}).nodes
    [0, 1, 2, 4, 0, -1, -1, 4, 0, -2, -1, 8]
    """

    def __init__(self, trees: Sequence[Tree], sizes: Mapping[str, int]) -> None:
        self.keys: dict[str, int] = {}
        self.roots: list[int] = []
        self.nodes: list[int] = []
        self.sets = [0]
        self.leaf_counts: list[int] = []
        self._sizes, self._leaves = sizes, 0
        self._set_starts: dict[bytes, int] = {}
        for tree in trees:
            self._add(tree)

    @property
    def has_sets(self) -> bool:
        return bool(self._set_starts)

    @property
    def key_sizes(self) -> list[int]:
        return [self._sizes[key] for key in self.keys]

    def _add(self, tree: Tree) -> None:
        root, spans = len(self.nodes), tree.spans()
        self.roots.append(root)
        # A split's number, or else None, and its first leaf. The list grows as it is read.
        waiting: list[tuple[int | None, int]] = [(0, 0)]
        for split, leaf in waiting:
            if split is None:
                self.nodes += 0, ~(self._leaves + leaf), -1, len(self.nodes)
                continue
            self.nodes += *self._test(tree, split), root + _WIDTH * len(waiting)
            first, middle, end = spans[split]
            waiting.append((split + 1 if middle - first > 1 else None, first))
            waiting.append((split + middle - first if end - middle > 1 else None, middle))
        self.leaf_counts.append(tree.size)
        self._leaves += tree.size

    def _test(self, tree: Tree, split: int) -> tuple[int, int, int]:
        key, first = tree.keys[tree.split_keys[split]], int(not tree.missing_left[split])
        number, count = self.keys.setdefault(key, len(self.keys)), tree.tests[split] + 1 - first
        if count > 0:
            return number, first, count
        flags = tree.goes_left(split, self._sizes[key]).tobytes()
        if flags not in self._set_starts:
            self._set_starts[flags] = len(self.sets)
            self.sets += flags
        return number, self._set_starts[flags], 0
