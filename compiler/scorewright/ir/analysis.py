"""Recognises the shape of a program's scores."""

from typing import NamedTuple

import numpy as np

from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.links import Link, Logistic, Mean
from scorewright_runtime.ir.nodes import Lookup, Ramp, Sum, Tree
from scorewright_runtime.ir.program import Classification, Label, Program, Regression


def is_amount(program: Program) -> bool:
    """Whether it predicts an amount, and not classes."""
    return isinstance(program.targets[0], Regression)


def positive_class(program: Program) -> Label | None:
    """The event of the first target, if that has two classes."""
    target = program.targets[0]
    if isinstance(target, Regression) or target.positive is None:
        return None
    return target.classes[target.positive]


def logistic_target(program: Program, job: str) -> tuple[Classification, Logistic]:
    """The target and link of a model of two classes with one score, which `job` needs."""
    target = program.targets[0]
    if not (isinstance(target, Classification) and isinstance(target.link, Logistic)):
        raise InputError(f"{job} needs a model of two classes whose score is their log odds")
    return target, target.link


def divisor_of(program: Program) -> float:
    """What the weights are to be divided by, to be in the units of the results."""
    link = program.targets[0].link
    return link.divisor if isinstance(link, Mean) else 1.0


def flattened(program: Program, value: str) -> tuple[float, list[Lookup | Ramp]]:
    """A value as a constant and the terms that are added to it, through any depth of sums."""
    nodes = {node.name: node for node in program.nodes}
    constant, terms, names = 0.0, list[Lookup | Ramp](), [value]
    for node in map(nodes.__getitem__, names):
        if isinstance(node, Sum):
            constant += node.constant
            names += node.terms
        elif isinstance(node, Lookup | Ramp):
            terms.append(node)
    return constant, terms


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


def log_odds_tables(program: Program) -> AdditiveScores | None:
    """The tables of a model of classes, unless they hold votes or the leaves of trees."""
    link = program.class_targets[0].link
    if isinstance(link, Mean) or any(isinstance(node, Tree) for node in program.nodes):
        return None
    return additive_scores(program, link)
