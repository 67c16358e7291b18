"""What may enter a model: which columns, categories and classes, and what deserves a warning.

specs/binning.md states each test.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from itertools import islice, pairwise
from statistics import median_low

import numpy as np
from scipy.special import chdtrc

from scorewright.ir.bins import BinnedColumn, ordinary_codes, value_text, weighted_codes
from scorewright.ir.builder import Outcome
from scorewright.ir.description import Counts
from scorewright.ir.spellings import NULL_TEXTS
from scorewright.trainers.binning.controls import Category
from scorewright.trainers.binning.statistics import (
    independence_statistic,
    log_likelihood,
    mutual_information,
)
from scorewright.trainers.sketches import CategorySketch, NumberSketch
from scorewright_runtime.arrays import Array, Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import Cut, Match

_SAMPLE = 200  # of a column's values, to tell what they are


class LeftOut(Exception):
    """Carries the reason why a column must stay out of the model. It quotes no cell."""


def require_signal(column: BinnedColumn) -> None:
    bins, counts = column
    filled = counts.sum(axis=1) > 0
    if filled.sum() < 2:
        if isinstance(bins, Cut) and bins.edges and filled[ordinary_codes(bins)].any():
            raise LeftOut("has all its numbers in one interval of its `cuts` (where 30% is 0.3)")
        raise LeftOut("is empty" if filled[0] else "is constant")
    if isinstance(bins, Match) and len(bins.groups) > FEW_CATEGORIES:
        # So many rates would fit noise well enough to earn the column a weight.
        statistic, freedom = independence_statistic(counts[weighted_codes(bins)])
        if not chdtrc(freedom, statistic) < _MAX_P_VALUE:
            many = f"{len(bins.groups):,} categories"
            raise LeftOut(f"has {many}, which differ no more than by chance")


# Categories

FEW_CATEGORIES = 32
MAX_CATEGORIES = 4_096
_MAX_P_VALUE = 1e-3
_MIN_CATEGORY_ROWS = 10
_MAX_ROWS_OF_ONE_PERSON = 14
_MIN_ROWS_AMONG_PERSONS = 50
_MAX_ROWS_OF_COUNT_TABLE = 64
_PERSON = "cust(omer)?|client|person|patient|member|user|borrower|applicant|employee|acc(oun)?t"
_PERSONAL_NAME = re.compile(
    r"(.* )?(e ?mail|addr(ess)?|street|(tele)?phone|surname|ssn|iban|passport)( no| number)?"
    rf"|(.* )?({_PERSON}) ?(id|key|no|nr|num|number|name)?|(first|last|full)? ?name"
)
_EMAIL = re.compile(r"[^@\s]@[^@\s]+\.\w")
_STREET = re.compile(r"(?i)\d.* (street|st|road|rd|avenue|ave|lane|drive|boulevard|blvd)\b")


def stored_categories(name: str, sketch: CategorySketch) -> list[Category]:
    """The categories that a model may list, in sorted order. Others could point to a person."""
    seen = {category: found for category, found in sketch.frequencies.items() if found.rows}
    sizes: dict[Category, float] = {category: found.rows for category, found in seen.items()}
    total: float = sketch.table.rows
    if total <= _MAX_ROWS_OF_COUNT_TABLE and len(seen) <= 0.75 * sum(sizes.values()):
        # A few rows whose categories recur are a table of counts, so weights are people.
        sizes = {category: max(found) for category, found in seen.items()}
        total = max(sketch.table)
    min_rows = _min_category_rows(name, sizes, total)
    common = [c for c, size in sizes.items() if size >= min_rows and not _EMAIL.search(str(c))]
    common.sort(key=lambda category: (-sizes[category], category))
    # The program would read these as missing values unless it listed them.
    nulls = (text for text in NULL_TEXTS if text in sketch.frequencies)
    return sorted({*common[:MAX_CATEGORIES], *nulls})


def _min_category_rows(name: str, sizes: Mapping[Category, float], total: float) -> float:
    usual = min(_MIN_CATEGORY_ROWS, math.sqrt(total / 5))
    if len(sizes) > _MIN_CATEGORY_ROWS:
        streets = [bool(_STREET.search(str(category))) for category in islice(sizes, _SAMPLE)]
        if _PERSONAL_NAME.fullmatch(_words(name)) or np.mean(streets) > 0.5:
            return max(usual, total // 10 + 1)  # only the likes of "unknown"
    if len(sizes) <= FEW_CATEGORIES:
        return usual
    # Where the typical category is one person's rows, a somewhat larger one is too.
    typical = median_low([size for size in sizes.values() if size >= usual] or [0])
    is_person = typical <= _MAX_ROWS_OF_ONE_PERSON
    return _MIN_ROWS_AMONG_PERSONS if is_person else _MAX_ROWS_OF_ONE_PERSON + 1


def _words(name: str) -> str:
    """A column's name as lower-case words.

    >>> _words("SK_ID_CURR"), _words("RowNumber")
    ('sk id curr', 'row number')
    """
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


# Identifiers

_RECORD = rf"{_PERSON}|loan|app(lication)?|case|order|record|row|policy|contract|trans(action)?"
_KEY_NAME = re.compile(rf"(.* )?(({_RECORD}) ?(id|key|no|nr|num|number)|id)")
_COUNTER_NAME = re.compile(r"(.* )?(key|no|nr|num|number|index|idx|row|ref|uid|id .*)|unnamed \d+")
_AMOUNT_NAME = re.compile("amount|amt|income|salary|balance|price|value|limit|cost|revenue")
_MIN_EXPECTED_TIES = 10


def is_identifier(name: str, sketch: NumberSketch, is_only_column: bool) -> bool:
    """Whether a column's numbers label records or people, and measure nothing."""
    values, distinct = sketch.values, sketch.rows - sketch.repeats
    if distinct <= FEW_CATEGORIES or values[1] % 1 or (values != values.round()).any():
        return False
    words = _words(name)
    if _KEY_NAME.fullmatch(words):
        is_person = bool(_PERSONAL_NAME.fullmatch(words))
        return is_person or sketch.rows <= _MAX_ROWS_OF_ONE_PERSON * distinct
    if sketch.repeats:
        return False
    if _COUNTER_NAME.fullmatch(words):
        return True
    if is_only_column or not (sketch.rises or sketch.falls) or _AMOUNT_NAME.search(words):
        return False
    # The table may be sorted by an amount, but amounts that lie this close would have ties.
    low, high = np.quantile(values, [0.25, 0.75])
    step = (high - low) / (distinct / 2)
    return distinct / (2 * step) >= _MIN_EXPECTED_TIES


