"""Blocks that a function makes on the workers, presented as a file."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from dtmpm.core.arrays import UNLABELED, slabs
from dtmpm.data.readers.base import Batch, Piece, SparseRows, TableFile
from dtmpm.data.readers.header import Header

LABEL = "label"


def open_generated(make_block: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> TableFile:
    """A block is an Arrow table, or a pair of X and y. The first is made here too, to see its columns."""
    first = make_block(*calls[0])
    rows = _rows(first)
    header = None
    if isinstance(rows, pa.Table):
        header = Header.of(rows.column_names, "The generated table", named=rows is first)
    pieces: list[Piece] = [partial(_batches, make_block, number, call) for number, call in enumerate(calls)]
    return TableFile("generated rows", "generated", header, lambda readers, in_order: pieces)


def _batches(
    make_block: Callable[..., Any], number: int, call: tuple[Any, ...], verbatim: frozenset[int]
) -> Iterator[Batch]:
    yield Batch(number, _rows(make_block(*call)))


def _rows(block: Any) -> pa.Table | SparseRows:
    if isinstance(block, pa.Table):
        return block
    X, y = block
    labels = pa.array(y, mask=y == UNLABELED)
    if sparse.issparse(X):  # Counting from 1, as svmlight does, keeps an empty first column.
        X = sparse.csr_array(X, dtype=np.float32)
        return SparseRows(
            sparse.csr_array((X.data, X.indices + 1, X.indptr), (X.shape[0], X.shape[1] + 1)), labels
        )
    columns = np.empty(X.shape[::-1], X.dtype)
    for rows in slabs(*X.shape):
        columns[:, rows] = X[rows].T
    return pa.table({**{f"x{index}": column for index, column in enumerate(columns)}, LABEL: labels})
