import numpy as np
import pytest
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

from dtmpm.features.graph import neighbor_graph, roughness


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_graph_is_the_symmetric_nearest_neighbour_graph_with_heat_weights(container):
    X = np.random.default_rng(0).normal(size=(700, 4))
    expected = kneighbors_graph(X, 5, mode="distance")
    expected.data = np.exp(-(expected.data**2) / (2 * expected.data.mean() ** 2))
    graph = neighbor_graph(container(X), 5)
    np.testing.assert_allclose(graph.toarray(), expected.maximum(expected.T).toarray(), atol=1e-9)


def test_roughness_is_the_mean_squared_change_in_score_along_an_edge():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(60, 3)) + 1e6, rng.normal(size=3)
    graph = neighbor_graph(X, 4)
    edges = graph.tocoo()
    expected = np.average(((X[edges.row] - X[edges.col]) @ weights) ** 2, weights=edges.data)
    assert weights @ roughness(X, graph) @ weights == pytest.approx(expected)


@pytest.mark.parametrize(("n_rows", "n_edges"), [(1, 0), (3, 3)])
def test_fewer_rows_than_neighbours(n_rows, n_edges):
    X = np.eye(n_rows, 3)
    graph = neighbor_graph(X, 10)
    assert graph.nnz == 2 * n_edges
    assert np.isfinite(roughness(X, graph)).all()
