import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import isotonic_regression

from scorewright.ir.bins import joined_counts
from scorewright.trainers.binning.quantiles import distinct_values, quantile_edges, short_decimal
from scorewright.trainers.binning.supervised import (
    category_groups,
    interval_groups,
    likeliest_trend,
    quantiles_and_steps,
    trend_groups,
)

FINITE = st.floats(allow_nan=False, allow_infinity=False)


def counts_at(rates, rows=1_000):
    return np.column_stack([1 - np.array(rates), rates]) * rows


@given(st.lists(FINITE, min_size=2, max_size=2, unique=True).map(sorted))
def test_a_cut_separates_its_two_values(values):
    low, high = values
    assert low < short_decimal(low, high) <= high


def test_a_cut_between_ordinary_values_survives_a_parser_that_is_one_step_off():
    values = np.unique(np.random.default_rng(0).normal(size=500).round(3)).tolist()
    for low, high in pairwise(values):
        edge = short_decimal(low, high)
        assert low < math.nextafter(edge, low) < math.nextafter(edge, high) < high
        assert round(edge, 4) == edge


def test_a_spike_of_zeros_leaves_bins_for_the_rest():
    values = np.append(np.zeros(9_500), np.arange(1.0, 501))
    edges = quantile_edges(*distinct_values(values, None), 20)
    assert len(edges) == 19
    assert 0 < edges[0] < 1


def test_gaps_and_infinities_make_no_cut():
    values = np.array([np.nan, np.inf, -np.inf, 1, 2])
    assert quantile_edges(*distinct_values(values, None), 10) == (1.5,)


def test_weights_cut_like_repeated_rows():
    random = np.random.default_rng(0)
    values, weights = random.normal(size=300).round(1), random.integers(1, 5, 300)
    weighted = quantile_edges(*distinct_values(values, weights.astype(float)), 8)
    assert weighted == quantile_edges(*distinct_values(values.repeat(weights), None), 8)


@given(st.lists(st.tuples(st.integers(1, 50), st.integers(0, 50)), min_size=1, max_size=20))
def test_pooling_equals_isotonic_regression(cells):
    counts = np.array(cells, dtype=float)
    groups = trend_groups(counts, "rising")
    pooled = joined_counts(counts, groups)
    rates = pooled[:, 1] / pooled.sum(axis=1)
    expected = isotonic_regression(counts[:, 1] / counts.sum(axis=1), weights=counts.sum(axis=1)).x
    np.testing.assert_allclose(rates[groups], expected, atol=1e-12)
    assert (np.diff(rates) > 0).all()


@pytest.mark.parametrize(
    ("rates", "trend"),
    [
        ([0.1, 0.2, 0.3, 0.29], "rising"),
        ([0.39, 0.4, 0.2, 0.1], "falling"),
        ([0.1, 0.4, 0.3, 0.1], "peak"),
        ([0.4, 0.1, 0.2, 0.4], "valley"),
    ],
)
def test_a_turn_is_chosen_only_when_it_pays(rates, trend):
    assert likeliest_trend(counts_at(rates)) == trend


def test_many_classes_merge_where_their_rates_are_alike():
    counts = np.array([[80, 10, 10], [79, 11, 10], [10, 80, 10], [10, 10, 80], [9, 10, 81]])
    assert interval_groups(counts.astype(float)).tolist() == [0, 0, 1, 2, 2]


def test_a_step_in_a_tail_gets_a_cut_and_a_flat_rate_gets_only_quantiles():
    assert quantiles_and_steps(counts_at([0.2] * 256, 50), 32).max() == 19
    groups = quantiles_and_steps(counts_at([0.2] * 254 + [0.9] * 2, 50), 32)
    assert groups[-3] < groups[-2] == groups[-1]


def test_many_levels_are_grouped_by_rate_and_few_are_not():
    counts = counts_at([0.1, 0.9, 0.11, 0.89])
    assert category_groups(counts, 2).tolist() == [0, 1, 0, 1]
    assert category_groups(counts, 4).tolist() == [0, 1, 2, 3]
