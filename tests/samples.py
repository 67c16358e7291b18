"""Small generated tables, and ways to fit and run things, that many tests use."""

from functools import cache

import numpy as np
import polars as pl

from tests.support import ROOT

LOANS = ROOT / "examples" / "loans.csv"
LATER_LOANS = ROOT / "examples" / "later_loans.csv"


@cache
def loans():
    table = pl.read_csv(LOANS)
    return table.drop("outcome", "loan_id"), table["outcome"]


def mixed_table(rows=600, classes=2, seed=0):
    """Two informative numbers, one with gaps; informative levels with gaps; and noise."""
    random = np.random.default_rng(seed)
    a, b, noise = random.normal(size=(3, rows))
    level = random.choice(4, rows)
    latent = 1.5 * a - b + np.array([-1.0, 0.0, 1.0, 0.5])[level] + random.logistic(size=rows)
    b[random.random(rows) < 0.1] = np.nan
    levels = [["red", "green", "blue", None][code] for code in level]
    table = pl.DataFrame({"a": a.round(2), "b": b.round(2), "colour": levels, "noise": noise})
    return table, np.digitize(latent, np.quantile(latent, np.arange(1, classes) / classes))


def same_bits(got, expected):
    """Whether two sets of output columns are the same in every bit."""

    def bits(column):
        column = np.asarray(column)
        return column.view(np.uint64).tolist() if column.dtype == np.float64 else column.tolist()

    return list(got) == list(expected) and all(bits(got[n]) == bits(expected[n]) for n in got)


def table_titled(model, title):
    (table,) = (table for table in model.description.tables if table.title == title)
    return table
