"""Find the rows of a store that hold given values."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.core.arrays import Ints
from dtmpm.data.readers.columns import Numbers
from dtmpm.data.store.segments import Segment, SegmentRows
from dtmpm.data.store.tables import Store
from dtmpm.engine.tasks import run_tasks

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_ENOUGH = 2  # Callers need only tell none, one and several apart.


def rows_holding(store: Store, wanted: pa.Table, decimals: Mapping[str, int]) -> list[list[int]]:
    """Return, for each row of `wanted`, up to two stored rows that equal it in all its columns.

    Numbers are compared as float32, once the stored ones are rounded to any `decimals`, and the rest as text
    in any letter case. Put the most telling column first: later ones are compared only in the rows that pass.
    """
    values = {name: _comparable(wanted[name].combine_chunks()) for name in wanted.column_names}
    keys = np.zeros(wanted.num_rows, np.uint64)
    for column in values.values():
        keys = _mixed(keys, pc.index_in(column, column).to_numpy())
    starts = accumulate((segment.n_rows for segment in store.segments), initial=0)
    calls = list(zip(store.segments, starts, strict=False))
    found = defaultdict(list)
    for pairs in run_tasks(partial(_search, store.url, values, decimals, keys), calls, title="Finding rows"):
        for key, row in pairs:
            found[key].append(row)
    return [found[key][:_ENOUGH] for key in keys.tolist()]


def _comparable(values: pa.Array) -> pa.Array:
    if not pa.types.is_floating(values.type):
        return pc.utf8_lower(values.cast(pa.string()).fill_null(""))
    with np.errstate(over="ignore"):
        numbers = values.to_numpy(zero_copy_only=False).astype(np.float32)
    return pa.array(np.where(np.isnan(numbers), np.float32(np.inf), numbers + np.float32(0)))


def _mixed(keys: np.ndarray, codes: Ints) -> np.ndarray:
    keys = (keys + codes.astype(np.uint64)) * _MIXER
    return keys ^ (keys >> np.uint64(29))


def _search(
    url: str,
    values: dict[str, pa.Array],
    decimals: Mapping[str, int],
    wanted: np.ndarray,
    segment: Segment,
    start: int,
) -> list[tuple[int, int]]:
    chosen, keys = np.arange(segment.n_rows), np.zeros(segment.n_rows, np.uint64)
    rows = SegmentRows(url, segment, chosen)
    for name, column in values.items():
        stored = rows.column(name)
        if isinstance(stored, Numbers) and pa.types.is_floating(column.type):
            numbers = stored.values.astype(np.float64)
            held = pa.array(
                (numbers.round(decimals[name]) if name in decimals else numbers).astype(np.float32)
            )
        else:
            held = stored.original()
        codes = pc.index_in(_comparable(held.cast(column.type)), column).fill_null(-1).to_numpy()
        rows.rows = chosen = chosen[codes >= 0]
        keys = _mixed(keys[codes >= 0], codes[codes >= 0])
        if not len(keys):
            return []
    order = np.flatnonzero(np.isin(keys, wanted))
    order = order[np.argsort(keys[order], kind="stable")]
    order = order[np.arange(len(order)) - np.searchsorted(keys[order], keys[order]) < _ENOUGH]
    return list(zip(keys[order].tolist(), (chosen[order] + start).tolist(), strict=True))
