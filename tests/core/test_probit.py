import numpy as np
import pytest
from scipy.special import ndtr

from dtmpm.core.probit import fit_probit


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(15, 2)) * 1.5
    return X, np.where(X @ [1.0, -0.5] + rng.normal(size=15) > 0, 1.0, -1.0)


def test_posterior_and_held_out_predictions_match_numerical_integration(problem):
    X, signs = problem
    grid = np.stack(np.meshgrid(*[np.linspace(-5, 5, 201)] * 2), axis=-1).reshape(-1, 2)
    likelihoods = ndtr(signs * (grid @ X.T)) + 1e-300
    posterior = np.exp(-0.5 * (grid**2).sum(axis=1)) * likelihoods.prod(axis=1)
    posterior /= posterior.sum()
    fit = fit_probit(X, signs)
    assert fit.weights == pytest.approx(posterior @ grid, abs=0.03)
    held_out = ndtr(signs * fit.loo_mean / np.sqrt(1 + fit.loo_variance))
    assert held_out == pytest.approx(1 / (posterior @ (1 / likelihoods)), abs=0.02)


def test_a_held_out_score_does_not_know_its_label():
    rng = np.random.default_rng(1)
    X, signs = rng.normal(size=(100, 400)), rng.choice([-1.0, 1.0], 100)
    fit = fit_probit(X, signs)
    assert (signs * (X @ fit.weights) > 0).all()
    assert 0.35 < np.mean(signs * fit.loo_mean > 0) < 0.65


def test_many_copies_of_separable_rows_converge():
    signs = np.repeat([-1.0, 1.0], 2_000)
    fit = fit_probit(np.column_stack([30 * signs, np.ones(4_000)]), signs)
    assert (signs * fit.loo_mean > 3).all()
