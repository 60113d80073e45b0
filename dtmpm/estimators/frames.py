"""pandas and Dask frames with mixed column types, through the same encoding as `dtmpm ingest`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dtmpm.core.arrays import Floats, Matrix
from dtmpm.data.encoding import Encoding
from dtmpm.data.encoding_fit import fit_encoding, readings_of, settle, settle_all
from dtmpm.data.readers.columns import WORDS, Numbers, Reading, Words, read_column, side_by_side
from dtmpm.data.readers.header import Header
from dtmpm.data.readers.spelling import quoted
from dtmpm.data.readers.tally import Cell, Tally, add_tallies
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError


def needs_encoding(X: Any) -> bool:
    """Whether X is a frame with a column that is not of a plain NumPy number type."""
    if not isinstance(getattr(X, "dtypes", None), pd.Series):
        return False
    plain = (
        isinstance(dtype, pd.SparseDtype) or (isinstance(dtype, np.dtype) and dtype.kind in "biuf")
        for dtype in X.dtypes
    )
    return not all(plain)


def learn_encoding(frame: Any) -> Encoding:
    """Columns of pandas' category type are categories; the others are judged by their values."""
    header, is_lazy = _header(frame), not isinstance(frame, pd.DataFrame)
    dtypes = dict(zip(header.names, frame.dtypes, strict=True))
    categorical = [name for name, dtype in dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]
    readings = {name: Reading(WORDS if name in categorical else None) for name in header.names}
    calls = list(enumerate(frame.to_delayed() if is_lazy else [frame]))
    with _without_flags():
        while True:
            tallies: dict[str, Tally] = {}
            for more in run_tasks(
                partial(_tally, readings), calls, title="Reading columns", local=not is_lazy
            ):
                add_tallies(tallies, more)
            readings, misread = settle_all(tallies, readings, _locate)
            if not misread:
                return fit_encoding(header, tallies, readings, categorical)


def encode_frame(frame: Any, encoding: Encoding) -> Any:
    """Return the features, matching columns by name. A Dask frame gives a lazy Dask array."""
    if not hasattr(frame, "dtypes") or not hasattr(frame, "columns"):
        raise InputError(
            "The estimator was fitted on a frame with mixed column types, so X must be such a frame."
        )
    assert encoding.header is not None
    needed = [column.name for column in encoding.used]
    positions = encoding.header.positions_in(_header(frame), needed, "X")
    encode = partial(_encode, encoding, {name: positions[name] for name in needed})
    if isinstance(frame, pd.DataFrame):
        return encode(0, frame)
    import dask
    import dask.array as da

    meta = encode(0, frame._meta)
    blocks = [dask.delayed(encode)(number, part) for number, part in enumerate(frame.to_delayed())]
    return da.concatenate(
        [da.from_delayed(block, (np.nan, encoding.n_features), meta=meta) for block in blocks]
    )


@dataclass(frozen=True)
class _FrameColumns:
    columns: Mapping[str, Numbers | Words]
    n_rows: int

    def column(self, name: str) -> Numbers | Words:
        return self.columns[name]

    def matrix(self, names: Sequence[str]) -> tuple[Floats, bool]:
        return side_by_side([self.columns[name][0] for name in names], self.n_rows, np.float32), True


def _header(frame: Any) -> Header:
    named = all(isinstance(name, str) for name in frame.columns)
    return Header.of([str(name) for name in frame.columns], "X", named=named)


def _read(name: str, column: pd.Series, reading: Reading, number: int) -> tuple[Numbers | Words, Tally]:
    held = column.dtype.categories.dtype if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype
    if held.kind == "c":
        raise InputError(f"Column {quoted(name)} holds complex numbers.")
    if isinstance(held, pd.IntervalDtype | pd.PeriodDtype):
        column = column.astype("string")
    try:
        values = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Objects that share no Arrow type are read as their text.
        values = pa.array(column.astype("string"))
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    return read_column(name, values, reading, ".", (0, number))


def _tally(readings: Mapping[str, Reading], number: int, frame: pd.DataFrame) -> dict[str, Tally]:
    return {
        name: _read(name, frame.iloc[:, at], readings[name], number)[1] for at, name in enumerate(readings)
    }


def _encode(encoding: Encoding, positions: Mapping[str, int], number: int, frame: pd.DataFrame) -> Matrix:
    readings, columns = readings_of(encoding), {}
    with _without_flags():
        for name, at in positions.items():
            columns[name], tally = _read(name, frame.iloc[:, at], readings[name], number)
            settle(name, tally, readings[name], _locate)
    return encoding.encode(_FrameColumns(columns, len(frame)))


def _locate(cell: Cell) -> str:
    return f"X, row {cell.row:,}" + (f" of partition {cell.batch[1]}" if cell.batch[1] else "")


@contextmanager
def _without_flags() -> Iterator[None]:
    """Replace advice that names the command's flags."""
    try:
        yield
    except InputError as error:
        problem = re.sub(r"(?<=\.) [A-Z][^.]*? --[a-z].*", "", str(error), flags=re.DOTALL)
        fix = "Correct or drop the column, or use pd.to_numeric, pd.to_datetime or astype('category')."
        raise InputError(f"{problem} {fix}") from None