# Dates

_MIN_DATE_SHARE = 0.95
_DATE = re.compile(
    r"""(
        \d{4} {-} ({m}|{month}) {-} {d}
        | ({d} {-} ({m}|{month}) | ({m}|{month}) {-} {d}) {-} \d\d(\d\d)?
        | {d} {month} \d\d(\d\d)?
        | {month} ({-})? (\d\d|{y}) | (\d\d|{y}) ({-})? {month}
        | {y} [-/m] {m} | {m} [-/.] {y} | {y} ({-})? q[1-4] | q[1-4] ({-})? {y}
        | {y} (0[1-9]|1[0-2]) ((0[1-9]|[12]\d|3[01]) (t? \d{6})?)?
    ) ([t\s,:]+ \d\d?:\d\d .*)?""".replace("{-}", r"[-/.,\s]+")
    .replace("{y}", r"(19|20)\d\d")
    .replace("{m}", "(0?[1-9]|1[0-2])")
    .replace("{d}", r"(0?[1-9]|[12]\d|3[01])(st|nd|rd|th)?")
    .replace(
        "{month}",
        "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
        "|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?)",
    ),
    re.VERBOSE | re.IGNORECASE,
)
_NO_DATE = re.compile(r"0|\D*")  # "NA", "never" and 0 stand in for a date that is not known


def categories_are_dates(sketch: CategorySketch) -> bool:
    frequencies = islice(sketch.frequencies.items(), _SAMPLE)
    return _are_dates((category, found.rows) for category, found in frequencies)


