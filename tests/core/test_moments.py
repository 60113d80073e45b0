import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtmpm.core.arrays import project
from dtmpm.core.moments import Moments, column_variances, moments_by_group


def assert_moments_of(moments, X, tolerance=1e-9):
    assert moments.count == pytest.approx(len(X))
    np.testing.assert_allclose(moments.mean, X.mean(axis=0), atol=tolerance, rtol=1e-12)
    np.testing.assert_allclose(moments.covariance, np.cov(X.T, bias=True), atol=tolerance)


@given(st.lists(st.integers(0, 40), max_size=6).map(sorted), st.integers(0, 99))
def test_any_chunking_adds_up_to_the_whole(edges, seed):
    X = np.random.default_rng(seed).normal(size=(40, 3))
    assert_moments_of(sum(map(Moments.of, np.split(X, edges)), Moments.empty(3)), X)


@given(st.integers(0, 10), st.integers(0, 10))
def test_exchanging_rows_equals_starting_again(n_entering, n_leaving):
    X = np.random.default_rng(0).normal(size=(40, 3))
    moved = Moments.of(X[:30]).exchanged(X[30 : 30 + n_entering], X[:n_leaving])
    assert_moments_of(moved, X[n_leaving : 30 + n_entering])
    assert_moments_of(Moments.of(X) - Moments.of(X[:n_leaving]), X[n_leaving:])


@given(st.lists(st.integers(0, 2), min_size=1, max_size=30).map(np.array))
def test_groups_have_the_same_moments_with_the_total_as_without(owners):
    X = np.random.default_rng(0).normal(size=(len(owners), 3))
    groups = [owners == group for group in range(3)]
    for moments, group in zip(moments_by_group(X, groups, Moments.of(X)), groups, strict=True):
        assert moments.count == group.sum()
        if group.any():
            assert_moments_of(moments, X[group])


@pytest.mark.parametrize("spread", [0, 10, 1e3, 1e5, 1e6])
def test_a_tight_large_group_is_not_lost_in_the_rounding_of_a_wide_small_one(spread):
    rng = np.random.default_rng(0)
    small = rng.random(50_000) < 0.3
    X = (rng.random((len(small), 2)) * np.where(small, 1e6, spread)[:, None]).astype(np.float32)
    _, large = moments_by_group(X, [small, ~small], Moments.of(X.astype(float)))
    np.testing.assert_allclose(large.covariance.diagonal(), X[~small].var(axis=0, dtype=float), rtol=1e-3)


def test_a_weight_counts_as_copies():
    X = np.random.default_rng(0).normal(size=(12, 2))
    assert_moments_of(Moments.of(X[:8]) + Moments.of(X[8:]) * 3, np.vstack([X, X[8:], X[8:]]))


@pytest.mark.parametrize("offset", [1e3, 1e6])
def test_float32_columns_far_from_zero_stay_accurate(offset):
    X = (np.random.default_rng(0).normal(size=(200_000, 3)) + offset).astype(np.float32)
    assert_moments_of(Moments.of(X), X.astype(np.float64), 1e-4)


def test_float32_values_whose_squares_overflow():
    X = np.array([[1e30, 1], [-1e30, 2], [0, 3]], np.float32)
    assert Moments.of(X).covariance[0, 0] == pytest.approx(2e60 / 3)


def test_a_constant_column_has_exactly_no_variance():
    X = np.column_stack([np.full(999, 0.1), np.arange(999)]).astype(np.float32)
    assert (Moments.of(X[:500]) + Moments.of(X[500:])).covariance[0, 0] == column_variances(X)[0] == 0


@pytest.mark.parametrize("n_features", [1, 7, 123])
def test_identical_rows_score_identically_wherever_they_are(n_features):
    rng = np.random.default_rng(0)
    X, w = np.tile(rng.normal(size=n_features).astype(np.float32), (5_003, 1)), rng.normal(size=n_features)
    scores = [
        project(X, w),
        project(X[:1], w),
        project(np.asfortranarray(X), w),
        project(X, np.c_[-w, w])[:, 1],
    ]
    assert len(np.unique(np.concatenate(scores))) == 1
