"""What edge rows should reach. A goal proposes rows, and tells which scored rows served it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from scorewright.verifier.edges.probes import Rows
from scorewright.verifier.edges.space import Sample, Space, all_of, flags_at
from scorewright.verifier.edges.steering import (
    distance_to_place,
    fire_rules,
    hit_exactly,
    steer,
    steer_to_codes,
)
from scorewright.verifier.edges.visibility import Visibility
from scorewright_runtime.arithmetic import GRID_STEP
from scorewright_runtime.arrays import Flags, Floats, Integers
from scorewright_runtime.nodes import Band, FirstMatch, Rank, operands


class Checklist:
    """Numbered items to reach. An item gets twice the tries each time, until it is given up."""

    def __init__(self, missing: Flags, most_tries: int) -> None:
        self.missing = missing
        self._tries = np.zeros(len(missing), dtype=np.int32)
        self._most_tries = most_tries

    def next_tries(self, quota: int, ready: Flags | bool = True) -> Integers:
        """An item's number for each try, about `quota` at most. The least tried go first."""
        items = np.flatnonzero(self.missing & ready & (self._tries < self._most_tries))
        items = items[np.argsort(self._tries[items], kind="stable")]
        repeats = np.maximum(self._tries[items], 1)
        fit = np.cumsum(repeats) - repeats < quota
        self._tries[items[fit]] += repeats[fit]
        return np.repeat(items[fit], repeats[fit])

    def tick(self, items: Integers, rows: Integers) -> Integers:
        """Tick off items, each reached by a row, and return the first row of each new one."""
        new = self.missing[items]
        reached, first = np.unique(items[new], return_index=True)
        self.missing[reached] = False
        return rows[new][first]


class Goal(Checklist, ABC):
    @abstractmethod
    def propose(self, quota: int) -> Rows:
        """Rows that may reach missing items. None are left to propose once all are given up."""

    @abstractmethod
    def hits(self, sample: Sample) -> Iterator[tuple[Integers, Integers]]:
        """Items that the sample reaches, beside the rows that reach them."""


class Cells(Goal):
    """Every combination of the keys' codes; with a `score`, in a row where that is visible."""

    def __init__(
        self,
        space: Space,
        keys: tuple[str, ...],
        possible: dict[str, Flags],
        visibility: Visibility,
        score: int | None = None,
    ) -> None:
        super().__init__(all_of([possible[key] for key in keys]).copy(), most_tries=128)
        self._space, self._keys, self._visibility, self._score = space, keys, visibility, score
        self._steered = [k for k in keys if isinstance(space.nodes[k], FirstMatch | Band | Rank)]
        self._pinned = np.zeros((len(space.probes.columns), 1), dtype=np.bool_)
        for key in set(keys).difference(self._steered):
            self._pinned[list(space.supports[key])] = True

    def propose(self, quota: int) -> Rows:
        space = self._space
        cells = self.next_tries(quota, ready=all_of([self._usable(key) for key in self._keys]))
        rows = space.random_rows(len(cells))
        if not len(cells):
            return rows
        shape = [space.sizes[key] for key in self._keys]
        codes = dict(zip(self._keys, np.unravel_index(cells, shape), strict=True))
        # Where keys share columns, the key that has fewer cannot make up for a change.
        for key in sorted(codes, key=lambda key: -len(space.supports[key])):
            space.copy_witnesses(rows, key, codes[key])
        for key in self._steered:
            node = space.nodes[key]
            if isinstance(node, FirstMatch):
                fire_rules(space, rows, self._pinned, node, codes[key])
            elif isinstance(node, Band | Rank):
                steer_to_codes(space, rows, self._pinned, node, codes[key])
        if self._score is not None:
            wanted = np.arange(len(self._visibility.hidden))[:, None] == self._score
            self._visibility.reveal(rows, self._pinned, wanted)
        return rows

    def hits(self, sample: Sample) -> Iterator[tuple[Integers, Integers]]:
        rows = np.arange(sample.size)
        if self._score is not None:
            rows = rows[self._visibility.visible(sample)[self._score]]
        yield self._space.cells(sample, self._keys)[rows], rows

    def _usable(self, key: str) -> Flags:
        """Codes that some row has. A steered key that stands alone is how the others are found."""
        known = flags_at(self._space.codes(self._space.known, key), self._space.sizes[key])
        return known | (self._steered == [*self._keys] == [key])


