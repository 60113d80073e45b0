"""A 64-bit print of each row's values, which is the same however the row was packed in its segment."""

from collections.abc import Sequence
from functools import partial
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.core.arrays import Ints
from dtmpm.data.readers.columns import Numbers, Values, Words
from dtmpm.data.readers.spelling import MISSING
from dtmpm.data.store.segments import Segment, SegmentRows
from dtmpm.engine.tasks import run_tasks


def prints_of(url: str, segments: Sequence[Segment]) -> Ints:
    calls = [(segment, slice(None)) for segment in segments]
    return np.concatenate(list(run_tasks(partial(row_prints, url), calls, title=None)))


def row_prints(url: str, segment: Segment, chosen: slice | Ints, verifies: bool = True) -> Ints:
    """Hash each row's values, but not its label. A gap adds nothing, since an empty column is not stored."""
    rows = SegmentRows(url, segment, chosen, verifies=verifies)
    if rows.is_sparse:
        X = rows.sparse()
        cells = _hashed(_hashed(X.data.astype(np.float64)) * (2 * X.indices.astype(np.uint64) + np.uint64(1)))
        return np.diff(np.append(np.uint64(0), cells.cumsum())[X.indptr])
    prints = np.zeros(rows.n_rows, np.uint64)
    for name in rows.names:
        prints += _hashed(_cell_prints(rows.column(name)) * np.uint64(2 * crc32(name.encode()) + 1))
    return prints


def _cell_prints(column: Values) -> Ints:
    if isinstance(column, Words):
        lower = pc.utf8_lower(column.spellings)
        is_gap = np.asarray(pc.is_in(lower, pa.array(list(MISSING))))
        # Each program spells a truth value in its own way.
        spellings = pc.if_else(pc.is_in(lower, pa.array(["true", "false"])), lower, column.spellings)
        return (_hashed(spellings.to_numpy(zero_copy_only=False)) * ~is_gap)[column.codes]
    if isinstance(column, Numbers):
        # Adding zero turns -0 into 0, as storing it in a byte does.
        return (_hashed(column.values.astype(np.float64) + 0.0) | np.uint64(1)) * ~np.isnan(column.values)
    weights = _hashed(np.arange(column.values.shape[1]) + 1) | np.uint64(1)
    return _hashed(column.values.ravel()).reshape(column.values.shape) @ weights


def _hashed(values: np.ndarray) -> Ints:
    """Zero stays zero."""
    from pandas.util import hash_array

    return hash_array(values, categorize=False)
