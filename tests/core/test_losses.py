import numpy as np
import pytest
from numpy.testing import assert_allclose

from dtmpm.core.losses import LOSSES, GeneralizedHinge, Grouping, Hinge, Logistic, Psi, Sigmoid

Z = np.linspace(-3, 3, 121) + 0.0123  # Off every kink.
FORMULAS = {
    Hinge(): lambda z: np.maximum(1 - z, 0),
    Psi(): lambda z: 2 * np.minimum(1, np.maximum(1 - z, 0)),
    GeneralizedHinge(): lambda z: np.maximum(1 - z, 0) ** 2,
    GeneralizedHinge(1.5): lambda z: np.maximum(1 - z, 0) ** 1.5,
    Logistic(): lambda z: np.log(1 + np.exp(-z)),
    Sigmoid(): lambda z: 1 - np.tanh(z),
    Sigmoid(3.0): lambda z: 1 - np.tanh(3 * z),
}
EVERY_LOSS = [*FORMULAS, *map(Grouping, FORMULAS)]


def difference(function):
    return (function(Z + 1e-6) - function(Z - 1e-6)) / 2e-6


def test_every_named_loss_is_tested():
    assert {kind() for kind in LOSSES.values()} <= set(FORMULAS)


@pytest.mark.parametrize("loss", FORMULAS, ids=repr)
def test_values_follow_the_formulas(loss):
    formula = FORMULAS[loss]
    assert_allclose(loss(Z), formula(Z), atol=1e-12)
    assert_allclose(Grouping(loss)(Z), np.minimum(formula(Z), formula(-Z)), atol=1e-12)


@pytest.mark.parametrize("loss", EVERY_LOSS, ids=repr)
def test_each_loss_is_a_difference_of_convex_parts(loss):
    assert_allclose(loss.convex(Z) - loss.excess(Z), loss(Z), atol=1e-12)
    assert np.diff(loss.convex(Z), 2).min() > -1e-12
    assert np.diff(loss.excess(Z), 2).min() > -1e-12


@pytest.mark.parametrize("loss", EVERY_LOSS, ids=repr)
def test_derivatives_match_finite_differences(loss):
    assert_allclose(loss.derivatives(Z, 1e-3)[0], difference(loss.convex), atol=1e-6)
    assert_allclose(loss.excess_slope(Z), difference(loss.excess), atol=1e-6)
    assert_allclose(loss.derivatives(Z, 0.5)[1], difference(lambda z: loss.derivatives(z, 0.5)[0]), atol=1e-5)


@pytest.mark.parametrize("loss", EVERY_LOSS, ids=repr)
def test_far_margins_do_not_overflow(loss):
    z = np.array([-1e9, 0.0, 1.0, 1e9])
    assert np.isfinite([loss(z), loss.excess_slope(z), *loss.derivatives(z, 1e-3)]).all()
