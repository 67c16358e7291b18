"""A modeller's rules for which columns are used and how their bins are shaped."""

from collections.abc import Sequence
from dataclasses import dataclass

from scorewright.ir.bins import BinnedColumn, joined_counts, ordinary_codes
from scorewright.ir.builder import Outcome
from scorewright.trainers.binning.controls import NO_CONTROL, Control, as_category
from scorewright.trainers.binning.statistics import information_value
from scorewright.trainers.binning.supervised import Shape, shape, supervised_codes
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import MISSING, UNSEEN, Bins, Cut, Match
from scorewright_runtime.ir.program import Input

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
