"""Passes that turn several tables into one."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from scorewright.passes.tables import table_of, with_table
from scorewright_runtime.names import Namespace
from scorewright_runtime.nodes import (
    AnyNode,
    Condition,
    FirstMatch,
    Lookup,
    Recode,
    Sum,
    operands,
)
from scorewright_runtime.program import Program


def fold_recodes(program: Program) -> Iterator[AnyNode]:
    """Make the readers of a `Recode` read its keys instead, where no table grows much by it."""
    readers = Counter(name for node in program.nodes for name in operands(node))
    readers.update(program.roots)
    recodes: dict[str, Recode] = {}
    for node in program.nodes:
        if isinstance(node, Lookup | Recode):
            node = _folded_table(node, recodes, readers, program.sizes)
        elif isinstance(node, FirstMatch):
            rules = (tuple(_folded_test(test, recodes) for test in rule) for rule in node.rules)
            node = FirstMatch(node.name, tuple(rules))
        if isinstance(node, Recode):
            recodes[node.name] = node
        yield node


def _folded_table(
    node: Lookup | Recode,
    recodes: Mapping[str, Recode],
    readers: Mapping[str, int],
    sizes: Mapping[str, int],
) -> Lookup | Recode:
    for axis, key in reversed(list(enumerate(node.keys))):
        inner = recodes.get(key)
        if inner is None:
            continue
        no_larger = len(inner.table) <= inner.size
        replaces_inner = len(node.keys) == 1 and (len(inner.keys) == 1 or readers[key] == 1)
        if no_larger or replaces_inner:
            keys = (*node.keys[:axis], *inner.keys, *node.keys[axis + 1 :])
            node = with_table(node, keys, table_of(node, sizes).take(inner.table, axis))
    return node


def _folded_test(test: Condition, recodes: Mapping[str, Recode]) -> Condition:
    inner = recodes.get(test.key)
    if inner is None or len(inner.keys) > 1:
        return test
    codes = np.flatnonzero(test.meets(inner.size).take(inner.table))
    return Condition(inner.keys[0], tuple(codes.tolist()))


def add_lookups(program: Program) -> Iterator[AnyNode]:
    """In each sum, add up the tables that share their keys, and move flat ones to the constant.

    This is what folds any number of stumps on a column into one table.
    """
    names = Namespace(node.name for node in program.nodes)
    lookups = {node.name: node for node in program.nodes if isinstance(node, Lookup)}
    for node in program.nodes:
        if not isinstance(node, Sum):
            yield node
            continue
        terms = [term for term in node.terms if term not in lookups]
        by_keys: defaultdict[tuple[str, ...], list[Lookup]] = defaultdict(list)
        for term in node.terms:
            if term in lookups:
                by_keys[lookups[term].keys].append(lookups[term])
        constant = node.constant
        for keys, alike in by_keys.items():
            table = list(map(sum, zip(*(lookup.table for lookup in alike), strict=True)))
            if min(table) == max(table):
                constant += table[0]
            elif len(alike) == 1:
                terms.append(alike[0].name)
            else:
                terms.append(names.claim(f"{alike[0].name} total"))
                yield Lookup(terms[-1], keys, tuple(table))
        yield Sum(node.name, tuple(terms), constant)
