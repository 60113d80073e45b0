"""Blocks of rows from a sparse matrix in a zarr group, as anndata writes one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dtmpm.core.arrays import Ints, Matrix
from dtmpm.data.store.schema import CSR_ARRAYS
from dtmpm.data.store.zarr_rows import ZarrRows, account_for_chunks, as_floats
from dtmpm.engine.source import block_rows, row_spans
from dtmpm.errors import DamagedDataError, InputError
from dtmpm.files import join

_VALUES_AT_ONCE = 2**23
_MOST_VALUES_BY_COLUMN = 2**27  # Each block of rows has to look through them all.


class SparseMatrix:
    """A CSR or CSC group. It is small enough to go with a task."""

    def __init__(self, group: Any, url: str) -> None:
        layout = group.attrs.get("encoding-type")
        if layout not in ("csr_matrix", "csc_matrix"):
            raise InputError(f"{url} is a group, but not a sparse matrix in anndata's CSR or CSC layout.")
        self.url, self._by_row = url, layout == "csr_matrix"
        try:
            self._arrays = {name: group[name] for name in CSR_ARRAYS}
            self.shape = tuple(map(int, group.attrs["shape"]))
        except KeyError as error:
            raise DamagedDataError(f"The sparse matrix {url} lacks its {error}.") from None
        self.ndim, self.dtype = len(self.shape), self._arrays["data"].dtype
        self.nchunks = sum(array.nchunks for array in self._arrays.values())
        self._n_values = self._arrays["data"].shape[0]
        if not self._by_row and self._n_values > _MOST_VALUES_BY_COLUMN:
            raise InputError(
                f"{url} is a sparse matrix stored by column (CSC), of over {_MOST_VALUES_BY_COLUMN:,} "
                "values. Save X.tocsr() instead."
            )
        for name, array in self._arrays.items():
            account_for_chunks(array, join(url, name))

    def row_blocks(self, *, dense: bool) -> tuple[list["MatrixRows"], list[int]]:
        n_rows, n_columns = self.shape
        spans = row_spans(n_rows, block_rows(n_columns if dense else 2 * self._n_values // n_rows))
        return [MatrixRows(self, *span, dense) for span in spans], [stop - start for start, stop in spans]

    def rows(self, start: int, stop: int) -> Matrix:
        try:
            X = self._from_rows(start, stop) if self._by_row else self._from_columns(start, stop)
            X.check_format(full_check=True)  # The kernels check no index.
        except ValueError as error:
            raise DamagedDataError(f"The sparse matrix {self.url} is damaged: {error}") from error
        X.sum_duplicates()
        return X

    def _read(self, name: str, start: int, stop: int) -> NDArray[Any]:
        return ZarrRows(self._arrays[name], start, stop).values()

    def _from_rows(self, start: int, stop: int) -> Matrix:
        bounds = self._read("indptr", start, stop + 1)
        data, indices = (self._read(name, int(bounds[0]), int(bounds[-1])) for name in ("data", "indices"))
        return sparse.csr_array((as_floats(data), indices, bounds - bounds[0]), (stop - start, self.shape[1]))

    def _from_columns(self, start: int, stop: int) -> Matrix:
        bounds, found = self._read("indptr", 0, self.shape[1] + 1), []
        for first, last in row_spans(self._n_values, _VALUES_AT_ONCE) or [(0, 0)]:
            rows = self._read("indices", first, last)
            at = np.flatnonzero((rows >= start) & (rows < stop))
            columns = np.searchsorted(bounds, first + at, side="right") - 1
            found.append((self._read("data", first, last)[at], rows[at] - start, columns))
        data, rows, columns = map(np.concatenate, zip(*found, strict=True))
        return sparse.csr_array((as_floats(data), (rows, columns)), (stop - start, self.shape[1]))


@dataclass(frozen=True)
class MatrixRows:
    matrix: SparseMatrix
    start: int
    stop: int
    dense: bool

    def __call__(self, rows: Ints | None = None, verify: bool = True) -> Matrix:
        X = self.matrix.rows(self.start, self.stop)
        X = X if rows is None else X[rows]
        return X.toarray() if self.dense else X
