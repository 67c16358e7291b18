"""What test cases must cover, how to propose rows for each kind of item, and what was reached."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import assert_never

import numpy as np
from msgspec import Struct

from scorewright.verifier.cases.probes import (
    MISSING_PROBES,
    ProbedProgram,
    ProbeRows,
    Sample,
    all_of,
    positions_of,
)
from scorewright.verifier.cases.search import (
    Distance,
    Visibility,
    as_choice,
    distance_to_band,
    distance_to_place,
    fire_rules,
    hit_exactly,
    reach_leaves,
    steer,
)
from scorewright_runtime.arrays import Array, Flags, Floats, Integers, flags_at
from scorewright_runtime.ir.arithmetic import GRID_STEP
from scorewright_runtime.ir.nodes import (
    Band,
    Cut,
    FirstMatch,
    Lookup,
    Match,
    Ramp,
    Rank,
    Recode,
    Sum,
    Tree,
    operands,
)
from scorewright_runtime.kernel.evaluator import Scorer

_TRIES_IN_KEPT_ROWS = 4
_TRIES_IN_NEW_ROWS = 1024
_MAX_REDRAWN = 0.5  # the share of a known row's columns that may be redrawn to make a new one


class Count(Struct, frozen=True):
    """How many items were reached, of a total that may include some that no row can reach."""

    reached: int
    total: int


class Coverage(Struct, frozen=True):
    """What the test cases reach. They always hold every edge, its neighbours and every category."""

    rows: int
    boundaries: Count  # categories and sides of edges at which a fault would change an output
    rules: Count  # rules that fire, the default included
    cells: Count  # cells of tables that are read
    weights: Count  # cells that add to an output, read where one grid step would change it
    ties: Count  # band edges that a value sits on, and ties that decide a rank


def count(parts: Iterable[Flags]) -> Count:
    """How many of all the flags are set."""
    flags = list(parts)
    return Count(sum(int(part.sum()) for part in flags), sum(map(len, flags)))


def measure_tables(
    probed: ProbedProgram, sample: Sample, visibility: Visibility
) -> tuple[Count, Count, Count]:
    """The rules, cells and weights that a sample reaches. It must include the sweep."""
    possible = probed.possible_codes()
    # For each look-up that adds to an output, the rows in which some such output is visible.
    seen_in: dict[str, Flags] = {}
    outputs = [(name, np.ones(sample.size, dtype=np.bool_)) for name in visibility.shown]
    outputs += zip(visibility.hidden, visibility.visible(sample), strict=True)
    for name, visible in outputs:
        for leaf in probed.leaves[name]:
            seen_in[leaf] = visible | seen_in.get(leaf, False)
    rules, cells, weights = [], [], []
    for name, node in probed.nodes.items():
        match node:
            case FirstMatch() | Tree():
                rules.append(flags_at(probed.codes(sample, name), node.size)[possible[name]])
            case Lookup() | Recode():
                read = probed.cells(sample, node.keys)
                reached = flags_at(read, len(node.table))
                swept = len(probed.supports[name]) <= 1
                counted = reached if swept else all_of([possible[key] for key in node.keys])
                cells.append(reached[counted])
                if name in seen_in:
                    weights.append(flags_at(read[seen_in[name]], len(node.table))[counted])
            case Cut() | Match() | Band() | Rank() | Sum() | Ramp():
                pass
            case _:
                assert_never(node)
    return count(rules), count(cells), count(weights)


class Checklist:
    """Numbered items to reach. An item gets twice the tries each time, until it is given up."""

    def __init__(self, missing: Flags, max_tries: int) -> None:
        self.missing = missing
        self._tries = np.zeros(len(missing), dtype=np.int32)
        self._max_tries = max_tries

    def next_tries(self, quota: int, ready: Flags | bool = True) -> Integers:
        """An item's number for each try, about `quota` at most. The least tried go first."""
        items = np.flatnonzero(self.missing & ready & (self._tries < self._max_tries))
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
    """Items to cover. A goal proposes rows, and tells which evaluated rows reach its items."""

    @abstractmethod
    def propose(self, quota: int) -> ProbeRows:
        """Rows that may reach missing items. None are left to propose once all are given up."""

    @abstractmethod
    def hits(self, sample: Sample) -> Iterator[tuple[Integers, Integers]]:
        """Items that the sample reaches, beside the rows that reach them."""


