"""Works out what a column of text holds."""

import polars as pl

from scorewright.io.numbers import parse, tidy

_STRAY_SHARE = 0.05
_MIXED_SHARE = 0.2
_FEW_WORDS = 10
_MANY_NUMBERS = 20

_CODE = r"^(?:0[0-9]+|[0-9]{16,})$"  # a float64 would lose the zeros, or the last digits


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
    if numbers.n_unique() > _MANY_NUMBERS:
        return share <= _MIXED_SHARE or len(words) <= _FEW_WORDS
    never_repeat = strays == len(words) <= _FEW_WORDS
    return len(numbers) > strays and (share <= _STRAY_SHARE or never_repeat)


def _are_codes(text: pl.Series) -> bool:
    return text.str.contains(_CODE).any() and not text.str.contains("[^0-9]").any()
