"""A number gets the bin that bisection gives it, however the edges lie."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.nodes import Cut, Lookup
from scorewright_runtime.ir.program import Input
from scorewright_runtime.kernel.evaluator import Evaluator, bin_codes
from scorewright_runtime.kernel.indexes import guide_to

FINITE = st.floats(allow_nan=False, allow_infinity=False)
CROWDED = st.builds(
    lambda centre, steps: [centre + step * np.spacing(centre) for step in steps],
    st.floats(-1e300, 1e300),
    st.lists(st.integers(-50, 50), min_size=9, max_size=40),
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(FINITE, max_size=80), CROWDED | st.just([]), st.lists(st.floats()))
def test_every_number_gets_its_bin(spread, crowded, others):
    edges = np.unique(np.array(spread + crowded) + 0.0)
    with np.errstate(over="ignore"):
        beside = [np.nextafter(edges, side) for side in (-np.inf, np.inf)]
    x = np.concatenate([edges, *beside, others, [np.nan, -np.nan, -np.inf, np.inf, -0.0]])
    codes = bin_codes(Cut("bin", "x", tuple(edges.tolist())), Frame({"x": x}))
    assert codes.tolist() == np.where(np.isnan(x), 0, 1 + edges.searchsorted(x, "right")).tolist()


@pytest.mark.parametrize("draw", ["normal", "lognormal", "exponential", "uniform"])
def test_quantiles_need_only_one_comparison(draw):
    values = getattr(np.random.default_rng(0), draw)(size=100_000)
    assert guide_to([-np.inf, *np.quantile(values, np.arange(1, 32) / 32)]).stride == 1


@pytest.mark.parametrize("count", range(70))
def test_every_number_gets_its_weight(count):
    edges, weights = np.arange(count) / 3 - 2, np.arange(count + 2) + 0.5
    cut = Cut("bin", "x", tuple(edges.tolist()))
    nodes = [cut, Lookup("weight", ("bin",), tuple(weights.tolist()))]
    evaluator = Evaluator([Input("x", "number")], nodes, values=["weight"])
    x = np.tile([*edges, *np.nextafter(edges, -np.inf), np.nan, -np.inf, np.inf, -0.0], 3)
    expected = weights[np.where(np.isnan(x), 0, 1 + edges.searchsorted(x, "right"))].tolist()
    assert evaluator.run(Frame({"x": x}))[1][0].tolist() == expected
    assert [evaluator.run_row({"x": cell})[1][0] for cell in x] == expected


@pytest.mark.slow
def test_the_same_on_a_processor_without_wide_vectors(tmp_path):
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    tests = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "every_number"]
    assert subprocess.run(tests, env=plain).returncode == 0
