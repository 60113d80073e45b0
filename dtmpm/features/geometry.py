"""Inner products, distances and duplicates among rows, dense or sparse."""

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Matrix, dense, project
from dtmpm.core.hashing import row_uniforms


def inner_products(A: Matrix, B: Matrix) -> Floats:
    if sparse.issparse(A) and sparse.issparse(B):
        return dense(B @ A.T).T  # SciPy converts the right factor, and A is the smaller.
    return np.asarray(A @ B.T)


def squared_norms(X: Matrix) -> Floats:
    return np.asarray(X.multiply(X).sum(axis=1)).ravel() if sparse.issparse(X) else np.vecdot(X, X)


def squared_distances(A: Matrix, B: Matrix, b_norms: Floats | None = None) -> Floats:
    """Return all distances from A to B. Rows far from the origin lose digits: see `centered`."""
    distances = inner_products(A, B)
    distances *= -2.0
    distances += squared_norms(A)[:, None]
    distances += squared_norms(B) if b_norms is None else b_norms
    return np.maximum(distances, 0.0, out=distances)


def centered(X: Matrix) -> tuple[Matrix, Floats]:
    """Return the rows in float64 about their median, and the median. Sparse rows stay where they are."""
    X = X.astype(np.float64)
    if sparse.issparse(X):
        return X, np.zeros(0)
    center = np.median(X, axis=0)
    return X - center, center


def mean_distance(X: Matrix) -> float:
    """Return the mean distance between two different rows, from at most 1,000 evenly spaced ones."""
    rows, _ = centered(X[:: -(-X.shape[0] // 1000)])
    count = rows.shape[0]
    distances = np.sqrt(squared_distances(rows, rows))
    return float(np.triu(distances, 1).sum() / max(count * (count - 1) / 2, 1))


def distinct_rows(X: Matrix) -> Ints:
    """Return the position of the first copy of each row, in order."""
    # Two rows differ if any of two random projections does. Scaling each column by its largest
    # value keeps a huge column from rounding the others away.
    largest = np.ravel(dense(abs(X).max(axis=0))).astype(np.float64)
    weights = np.random.default_rng(0).uniform(1, 2, (X.shape[1], 2)) / np.maximum(largest, 1e-300)[:, None]
    return np.sort(np.unique(project(X, weights), axis=0, return_index=True)[1])


def fingerprints(X: Matrix, ignored: Ints | None = None) -> Floats:
    """Rows that are identical but for `ignored` columns project identically, and others all but never do."""
    # Projecting the bits keeps a column of huge values from rounding the others away.
    values = X if sparse.issparse(X) else np.ascontiguousarray(X).view(np.int32)
    weights = 1 + row_uniforms(np.arange(values.shape[1]), 0)
    if ignored is not None:
        weights.reshape(X.shape[1], -1)[ignored] = 0
    return project(values, weights)
