"""Any supported X as blocks of rows, without loading a Dask or zarr array."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Ints, Matrix
from dtmpm.data.store.zarr_rows import as_floats, row_blocks
from dtmpm.engine.source import block_rows, row_spans
from dtmpm.errors import InputError
from dtmpm.files import absolute, join

Reader = Callable[..., Matrix]


@dataclass(frozen=True)
class Rows:
    """Each of `readers` is a function like `Part.features`, or a Dask `Delayed` that gives one."""

    readers: Sequence[Any]
    sizes: Sequence[int]
    n_features: int
    is_sparse: bool = False
    is_lazy: bool = False
    in_memory: bool = False


@dataclass(frozen=True)
class LabeledRows:
    """A `Part` made of a reader and its rows' class numbers."""

    features: Reader
    y: Ints

    def labels(self) -> Ints:
        return self.y


def is_zarr(value: Any) -> bool:
    return "zarr" in sys.modules and isinstance(value, sys.modules["zarr"].Array)


def is_lazy(value: Any) -> bool:
    return dask.is_dask_collection(value) or is_zarr(value)


def with_known_sizes(array: Any) -> da.Array:
    """Return a Dask array, frame or series as an array whose chunk sizes are known."""
    if not isinstance(array, da.Array):
        nullable = array.ndim == 1 and not isinstance(array.dtype, np.dtype)
        return (array.astype(object) if nullable else array).to_dask_array(lengths=True)
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def rows_in_memory(X: Matrix) -> Rows:
    if X.shape[0] == 0:
        raise InputError("X has no rows.")
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    spans = row_spans(X.shape[0], block_rows())
    readers = [partial(_read_span, X, slice(*span)) for span in spans]
    return Rows(
        readers, [stop - start for start, stop in spans], X.shape[1], sparse.issparse(X), in_memory=True
    )


def lazy_rows(X: Any) -> Rows:
    X = X if is_zarr(X) else with_known_sizes(X)
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X must have rows and columns, but its shape is {X.shape}.")
    if X.dtype.kind not in "biufO":
        raise InputError(f"X must hold real numbers, not {X.dtype}.")
    if is_zarr(X):
        from zarr.storage import LocalStore, MemoryStore

        url = join(absolute(X.store.root), X.path).rstrip("/") if isinstance(X.store, LocalStore) else None
        readers, sizes = row_blocks(X, url)
        return Rows(readers, sizes, X.shape[1], is_lazy=True, in_memory=isinstance(X.store, MemoryStore))
    blocks = X.to_delayed()
    readers = [dask.delayed(_reader_of_blocks, pure=False)(*row) for row in blocks]
    return Rows(readers, X.chunks[0], X.shape[1], sparse.issparse(X._meta), is_lazy=True)


def _reader_of_blocks(*blocks: Matrix) -> Reader:
    if sparse.issparse(blocks[0]):
        X = sparse.csr_array(sparse.hstack(blocks), dtype=as_floats(blocks[0].data[:0]).dtype)
    else:
        X = as_floats(blocks[0] if len(blocks) == 1 else np.hstack(blocks))
    return partial(_read_span, X, slice(None))


def _read_span(X: Matrix, span: slice, rows: Ints | None = None) -> Matrix:
    return X[span] if rows is None else X[rows + (span.start or 0)]
