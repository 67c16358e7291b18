import numpy as np
import pytest
from numpy.testing import assert_array_equal

from scorewright.trainers.binning.histograms import add_counts, add_subset_counts, scatter


@pytest.mark.parametrize("classes", [1, 3])
@pytest.mark.parametrize("columns", [1, 4, 7])
def test_every_kernel_gives_the_plain_counts(columns, classes):
    random = np.random.default_rng(0)
    codes, starts = random.integers(5, size=(columns, 60), dtype=np.uint16), 5 * np.arange(columns)
    labels, weights = random.integers(classes, size=60), random.random(60)
    rows = np.arange(10, 60)
    expected, *tables = np.zeros((4, 5 * columns, classes))
    for cells in codes + starts[:, None]:
        np.add.at(expected, (cells[rows], labels[rows]), weights[rows])

    add_counts(codes, starts, np.arange(columns), 10, labels[rows], weights[rows], tables[0])
    add_subset_counts(codes.T.copy(), starts, rows, labels, weights, tables[1])
    by_class = np.eye(classes)[labels[rows]] * weights[rows, None]
    scatter(codes, starts, np.arange(columns), 10, by_class, tables[2])
    assert_array_equal(tables, [expected] * 3)
