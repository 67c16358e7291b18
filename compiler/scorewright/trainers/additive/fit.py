"""A fitted sum of tables, and the model that it becomes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scorewright.ir.bins import (
    BinnedColumn,
    codes_in,
    without_equal_neighbours,
)
from scorewright.ir.builder import ProgramBuilder, Weights
from scorewright.ir.description import ColumnCounts, Counts
from scorewright.ir.model import Model
from scorewright.table import as_count
from scorewright.trainers.additive.rules import ColumnRules
from scorewright.trainers.describe import as_json, described, moved
from scorewright.trainers.source import Source
from scorewright_runtime.arrays import Floats, Integers
from scorewright_runtime.ir.nodes import AnyNode, Bins, Lookup, Recode
from scorewright_runtime.ir.program import Program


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
    """All that a method has found. `facts` are for its `Description`; `nodes` are inner models'."""

    rules: ColumnRules
    totals: Floats
    constant: Floats
    tables: Sequence[ScoreTable]
    left_out: Mapping[str, str]
    facts: Mapping[str, Any]
    nodes: Sequence[AnyNode] = ()
    as_fitted: Sequence[BinnedColumn] = ()  # before equal neighbours were joined

    def settled(self) -> "AdditiveFit":
        """The fit with its `settled_weights`, and with equal neighbouring intervals joined."""

        def settle(table: ScoreTable) -> ScoreTable:
            if (bins := table.column_bins) is None:
                return table
            weights = self.rules.settled_weights(bins, table.counts, table.weights)
            if self.rules.controls[bins.column].is_manual:
                return replace(table, weights=weights)
            bins, counts, weights = without_equal_neighbours(bins, table.counts, weights)
            return ScoreTable(table.title, (bins,), counts, weights)

        tables = [table for table in self.tables if table.weights.any()]
        return replace(self, tables=list(map(settle, tables)), as_fitted=self._columns)

    def started_program(self) -> tuple[ProgramBuilder, list[Weights]]:
        """A builder that holds every table's keys, and the tables by those keys."""
        builder = ProgramBuilder(self.rules.inputs)
        for node in self.nodes:
            builder.add(node)
        return builder, [
            Weights(table.title, table.keys or tuple(map(builder.add, table.bins)), table.weights)
            for table in self.tables
        ]

    def model(
        self, program: Program, method: str, settings: Mapping[str, Any], rows: Source, **facts: Any
    ) -> Model:
        """The model of the finished program. `rows` are counted only in bins that it has split."""
        own = {column.name: column for column in self._columns}
        split = [
            node
            for node in program.nodes
            if isinstance(node, Bins)
            and (node.column not in own or codes_in(own[node.column].bins, node) is None)
        ]
        own |= {column.name: column for column in (rows.counted(split) if split else ())}
        return described(
            program,
            method,
            settings,
            self.totals.sum(),
            own.values(),
            self.left_out,
            counts=tuple(self._other_counts(program)),
            class_weights=tuple(self.totals.tolist()),
            column_settings=self.rules.column_settings(program),
            fitted_columns=tuple(self._joined_since(program)) if "scorecard" in facts else (),
            **self.facts,
            **facts,
        )

    @property
    def _columns(self) -> list[BinnedColumn]:
        return [BinnedColumn(bins, t.counts) for t in self.tables if (bins := t.column_bins)]

    def _joined_since(self, program: Program) -> Iterator[ColumnCounts]:
        """The fit's bins that the program lacks, without which it cannot be repeated."""
        kept = {node for node in program.nodes if isinstance(node, Bins)}
        for bins, counts in self.as_fitted:
            if bins not in kept:
                cells = tuple(tuple(map(as_count, own)) for own in counts.tolist())
                yield ColumnCounts(bins, cells, as_json(self.rules.controls[bins.column]))

    def _other_counts(self, program: Program) -> Iterator[Counts]:
        """The counts of interactions and of inner models' tables, by the program's keys."""
        nodes = {node.name: node for node in program.nodes}
        all_keys = dict.fromkeys(node.keys for node in program.nodes if isinstance(node, Lookup))

        def new_codes(bins: Bins, key: str) -> Integers | None:
            node = nodes[key]
            if isinstance(node, Recode) and not node.keys[1:]:
                fine = nodes[node.keys[0]]
                back = codes_in(fine, bins) if isinstance(fine, Bins) else None
                is_same = back is not None and tuple(back) == node.table
                return np.arange(bins.size) if is_same else None
            return codes_in(bins, node) if isinstance(node, Bins) else None

        for table in (table for table in self.tables if not table.column_bins):
            for node in self.nodes:  # a pass makes a table read the bands that its key renumbers
                if isinstance(node, Recode) and table.keys == (node.name,) and table.bins:
                    yield Counts.of(node.keys, table.counts[list(node.table)], table.title)
            for keys in all_keys:
                sizes = [program.sizes[key] for key in keys]
                if keys == table.keys and np.prod(sizes) == len(table.counts):
                    yield Counts.of(keys, table.counts, f"{table.title}: {' & '.join(keys)}")
                elif len(keys) == len(table.bins):
                    codes = [own for own in map(new_codes, table.bins, keys) if own is not None]
                    if len(codes) == len(keys):
                        yield Counts.of(keys, moved(table.counts, codes, sizes), table.title)
