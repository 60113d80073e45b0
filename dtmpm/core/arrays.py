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


def frozen(values: NDArray[Any], dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Return a contiguous, read-only view. A kernel is compiled anew for each other kind of array."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


def kernel_rows(X: Matrix, width: int) -> Floats:
    """Return rows as the kernels take them. They check no index, so the width is checked here."""
    if X.shape[1] != width:
        raise ValueError(f"The rows have {X.shape[1]} columns, where {width} are expected.")
    return frozen(dense(X), np.float32 if X.dtype == np.float32 else np.float64)


def project(X: Matrix, weights: Floats) -> Floats:
    """Return X @ weights in float64, with identical rows getting identical results.

    A BLAS matrix-vector product rounds a row differently depending on its position, which would
    break ties at a cut at random. One dot product per row does not.
    """
    if sparse.issparse(X):
        return np.asarray(X @ weights, dtype=np.float64)
    from dtmpm.core.dots import project_rows

    result = np.empty((len(X), *weights.shape[1:]))
    directions = frozen(np.atleast_2d(weights.T), np.float64)
    is_ready = X.flags.c_contiguous and X.dtype in (np.float32, np.float64)
    for rows in [slice(None)] if is_ready else slabs(*X.shape):
        part = kernel_rows(X[rows], len(weights))
        project_rows(part, directions, result[rows].reshape(len(part), len(directions)))
    return result
