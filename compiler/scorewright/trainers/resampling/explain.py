"""The tables that explain a re-sampling model: each tree, and each node with its counts."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from scorewright.ir.bins import bin_labels
from scorewright.ir.builder import Outcome
from scorewright.ir.description import Cell, Table
from scorewright.trainers.describe import as_count
from scorewright.trainers.resampling.trees import Node, Tree

_MAX_CELLS = 100_000  # later bags are outlined only, or 26 classes would fill tens of megabytes
_DIGITS = 6


def explain(bags: Sequence[Sequence[Tree]], outcome: Outcome) -> Iterator[Table]:
    """Each tree's outline, followed by the table of each of its nodes."""
    listed = 0
    for trees in bags:
        has_room = listed < _MAX_CELLS
        for tree in trees:
            names = tree.node_names()
            yield _outline(tree, names, has_room)
            for node in names if has_room else ():
                listed += len(node.rates)
                yield _node_table(tree, node, names, outcome)


def _outline(tree: Tree, names: Mapping[Node, str], has_tables: bool) -> Table:
    lines = tuple(
        (
            name,
            " + ".join(names[child] for child in node.children),
            len(node.rates),
            None if node is tree.root else len(node.bin_logits),
        )
        for node, name in names.items()
    )
    note = "A join looks up its children's probability bins. The last node gives the estimate."
    omitted = "" if has_tables else " The model is large, so this tree's tables are not listed."
    header = ("node", "joins", "cells", "probability bins")
    return Table(tree.title, header, lines, note + omitted)


def _node_table(tree: Tree, node: Node, names: Mapping[Node, str], outcome: Outcome) -> Table:
    keys = [f"bin of {names[child]}" for child in node.children]
    axes: list[Sequence[Cell]] = [range(len(child.bin_logits)) for child in node.children]
    if node.bins:
        keys, axes = [names[node]], [bin_labels(node.bins)]
    # Trees of two classes estimate the second, whichever is the positive one.
    side = outcome.positive
    label = outcome.classes[side if outcome.scores == 1 else tree.event]
    totals = node.counts.sum(axis=1)
    columns: dict[str, Sequence[Cell]] = {
        "rows": list(map(as_count, totals.tolist())),
        f"rows of {label}": list(map(as_count, node.counts[:, side].tolist())),
        "estimate": np.round(node.rates if side else 1 - node.rates, _DIGITS).tolist(),
    }
    if node is not tree.root:
        columns["probability bin"] = node.bin_of_cell.tolist()
    cells = zip(product(*axes), *columns.values(), strict=True)
    lines = tuple((*labels, *values) for labels, *values in cells)
    return Table(f"{tree.title}: {names[node]}", (*keys, *columns), lines)
