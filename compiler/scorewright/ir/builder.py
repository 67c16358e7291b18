"""Collects a trainer's nodes and makes a program of them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from scorewright.ir.passes import simplify
from scorewright.ir.spellings import with_own_spellings, with_spellings
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.arithmetic import GRID_STEP, on_grid
from scorewright_runtime.ir.links import Exp, Logistic, Mean, Softmax
from scorewright_runtime.ir.nodes import (
    AnyNode,
    Band,
    Lookup,
    Namespace,
    Rank,
    Recode,
    Sum,
    renamed,
)
from scorewright_runtime.ir.program import (
    Classification,
    Input,
    Label,
    Output,
    Program,
    Regression,
    Target,
)


@dataclass(frozen=True)
class Outcome:
    """What is predicted. `positive` numbers the class whose log odds the score is, of two."""

    name: str
    classes: tuple[Label, ...]
    positive: int = 1

    @property
    def scores(self) -> int:
        """How many scores the link takes."""
        return 1 if len(self.classes) == 2 else len(self.classes)


class Weights(NamedTuple):
    """One table of an additive score: a row for each cell, a column for each score."""

    title: str
    keys: tuple[str, ...]
    table: Floats


def as_scores(logs: Floats) -> Floats:
    """Each class's log, on the last axis, as scores; of two, the second's less the first's."""
    return logs if logs.shape[-1] > 2 else logs[..., 1:] - logs[..., :1]


class ProgramBuilder:
    """Each method that adds a node returns its name, which is the given one made unique."""

    def __init__(self, inputs: Iterable[Input]) -> None:
        self.inputs = tuple(inputs)
        self.nodes: list[AnyNode] = []
        self._names = Namespace()
        self._uses: Counter[str] = Counter()

    def add(self, node: AnyNode) -> str:
        name = self._free(node.name)
        self.nodes.append(node if name == node.name else replace(node, name=name))
        return name

    def lookup(self, name: str, keys: Iterable[str], table: ArrayLike) -> str:
        """Add a table of weights. This is where they are rounded to the grid, once."""
        name = self._free(name)  # if `add` renamed the node, its table would be checked twice
        self.nodes.append(Lookup(name, tuple(keys), tuple(on_grid(table).ravel().tolist())))
        return name

    def recode(self, name: str, keys: Iterable[str], table: ArrayLike, size: int = 0) -> str:
        codes = np.asarray(table, dtype=np.int64).ravel().tolist()
        return self.add(Recode(name, tuple(keys), tuple(codes), max(size, max(codes) + 1)))

    def sum(self, name: str, terms: Iterable[str], constant: float = 0.0) -> str:
        return self.add(Sum(name, tuple(terms), float(on_grid(constant))))

    def include(self, program: Program) -> dict[str, str]:
        """Add another program's nodes, and return their new names by their old ones."""
        kinds = {column.name: column.kind for column in self.inputs}
        for column in program.used_inputs:
            if kinds.get(column.name) != column.kind:
                raise InputError(f"an inner model needs the {column.kind} column {column.name!r}")
        new_names = {node.name: self._free(node.name) for node in program.nodes}
        self.nodes += [renamed(node, new_names) for node in with_own_spellings(program)]
        return new_names

    def additive_scores(
        self, outcome: Outcome, constant: Floats, tables: Sequence[Weights]
    ) -> list[str]:
        """Add a sum of look-ups for each score. Of two classes, give the second's log odds."""
        sign = 1.0 if outcome.positive else -1.0
        suffixes = [""] if outcome.scores == 1 else [f" for {label}" for label in outcome.classes]
        scores = []
        for lane, suffix in enumerate(suffixes):
            terms = [
                self.lookup(f"weight of {title}{suffix}", keys, sign * table[:, lane])
                for title, keys, table in tables
            ]
            scores.append(self.sum(f"score{suffix}", terms, sign * constant[lane]))
        return scores

    def target(
        self, outcome: Outcome, scores: Sequence[str], cutoff: float = 0.0
    ) -> Classification:
        """Predict the class with the largest score, and the first class on a tie.

        A single score is the log odds of the outcome's positive class, and is compared with
        `cutoff`, which is on the grid.
        """
        if outcome.scores > 1:
            decision = self.add(Rank("decision", tuple(scores)))
            return Classification(outcome.name, outcome.classes, decision, Softmax(tuple(scores)))
        [score] = scores
        if outcome.positive:
            decision = self.add(Band("decision", score, (cutoff + GRID_STEP,)))
        else:
            decision = self.recode("decision", [self.add(Band("side", score, (cutoff,)))], [1, 0])
        link = Logistic(score, outcome.positive)
        return Classification(outcome.name, outcome.classes, decision, link)

    def regression(
        self, name: str, link: Literal["identity", "log", "logit"], score: str, scale: float = 1.0
    ) -> Regression:
        """An amount whose `link` is the score. With the identity, the amount is `scale` times it.

        `scale` is a power of two, which lets weights on the grid stand for amounts of any size.
        """
        if link == "identity":
            return Regression(name, Mean((score,), 1 / scale))
        return Regression(name, Exp(score) if link == "log" else Logistic(score))

    def finish(self, targets: Iterable[Target], further: Iterable[Output] = ()) -> Program:
        """Check the program, run the passes on it, and list its columns' other spellings."""
        return with_spellings(simplify(Program.of(self.inputs, self.nodes, targets, further)))

    def _free(self, name: str) -> str:
        self._uses[name] += 1
        return self._names.claim(name if self._uses[name] == 1 else f"{name} {self._uses[name]}")
