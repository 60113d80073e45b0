import numpy as np
import pytest

from dtmpm.core.moments import Moments
from dtmpm.core.mpm import regulariser_matrix, solve_mpm
from tests.references import kappa_of, mpm_by_cone_program


def solve(X, positive, regulariser):
    return solve_mpm(Moments.of(X[positive]), Moments.of(X[~positive]), regulariser)


@pytest.mark.parametrize("seed", range(12))
def test_the_solve_matches_a_cone_program(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_features = rng.choice([6, 60]), rng.integers(2, 12)
    positive = np.arange(n_rows) < n_rows // 3
    X = rng.normal(size=(n_rows, n_features)) * rng.lognormal(size=n_features)
    X[positive] = X[positive] * rng.lognormal(sigma=1.5, size=n_features) + 1
    regulariser = regulariser_matrix("diagonal", 10.0 ** rng.integers(-3, 2), X.var(axis=0))
    w, kappa = mpm_by_cone_program(X, positive, regulariser)
    found = solve(X, positive, regulariser)
    assert found.kappa == pytest.approx(kappa, rel=1e-6)
    assert found.kappa == pytest.approx(kappa_of(found.weights, X, positive, regulariser))
    np.testing.assert_allclose(found.weights, w, atol=2e-3 * np.abs(w).max())


def test_the_papers_intercept_is_kappa_deviations_from_both_means():
    X, positive = np.array([[0.0], [2.0], [7.0], [13.0]]), np.array([False, False, True, True])
    found = solve(X, positive, np.zeros((1, 1)))
    assert found.kappa == pytest.approx(9 / 4)
    assert -found.intercept / found.weights[0] == pytest.approx(1 + 9 / 4)


def test_constant_and_duplicate_columns_change_nothing_without_a_regulariser():
    X = np.random.default_rng(0).normal(size=(50, 3))
    positive = X.sum(axis=1) > 0
    padded = np.column_stack([X, X[:, 0], np.full(50, 7.0)])
    plain, found = solve(X, positive, np.zeros((3, 3))), solve(padded, positive, np.zeros((5, 5)))
    np.testing.assert_allclose(padded @ found.weights, X @ plain.weights, atol=1e-6)


def test_one_row_a_class_without_a_regulariser_is_finite():
    X = np.array([[0.0, 1.0], [2.0, 1.0]])
    found = solve(X, np.array([False, True]), np.zeros((2, 2)))
    np.testing.assert_allclose(X @ found.weights + found.intercept, [-0.5, 0.5])


def test_equal_means_give_no_direction():
    found = solve(np.array([[-1.0], [1.0], [-2.0], [2.0]]), np.arange(4) < 2, np.eye(1))
    assert (found.kappa, found.weights[0]) == (0, 0)
