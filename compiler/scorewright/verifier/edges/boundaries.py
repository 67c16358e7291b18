"""Finds rows in which a moved cut or a renamed level would change an output.

A value on a cut is not enough: in a list of rules or a tree of tables, most rows never consult
that cut. So each row is scored twice, as it is and as the faulty file would read it.
"""

import numpy as np

from scorewright.verifier.edges.goals import Checklist
from scorewright.verifier.edges.probes import GAPS, Rows
from scorewright.verifier.edges.space import Space, holders
from scorewright.verifier.edges.steering import as_choice, fire_rules
from scorewright_runtime.arrays import Array, Flags, Integers
from scorewright_runtime.nodes import Bins, FirstMatch
from scorewright_runtime.scorer import Scorer

_TRIES_IN_KEPT_ROWS = 4
_TRIES_IN_NEW_ROWS = 1024
_MOST_REDRAWN = 0.5  # the share of a known row's columns that may be redrawn to make a new one


class Boundaries:
    """Each fault is a column, one of its probes, and the probe that it would be taken for.

    A file may repeat a cut or a level in every rule that tests it. So with a `rule_list`, each
    rule has faults of its own, which show only where they switch that rule on or off.
    """

    def __init__(
        self, scorer: Scorer, space: Space, batch_rows: int, rule_list: FirstMatch | None
    ) -> None:
        self._space, self._scorer, self._batch_rows = space, scorer, batch_rows
        self._list = rule_list
        self._rules, self._columns, self._probes, self._mistaken = _faults(space, rule_list)
        self.hidden = np.ones(len(self._columns), dtype=np.bool_)

    def expose(self, kept: Rows, room: int) -> Rows:
        """Look for each fault in the kept rows, then return up to `room` rows for the rest."""
        space = self._space
        checklist = Checklist(self.hidden, _TRIES_IN_KEPT_ROWS)
        while len(faults := self._next_tries(checklist)):
            found = np.empty_like(faults)
            for column in np.unique(self._columns[faults]):
                own = self._columns[faults] == column
                found[own] = holders(kept[column], self._probes[faults[own]], space.random)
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
        faults = checklist.next_tries(self._batch_rows if self._space.work_left > 0 else 0)
        self._space.work_left -= len(faults) * self._space.width
        return faults

    def _variants(self, kept: Rows, count: int) -> Rows:
        random = self._space.random
        rows = kept.take(random.integers(kept.shape[1], size=count), axis=1)
        redrawn = random.random(rows.shape, dtype=np.float32) < random.random(count) * _MOST_REDRAWN
        return np.where(redrawn, self._space.random_rows(count), rows)

    def _lead_to_rules(self, rows: Rows, faults: Integers, node: FirstMatch) -> None:
        """Make each row fire its fault's rule, with the value on one side or the other."""
        columns, each = self._columns[faults], np.arange(len(faults))
        sides = self._space.random.random(len(faults)) < 0.5
        rows[columns, each] = np.where(sides, self._probes[faults], self._mistaken[faults])
        pinned = np.arange(len(rows))[:, None] == columns
        fire_rules(self._space, rows, pinned, node, self._rules[faults])

    def _shows(self, rows: Rows, faults: Integers) -> Flags:
        space, misread = self._space, rows.copy()
        misread[self._columns[faults], np.arange(len(faults))] = self._mistaken[faults]
        right, wrong = (self._scorer.score(space.probes.for_runtime(r)) for r in (rows, misread))
        shows = np.any([right[name] != wrong[name] for name in right], axis=0)
        if self._list is not None:
            before, after = (
                space.codes(space.evaluate(r), self._list.name) for r in (rows, misread)
            )
            shows &= (before == self._rules[faults]) != (after == self._rules[faults])
        return shows


def _faults(space: Space, rule_list: FirstMatch | None) -> Integers:
    """Rule, column, probe and mistaken probe. The rule is 0 where there is no list."""
    faults: set[tuple[int, ...]] = set()
    if rule_list is not None:
        for number, rule in enumerate(rule_list.rules):
            for column, meets in (as_choice(space, condition) for condition in rule):
                if isinstance(column, int):
                    faults.update((number, column, *pair) for pair in _mixups(space, column, meets))
    else:
        for name in (name for name, node in space.nodes.items() if isinstance(node, Bins)):
            (column,) = space.supports[name]
            codes = space.codes(space.sweep, name)[: space.probes.counts[column]]
            faults.update((0, column, *pair) for pair in _mixups(space, column, codes))
    return np.array(sorted(faults), dtype=np.int64).reshape(-1, 4).T


def _mixups(space: Space, column: int, results: Array) -> list[tuple[int, int]]:
    """Pairs of probes with different results, which the smallest fault could confuse."""
    if space.probes.columns[column].kind == "string":
        levels = GAPS + np.flatnonzero(results[GAPS:] != results[-1])
        return [(level, len(results) - 1) for level in levels.tolist()]
    below = (GAPS + np.flatnonzero(np.diff(results[GAPS:]))).tolist()
    return [pair for probe in below for pair in ((probe, probe + 1), (probe + 1, probe))]
