"""Scores tables and single rows with a program, and names the results."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, assert_never

import numpy as np

from scorewright_runtime.arrays import Array, Codes, Floats
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.program import Label, LabelOutput, LinkOutput, Program, ValueOutput
from scorewright_runtime.kernel.evaluator import Evaluator


class Scorer:
    """A program made ready to run."""

    def __init__(self, program: Program) -> None:
        self._program = program
        links = [target.link for target in program.targets]
        *starts, link_results = accumulate((link.size for link in links), initial=0)
        codes: list[str] = []
        values: list[str] = []
        # Each output's name, its position among the codes or the values, and its labels.
        self._outputs: list[tuple[str, int, tuple[Label, ...]]] = []
        for output in program.outputs:
            match output:
                case LabelOutput():
                    self._outputs.append((output.name, len(codes), output.labels))
                    codes.append(output.node)
                case ValueOutput():
                    self._outputs.append((output.name, link_results + len(values), ()))
                    values.append(output.node)
                case LinkOutput():
                    self._outputs.append((output.name, starts[output.target] + output.position, ()))
                case _:
                    assert_never(output)
        self._labels = {name: label_array(labels) for name, _, labels in self._outputs if labels}
        self._evaluator = Evaluator(
            program.inputs, program.nodes, codes=codes, values=values, links=links
        )

    def prepare(self) -> None:
        self._evaluator.prepare()

    def score(self, table: object, threads: int | None = None) -> dict[str, Array]:
        columns = self.score_coded(table, threads)
        for name, labels in self._labels.items():
            columns[name] = labels.take(columns[name])
        return columns

    def score_coded(self, table: object, threads: int | None = None) -> dict[str, Array]:
        """Like `score`, but a label is given as its position among the output's labels."""
        codes, values = self._evaluator.run(self._frame(table), threads)
        return {
            name: (codes if labels else values)[position]
            for name, position, labels in self._outputs
        }

    def score_row(self, row: Mapping[str, Any]) -> dict[str, Label]:
        if optional := self._program.optional_inputs:
            row = {**dict.fromkeys(optional), **row}
        codes, values = self._evaluator.run_row(row)
        return {
            name: labels[codes[position]] if labels else values[position]
            for name, position, labels in self._outputs
        }

    def decisions(self, table: object, threads: int | None = None) -> Codes:
        """The number of the predicted class: a row for each target."""
        return self._of_decisions.run(self._frame(table), threads)[0]

    def probabilities(self, table: object, threads: int | None = None) -> Floats:
        """A row for each class of each target."""
        return self._of_probabilities.run(self._frame(table), threads)[1]

    def link_scores(self, table: object, threads: int | None = None) -> Floats:
        """A row for each score that goes into each target's link."""
        return self._of_link_scores.run(self._frame(table), threads)[1]

    def _frame(self, table: object) -> Frame:
        return Frame.for_program(self._program, table)

    @cached_property
    def _of_decisions(self) -> Evaluator:
        decisions = [target.decision for target in self._program.targets]
        return Evaluator(self._program.inputs, self._program.nodes, codes=decisions)

    @cached_property
    def _of_probabilities(self) -> Evaluator:
        links = [target.link for target in self._program.targets]
        return Evaluator(self._program.inputs, self._program.nodes, links=links)

    @cached_property
    def _of_link_scores(self) -> Evaluator:
        scores = [score for target in self._program.targets for score in target.link.scores]
        return Evaluator(self._program.inputs, self._program.nodes, values=scores)


def label_array(labels: Sequence[Label]) -> Array:
    """Labels in their own type. Strings are held as objects, which rows can share."""
    return np.array(labels, dtype=object if isinstance(labels[0], str) else None)
