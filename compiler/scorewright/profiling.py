"""What each column says of a target on its own, and how much the columns repeat each other."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scorewright.ir.bins import bin_labels
from scorewright.ir.tables import left_out_table
from scorewright.ranking import Ranking, gini_of_auc
from scorewright.table import (
    COUNT,
    RATE,
    ROUNDED,
    SHARE,
    Cell,
    Column,
    Table,
    as_count,
    columns,
    notebook_html,
)
from scorewright.trainers.data import checked_weights
from scorewright.trainers.woe import WoeEncoder
from scorewright_runtime.arrays import Floats
from scorewright_runtime.ir.nodes import MISSING
from scorewright_runtime.ir.program import Label

_RIDGE = 1e-9  # gives columns that are copies of each other a huge VIF, and not an error


@dataclass(frozen=True)
class Profile:
    """The tables of `profile`.

    Attributes
    ----------
    summary : Table
        A line for each column, in falling order of information value.
    bins : Table
        Each of those columns' bins, with their counts, bad rates and WoE.
    correlations : Table
        The correlation of each two columns' WoE.
    left_out : Table
        Why each other column tells nothing.
    warnings : tuple of str
        The columns that may leak the target.
    """

    summary: Table
    bins: Table
    correlations: Table
    left_out: Table
    warnings: tuple[str, ...]

    @property
    def tables(self) -> tuple[Table, ...]:
        return self.summary, self.bins, self.correlations, self.left_out

    def _repr_html_(self) -> str:
        return notebook_html([table for table in self.tables if table.rows])


def profile(
    X: Any, y: Any, sample_weight: Any = None, *, positive: Label | None = None, **settings: Any
) -> Profile:
    """Bin each column as a scorecard would, and measure it against a target of two classes.

    Parameters
    ----------
    X, y, sample_weight
        The rows, their classes and their weights.
    positive : label, optional
        The bad class. By default a class named like "bad", or else the second in sorted order.
    **settings
        Parameters of `WoeEncoder`, such as `columns`.
    """
    encoder = WoeEncoder(positive=positive, **settings).fit(X, y, sample_weight)
    program, description = encoder.model_.program, encoder.model_.description
    [target] = program.class_targets
    bad = target.positive or 0
    flat = [name for name, own in encoder.counts_.items() if _is_flat(encoder.woe_[name], own)]
    names = sorted((n for n in encoder.iv_ if n not in flat), key=lambda name: -encoder.iv_[name])
    woe = encoder.transform(X)[:, list(map(program.input_names.index, names))]
    correlations = _correlations(woe, checked_weights(sample_weight, len(woe)))
    inflation = np.diag(np.linalg.inv(correlations + _RIDGE * np.eye(len(names))))

    lines: list[tuple[Cell, ...]] = []
    cells: list[tuple[Cell, ...]] = []
    for j, name in enumerate(names):
        counts, own = encoder.counts_[name], encoder.woe_[name]
        sizes = counts.sum(axis=1)
        nearest = max(set(range(len(names))) - {j}, key=abs(correlations[j]).item, default=None)
        alike = (None, None) if nearest is None else (names[nearest], correlations.item(j, nearest))
        strength = encoder.iv_[name], _gini(own, counts, bad), inflation.item(j)
        shares = (sizes / sizes.sum()).tolist()
        lines.append((name, int(np.count_nonzero(sizes)), shares[MISSING], *strength, *alike))
        specials = description.column_settings.get(name, {}).get("specials")
        labels = bin_labels(encoder.bins_[name], specials)
        for code in np.flatnonzero(sizes):
            rows, bads = sizes.item(code), counts.item(code, bad)
            tally = as_count(rows), shares[code], as_count(bads), bads / rows
            cells.append((name, labels[code], *tally, own.item(code)))

    event = target.classes[bad]
    summary: list[Column] = ["column", ("bins", COUNT), ("missing", SHARE)]
    summary += [*columns(ROUNDED, "IV", "Gini", "VIF"), "most like", ("correlation", ROUNDED)]
    by_bin: list[Column] = ["column", "bin", ("rows", COUNT), ("share", SHARE)]
    by_bin += [(f"rows of {event}", COUNT), (f"rate of {event}", RATE), ("WoE", ROUNDED)]
    reasons = encoder.left_out_ | dict.fromkeys(flat, "has no bins that differ in their rates")
    return Profile(
        Table("Columns", summary, lines, "Gini, VIF and correlation are those of the WoE."),
        Table("Weight of evidence", by_bin, cells, f"WoE rises with the rate of {event}."),
        Table(
            "Correlations",
            ["column", *columns(ROUNDED, *names)],
            [(name, *row) for name, row in zip(names, correlations.tolist(), strict=True)],
        ),
        left_out_table(reasons),
        description.warnings,
    )


def _is_flat(woe: Floats, counts: Floats) -> bool:
    return not np.ptp(woe[counts.any(axis=1)])


def _correlations(values: Floats, weights: Floats) -> Floats:
    centred = values - weights @ values / weights.sum()
    products = (centred.T * weights) @ centred
    return products / np.sqrt(np.outer(np.diag(products), np.diag(products)))


def _gini(woe: Floats, counts: Floats, positive: int) -> float:
    is_event = np.tile(np.arange(2) == positive, len(woe))
    return gini_of_auc(Ranking(np.repeat(woe, 2), is_event, counts.ravel()).auc)
