"""Probability estimate re-sampling: trees of joint tables over binned class probabilities."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, Literal

import numpy as np
from scipy.special import logit
from sklearn.utils import check_random_state

from scorewright.ir.bins import codes_in
from scorewright.ir.builder import Outcome, ProgramBuilder
from scorewright.ir.description import TreeNode
from scorewright.ir.model import Model
from scorewright.table import as_count
from scorewright.trainers.base import Classifier
from scorewright.trainers.binning.statistics import class_prior
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.describe import described, moved
from scorewright.trainers.grid import Binning, bin_columns
from scorewright.trainers.resampling.trees import Column, Grower, Layout, Node, Tree
from scorewright.trainers.resampling.variants import VARIANTS
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import Bins, Lookup, Recode
from scorewright_runtime.ir.program import Label, Program
from scorewright_runtime.kernel.jit import in_parallel

_MAX_LISTED_CELLS = 100_000  # of more, 26 classes would fill tens of megabytes
_SHAPES = ("binary", "ternary", "mixed")
# A table's cells must fit in 16 bits.
_MAX_BINS_OF_PAIRS, _MAX_BINS_OF_TRIPLETS = 128, 32


class ProbabilityResampling(Classifier):
    """Trees of joint tables: class rates are binned, counted in combination, and binned again.

    Parameters
    ----------
    tree : "binary", "ternary", "mixed" or nested sequences of column names
        Join two nodes at a time, three, or whichever fits better, in an order that the data
        choose. Or the tree itself, such as `[["age", "income"], "job"]`, whose joins are all made.
    variant : "repaired", "unbinned" or "literal"
        A join is a table of smoothed counts, a smooth surface, or a table of raw frequencies,
        which overfit.
    bags : int
        The number of trees to average. A single tree is fitted to all rows.
    subsample : float
        The share of the rows that each of several trees is fitted to.
    max_bins : int
        The number of quantiles at which a numeric column is cut, up to 256.
    probability_bins : int, optional
        The maximum number of bins of a node's estimates: up to 128, or 32 with joins of three.
        By default 16, or 32 for unbinned joins of two.
    positive : label, optional
        The class, of two, whose log odds the `score` output is. By default, `classes_[1]`.
    random_state : int, optional
        Draws the subsets of rows.
    n_jobs : int, optional
        Threads to use; all cores by default. The model does not depend on it.

    Attributes
    ----------
    model_ : the trained `Model`. Its description's tables hold the trees and their counts.
    """

    method = "resampling"

    def __init__(
        self,
        *,
        tree: Layout = "binary",
        variant: Literal["repaired", "unbinned", "literal"] = "repaired",
        bags: int = 10,
        subsample: float = 0.7,
        max_bins: int = 32,
        probability_bins: int | None = None,
        positive: Label | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.tree = tree
        self.variant = variant
        self.bags = bags
        self.subsample = subsample
        self.max_bins = max_bins
        self.probability_bins = probability_bins
        self.positive = positive
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _train(self, data: TrainingSet) -> Model:
        self._require_choice("variant", *VARIANTS)
        self._require_number("subsample", lambda x: 0 < x <= 1, "above 0 and at most 1")
        self._require_count("bags", 1, 1_000)
        self._require_count("max_bins", 2, 256)
        names = [column.name for column in data.inputs]
        if isinstance(self.tree, list | tuple):
            wanted, has_triplets = _read_layout(self.tree, names)
        else:
            expected = "'binary', 'ternary', 'mixed' or nested lists of column names"
            self._require("tree", lambda tree: isinstance(tree, str) and tree in _SHAPES, expected)
            wanted, has_triplets = set(names), self.tree != "binary"
        probability_bins = self._probability_bins(has_triplets)

        inputs = [column for column in data.inputs if column.name in wanted]
        grid = bin_columns(data, inputs, Binning(self.max_bins), self.n_jobs)
        bags = self._grow(data, grid.bins, probability_bins)
        program = _program(data, grid.bins, bags)
        left_out = {name: "is not in the tree" for name in names if name not in wanted}
        return described(
            program,
            self.method,
            self.get_params(deep=False),
            data.class_weights.sum(),
            grid.columns,
            left_out | grid.left_out,
            bags=len(bags),
            trees=_tree_facts(program, bags, data.outcome),
        )

    def _probability_bins(self, has_triplets: bool) -> int:
        if self.probability_bins is None:
            return 32 if self.variant == "unbinned" and not has_triplets else 16
        limit = _MAX_BINS_OF_TRIPLETS if has_triplets else _MAX_BINS_OF_PAIRS
        self._require_count("probability_bins", 2, limit)
        return self.probability_bins

    def _grow(
        self, data: TrainingSet, bins: Sequence[Bins], probability_bins: int
    ) -> list[list[Tree]]:
        """For each bag, a tree for each score."""
        outcome, priors = data.outcome, class_prior(data.class_weights)
        events = [1] if outcome.scores == 1 else range(outcome.scores)
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=self.bags)
        is_bagged = self.bags > 1
        columns = list(map(Column, bins, data.codes(bins, self.n_jobs)))

        def grower(event: int, weights: Floats) -> Grower:
            variant = VARIANTS[self.variant](priors[event], probability_bins, is_bagged)
            return Grower(variant, data.labels == event, weights)

        def offered(event: int) -> list[Column]:
            # Each bag would give every column of noise another chance.
            screens = is_bagged and self.variant != "literal"
            return grower(event, data.weights).screened(columns) if screens else columns

        candidates = {event: offered(event) for event in events if isinstance(self.tree, str)}

        def grow(task: tuple[int, int]) -> Tree:
            bag, event = task
            weights = _subset(data, self.subsample, seeds[bag]) if is_bagged else data.weights
            if isinstance(self.tree, str):
                root = grower(event, weights).chain(candidates[event], self.tree)
            else:
                root = grower(event, weights).given(columns, self.tree)
            return Tree(f"Tree {bag + 1}{_suffix(outcome, event)}", event, root)

        tasks = list(product(range(self.bags), events))
        trees = in_parallel(grow, tasks, data.threads(self.n_jobs))
        return [trees[start : start + len(events)] for start in range(0, len(trees), len(events))]


def _read_layout(layout: Layout, known: Sequence[str]) -> tuple[set[str], bool]:
    """Check a given tree. Return its columns, and whether any join has three children."""
    parts, has_triplets = [layout], False
    for part in parts:
        if isinstance(part, list | tuple) and 1 <= len(part) <= 3:
            parts += part
            has_triplets |= len(part) == 3
        elif not isinstance(part, str):
            raise InputError(f"tree holds {part!r}, not a column's name or a list of up to 3 parts")
    uses = Counter(part for part in parts if isinstance(part, str))
    if unknown := uses.keys() - set(known):
        raise InputError(f"tree names {min(unknown)!r}, but there is no such column")
    if repeated := [name for name, times in uses.items() if times > 1]:
        raise InputError(f"tree names the column {repeated[0]!r} more than once")
    return set(uses), has_triplets


def _subset(data: TrainingSet, share: float, seed: int) -> Floats:
    """Each row's weight in a bag. A row of weight 3 is three rows, each drawn on its own."""
    random = np.random.default_rng(seed)
    weights = (random.random(len(data.weights)) < share).astype(np.float64)
    if data.uneven_weights is not None:
        fraction, whole = np.modf(data.weights)
        weights = fraction * weights + random.binomial(whole.astype(np.int64), share)
    return weights if weights.any() else data.weights


