"""An additive fit as a card of points."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from scorewright.ir.description import Cell, Table
from scorewright.scorecard.reasons import Merits
from scorewright.scorecard.scale import Scale
from scorewright.trainers.additive import AdditiveFit
from scorewright.trainers.describe import as_count
from scorewright_runtime.arrays import Floats
from scorewright_runtime.ir.arithmetic import on_grid


class Card:
    """A fit whose weights stand for rounded points. Without a scale, log odds take their place."""

    def __init__(self, fit: AdditiveFit, scale: Scale | None) -> None:
        self._scale = scale
        self._to_bad = to_bad = 1.0 if fit.rules.outcome.positive else -1.0
        self.base = float(on_grid(to_bad * fit.constant[0]))
        if scale:
            base = scale.points_of(to_bad * fit.constant - scale.score_at_zero)
            tables = [
                replace(table, weights=to_bad * scale.weights_of(self._earned(table.weights)))
                for table in fit.tables
            ]
            constant = to_bad * (scale.weights_of(base) + scale.score_at_zero)
            fit, self.base = replace(fit, constant=constant, tables=tables), float(base[0])
        self.fit = fit.settled()

    def merits(self, keys: Sequence[tuple[str, ...]]) -> list[Merits]:
        """What each table earns, given the nodes that key it."""
        return [
            Merits(
                table.title,
                own_keys,
                self._earned(table.weights[:, 0]),
                table.counts.sum(axis=1),
                self.fit.rules.control(table.title).reason or table.title,
            )
            for table, own_keys in zip(self.fit.tables, keys, strict=True)
        ]

    def table(self) -> Table:
        outcome = self.fit.rules.outcome
        noun = "points" if self._scale else "weight"
        header = ("column", "bin", "rows", f"rate of {outcome.classes[outcome.positive]}", noun)
        note = f"Add the constant and one entry for each column to get a row's {noun} exactly."
        return Table("Scorecard", header, tuple(self._rows()), note)

    def _rows(self) -> Iterator[tuple[Cell, ...]]:
        def line(title: str, label: str, counts: Floats, entry: float) -> tuple[Cell, ...]:
            total = float(counts.sum())
            rate = float(counts[self.fit.rules.outcome.positive]) / total if total else None
            shown = int(entry) if self._scale and self._scale.whole else float(entry) + 0.0
            return title, label, as_count(total), rate, shown

        yield line("(constant)", "", self.fit.totals, self.base)
        for table in self.fit.tables:
            entries = self._earned(table.weights[:, 0]) * (1 if self._scale else -1)
            cells = zip(self.fit.labels(table), table.counts, entries, strict=True)
            for sides, counts, entry in cells:
                yield line(table.title, " & ".join(sides), counts, entry)

    def _earned(self, weights: Floats) -> Floats:
        """Points, or else log odds of the good class."""
        of_bad = self._to_bad * weights
        return self._scale.points_of(of_bad) if self._scale else on_grid(-of_bad)
