"""Builds the edge rows: a sweep of every probe, then a seeded search for what the sweep misses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorewright.verifier.edges.boundaries import Boundaries
from scorewright.verifier.edges.coverage import Coverage, count, measure_tables
from scorewright.verifier.edges.goals import Cells, Goal, Ties, VisibleProbes
from scorewright.verifier.edges.probes import Probes
from scorewright.verifier.edges.space import Sample, Space
from scorewright.verifier.edges.visibility import Visibility
from scorewright_runtime.arrays import Integers
from scorewright_runtime.nodes import Band, FirstMatch, Lookup, Rank, Recode
from scorewright_runtime.program import Program
from scorewright_runtime.scorer import Scorer

# The budget, which specs/verification.md states. The sweep comes on top of it.
MAX_ROWS = 50_000
MAX_CELLS = 40_000_000  # rows times the program's width
MAX_WORK = 1_000_000_000  # cells computed, once for the tables and once for the boundaries
MAX_TIE_WORK = 100_000_000


class EdgeRows(NamedTuple):
    """A table of the program's used columns, and what its rows reach."""

    table: pa.Table
    coverage: Coverage


def edge_rows(program: Program, *, float32: bool = False) -> EdgeRows:
    """Rows that put a program's cuts, levels, rules, cells and ties to the test.

    The same program always gets the same rows. With `float32`, every number is a float32.
    """
    space = Space(program, Probes(program, float32))
    visibility = Visibility(program, space)
    room = min(MAX_ROWS, MAX_CELLS // space.width)
    ties = [Ties(space, node) for node in space.nodes.values() if isinstance(node, Band | Rank)]
    # A quarter of the room is held back, so that large tables cannot crowd out the rest.
    kept = _pursue(space, _table_goals(space, visibility), space.sweep, room * 3 // 4, MAX_WORK)
    kept = _pursue(space, ties, kept, room // 20, MAX_TIE_WORK)
    space.work_left = MAX_WORK
    rule_lists = [node for node in space.nodes.values() if isinstance(node, FirstMatch)]
    scorer, exposed = Scorer(program), []
    for rule_list in (*rule_lists, None):
        boundaries = Boundaries(scorer, space, room, rule_list)
        added = boundaries.expose(kept.rows, space.sweep.size + room - kept.size)
        kept = kept.join(space.evaluate(added))
        exposed.append(~boundaries.hidden)
    coverage = Coverage(
        kept.size,
        count(exposed),
        *measure_tables(space, kept, visibility),
        count(goal.reached_by(kept) for goal in ties),
    )
    return EdgeRows(space.probes.table(kept.rows), coverage)


def _pursue(space: Space, goals: Sequence[Goal], kept: Sample, room: int, work: int) -> Sample:
    """Keep each proposed row that is the first to reach something, until nothing is proposed."""
    space.work_left = work
    _serving_rows(goals, kept)
    limit = kept.size + room
    while kept.size < limit and space.work_left > 0:
        goals = [goal for goal in goals if goal.missing.any()]
        quota = 1 + room // max(len(goals), 1)
        proposed = np.hstack(
            [kept.rows[:, :0], *(goal.propose(quota) for goal in goals if space.work_left > 0)]
        )
        if not proposed.shape[1]:
            break
        sample = space.evaluate(proposed)
        kept = kept.join(sample.take(_serving_rows(goals, sample)[: limit - kept.size]))
        space.known = kept.join(sample)
    return kept


def _serving_rows(goals: Sequence[Goal], sample: Sample) -> Integers:
    serving = [goal.tick(*hit) for goal in goals for hit in goal.hits(sample)]
    return np.unique(np.concatenate([np.arange(0), *serving]))


def _table_goals(space: Space, visibility: Visibility) -> list[Goal]:
    scores_of: dict[str, list[int | None]] = {}
    for score, name in enumerate(visibility.hidden):
        for leaf in space.leaves[name]:
            scores_of.setdefault(leaf, []).append(score)
    wanted: list[tuple[tuple[str, ...], int | None]] = []
    for name, node in space.nodes.items():
        if len(space.supports[name]) <= 1:
            continue  # the sweep reaches all that one column can
        if isinstance(node, FirstMatch | Band | Rank):
            wanted.append(((name,), None))
        elif isinstance(node, Lookup | Recode):
            wanted += [(node.keys, score) for score in (None, *scores_of.get(name, ()))]
    possible = space.possible_codes()
    cells = [
        Cells(space, keys, possible, visibility, score) for keys, score in dict.fromkeys(wanted)
    ]
    return [VisibleProbes(space, visibility), *cells] if visibility.hidden else [*cells]
