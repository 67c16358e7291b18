"""A fitted sum of tables, the modeller's rules that it follows, and the model that it becomes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from scorewright.ir.bins import BinnedColumn, bin_labels, joined_counts, ordinary_codes
from scorewright.ir.builder import Outcome, ProgramBuilder, Weights
from scorewright.ir.description import Table
from scorewright.ir.model import Model
from scorewright.trainers.binning.controls import NO_CONTROL, Control, as_category
from scorewright.trainers.binning.statistics import information_value
from scorewright.trainers.binning.supervised import Shape, shape, supervised_codes
from scorewright.trainers.describe import (
    constant_table,
    describe,
    weight_table,
    without_equal_neighbours,
)
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import MISSING, UNSEEN, AnyNode, Bins, Cut, Match
from scorewright_runtime.ir.program import Input, Program

_GROUPS_FOR_INFORMATION = 20


@dataclass(frozen=True)
class ColumnRules:
    """The checked settings of an `AdditiveClassifier`, with the table that they are for."""

    inputs: tuple[Input, ...]
    outcome: Outcome
    controls: dict[str, Control]
    monotone: bool
    min_iv: float
    max_columns: int | None

    def control(self, column: str) -> Control:
        return self.controls.get(column, NO_CONTROL)

    def is_ordered(self, bins: Bins) -> bool:
        return isinstance(bins, Cut) or self.control(bins.column).order is not None

    def shape(self, bins: Bins, counts: Floats) -> Shape:
        control, positive = self.control(bins.column), self.outcome.positive
        return shape(bins, counts, control, monotone=self.monotone, positive=positive)

    def weak_columns(self, columns: Sequence[BinnedColumn]) -> dict[str, str]:
        """The columns whose information value keeps them out, each with the reason."""
        if not self.min_iv and self.max_columns is None:
            return {}
        values = {bins.column: self._information(bins, counts) for bins, counts in columns}
        reasons = {}
        for rank, name in enumerate(sorted(values, key=lambda name: -values[name])):
            said = f"has information value {values[name]:.4f}"
            if values[name] < self.min_iv:
                reasons[name] = f"{said}, under the minimum of {self.min_iv:g}"
            elif self.max_columns is not None and rank >= self.max_columns:
                reasons[name] = f"{said}, not among the best {self.max_columns}"
        return reasons

    def with_unseen(self, bins: Bins, weights: Floats) -> Floats:
        """Give an unseen category the weight that the column's settings ask for."""
        control = self.control(bins.column)
        if not isinstance(bins, Match):
            return weights
        source = MISSING if control.unseen == "missing" else UNSEEN
        if control.unseen == "worst":
            if self.outcome.scores > 1:
                raise InputError(f"column {bins.column!r} has no worst bin among many classes")
            risks = weights[ordinary_codes(bins), 0] * (1 if self.outcome.positive else -1)
            source = ordinary_codes(bins).start + int(risks.argmax())
        elif control.unseen_like is not None:
            column = next(column for column in self.inputs if column.name == bins.column)
            source = bins.code_of_category().get(as_category(control.unseen_like, column), UNSEEN)
            if source == UNSEEN:
                raise InputError(f"column {bins.column!r} has no category {control.unseen_like!r}")
        settled = weights.copy()
        settled[UNSEEN] = weights[source]
        return settled

    def _information(self, bins: Bins, counts: Floats) -> float:
        codes, chain = self.shape(bins, counts)
        if not (len(chain) or self.control(bins.column).is_manual):
            codes = supervised_codes(bins, counts, _GROUPS_FOR_INFORMATION)
        return information_value(joined_counts(counts, codes))


@dataclass(frozen=True)
class ScoreTable:
    """One table: for each cell (rows), the weight of each class and the weight in each score.

    The cells are the combinations of `bins` or, for an inner model, of the nodes in `keys`.
    Of two classes, the weights are log odds of the second.
    """

    title: str
    bins: tuple[Bins, ...]
    counts: Floats
    weights: Floats
    keys: tuple[str, ...] = ()

    @property
    def column_bins(self) -> Bins | None:
        """The bins, if the table is that of a single column."""
        return self.bins[0] if len(self.bins) == 1 and not self.keys else None


@dataclass(frozen=True)
class AdditiveFit:
    """All that a method has found. `notes` are its own tables; `nodes` are inner models'."""

    rules: ColumnRules
    totals: Floats
    constant: Floats
    tables: Sequence[ScoreTable]
    left_out: Mapping[str, str]
    notes: Sequence[Table]
    nodes: Sequence[AnyNode] = ()

    def settled(self) -> "AdditiveFit":
        """The fit with unseen levels weighted, and with equal neighbouring intervals joined."""

        def settle(table: ScoreTable) -> ScoreTable:
            if (bins := table.column_bins) is None:
                return table
            weights = self.rules.with_unseen(bins, table.weights)
            if not self.rules.control(bins.column).is_manual:
                bins, counts, weights = without_equal_neighbours(bins, table.counts, weights)
                return ScoreTable(table.title, (bins,), counts, weights)
            return replace(table, weights=weights)

        return replace(self, tables=[settle(table) for table in self.tables if table.weights.any()])

    def started_program(self) -> tuple[ProgramBuilder, list[Weights]]:
        """A builder that holds every table's keys, and the tables by those keys."""
        builder = ProgramBuilder(self.rules.inputs)
        for node in self.nodes:
            builder.add(node)
        return builder, [
            Weights(table.title, table.keys or tuple(map(builder.add, table.bins)), table.weights)
            for table in self.tables
        ]

    def labels(self, table: ScoreTable) -> list[tuple[str, ...]]:
        """For each cell, the label of its bin on each side."""
        if not table.bins:
            return [(f"cell {cell}",) for cell in range(len(table.weights))]
        sides = (bin_labels(bins, self.rules.control(bins.column).specials) for bins in table.bins)
        return list(product(*sides))

    def weight_tables(self) -> Iterable[Table]:
        yield constant_table(self.constant, self.rules.outcome)
        for table in self.tables:
            sides = [bins.column for bins in table.bins] if len(table.bins) > 1 else ["bin"]
            title = table.title if table.bins else f"{table.title}: {' & '.join(table.keys)}"
            parts = self.labels(table), table.counts, table.weights, self.rules.outcome
            yield weight_table(title, tuple(sides), *parts)

    def information_table(self) -> Table:
        values = ((table.title, information_value(table.counts)) for table in self.tables)
        ranked = tuple(sorted(values, key=lambda row: -row[1]))
        return Table("Information value", ("table", "information value"), ranked)

    def model(
        self, program: Program, method: str, settings: Mapping[str, Any], tables: Iterable[Table]
    ) -> Model:
        counts = [BinnedColumn(bins, t.counts) for t in self.tables if (bins := t.column_bins)]
        description = describe(
            method,
            settings,
            program,
            self.totals.sum(),
            counts,
            self.left_out,
            (*tables, self.information_table(), *self.notes),
            self.rules.controls,
        )
        return Model(program, description)
