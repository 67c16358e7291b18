"""Tells which spellings of a name or a level mean the same."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl

_YES_OR_NO = ["yes", "no", "y", "n", "t", "f"]
_LONGEST_CODE = 2  # in a code as short as this, letter case may carry meaning


def fold(texts: Sequence[str] | pl.Series) -> pl.Series:
    """Remove the differences of padding, letter case and Unicode form.

    >>> fold([" Straße", "STRASSE "]).to_list()
    ['strasse', 'strasse']
    """
    plain = pl.Series(texts, dtype=pl.String).str.normalize("NFKC").str.strip_chars()
    return plain.str.to_uppercase().str.to_lowercase()


class Spellings:
    """Known texts, which a text matches exactly or, failing that, when both are folded."""

    def __init__(self, known: Sequence[str]) -> None:
        self._known = known
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._folded: dict[str, list[int]] = defaultdict(list)
        for position, (text, key) in enumerate(zip(known, fold(known), strict=True)):
            self._exact[text].append(position)
            self._folded[key].append(position)

    def candidates(self, texts: Sequence[str]) -> list[list[int]]:
        """For each text, the positions of the known texts that it matches."""
        pairs = zip(texts, fold(texts), strict=True)
        return [self._exact.get(text) or self._folded.get(key, []) for text, key in pairs]

    def respell(self, cells: pl.Series) -> pl.Series:
        """Give each cell the spelling of its only match. Blank cells become gaps."""
        strange = cells.filter(~cells.is_in(self._known)).unique().to_list()
        if not strange:
            return cells
        changes = {
            text: self._known[found[0]] if text.strip() else None
            for text, found in zip(strange, self.candidates(strange), strict=True)
            if len(found) == 1 or not text.strip()
        }
        return cells.replace(changes) if changes else cells


def unify(cells: pl.Series) -> pl.Series:
    """Give the spellings of one level the commonest of them. Blank cells become gaps."""
    distinct = cells.unique().drop_nulls()
    if fold(distinct).is_unique().all() and (distinct.str.strip_chars() == distinct).all():
        return cells
    counts = cells.alias("text").drop_nulls().value_counts()
    text, key, trimmed = pl.col("text"), pl.col("key"), pl.col("text").str.strip_chars()
    is_word = (key.str.len_chars() > _LONGEST_CODE) | key.is_in([*_YES_OR_NO, ""]).all()
    level = pl.when(is_word).then(key).otherwise(trimmed)
    # A blank that a level always has, and that most other levels lack, is part of its name.
    is_padded = (pl.len().over(level) > 1) | ((text != trimmed).mean() >= 0.5)
    commonest = trimmed.first().over(level)
    changes = (
        counts.with_columns(key=fold(counts["text"]))
        .sort("count", "text", descending=True)
        .with_columns(
            new=pl.when(key != "").then(pl.when(is_padded).then(commonest).otherwise(text))
        )
        .filter(text.ne_missing(pl.col("new")))
    )
    return cells.replace(changes["text"], changes["new"]) if len(changes) else cells
