"""Works out what a column of text holds."""

import polars as pl

from scorewright.tables.numbers import parse, tidy

_STRAY_SHARE = 0.05
_FEW_WORDS = 10
_MANY_NUMBERS = 20
_SAMPLE = 100

_CODE = r"^(?:0[0-9]+|[0-9]{16,})$"  # a float64 would lose the zeros, or the last digits
_TIME = r"[t\s,:]+[0-9]{1,2}:[0-9]{2}.*$"
_DATE_FORMATS = {
    r"^\d{4} \w+ \d\d?$": ["%Y %m %d", "%Y %B %d"],
    r"^\w+ \w+ \d{4}$": ["%d %m %Y", "%m %d %Y", "%d %B %Y", "%B %d %Y"],
    r"^\w+ \w+ \d\d$": ["%d %m %y", "%m %d %y", "%d %B %y"],
    r"^\d\d[a-z]{3}\d{4}$": ["%d%b%Y"],
}


def holds_numbers(cells: pl.Series) -> bool:
    """Whether a column is meant as numbers, even if a few stray words will then be refused.

    >>> holds_numbers(pl.Series(["2", "4", "more"] * 9)), holds_numbers(pl.Series(["01", "10"]))
    (False, False)
    """
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count():
        return (numbers != numbers.floor()).any() or not _are_codes(cells.drop_nulls())
    counts = cells.alias("cell").value_counts()
    counts = counts.with_columns(cell=tidy(counts["cell"])).drop_nulls()
    text = counts["cell"]
    if text.is_empty():
        return False
    is_number = parse(text, ".").is_not_null() | parse(text, ",").is_not_null()
    if _are_codes(text.filter(is_number)):
        return False
    words, rows = counts["count"].filter(~is_number), counts["count"].sum()
    are_rare = words.sum() <= max(_STRAY_SHARE * rows, 1) and 2 * words.sum() < rows
    return are_rare or (len(words) <= _FEW_WORDS and is_number.sum() > _MANY_NUMBERS)


def as_dates(cells: pl.Series) -> pl.Series | None:
    """The column as dates, if nearly all of it is. No model reads one, so day-first is a guess."""
    for some in (cells.drop_nulls().head(_SAMPLE), cells):
        text = tidy(some)
        dates = _dates(text)
        if dates.count() <= text.count() * (1 - _STRAY_SHARE):
            return None
    return dates


def _are_codes(text: pl.Series) -> bool:
    return text.str.contains(_CODE).any() and not text.str.contains("[^0-9]").any()


def _dates(text: pl.Series) -> pl.Series:
    dates = pl.Series([None], dtype=pl.Date).new_from_index(0, len(text))
    if not text.str.contains(r"\d\d").any():
        return dates
    parts = text.str.replace(_TIME, "").str.replace(r"(\d)(?:st|nd|rd|th)\b", "${1}")
    parts = parts.str.replace_all(r"[-/.,\s]+", " ")
    for shape, formats in _DATE_FORMATS.items():
        shaped = parts.set(~parts.str.contains(shape), None)
        for spelling in formats if shaped.count() else ():
            dates = dates.fill_null(shaped.str.to_date(spelling, strict=False))
    return dates
