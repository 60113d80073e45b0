"""Tf-idf: rows of counts in which a rare column weighs more, and a long row no more than a short one."""

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.features.geometry import squared_norms


def document_frequencies(counts: Matrix) -> Ints:
    """Return the number of CSR rows that use each column."""
    return np.bincount(counts.indices[counts.data != 0], minlength=counts.shape[1])


def inverse_frequencies(frequencies: Ints, n_rows: int) -> Floats:
    return (1 + np.log((1 + n_rows) / (1 + frequencies))).astype(np.float32)


def tfidf(counts: Matrix, idf: Floats | None = None) -> Matrix:
    """Return float32 CSR rows of unit length. Without `idf`, the rows' own frequencies give it.

    >>> tfidf(sparse.csr_array([[1, 1], [0, 5], [0, 0]])).toarray().round(2).tolist()[1:]
    [[0.0, 1.0], [0.0, 0.0]]
    """
    rows = damped_counts(counts)
    if idf is None:  # Hashed rows may have too many columns for an array of them all.
        _, columns, uses = np.unique(rows.indices, return_inverse=True, return_counts=True)
        rows.data *= inverse_frequencies(uses, rows.shape[0])[columns]
    else:
        rows.data *= idf[rows.indices]
    rows.data /= np.repeat(row_lengths(rows), np.diff(rows.indptr))
    return rows


def damped_counts(counts: Matrix) -> Matrix:
    """Return sign(x) log(1 + |x|) in float32, so that one repeated word does not stand for a row."""
    counts.sum_duplicates()
    values = counts.data.astype(np.float64)
    values = np.copysign(np.log1p(np.abs(values)), values).astype(np.float32)
    return sparse.csr_array((values, counts.indices, counts.indptr), shape=counts.shape)


def row_lengths(X: Matrix) -> Floats:
    """Return 1 for an empty row, so that dividing leaves it empty."""
    lengths = np.sqrt(squared_norms(X))
    return np.where(lengths > 0, lengths, 1)
