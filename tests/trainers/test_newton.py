import numpy as np
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from scorewright.trainers.newton import fit_logistic, minimise


def test_a_step_that_overshoots_is_halved():
    # From beyond 1, full Newton steps on sqrt(1 + x^2) diverge.
    def expand(x):
        return np.sqrt(1 + x @ x), lambda: (x * (1 + x**2), abs(x[0]) < 1e-6)

    assert_allclose(minimise(expand, np.array([3.0])), 0, atol=1e-12)


def test_the_logistic_fit_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    design, weights = random.normal(size=(200, 3)), random.uniform(0.5, 3, 200)
    y = design @ [1, -2, 0] + random.logistic(size=200) > 0
    peer = LogisticRegression(C=0.5, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    fit = fit_logistic(design, weights * y, weights, np.full(3, 2.0))
    assert_allclose(fit.coefficients, peer.fit(design, y, weights).coef_[0], atol=1e-9)


def test_a_centre_for_the_penalty_is_the_same_as_an_offset():
    random = np.random.default_rng(0)
    design, centre = random.normal(size=(50, 2)), np.array([8.0, -5.0])
    given = design, random.integers(4, size=50), np.full(50, 3.0), np.ones(2)
    shifted = fit_logistic(*given, offset=design @ centre).coefficients + centre
    assert_allclose(fit_logistic(*given, centre=centre).coefficients, shifted, atol=1e-9)
