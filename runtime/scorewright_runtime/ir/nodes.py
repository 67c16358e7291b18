"""The nodes of a program. Each gives every row either a code or a value.

A code is a small integer below the node's size; a value is a float on the weight grid.
A field's type says what it refers to, which is all that traversal, renaming and the check of
references need. A node refuses what is wrong with itself, and `Program` the rest.
"""

import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum
from functools import cache
from itertools import chain
from operator import lt
from typing import Annotated, Any, TypeAlias, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from scorewright_runtime.arrays import Flags, flags_at
from scorewright_runtime.errors import ModelError
from scorewright_runtime.ir.arithmetic import GRID_STEP, MAX_MAGNITUDE, on_grid

# Sizes past which a model is refused. Each lies well above real use.
MAX_COLUMNS = 20_000
MAX_CLASSES = 1_000
MAX_CODES = 65_536  # a code is stored in 16 bits
MAX_RULES = 10_000
MAX_NODES = 500_000
MAX_TABLE_CELLS = 1_048_576
MAX_MODEL_BYTES = 256 * 2**20


MISSING = 0  # the code that `Cut` and `Match` give a missing value
UNSEEN = 1  # the code that `Match` gives a category that it does not list
FIRST_INTERVAL = 1
FIRST_GROUP = 2

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class Refers(Enum):
    """What a name in a field must be the name of."""

    CODE = "an earlier code"
    VALUE = "an earlier value"
    NUMBER_COLUMN = "a number column"
    COLUMN = "a number or string column"


CodeName: TypeAlias = Annotated[str, Refers.CODE]
ValueName: TypeAlias = Annotated[str, Refers.VALUE]
NumberColumn: TypeAlias = Annotated[str, Refers.NUMBER_COLUMN]
Column: TypeAlias = Annotated[str, Refers.COLUMN]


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
    """Number column to code: missing, then the intervals `low <= x < high`, then special values.

    A special value takes its own code, not that of the interval around it.
    """

    column: NumberColumn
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
    """String or coded number column to code: missing, unseen, then each group of categories."""

    column: Column
    groups: tuple[tuple[str | float, ...], ...]

    def __post_init__(self) -> None:
        categories = list(chain.from_iterable(self.groups))
        self._require(all(self.groups), "a group must hold a category")
        self._require(are_distinct(categories), "a category may be listed once")
        for value in categories:
            usable = is_portable(value) if isinstance(value, str) else _has_successor(value)
            self._require(usable, f"{value!r} cannot be a category")

    @property
    def size(self) -> int:
        return FIRST_GROUP + len(self.groups)

    def code_of_category(self) -> dict[str | float, int]:
        return {
            value: code for code, group in enumerate(self.groups, FIRST_GROUP) for value in group
        }


class Band(Node, frozen=True):
    """Value to code: the number of edges at or below the value."""

    value: ValueName
    edges: tuple[float, ...]

    def __post_init__(self) -> None:
        self._require_rising(self.edges)

    @property
    def size(self) -> int:
        return len(self.edges) + 1


class Recode(Node, frozen=True):
    """Codes to code, by a dense table in which the last key varies fastest."""

    keys: tuple[CodeName, ...]
    table: tuple[int, ...]
    size: int

    def __post_init__(self) -> None:
        self._require(bool(self.keys and self.table), "a table needs a key and a cell")
        in_range = min(self.table) >= 0 and max(self.table) < self.size
        self._require(in_range, "codes must lie from 0 to below the size")


class Lookup(Node, frozen=True):
    """Codes to value, by a dense table in which the last key varies fastest."""

    keys: tuple[CodeName, ...]
    table: tuple[float, ...]

    def __post_init__(self) -> None:
        self._require(bool(self.keys and self.table), "a table needs a key and a cell")
        self._require_on_grid(self.table)


class Sum(Node, frozen=True):
    """Values to value: the terms and a constant, added exactly."""

    terms: tuple[ValueName, ...]
    constant: float = 0.0

    def __post_init__(self) -> None:
        self._require_on_grid((self.constant,))


class Condition(Record, frozen=True):
    """True where the code of node `key` is one of `codes`."""

    key: CodeName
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

    values: tuple[ValueName, ...]
    place: int = 0

    def __post_init__(self) -> None:
        self._require(0 <= self.place < len(self.values) <= MAX_CODES, "no value has that place")

    @property
    def size(self) -> int:
        return len(self.values)


