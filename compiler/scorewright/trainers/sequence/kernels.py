"""The loops of a boosting round.

`codes` has a row for each column of data. Column j's codes begin at `starts[j]` in a histogram,
which holds the weights of the first and of the second class side by side.
"""

from numba import uint64
from numba.extending import register_jitable

from scorewright_runtime.arrays import Codes, Flags, Floats, Integers
from scorewright_runtime.jit import kernel

TIE = 1e-9  # gains this close are equal, so that rounding never picks the stump
_NOTHING = 1e-13  # of the total weight, which is about 1


@kernel
def reweigh(key: Codes, labels: Codes, factors: Floats, weights: Floats, counts: Floats) -> float:
    """Scale each row by the factor of its code and class. Return the sum of squared weights.

    A row that counts three times is three rows, each with a third of its weight.
    """
    squares = 0.0
    for row in range(len(weights)):
        weight = weights[row] * factors[key[row], labels[row]]
        weights[row] = weight
        squares += weight * weight / counts[row]
    return squares


@kernel
def tally(
    codes: Codes,
    starts: Integers,
    columns: Integers,
    first_row: int,
    labels: Codes,
    weights: Floats,
    histogram: Floats,
) -> None:
    """Add rows to the histograms of `columns`. The histogram is flat."""
    singles = len(columns) % 4
    for j in range(singles):
        key, cells = codes[columns[j], first_row:], histogram[2 * starts[columns[j]] :]
        for row in range(len(weights)):
            cells[uint64(2 * key[row] + labels[row])] += weights[row]
    # Four columns at once hide the wait for a cell that the row before has just changed.
    for j in range(singles, len(columns), 4):
        a, b, c, d = columns[j], columns[j + 1], columns[j + 2], columns[j + 3]
        key_a, of_a = codes[a, first_row:], histogram[2 * starts[a] :]
        key_b, of_b = codes[b, first_row:], histogram[2 * starts[b] :]
        key_c, of_c = codes[c, first_row:], histogram[2 * starts[c] :]
        key_d, of_d = codes[d, first_row:], histogram[2 * starts[d] :]
        for row in range(len(weights)):
            label, weight = labels[row], weights[row]
            of_a[uint64(2 * key_a[row] + label)] += weight
            of_b[uint64(2 * key_b[row] + label)] += weight
            of_c[uint64(2 * key_c[row] + label)] += weight
            of_d[uint64(2 * key_d[row] + label)] += weight


@register_jitable
def _gain(lead: float, weight: float, all_lead: float, all_weight: float, real: bool) -> float:
    """What a split gains. A side's lead is the second class's weight less the first's."""
    rest = all_lead - lead
    if real:
        return lead * lead / (weight + _NOTHING) + rest * rest / (all_weight - weight + _NOTHING)
    edge = abs(lead) + abs(rest)
    return edge * edge / all_weight


@kernel
def search(
    histogram: Floats,
    starts: Integers,
    ordered: Flags,
    columns: Integers,
    real: bool,
    level_cost: float,
    column_costs: Floats,
    gains: Floats,
    inside: Flags,
) -> int:
    """Find each column's best split: its gain, and the codes `inside` one of its sides.

    Return the first column whose gain is the largest.
    """
    winner = columns[0]
    for column in columns:
        cells, side = histogram[starts[column] : starts[column + 1]], inside[starts[column] :]
        all_lead = all_weight = best = lead = weight = 0.0
        for code in range(len(cells)):
            all_lead += cells[code, 1] - cells[code, 0]
            all_weight += cells[code, 1] + cells[code, 0]
        chosen = with_gaps = levels = 0
        if ordered[column]:  # the intervals up to `chosen`, with or without the gaps
            gap_lead, gap_weight = cells[0, 1] - cells[0, 0], cells[0, 1] + cells[0, 0]
            for code in range(1, len(cells)):
                lead += cells[code, 1] - cells[code, 0]
                weight += cells[code, 1] + cells[code, 0]
                for gaps in range(2 if gap_weight else 1):
                    side_lead, side_weight = lead + gaps * gap_lead, weight + gaps * gap_weight
                    gain = _gain(side_lead, side_weight, all_lead, all_weight, real)
                    if gain > best * (1 + TIE):
                        best, chosen, with_gaps = gain, code, gaps
            for code in range(len(cells)):
                side[code] = code <= chosen if code else with_gaps == 1
        else:  # one level, or all those in which the second class leads
            for code in range(len(cells)):
                own_lead = cells[code, 1] - cells[code, 0]
                own_weight = cells[code, 1] + cells[code, 0]
                gain = _gain(own_lead, own_weight, all_lead, all_weight, real)
                if gain > best * (1 + TIE):
                    best, chosen = gain, code
                levels += own_weight > 0
                side[code] = own_lead > TIE * own_weight
                lead, weight = lead + side[code] * own_lead, weight + side[code] * own_weight
            gain = _gain(lead, weight, all_lead, all_weight, real) - level_cost * (levels - 2)
            if levels > 2 and gain > best * (1 + TIE):
                best = gain
            else:
                for code in range(len(cells)):
                    side[code] = code == chosen
        gains[column] = best - column_costs[column]
        if gains[column] > gains[winner] * (1 + TIE):
            winner = column
    return winner
