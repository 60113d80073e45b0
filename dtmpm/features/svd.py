"""Wide rows of counts as a few dense columns: tf-idf, a truncated SVD, then rows of unit length."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Matrix, slabs, stack_rows
from dtmpm.features.tfidf import damped_counts, document_frequencies, inverse_frequencies, row_lengths, tfidf

MAX_COLUMNS = 2**16  # Bounds the size of the map, whatever the width of the data.
MAX_NONZEROS = 2**22  # Bounds the memory and time of the fit.
_EXTRA_DIRECTIONS = 16
_POWER_STEPS = 4


@dataclass(frozen=True)
class SvdMap:
    """`basis` has a row for each of `columns`: its singular vectors' entries times its idf."""

    kind: ClassVar[str] = "svd"

    columns: Ints
    basis: Floats

    @property
    def n_outputs(self) -> int:
        return self.basis.shape[1]

    def __call__(self, X: Matrix) -> Floats:
        X = sparse.csr_array(X)
        with np.errstate(all="ignore"):
            mapped = _by_columns(damped_counts(X[:, self.columns])) @ self.basis
            mapped /= row_lengths(mapped)[:, None]
        # A bad value must show in the result even if its column is not used.
        mapped[np.searchsorted(X.indptr, np.flatnonzero(~np.isfinite(X.data)), side="right") - 1] = np.nan
        return mapped


def fit_svd(X: Matrix, n_components: int, seed: int = 0) -> SvdMap:
    """Fit on the commonest columns of as many rows as the budget allows. Low rank gives fewer outputs."""
    rng = np.random.default_rng(seed)
    counts = _rows_within_budget(X, rng)
    frequencies = document_frequencies(counts)
    columns = _commonest(frequencies, n_components)
    idf = inverse_frequencies(frequencies[columns], counts.shape[0])
    directions = leading_directions(tfidf(counts[:, columns], idf), n_components, rng)
    return SvdMap(columns, np.ascontiguousarray(directions * idf[:, None]))


def _rows_within_budget(X: Matrix, rng: np.random.Generator) -> Matrix:
    order = rng.permutation(X.shape[0])
    sizes = np.diff(X.indptr) if sparse.issparse(X) else np.count_nonzero(X, axis=1)
    rows = np.sort(order[: np.searchsorted(np.cumsum(sizes[order]), MAX_NONZEROS) + 1])
    runs = [slice(None)] if sparse.issparse(X) else slabs(len(rows), X.shape[1])
    counts = stack_rows([sparse.csr_array(X[rows[run]]) for run in runs])
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return counts


def _commonest(frequencies: Ints, at_least: int) -> Ints:
    """Return the columns to keep, in order. One that a single row uses relates no two rows."""
    count = np.clip(np.count_nonzero(frequencies > 1), at_least, max(MAX_COLUMNS, at_least))
    return np.sort(np.argsort(-frequencies, kind="stable")[:count]).astype(np.int32)


def leading_directions(X: Matrix, count: int, rng: np.random.Generator) -> Floats:
    """Return right singular vectors as columns, by randomised subspace iteration.

    Unlike ARPACK it takes a fixed time, and any `count` and rank will do.
    """
    size = min(count + _EXTRA_DIRECTIONS, *X.shape)
    columns = _by_columns(X)
    sketch = columns @ rng.standard_normal((X.shape[1], size), dtype=np.float32)
    for _ in range(_POWER_STEPS):
        sketch = columns @ (X.T @ _orthonormal(sketch))
    tall = X.T @ _orthonormal(sketch)
    reflectors, blocks = _householder(tall)
    vectors, values, _ = np.linalg.svd(np.triu(reflectors[:size]))
    rank = np.clip(np.count_nonzero(values > 1e-4 * values[0]), 1, count)
    return _reflected(reflectors, blocks, vectors[:, :rank], tall.dtype)


def _by_columns(X: Matrix) -> Matrix:
    """A product then reads a large right side once, in order: the same sums, about twice as fast."""
    return sparse.csc_array(X) if sparse.issparse(X) else X


def _orthonormal(tall: Floats) -> Floats:
    return _reflected(*_householder(tall), np.eye(tall.shape[1]), tall.dtype)


def _householder(tall: Floats) -> tuple[Floats, Floats]:
    """Return LAPACK's recursive QR, which on a tall matrix is several times as fast as NumPy's."""
    from scipy.linalg.lapack import dgeqrt  # Late, as `mail classify` counts every import.

    return dgeqrt(tall.shape[1], tall)[:2]


def _reflected(reflectors: Floats, blocks: Floats, top: Floats, dtype: DTypeLike) -> Floats:
    """Return Q times `top`, where Q is the first columns of I - V T V'. This overwrites R."""
    size = len(top)
    reflectors[:size] = np.tril(reflectors[:size], -1) + np.eye(size)
    product = reflectors @ -(np.triu(blocks) @ (reflectors[:size].T @ top))
    product[:size] += top
    return product.astype(dtype, copy=False)
