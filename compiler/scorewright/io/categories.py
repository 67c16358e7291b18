"""Tells which spellings of a name or a category mean the same."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import polars as pl

from scorewright.ir.spellings import NULL_TEXTS
from scorewright_runtime.ir.program import Input

# What programs write for a null. In a column of text, "None" and "?" are categories.
MISSING_MARKS = [*(text for text in NULL_TEXTS if text != "None"), "N/A", "n/a", "#N/A"]

_YES_OR_NO = ["yes", "no", "y", "n", "t", "f"]
_MAX_CODE_LENGTH = 2  # in a code as short as this, letter case may carry meaning


def fold(texts: Sequence[str] | pl.Series) -> pl.Series:
    """Remove the differences of padding, letter case and Unicode form.

    >>> fold([" Straße", "STRASSE "]).to_list()
    ['strasse', 'strasse']
    """
    plain = pl.Series(texts, dtype=pl.String).str.normalize("NFKC").str.strip_chars()
    return plain.str.to_uppercase().str.to_lowercase()


def places_among(known: Sequence[str], names: Sequence[str]) -> list[list[int]]:
    """For each name, where it stands among `known`: exactly or, failing that, once folded.

    >>> places_among(["Age", "age", "Sex "], ["age", "AGE", "sex", "pay"])
    [[1], [0, 1], [2], []]
    """
    exact, folded = defaultdict(list), defaultdict(list)
    for position, (name, key) in enumerate(zip(known, fold(known), strict=True)):
        exact[name].append(position)
        folded[key].append(position)
    return [exact[name] or folded[key] for name, key in zip(names, fold(names), strict=True)]


class CategoryReader:
    """Reads a string column for a model, and counts the cells that its program does not list."""

    def __init__(self, column: Input, categories: Collection[str]) -> None:
        self._meanings: dict[str, str | None] = {category: category for category in categories}
        self._meanings |= dict(column.spellings)
        self._keeps_case = _case_has_meaning(pl.Series(list(categories), dtype=pl.String))
        self._alike: defaultdict[str, set[str | None]] = defaultdict(set)
        for key, category in zip(
            self._keys(list(self._meanings)), self._meanings.values(), strict=True
        ):
            self._alike[key].add(category)
        self._meanings |= dict.fromkeys(("", *column.missing))
        self._listed = pl.Series(list(self._meanings)).implode()
        self.respelt = 0  # cells that only this reader can match
        self.unseen = 0

    def read(self, cells: pl.Series) -> pl.Series:
        """The cells, with each one that is like only one category spelt as that category."""
        unlisted = cells.filter(~cells.is_in(self._listed))
        if unlisted.is_empty():
            return cells
        texts, changes = unlisted.unique().to_list(), {}
        for text, key in zip(texts, self._keys(texts), strict=True):
            if text.strip() in self._meanings:
                changes[text] = self._meanings[text.strip()]
            elif len(self._alike.get(key, ())) == 1:
                [changes[text]] = self._alike[key]
        matched = int(unlisted.is_in(list(changes)).sum())
        self.respelt, self.unseen = self.respelt + matched, self.unseen + len(unlisted) - matched
        return cells.replace(changes) if changes else cells

    def _keys(self, texts: Sequence[str]) -> list[str]:
        return [text.strip() for text in texts] if self._keeps_case else fold(texts).to_list()


def respellings(cells: pl.Series, marks: Collection[str], *, keep_case: bool) -> pl.DataFrame:
    """Each `text` of a training column that is read as a `new` one, which is null if missing.

    The spellings of one category take the commonest of them. Blanks and `marks` are missing.
    """
    distinct = cells.unique().drop_nulls()
    is_tidy = (distinct.str.strip_chars() == distinct).all() and not distinct.is_in(marks).any()
    if is_tidy and fold(distinct).is_unique().all():
        return pl.DataFrame(schema={"text": pl.String, "new": pl.String})
    counts = cells.alias("text").drop_nulls().value_counts()
    text, key, trimmed = pl.col("text"), pl.col("key"), pl.col("text").str.strip_chars()
    is_missing = trimmed.is_in(["", *marks])
    is_word = (key.str.len_chars() > _MAX_CODE_LENGTH) | (key.is_in(_YES_OR_NO) | is_missing).all()
    folds_case = is_word & ~is_missing & (not keep_case and not _case_has_meaning(distinct))
    category = pl.struct(
        folds_case.alias("folds"), pl.when(folds_case).then(key).otherwise(trimmed)
    )
    # A blank that a category always has, and that most others lack, is part of its name.
    is_padded = (pl.len().over("category") > 1) | ((text != trimmed).mean() >= 0.5)
    spelling = pl.when(is_padded).then(trimmed.first().over("category")).otherwise(text)
    return (
        counts.with_columns(key=fold(counts["text"]))
        .with_columns(category=category)
        .sort("count", "text", descending=True)
        .select("text", new=pl.when(~is_missing).then(spelling))
        .filter(text.ne_missing(pl.col("new")))
    )


def _case_has_meaning(distinct: pl.Series) -> bool:
    """Whether the texts are codes such as `aXbQ`, and not words that people typed.

    >>> [_case_has_meaning(pl.Series(x)) for x in (["aXbQ", "AxBq", "a"], ["iPad", "IPAD", "pc"])]
    [True, False]
    """
    texts = distinct.str.strip_chars().unique()
    is_mixed = texts.str.contains(r"[\p{Ll}\d]\p{Lu}|\p{Lu}{2}\p{Ll}") & texts.str.contains(
        r"\p{Ll}"
    )
    mixed = texts.filter(is_mixed)
    return bool(fold(mixed).is_duplicated().any()) or 2 * len(mixed) > len(texts) > 20
