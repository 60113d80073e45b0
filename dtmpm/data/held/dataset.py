"""Held rows as a dataset in blocks. A Dask or zarr array is not loaded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import assert_all_finite

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Matrix
from dtmpm.core.spans import Span
from dtmpm.data.embedding.demand import TextPart, Unembedded
from dtmpm.data.held.lazy import call, call_later, is_zarr, with_known_sizes
from dtmpm.data.store.zarr_rows import as_floats, for_workers, row_blocks
from dtmpm.engine.source import Block, Source, block_rows, row_spans
from dtmpm.errors import InputError

Reader = Callable[..., Matrix]


@dataclass(frozen=True)
class HeldDataset:
    """For each block, `readers` has a function like `Part.features`, and any `labels` its class numbers.

    Either may be a Dask `Delayed` that gives one. Unlike stored rows, these have no ids and no identity.
    """

    readers: Sequence[Any]
    sizes: Sequence[int]
    n_features: int
    is_sparse: bool = False
    is_lazy: bool = False
    in_memory: bool = False
    spans: tuple[Span, ...] = ()
    labels: Sequence[Any] = ()
    class_counts: tuple[int, ...] = ()

    def source(self) -> Source:
        parts = [call(_HeldPart, read, y) for read, y in zip(self.readers, self.labels, strict=True)]
        return Source(
            parts,
            self.sizes,
            self.n_features,
            self.class_counts,
            self.is_sparse,
            self.in_memory,
            spans=self.spans,
        )

    def map_blocks(self, step: Callable[[Block], NDArray[Any]], empty: NDArray[Any]) -> Any:
        """Join step(block) of every block: if lazy, in a Dask array like `empty`."""
        labels = self.labels or [None] * len(self.sizes)
        starts = np.cumsum([0, *self.sizes[:-1]]).tolist()
        calls = zip(self.readers, labels, range(len(starts)), starts, self.sizes, strict=True)
        visit = partial(_visit, step)
        if not self.is_lazy:
            return np.concatenate([visit(*each) for each in calls])
        shared = dask.delayed(visit, pure=False, traverse=False)
        blocks = [
            da.from_delayed(call_later(shared, *each), (size, *empty.shape[1:]), meta=empty)
            for each, size in zip(calls, self.sizes, strict=True)
        ]
        return da.concatenate(blocks)

    def filled(self, fills: Floats) -> "HeldDataset":
        """Return the same dense rows, with each NaN replaced by its column's value in `fills`."""
        return replace(self, readers=[call(partial, _filled, fills, reader) for reader in self.readers])


@dataclass(frozen=True)
class _HeldPart:
    features: Reader
    y: Ints

    def labels(self) -> Ints:
        return self.y

    def unembedded(self, rows: Ints | None = None) -> Unembedded:
        return cast(TextPart, self.features).unembedded(rows)


def _visit(
    step: Callable[[Block], NDArray[Any]], read: Reader, y: Ints | None, index: int, start: int, size: int
) -> NDArray[Any]:
    part = _HeldPart(read, np.full(size, UNLABELED, np.int32) if y is None else y)
    return step(Block(part, index, start, size))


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


def rows_in_memory(X: Matrix) -> HeldDataset:
    if X.shape[0] == 0:
        raise InputError("X has no rows.")
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    spans = row_spans(X.shape[0], block_rows())
    readers = [partial(read_span, X, slice(*span)) for span in spans]
    return HeldDataset(
        readers, [stop - start for start, stop in spans], X.shape[1], sparse.issparse(X), in_memory=True
    )


def lazy_rows(X: Any) -> HeldDataset:
    X = X if is_zarr(X) else with_known_sizes(X)
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X must have rows and columns, but its shape is {X.shape}.")
    if X.dtype.kind not in "biufO":
        raise InputError(f"X must hold real numbers, not {X.dtype}.")
    if is_zarr(X):
        from zarr.storage import MemoryStore

        readers, sizes = row_blocks(*for_workers(X))
        return HeldDataset(
            readers, sizes, X.shape[1], is_lazy=True, in_memory=isinstance(X.store, MemoryStore)
        )
    blocks = X.to_delayed()
    readers = [dask.delayed(_reader_of_blocks, pure=False)(*row) for row in blocks]
    return HeldDataset(readers, X.chunks[0], X.shape[1], sparse.issparse(X._meta), is_lazy=True)


def _reader_of_blocks(*blocks: Matrix) -> Reader:
    if sparse.issparse(blocks[0]):
        X = sparse.csr_array(sparse.hstack(blocks), dtype=as_floats(blocks[0].data[:0]).dtype)
    else:
        X = as_floats(blocks[0] if len(blocks) == 1 else np.hstack(blocks))
    return partial(read_span, X, slice(None))


def read_span(X: Matrix, span: slice, rows: Ints | None = None) -> Matrix:
    return X[span] if rows is None else X[rows + (span.start or 0)]
