"""Measures what a set of edge rows reaches."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from scorewright.verifier.edges.space import Sample, Space, all_of, flags_at
from scorewright.verifier.edges.visibility import Visibility
from scorewright_runtime.arrays import Flags
from scorewright_runtime.nodes import FirstMatch, Lookup, Recode


class Count(Struct, frozen=True):
    """The total leaves out what is plainly out of reach, but not all that no row can reach."""

    reached: int
    total: int


class Coverage(Struct, frozen=True):
    """What the edge rows reach. They always hold every cut, its neighbours and every level."""

    rows: int
    boundaries: Count  # levels, and sides of cuts, where a fault would change a row's output
    rules: Count  # rules that fire, the default included
    cells: Count  # cells of tables that are read
    weights: Count  # cells that add to an output, read where one grid step would change it
    ties: Count  # band edges that a value sits on, and ties that decide a rank


def count(parts: Iterable[Flags]) -> Count:
    flags = list(parts)
    return Count(sum(int(part.sum()) for part in flags), sum(map(len, flags)))


def measure_tables(
    space: Space, sample: Sample, visibility: Visibility
) -> tuple[Count, Count, Count]:
    """The rules, cells and weights that a sample reaches. It must include the sweep."""
    possible = space.possible_codes()
    # For each look-up that adds to an output, the rows in which some such output is visible.
    seen_in: dict[str, Flags] = {}
    outputs = [(name, np.ones(sample.size, dtype=np.bool_)) for name in visibility.shown]
    for name, visible in [
        *outputs,
        *zip(visibility.hidden, visibility.visible(sample), strict=True),
    ]:
        for leaf in space.leaves[name]:
            seen_in[leaf] = visible | seen_in.get(leaf, False)
    rules, cells, weights = [], [], []
    for name, node in space.nodes.items():
        if isinstance(node, FirstMatch):
            rules.append(flags_at(space.codes(sample, name), node.size)[possible[name]])
        elif isinstance(node, Lookup | Recode):
            read = space.cells(sample, node.keys)
            reached = flags_at(read, len(node.table))
            swept = len(space.supports[name]) <= 1
            counted = reached if swept else all_of([possible[key] for key in node.keys])
            cells.append(reached[counted])
            if name in seen_in:
                weights.append(flags_at(read[seen_in[name]], len(node.table))[counted])
    return count(rules), count(cells), count(weights)
