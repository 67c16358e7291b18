"""A program: input columns, an ordered tuple of nodes, and the outputs read from them."""

import math
from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from typing import Literal, NamedTuple, TypeAlias

from scorewright_runtime.arithmetic import MAX_MAGNITUDE
from scorewright_runtime.errors import ModelError
from scorewright_runtime.limits import (
    MAX_CLASSES,
    MAX_CODES,
    MAX_COLUMNS,
    MAX_NODES,
    MAX_TABLE_CELLS,
)
from scorewright_runtime.names import Namespace
from scorewright_runtime.nodes import (
    AnyNode,
    Band,
    Bins,
    CodeNode,
    Cut,
    FirstMatch,
    Lookup,
    Match,
    Rank,
    Recode,
    Record,
    Sum,
    are_distinct,
    is_portable,
    operands,
)

Label: TypeAlias = bool | int | float | str
ColumnKind: TypeAlias = Literal["number", "string", "other"]


class Input(Record, frozen=True):
    """A column of the training table. No node reads one of kind "other", such as a date."""

    name: str
    kind: ColumnKind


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
        _Checker(self).check()

    @cached_property
    def input_names(self) -> list[str]:
        return [column.name for column in self.inputs]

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


class _Checker:
    """Checks every reference and index, because the kernel checks none."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.kinds = {column.name: column.kind for column in program.inputs}
        self.sizes: dict[str, int] = {}
        self.magnitudes: dict[str, float] = {}
        self.subject = "program"

    def check(self) -> None:
        program = self.program
        self.require(len(program.inputs) <= MAX_COLUMNS, f"has over {MAX_COLUMNS:,} columns")
        self.require(len(program.nodes) <= MAX_NODES, f"has over {MAX_NODES:,} nodes")
        self.require(are_distinct(node.name for node in program.nodes), "repeats a node's name")
        self.require(len(program.targets) >= 1, "needs a target")
        self.require(program.sequence or len(program.targets) == 1, "has several targets")
        for parts in (program.inputs, program.targets, program.extras):
            self.require(are_distinct(part.name for part in parts), "repeats a column's name")
            for part in parts:
                self.require(is_portable(part.name), f"cannot name a column {part.name!r}")
        for node in program.nodes:
            self.subject = f"node {node.name!r}"
            self.check_node(node)
        for target in program.targets:
            self.subject = f"target {target.name!r}"
            self.check_target(target)
        for extra in program.extras:
            self.subject = f"output {extra.name!r}"
            if extra.labels:
                self.check_labels(extra.labels, extra.node)
            else:
                self.magnitude(extra.node)

    def check_node(self, node: AnyNode) -> None:
        match node:
            case Cut():
                self.require(self.kinds.get(node.column) == "number", "needs a number column")
            case Match():
                kind = self.kinds.get(node.column)
                self.require(kind in ("number", "string"), "needs a number or string column")
                fits = (isinstance(v, str) == (kind == "string") for v in chain(*node.groups))
                self.require(all(fits), f"has a level that is not a {kind}")
            case Recode() | Lookup():
                cells = 1
                for key in node.keys:
                    cells *= self.size(key)
                    self.require(cells <= MAX_TABLE_CELLS, f"has over {MAX_TABLE_CELLS:,} cells")
                self.require(len(node.table) == cells, f"needs a table of {cells} cells")
            case FirstMatch():
                for test in chain(*node.rules):
                    size = self.size(test.key)
                    known = all(0 <= code < size for code in test.codes)
                    self.require(known, f"tests a code that {test.key!r} does not have")
            case Band() | Rank():
                for name in operands(node):
                    self.magnitude(name)
        if isinstance(node, Lookup):
            self.magnitudes[node.name] = max(max(node.table), -min(node.table))
        elif isinstance(node, Sum):
            magnitude = abs(node.constant) + sum(map(self.magnitude, node.terms))
            self.require(magnitude < MAX_MAGNITUDE, "can reach 2^20, where sums are not exact")
            self.magnitudes[node.name] = magnitude
        else:
            self.require(node.size <= MAX_CODES, f"has over {MAX_CODES:,} codes")
            self.sizes[node.name] = node.size

    def check_target(self, target: Target) -> None:
        classes, link = len(target.classes), target.link
        self.require(2 <= classes <= MAX_CLASSES, f"needs 2 to {MAX_CLASSES:,} classes")
        self.require(classes == 2 or not self.program.sequence, "needs 2 classes in a sequence")
        self.require(are_distinct(target.classes), "repeats a class")
        self.require("" not in target.classes, "has a class without a name")
        self.check_labels(target.classes, target.decision)
        scores = 1 if classes == 2 else classes
        self.require(len(link.scores) == scores, f"needs {scores} scores")
        self.require(link.positive in (0, 1), "needs 0 or 1 as its positive class")
        for score in link.scores:
            self.magnitude(score)

    def check_labels(self, labels: tuple[Label, ...], node: str) -> None:
        self.require(len(labels) == self.size(node), f"needs a label for each code of {node!r}")
        self.require(len(set(map(type, labels))) == 1, "needs labels of one type")
        for label in labels:
            self.require(_is_usable_label(label), f"cannot have the label {label!r}")

    def size(self, name: str) -> int:
        self.require(name in self.sizes, f"reads {name!r}, which is not an earlier code")
        return self.sizes[name]

    def magnitude(self, name: str) -> float:
        self.require(name in self.magnitudes, f"reads {name!r}, which is not an earlier value")
        return self.magnitudes[name]

    def require(self, holds: bool, complaint: str) -> None:
        if not holds:
            raise ModelError(f"{self.subject} {complaint}")


def _is_usable_label(label: Label) -> bool:
    if isinstance(label, str):
        return not label or is_portable(label)
    if isinstance(label, float):
        return math.isfinite(label) and str(label) != "-0.0"
    return -(2**63) <= label < 2**63
