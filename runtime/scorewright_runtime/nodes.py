"""The nodes of a program. Each gives every row either a code or a value.

A code is a small integer below the node's size; a value is a float on the weight grid.
A node refuses what is wrong with itself, and `Program` refuses what is wrong between nodes.
"""

import math
import re
import sys
from collections.abc import Iterable, Mapping
from itertools import chain
from operator import lt
from typing import TypeAlias, assert_never

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from scorewright_runtime.arithmetic import MAX_MAGNITUDE, on_grid
from scorewright_runtime.arrays import Flags, flags_at
from scorewright_runtime.errors import ModelError
from scorewright_runtime.limits import MAX_CODES, MAX_RULES

MISSING = 0  # the code that `Cut` and `Match` give a gap
UNSEEN = 1  # the code that `Match` gives a level that it does not list
FIRST_INTERVAL = 1
FIRST_GROUP = 2

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class Record(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Any part of a model file."""


class Node(Record, frozen=True, tag_field="node", tag=True):
    """A named step of a program."""

    name: str

    def _require(self, holds: bool, rule: str) -> None:
        if not holds:
            raise ModelError(f"node {self.name!r}: {rule}")

    def _require_rising(self, edges: tuple[float, ...]) -> None:
        rising = all(map(lt, (-math.inf, *edges), (*edges, math.inf)))
        self._require(rising, "edges must be finite and rising")

    def _require_on_grid(self, weights: tuple[float, ...]) -> None:
        given = np.array(weights, dtype=np.float64)
        self._require(np.abs(given).max() < MAX_MAGNITUDE, "weights must be below 2^20")
        same_bits = on_grid(given).tobytes() == given.tobytes()
        self._require(same_bits, "weights must be multiples of 2^-32, and not -0.0")


class Cut(Node, frozen=True):
    """Number column to code: a gap, then the intervals `low <= x < high`, then special values.

    A special value takes its own code, not that of the interval around it.
    """

    column: str
    edges: tuple[float, ...]
    specials: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        self._require_rising(self.edges)
        self._require(all(map(_has_successor, self.specials)), "special values must be finite")
        self._require(are_distinct(self.specials), "special values must be distinct")

    @property
    def size(self) -> int:
        return FIRST_INTERVAL + len(self.edges) + 1 + len(self.specials)


class Match(Node, frozen=True):
    """String or coded number column to code: a gap, an unseen level, then each group of levels."""

    column: str
    groups: tuple[tuple[str | float, ...], ...]

    def __post_init__(self) -> None:
        levels = list(chain.from_iterable(self.groups))
        self._require(all(self.groups), "a group must hold a level")
        self._require(are_distinct(levels), "a level may be listed once")
        for level in levels:
            usable = is_portable(level) if isinstance(level, str) else _has_successor(level)
            self._require(usable, f"{level!r} cannot be a level")

    @property
    def size(self) -> int:
        return FIRST_GROUP + len(self.groups)

    def code_of_level(self) -> dict[str | float, int]:
        return {
            level: code for code, group in enumerate(self.groups, FIRST_GROUP) for level in group
        }


class Band(Node, frozen=True):
    """Value to code: the number of edges at or below the value."""

    value: str
    edges: tuple[float, ...]

    def __post_init__(self) -> None:
        self._require_rising(self.edges)

    @property
    def size(self) -> int:
        return len(self.edges) + 1


class Recode(Node, frozen=True):
    """Codes to code, by a dense table in which the last key varies fastest."""

    keys: tuple[str, ...]
    table: tuple[int, ...]
    size: int

    def __post_init__(self) -> None:
        self._require(bool(self.keys and self.table), "a table needs a key and a cell")
        in_range = min(self.table) >= 0 and max(self.table) < self.size
        self._require(in_range, "codes must lie from 0 to below the size")


class Lookup(Node, frozen=True):
    """Codes to value, by a dense table in which the last key varies fastest."""

    keys: tuple[str, ...]
    table: tuple[float, ...]

    def __post_init__(self) -> None:
        self._require(bool(self.keys and self.table), "a table needs a key and a cell")
        self._require_on_grid(self.table)


class Sum(Node, frozen=True):
    """Values to value: the terms and a constant, added exactly."""

    terms: tuple[str, ...]
    constant: float = 0.0

    def __post_init__(self) -> None:
        self._require_on_grid((self.constant,))


class Condition(Record, frozen=True):
    """True where the code of node `key` is one of `codes`."""

    key: str
    codes: tuple[int, ...]

    def meets(self, size: int) -> Flags:
        """Whether the condition holds, for each of the `size` codes of its key."""
        return flags_at(self.codes, size)


class FirstMatch(Node, frozen=True):
    """Codes to code: the first rule whose conditions all hold, or the number of rules if none."""

    rules: tuple[tuple[Condition, ...], ...]

    def __post_init__(self) -> None:
        self._require(len(self.rules) <= MAX_RULES, f"at most {MAX_RULES:,} rules are allowed")

    @property
    def size(self) -> int:
        return len(self.rules) + 1


class Rank(Node, frozen=True):
    """Values to code: which value comes `place`-th from the largest (0), the earlier on a tie."""

    values: tuple[str, ...]
    place: int = 0

    def __post_init__(self) -> None:
        self._require(0 <= self.place < len(self.values) <= MAX_CODES, "no value has that place")

    @property
    def size(self) -> int:
        return len(self.values)


Bins: TypeAlias = Cut | Match
CodeNode: TypeAlias = Cut | Match | Band | Recode | FirstMatch | Rank
ValueNode: TypeAlias = Lookup | Sum
AnyNode: TypeAlias = CodeNode | ValueNode


def operands(node: AnyNode) -> tuple[str, ...]:
    """The names of the nodes that `node` reads, in order."""
    match node:
        case Cut() | Match():
            return ()
        case Band():
            return (node.value,)
        case Recode(keys=names) | Lookup(keys=names) | Sum(terms=names) | Rank(values=names):
            return names
        case FirstMatch():
            return tuple(dict.fromkeys(test.key for rule in node.rules for test in rule))
        case _:
            assert_never(node)


def renamed(node: AnyNode, new_names: Mapping[str, str]) -> AnyNode:
    """Copy `node` with its own name and its operands' names replaced where they are listed."""

    def new(name: str) -> str:
        return new_names.get(name, name)

    name = new(node.name)
    match node:
        case Cut() | Match():
            return replace(node, name=name)
        case Band():
            return replace(node, name=name, value=new(node.value))
        case Recode() | Lookup():
            return replace(node, name=name, keys=tuple(map(new, node.keys)))
        case Sum():
            return replace(node, name=name, terms=tuple(map(new, node.terms)))
        case Rank():
            return replace(node, name=name, values=tuple(map(new, node.values)))
        case FirstMatch():
            rules = (tuple(replace(test, key=new(test.key)) for test in r) for r in node.rules)
            return FirstMatch(name, tuple(rules))
        case _:
            assert_never(node)


def needed_for(nodes: Iterable[AnyNode], wanted: Iterable[str]) -> list[AnyNode]:
    """The nodes that the `wanted` ones depend on, themselves included, in their given order."""
    names = set(wanted)
    needed = []
    for node in reversed(list(nodes)):
        if node.name in names:
            names.update(operands(node))
            needed.append(node)
    return needed[::-1]


def is_portable(text: str) -> bool:
    """Whether every output format can hold `text` as a name or a level. XML is the strictest."""
    return bool(text) and not _NOT_XML.search(text)


def are_distinct(items: Iterable[object]) -> bool:
    listed = list(items)
    return len(set(listed)) == len(listed)


def _has_successor(number: float) -> bool:
    # A single number is tested as the interval up to the next float64, which must be finite.
    return abs(number) < sys.float_info.max
