"""Recognises a program whose scores are plain sums of look-ups."""

from typing import NamedTuple

import numpy as np

from scorewright_runtime.arrays import Floats
from scorewright_runtime.ir.links import Link, Logistic
from scorewright_runtime.ir.nodes import Lookup, Sum
from scorewright_runtime.ir.program import Program


class AdditiveScores(NamedTuple):
    """A constant for each score, and by its keys each table: a row a cell, a column a score."""

    constant: Floats
    tables: dict[tuple[str, ...], Floats]


def additive_scores(program: Program, link: Link) -> AdditiveScores | None:
    """The link's scores as tables, or None if they have another shape.

    Of two classes, the tables give the second's log odds, whichever is the positive one.
    """
    nodes = {node.name: node for node in program.nodes}
    lanes = len(link.scores)
    sign = -1.0 if isinstance(link, Logistic) and not link.positive else 1.0
    scores = AdditiveScores(np.zeros(lanes), {})
    for lane, name in enumerate(link.scores):
        score = node if isinstance(node := nodes[name], Sum) else Sum(name, (name,))
        scores.constant[lane] = sign * score.constant
        for term in map(nodes.__getitem__, score.terms):
            if not isinstance(term, Lookup):
                return None
            table = scores.tables.setdefault(term.keys, np.zeros((len(term.table), lanes)))
            table[:, lane] += sign * np.array(term.table)
    return scores
