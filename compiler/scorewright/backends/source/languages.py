"""What differs between languages: constants, types and calls. Each template holds the rest."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import ClassVar, Literal, TypeAlias

from scorewright.backends.source.forests import Forest
from scorewright_runtime import InputError
from scorewright_runtime.ir.program import Input, Label

LanguageName: TypeAlias = Literal["python", "javascript", "commonjs", "c", "java"]

_LINE_WIDTH = 92
_MAX_MASK_BITS = 2**29  # 64 MB
_MAX_MASKED_LEAVES = 256  # of a tree, as a leaf's number is a byte


class Leaves:
    """The type of the leaves that a row reaches in a forest."""


Type: TypeAlias = type[Label | Leaves]


class Identifiers:
    """Hands out free names of lower-case ASCII. Users' text reaches code in no other way.

    >>> claim = Identifiers().claim
    >>> claim("Net income ($)"), claim("net-income"), claim("2nd")
    ('net_income', 'net_income__2', 'n2nd')
    """

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._copies = Counter(reserved)

    def claim(self, title: str) -> str:
        words = re.findall("[a-z0-9]+", title.lower()) or ["column"]
        # The last word says what kind of thing is named, so a long title loses its middle.
        start = "_".join(words[:-1])[:48].rstrip("_")
        stem = f"{start}_{words[-1][:48]}".lstrip("_")
        stem = "n" * stem[0].isdigit() + stem
        self._copies[stem] += 1
        return stem if self._copies[stem] == 1 else f"{stem}__{self._copies[stem]}"


class Language:
    """What most languages have in common. Each subclass states its differences."""

    template: str
    comment = "//"
    both, either = " && ", " || "
    choice = "{test} ? {then} : {otherwise}"
    null = "null"
    # The arguments, of which a language may leave some out:
    #   cut, band   a number, its edges, their count
    #   walk        a forest, its tables, the keys' codes, the count of trees
    #   total       the leaves, their weights, the count of trees, the weights by tree
    calls: ClassVar[dict[str, str]] = {
        "min": "Math.min({}, {})",
        "max": "Math.max({}, {})",
        "product": "{} * {}",
        "cut": "cut({}, {})",
        "band": "band({}, {})",
        "match": "match({}, {})",
        "position": "position({}, {})",
        "walk": "walk({1}, {2})",
        "total": "total({}, {})",
    }

    def constant(self, value: Label | None) -> str:
        if value is None:
            return self.null
        if isinstance(value, str):
            return self.string(value)
        return self.real(value) if isinstance(value, float) else json.dumps(value)

    def string(self, text: str) -> str:
        """A literal on one line, which is safe in a comment too."""
        return json.dumps(text)

    def real(self, value: float) -> str:
        return repr(value)

    def listed(self, cells: Sequence[Label | None]) -> list[str]:
        """The lines of a table's cells."""
        return _lines(self.constant(cell) + "," for cell in cells)

    def is_wide(self, cells: Sequence[Label]) -> bool:
        return any(type(cell) is int and abs(cell) >= 2**31 for cell in cells)

    def fields(self, names: Iterable[str]) -> list[str]:
        """How code refers to each of some columns."""
        return list(map(self.string, names))

    def read(self, column: Input, field: str, is_optional: bool, takes_booleans: bool) -> str:
        """The expression for a column's cell: a number or NaN, or else a text or ""."""
        cell = f"cell(row, {field}, {self.constant(is_optional)})"
        return self._converted(cell, column, field, takes_booleans)

    def _converted(self, cell: str, column: Input, field: str, takes_booleans: bool) -> str:
        if column.kind == "string":
            return f"text({cell}, {field}, {self.constant(takes_booleans)})"
        return f"number({', '.join([cell, field, *map(self.string, column.missing)])})"

    def checked_name(self, name: str) -> str:
        """The name that the file's code goes by, given the user's or none."""
        if name:
            raise InputError("only C and Java take a name; this language uses the file's")
        return name

    def check_size(self, steps: int, tables: int) -> None:
        """Refuse a model that no compiler of the language would take."""


class _Python(Language):
    template = "python.jinja"
    comment = "#"
    both, either = " and ", " or "
    choice = "{then} if {test} else {otherwise}"
    null = "None"
    # A call of a Python function would cost more than any of these.
    calls: ClassVar = Language.calls | {
        "min": "min({}, {})",
        "max": "max({}, {})",
        "cut": "bisect({1}, {0}) + 1 if {0} == {0} else 0",
        "band": "bisect({1}, {0})",
        "match": "{1}.get({0}, 1)",
        "position": "[{1}].index({0})",
        "walk": "{0}({2})",
        "total": "sum(map(getitem, {3}, {0}))",
    }

    def constant(self, value: Label | None) -> str:
        return repr(value) if isinstance(value, bool) else super().constant(value)

    def string(self, text: str) -> str:
        return '"' + text.encode("unicode_escape").decode().replace('"', r"\"") + '"'

    def fits_masks(self, forests: Iterable[Forest]) -> bool:
        """Whether there is room for a bit for each leaf and code, which is faster than a walk."""
        shapes = [(max(f.leaf_counts), len(f.roots) * sum(f.key_sizes)) for f in forests]
        bits = sum(leaves * others for leaves, others in shapes)
        return max(shapes)[0] <= _MAX_MASKED_LEAVES and bits <= _MAX_MASK_BITS

    def read(self, column: Input, field: str, is_optional: bool, takes_booleans: bool) -> str:
        cell = f"row.get({field})" if is_optional else f"row[{field}]"
        kind = "str" if column.kind == "string" else "float"
        slow = self._converted("cell", column, field, takes_booleans)
        return f"cell if type(cell := {cell}) is {kind} else {slow}"


