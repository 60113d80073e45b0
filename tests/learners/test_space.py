import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics.pairwise import pairwise_kernels

from dtmpm import MPM, TMPM, InputError, load_model, save_model
from dtmpm.engine import memory
from dtmpm.engine.source import ArrayPart, Source
from dtmpm.learners.space import SpaceSettings, fit_space

KERNELS = [
    {"kernel": "linear"},
    {"kernel": "rbf", "gamma": 0.03},
    {"kernel": "poly", "gamma": 0.05, "degree": 2},
]


def first_labels(truth, per_class):
    y = np.full(len(truth), -1)
    for k in (0, 1):
        y[np.flatnonzero(truth == k)[:per_class]] = k
    return y


def wide_rows(n=40, d=50):
    truth = np.arange(n) % 2
    return np.random.default_rng(0).normal(size=(n, d)) + 0.5 * truth[:, None], truth


def documents(n, d):
    """Each row has ten words from its class's fifty, and ten from anywhere."""
    rng = np.random.default_rng(0)
    truth = np.arange(n) % 2
    words = np.hstack([rng.integers(0, 50, (n, 10)) + 50 * truth[:, None], rng.integers(0, d, (n, 10))])
    X = sparse.csr_array((np.ones(20 * n, np.float32), words.ravel(), np.arange(n + 1) * 20), shape=(n, d))
    X.sum_duplicates()
    return X, truth


def appendix_mpm(K, y, reg):
    """Return kappa, theta and b of the appendix's kernel MPM, by a general-purpose optimiser."""
    means = [K[y == k].mean(axis=0) for k in (0, 1)]
    spreads = [np.cov(K[y == k].T, bias=True) + reg * K for k in (0, 1)]
    gap = means[1] - means[0]

    def negative_kappa(theta):
        deviations = [np.sqrt(theta @ spread @ theta) for spread in spreads]
        kappa = theta @ gap / sum(deviations)
        slope = sum(spread @ theta / deviation for spread, deviation in zip(spreads, deviations, strict=True))
        return -kappa, (kappa * slope - gap) / sum(deviations)

    result = optimize.minimize(negative_kappa, gap / (gap @ gap), jac=True, method="BFGS", tol=1e-12)
    kappa, theta = -result.fun, result.x / (result.x @ gap)
    return kappa, theta, kappa * np.sqrt(theta @ spreads[1] @ theta) - theta @ means[1]


