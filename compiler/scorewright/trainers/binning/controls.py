"""What a modeller may say about one column. docs/scorecard.md explains each setting."""

import math
from collections.abc import Iterable, Mapping
from itertools import chain, pairwise
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from scorewright.ir.bins import value_text
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import Bins, Cut, are_distinct
from scorewright_runtime.ir.program import Input

Category = str | float
Wording = Annotated[str, Meta(min_length=1)]

ALL_COLUMNS = "*"
_LIMITS = ("min_bin_size", "min_bads", "significance", "max_bins")
_FOR_ONE_COLUMN = ("use", "type", "groups", "order", "unseen_like", "reason", "reasons", "points")


class Control(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The settings of a column. Those that contradict each other are refused at once."""

    use: bool | None = None
    type: Literal["number", "string"] | None = None
    cuts: tuple[float, ...] | None = None
    specials: dict[str, float] | None = None
    groups: tuple[Annotated[tuple[Category, ...], Meta(min_length=1)], ...] | None = None
    order: Annotated[tuple[Category, ...], Meta(min_length=1)] | None = None
    trend: Literal["rising", "falling", "peak", "valley", "monotone", "auto", "none"] | None = None
    min_bin_size: Annotated[float, Meta(ge=0)] | None = None
    min_bads: Annotated[float, Meta(ge=0)] | None = None
    significance: Annotated[float, Meta(gt=0, le=1)] | None = None
    max_bins: Annotated[int, Meta(ge=1)] | None = None
    missing: Literal["own", "neutral", "worst"] | None = None
    unseen: Literal["neutral", "missing", "worst"] | None = None
    unseen_like: Category | None = None
    reason: Wording | None = None
    reasons: dict[str, Wording] | None = None
    points: dict[str, Annotated[float, Meta(gt=-1e4, lt=1e4)]] | None = None

    def __post_init__(self) -> None:
        for_numbers = self._given("cuts", "specials") or ["type"] * (self.type == "number")
        for_categories = self._given("groups", "order", "unseen", "unseen_like")
        for_categories = for_categories or ["type"] * (self.type == "string")
        fixed = self._given("cuts", "groups")
        for one, other in (
            (for_numbers, for_categories),
            (fixed, self._given(*_LIMITS)),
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

    def is_ordered(self, bins: Bins) -> bool:
        """Whether the column's bins have neighbours: intervals, or categories in an `order`."""
        return isinstance(bins, Cut) or self.order is not None

    def listed_groups(self, column: Input) -> list[tuple[Category, ...]]:
        """The categories that `groups` or `order` name, a tuple for each bin."""
        given = self.groups or [(category,) for category in self.order or ()]
        return [tuple(as_category(category, column) for category in group) for group in given]

    def with_defaults(self, shared: "Control", column: Input) -> "Control":
        """These settings, and those for all columns that suit this one and contradict none."""
        is_number = column.kind == "number" and not self.has_categories
        unsuited = ["unseen"] if is_number else ["cuts", "specials"]
        unsuited += ["trend"] * (not is_number and self.order is None)
        unsuited += ["unseen"] * (self.unseen_like is not None)
        unsuited += _LIMITS if self.is_manual else ["cuts"] * bool(self._given(*_LIMITS))
        open_names = [n for n in self.__struct_fields__ if n not in unsuited and not self._given(n)]
        return msgspec.structs.replace(self, **{n: getattr(shared, n) for n in open_names})

    def _given(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self, name) is not None]


NO_CONTROL = Control()


class Controls(dict[str, Control]):
    """Each column's settings. The modeller has `named` some; the others have those for all."""

    named: frozenset[str] = frozenset()

    def __missing__(self, column: str) -> Control:
        return NO_CONTROL


def checked_controls(columns: Mapping[str, Any] | None, inputs: Iterable[Input]) -> Controls:
    """Read the `columns` parameter of an estimator, and check it against the table."""
    known = {column.name: column for column in inputs}
    given = {name: as_control(name, settings) for name, settings in (columns or {}).items()}
    shared = NO_CONTROL if ALL_COLUMNS in known else given.pop(ALL_COLUMNS, NO_CONTROL)
    if particular := shared._given(*_FOR_ONE_COLUMN):
        raise InputError(f"`{particular[0]}` cannot be set for all columns at once")
    for name, control in given.items():
        if control.use is False:
            continue
        if name not in known:
            raise InputError(f"there are settings for {name!r}, which is not a column")
        if known[name].kind != "number" and control.needs_numbers:
            raise InputError(f"column {name!r} is set up for numbers, but does not hold numbers")
    controls = Controls(
        (name, given.get(name, NO_CONTROL).with_defaults(shared, column))
        for name, column in known.items()
        if name in given or shared != NO_CONTROL
    )
    controls.named = frozenset(given)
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