class Cells(Goal):
    """Every combination of the keys' codes; with a `score`, in a row where that is visible."""

    def __init__(
        self,
        probed: ProbedProgram,
        keys: tuple[str, ...],
        possible: dict[str, Flags],
        visibility: Visibility,
        score: int | None = None,
    ) -> None:
        super().__init__(all_of([possible[key] for key in keys]).copy(), max_tries=128)
        self._probed, self._keys, self._visibility, self._score = probed, keys, visibility, score
        self._steered = {key: move for key in keys if (move := _move_for(probed, key))}
        self._pinned = np.zeros((len(probed.probes.columns), 1), dtype=np.bool_)
        for key in set(keys).difference(self._steered):
            self._pinned[list(probed.supports[key])] = True

    def propose(self, quota: int) -> ProbeRows:
        probed = self._probed
        cells = self.next_tries(quota, ready=all_of([self._usable(key) for key in self._keys]))
        rows = probed.random_rows(len(cells))
        if not len(cells):
            return rows
        shape = [probed.sizes[key] for key in self._keys]
        codes = dict(zip(self._keys, np.unravel_index(cells, shape), strict=True))
        # Where keys share columns, the key that has fewer cannot make up for a change.
        for key in sorted(codes, key=lambda key: -len(probed.supports[key])):
            probed.copy_witnesses(rows, key, codes[key])
        for key, move in self._steered.items():
            move(rows, self._pinned, codes[key])
        if self._score is not None:
            wanted = np.arange(len(self._visibility.hidden))[:, None] == self._score
            self._visibility.reveal(rows, self._pinned, wanted)
        return rows

    def hits(self, sample: Sample) -> Iterator[tuple[Integers, Integers]]:
        rows = np.arange(sample.size)
        if self._score is not None:
            rows = rows[self._visibility.visible(sample)[self._score]]
        yield self._probed.cells(sample, self._keys)[rows], rows

    def _usable(self, key: str) -> Flags:
        """The key's codes that a known row has, or all if it is the only key and steered."""
        known = flags_at(self._probed.codes(self._probed.known, key), self._probed.sizes[key])
        return known | ([*self._steered] == [*self._keys] == [key])


def _move_for(
    probed: ProbedProgram, name: str
) -> Callable[[ProbeRows, Flags, Integers], None] | None:
    """The search that moves rows to wanted codes of a node, or None if it has none."""
    match node := probed.nodes[name]:
        case FirstMatch():
            return lambda rows, pinned, codes: fire_rules(probed, rows, pinned, node, codes)
        case Tree():
            return lambda rows, pinned, codes: reach_leaves(probed, rows, pinned, node, codes)
        case Band():
            names, distance = operands(node), partial(distance_to_band, node)
        case Rank():
            names, distance = operands(node), partial(distance_to_place, node)
        case Cut() | Match() | Recode() | Lookup() | Sum() | Ramp():
            return None
        case _:
            assert_never(node)
    return lambda rows, pinned, codes: steer(probed, rows, pinned, names, distance(codes))


