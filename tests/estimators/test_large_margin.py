import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import make_blobs, make_circles

from dtmpm import DtmpmWarning, InputError, LargeMargin


def hide(y, per_class):
    given = np.full(len(y), -1)
    for label in np.unique(y):
        given[np.flatnonzero(y == label)[:per_class]] = label
    return given


def test_dense_sparse_and_dask_input_agree_with_coef():
    X, y = make_blobs(300, 6, centers=2, cluster_std=4, random_state=0)
    given = hide(y, 3)
    model = LargeMargin().fit(X, given)
    scores = X @ model.coef_[0] + model.intercept_
    for same in (X, sparse.csr_array(X), da.from_array(X, chunks=(70, 6))):
        assert_allclose(LargeMargin().fit(same, given).decision_function(X), scores, atol=1e-3)


@pytest.mark.parametrize("n_components", [None, 40])
def test_a_kernel_separates_rings(n_components):
    X, y = make_circles(200, noise=0.05, factor=0.3, random_state=0)
    model = LargeMargin(kernel="rbf", gamma=2.0, n_components=n_components).fit(X, hide(y, 5))
    assert np.mean(model.transduction_ != y) < 0.02


def test_wide_sparse_rows():
    rng = np.random.default_rng(0)
    y = np.arange(150) % 2
    rates = np.where(np.arange(3_000) // 100 == y[:, None], 0.3, 0.003)
    model = LargeMargin().fit(sparse.csr_array((rng.random(rates.shape) < rates) * 1.0), hide(y, 5))
    assert np.mean(model.transduction_ != y) < 0.05


def test_three_classes():
    X, y = make_blobs(300, centers=[[0, 0], [8, 0], [4, 7]], random_state=0)
    model = LargeMargin(C3=[0.1, 1]).fit(X, hide(y, 3))
    assert np.mean(model.transduction_ != y) < 0.02
    assert len(model.estimated_error_) == 3
    with pytest.raises(InputError, match="class_ratio"):
        LargeMargin(class_ratio=0.3).fit(X, y)


def test_a_refit_forgets_the_last_tuning_and_warns_at_its_limit():
    X, y = make_blobs(100, centers=2, random_state=0)
    model = LargeMargin(C1="auto").fit(X, hide(y, 3))
    assert [row["C1"] for row in model.tuning_] == [0.1, 1, 10]
    with pytest.warns(DtmpmWarning, match="max_iter=1"):
        model.set_params(C1=1.0, max_iter=1).fit(X, hide(y, 3))
    assert (model.estimated_error_, model.tuning_, model.converged_) == (None, [], False)
