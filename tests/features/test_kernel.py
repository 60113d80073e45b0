import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import laplacian_kernel, pairwise_kernels, rbf_kernel

from dtmpm.errors import InputError
from dtmpm.features.geometry import distinct_rows
from dtmpm.features.kernel import default_gamma, fit_kernel_map, rbf_gamma
from dtmpm.features.linear import DenseMap, input_weights


def rows(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


@pytest.mark.parametrize("fitted_as", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("applied_as", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", laplacian_kernel])
def test_inner_products_with_the_landmarks_are_the_kernel(kernel, fitted_as, applied_as):
    landmarks, others = rows(30, 5), rows(400, 5, seed=1)
    kernel_map = fit_kernel_map(fitted_as(landmarks), kernel, gamma=0.3, degree=2, coef0=0.5)
    if callable(kernel):
        expected = kernel(others, landmarks)
    else:
        expected = pairwise_kernels(
            others, landmarks, kernel, filter_params=True, gamma=0.3, degree=2, coef0=0.5
        )
    products = kernel_map(applied_as(others)) @ kernel_map(applied_as(landmarks)).T
    np.testing.assert_allclose(products, expected, atol=1e-8)


def test_nystrom_improves_with_more_landmarks():
    X = rows(600, 3)
    errors = []
    for count in (10, 40, 300):
        features = fit_kernel_map(X[:count], "rbf", gamma=0.2, exact=False)(X)
        assert features.dtype == np.float32
        errors.append(np.abs(features @ features.T - rbf_kernel(X, gamma=0.2)).mean())
    assert errors[0] > 5 * errors[1] > 25 * errors[2]
    assert errors[2] < 1e-5


@given(
    st.sampled_from(["linear", "rbf", "poly"]),
    st.booleans(),
    st.integers(1, 70),
    st.integers(1, 40),
    st.integers(1, 900),
)
def test_a_row_maps_to_the_same_bits_wherever_it_sits(kernel, exact, n_landmarks, n_columns, n_copies):
    kernel_map = fit_kernel_map(rows(n_landmarks, n_columns), kernel, gamma=0.05, exact=exact)
    row = rows(1, n_columns, seed=1)
    assert (kernel_map(np.repeat(row, n_copies, axis=0)) == kernel_map(row)).all()


def test_rbf_features_survive_a_large_offset():
    X = rows(40, 3)
    features = fit_kernel_map(X + 1e8, "rbf", gamma=0.5)(X + 1e8)
    np.testing.assert_allclose(features @ features.T, rbf_kernel(X, gamma=0.5), atol=1e-6)


@pytest.mark.parametrize("bad", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_a_bad_value_shows_in_its_own_row_only(kernel, bad):
    X = rows(5, 1)
    kernel_map = fit_kernel_map(X[:1] + 1, kernel, gamma=1.0)
    X[2, 0] = bad
    assert np.isfinite(kernel_map(X)).all(axis=1).tolist() == [True, True, False, True, True]


def test_no_rows_and_rows_of_zeros():
    kernel_map = fit_kernel_map(np.zeros((3, 4)), "linear", gamma=1.0)
    assert kernel_map(np.zeros((0, 4))).shape == (0, 1)
    assert not kernel_map(rows(2, 4)).any()


def test_the_default_width_is_half_the_mean_distance():
    X = rows(200, 4) * 7 + 100
    assert rbf_gamma(X) == pytest.approx(1 / (2 * (pdist(X).mean() / 2) ** 2))
    assert rbf_gamma(np.ones((5, 2))) == 1.0


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_the_default_gamma_follows_the_scale_of_the_data(kernel):
    X = rows(50, 4)
    assert default_gamma(kernel, 1000 * X) == pytest.approx(default_gamma(kernel, X) / 1000**2)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda A, B: (A @ B.T).sum(), "must return a matrix"),
        (lambda A, B: A @ B.T + A[:, :1], "not symmetric"),
        (lambda A, B: np.abs(A[:, :1] - B[:, :1].T), "not a distance"),
        (lambda A, B: -A @ B.T, "not a distance"),
        (lambda A, B: np.log(A @ B.T), "infinite or NaN"),
    ],
)
def test_a_function_that_is_no_kernel_is_refused(kernel, message):
    with pytest.raises(InputError, match=message):
        fit_kernel_map(rows(10, 3), kernel, gamma=1.0)


@pytest.mark.parametrize("shape", [(), (3,)])
def test_linear_maps_give_weights_in_the_units_of_the_input(shape):
    X = sparse.csr_array(rows(8, 20))
    maps = (DenseMap(20), fit_kernel_map(X.toarray(), "linear", gamma=1.0))
    weights = np.random.default_rng(1).normal(size=(8, *shape))
    np.testing.assert_allclose(X @ input_weights(maps, weights), maps[1](X) @ weights)
    assert input_weights([fit_kernel_map(X, "rbf", gamma=1.0)], weights) is None


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_distinct_rows_sees_a_small_column_beside_a_huge_one(container):
    X = np.array([[1e18, 0, 0], [1e18, 1, 0], [1e18, 0, 0], [0, 0, 0], [1e18, 1, 0]])
    assert distinct_rows(container(X)).tolist() == [0, 1, 3]