class _JavaScript(Language):
    template = "javascript.jinja"
    calls: ClassVar = Language.calls | {
        "position": "[{1}].indexOf({0})",
        "walk": "walk({1}, [{2}])",
    }

    def __init__(self, *, is_module: bool) -> None:
        self.is_module = is_module

    def constant(self, value: Label | None) -> str:
        is_wide = type(value) is int and abs(value) >= 2**53
        return super().constant(value) + "n" * is_wide


class _C(Language):
    template = "c.jinja"
    types: ClassVar = {
        bool: "bool",
        int: "long long",
        float: "double",
        str: "const char *",
        Leaves: "const int *",
    }
    calls: ClassVar = {
        "min": "smaller({}, {})",
        "max": "larger({}, {})",
        "product": "product({}, {})",
        "cut": "cut({}, {}, {})",
        "band": "band({}, {}, {})",
        "match": "match({0}, {1}, sizeof {1} / sizeof *{1})",
        "position": "position({}, (const double[]){{{}}})",
        "walk": "walk({1}, (const int[]){{{2}}}, {3}, "
        "(const int *[{3} + 8]){{0}}, (int[{3}]){{0}})",
        "total": "total({}, {}, {})",
    }
    # The keywords of C and C++, and the lower-case macros of compilers and standard headers.
    _RESERVED = """alignas alignof and asm auto bitand bitor bool break case catch char class compl
        complex concept const constexpr continue decltype default delete do double else enum errno
        explicit export extern false float for friend goto i386 if imaginary inline int linux long
        mutable namespace new noexcept noreturn not nullptr operator or private protected public
        register requires restrict return short signed sizeof static stderr stdin stdout struct sun
        switch template this throw true try typedef typeid typename typeof union unix unsigned using
        virtual void volatile while xor static_assert thread_local math_errhandling"""

    def constant(self, value: Label | None) -> str:
        # The least integer has no literal: its sign is an operator.
        if type(value) is int and value == -(2**63):
            return f"({value + 1} - 1)"
        return super().constant(value)

    def string(self, text: str) -> str:
        # An octal escape has a fixed length. A question mark may begin a trigraph.
        escaped = re.sub(rb'[^ -~]|["\\?]', lambda byte: b"\\%03o" % ord(byte[0]), text.encode())
        return f'"{escaped.decode()}"'

    def real(self, value: float) -> str:
        # C lets a compiler round a decimal fraction either way.
        is_exact = Decimal(repr(value)) == value
        return repr(value) if is_exact else re.sub(r"\.?0*p", "p", value.hex())

    def fields(self, names: Iterable[str]) -> list[str]:
        return list(map(Identifiers(self._RESERVED.split()).claim, names))

    def read(self, column: Input, field: str, is_optional: bool, takes_booleans: bool) -> str:
        return f"row->{field}"

    def checked_name(self, name: str) -> str:
        if not re.fullmatch("([A-Za-z][A-Za-z0-9_]*)?", name):
            raise InputError(f"{name!r} cannot begin a name in C: use letters, digits and _")
        return name or "model"

    def in_byte_order(self, codes: dict[str, int]) -> list[tuple[str, int]]:
        return sorted(codes.items(), key=lambda pair: pair[0].encode())


class _Java(Language):
    template = "java.jinja"
    types: ClassVar = {bool: "boolean", int: "int", float: "double", str: "String", Leaves: "int[]"}
    # What the 64 kB of a class's initialiser and its 65,535 constants leave room for.
    _MAX_STEPS, _MAX_TABLES = 12_000, 3_000

    def checked_name(self, name: str) -> str:
        if not re.fullmatch(r"(([A-Za-z_]\w*\.)*[A-Za-z_]\w*)?", name, re.ASCII):
            raise InputError(f"{name!r} cannot name a Java class, as Risk or com.acme.Risk can")
        return name or "Model"

    def check_size(self, steps: int, tables: int) -> None:
        if steps > self._MAX_STEPS or tables > self._MAX_TABLES:
            raise InputError(
                f"the model is too large for one Java class: it needs {steps:,} variables and "
                f"{tables:,} tables, where {self._MAX_STEPS:,} and {self._MAX_TABLES:,} fit"
            )

    def packed(self, cells: Sequence[Label | None]) -> str:
        """A table as arguments for `cells`: a separator, then strings. An array literal is code."""
        texts = ["" if c is None else c if isinstance(c, str) else json.dumps(c) for c in cells]
        separator = next(mark for mark in (" ", "|", "\0") if not any(mark in t for t in texts))
        joined = "".join(text + separator for text in texts)
        lines = re.findall(f"(?s).{{1,72}}{re.escape(separator)}|.{{1,72}}", joined)
        # The compiler joins each sum of lines into one constant, which holds 65,535 bytes.
        sums = (lines[start : start + 128] for start in range(0, len(lines), 128))
        constants = ("\n        + ".join(map(self.string, part)) for part in sums)
        return ",\n        ".join([self.string(separator), *constants])


def _lines(words: Iterable[str]) -> list[str]:
    lines: list[str] = []
    for word in words:
        if lines and len(lines[-1]) + len(word) < _LINE_WIDTH:
            lines[-1] += " " + word
        else:
            lines.append(word)
    return lines


LANGUAGES: dict[str, Language] = {
    "python": _Python(),
    "javascript": _JavaScript(is_module=True),
    "commonjs": _JavaScript(is_module=False),
    "c": _C(),
    "java": _Java(),
}
