"""Lists the texts that databases and data frames make of a category or of a missing value."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import chain

from msgspec.structs import replace

from scorewright_runtime.ir.nodes import AnyNode, Match, is_portable
from scorewright_runtime.ir.program import Input, Program

NULL_TEXTS = ("nan", "NaN", "None", "<NA>", "NA", "NULL", "null", r"\N")

_TRUTHS = {
    **dict.fromkeys(("yes", "y", "true", "t"), True),
    **dict.fromkeys(("no", "n", "false", "f"), False),
}
# As SQL, Python, R, PostgreSQL's COPY and SQLite write a boolean.
_BOOLEAN_FORMS = {
    True: ("true", "True", "TRUE", "t", "1"),
    False: ("false", "False", "FALSE", "f", "0"),
}
_NUMBER = re.compile(r"[-+]?[0-9]{1,15}(\.[0-9]{1,15})?")
_TIME = re.compile(r"[0-9]{1,2}:[0-9]{2}")


def with_spellings(program: Program, read: Mapping[str, Input] | None = None) -> Program:
    """Let each used column list every text that stands for a category or a missing value.

    `read` holds what the file reader did to each column's training cells.
    """
    used = program.used_names

    def completed(column: Input) -> Input:
        bare = Input(column.name, column.kind)
        if column.name not in used:
            return bare
        categories = program.categories.get(column.name, ()) if column.kind == "string" else ()
        return _completed((read or {}).get(column.name, bare), sorted(map(str, categories)))

    inputs = tuple(map(completed, program.inputs))
    return program if inputs == program.inputs else replace(program, inputs=inputs)


def with_own_spellings(program: Program) -> Iterator[AnyNode]:
    """The nodes, fit to stand in another program: the training file's spellings are categories."""
    derived = with_spellings(program).input_named
    for node in program.nodes:
        if isinstance(node, Match):
            own = set(program.input_named[node.column].spellings)
            others: defaultdict[str | float, list[str]] = defaultdict(list)
            for text, category in sorted(own.difference(derived[node.column].spellings)):
                others[category].append(text)
            groups = ((*group, *chain(*map(others.__getitem__, group))) for group in node.groups)
            node = replace(node, groups=tuple(groups))
        yield node


def _completed(column: Input, categories: Collection[str]) -> Input:
    """A text keeps the meaning that it had in training, and gets none if it could have two."""
    known = {category: category for category in categories}
    known |= {text: own for text, own in column.spellings if own in known and is_portable(text)}
    meanings: defaultdict[str, set[str]] = defaultdict(set)
    truths = _truths(categories)
    for text, category in known.items():
        for form in (*_forms(text), *(_BOOLEAN_FORMS[truths[text]] if text in truths else ())):
            meanings[form].add(category)
    marks = [form for mark in column.missing for form in (mark, *_trimmed(mark))]
    # A rare category is not listed, but its spellings must not pass to another.
    taken = {"", *known, *marks, *(text for text, _ in column.spellings)}
    known |= {form: min(of) for form, of in meanings.items() if len(of) == 1 and form not in taken}
    missing = dict.fromkeys((*marks, *(NULL_TEXTS if column.kind == "string" else ())))
    return replace(
        column,
        missing=tuple(text for text in missing if text not in known and is_portable(text)),
        spellings=tuple(sorted((text, own) for text, own in known.items() if text != own)),
    )


def _truths(categories: Collection[str]) -> dict[str, bool]:
    """The categories that a loader may take for booleans: a yes and a no, or the only one."""
    words = ((category, _TRUTHS.get(category.strip().lower())) for category in categories)
    truths = {category: truth for category, truth in words if truth is not None}
    return truths if len(set(truths.values())) == min(len(categories), 2) else {}


def _trimmed(text: str) -> Iterable[str]:
    return text.strip(), text.strip(" "), text.lstrip(" "), text.rstrip(" ")


def _forms(text: str) -> Iterator[str]:
    """What a text becomes when a loader trims it, or takes it for a number or a time.

    >>> sorted(set(_forms("012 ")))
    ['012', '012 ', '12', '12.0']
    """
    yield from _trimmed(text)
    if _TIME.fullmatch(plain := text.strip()):
        yield f"{plain:0>5}:00"
    elif _NUMBER.fullmatch(plain):
        number = float(plain)
        yield from (repr(number), repr(number).removesuffix(".0"))
        if abs(number) >= 1e7:  # where Java turns to exponents
            digits, exponent = f"{Decimal(repr(number)).normalize():e}".split("e")
            yield f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}"