def _suffix(outcome: Outcome, event: int) -> str:
    return "" if outcome.scores == 1 else f" for {outcome.classes[event]}"


def _program(data: TrainingSet, columns: Sequence[Bins], bags: Sequence[Sequence[Tree]]) -> Program:
    """Compile the trees: a root becomes a `Lookup` of weights, and any other node a `Recode`."""
    outcome, builder = data.outcome, ProgramBuilder(data.inputs)
    code_of_column = {bins.column: builder.add(bins) for bins in columns}
    scores = []
    for trees in zip(*bags, strict=True):
        terms, constant = [], 0.0
        for tree in trees:
            codes: dict[Node, str] = {}
            for node, name in tree.node_names().items():
                keys = [code_of_column[name]] if node.bins else [codes[c] for c in node.children]
                if node is not tree.root:
                    codes[node] = builder.recode(f"{tree.title}: {name}", keys, node.bin_of_cell)
                    continue
                # The softmax of the classes' log rates scales those rates to add up to 1.
                score = logit(node.rates) if outcome.scores == 1 else np.log(node.rates)
                weights = (score if outcome.positive else -score) / len(bags)
                if keys:
                    terms.append(builder.lookup(tree.title, keys, weights))
                else:
                    constant += weights[0]
        scores.append(builder.sum(f"score{_suffix(outcome, trees[0].event)}", terms, constant))
    return builder.finish([builder.target(outcome, scores)])


def _tree_facts(
    program: Program, bags: Sequence[Sequence[Tree]], outcome: Outcome
) -> dict[str, dict[str, TreeNode]]:
    """The counts and estimates of the first bags' trees, in the cells of the program's tables."""
    nodes = {node.name: node for node in program.nodes}
    side = outcome.positive  # trees of two classes estimate the second, whichever is positive

    def new_codes(leaf: Node, key: str) -> Any:
        bins = nodes[key]
        return codes_in(leaf.bins, bins) if leaf.bins and isinstance(bins, Bins) else None

    def key_codes(child: Node, key: str) -> Any:
        codes = np.arange(len(child.bin_logits))
        if (folded := new_codes(child, key)) is not None:  # a pass has made the join read the bins
            codes[child.bin_of_cell] = folded
        return codes

    def facts(tree: Tree) -> Iterator[tuple[str, TreeNode]]:
        pairs = [(tree.root, nodes.get(tree.title))]
        for node, own in pairs:
            if not isinstance(own, Lookup | Recode) or len(own.keys) != (len(node.children) or 1):
                continue
            pairs += zip(node.children, map(nodes.get, own.keys), strict=False)
            codes = list(map(key_codes, node.children, own.keys)) or [new_codes(node, own.keys[0])]
            rows, rates = node.counts.sum(axis=1), node.rates if side else 1 - node.rates
            shares = rows + 1e-9  # so that joined bins without rows have a mean rate too
            cells = np.column_stack([rows, node.counts[:, side], shares * rates, shares])
            total = moved(cells, codes, [program.sizes[key] for key in own.keys]).T
            estimates = (total[2] / total[3].clip(1e-9)).round(6).tolist()
            rows_in, events = (tuple(map(as_count, column)) for column in total[:2].tolist())
            yield own.name, TreeNode(rows_in, events, () if node is tree.root else tuple(estimates))

    found: dict[str, dict[str, TreeNode]] = {}
    for trees in bags:
        if sum(len(n.rows) for tree in found.values() for n in tree.values()) < _MAX_LISTED_CELLS:
            found |= {tree.title: dict(facts(tree)) for tree in trees}
    return found