class Tree(Node, frozen=True):
    """Codes to code: the number of the leaf that a row reaches, counted from the left.

    The other fields have an entry for each split, in preorder. Split i reads the code of
    `keys[split_keys[i]]`, and has `left_leaves[i]` leaves on its left. Code 0 goes left if
    `missing_left[i]`. Where `tests[i]` is 0 or more, so do the codes from 1 to that; where it is
    negative, so do those in `sets[-1 - tests[i]]`.
    """

    keys: tuple[CodeName, ...]
    split_keys: tuple[int, ...]
    tests: tuple[int, ...]
    missing_left: tuple[bool, ...]
    left_leaves: tuple[int, ...]
    sets: tuple[tuple[int, ...], ...] = ()

    def __post_init__(self) -> None:
        lists = self.split_keys, self.tests, self.missing_left, self.left_leaves
        self._require(len(set(map(len, lists))) == 1, "each split needs an entry in each list")
        self._require(self.size <= MAX_CODES, f"at most {MAX_CODES:,} leaves are allowed")
        has_keys = set(self.split_keys) <= set(range(len(self.keys)))
        self._require(has_keys, "a split reads a key that is not listed")
        self._require(min(self.tests, default=0) >= -len(self.sets), "a split tests no listed set")
        self._require(all(code > 0 for code in chain(*self.sets)), "a set holds codes from 1")
        self.spans()

    @property
    def size(self) -> int:
        return len(self.tests) + 1

    def spans(self) -> list[tuple[int, int, int]]:
        """For each split: its first leaf, the first leaf on its right, and the leaf after its last.

        >>> Tree("t", ("k",), (0, 0), (1, 2), (True, True), (1, 1)).spans()
        [(0, 1, 3), (1, 2, 3)]
        """
        spans, waiting = [], [(0, self.size)]
        for left in self.left_leaves:
            first, end = waiting.pop()
            middle = first + left
            if not first < middle < end:
                raise ModelError(f"node {self.name!r}: a split needs a leaf on each side")
            spans.append((first, middle, end))
            if end - middle > 1:
                waiting.append((middle, end))
            if left > 1:
                waiting.append((first, middle))
        return spans

    def goes_left(self, split: int, size: int) -> Flags:
        """Whether each of the `size` codes of a split's key goes left."""
        test = self.tests[split]
        flags = np.arange(size) <= test if test >= 0 else flags_at(self.sets[-1 - test], size)
        flags[MISSING] = self.missing_left[split]
        return flags


class Ramp(Node, frozen=True):
    """Number column to value: `(x - origin) / run` on the grid, with x clamped to `low` and `high`.

    A missing value gives `missing`.
    """

    column: NumberColumn
    low: float
    high: float
    origin: float
    run: float
    missing: float = 0.0

    def __post_init__(self) -> None:
        self._require_on_grid((self.missing,))
        is_finite = all(map(math.isfinite, (self.low, self.high, self.origin, self.run)))
        self._require(is_finite and self.low <= self.high, "the ends must be finite and in order")
        self._require(abs(self.run) >= 2.0**-900, "the run must not be 0, or close to it")
        self._require(self.magnitude < MAX_MAGNITUDE / 2, "values must be below 2^19")

    @property
    def magnitude(self) -> float:
        ends = (abs((end - self.origin) / self.run) for end in (self.low, self.high))
        return max(max(ends) + GRID_STEP, abs(self.missing))


# A node gives a code or a value by being in one of these unions.
Bins: TypeAlias = Cut | Match
CodeNode: TypeAlias = Cut | Match | Band | Recode | FirstMatch | Rank | Tree
ValueNode: TypeAlias = Lookup | Sum | Ramp
AnyNode: TypeAlias = CodeNode | ValueNode


Part = TypeVar("Part", bound=Record)


def references(part: Record) -> Iterator[tuple[Refers, Sequence[str]]]:
    """The names in a node, link, target or output that refer to nodes or columns, by field."""
    for field, depth, refers in _referring_fields(type(part)):
        items = getattr(part, field) if depth else (getattr(part, field),)
        for _ in range(depth - 1):
            items = tuple(chain.from_iterable(items))
        if refers is None:
            yield from chain.from_iterable(map(references, items))
        else:
            yield refers, items


def operands(part: Record) -> tuple[str, ...]:
    """The names of the nodes that `part` reads, in order, as often as it reads them."""
    return tuple([name for refers, names in references(part) if refers in _NODES for name in names])


def columns_read(part: Record) -> list[str]:
    """The names of the columns that `part` reads."""
    return [name for refers, names in references(part) if refers not in _NODES for name in names]


def renamed(part: Part, new_names: Mapping[str, str]) -> Part:
    """A copy in which the listed names of nodes are replaced, a node's own name included."""

    def new(item: Any) -> Any:
        if isinstance(item, tuple):
            return tuple(map(new, item))
        return new_names.get(item, item) if isinstance(item, str) else renamed(item, new_names)

    fields = [
        field for field, _, refers in _referring_fields(type(part)) if refers in (None, *_NODES)
    ]
    fields += ["name"] * isinstance(part, Node)
    return replace(part, **{field: new(getattr(part, field)) for field in fields})


_NODES = (Refers.CODE, Refers.VALUE)


@cache
def _referring_fields(record: type) -> list[tuple[str, int, Refers | None]]:
    """Each field with names, its depth in tuples, and what it refers to (None for records)."""
    fields: list[tuple[str, int, Refers | None]] = []
    for field, hint in get_type_hints(record, include_extras=True).items():
        depth = 0
        while get_args(hint) and get_origin(hint) is not Annotated:
            depth += get_origin(hint) is tuple
            hint = get_args(hint)[0]  # a tuple's element, or one member of a union
        if get_origin(hint) is Annotated:
            fields.append((field, depth, get_args(hint)[1]))
        elif isinstance(hint, type) and issubclass(hint, Record):
            fields.append((field, depth, None))
    return fields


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
    """Whether every output format can hold `text` as a name or a category. XML is the strictest."""
    return bool(text) and not _NOT_XML.search(text)


def are_distinct(items: Iterable[object]) -> bool:
    listed = list(items)
    return len(set(listed)) == len(listed)


def _has_successor(number: float) -> bool:
    # A single number is tested as the interval up to the next float64, which must be finite.
    return abs(number) < sys.float_info.max


class Namespace:
    """Hands out free names. Case is ignored, as SQL engines ignore it.

    >>> Namespace(["Score"]).claim("score")
    'score_'
    """

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {name.casefold() for name in taken}

    def claim(self, name: str) -> str:
        while name.casefold() in self._taken:
            name += "_"
        self._taken.add(name.casefold())
        return name
