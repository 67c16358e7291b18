"""Finds rows in which a moved cut or a renamed level would change an output.

A value on a cut is not enough: in a list of rules or a tree of tables, most rows never consult
that cut. So each row is scored twice, as it is and as the faulty file would read it.
"""

import numpy as np

from scorewright.verifier.edges.goals import Checklist
from scorewright.verifier.edges.probes import GAPS, Rows
from scorewright.verifier.edges.space import Space, holders
from scorewright.verifier.edges.steering import as_choice, fire_rules
from scorewright_runtime.arrays import Flags, Integers
from scorewright_runtime.nodes import Bins, FirstMatch
from scorewright_runtime.program import Program
from scorewright_runtime.scorer import Scorer

_TRIES_IN_KEPT_ROWS = 4
_TRIES_IN_NEW_ROWS = 1024
_MOST_REDRAWN = 0.5  # the share of a known row's columns that may be redrawn to make a new one


class Boundaries:
    """Each fault is a column, one of its probes, and the probe that it would be taken for."""

    def __init__(self, program: Program, space: Space, batch_rows: int) -> None:
        self._space, self._scorer, self._batch_rows = space, Scorer(program), batch_rows
        self._columns, self._probes, self._mistaken = _faults(space)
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
            self._consult(rows, faults)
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

    def _consult(self, rows: Rows, faults: Integers) -> None:
        """Bring about half of the rows to a rule that their fault would switch on or off."""
        space, columns = self._space, self._columns[faults]
        for node in (node for node in space.nodes.values() if isinstance(node, FirstMatch)):
            wanted = np.full(len(faults), -1)
            for number in space.random.permutation(len(node.rules)):
                for column, meets in (as_choice(space, test) for test in node.rules[number]):
                    own = np.flatnonzero(columns == column)
                    probes, mistaken = self._probes[faults[own]], self._mistaken[faults[own]]
                    taken = (meets[probes] != meets[mistaken]) & (
                        space.random.random(len(own)) < 0.5
                    )
                    wanted[own[taken]] = number
                    if taken.any():
                        rows[column, own[taken]] = np.where(meets[probes], probes, mistaken)[taken]
            led = np.flatnonzero(wanted >= 0)
            part = rows[:, led]
            fire_rules(
                space, part, np.arange(len(rows))[:, None] == columns[led], node, wanted[led]
            )
            rows[:, led] = part

    def _shows(self, rows: Rows, faults: Integers) -> Flags:
        misread = rows.copy()
        misread[self._columns[faults], np.arange(len(faults))] = self._mistaken[faults]
        right, wrong = (
            self._scorer.score(self._space.probes.for_runtime(r)) for r in (rows, misread)
        )
        return np.any([right[name] != wrong[name] for name in right], axis=0)


def _faults(space: Space) -> Integers:
    faults: set[tuple[int, int, int]] = set()
    for name, node in space.nodes.items():
        if isinstance(node, Bins):
            (column,) = space.supports[name]
            codes = space.codes(space.sweep, name)[: space.probes.counts[column]]
            if space.probes.columns[column].kind == "string":
                unseen = len(codes) - 1
                levels = GAPS + np.flatnonzero(codes[GAPS:] != codes[unseen])
                faults.update((column, level, unseen) for level in levels.tolist())
            else:
                for below in (GAPS + np.flatnonzero(np.diff(codes[GAPS:]))).tolist():
                    faults.update([(column, below, below + 1), (column, below + 1, below)])
    return np.array(sorted(faults), dtype=np.int64).reshape(-1, 3).T
