"""The rules between a program's parts. Each node has already checked itself."""

import math
from itertools import chain
from typing import TYPE_CHECKING

from scorewright_runtime.arithmetic import MAX_MAGNITUDE
from scorewright_runtime.errors import ModelError
from scorewright_runtime.limits import (
    MAX_CLASSES,
    MAX_CODES,
    MAX_COLUMNS,
    MAX_NODES,
    MAX_TABLE_CELLS,
)
from scorewright_runtime.nodes import (
    AnyNode,
    Band,
    Cut,
    FirstMatch,
    Lookup,
    Match,
    Rank,
    Recode,
    Sum,
    are_distinct,
    is_portable,
    operands,
)

if TYPE_CHECKING:
    from scorewright_runtime.program import Label, Program, Target


class Checker:
    """Checks every reference and index, because the kernel checks none."""

    def __init__(self, program: "Program") -> None:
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
        for column in program.inputs:
            self.subject = f"column {column.name!r}"
            texts = [*column.missing, *(text for text, _ in column.spellings)]
            self.require(all(map(is_portable, texts)), "lists a text that XML cannot hold")
            categories = program.levels.get(column.name, ()) if column.kind == "string" else ()
            self.require(are_distinct([*texts, *categories]), "gives a text two meanings")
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

    def check_target(self, target: "Target") -> None:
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

    def check_labels(self, labels: tuple["Label", ...], node: str) -> None:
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


def _is_usable_label(label: "Label") -> bool:
    if isinstance(label, str):
        return not label or is_portable(label)
    if isinstance(label, float):
        return math.isfinite(label) and str(label) != "-0.0"
    return -(2**63) <= label < 2**63