def numbers_are_dates(values: Floats, weights: Floats) -> bool:
    """Whether rising numbers spell dates, as 20151201 and 201512 do."""
    median = values.item(len(values) // 2) if len(values) else 0.0
    if median % 1 or not _DATE.fullmatch(value_text(median)):
        return False
    step = len(values) // _SAMPLE + 1
    return _are_dates(zip(values[::step].tolist(), weights[::step].tolist(), strict=True))


def _are_dates(sizes: Iterable[tuple[Category, float]]) -> bool:
    dates = others = 0.0
    kinds_of_word = 0
    for value, size in sizes:
        text = value_text(value).strip()
        if _DATE.fullmatch(text):
            dates += size
        elif _NO_DATE.fullmatch(text) and kinds_of_word < 2:
            kinds_of_word += 1
        else:
            others += size
    return dates > _MIN_DATE_SHARE * (dates + others)


# Special values

_MAX_CODES_AT_AN_END = 6
_MIN_CODE_ROWS = 5
_MIN_CODE_SHARE = 1e-3
_MIN_STEPS_TO_A_CODE = 4
_CODE = re.compile(r"-[1-9]|-?(77|88|9[1-9]|99+\d|9+\.9+|(\d)\2\2+)")
_NINES = np.array([sign * (10.0**digits - 1) for sign in (-1, 1) for digits in range(3, 13)])


def special_values(values: Floats, weights: Floats) -> tuple[float, ...]:
    """Those of the rising `values` that are codes, such as -9 for "no record", and not amounts.

    >>> special_values(np.r_[-9.0, -8, 0:13, 96, 98], np.full(17, 50.0))
    (-9.0, -8.0, 96.0, 98.0)
    >>> special_values(np.r_[-2.0:9], np.full(11, 50.0))
    ()
    """
    if weights.max(initial=0) < _MIN_CODE_ROWS:
        return ()
    min_weight = max(_MIN_CODE_ROWS, _MIN_CODE_SHARE * weights.sum())
    low = _codes_at_start(values, weights, min_weight)
    high = _codes_at_start(values[low:][::-1], weights[low:][::-1], min_weight)
    ordinary = slice(low, len(values) - high)
    inner = _lone_nines(values[ordinary], weights[ordinary], min_weight)
    return (*values[:low].tolist(), *inner, *values[ordinary.stop :].tolist())


def _codes_at_start(values: Floats, weights: Floats, min_weight: float) -> int:
    """How many of the first values, which rise or fall, are codes set apart from the rest."""
    if len(values) < 3 or weights[:_MAX_CODES_AT_AN_END].max() < min_weight:
        return 0
    first: list[float] = values[: 2 * _MAX_CODES_AT_AN_END].tolist()
    found = 0
    for count, code in enumerate(first[: min(_MAX_CODES_AT_AN_END, len(values) - 2)], 1):
        rest = first[count : count + 6]
        distance = abs(rest[0] - code)
        if not _CODE.fullmatch(value_text(code)):
            # Any spike is a code if it is far enough out, unless it is a round amount.
            span = abs(float(values[-1]) - rest[0])
            is_far = len(values) > 12 and distance > 5 * span and (code < 0 or code % 10 != 0)
            return count if is_far and weights[count - 1] >= min_weight else found
        step = median_low(abs(b - a) for a, b in pairwise(rest))
        is_apart = distance >= _MIN_STEPS_TO_A_CODE * step
        if code < 0 <= rest[0]:
            # -2 and -1 beside 0, 1, 2 go on with the scale; -1 alone below a long one does not.
            is_apart |= distance not in (step, 2 * step) or (first[0] == -1 and len(values) > 13)
        if is_apart and weights[:count].max() >= min_weight:
            found = count
    return found


def _lone_nines(values: Floats, weights: Floats, min_weight: float) -> list[float]:
    """Spikes at 999, -9999 and the like, among amounts that have no other spike but at 0."""
    if len(values) <= FEW_CATEGORIES:
        return []
    at = np.minimum(values.searchsorted(_NINES), len(values) - 1)
    spikes = np.sort(at[(values[at] == _NINES) & (weights[at] >= min_weight)])
    if not len(spikes):
        return []
    others = np.delete(weights * (values != 0), spikes).max()
    return values[spikes[weights[spikes] >= 4 * others]].tolist()


# Targets

_MAX_STRAY_SHARE = 1e-3
_MIN_ROWS_TO_TELL_A_STRAY = 200
_FEW_CLASSES, _MAX_NUMERIC_CLASSES = 20, 100


def check_classes(outcome: Outcome, rows: Array, weights: Floats) -> None:
    """Refuse a target that is an amount, or has a stray value.

    `rows` counts each class's rows, those of weight 0 too, so that every fold is judged alike.
    """
    name, classes = outcome.name, outcome.classes
    sizes = np.maximum(rows, weights) if rows.sum() <= _MAX_ROWS_OF_COUNT_TABLE else rows
    way_out = f"make the target categorical, or give --kind {name}=string"
    if len(classes) > _FEW_CLASSES and not isinstance(classes[0], str):
        mostly_rare = np.quantile(sizes, 0.25) < _MIN_CATEGORY_ROWS
        if mostly_rare or len(classes) > _MAX_NUMERIC_CLASSES:
            raise InputError(
                f"target {name!r} has {len(classes):,} different numbers, so it is an amount and "
                f"not classes; if they are classes, {way_out}"
            )
    if len(classes) < 3 or sizes.sum() < _MIN_ROWS_TO_TELL_A_STRAY:
        return
    is_rare = sizes <= max(1, _MAX_STRAY_SHARE * sizes.sum())
    common = [str(classes[k]).casefold() for k in np.flatnonzero(~is_rare)]
    for k in np.flatnonzero(is_rare):
        # Among several real classes a rare one does no harm, unless it is one of them misspelt.
        is_typo = sizes[k] == 1 and get_close_matches(str(classes[k]).casefold(), common, 1, 0.8)
        if len(common) == 2 or is_typo:
            raise InputError(
                f"target {name!r} has the stray value {classes[k]!r} in only {sizes[k]:,.0f} of "
                f"{sizes.sum():,.0f} rows; mend or remove it or, if it is a class, {way_out}"
            )


# Leaks

SUSPICIOUS_AUC = 0.99
_MAX_ENTROPY_LEFT = 0.02
_MIN_PURITY, _MIN_PURE_ROWS, _MIN_PURE_SHARE = 0.995, 30, 0.5
_MAX_SUSPECTS, _MIN_SUSPECT_SHARE = 3, 0.6
_MAX_VARIANCE_EXPLAINED = 0.95
_ADVICE = "leave it out unless it is known before the outcome"


def leak_warnings(column: str, counts: Floats, target: str = "the target") -> list[str]:
    """A warning, if a column's bins give away the class, or much of the rarer of two classes."""
    totals = counts.sum(axis=0)
    if log_likelihood(counts).sum() > _MAX_ENTROPY_LEFT * log_likelihood(totals):
        return [f"column {column!r} alone all but gives {target} away; {_ADVICE}"]
    if len(totals) > 2:
        return []
    filled = counts[counts.any(axis=1)]
    rare = filled[:, totals.argmin()]
    is_pure = rare >= _MIN_PURITY * filled.sum(axis=1)
    # A small bin is pure by chance, so neighbouring ones count together.
    runs = np.bincount(np.cumsum(~is_pure), rare * is_pure)
    found = runs[runs >= _MIN_PURE_ROWS].sum()
    if not found or found < _MIN_PURE_SHARE * totals.min():
        return []
    share = f"{found / totals.min():.0%} of the rarer class's rows"
    return [f"column {column!r} gives {target} away in {share}; {_ADVICE}"]


def amount_leak_warnings(column: str, counts: Counts, mean: float, squares: float) -> list[str]:
    """A warning, if a column's bins give away an amount with these `squares` about its `mean`."""
    rows, totals = counts.cells[:, 0], np.array(counts.totals, dtype=np.float64)
    exposures = np.array(counts.exposures) if counts.exposures else rows
    told = (exposures > 0) & ~np.isnan(totals)
    explained = ((totals - mean * exposures)[told] ** 2 / exposures[told]).sum()
    if explained > _MAX_VARIANCE_EXPLAINED * squares:
        return [f"column {column!r} alone all but gives the target away; {_ADVICE}"]
    without = rows[totals == 0].max(initial=0)
    if without < max(_MIN_PURE_ROWS, _MIN_PURE_SHARE * rows.sum()):
        return []
    share = f"{without / rows.sum():.0%} of the rows"
    return [f"column {column!r} gives away that the target is 0 in {share}; {_ADVICE}"]


def auc_warnings(auc: float, columns: Sequence[BinnedColumn]) -> list[str]:
    """A warning of a training AUC from `SUSPICIOUS_AUC` up, if a few columns account for it."""
    if not columns or columns[0].counts.sum(axis=0).min() < _MIN_PURE_ROWS:
        return []
    gains = {column.name: mutual_information(column.counts) for column in columns}
    best = sorted(gains, key=lambda name: -gains[name])[:_MAX_SUSPECTS]
    if sum(gains[name] for name in best) < _MIN_SUSPECT_SHARE * sum(gains.values()):
        return []
    suspects = ", ".join(repr(name) for name in best if gains[name] >= gains[best[0]] / 10)
    return [
        f"the AUC on the training rows is {auc:.3f}, mostly from {suspects}; "
        "leave out any column that is not known before the outcome"
    ]
