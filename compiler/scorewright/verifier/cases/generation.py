"""Generates the test cases: a sweep of every probe, then a seeded search for what it misses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorewright.verifier.cases.coverage import (
    Boundaries,
    Cells,
    Coverage,
    Goal,
    Ties,
    VisibleProbes,
    count,
    measure_tables,
)
from scorewright.verifier.cases.probes import ProbedProgram, Probes, Sample
from scorewright.verifier.cases.search import Visibility
from scorewright_runtime.arrays import Integers
from scorewright_runtime.nodes import Band, FirstMatch, Lookup, Rank, Recode
from scorewright_runtime.program import Program
from scorewright_runtime.scorer import Scorer

# The budget, which specs/verification.md states. The sweep comes on top of it.
MAX_ROWS = 50_000
MAX_CELLS = 40_000_000  # rows times the program's width
MAX_WORK = 1_000_000_000  # cells computed, once for the tables and once for the boundaries
MAX_TIE_WORK = 100_000_000


class GeneratedCases(NamedTuple):
    """A table of the program's used columns, and what its rows reach."""

    table: pa.Table
    coverage: Coverage


def generate_cases(program: Program, *, float32: bool = False) -> GeneratedCases:
    """Rows that put a program's cuts, levels, rules, cells and ties to the test.

    The same program always gets the same rows. With `float32`, every number is a float32.
    """
    probed = ProbedProgram(program, Probes(program, float32))
    visibility = Visibility(program, probed)
    room = min(MAX_ROWS, MAX_CELLS // probed.width)
    ties = [Ties(probed, node) for node in probed.nodes.values() if isinstance(node, Band | Rank)]
    # A quarter of the room is held back, so that large tables cannot crowd out the rest.
    kept = _pursue(probed, _table_goals(probed, visibility), probed.sweep, room * 3 // 4, MAX_WORK)
    kept = _pursue(probed, ties, kept, room // 20, MAX_TIE_WORK)
    probed.work_left = MAX_WORK
    rule_lists = [node for node in probed.nodes.values() if isinstance(node, FirstMatch)]
    scorer, exposed = Scorer(program), []
    for rule_list in (*rule_lists, None):
        boundaries = Boundaries(scorer, probed, room, rule_list)
        added = boundaries.expose(kept.rows, probed.sweep.size + room - kept.size)
        kept = kept.join(probed.evaluate(added))
        exposed.append(~boundaries.hidden)
    coverage = Coverage(
        kept.size,
        count(exposed),
        *measure_tables(probed, kept, visibility),
        count(goal.reached_by(kept) for goal in ties),
    )
    return GeneratedCases(probed.probes.table(kept.rows), coverage)


def _pursue(
    probed: ProbedProgram, goals: Sequence[Goal], kept: Sample, room: int, work: int
) -> Sample:
    """Keep each proposed row that is the first to reach something, until nothing is proposed."""
    probed.work_left = work
    _serving_rows(goals, kept)
    limit = kept.size + room
    while kept.size < limit and probed.work_left > 0:
        goals = [goal for goal in goals if goal.missing.any()]
        quota = 1 + room // max(len(goals), 1)
        proposed = np.hstack(
            [kept.rows[:, :0], *(goal.propose(quota) for goal in goals if probed.work_left > 0)]
        )
        if not proposed.shape[1]:
            break
        sample = probed.evaluate(proposed)
        kept = kept.join(sample.take(_serving_rows(goals, sample)[: limit - kept.size]))
        probed.known = kept.join(sample)
    return kept


def _serving_rows(goals: Sequence[Goal], sample: Sample) -> Integers:
    serving = [goal.tick(*hit) for goal in goals for hit in goal.hits(sample)]
    return np.unique(np.concatenate([np.arange(0), *serving]))


def _table_goals(probed: ProbedProgram, visibility: Visibility) -> list[Goal]:
    scores_of: dict[str, list[int | None]] = {}
    for score, name in enumerate(visibility.hidden):
        for leaf in probed.leaves[name]:
            scores_of.setdefault(leaf, []).append(score)
    wanted: list[tuple[tuple[str, ...], int | None]] = []
    for name, node in probed.nodes.items():
        if len(probed.supports[name]) <= 1:
            continue  # the sweep reaches all that one column can
        if isinstance(node, FirstMatch | Band | Rank):
            wanted.append(((name,), None))
        elif isinstance(node, Lookup | Recode):
            wanted += [(node.keys, score) for score in (None, *scores_of.get(name, ()))]
    possible = probed.possible_codes()
    cells = [
        Cells(probed, keys, possible, visibility, score) for keys, score in dict.fromkeys(wanted)
    ]
    return [VisibleProbes(probed, visibility), *cells] if visibility.hidden else [*cells]
