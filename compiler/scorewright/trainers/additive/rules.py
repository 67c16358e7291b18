"""The modeller's rules for the columns of an additive model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from scorewright.ir.bins import (
    BinnedColumn,
    information_value,
    joined_counts,
    ordinary_codes,
)
from scorewright.ir.builder import Outcome
from scorewright.trainers.binning.controls import Controls, as_category
from scorewright.trainers.binning.shaping import Shape, is_thin, shape
from scorewright.trainers.binning.supervised import quantiles_and_steps, supervised_codes
from scorewright.trainers.describe import as_json
from scorewright.trainers.grid import Binning, Grid
from scorewright.trainers.source import Source
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import MISSING, UNSEEN, Bins, Match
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
