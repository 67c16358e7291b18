"""Generates test cases: the rows on which an exported file may differ from its model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorewright.verifier.cases.coverage import (
    Boundaries,
    Coverage,
    Goal,
    count,
    goals_of,
    measure_tables,
)
from scorewright.verifier.cases.probes import ProbedProgram, Probes, Sample
from scorewright.verifier.cases.search import Visibility
from scorewright_runtime.arrays import Integers
from scorewright_runtime.ir.program import Program
from scorewright_runtime.kernel.evaluator import Scorer

# The budget, which specs/verification.md states. The sweep comes on top of it.
MAX_ROWS = 50_000
MAX_CELLS = 40_000_000  # rows times the program's width
MAX_WORK = 1_000_000_000  # cells computed, once for the tables and once for the boundaries
MAX_TIE_WORK = 100_000_000


class GeneratedCases(NamedTuple):
    """The test cases, as a table of the columns that the program uses, and their coverage."""

    table: pa.Table
    coverage: Coverage


def generate_cases(program: Program, *, float32: bool = False) -> GeneratedCases:
    """Test cases that cover a program's bin edges, categories, rules, table cells and ties.

    The same program always gets the same rows. With `float32`, every number is a float32.
    """
    probed = ProbedProgram(program, Probes(program, float32))
    visibility = Visibility(program, probed)
    room = min(MAX_ROWS, MAX_CELLS // probed.width)
    tables, ties = goals_of(probed, visibility)
    # A quarter of the room is held back, so that large tables cannot crowd out the rest.
    kept = _pursue(probed, tables, probed.sweep, room * 3 // 4, MAX_WORK)
    kept = _pursue(probed, ties, kept, room // 20, MAX_TIE_WORK)
    probed.work_left = MAX_WORK
    scorer, exposed = Scorer(program), []
    for rule_list in (*probed.rule_lists, None):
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
