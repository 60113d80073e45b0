"""Check that the rows which a sheet's ids name are the rows that the sheet shows.

An id can come to name another row: the table is sorted, the ids are made afresh or rounded, or one column
of the sheet is sorted without the others. A few cells differ for harmless reasons, so the sure sign is that
the values shown are now those of another row.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dtmpm.core.arrays import Ints, Mask
from dtmpm.data.dataset import Dataset
from dtmpm.data.encoding import DATE, NUMBER, VECTOR
from dtmpm.data.labels.files import LabelFile
from dtmpm.data.labels.resaved import DIFFERENT, GARBLED, ISO_DATE, SAME, as_numbers, compare, shown_decimals
from dtmpm.data.readers.spelling import quoted
from dtmpm.data.store.search import rows_holding
from dtmpm.data.store.tables import Store
from dtmpm.errors import DtmpmWarning, InputError

_CHECKED_ROWS = 2000  # Twice the longest sheet. Of a longer file, a spread of rows is checked.
_CHECKED_COLUMNS = 40
_SOUGHT_STRAYS = 10
_EDITED_SHARE = 0.1  # If more rows than this differ in several columns, that is no mere correction.

_TRUST_IDS = "If the ids are right, delete all its columns but those of the ids and labels."


def check_rows(dataset: Dataset, file: LabelFile, places: Sequence[int], rows: Ints) -> Ints | None:
    """Return the rows meant at some `places` of a file, whose ids name `rows`, or None if it cannot be told.

    Where the ids are row numbers, labels follow their rows to where they have moved.
    """
    if not file.shown.num_columns:
        return None
    picked = np.unique(np.linspace(0, len(rows) - 1, min(len(rows), _CHECKED_ROWS)).astype(np.int64))
    url, ids = file.url, [file.ids[at] for at in places]
    originals = dataset.originals(rows[picked])
    cells = _telling_columns(file.shown.take(np.asarray(places)[picked]), set(originals.column_names))
    verdicts = np.array([list(map(compare, cells[name], originals[name].to_pylist())) for name in cells]).T
    differs, agrees = verdicts == DIFFERENT, verdicts == SAME
    if not differs.any():
        return rows if agrees.any() else None

    def example(among: Mask) -> str:
        at = int(among.argmax())
        name = list(cells)[differs[at].argmax()]
        held = str(originals[name][at].as_py())
        return (
            f"{url} shows {quoted(cells[name][at], 30)} in column {quoted(name)} for id "
            f"{quoted(ids[picked[at]])}, but that row has {quoted(held, 30)}"
        )

    changed, strays = differs.any(axis=1), differs.sum(axis=1) > agrees.sum(axis=1)
    is_searched = (searched := _holders(dataset, cells)) is not None
    holders = searched or [[] for _ in picked]
    values = originals.select(cells).to_pylist()
    # A sort of one column leaves a row's values among the file's own rows, where mangled ones show too.
    for at in [at for at in np.flatnonzero(strays).tolist() if not holders[at]][:_SOUGHT_STRAYS]:
        holders[at] = [row for row, held in zip(rows[picked], values, strict=True) if _fits(cells, at, held)]
    n_holders = np.array(list(map(len, holders)))
    moved = changed & (n_holders == 1)
    if dataset.encoding.header is not None and dataset.encoding.header.id is not None:
        # Where many rows have changed, a few will match others by chance.
        n_sought = strays.sum() if is_searched else min(strays.sum(), _SOUGHT_STRAYS)
        if 2 * (moved & strays).sum() >= n_sought > 0 or moved.sum() > max(2, len(picked) / 2):
            raise InputError(
                f"{example(moved)}, and another row matches. The ids have changed, or one column of the "
                f"file was sorted without the others. {_TRUST_IDS}"
            )
        if strays.any():
            change = f"{strays.sum():,} of its rows have changed, and keep their labels by id."
            warnings.warn(f"{example(strays)}. {change}", DtmpmWarning, stacklevel=2)
        return rows

    if is_searched and (moved == changed).all() and len(picked) == len(rows):
        now = rows.copy()
        now[moved] = [holders[at][0] for at in np.flatnonzero(moved)]
        listed = as_numbers(file.ids)
        if not set(now[moved].tolist()) <= set(listed):  # Otherwise it may be the file that is out of order.
            warnings.warn(
                f"{moved.sum():,} rows of {url} have changed places in the table, and were found by their "
                "values. A column of ids would be safer.",
                DtmpmWarning,
                stacklevel=2,
            )
            return now
    # A column that differs throughout was reformatted. One other cell may have been corrected or mangled.
    suspect = strays | (differs[:, agrees.any(axis=0)].sum(axis=1) > is_searched)
    is_widespread = suspect.sum() > min(max(2, _EDITED_SHARE * len(picked)), len(picked) / 2)
    wrong = (changed & (n_holders > 0)) | (strays & (differs.sum(axis=1) > 1)) | (suspect & is_widespread)
    if wrong.any():
        raise InputError(
            f"{example(wrong)}. Its ids are row numbers, so the table, or one column of the file, seems to "
            f"have been sorted or changed since. Use the table as it was, in its old order. {_TRUST_IDS}"
        )
    return rows


def _telling_columns(shown: pa.Table, held: set[str]) -> dict[str, list[str]]:
    """Return the columns with the most different values, in that order."""
    variety = {name: len(shown[name].unique()) for name in shown.column_names if name in held}
    names = sorted(variety, key=lambda name: -variety[name])[:_CHECKED_COLUMNS]
    return {name: shown[name].to_pylist() for name in names}


def _holders(dataset: Dataset, cells: dict[str, list[str]]) -> list[list[int]] | None:
    """Return the rows that hold exactly what each row of the file shows, if they can be searched for."""
    if not isinstance(dataset, Store):
        return None
    kinds = {column.name: column.kind for column in dataset.encoding.columns}
    numbers = {name: shown for name, shown in cells.items() if kinds.get(name) == NUMBER}
    wanted = {
        name: pa.array(as_numbers(shown), pa.float64()) if name in numbers else pa.array(shown, pa.string())
        for name, shown in cells.items()
        if _is_searchable(kinds.get(name), shown)
    }
    if not wanted:
        return None
    holders = rows_holding(dataset, pa.table(wanted), {name: shown_decimals(cells[name]) for name in numbers})
    # The columns that could not be searched by must agree too.
    held = dataset.originals(np.array([row for found in holders for row in found], np.int64)).select(cells)
    values = iter(held.to_pylist())
    return [
        found if any(fits := [_fits(cells, at, next(values)) for _ in found]) or len(fits) > 1 else []
        for at, found in enumerate(holders)
    ]


def _is_searchable(kind: str | None, shown: list[str]) -> bool:
    if kind == DATE:
        return all(ISO_DATE.fullmatch(cell) for cell in shown if cell)
    return kind not in (None, VECTOR) and not any(map(GARBLED.search, shown))


def _fits(cells: dict[str, list[str]], at: int, values: dict[str, Any]) -> bool:
    return all(compare(cells[name][at], value) != DIFFERENT for name, value in values.items())
