import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from dtmpm.features import svd
from dtmpm.features.svd import fit_svd


def topics(n_rows=300, n_columns=200, n_topics=4):
    rng = np.random.default_rng(0)
    rates = rng.dirichlet(np.full(n_columns, 0.1), n_topics) * 80 + 0.05
    return sparse.csr_array(rng.poisson(rates[np.arange(n_rows) % n_topics]).astype(np.float32))


def test_equals_tfidf_then_an_exact_svd_then_unit_rows():
    X = topics()
    weighted = TfidfTransformer().fit_transform(X.log1p()).toarray()
    expected = normalize(weighted @ np.linalg.svd(weighted)[2][:4].T)
    mapped = fit_svd(X, 4)(X)
    np.testing.assert_allclose(mapped @ mapped.T, expected @ expected.T, atol=1e-3)


def test_the_way_rows_are_stored_does_not_matter():
    X = topics()
    svd_map = fit_svd(X, 6)
    order = np.concatenate([np.arange(a, b)[::-1] for a, b in zip(X.indptr, X.indptr[1:], strict=False)])
    halves = np.repeat(X.data[order] / 2, 2), np.repeat(X.indices[order], 2), 2 * X.indptr
    for same in (X.toarray(), sparse.csr_array(halves, shape=X.shape)):
        np.testing.assert_array_equal(fit_svd(same, 6)(same), svd_map(X))
    assert (svd_map(X[np.full(99, 7)]) == svd_map(X[[7]])).all()


def test_rows_with_no_known_word_map_to_zero_and_bad_values_show():
    X = sparse.hstack([topics(), sparse.csr_array((300, 1))], format="csr")
    svd_map = fit_svd(X, 4)
    new = np.zeros((3, 201))
    new[1:, 200] = 5, np.inf
    mapped = svd_map(new)
    assert not mapped[:2].any()
    assert np.isnan(mapped[2]).all()


@pytest.mark.parametrize(("X", "outputs"), [(np.zeros((5, 9)), 1), (np.ones((5, 9)), 1), (np.eye(3, 9), 3)])
def test_low_rank_gives_fewer_outputs(X, outputs):
    mapped = fit_svd(X, 8)(X)
    assert mapped.shape == (len(X), outputs)
    assert np.isfinite(mapped).all()


def test_a_million_columns_take_little_memory_and_make_a_small_map(monkeypatch):
    monkeypatch.setattr(svd, "MAX_NONZEROS", 2**19)
    X = sparse.random_array((20_000, 2**20), density=1e-4, format="csr", dtype=np.float32, rng=0)
    tracemalloc.start()
    svd_map = fit_svd(X, 16)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(svd_map.columns) == svd.MAX_COLUMNS
    assert len(pickle.dumps(svd_map)) < 5e6
    assert peak < 100e6
