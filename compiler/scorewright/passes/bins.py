"""Passes on the nodes that read columns."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from scorewright.binning.bins import joined, refinement
from scorewright.passes.tables import table_of, with_table
from scorewright_runtime.arrays import Array, Integers
from scorewright_runtime.limits import MAX_CODES
from scorewright_runtime.names import Namespace
from scorewright_runtime.nodes import (
    FIRST_GROUP,
    FIRST_INTERVAL,
    AnyNode,
    Bins,
    Condition,
    Cut,
    FirstMatch,
    Lookup,
    Recode,
    operands,
)
from scorewright_runtime.program import Program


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
    """Join neighbouring intervals, and groups of levels, that no reader tells apart.

    Every level stays listed, so that a level seen in training is never reported as unseen.
    """
    readers: defaultdict[str, list[AnyNode]] = defaultdict(list)
    for node in program.nodes:
        for name in dict.fromkeys(operands(node)):
            readers[name].append(node)
    roots = set(program.roots)
    new_codes: dict[str, Integers] = {}
    for node in program.nodes:
        if isinstance(node, Bins) and node.name not in roots and readers[node.name]:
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
