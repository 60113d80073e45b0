"""Frames, arrays and lists of texts that a program holds, presented as a table."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from dtmpm.core.arrays import UNLABELED
from dtmpm.data.readers.arrow import array_of, plain
from dtmpm.data.readers.base import HELD, Batch, Piece, TableFile
from dtmpm.data.readers.generated import open_generated
from dtmpm.data.readers.header import Header
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.spelling import quoted
from dtmpm.engine.row_order import has_fixed_order
from dtmpm.engine.source import block_rows, row_spans
from dtmpm.errors import InputError, Remedy

TEXT_COLUMN = "text"
_SEQUENCES = (list, tuple, np.ndarray, pd.Series, pd.Index, pd.api.extensions.ExtensionArray)


def is_frame(data: Any) -> bool:
    return isinstance(getattr(data, "dtypes", None), pd.Series)


def is_texts(data: Any) -> bool:
    """Whether `data` is a flat list, array or series of strings, some of which may be missing."""
    if dask.is_dask_collection(data):
        return hasattr(data, "to_frame") and pd.api.types.is_string_dtype(data.dtype)
    if not isinstance(data, list | tuple | np.ndarray | pd.Series) or getattr(data, "ndim", 1) != 1:
        return False
    return pd.api.types.infer_dtype(data, skipna=True) == "string"


def recognised(data: Any) -> Any:
    """Return records, columns by name and matrices with words as a frame, and texts as a series."""
    if isinstance(data, str | bytes | os.PathLike):
        raise InputError("Give rows, not one string: put a text in a list, and read a file with pandas.")
    if dask.is_dask_collection(data) or sparse.issparse(data) or is_table(data):
        return data
    if isinstance(data, Iterator):
        return recognised(list(data))
    first = data[0] if isinstance(data, list | tuple) and data else None
    is_records = isinstance(data, np.ndarray) and data.dtype.names
    if isinstance(data, Mapping) or isinstance(first, Mapping) or is_records:
        return pd.DataFrame(data)
    if isinstance(data, pa.Array | pa.ChunkedArray):
        data = data.to_pandas()
    if not (isinstance(data, _SEQUENCES) and _holds_words(data)):
        return data
    cells = np.asarray(data, object)
    if cells.ndim == 1:
        return pd.Series(cells, data.index if isinstance(data, pd.Series) else None).astype("string")
    return pd.DataFrame(cells).infer_objects()


def _holds_words(data: Any) -> bool:
    if getattr(data, "dtype", np.dtype(object)).kind not in "OUST":
        return False
    try:
        np.asarray(data, float)
    except (ValueError, TypeError):
        cells = np.asarray(data, object)
        return cells.ndim in (1, 2) and any(isinstance(cell, str | bytes) for cell in cells.flat)
    return False


def is_table(data: Any) -> bool:
    """Whether `data` has columns with types of their own, unlike a matrix."""
    return is_frame(data) or _is_arrow_table(data) or is_texts(data)


def _is_arrow_table(data: Any) -> bool:
    return not is_frame(data) and hasattr(data, "schema") and hasattr(data, "to_pandas")  # Or Polars'.


def frame_of_texts(texts: Any, name: str = TEXT_COLUMN) -> Any:
    return (texts if hasattr(texts, "to_frame") else pd.Series(texts, dtype=object)).to_frame(name)


def as_frame(data: Any, options: TableOptions) -> tuple[Any, TableOptions]:
    """Return a pandas or Dask frame, and the options with what its types say of its columns."""
    if is_texts(data):
        return frame_of_texts(data), replace(options, text=(TEXT_COLUMN,))
    data = data.to_pandas() if _is_arrow_table(data) else data
    if not is_frame(data):
        return _frame_of_matrix(data), options
    if options.id is not None and options.id == data.index.name and options.id not in data.columns:
        data = data.reset_index()
    dtypes = zip(frame_header(data).names, data.dtypes, strict=True)
    categories = [name for name, dtype in dtypes if isinstance(dtype, pd.CategoricalDtype)]
    return data, replace(options, categorical=(*options.categorical, *categories))


def _frame_of_matrix(X: Any) -> Any:
    X = X if hasattr(X, "chunks") else np.asarray(X)
    if X.ndim != 2:
        raise InputError(
            f"The data must be a frame, a matrix or a list of strings, but its shape is {X.shape}."
        )
    if isinstance(X, np.ndarray):
        return pd.DataFrame(X, copy=False)
    import dask.array as da
    import dask.dataframe as dd

    return dd.from_dask_array(da.asarray(X).rechunk({1: -1}))


def frame_header(frame: Any, where: str = HELD) -> Header:
    named = all(isinstance(name, str) for name in frame.columns)
    return Header.of([str(name) for name in frame.columns], where, named=named)


def partitions(frame: Any) -> list[Any]:
    """Cut a frame into pandas frames of a block each, or a Dask frame into `Delayed` ones."""
    if not isinstance(frame, pd.DataFrame):
        return frame.to_delayed()
    return [frame.iloc[start:stop] for start, stop in row_spans(len(frame), block_rows(frame.shape[1]))]


def arrow_column(column: pd.Series) -> pa.Array:
    held = column.dtype.categories.dtype if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype
    if held.kind == "c":
        raise InputError(f"Column {quoted(str(column.name))} holds complex numbers.")
    if isinstance(held, pd.IntervalDtype | pd.PeriodDtype):
        column = column.astype("string")
    elif isinstance(held, pd.SparseDtype):
        column = column.sparse.to_dense()
    try:
        values = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Objects that share no Arrow type are read as their text.
        values = pa.array(column.astype("string"))
    except UnicodeEncodeError:
        values = array_of(column.astype(object).where(column.notna(), None).tolist())
    if values.type == pa.binary():
        values = plain(pa.chunked_array(values if isinstance(values, pa.ChunkedArray) else [values]))
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def has_no_rows(data: Any) -> bool:
    """Whether `recognised` data is empty, as far as that shows without computing any values."""
    if is_frame(data) and not len(data.columns):
        return not len(data)
    return not dask.is_dask_collection(data) and (getattr(data, "shape", None) or np.shape(data))[:1] == (0,)


def open_held(data: Any, options: TableOptions) -> tuple[TableFile, TableOptions]:
    """Return what `ingest` needs to store the data."""
    if sparse.issparse(data):
        X = sparse.csr_array(data)
        spans = row_spans(X.shape[0], block_rows()) or [(0, 0)]
        return replace(open_generated(_unlabeled, [(X[a:b],) for a, b in spans]), url=HELD), options
    frame, options = as_frame(recognised(data), options)
    if options.id is None and not has_fixed_order(frame):
        raise InputError(
            "The data comes from a shuffle, so its rows have no fixed order and a row number names no row. "
            "Call .persist() on it, or",
            Remedy("id", when="to name a column of ids"),
        )
    make = _piece if isinstance(frame, pd.DataFrame) else dask.delayed(_piece, pure=False)
    pieces = [make(number, part) for number, part in enumerate(partitions(frame))]
    return TableFile(HELD, "frame", frame_header(frame), lambda readers, in_order: pieces), options


def _unlabeled(X: Any) -> tuple[Any, Any]:
    return X, np.full(X.shape[0], UNLABELED)


def _piece(number: int, frame: pd.DataFrame) -> Piece:
    return partial(_batches, number, frame)


def _batches(number: int, frame: pd.DataFrame, verbatim: frozenset[int]) -> Iterator[Batch]:
    columns = [arrow_column(column) for _, column in frame.items()]
    yield Batch(number, pa.table(columns, names=list(map(str, frame.columns))))