def kernel_matrix(A, B, kernel, **parameters):
    return pairwise_kernels(A, B, kernel, **parameters)


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel_mpm_equals_the_appendix_solved_directly(kernel):
    X, truth = wide_rows()
    new = np.random.default_rng(1).normal(size=X.shape)
    kappa, theta, b = appendix_mpm(kernel_matrix(X, X, **kernel), truth, 0.1)
    model = MPM(reg=0.1, **kernel).fit(X, truth)
    assert model.kappa_ == pytest.approx(kappa, rel=1e-8)
    np.testing.assert_allclose(
        model.decision_function(new), kernel_matrix(new, X, **kernel) @ theta + b, atol=1e-5
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel_tmpm_equals_algorithm_2_run_directly(kernel):
    X, truth = wide_rows(n=60, d=4)
    X[:, 0] += 4 * truth
    X[1, 1] += 6  # A label far from its class starts the boundary askew.
    y, reg = first_labels(truth, 1), 1.0
    K, free = kernel_matrix(X, X, **kernel), np.flatnonzero(y < 0)
    theta = appendix_mpm(K[np.ix_(y >= 0, y >= 0)], y[y >= 0], reg)[1]
    assigned = y.copy()
    assigned[free] = (K[np.ix_(free, y >= 0)] @ theta).argsort().argsort() >= len(free) / 2
    first = assigned.copy()

    def eligible_pairs(t):
        low, high = t[assigned == 0].mean(), t[assigned == 1].mean()
        pairs = [(i, j) for i in free[assigned[free] == 1] for j in free[assigned[free] == 0]]
        return [(t[i] - t[j], i, j) for i, j in pairs if t[i] < t[j] and low <= (t[i] + t[j]) / 2 <= high]

    while True:
        kappa, theta, b = appendix_mpm(K, assigned, reg)
        if not eligible_pairs(K @ theta):
            break
        while pairs := eligible_pairs(K @ theta):
            assigned[list(min(pairs)[1:])] = 0, 1

    model = TMPM(reg=reg, class_ratio=0.5, switching="pairs", reduction="kernel", **kernel).fit(X, y)
    assert (assigned != first).any()
    assert model.transduction_.tolist() == assigned.tolist()
    assert (model.kappa_, model.minimax_intercept_) == pytest.approx((kappa, b), abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_components", [None, 100])
def test_the_manifold_term_separates_two_moons_from_one_label_each(seed, n_components):
    X, truth = make_moons(300, noise=0.06, random_state=seed)
    y = first_labels(truth, 1)
    settings = {"kernel": "rbf", "gamma": 5.0, "reg": 1e-3, "n_components": n_components}
    assert (TMPM(class_ratio=0.5, manifold=100.0, **settings).fit(X, y).transduction_ == truth).all()
    assert MPM(manifold=100.0, **settings).fit(X, y).score(X, truth) == 1
    assert TMPM(class_ratio=0.5, **settings).fit(X, y).score(X, truth) < 0.95


def test_the_linear_manifold_term_turns_the_boundary_along_two_lines():
    truth = np.arange(400) % 2
    X = np.column_stack([np.linspace(0, 10, 400), truth])
    y = np.full(400, -1)
    y[[0, 399]] = 0, 1
    assert MPM(reg=1e-3, reg_kind="identity").fit(X, y).score(X, truth) < 0.7
    assert MPM(reg=1e-3, reg_kind="identity", manifold=1e3).fit(X, y).score(X, truth) == 1


def test_the_manifold_term_does_not_count_copies_of_a_row():
    X, truth = wide_rows(d=3)
    once, often = (
        fit_space(Source.of_arrays(np.tile(X, (k, 1)), np.tile(truth, k)), SpaceSettings(manifold=1.0))
        for k in (1, 20)
    )
    np.testing.assert_allclose(once.smoothing, often.smoothing)


@pytest.mark.parametrize(
    ("shape", "options", "route", "dimensions", "reg_kind"),
    [
        ((300, 100), {}, "columns", 100, "diagonal"),
        ((60, 2**20), {}, "exact kernel", 60, "identity"),
        ((60, 200), {"reduction": "none"}, "columns", 200, "diagonal"),
        ((60, 200), {"n_components": 8}, "svd", 8, "isotropic"),
        ((2_100, 2_049), {}, "svd", 64, "isotropic"),
        ((2_100, 2_049), {"reduction": "kernel", "n_components": 30}, "nystrom", 30, "identity"),
        ((60, 2**20), {"kernel": "rbf", "manifold": 1.0}, "exact kernel", 60, "identity"),
        ((2_100, 100), {"kernel": "rbf"}, "nystrom", 512, "identity"),
        (
            (300, 200),
            {"kernel": "rbf", "reduction": "svd", "n_components": 20},
            "svd + nystrom",
            20,
            "identity",
        ),
    ],
)
def test_routes(shape, options, route, dimensions, reg_kind):
    X, truth = documents(*shape)
    source = Source.of_arrays(X, first_labels(truth, 5))
    space = fit_space(source, SpaceSettings(**options))
    assert (space.details["space"]["route"], space.reg_kind, source.meter.passes) == (route, reg_kind, 1)
    (features,) = space.source.scan(lambda block: block.features(), None)
    assert isinstance(features, np.ndarray)
    assert features.shape[1] == space.details["space"]["dimensions"] == dimensions
    np.testing.assert_array_equal(features, space.sample.X)


def test_the_landmarks_are_distinct_and_hold_the_labelled_rows():
    X = np.arange(3000.0)[:, None] * (np.arange(3000) % 10 == 0)[:, None]
    y = np.full(3000, -1)
    y[[500, 2000]] = 0, 1
    (kernel_map,) = fit_space(Source.of_arrays(X, y), SpaceSettings(kernel="rbf", n_components=40)).maps
    landmarks = set((kernel_map.landmarks + kernel_map.center).ravel())
    assert len(landmarks) == 40
    assert {500, 2000} <= landmarks


def test_the_space_does_not_depend_on_the_blocks():
    X, truth = make_moons(6_000, noise=0.1, random_state=0)
    whole = Source.of_arrays(X, y := first_labels(truth, 3))
    parts = [ArrayPart(X[rows], y[rows]) for rows in (slice(7), slice(7, 5_000), slice(5_000, None))]
    blocks = Source(parts, [7, 4_993, 1_000], 2, whole.class_counts)
    first, second = (
        fit_space(source, SpaceSettings(kernel="rbf", n_components=30)) for source in (whole, blocks)
    )
    np.testing.assert_array_equal(first.sample.X, second.sample.X)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_columns", [5, 50, 3_000])
def test_linear_routes_have_coefficients_in_the_units_of_x(container, n_columns):
    X, truth = wide_rows(d=n_columns)
    model = TMPM(reg=1.0, class_ratio=0.5).fit(container(X), first_labels(truth, 3))
    np.testing.assert_allclose(X @ model.coef_[0] + model.intercept_, model.decision_function(X), atol=1e-9)


def test_nystrom_on_a_cluster(client):
    X, truth = make_circles(120_000, noise=0.05, factor=0.4, random_state=0)
    model = TMPM(kernel="rbf", n_components=32, reg=0.01, class_ratio=0.5)
    model.fit(da.from_array(X, (40_000, 2)), first_labels(truth, 10))
    assert model.space_["route"] == "nystrom"
    assert np.mean(model.transduction_.compute() == truth) > 0.999


def test_wide_sparse_blocks_on_a_cluster_and_through_a_model_file(client, tmp_path):
    X, truth = documents(45_000, 2**20)
    blocks = da.from_array(X, (15_000, -1), asarray=False, name=False)
    model = TMPM(n_components=8, reg=1.0, class_ratio=0.5).fit(blocks, first_labels(truth, 3))
    assert np.mean(model.transduction_.compute() == truth) > 0.999
    save_model(model, tmp_path / "model.zip")
    np.testing.assert_array_equal(
        load_model(tmp_path / "model.zip").decision_function(X), model.decision_function(X)
    )


@pytest.mark.parametrize(
    ("n_columns", "is_sparse", "options", "message"),
    [
        (10, False, {"kernel": "rbf", "n_components": 50_000}, "kernel on 50,000 landmarks.*--components"),
        (10, False, {"kernel": "rbf", "n_components": 4_000}, "blocks of 125,000 rows.*--components"),
        (2**18, True, {"n_components": 20_000}, "SVD with 20,000 components.*--components"),
        (2**18, True, {"reduction": "none"}, "262,144 columns.*reduction=svd"),
        (2**18, False, {}, "dense rows of 262,144 columns.*sparse"),
        (10, False, {"manifold": 1.0, "n_neighbors": 7_000}, "graph.*n_neighbors"),
    ],
)
def test_what_would_not_fit_is_refused_before_any_row_is_read(
    monkeypatch, n_columns, is_sparse, options, message
):
    monkeypatch.setattr(memory, "memory_limit", lambda: 2**31)
    source = Source([None] * 8, [125_000] * 8, n_columns, (5, 5), is_sparse)
    with pytest.raises(InputError, match=message):
        fit_space(source, SpaceSettings(**options))
    assert source.meter.passes == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "gauss"}, "kernel must be"),
        ({"kernel": "rbf", "gamma": 0}, "gamma must be"),
        ({"kernel": "rbf", "gamma": np.nan}, "gamma must be"),
        ({"kernel": "poly", "degree": 1.5}, "degree must be"),
        ({"manifold": -1}, "manifold must be"),
        ({"n_components": 0}, "n_components must be"),
        ({"gamma": 1.0}, "gamma applies only"),
        ({"kernel": "rbf", "degree": 2}, "apply only to the poly"),
        ({"reduction": "none", "n_components": 5}, "no effect"),
    ],
)
def test_bad_or_idle_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        SpaceSettings(**options)


def test_the_maps_do_not_import_scikit_learn():
    code = "import sys, dtmpm.learners.space; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
