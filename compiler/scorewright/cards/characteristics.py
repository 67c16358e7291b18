"""The tables of a card, and the reasons that they give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from scorewright.ir.bins import bin_labels, ordinary_codes
from scorewright.ir.builder import ProgramBuilder
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import MISSING, UNSEEN, Bins, Match, Rank
from scorewright_runtime.ir.program import LabelOutput

NO_REASON = ""


@dataclass(frozen=True)
class Characteristic:
    """One table: each cell's log odds of the positive class, and its weight in the population.

    `bins` are given if the cells are those of one column. Only then may the modeller's `reasons`
    and `points` name cells, by their labels, in which `specials` name the special values.
    """

    title: str
    keys: tuple[str, ...]
    weights: Floats
    rows: Floats
    bins: Bins | None = None
    specials: Mapping[str, float] | None = None
    reason: str | None = None
    reasons: Mapping[str, str] = field(default_factory=dict)
    points: Mapping[str, float] = field(default_factory=dict)

    @property
    def labels(self) -> list[str]:
        return bin_labels(self.bins, self.specials) if self.bins else []

    def cell(self, label: str) -> int:
        if label not in self.labels:
            listed = ", ".join(map(repr, self.labels))
            raise InputError(f"column {self.title!r} has no bin {label!r}; it has {listed}")
        return self.labels.index(label)

    def mean(self, entries: Floats) -> float:
        """The mean over the population, or 0 if that is not known."""
        return float(self.rows @ entries / (self.rows.sum() or 1))

    def wordings(self) -> list[str]:
        """Each cell's reason. A column's own, such as "too young", would be false of no value."""
        wordings = [self.reason or self.title] * len(self.weights)
        if self.bins:
            wordings[MISSING] = f"{self.title} is missing"
            for code in range(ordinary_codes(self.bins).stop, self.bins.size):
                wordings[code] = f"{self.title} {self.labels[code]}"
        if isinstance(self.bins, Match):
            wordings[UNSEEN] = f"{self.title} is a rare or new category"
        for label, wording in self.reasons.items():
            wordings[self.cell(label)] = wording
        return wordings


def reason_outputs(
    builder: ProgramBuilder, losses: Sequence[tuple[Characteristic, Floats]], count: int
) -> list[LabelOutput]:
    """`reason_1` to `reason_<count>`. Of equal losses, the earlier table's comes first."""
    # These zeros come first and so win a tie: a table that lost nothing is never a reason.
    ranked, labels = [builder.sum("no loss", ())] * count, [NO_REASON] * count
    for table, lost in losses:
        # Each wording has a look-up of its own, and a row loses in at most one of a table's.
        wordings, is_loss = np.array(table.wordings(), dtype=object), lost > 0
        for wording in dict.fromkeys(wordings[is_loss]):
            own = np.where(is_loss & (wordings == wording), lost, 0)
            ranked.append(builder.lookup(f"loss in {table.title}", table.keys, own))
            labels.append(wording)
    ranks = (Rank(f"reason {place + 1}", tuple(ranked), place) for place in range(count))
    return [LabelOutput(f"reason_{r.place + 1}", builder.add(r), tuple(labels)) for r in ranks]
