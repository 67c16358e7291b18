"""Lists bagged trees of tables, in which each node looks up the bins of its children."""

from collections.abc import Iterator, Sequence
from itertools import product, zip_longest

import numpy as np

from scorewright.ir.description import TreeNode
from scorewright.ir.tables.sums import Explainer, extended
from scorewright.table import COUNT, ROUNDED, Cell, Column, Table, columns
from scorewright_runtime.ir.nodes import Lookup, Recode


def tree_tables(explainer: Explainer) -> Iterator[Table]:
    """Each tree's outline, followed by the table of each of its nodes."""
    target = explainer.target
    labels = target.classes if target.positive is None else [target.classes[target.positive]]
    roots = (explainer.lookups(score)[1] for score in target.link.scores)
    for bag in zip_longest(*roots):
        for root, label in zip(bag, labels, strict=True):
            yield from _tree(explainer, root, str(label)) if root else ()


def _tree(explainer: Explainer, root: Lookup, label: str) -> Iterator[Table]:
    def children(node: Lookup | Recode) -> Sequence[str]:
        return node.keys if node.keys[1:] else ()

    found: list[Lookup | Recode] = [root]
    for node in found:
        below = map(explainer.nodes.__getitem__, reversed(children(node)))
        found += [child for child in below if isinstance(child, Recode) and child not in found]
    leaves = {n.name: explainer.side(n.keys[0])[0] for n in reversed(found) if not children(n)}
    joins = (node.name for node in reversed(found) if children(node))
    names = leaves | {name: f"join {number}" for number, name in enumerate(joins, 1)}
    nodes = sorted(found, key=lambda node: list(names).index(node.name))
    outline = tuple(
        (
            names[node.name],
            " + ".join(names.get(key) or explainer.side(key)[0] for key in children(node)),
            len(node.table),
            node.size if isinstance(node, Recode) else None,
        )
        for node in nodes
    )
    facts = explainer.facts.trees.get(root.name, {})
    note = "A join looks up its children's probability bins. The last node gives the estimate."
    is_listed = facts or len(nodes) == 1
    note += "" if is_listed else " To keep the file small, this tree's tables are not listed."
    header = ["node", "joins", *columns(COUNT, "cells", "probability bins")]
    yield Table(root.name, header, outline, note)
    for node in nodes if is_listed else ():
        sides: list[Column] = []
        axes: list[Sequence[Cell]] = []
        for key in node.keys:
            name, codes = explainer.side(key)
            sides.append((f"bin of {names[key]}", COUNT) if key in names else name)
            axes.append(range(len(codes)) if key in names else codes)
        table = Table(f"{root.name}: {names[node.name]}", sides, list(product(*axes)))
        yield extended(table, _tree_columns(explainer, node, facts.get(node.name), label))


def _tree_columns(
    explainer: Explainer, node: Lookup | Recode, facts: TreeNode | None, label: str
) -> dict[Column, Sequence[Cell]]:
    facts = facts or TreeNode((), ())
    added: dict[Column, Sequence[Cell]] = {
        ("rows", COUNT): facts.rows,
        (f"rows of {label}", COUNT): facts.events,
        ("estimate", ROUNDED): facts.estimates,
    }
    if isinstance(node, Recode):
        return added | {("probability bin", COUNT): node.table}
    logs = np.array(node.table) * explainer.facts.bags
    logs = logs.clip(max=0) if explainer.target.positive is None else -np.logaddexp(0, -logs)
    added["estimate", ROUNDED] = np.exp(logs).round(6).tolist()
    return added | {("weight", ROUNDED): node.table}