class VisibleProbes(Goal):
    """Every probe, in a row where each hidden score that its column adds to is visible.

    A row pins many columns at first and fewer each round, so wide programs need few rows.
    """

    def __init__(self, probed: ProbedProgram, visibility: Visibility) -> None:
        self._probed, self._visibility = probed, visibility
        counts = probed.probes.counts
        self._column_of = np.repeat(np.arange(len(counts)), counts)
        self._first_probe = np.cumsum(counts) - counts
        adds = [np.isin(self._column_of, list(probed.effects(s))) for s in visibility.hidden]
        super().__init__(np.concatenate(adds), max_tries=16)
        self._round = 0

    def propose(self, quota: int) -> ProbeRows:
        probed, scores = self._probed, len(self._visibility.hidden)
        pins = max(1, len(self._first_probe) >> (1 + 2 * self._round))
        items = np.flatnonzero(self.missing) if pins > 1 else np.sort(self.next_tries(quota))
        score, probe = np.divmod(items, len(self._column_of))
        together = self._round == 0  # one row may serve every score
        if together:
            probe = np.unique(probe)
            score = np.zeros_like(probe)
        self._round += 1
        column = self._column_of[probe]
        team = probed.random.permutation(len(self._first_probe))[column] // pins
        turn = _occurrence(score * len(self._first_probe) + column)
        leaders, row = np.unique(np.column_stack([turn, team, score]), axis=0, return_inverse=True)
        rows = probed.random_rows(min(quota, len(leaders)))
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

    def __init__(self, probed: ProbedProgram, node: Band | Rank) -> None:
        super().__init__(np.ones(node.size - 1, dtype=np.bool_), max_tries=4)
        self._probed, self._node, self._names = probed, node, operands(node)
        self._edges: Floats | None = None
        self._distance: Callable[[Integers], Distance]
        match node:
            case Band():
                with np.errstate(over="ignore"):  # the lowest value on the grid in each band
                    lows = np.ceil(np.array(node.edges)[:, None] / GRID_STEP) * GRID_STEP
                self._edges = lows
                self._distance = lambda items: lambda values, at: abs(values[0] - lows[items[at]])
            case Rank():
                self._distance = lambda items: distance_to_place(node, items, items + 1)
            case _:
                assert_never(node)

    def propose(self, quota: int) -> ProbeRows:
        probed = self._probed
        items = self.next_tries(quota)
        rows = probed.random_rows(len(items))
        if not len(items):
            return rows
        free = np.zeros((1, 1), dtype=np.bool_)
        steer(probed, rows, free, self._names, self._distance(items))
        shortfalls = self._shortfalls(probed.evaluate(rows))
        variants = (
            hit_exactly(probed, rows[:, [row]], self._effects(item), shortfalls[item, row])
            for row, item in enumerate(items)
            if probed.work_left > 0
        )
        return np.hstack([rows, *variants])

    def hits(self, sample: Sample) -> Iterator[tuple[Integers, Integers]]:
        items, rows = np.nonzero(self._shortfalls(sample) == 0)
        code = self._probed.codes(sample, self._node.name)[rows]
        decisive = (code == items) | (code == items + 1)
        yield items[decisive], rows[decisive]

    def reached_by(self, sample: Sample) -> Flags:
        ((items, _),) = self.hits(sample)
        return flags_at(items, len(self.missing))

    def _shortfalls(self, sample: Sample) -> Floats:
        """For each item and row, what the item's value lacks to reach its edge or its rival."""
        values = self._probed.values(sample, self._names)
        return np.diff(values, axis=0) if self._edges is None else self._edges - values

    def _effects(self, item: int) -> dict[int, Floats]:
        if self._edges is not None:
            return self._probed.effects(*self._names)
        first, second = map(self._probed.effects, self._names[item : item + 2])
        zero = np.zeros(1)
        return {c: first.get(c, zero) - second.get(c, zero) for c in first | second}


def goals_of(probed: ProbedProgram, visibility: Visibility) -> tuple[list[Goal], list[Ties]]:
    """The goals that cover a program's tables and rules, and those that cover its ties."""
    scores_of: dict[str, list[int | None]] = {}
    for score, name in enumerate(visibility.hidden):
        for leaf in probed.leaves[name]:
            scores_of.setdefault(leaf, []).append(score)
    wanted: list[tuple[tuple[str, ...], int | None]] = []
    ties: list[Ties] = []
    for name, node in probed.nodes.items():
        keys: tuple[str, ...] = (name,)
        match node:
            case Cut() | Match() | Sum() | Ramp():
                continue
            case Lookup() | Recode():
                keys = node.keys
            case Band() | Rank():
                ties.append(Ties(probed, node))
            case FirstMatch() | Tree():
                pass
            case _:
                assert_never(node)
        if len(probed.supports[name]) > 1:  # the sweep reaches all that one column can
            wanted += [(keys, score) for score in (None, *scores_of.get(name, ()))]
    possible = probed.possible_codes()
    cells = [
        Cells(probed, keys, possible, visibility, score) for keys, score in dict.fromkeys(wanted)
    ]
    return [VisibleProbes(probed, visibility), *cells] if visibility.hidden else [*cells], ties


def _occurrence(sorted_keys: Integers) -> Integers:
    """How many equal keys come before each."""
    return np.arange(len(sorted_keys)) - np.searchsorted(sorted_keys, sorted_keys)


