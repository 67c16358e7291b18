import numpy as np
from scipy import special

from scorewright_runtime.ir.arithmetic import GRID_STEP, logistic, on_grid
from scorewright_runtime.ir.links import Arithmetic, Softmax


def portable(scores):
    return logistic(np.asarray(scores, dtype=float), np.minimum, np.maximum)


def test_logistic_is_within_its_stated_error():
    scores = np.linspace(-45, 45, 200_001)
    assert np.abs(portable(scores) - special.expit(scores)).max() <= 1.2e-13


def test_logistic_never_falls_from_one_grid_point_to_the_next():
    scores = on_grid(np.random.default_rng(0).uniform(-41, 41, 200_000))
    assert (portable(scores + GRID_STEP) >= portable(scores)).all()


def test_extreme_scores_give_finite_ordered_probabilities():
    probabilities = portable([-800, -40, -20, 0, 20, 40, 800])
    assert (np.diff(probabilities) >= 0).all()
    assert 0 < probabilities[0] < probabilities[2] < 0.5 < probabilities[4] < probabilities[6] <= 1


def test_softmax_is_close_to_the_exact_one():
    scores = np.random.default_rng(0).normal(0, 8, (5, 1_000))
    got = Softmax(()).formula(list(scores), Arithmetic(np.minimum, np.maximum))
    assert np.abs(got - special.softmax(scores, axis=0)).max() < 1e-12


def test_rounding_to_the_grid_leaves_no_negative_zero():
    assert not np.signbit(on_grid([-0.0, -1e-12])).any()
