"""XML elements, and how numbers and labels are spelt in them."""

from collections.abc import Sequence
from typing import TypeAlias

from lxml import etree

from scorewright_runtime.program import Label

Element: TypeAlias = etree._Element

_INTEGERS = range(-(2**31), 2**31)  # what JPMML's integer type holds


def element(tag: str, /, *children: Element, **attributes: Label | None) -> Element:
    """An element with those of the attributes that are not None."""
    made = etree.Element(tag, {k: spelt(v) for k, v in attributes.items() if v is not None})
    made.extend(children)
    return made


def text_element(tag: str, value: Label, /, **attributes: Label) -> Element:
    made = element(tag, **attributes)
    made.text = spelt(value)
    return made


def spelt(value: Label) -> str:
    """Text that reads back as the same value, but for -0.0, which Java orders below 0.0.

    >>> [spelt(value) for value in (True, -0.0, 1e-300)]
    ['true', '0.0', '1e-300']
    """
    if isinstance(value, bool):
        return str(value).lower()
    return str(value + 0.0 if isinstance(value, float) else value)


def label_type(labels: Sequence[Label]) -> str:
    """The PMML type of labels. Integers that are too wide for its own are kept as digits."""
    if isinstance(labels[0], bool):
        return "boolean"
    if isinstance(labels[0], float):
        return "double"
    fit = isinstance(labels[0], int) and all(label in _INTEGERS for label in labels)
    return "integer" if fit else "string"


def reference(field: str) -> Element:
    return element("FieldRef", field=field)


def constant(number: float) -> Element:
    # Without a type, JPMML takes a whole number for an integer, and divides it as one.
    return text_element("Constant", number, dataType="double")


def apply(function: str, *arguments: Element) -> Element:
    return element("Apply", *arguments, function=function)


def combine(function: str, arguments: Sequence[Element]) -> Element:
    """Apply `sum`, `min` or `max`, which a single argument does not need."""
    return arguments[0] if len(arguments) == 1 else apply(function, *arguments)