class Boundaries:
    """Finds rows in which a moved edge or a renamed category would change an output.

    A fault is a column, one of its probes, and the probe that a faulty file would take it for.
    A value on an edge is not enough to show one, as most rows never consult that edge in a list
    of rules or a tree of tables. So each row is scored as it is and as it would be misread.

    A file may repeat an edge or a category in every rule that tests it. So with a `rule_list`,
    each rule has faults of its own, which show only where they switch that rule on or off.
    """

    def __init__(
        self, scorer: Scorer, probed: ProbedProgram, batch_rows: int, rule_list: FirstMatch | None
    ) -> None:
        self._probed, self._scorer, self._batch_rows = probed, scorer, batch_rows
        self._list = rule_list
        self._rules, self._columns, self._probes, self._mistaken = _faults(probed, rule_list)
        self.hidden = np.ones(len(self._columns), dtype=np.bool_)

    def expose(self, kept: ProbeRows, room: int) -> ProbeRows:
        """Look for each fault in the kept rows, then return up to `room` rows for the rest."""
        probed = self._probed
        checklist = Checklist(self.hidden, _TRIES_IN_KEPT_ROWS)
        while len(faults := self._next_tries(checklist)):
            found = np.empty_like(faults)
            for column in np.unique(self._columns[faults]):
                own = self._columns[faults] == column
                found[own] = positions_of(kept[column], self._probes[faults[own]], probed.random)
            self.hidden[faults[self._shows(kept.take(found, axis=1), faults)]] = False
        added = kept[:, :0]
        checklist = Checklist(self.hidden, _TRIES_IN_NEW_ROWS)
        while added.shape[1] < room and len(faults := self._next_tries(checklist)):
            rows = self._variants(kept, len(faults))
            if self._list is not None:
                self._lead_to_rules(rows, faults, self._list)
            rows[self._columns[faults], np.arange(len(faults))] = self._probes[faults]
            shown = np.flatnonzero(self._shows(rows, faults))
            _, first = np.unique(faults[shown], return_index=True)
            chosen = shown[first][: room - added.shape[1]]
            self.hidden[faults[chosen]] = False
            added = np.hstack([added, rows[:, chosen]])
        return added

    def _next_tries(self, checklist: Checklist) -> Integers:
        faults = checklist.next_tries(self._batch_rows if self._probed.work_left > 0 else 0)
        self._probed.work_left -= len(faults) * self._probed.width
        return faults

    def _variants(self, kept: ProbeRows, count: int) -> ProbeRows:
        random = self._probed.random
        rows = kept.take(random.integers(kept.shape[1], size=count), axis=1)
        redrawn = random.random(rows.shape, dtype=np.float32) < random.random(count) * _MAX_REDRAWN
        return np.where(redrawn, self._probed.random_rows(count), rows)

    def _lead_to_rules(self, rows: ProbeRows, faults: Integers, node: FirstMatch) -> None:
        """Make each row fire its fault's rule, with the value on one side or the other."""
        columns, each = self._columns[faults], np.arange(len(faults))
        sides = self._probed.random.random(len(faults)) < 0.5
        rows[columns, each] = np.where(sides, self._probes[faults], self._mistaken[faults])
        pinned = np.arange(len(rows))[:, None] == columns
        fire_rules(self._probed, rows, pinned, node, self._rules[faults])

    def _shows(self, rows: ProbeRows, faults: Integers) -> Flags:
        probed, misread = self._probed, rows.copy()
        misread[self._columns[faults], np.arange(len(faults))] = self._mistaken[faults]
        right, wrong = (self._scorer.score(probed.probes.for_runtime(r)) for r in (rows, misread))
        shows = np.any([right[name] != wrong[name] for name in right], axis=0)
        if self._list is not None:
            before, after = (
                probed.codes(probed.evaluate(r), self._list.name) for r in (rows, misread)
            )
            shows &= (before == self._rules[faults]) != (after == self._rules[faults])
        return shows


def _faults(probed: ProbedProgram, rule_list: FirstMatch | None) -> Integers:
    """Rule, column, probe and mistaken probe. The rule is 0 where there is no list."""
    faults: set[tuple[int, ...]] = set()
    if rule_list is not None:
        for number, rule in enumerate(rule_list.rules):
            for column, meets in (as_choice(probed, condition) for condition in rule):
                if isinstance(column, int):
                    faults.update(
                        (number, column, *pair) for pair in _mixups(probed, column, meets)
                    )
    else:
        for name in probed.binnings:
            (column,) = probed.supports[name]
            codes = probed.codes_by_probe(name)
            faults.update((0, column, *pair) for pair in _mixups(probed, column, codes))
    return np.array(sorted(faults), dtype=np.int64).reshape(-1, 4).T


def _mixups(probed: ProbedProgram, column: int, results: Array) -> list[tuple[int, int]]:
    """Pairs of probes with different results, which the smallest fault could confuse."""
    if probed.probes.columns[column].kind == "string":
        categories = MISSING_PROBES + np.flatnonzero(results[MISSING_PROBES:] != results[-1])
        return [(probe, len(results) - 1) for probe in categories.tolist()]
    below = (MISSING_PROBES + np.flatnonzero(np.diff(results[MISSING_PROBES:]))).tolist()
    return [pair for probe in below for pair in ((probe, probe + 1), (probe + 1, probe))]
