"""The nearest-neighbour graph, and the manifold term of the TMPM paper's section 4.4."""

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Matrix, slabs
from dtmpm.features.geometry import centered, squared_distances, squared_norms


def neighbor_graph(X: Matrix, n_neighbors: int) -> Matrix:
    """Join each row to its nearest rows, and they to it.

    An edge of length d weighs exp(-d^2 / (2 s^2)), where s is the mean length of the edges.
    """
    n_rows = X.shape[0]
    count = min(n_neighbors, n_rows - 1)
    if count == 0:
        return sparse.csr_array((n_rows, n_rows))
    X, _ = centered(X)
    norms = squared_norms(X)
    neighbors, squared = np.empty((n_rows, count), np.int32), np.empty((n_rows, count))
    for rows in slabs(n_rows, n_rows):
        distances = squared_distances(X[rows], X, norms)
        np.fill_diagonal(distances[:, rows], np.inf)
        neighbors[rows] = np.argpartition(distances, count - 1, axis=1)[:, :count]
        squared[rows] = np.take_along_axis(distances, neighbors[rows], axis=1)
    weights = np.exp(-squared / (2 * np.sqrt(squared).mean() ** 2 or 1.0))
    starts = np.arange(n_rows + 1) * count
    graph = sparse.csr_array((weights.ravel(), neighbors.ravel(), starts), shape=(n_rows, n_rows))
    return graph.maximum(graph.T)


def roughness(features: Floats, graph: Matrix) -> Floats:
    """Return F' L F over the total edge weight, so that it does not grow with the number of rows.

    As a quadratic form in w it is the weighted mean, over the edges, of the squared change in score.
    """
    features = features - features.mean(axis=0, dtype=np.float64)
    laplacian = sparse.diags_array(graph.sum(axis=1)) - graph
    product = features.T @ (laplacian @ features)
    return (product + product.T) / (graph.sum() or 1.0)  # The sum counts each edge twice.
