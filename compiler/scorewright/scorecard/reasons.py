"""Reason codes: the tables in which a row lost most against a baseline."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from scorewright.ir.builder import ProgramBuilder
from scorewright_runtime.arrays import Floats
from scorewright_runtime.ir.nodes import Rank
from scorewright_runtime.ir.program import LabelOutput, Output

Baseline: TypeAlias = Literal["best", "mean"]

NO_REASON = ""


class Merits(NamedTuple):
    """A table's cells: what each earns, higher being safer, and its training weight."""

    title: str
    keys: tuple[str, ...]
    earned: Floats
    rows: Floats
    wording: str

    def baseline(self, kind: Baseline) -> float:
        if kind == "best":
            return float(self.earned[self.rows > 0].max())
        return float(np.average(self.earned, weights=self.rows))


def reason_outputs(
    builder: ProgramBuilder, tables: Sequence[Merits], count: int, baseline: Baseline
) -> list[Output]:
    """`reason_1` to `reason_<count>`. Of equal losses, the earlier table's comes first."""
    losses = [
        builder.lookup(
            f"loss in {table.title}", table.keys, table.baseline(baseline) - table.earned
        )
        for table in tables
    ]
    # These zeros come first and so win a tie: a table that lost nothing is never a reason.
    ranked = (*[builder.sum("no loss", ())] * count, *losses)
    labels = (*[NO_REASON] * count, *(table.wording for table in tables))
    return [
        LabelOutput(
            f"reason_{place + 1}", builder.add(Rank(f"reason {place + 1}", ranked, place)), labels
        )
        for place in range(count)
    ]
