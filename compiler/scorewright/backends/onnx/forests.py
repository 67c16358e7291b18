"""Trees as one `TreeEnsembleRegressor`, which takes float64 thresholds but gives float32 sums.

So a weight, counted in steps of the grid, is written in signed digits that are short enough for
float32 to add exactly, with a target of the operator for each digit.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from onnx import numpy_helper

from scorewright.backends.onnx.graph import ML_DOMAIN, Tensor
from scorewright_runtime.arrays import Floats
from scorewright_runtime.ir.arithmetic import GRID_STEP
from scorewright_runtime.ir.nodes import AnyNode, Cut, Tree

# Tree, node, mode, feature, threshold, true child, false child, and whether NaN is true.
_Row: TypeAlias = tuple[int, int, str, int, float, int, int, int]


class Feature(NamedTuple):
    """A column that the operator reads: a number, or a node's code with or without NaN for 0."""

    kind: Literal["number", "code", "code or NaN"]
    name: str


class Term(NamedTuple):
    """A weight for each leaf of a tree, to be added to the sum in lane `lane`."""

    tree: Tree
    lane: int
    weights: Floats


def feature_of(tree: Tree, split: int, nodes: Mapping[str, AnyNode]) -> Feature:
    key = nodes[tree.keys[tree.split_keys[split]]]
    if tree.tests[split] < 0:
        return Feature("code", key.name)
    return (
        Feature("number", key.column) if isinstance(key, Cut) else Feature("code or NaN", key.name)
    )


def features_of(tree: Tree, nodes: Mapping[str, AnyNode]) -> list[Feature]:
    kinds = dict(
        zip(
            zip(tree.split_keys, np.less(tree.tests, 0).tolist(), strict=True),
            range(tree.size),
            strict=False,
        )
    )
    return [feature_of(tree, split, nodes) for split in kinds.values()]


def forest_sums(
    terms: Sequence[Term],
    nodes: Mapping[str, AnyNode],
    sizes: Mapping[str, int],
    matrix_of: Callable[[list[Feature]], tuple[Tensor, Sequence[int]]],
) -> Tensor:
    """A stack of the sums. `matrix_of` gives rows by features, and where each feature stands."""
    terms_of: defaultdict[str, list[Term]] = defaultdict(list)
    for term in terms:
        terms_of[term.tree.name].append(term)
    trees = [own[0].tree for own in terms_of.values()]
    features = list(dict.fromkeys(f for tree in trees for f in features_of(tree, nodes)))
    matrix, positions = matrix_of(features)
    writer = _Writer(nodes, sizes, dict(zip(features, positions, strict=True)))

    counts = np.bincount([term.lane for term in terms])
    bits = 25 - max(int(counts.max()) - 1, 1).bit_length()
    largest = max(np.abs(term.weights).max() for term in terms)
    unit = 1.0 if all((term.weights % 1 == 0).all() for term in terms) else GRID_STEP
    digits = (int(largest / unit).bit_length() + bits + 1) // bits
    targets: defaultdict[str, list[Any]] = defaultdict(list)
    for number, (tree, own) in enumerate(zip(trees, terms_of.values(), strict=True)):
        leaves = writer.add(number, tree)
        by_digit = np.zeros((tree.size, len(counts), digits))
        for term in own:
            rest = term.weights / unit
            for digit in range(digits):
                carried = np.rint(rest / 2.0**bits)
                by_digit[:, term.lane, digit] += rest - carried * 2.0**bits
                rest = carried
        by_target = by_digit.reshape(tree.size, -1)
        is_listed = by_target != 0
        is_listed[:, 0] |= ~is_listed.any(axis=1)  # onnxruntime expects a weight in every leaf
        leaf, target = np.nonzero(is_listed)
        targets["target_treeids"] += [number] * len(leaf)
        targets["target_nodeids"] += np.take(leaves, leaf).tolist()
        targets["target_ids"] += target.tolist()
        targets["target_weights"] += by_target[leaf, target].tolist()
    sums = matrix.op(
        "TreeEnsembleRegressor",
        domain=ML_DOMAIN,
        n_targets=len(counts) * digits,
        **writer.attributes(),
        **targets,
    )
    places = np.kron(np.eye(len(counts)), unit * 2.0 ** (bits * np.arange(digits)))
    return sums.cast(np.float64).op("MatMul", places.T.copy()).op("Transpose", perm=[1, 0])


class _Writer:
    """Collects the operator's nodes. A tree's leaves are numbered after its splits."""

    def __init__(
        self,
        nodes: Mapping[str, AnyNode],
        sizes: Mapping[str, int],
        positions: Mapping[Feature, int],
    ) -> None:
        self._nodes, self._sizes, self._positions = nodes, sizes, positions
        self._rows: list[_Row] = []

    def add(self, number: int, tree: Tree) -> range:
        """Add a tree's nodes, and return the numbers of its leaves."""
        splits, further = len(tree.tests), list[_Row]()
        for split, (first, middle, end) in enumerate(tree.spans()):
            left = split + 1 if middle - first > 1 else splits + first
            right = split + middle - first if end - middle > 1 else splits + middle
            feature, test = feature_of(tree, split, self._nodes), tree.tests[split]
            key, position = self._nodes[tree.keys[tree.split_keys[split]]], self._positions[feature]
            if test < 0:
                # A set is a chain of tests that share their true child.
                flags = tree.goes_left(split, self._sizes[key.name])
                if 2 * flags.sum() > len(flags):
                    flags, left, right = ~flags, right, left
                codes = np.flatnonzero(flags).tolist() or [-1]
                start = 2 * splits + 1 + len(further)
                own = [split, *range(start, start + len(codes) - 1)]
                head, *rest = (
                    (number, node, "BRANCH_EQ", position, float(code), left, otherwise, 0)
                    for node, code, otherwise in zip(own, codes, [*own[1:], right], strict=True)
                )
                self._rows.append(head)
                further += rest
                continue
            threshold, missing_left = float(test), tree.missing_left[split]
            if isinstance(key, Cut):
                threshold = math.inf
                if test == 0:  # every number goes right
                    left, right, missing_left = right, left, not missing_left
                elif test <= len(key.edges):
                    threshold = math.nextafter(key.edges[test - 1], -math.inf)
            self._rows.append(
                (number, split, "BRANCH_LEQ", position, threshold, left, right, int(missing_left))
            )
        leaves = range(splits, 2 * splits + 1)
        # onnxruntime joins tests whose true children look alike, and looks only at a leaf's first
        # weight. A threshold of its own, which nothing else reads, tells each leaf from the rest.
        self._rows += [(number, leaf, "LEAF", 0, float(leaf), 0, 0, 0) for leaf in leaves] + further
        return leaves

    def attributes(self) -> dict[str, Any]:
        trees, numbers, modes, features, thresholds, true, false, tracks = zip(
            *self._rows, strict=True
        )
        return {
            "nodes_treeids": trees,
            "nodes_nodeids": numbers,
            "nodes_modes": modes,
            "nodes_featureids": features,
            "nodes_values_as_tensor": numpy_helper.from_array(np.array(thresholds)),
            "nodes_truenodeids": true,
            "nodes_falsenodeids": false,
            "nodes_missing_value_tracks_true": tracks,
        }
