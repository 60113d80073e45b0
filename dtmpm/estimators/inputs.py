"""Any supported X as blocks of rows, without loading a Dask or zarr array."""

import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.data.store.zarr_rows import as_floats, row_blocks
from dtmpm.engine.source import block_rows, row_spans
from dtmpm.errors import InputError
from dtmpm.files import absolute, join

Reader = Callable[..., Matrix]


@dataclass(frozen=True)
class RowBlocks:
    """Each of `readers` is a function like `Part.features`, or a Dask `Delayed` that gives one."""

    readers: Sequence[Any]
    sizes: Sequence[int]
    n_features: int
    is_sparse: bool = False
    is_lazy: bool = False
    in_memory: bool = False

    def filled(self, fills: Floats) -> "RowBlocks":
        """Return the same dense rows, with each NaN replaced by its column's value in `fills`."""
        return replace(self, readers=[call(partial, _filled, fills, reader) for reader in self.readers])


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


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function now or, if an argument is a Dask `Delayed`, when that is computed."""
    return call_later(function, *arguments) if any(map(is_lazy, arguments)) else function(*arguments)


def call_later(function: Callable[..., Any], *arguments: Any) -> Any:
    # Impure tasks get fresh keys, so rewritten data never meets a result cached from the old.
    values = [
        value if is_lazy(value) else dask.delayed(value, pure=False, traverse=False)
        for value in (function, *arguments)
    ]
    return dask.delayed(operator.call, pure=False)(*values)


def column_means(X: Floats) -> tuple[Floats, bool]:
    """Return the mean of each column's numbers, and whether there are gaps. Refuse an infinity."""
    with np.errstate(over="ignore", invalid="ignore"):
        sums = X.sum(axis=0, dtype=np.float64)
        if np.isfinite(sums).all():
            return sums / len(X), False
        sums, counts = np.zeros(X.shape[1]), np.zeros(X.shape[1])
        for start, stop in row_spans(len(X), block_rows(X.shape[1])):
            assert_all_finite(X[start:stop], allow_nan=True, input_name="X")
            present = ~np.isnan(X[start:stop])
            sums += X[start:stop].sum(axis=0, dtype=np.float64, where=present)
            counts += present.sum(axis=0)
    return sums / np.maximum(counts, 1), True


def _filled(fills: Floats, read: Reader, rows: Ints | None = None) -> Matrix:
    X = read(rows)
    return np.where(gaps, fills.astype(X.dtype), X) if (gaps := np.isnan(X)).any() else X


def with_known_sizes(array: Any) -> da.Array:
    """Return a Dask array, frame or series as an array whose chunk sizes are known."""
    if not isinstance(array, da.Array):
        # Dask's own `lengths=True` fails on Parquet files, whose partitions it merges on the way.
        nullable = array.ndim == 1 and not isinstance(array.dtype, np.dtype)
        empty = array._meta.to_numpy(object if nullable else None)
        blocks = [part.to_numpy(empty.dtype) for part in array.to_delayed()]
        shape = (np.nan, *empty.shape[1:])
        array = da.concatenate([da.from_delayed(block, shape, meta=empty) for block in blocks])
    if not np.isnan(array.shape).any():
        return array
    # Dask's `compute_chunk_sizes` mixes up blocks: it cuts long task names short, and they collide.
    grid = array.to_delayed()
    shapes = np.reshape(
        dask.compute(*(call_later(np.shape, block) for block in grid.flat)), (*grid.shape, -1)
    )
    chunks = [
        np.moveaxis(shapes[..., axis], axis, 0).reshape(n, -1)[:, 0] for axis, n in enumerate(grid.shape)
    ]
    return da.Array(array.dask, array.name, tuple(tuple(sizes.tolist()) for sizes in chunks), meta=array)


def rows_in_memory(X: Matrix) -> RowBlocks:
    if X.shape[0] == 0:
        raise InputError("X has no rows.")
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    spans = row_spans(X.shape[0], block_rows())
    readers = [partial(read_span, X, slice(*span)) for span in spans]
    return RowBlocks(
        readers, [stop - start for start, stop in spans], X.shape[1], sparse.issparse(X), in_memory=True
    )


def lazy_rows(X: Any) -> RowBlocks:
    X = X if is_zarr(X) else with_known_sizes(X)
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X must have rows and columns, but its shape is {X.shape}.")
    if X.dtype.kind not in "biufO":
        raise InputError(f"X must hold real numbers, not {X.dtype}.")
    if is_zarr(X):
        from zarr.storage import LocalStore, MemoryStore

        url = join(absolute(X.store.root), X.path).rstrip("/") if isinstance(X.store, LocalStore) else None
        readers, sizes = row_blocks(X, url)
        return RowBlocks(readers, sizes, X.shape[1], is_lazy=True, in_memory=isinstance(X.store, MemoryStore))
    blocks = X.to_delayed()
    readers = [dask.delayed(_reader_of_blocks, pure=False)(*row) for row in blocks]
    return RowBlocks(readers, X.chunks[0], X.shape[1], sparse.issparse(X._meta), is_lazy=True)


def _reader_of_blocks(*blocks: Matrix) -> Reader:
    if sparse.issparse(blocks[0]):
        X = sparse.csr_array(sparse.hstack(blocks), dtype=as_floats(blocks[0].data[:0]).dtype)
    else:
        X = as_floats(blocks[0] if len(blocks) == 1 else np.hstack(blocks))
    return partial(read_span, X, slice(None))


def read_span(X: Matrix, span: slice, rows: Ints | None = None) -> Matrix:
    return X[span] if rows is None else X[rows + (span.start or 0)]
