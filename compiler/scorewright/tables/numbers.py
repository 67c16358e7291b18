"""Reads numbers as people write them."""

from collections.abc import Mapping

import polars as pl

from scorewright.tables.source import Source

GAP_MARKS = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", ".", r"\n"]
TRUTHS = {"false": 0.0, "true": 1.0}

_OTHER = {".": ",", ",": "."}
_SAMPLE = 1000
_SHOWS = {
    mark: rf"[{mark}](?:\d\d?|\d{{4,}})(?:[^\d.,]|$)"  # not three digits after it
    rf"|(?:^\D*0?|\d{{4}}|[{other}'\u2019\s]\d{{3}})[{mark}]\d"  # no first group before it
    rf"|[{mark}]\d+[eE][-+]?\d"  # an exponent after it
    rf"|[{other}]\d+[{other}]\d"  # the other mark twice
    for mark, other in _OTHER.items()
}
_CURRENCY = r"(?:\p{Sc}|usd|eur|gbp|chf)"


def tidy(cells: pl.Series) -> pl.Series:
    """Trim and lower the cells, and make every mark of a gap null."""
    text = cells.str.strip_chars().str.to_lowercase()
    return text.set(text.is_in(GAP_MARKS).fill_null(False), None)


def parse(text: pl.Series, decimal: str) -> pl.Series:
    """Read tidy text as Float64, with null for what is no number with this decimal mark.

    >>> parse(pl.Series(["1.234,5 €", "(7)", "1,1%", "1.5"]), ",").to_list()
    [1234.5, -7.0, 0.011, None]
    """
    group = rf"[{_OTHER[decimal]}'\u2019\s]"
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
    truths = text.replace_strict(TRUTHS, default=None, return_dtype=pl.Float64)
    return plain.cast(pl.Float64, strict=False).fill_null(truths)


def narrow(numbers: pl.Series) -> pl.Series:
    """Float64 as Int64, if every number is whole."""
    whole = numbers.cast(pl.Int64, strict=False)
    return whole if whole.eq_missing(numbers).all() else numbers


class NumberReader:
    """Reads the number columns of one file, block after block.

    A column's decimal mark is the one given, else the one that its own cells show, else the
    one that all other columns show. Without any, a cell such as `1,234` is refused.
    """

    def __init__(self, source: Source, decimal: str | None, advice: str = "") -> None:
        self._source = source
        self._given = decimal
        self._advice = advice
        self._marks: dict[str, str] = {}

    def read(self, columns: Mapping[str, pl.Series], rows: pl.Series) -> dict[str, pl.Series]:
        """Each column as Float64, with null or NaN for a gap."""
        numbers = {}
        for name, cells in columns.items():
            if cells.dtype.is_integer() or cells.dtype.is_float() or cells.dtype == pl.Boolean:
                numbers[name] = cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64)
                continue
            text = self._source.text(name, cells)
            mark = "." if cells.dtype == pl.Decimal else self._given
            mark = mark or self._marks.get(name) or self._settle(name, text, columns, rows)
            plain = _parse_plain(text, mark)
            is_all = plain.null_count() == text.null_count()
            numbers[name] = plain if is_all else self._complete(name, plain, text, mark, rows)
        return numbers

    def _complete(
        self, name: str, numbers: pl.Series, cells: pl.Series, mark: str, rows: pl.Series
    ) -> pl.Series:
        """Fill in the cells that are not plain numbers."""
        places = (numbers.is_null() & cells.is_not_null()).arg_true()
        text = tidy(cells.gather(places))
        parsed = parse(text, mark)
        if len(failed := (parsed.is_null() & text.is_not_null()).arg_true()):
            place = places[failed[0]]
            fits_other = parse(text[failed[:1]], _OTHER[mark]).count()
            advice = f" with {mark!r} as the --decimal mark" if fits_other else self._advice
            complaint = f"{cells[place][:60]!r} is not a number{advice.format(name)}"
            raise self._source.cell_error(name, rows[place], complaint)
        return numbers.scatter(places, parsed)

    def _settle(
        self, name: str, cells: pl.Series, columns: Mapping[str, pl.Series], rows: pl.Series
    ) -> str:
        """Find a column's decimal mark, and remember it unless no cell needs one."""
        mark = _shown_mark(cells.head(_SAMPLE))
        if mark is None:
            places = cells.str.contains(r"[.,][0-9]").arg_true()
            if places.is_empty():
                return "."
            mark = _shown_mark(marked := cells.gather(places))
        if mark is None:
            others = (c.head(_SAMPLE) for c in columns.values() if c.dtype == pl.String)
            marks = {*self._marks.values(), *filter(None, map(_shown_mark, others))}
            if not marks and self._source.favours_point and not marked.str.contains(",").any():
                marks = {"."}
            if len(marks) != 1:
                complaint = "may hold decimals or thousands; give --decimal . or --decimal ,"
                raise self._source.cell_error(name, rows[places[0]], f"{marked[0]!r} {complaint}")
            mark = marks.pop()
        self._marks[name] = mark
        return mark


def _parse_plain(cells: pl.Series, decimal: str) -> pl.Series:
    """The quick way, for digits with a sign, a decimal mark and an exponent at most."""
    if decimal == ",":
        cells = cells.str.replace_many([".", ","], [",", "."])
    return cells.cast(pl.Float64, strict=False)


def _shown_mark(cells: pl.Series) -> str | None:
    """The decimal mark of most of the cells that can be read in only one way."""
    counts = {mark: cells.str.contains(pattern).sum() for mark, pattern in _SHOWS.items()}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None
