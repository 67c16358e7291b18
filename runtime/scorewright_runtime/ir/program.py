"""A program: input columns, an ordered tuple of nodes, targets and outputs, all checked."""

import math
from collections.abc import Callable, Container, Iterable, Iterator
from functools import cached_property
from itertools import chain, filterfalse
from typing import Any, Literal, TypeAlias, assert_never

from msgspec.structs import replace

from scorewright_runtime.errors import InputError, ModelError
from scorewright_runtime.ir.arithmetic import MAX_MAGNITUDE
from scorewright_runtime.ir.links import Exp, Link, Logistic, Mean, Softmax
from scorewright_runtime.ir.nodes import (
    MAX_CLASSES,
    MAX_CODES,
    MAX_COLUMNS,
    MAX_NODES,
    MAX_TABLE_CELLS,
    MISSING,
    AnyNode,
    Band,
    CodeName,
    CodeNode,
    Cut,
    FirstMatch,
    Lookup,
    Match,
    Namespace,
    Ramp,
    Rank,
    Recode,
    Record,
    Refers,
    Sum,
    Tree,
    ValueName,
    are_distinct,
    columns_read,
    is_portable,
    operands,
    references,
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
        codes = node.code_of_category()
        codes |= {text: codes[category] for text, category in self.spellings if category in codes}
        return codes | dict.fromkeys(("", *self.missing), MISSING)


class _Target(Record, frozen=True, tag_field="target", tag=True):
    name: str


class Classification(_Target, frozen=True):
    """An outcome of two or more classes. Node `decision` gives the predicted class's number."""

    classes: tuple[Label, ...]
    decision: CodeName
    link: Logistic | Softmax | Mean

    @property
    def positive(self) -> int | None:
        """The number of the class that is the event, if there are two classes."""
        if isinstance(self.link, Logistic):
            return self.link.positive
        return 1 if len(self.classes) == 2 else None


class SequencePosition(_Target, frozen=True):
    """One two-class outcome in a sequence of them."""

    classes: tuple[Label, ...]
    decision: CodeName
    link: Logistic

    @property
    def positive(self) -> int:
        return self.link.positive


class Regression(_Target, frozen=True):
    """An amount, which the link gives. Through the logistic it is a fraction from 0 to 1."""

    link: Mean | Exp | Logistic


ClassTarget: TypeAlias = Classification | SequencePosition
Target: TypeAlias = ClassTarget | Regression


class _Output(Record, frozen=True, tag_field="output", tag=True):
    """A column of results. Its `role`, such as "points", holds whatever a clash did to its name."""

    name: str


class LabelOutput(_Output, frozen=True):
    """An output that holds the label of a node's code."""

    node: CodeName
    labels: tuple[Label, ...]
    role: str = ""


class ValueOutput(_Output, frozen=True):
    """An output that holds a node's value."""

    node: ValueName
    role: str = ""


class LinkOutput(_Output, frozen=True):
    """An output that holds result number `position` of the link of target number `target`."""

    target: int
    position: int
    role: str = ""


Output: TypeAlias = LabelOutput | ValueOutput | LinkOutput


class Program(Record, frozen=True, dict=True):
    """All that is needed to score a row. A program that exists has passed every check.

    It has one target, or the positions of a sequence. Their outputs come before any others.
    """

    inputs: tuple[Input, ...]
    nodes: tuple[AnyNode, ...]
    targets: tuple[Target, ...]
    outputs: tuple[Output, ...]

    def __post_init__(self) -> None:
        _Checker(self).check()

    @classmethod
    def of(
        cls,
        inputs: Iterable[Input],
        nodes: Iterable[AnyNode],
        targets: Iterable[Target],
        further: Iterable[Output] = (),
    ) -> "Program":
        """A program with its targets' usual outputs, then `further` ones, all under free names."""
        inputs, targets = tuple(inputs), tuple(targets)
        free = Namespace(column.name for column in inputs).claim
        outputs = chain(_usual_outputs(targets), further)
        named = (replace(o, name=free(o.name), role=o.role or o.name) for o in outputs)
        return cls(inputs, tuple(nodes), targets, tuple(named))

    @property
    def sequence(self) -> bool:
        return isinstance(self.targets[0], SequencePosition)

    @property
    def class_targets(self) -> list[ClassTarget]:
        """The targets, for work that needs them to have classes."""
        targets = [target for target in self.targets if not isinstance(target, Regression)]
        if not targets:
            raise InputError("this needs a model of classes, not one of an amount")
        return targets

    @cached_property
    def target_outputs(self) -> tuple[Output, ...]:
        """The first outputs, which are the usual ones of the targets."""
        return self.outputs[: len(_usual_outputs(self.targets))]

    def output_for(self, role: str) -> Output | None:
        """The first output that has a role, whatever name it was given."""
        return next((output for output in self.outputs if output.role == role), None)

    def link_of(self, output: LinkOutput) -> Link:
        return self.targets[output.target].link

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
        used = {name for node in self.nodes for name in columns_read(node)}
        return tuple(column for column in self.inputs if column.name in used)

    @cached_property
    def used_names(self) -> frozenset[str]:
        return frozenset(column.name for column in self.used_inputs)

    @property
    def percentages(self) -> tuple[str, ...]:
        """The used columns that training wrote as percentages, and that are scored as fractions."""
        return tuple(column.name for column in self.used_inputs if column.unit == "%")

    @cached_property
    def optional_inputs(self) -> frozenset[str]:
        """A sequence's outcomes that may already be known. An absent one is all missing."""
        targets = {target.name for target in self.targets if self.sequence}
        return frozenset(column.name for column in self.inputs if column.name in targets)

    @cached_property
    def categories(self) -> dict[str, set[str | float]]:
        """For each column that a `Match` reads, every category that some node lists."""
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
        return tuple(chain.from_iterable(map(operands, (*self.targets, *self.outputs))))


def _usual_outputs(targets: Iterable[Target]) -> list[Output]:
    return [output for pair in enumerate(targets) for output in _outputs_of(*pair)]


def _outputs_of(number: int, target: Target) -> Iterator[Output]:
    match target:
        case Classification(classes=classes, link=link):
            yield LabelOutput("prediction", target.decision, classes, "prediction")
            for position, label in enumerate(classes):
                yield LinkOutput(f"probability_{label}", number, position, "probability")
            if isinstance(link, Logistic):
                yield ValueOutput("score", link.score, "score")
        case SequencePosition(name=name):
            yield LabelOutput(f"prediction_{name}", target.decision, target.classes, "prediction")
            yield LinkOutput(f"probability_{name}", number, target.positive, "probability")
        case Regression(link=link):
            position = link.positive if isinstance(link, Logistic) else 0
            yield LinkOutput("prediction", number, position, "prediction")
        case _:
            assert_never(target)


def code_sizes(nodes: Iterable[AnyNode]) -> dict[str, int]:
    return {node.name: node.size for node in nodes if isinstance(node, CodeNode)}


class _Checker:
    """Checks the rules between a program's parts: every index, as the kernel checks none."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.sizes: dict[str, int] = {}
        self.magnitudes: dict[str, float] = {}
        kinds = {column.name: column.kind for column in program.inputs}
        self.known: dict[Refers, Container[str]] = {
            Refers.CODE: self.sizes,
            Refers.VALUE: self.magnitudes,
            Refers.NUMBER_COLUMN: {name for name in kinds if kinds[name] == "number"},
            Refers.COLUMN: {name for name in kinds if kinds[name] != "other"},
        }
        self.subject = "program"

    def check(self) -> None:
        program = self.program
        self.require(len(program.inputs) <= MAX_COLUMNS, f"has over {MAX_COLUMNS:,} columns")
        self.require(len(program.nodes) <= MAX_NODES, f"has over {MAX_NODES:,} nodes")
        self.require(are_distinct(node.name for node in program.nodes), "repeats a node's name")
        self.require(bool(program.targets and program.outputs), "needs a target and an output")
        are_positions = all(isinstance(target, SequencePosition) for target in program.targets)
        self.require(are_positions or len(program.targets) == 1, "has several targets")
        for parts in (program.targets, (*program.inputs, *program.outputs)):
            self.require(are_distinct(part.name for part in parts), "repeats a column's name")
            for part in parts:
                self.require(is_portable(part.name), f"cannot name a column {part.name!r}")
        self.check_each("node", program.nodes, self.check_node)
        self.check_each("column", program.inputs, self.check_input)
        self.check_each("target", program.targets, self.check_target)
        self.check_each("output", program.outputs, self.check_output)
        self.subject = "program"
        usual = [replace(output, name="") for output in _usual_outputs(program.targets)]
        given = [replace(output, name="") for output in program.target_outputs]
        self.require(repr(given) == repr(usual), "must begin its outputs with those of its targets")

    def check_each(self, noun: str, parts: Iterable[Any], check: Callable[[Any], None]) -> None:
        for part in parts:
            self.subject = f"{noun} {part.name!r}"
            for refers, names in references(part):
                for name in filterfalse(self.known[refers].__contains__, names):
                    raise ModelError(f"{self.subject} reads {name!r}, which is not {refers.value}")
            check(part)

    def check_node(self, node: AnyNode) -> None:
        match node:
            case Cut() | Band() | Rank():
                pass
            case Match():
                kind = self.program.input_named[node.column].kind
                fits = (isinstance(v, str) == (kind == "string") for v in chain(*node.groups))
                self.require(all(fits), f"has a category that is not a {kind}")
            case Recode() | Lookup():
                cells = 1
                for key in node.keys:
                    cells *= self.sizes[key]
                    self.require(cells <= MAX_TABLE_CELLS, f"has over {MAX_TABLE_CELLS:,} cells")
                self.require(len(node.table) == cells, f"needs a table of {cells} cells")
                if isinstance(node, Lookup):
                    self.magnitudes[node.name] = max(max(node.table), -min(node.table))
            case FirstMatch():
                for test in chain(*node.rules):
                    known = all(0 <= code < self.sizes[test.key] for code in test.codes)
                    self.require(known, f"tests a code that {test.key!r} does not have")
            case Tree():
                sizes = [self.sizes[key] for key in node.keys]
                highest = [max(codes, default=0) for codes in reversed(node.sets)]
                pairs = zip(node.split_keys, node.tests, strict=True)
                known = all((t if t >= 0 else highest[t]) < sizes[key] for key, t in pairs)
                self.require(known, "tests a code that its key does not have")
            case Ramp():
                self.magnitudes[node.name] = node.magnitude
            case Sum():
                magnitude = abs(node.constant) + sum(self.magnitudes[term] for term in node.terms)
                self.require(magnitude < MAX_MAGNITUDE, "can reach 2^20, where sums are not exact")
                self.magnitudes[node.name] = magnitude
            case _:
                assert_never(node)
        if isinstance(node, CodeNode):
            self.require(node.size <= MAX_CODES, f"has over {MAX_CODES:,} codes")
            self.sizes[node.name] = node.size

    def check_input(self, column: Input) -> None:
        if texts := [*column.missing, *(text for text, _ in column.spellings)]:
            self.require(all(map(is_portable, texts)), "lists a text that XML cannot hold")
            categories = self.program.categories.get(column.name, ())
            self.require(are_distinct([*texts, *categories]), "gives a text two meanings")

    def check_target(self, target: Target) -> None:
        match target:
            case Classification(classes=classes) | SequencePosition(classes=classes):
                self.require(
                    2 <= len(classes) <= MAX_CLASSES, f"needs 2 to {MAX_CLASSES:,} classes"
                )
                self.require(len(classes) == target.link.size, "needs a class for each probability")
                self.require(are_distinct(classes), "repeats a class")
                self.require("" not in classes, "has a class without a name")
                self.check_labels(classes, target.decision)
            case Regression():
                self.require(len(target.link.scores) == 1, "needs one score")
            case _:
                assert_never(target)
        match target.link:
            case Logistic(positive=positive):
                self.require(positive in (0, 1), "needs 0 or 1 as its positive class")
            case Softmax() | Mean() | Exp():
                pass
            case _:
                assert_never(target.link)

    def check_output(self, output: Output) -> None:
        match output:
            case LabelOutput():
                self.check_labels(output.labels, output.node)
            case ValueOutput():
                pass
            case LinkOutput():
                self.require(0 <= output.target < len(self.program.targets), "has no such target")
                size = self.program.link_of(output).size
                self.require(0 <= output.position < size, "has no such result of the link")
            case _:
                assert_never(output)

    def check_labels(self, labels: tuple[Label, ...], node: str) -> None:
        self.require(len(labels) == self.sizes[node], f"needs a label for each code of {node!r}")
        self.require(len(set(map(type, labels))) == 1, "needs labels of one type")
        for label in labels:
            self.require(_is_usable_label(label), f"cannot have the label {label!r}")

    def require(self, holds: bool, complaint: str) -> None:
        if not holds:
            raise ModelError(f"{self.subject} {complaint}")


def _is_usable_label(label: Label) -> bool:
    if isinstance(label, str):
        return not label or is_portable(label)
    if isinstance(label, float):
        return math.isfinite(label) and str(label) != "-0.0"
    return -(2**63) <= label < 2**63
