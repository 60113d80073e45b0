"""Array types, and the few operations that must treat dense and sparse rows alike."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any  # A float32 or float64 ndarray, or a scipy.sparse.csr_array.

UNLABELED = -1
_SLAB_VALUES = 2**17


def slabs(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Cut rows into runs small enough that a temporary copy stays in the processor's cache."""
    step = _slab_rows(n_columns)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def slab_buffer(n_rows: int, n_columns: int, dtype: DTypeLike) -> Floats:
    """Return room for any one slab. Dask workers hand freed memory back at once, so reuse pays tenfold."""
    return np.empty((min(n_rows, _slab_rows(n_columns)), n_columns), dtype)


def _slab_rows(n_columns: int) -> int:
    return max(_SLAB_VALUES // max(n_columns, 1), 512)


def dense(X: Matrix) -> Floats:
    return X.toarray() if sparse.issparse(X) else X


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def project(X: Matrix, weights: Floats) -> Floats:
    """Return X @ weights in float64, with identical rows getting identical results.

    A BLAS matrix-vector product rounds a row differently depending on its position, which would
    break ties at a cut at random. One dot product per row does not.
    """
    if sparse.issparse(X):
        return np.asarray(X @ weights, dtype=np.float64)
    directions = np.ascontiguousarray(weights.T, dtype=np.float64)
    result = np.empty((X.shape[0], *weights.shape[1:]))
    ready = X.dtype == np.float64 and X.flags.c_contiguous
    buffer = slab_buffer(X.shape[0], X.shape[1], np.float64)
    for rows in slabs(*X.shape):
        slab = X[rows]
        if not ready:
            slab = buffer[: len(slab)]
            slab[:] = X[rows]
        with np.errstate(over="ignore", invalid="ignore"):  # Callers refuse scores that are not finite.
            np.vecdot(slab if weights.ndim == 1 else slab[:, None], directions, out=result[rows])
    return result
