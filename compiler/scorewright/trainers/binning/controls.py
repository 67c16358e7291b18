"""What a modeller may say about one column. docs/scorecard.md explains each setting."""

import math
from collections.abc import Iterable, Mapping
from itertools import chain, pairwise
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from scorewright.ir.bins import value_text
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import are_distinct
from scorewright_runtime.ir.program import Input

Category = str | float


class Control(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The settings of a column. Those that contradict each other are refused at once."""

    type: Literal["number", "string"] | None = None
    cuts: tuple[float, ...] | None = None
    specials: dict[str, float] | None = None
    groups: tuple[Annotated[tuple[Category, ...], Meta(min_length=1)], ...] | None = None
    order: Annotated[tuple[Category, ...], Meta(min_length=1)] | None = None
    trend: Literal["rising", "falling", "peak", "valley", "monotone", "auto", "none"] | None = None
    min_bin_size: Annotated[float, Meta(ge=0)] | None = None
    max_bins: Annotated[int, Meta(ge=1)] | None = None
    unseen: Literal["neutral", "missing", "worst"] | None = None
    unseen_like: Category | None = None
    reason: Annotated[str, Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        for_numbers = self._given("cuts", "specials") or ["type"] * (self.type == "number")
        for_categories = self._given("groups", "order", "unseen", "unseen_like")
        for_categories = for_categories or ["type"] * (self.type == "string")
        fixed = self._given("cuts", "groups")
        for one, other in (
            (for_numbers, for_categories),
            (fixed, self._given("min_bin_size", "max_bins")),
            (self._given("unseen"), self._given("unseen_like")),
        ):
            if one and other:
                raise InputError(f"`{one[0]}` conflicts with `{other[0]}`")
        if not all(low < high for low, high in pairwise((-math.inf, *(self.cuts or ()), math.inf))):
            raise InputError("`cuts` must be finite and rising")
        specials = (self.specials or {}).values()
        if not (are_distinct(specials) and all(map(math.isfinite, specials))):
            raise InputError("`specials` must be finite and distinct")
        if not (are_distinct(chain(*self.groups or ())) and are_distinct(self.order or ())):
            raise InputError("a category is listed twice")
        if self.groups and self.order and list(chain(*self.groups)) != list(self.order):
            raise InputError("`groups` must list the categories of `order`, in that order")

    @property
    def has_categories(self) -> bool:
        """Whether the column's values are categories, even if they are numbers."""
        return self.type == "string" or bool(self._given("groups", "order"))

    @property
    def needs_numbers(self) -> bool:
        return self.type == "number" or bool(self._given("cuts", "specials"))

    @property
    def is_manual(self) -> bool:
        return bool(self._given("cuts", "groups"))

    def listed_groups(self, column: Input) -> list[tuple[Category, ...]]:
        """The categories that `groups` or `order` name, a tuple for each bin."""
        given = self.groups or [(category,) for category in self.order or ()]
        return [tuple(as_category(category, column) for category in group) for group in given]

    def _given(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self, name) is not None]


NO_CONTROL = Control()


def checked_controls(
    columns: Mapping[str, Any] | None, inputs: Iterable[Input]
) -> dict[str, Control]:
    """Read the `columns` parameter of an estimator, and check it against the table."""
    kinds = {column.name: column.kind for column in inputs}
    controls = {}
    for name, settings in (columns or {}).items():
        if name not in kinds:
            raise InputError(f"there are settings for {name!r}, which is not a column")
        controls[name] = control = as_control(name, settings)
        if kinds[name] != "number" and control.needs_numbers:
            raise InputError(f"column {name!r} is set up for numbers, but does not hold numbers")
    return controls


def as_category(category: Category, column: Input) -> Category:
    """A category from the settings in the column's own kind, so that 1 and "1" both serve."""
    if column.kind == "string":
        return value_text(category)
    try:
        return float(category)
    except ValueError:
        raise InputError(f"column {column.name!r} holds numbers, so not {category!r}") from None


def as_control(column: str, settings: Any) -> Control:
    try:
        plain = msgspec.to_builtins(settings, enc_hook=lambda array: array.tolist())
        return msgspec.convert(plain, Control)
    except (msgspec.ValidationError, AttributeError) as error:
        raise InputError(f"the settings of column {column!r}: {error}") from None
