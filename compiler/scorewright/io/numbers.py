"""Reads numbers as people write them, and tells which columns of text hold numbers."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

import polars as pl

from scorewright.io.source import Source
from scorewright_runtime.ir.program import Input

_MISSING_MARKS = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", ".", r"\n"]
_TRUTHS = {"false": 0.0, "true": 1.0}

_OTHER_MARK = {".": ",", ",": "."}
_MAX_SAMPLE_CELLS = 1000
_SHOWS_DECIMAL_MARK = {
    mark: rf"[{mark}](?:\d\d?|\d{{4,}})(?:[^\d.,]|$)"  # not three digits after it
    rf"|(?:^\D*0?|\d{{4}}|[{other}'\u2019\s]\d{{3}})[{mark}]\d"  # no first group before it
    rf"|[{mark}]\d+[eE][-+]?\d"  # an exponent after it
    rf"|[{other}]\d+[{other}]\d"  # the other mark twice
    for mark, other in _OTHER_MARK.items()
}
_CURRENCY = r"(?:\p{Sc}|usd|eur|gbp|chf)"
_SIGNS = {"usd": "$", "eur": "€", "gbp": "£"}
_MAX_STRAY_SHARE = 0.05  # of words in a column of few different numbers
_MAX_MIXED_SHARE = 0.2  # and in one of many
_MAX_STRAY_WORDS = 10
_MAX_NUMBERS_AS_CATEGORIES = 20

_CODE = r"^(?:0[0-9]+|[0-9]{16,})$"  # a float64 would lose the zeros, or the last digits


def tidy(cells: pl.Series) -> pl.Series:
    """Trim and lower the cells, and make every missing-value mark null."""
    text = cells.str.strip_chars().str.to_lowercase()
    return text.set(text.is_in(_MISSING_MARKS).fill_null(False), None)


def parse(text: pl.Series, decimal: str) -> pl.Series:
    """Read tidy text as Float64, with null for what is no number with this decimal mark.

    >>> parse(pl.Series(["1.234,5 €", "(7)", "1,1%", "1.5"]), ",").to_list()
    [1234.5, -7.0, 0.011, None]
    """
    group = rf"[{_OTHER_MARK[decimal]}'\u2019\s]"
    # The last groups have three digits; India writes those before them in twos.
    whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
    signed = (
        text.str.replace("\u2212", "-", literal=True)
        .str.replace(rf"\s*{_CURRENCY}(\)?)$|^([-+(]?){_CURRENCY}\s*", "${1}${2}")
        .str.replace(r"^\((.*)\)$|^(.*[0-9])-$", "-${1}${2}")
        .str.replace(r"\s*%$", "e-2")  # dividing by 100 would round twice
    )
    valid = signed.str.contains(rf"^[-+]?(?:{whole}(?:[{decimal}][0-9]*)?(?:e[-+]?[0-9]+)?|inf.*)$")
    plain = signed.set(~valid, None).str.replace_all(group, "").str.replace(",", ".", literal=True)
    truths = text.replace_strict(_TRUTHS, default=None, return_dtype=pl.Float64)
    return plain.cast(pl.Float64, strict=False).fill_null(truths)


def narrow(numbers: pl.Series) -> pl.Series:
    """Float64 as Int64, if every number is whole."""
    whole = numbers.cast(pl.Int64, strict=False)
    return whole if whole.eq_missing(numbers).all() else numbers


class NumberReader:
    """Reads the number columns of one file, block after block, and notes how they are written.

    A column's decimal mark is the one given, else the one that its own cells show, else the one
    that it had in training, else the one that all other columns show. Without any, a cell such as
    `1,234` is refused. So is a column in two units, or in another than it was `trained` in.
    """

    def __init__(
        self,
        source: Source,
        decimal: str | None,
        advice: str = "",
        trained: Mapping[str, Input] | None = None,
    ) -> None:
        self._source, self._given, self._advice = source, decimal, advice
        self._trained = trained or {}
        self._marks: dict[str, str] = {}
        self._missing: defaultdict[str, set[str]] = defaultdict(set)
        self.units: dict[str, str] = {}  # of the columns of text

    def read(self, columns: Mapping[str, pl.Series], rows: pl.Series) -> dict[str, pl.Series]:
        """Each column as Float64, with null or NaN for a missing value."""
        numbers = {}
        for name, cells in columns.items():
            if cells.dtype.is_integer() or cells.dtype.is_float() or cells.dtype == pl.Boolean:
                numbers[name] = cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64)
                continue
            text = self._source.text(name, cells)
            if cells.dtype == pl.Decimal:
                numbers[name] = text.cast(pl.Float64)
                continue
            mark = self._marks.get(name) or self._settle_mark(name, text, columns, rows)
            values, units = _parse_plain(text, mark), None
            if values.null_count() > text.null_count():
                places = (values.is_null() & text.is_not_null()).arg_true()
                values = values.scatter(places, self._parse(name, text[places], mark, rows[places]))
                if (found := _units(text[places])).ne("").any():
                    units = pl.repeat("", len(text), eager=True).scatter(places, found)
            self._require_one_unit(name, text, values, units, rows)
            numbers[name] = values
        return numbers

    def as_read(self, name: str) -> Input:
        """A column with its missing-value marks, unit and decimal mark so far."""
        decimal: Any = self._marks.get(name)
        missing = tuple(sorted(self._missing[name]))
        return Input(name, "number", missing, unit=self.units.get(name), decimal=decimal)

    def _parse(self, name: str, cells: pl.Series, mark: str, rows: pl.Series) -> pl.Series:
        """Read cells that are not plain numbers."""
        text = tidy(cells)
        parsed = parse(text, mark)
        if len(failed := (parsed.is_null() & text.is_not_null()).arg_true()):
            fits_other = parse(text[failed[:1]], _OTHER_MARK[mark]).count()
            advice = f" with {mark!r} as the --decimal mark" if fits_other else self._advice
            complaint = f"{cells[failed[0]][:60]!r} is not a number{advice.format(name)}"
            raise self._source.cell_error(name, rows[failed[0]], complaint)
        self._missing[name].update(cells.filter(text.is_null()).unique())
        return parsed

    def _require_one_unit(
        self,
        name: str,
        cells: pl.Series,
        values: pl.Series,
        units: pl.Series | None,
        rows: pl.Series,
    ) -> None:
        """Percentages are all marked as such. Amounts may leave their one currency out.

        `units` is None if no cell has one. Only the first cell in each unit is looked at.
        """
        if units is None and self.units.get(name, "%") != "%":
            return
        trained = self._trained[name].unit if name in self._trained else None
        expected = self.units.get(name, trained)
        has_size = values.abs().is_between(0, math.inf, closed="right")  # 0 is 0 in any unit
        if units is None:
            firsts = {} if (first := has_size.index_of(True)) is None else {"": first}
        else:
            places = has_size.arg_true()
            firsts = {units[place]: place for place in places.gather(units[places].arg_unique())}
        for unit, place in firsts.items():
            pair = {unit, expected}
            if expected is not None and len(pair) > 1 and ("%" in pair or "" not in pair):
                whose = "the cells above" if trained != expected else "the training cells"
                has = f"has the unit {unit}" if unit else "has no unit"
                complaint = f"{cells[place][:60]!r} {has}, but {whose} had {expected or 'none'}"
                raise self._source.cell_error(name, rows[place], complaint)
            self.units[name] = expected = unit or expected or ""

    def _settle_mark(
        self, name: str, cells: pl.Series, columns: Mapping[str, pl.Series], rows: pl.Series
    ) -> str:
        """Find a column's decimal mark, and remember it unless no cell needs one."""
        mark = _shown_mark(cells.head(_MAX_SAMPLE_CELLS))
        if mark is None:
            places = cells.str.contains(r"[.,][0-9]").arg_true()
            if places.is_empty():
                return self._given or "."
            marked = cells.gather(places)
            mark = self._given or _shown_mark(marked) or self._mark_of_file(name, marked, columns)
            if mark is None:
                complaint = "may hold decimals or thousands; give --decimal . or --decimal ,"
                raise self._source.cell_error(name, rows[places[0]], f"{marked[0]!r} {complaint}")
        self._marks[name] = self._given or mark
        return self._marks[name]

    def _mark_of_file(
        self, name: str, marked: pl.Series, columns: Mapping[str, pl.Series]
    ) -> str | None:
        """The mark for cells that can be read in two ways, if anything else settles it."""
        texts = {other: cells for other, cells in columns.items() if cells.dtype == pl.String}
        shown = {
            other: _shown_mark(cells.head(_MAX_SAMPLE_CELLS)) for other, cells in texts.items()
        }
        marks = {other: mark for other, mark in (shown | self._marks).items() if mark}
        trained = {other: column.decimal for other, column in self._trained.items()}
        has_comma, favours_point = marked.str.contains(",").any(), self._source.favours_point
        # A file of another locale than the training file's shows that by a mark or its separator.
        is_other_locale = any(trained.get(other) not in (None, marks[other]) for other in marks)
        is_other_locale |= trained.get(name) == "." and has_comma and not (favours_point or marks)
        if trained.get(name) and not is_other_locale:
            return trained[name]
        if not marks and favours_point and not has_comma:
            return "."
        return min(marks.values()) if len(set(marks.values())) == 1 else None


