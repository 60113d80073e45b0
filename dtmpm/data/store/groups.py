"""Read which group each of a few rows belongs to."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from dtmpm.core.arrays import Ints
from dtmpm.data.encoding import Column
from dtmpm.data.store.segments import Segment, SegmentRows, first_rows
from dtmpm.engine.tasks import run_tasks


class StoredGroups:
    """Gives the rows of one group one number, and a row with a gap its own. No row is read twice."""

    def __init__(self, url: str, segments: Sequence[Segment], column: Column) -> None:
        self._url, self._segments, self._column = url, segments, column
        self._numbers: dict[str, int] = {}
        self._known: dict[int, int] = {}

    def __call__(self, row_numbers: Ints) -> Ints:
        new = np.array(sorted(set(row_numbers.tolist()) - self._known.keys()), np.int64)
        starts = first_rows(self._segments)
        owners = np.searchsorted(starts, new, side="right") - 1
        calls = [(self._segments[at], new[owners == at] - starts[at]) for at in np.unique(owners).tolist()]
        found = run_tasks(partial(_keys, self._url, self._column), calls, title=None, local=len(calls) <= 1)
        for row, key in zip(new.tolist(), (key for keys in found for key in keys), strict=True):
            self._known[row] = self._numbers.setdefault(key, len(self._numbers)) if key else -1 - row
        return np.array([self._known[row] for row in row_numbers.tolist()], np.int64)


def _keys(url: str, column: Column, segment: Segment, rows: Ints) -> list[str]:
    values = SegmentRows(url, segment, rows).column(column.name).original()
    return [column.key(str(value)) if value else "" for value in values.to_pylist()]
