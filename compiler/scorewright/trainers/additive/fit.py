"""A fitted sum of tables, the modeller's rules that it follows, and the model that it becomes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from scorewright.ir.bins import (
    BinnedColumn,
    codes_in,
    information_value,
    joined_counts,
    ordinary_codes,
    without_equal_neighbours,
)
from scorewright.ir.builder import Outcome, ProgramBuilder, Weights
from scorewright.ir.description import ColumnCounts, Counts
from scorewright.ir.model import Model
from scorewright.table import as_count
from scorewright.trainers.binning.controls import Controls, as_category
from scorewright.trainers.binning.shaping import Shape, is_thin, shape
from scorewright.trainers.binning.supervised import quantiles_and_steps, supervised_codes
from scorewright.trainers.describe import as_json, described, moved
from scorewright.trainers.grid import Binning, Grid
from scorewright.trainers.source import Source
from scorewright_runtime.arrays import Floats, Integers
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import MISSING, UNSEEN, AnyNode, Bins, Lookup, Match, Recode
from scorewright_runtime.ir.program import Input, Program

_FINE_BINS_IN_A_BIN = 8
_GROUPS_FOR_INFORMATION = 20


@dataclass(frozen=True)
class ColumnRules:
    """The checked settings of an `AdditiveEstimator`, with the table that they are for."""

    inputs: tuple[Input, ...]
    outcome: Outcome
    controls: Controls
    monotone: bool
    min_iv: float
    max_columns: int | None

    def grid(self, source: Source, inputs: Sequence[Input], max_bins: int) -> Grid:
        """The columns that may be used, in up to `max_bins` intervals that have no trend yet."""
        merge = partial(quantiles_and_steps, max_bins=max_bins)
        grid = source.grid(inputs, Binning(_FINE_BINS_IN_A_BIN * max_bins, merge, self.controls))
        weak = self.weak_columns(grid.columns)
        return Grid([c for c in grid.columns if c.name not in weak], grid.left_out | weak)

    def shape(self, bins: Bins, counts: Floats) -> Shape:
        control, positive = self.controls[bins.column], self.outcome.positive
        return shape(bins, counts, control, monotone=self.monotone, positive=positive)

    def weak_columns(self, columns: Sequence[BinnedColumn]) -> dict[str, str]:
        """The columns that their settings or information value keep out, each with the reason."""
        reasons = {}
        for column in columns:
            if self.controls[column.name].use is False:
                reasons[column.name] = "has `use = false` in its settings"
            elif self.min_iv and (value := self._information(*column)) < self.min_iv:
                said = f"has information value {value:.4f}"
                reasons[column.name] = f"{said}, under the minimum of {self.min_iv:g}"
        return reasons

    def beyond_limit(self, candidates: Collection[str], chosen: Collection[str]) -> dict[str, str]:
        """The candidates that `max_columns` has kept out, each with the reason.

        `chosen` may also hold the interactions that were found, which take no column's place.
        """
        if self.max_columns is None or len({*candidates} & {*chosen}) < self.max_columns:
            return {}
        reason = f"is not among the best {self.max_columns} by what it adds to the others"
        return {name: reason for name in candidates if name not in chosen}

    def settled_weights(self, bins: Bins, counts: Floats, weights: Floats) -> Floats:
        """The weights, with those of missing, special and unseen values as the rules ask."""
        control, settled = self.controls[bins.column], weights.copy()
        if self.monotone and control.trend != "none":
            # Such a bin has no neighbour to join, so a thin one is kept within the others' range.
            is_doubtful = is_thin(counts, counts.sum(axis=0)) & counts.any(axis=1)
            is_doubtful[ordinary_codes(bins)] = False
            if len(trusted := weights[~is_doubtful & counts.any(axis=1)]):
                settled[is_doubtful] = weights[is_doubtful].clip(trusted.min(), trusted.max())
        if control.missing in ("neutral", "worst"):
            settled[MISSING] = self._worst(bins, weights) if control.missing == "worst" else 0
        if not isinstance(bins, Match):
            return settled
        if control.unseen in ("missing", "worst"):
            is_worst = control.unseen == "worst"
            settled[UNSEEN] = self._worst(bins, weights) if is_worst else settled[MISSING]
        elif control.unseen_like is not None:
            column = next(column for column in self.inputs if column.name == bins.column)
            code = bins.code_of_category().get(as_category(control.unseen_like, column))
            if code is None:
                raise InputError(f"column {bins.column!r} has no category {control.unseen_like!r}")
            settled[UNSEEN] = weights[code]
        return settled

    def column_settings(self, program: Program) -> dict[str, Any]:
        """The settings of the columns that a program uses, for its `Description`."""
        used = program.used_names
        return as_json({name: own for name, own in self.controls.items() if name in used})

    def _worst(self, bins: Bins, weights: Floats) -> float:
        if self.outcome.scores > 1:
            raise InputError(f"column {bins.column!r} has no worst bin among many classes")
        ordinary = weights[ordinary_codes(bins)]
        return float(ordinary.max() if self.outcome.positive else ordinary.min())

    def _information(self, bins: Bins, counts: Floats) -> float:
        codes, chain = self.shape(bins, counts)
        if not (len(chain) or self.controls[bins.column].is_manual):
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
