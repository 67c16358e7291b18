"""Rewrites that make a program smaller and faster. None changes a bit of any output.

A pass is a pure function of a program, and leaves alone any node that it does not know.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np
from msgspec.structs import astuple, replace

from scorewright.ir.bins import joined, refinement
from scorewright_runtime.arrays import Array, Integers
from scorewright_runtime.ir.nodes import (
    FIRST_GROUP,
    FIRST_INTERVAL,
    MAX_CODES,
    AnyNode,
    Bins,
    Condition,
    Cut,
    FirstMatch,
    Lookup,
    Namespace,
    Recode,
    Sum,
    needed_for,
    operands,
    renamed,
)
from scorewright_runtime.ir.program import Program


def drop_unused(program: Program) -> list[AnyNode]:
    """Keep only the nodes that an output depends on."""
    return needed_for(program.nodes, program.roots)


def merge_duplicates(program: Program) -> Iterator[AnyNode]:
    """Let the first of several equal nodes stand for the others, unless an output names them."""
    roots = set(program.roots)
    first_like: dict[object, str] = {}
    stand_ins: dict[str, str] = {}
    for node in program.nodes:
        if not stand_ins.keys().isdisjoint(operands(node)):
            node = renamed(node, stand_ins)
        first = first_like.setdefault((type(node), astuple(node)[1:]), node.name)
        if first == node.name or node.name in roots:
            yield node
        else:
            stand_ins[node.name] = first


def share_bins(program: Program) -> Iterator[AnyNode]:
    """Read each column once, into bins that are fine enough for all of its readers."""
    names = Namespace(node.name for node in program.nodes)
    alike: defaultdict[tuple[str, type], list[Bins]] = defaultdict(list)
    for node in program.nodes:
        if isinstance(node, Bins):
            alike[node.column, type(node)].append(node)
    replacements: dict[str, list[AnyNode]] = {}
    for (column, _), coarse in alike.items():
        if len(coarse) == 1:
            continue
        fine, tables = refinement(coarse, names.claim(f"bins of {column}"))
        if fine.size <= MAX_CODES:
            for node, table in zip(coarse, tables, strict=True):
                replacements[node.name] = [Recode(node.name, (fine.name,), table, node.size)]
            replacements[coarse[0].name].insert(0, fine)
    for node in program.nodes:
        yield from replacements.get(node.name, [node])


def merge_equal_bins(program: Program) -> Iterator[AnyNode]:
    """Join neighbouring intervals, and groups of categories, that no reader tells apart.

    Every category stays listed, so that one seen in training is never reported as unseen.
    """
    readers: defaultdict[str, list[AnyNode]] = defaultdict(list)
    for node in program.nodes:
        for name in dict.fromkeys(operands(node)):
            readers[name].append(node)
    roots = set(program.roots)
    new_codes: dict[str, Integers] = {}
    for node in program.nodes:
        # Only tables and rules are rewritten here to read the new codes.
        are_known = all(isinstance(r, Lookup | Recode | FirstMatch) for r in readers[node.name])
        if isinstance(node, Bins) and node.name not in roots and readers[node.name] and are_known:
            codes = _merged_codes(node, _uses_of_codes(node, readers[node.name], program.sizes))
            if codes.max() + 1 < node.size:
                new_codes[node.name] = codes
                node = joined(node, codes)
        elif not new_codes.keys().isdisjoint(operands(node)):
            node = _reading_new_codes(node, new_codes, program.sizes)
        yield node


def _uses_of_codes(bins: Bins, readers: Sequence[AnyNode], sizes: Mapping[str, int]) -> list[bytes]:
    """For each code, all that the readers do with it."""
    uses: list[Array] = [np.zeros((bins.size, 0))]
    for reader in readers:
        if isinstance(reader, Lookup | Recode):
            table = table_of(reader, sizes)
            axes = [axis for axis, key in enumerate(reader.keys) if key == bins.name]
            uses += [np.moveaxis(table, axis, 0).reshape(bins.size, -1) for axis in axes]
        elif isinstance(reader, FirstMatch):
            tests = [test for test in chain(*reader.rules) if test.key == bins.name]
            uses += [test.meets(bins.size)[:, None] for test in tests]
    return [row.tobytes() for row in np.hstack(uses)]


def _merged_codes(bins: Bins, uses: list[bytes]) -> Integers:
    if isinstance(bins, Cut):
        is_new = np.ones(bins.size, dtype=np.int64)
        for code in range(FIRST_INTERVAL + 1, FIRST_INTERVAL + 1 + len(bins.edges)):
            is_new[code] = uses[code] != uses[code - 1]
        return np.cumsum(is_new) - 1
    seen: dict[bytes, int] = {}
    groups = [seen.setdefault(use, FIRST_GROUP + len(seen)) for use in uses[FIRST_GROUP:]]
    return np.array([*range(FIRST_GROUP), *groups])


def _first_of_each(codes: Integers) -> Integers:
    """Where each code first stands. They first appear in rising order."""
    return np.maximum.accumulate(codes).searchsorted(np.arange(codes.max() + 1))


def _reading_new_codes(
    node: AnyNode, new_codes: Mapping[str, Integers], sizes: Mapping[str, int]
) -> AnyNode:
    def moved(test: Condition) -> Condition:
        if test.key not in new_codes:
            return test
        return Condition(test.key, tuple(sorted({int(new_codes[test.key][c]) for c in test.codes})))

    if isinstance(node, FirstMatch):
        return FirstMatch(node.name, tuple(tuple(map(moved, rule)) for rule in node.rules))
    if isinstance(node, Lookup | Recode):
        table = table_of(node, sizes)
        for axis, key in enumerate(node.keys):
            if key in new_codes:
                table = table.take(_first_of_each(new_codes[key]), axis)
        return with_table(node, node.keys, table)
    return node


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


def table_of(node: Lookup | Recode, sizes: Mapping[str, int]) -> Array:
    return np.array(node.table).reshape([sizes[key] for key in node.keys])


def with_table(node: Lookup | Recode, keys: Sequence[str], table: Array) -> Lookup | Recode:
    return replace(node, keys=tuple(keys), table=tuple(table.ravel().tolist()))


PASSES = (
    drop_unused,
    merge_duplicates,
    share_bins,
    fold_recodes,
    add_lookups,
    drop_unused,
    merge_equal_bins,
)


def simplify(program: Program) -> Program:
    """Run every pass in order. Making a `Program` of each result checks it."""
    for rewrite in PASSES:
        nodes = tuple(rewrite(program))
        if nodes != program.nodes:
            program = replace(program, nodes=nodes)
    return program
