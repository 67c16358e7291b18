"""Kernels that move between rows of codes and tables of cells.

`codes` has a row for each column of data. The columns' cells lie end to end in one table,
where column j's begin at `starts[j]`. Each kernel covers `len(values)` rows from `first_row`.
Taking several columns at once hides the wait for a cell that the row before has just changed.
"""

from numba import uint64
from numba.extending import register_jitable

from scorewright_runtime.arrays import Codes, Floats, Integers
from scorewright_runtime.jit import OPTIONS, kernel

_Column = tuple[Codes, Floats]  # its rows' codes, and its cells


@register_jitable(**OPTIONS)
def _column(codes: Codes, starts: Integers, first_row: int, table: Floats, j: int) -> _Column:
    return codes[j, first_row:], table[starts[j] :]


@kernel
def gather(codes: Codes, starts: Integers, first_row: int, table: Floats, values: Floats) -> None:
    """Add to each row's values those of the cells that it falls in."""
    rows, width = values.shape
    together = len(codes) // 4 * 4 if width == 1 else 0
    for j in range(0, together, 4):
        a, of_a = _column(codes, starts, first_row, table, j)
        b, of_b = _column(codes, starts, first_row, table, j + 1)
        c, of_c = _column(codes, starts, first_row, table, j + 2)
        d, of_d = _column(codes, starts, first_row, table, j + 3)
        for row in range(rows):
            values[row, 0] += of_a[a[row], 0] + of_b[b[row], 0] + of_c[c[row], 0] + of_d[d[row], 0]
    for j in range(together, len(codes)):
        key, cells = _column(codes, starts, first_row, table, j)
        if width == 1:
            for row in range(rows):
                values[row, 0] += cells[key[row], 0]
        else:
            for row in range(rows):
                for lane in range(width):
                    values[row, lane] += cells[key[row], lane]


@kernel
def scatter(codes: Codes, starts: Integers, first_row: int, values: Floats, table: Floats) -> None:
    """Add each row's values to the cells that it falls in."""
    rows, width = values.shape
    together = len(codes) // 4 * 4 if width == 1 else 0
    for j in range(0, together, 4):
        a, of_a = _column(codes, starts, first_row, table, j)
        b, of_b = _column(codes, starts, first_row, table, j + 1)
        c, of_c = _column(codes, starts, first_row, table, j + 2)
        d, of_d = _column(codes, starts, first_row, table, j + 3)
        for row in range(rows):
            value = values[row, 0]
            of_a[a[row], 0] += value
            of_b[b[row], 0] += value
            of_c[c[row], 0] += value
            of_d[d[row], 0] += value
    for j in range(together, len(codes)):
        key, cells = _column(codes, starts, first_row, table, j)
        if width == 1:
            for row in range(rows):
                cells[key[row], 0] += values[row, 0]
        else:
            for row in range(rows):
                for lane in range(width):
                    cells[key[row], lane] += values[row, lane]


@kernel
def scatter_pairs(
    codes: Codes, starts: Integers, first_row: int, values: Floats, table: Floats
) -> None:
    """Add each row's one value to `table[a, b]` for each two cells a < b that it falls in."""
    columns = len(codes)
    for left in range(columns - 1):
        key, cells = _column(codes, starts, first_row, table, left)
        for right in range(left + 1, columns, 2):
            last = min(right + 1, columns - 1)
            one, one_start = codes[right, first_row:], uint64(starts[right])
            two, two_start = codes[last, first_row:], uint64(starts[last])
            share = 1.0 if last > right else 0.0
            for row in range(len(values)):
                cell, value = uint64(key[row]), values[row, 0]
                cells[cell, one_start + uint64(one[row])] += value
                cells[cell, two_start + uint64(two[row])] += value * share