class VisibleProbes(Goal):
    """Every probe, in a row where each hidden score that its column adds to is visible.

    A row pins many columns at first and fewer each round, so wide programs need few rows.
    """

    def __init__(self, space: Space, visibility: Visibility) -> None:
        self._space, self._visibility = space, visibility
        counts = space.probes.counts
        self._column_of = np.repeat(np.arange(len(counts)), counts)
        self._first_probe = np.cumsum(counts) - counts
        adds = [np.isin(self._column_of, list(space.effects(s))) for s in visibility.hidden]
        super().__init__(np.concatenate(adds), most_tries=16)
        self._round = 0

    def propose(self, quota: int) -> Rows:
        space, scores = self._space, len(self._visibility.hidden)
        pins = max(1, len(self._first_probe) >> (1 + 2 * self._round))
        items = np.flatnonzero(self.missing) if pins > 1 else np.sort(self.next_tries(quota))
        score, probe = np.divmod(items, len(self._column_of))
        together = self._round == 0  # one row may serve every score
        if together:
            probe = np.unique(probe)
            score = np.zeros_like(probe)
        self._round += 1
        column = self._column_of[probe]
        team = space.random.permutation(len(self._first_probe))[column] // pins
        turn = _occurrence(score * len(self._first_probe) + column)
        leaders, row = np.unique(np.column_stack([turn, team, score]), axis=0, return_inverse=True)
        rows = space.random_rows(min(quota, len(leaders)))
        fits = row < quota
        pinned = np.zeros(rows.shape, dtype=np.bool_)
        pinned[column[fits], row[fits]] = True
        rows[column[fits], row[fits]] = (probe - self._first_probe[column])[fits]
        wanted = together | (np.arange(scores)[:, None] == leaders[:quota, 2])
        self._visibility.reveal(rows, pinned, wanted)
        return rows

    def hits(self, sample: Sample) -> Iterator[tuple[Integers, Integers]]:
        probes = sample.rows.T + self._first_probe
        for score, visible in enumerate(self._visibility.visible(sample)):
            items = probes[visible] + score * len(self._column_of)
            yield items.ravel(), np.flatnonzero(visible).repeat(items.shape[1])


class Ties(Goal):
    """A band's value exactly on each edge, or each two neighbours of a rank tied for its place."""

    def __init__(self, space: Space, node: Band | Rank) -> None:
        super().__init__(np.ones(node.size - 1, dtype=np.bool_), most_tries=4)
        self._space, self._node, self._names = space, node, operands(node)
        edges = np.array(node.edges if isinstance(node, Band) else ())
        with np.errstate(over="ignore"):
            self._edges = np.ceil(edges / GRID_STEP) * GRID_STEP  # the lowest value in each band

    def propose(self, quota: int) -> Rows:
        space, node = self._space, self._node
        items = self.next_tries(quota)
        rows = space.random_rows(len(items))
        if not len(items):
            return rows
        free = np.zeros((1, 1), dtype=np.bool_)
        if isinstance(node, Band):
            edges = self._edges[items, None]
            steer(space, rows, free, self._names, lambda values, at: abs(values[0] - edges[at]))
        else:
            steer(space, rows, free, self._names, distance_to_place(node, items, items + 1))
        shortfalls = self._shortfalls(space.evaluate(rows))
        variants = (
            hit_exactly(space, rows[:, [row]], self._effects(item), shortfalls[item, row])
            for row, item in enumerate(items)
            if space.work_left > 0
        )
        return np.hstack([rows, *variants])

    def hits(self, sample: Sample) -> Iterator[tuple[Integers, Integers]]:
        items, rows = np.nonzero(self._shortfalls(sample) == 0)
        code = self._space.codes(sample, self._node.name)[rows]
        decisive = (code == items) | (code == items + 1)
        yield items[decisive], rows[decisive]

    def reached_by(self, sample: Sample) -> Flags:
        ((items, _),) = self.hits(sample)
        return flags_at(items, len(self.missing))

    def _shortfalls(self, sample: Sample) -> Floats:
        values = self._space.values(sample, self._names)
        return (self._edges[:, None] - values) if len(values) == 1 else np.diff(values, axis=0)

    def _effects(self, item: int) -> dict[int, Floats]:
        if isinstance(self._node, Band):
            return self._space.effects(self._node.value)
        first, second = map(self._space.effects, self._names[item : item + 2])
        zero = np.zeros(1)
        return {c: first.get(c, zero) - second.get(c, zero) for c in first | second}


def _occurrence(sorted_keys: Integers) -> Integers:
    """How many equal keys come before each."""
    return np.arange(len(sorted_keys)) - np.searchsorted(sorted_keys, sorted_keys)
