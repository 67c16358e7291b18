"""Reads numbers as people write them."""

from collections.abc import Mapping

import polars as pl

from scorewright.tables.source import Source

GAP_MARKS = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", ".", r"\n"]
TRUTHS = {"false": 0.0, "true": 1.0}

_OTHER = {".": ",", ",": "."}
_CURRENCY = r"(?:\p{Sc}|usd|eur|gbp|chf)"


def tidy(cells: pl.Series) -> pl.Series:
    """Trim and lower the cells, and make every mark of a gap null."""
    text = cells.str.strip_chars().str.to_lowercase()
    return text.set(text.is_in(GAP_MARKS), None)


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


class NumberReader:
    """Reads the number columns of one file, block after block.

    A column's decimal mark is the one given, else the one that its own cells show, else the
    one that all other columns show. Without any, a cell such as `1,234` is refused.
    """

    def __init__(self, source: Source, decimal: str | None, advice: str = "") -> None:
        self._advice = advice
        self._source = source
        self._given = decimal
        self._shown: dict[str, str] = {}

    def read(self, columns: Mapping[str, pl.Series], rows: pl.Series) -> dict[str, pl.Series]:
        """Each column as Float64, with null for a gap."""
        numbers = self._cast(columns)
        # Plain numbers need no second look, unless their points may separate thousands.
        trusted = self._given == "." or (self._given is None and self._source.favours_point)
        doubtful = [
            name
            for name, cells in columns.items()
            if numbers[name].null_count() > cells.null_count()
            or (cells.dtype == pl.String and not self._is_plain(name, cells, trusted))
        ]
        readings = {name: self._readings(name, columns[name]) for name in doubtful}
        if readings and not self._given and not self._shown:
            for name in columns.keys() - readings.keys():
                if columns[name].dtype == pl.String:
                    self._readings(name, columns[name].head(1000))
        for name, reading in readings.items():
            numbers[name] = self._choose(name, reading, columns[name].cast(pl.String), rows)
        return numbers

    def _cast(self, columns: Mapping[str, pl.Series]) -> dict[str, pl.Series]:
        frame = pl.DataFrame(dict(columns))
        return frame.cast(pl.Float64, strict=False).to_dict()

    def _is_plain(self, name: str, cells: pl.Series, trusted: bool) -> bool:
        mark = self._given or self._shown.get(name)
        if mark == "." or (trusted and mark is None):
            return True
        return not cells.str.contains(".", literal=True).any()

    def _readings(self, name: str, cells: pl.Series) -> pl.DataFrame:
        """Read each distinct cell with both marks, and note which mark more of them need."""
        distinct = cells.cast(pl.String).unique().drop_nulls()
        text = tidy(distinct)
        readings = pl.DataFrame({"cell": distinct} | {mark: parse(text, mark) for mark in _OTHER})
        readings = readings.filter(text.is_not_null())
        failures = {mark: readings[mark].null_count() for mark in _OTHER}
        if failures["."] != failures[","]:
            self._shown.setdefault(name, min(failures, key=failures.__getitem__))
        return readings

    def _choose(
        self, name: str, readings: pl.DataFrame, cells: pl.Series, rows: pl.Series
    ) -> pl.Series:
        marks = set(self._shown.values())
        mark = self._given or self._shown.get(name) or (marks.pop() if len(marks) == 1 else None)

        def refuse(among: pl.Series, complaint: str) -> None:
            if among.any():
                first = cells.is_in(readings["cell"].filter(among).implode()).arg_true()[0]
                raise self._source.cell_error(
                    name, rows[first], f"{cells[first][:60]!r} {complaint}"
                )

        point, comma = readings["."], readings[","]
        refuse(point.is_null() & comma.is_null(), "is not a number" + self._advice.format(name))
        if self._source.favours_point and not (self._given or self._shown.get(name)):
            mark = mark if readings["cell"].str.contains(",", literal=True).any() else "."
        if mark is None:
            refuse(
                point != comma, "may be a fraction or thousands; give --decimal . or --decimal ,"
            )
        numbers = readings[mark or "."]
        refuse(numbers.is_null(), f"is not a number with {mark!r} as the --decimal mark")
        return cells.replace_strict(
            readings["cell"], numbers, default=None, return_dtype=pl.Float64
        )