def is_scaled_by(values: pl.Series, cuts: Sequence[float], factor: float) -> bool:
    """Whether a column's typical size is nearer to `factor` times its cuts' than to theirs."""
    sizes, typical = values.fill_nan(None).abs(), [abs(cut) for cut in cuts if cut]
    size = sizes.filter(sizes > 0).median()
    if not (typical and isinstance(size, float)):
        return False
    return bool(math.log(size / median(typical), factor) > 0.5)


def _units(cells: pl.Series) -> pl.Series:
    signs = cells.str.to_lowercase().str.extract(f"(%|{_CURRENCY})")
    return signs.replace(_SIGNS).str.to_uppercase().fill_null("")


def _parse_plain(cells: pl.Series, decimal: str) -> pl.Series:
    """The quick way, for digits with a sign, a decimal mark and an exponent at most."""
    if decimal == ",":
        cells = cells.str.replace_many([".", ","], [",", "."])
    return cells.cast(pl.Float64, strict=False)


def _shown_mark(cells: pl.Series) -> str | None:
    """The decimal mark of most of the cells that can be read in only one way."""
    counts = {
        mark: cells.str.contains(pattern).sum() for mark, pattern in _SHOWS_DECIMAL_MARK.items()
    }
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def holds_numbers(cells: pl.Series) -> bool:
    """Whether a column is meant as numbers, even if a few stray words will then be refused.

    Few numbers beside words that recur are categories; many different numbers hardly ever are.

    >>> holds_numbers(pl.Series(["2", "4", "more"] * 9)), holds_numbers(pl.Series(["01", "10"]))
    (False, False)
    """
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count():
        return (numbers != numbers.floor()).any() or not _are_codes(cells)
    if not cells.str.contains("(?i)[0-9]|true|false").any():
        return False
    is_plain = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).is_finite()
    is_plain = is_plain.fill_null(False)
    text = tidy(cells.filter(~is_plain)).drop_nulls()
    distinct = text.unique()
    words = distinct.filter(parse(distinct, ".").is_null() & parse(distinct, ",").is_null())
    is_word = text.is_in(words.implode())
    numbers = pl.concat([cells.filter(is_plain), text.filter(~is_word)])
    strays = int(is_word.sum())
    if _are_codes(numbers):
        return False
    share = strays / max(len(numbers) + strays, 1)
    if numbers.n_unique() > _MAX_NUMBERS_AS_CATEGORIES:
        return share <= _MAX_MIXED_SHARE or len(words) <= _MAX_STRAY_WORDS
    never_repeat = strays == len(words) <= _MAX_STRAY_WORDS
    return len(numbers) > strays and (share <= _MAX_STRAY_SHARE or never_repeat)


def _are_codes(text: pl.Series) -> bool:
    return text.str.contains(_CODE).any() and not text.str.contains("[^0-9]").any()
