"""A program: input columns, an ordered tuple of nodes, and the outputs read from them."""

from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from typing import Literal, NamedTuple, TypeAlias

from scorewright_runtime.checks import Checker
from scorewright_runtime.names import Namespace
from scorewright_runtime.nodes import (
    MISSING,
    AnyNode,
    Bins,
    CodeNode,
    Match,
    Record,
)

Label: TypeAlias = bool | int | float | str
ColumnKind: TypeAlias = Literal["number", "string", "other"]


class Input(Record, frozen=True):
    """A column of the training table. No node reads one of kind "other", such as a date.

    `missing` lists the texts that mean a missing value, besides the empty one. `spellings` pairs
    each other spelling of a category with that category. `unit` and `decimal` say how the training
    file wrote a number column: its percent or currency sign ("" for none), and its decimal mark.
    """

    name: str
    kind: ColumnKind
    missing: tuple[str, ...] = ()
    spellings: tuple[tuple[str, str], ...] = ()
    unit: str | None = None
    decimal: Literal[".", ","] | None = None

    def codes(self, node: Match) -> dict[str | float, int]:
        """Every text that a node of this string column knows, with its code."""
        codes = node.code_of_level()
        codes |= {text: codes[category] for text, category in self.spellings if category in codes}
        return codes | dict.fromkeys(("", *self.missing), MISSING)


class Link(Record, frozen=True):
    """Scores to class probabilities.

    One score is the log odds of class number `positive` of two, and goes through the logistic.
    Several scores, one for each class, go through the softmax.
    """

    scores: tuple[str, ...]
    positive: int = 1


class Target(Record, frozen=True):
    """An outcome that the program predicts. Node `decision` gives the predicted class's number."""

    name: str
    classes: tuple[Label, ...]
    decision: str
    link: Link


class Extra(Record, frozen=True):
    """A further output: a value node, or a code node with one label for each code."""

    name: str
    node: str
    labels: tuple[Label, ...] = ()


class LabelOutput(NamedTuple):
    """An output column that holds the label of a node's code."""

    name: str
    node: str
    labels: tuple[Label, ...]


class ValueOutput(NamedTuple):
    """An output column that holds a node's value."""

    name: str
    node: str


class ProbabilityOutput(NamedTuple):
    """An output column that holds the probability of one class."""

    name: str
    link: Link
    class_number: int


Output: TypeAlias = LabelOutput | ValueOutput | ProbabilityOutput


class Program(Record, frozen=True, dict=True):
    """All that is needed to score a row. A program that exists has passed every check.

    A `sequence` has a two-class target for each position; any other program has one target.
    """

    inputs: tuple[Input, ...]
    nodes: tuple[AnyNode, ...]
    targets: tuple[Target, ...]
    extras: tuple[Extra, ...] = ()
    sequence: bool = False

    def __post_init__(self) -> None:
        Checker(self).check()

    @cached_property
    def input_names(self) -> list[str]:
        return [column.name for column in self.inputs]

    @cached_property
    def input_named(self) -> dict[str, Input]:
        return {column.name: column for column in self.inputs}

    @cached_property
    def string_columns(self) -> frozenset[str]:
        return frozenset(column.name for column in self.inputs if column.kind == "string")

    @cached_property
    def used_inputs(self) -> tuple[Input, ...]:
        """The columns that some node reads, in training order."""
        used = {node.column for node in self.nodes if isinstance(node, Bins)}
        return tuple(column for column in self.inputs if column.name in used)

    @cached_property
    def optional_inputs(self) -> frozenset[str]:
        """A sequence's outcomes that may already be known. An absent one is all gaps."""
        targets = {target.name for target in self.targets if self.sequence}
        return frozenset(column.name for column in self.inputs if column.name in targets)

    @cached_property
    def levels(self) -> dict[str, set[str | float]]:
        """For each column that a `Match` reads, every level that some node lists."""
        listed: dict[str, set[str | float]] = {}
        for node in self.nodes:
            if isinstance(node, Match):
                listed.setdefault(node.column, set()).update(*node.groups)
        return listed

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The number of codes of each code node."""
        return code_sizes(self.nodes)

    @cached_property
    def roots(self) -> tuple[str, ...]:
        """The nodes that outputs are read from."""
        of_targets = ((target.decision, *target.link.scores) for target in self.targets)
        return (*chain.from_iterable(of_targets), *(extra.node for extra in self.extras))

    @cached_property
    def outputs(self) -> tuple[Output, ...]:
        """The output columns in order, under names that clash with no input."""
        free = Namespace(self.input_names).claim
        outputs: list[Output] = []
        for target in self.targets:
            link = target.link
            suffix = f"_{target.name}" if self.sequence else ""
            outputs.append(
                LabelOutput(free("prediction" + suffix), target.decision, target.classes)
            )
            if self.sequence:
                outputs.append(ProbabilityOutput(free("probability" + suffix), link, link.positive))
                continue
            for number, label in enumerate(target.classes):
                outputs.append(ProbabilityOutput(free(f"probability_{label}"), link, number))
            if len(link.scores) == 1:
                outputs.append(ValueOutput(free("score"), link.scores[0]))
        for extra in self.extras:
            if extra.labels:
                outputs.append(LabelOutput(free(extra.name), extra.node, extra.labels))
            else:
                outputs.append(ValueOutput(free(extra.name), extra.node))
        return tuple(outputs)


def code_sizes(nodes: Iterable[AnyNode]) -> dict[str, int]:
    return {node.name: node.size for node in nodes if isinstance(node, CodeNode)}
