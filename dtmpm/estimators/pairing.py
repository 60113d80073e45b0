"""Keep each label with its row. X and y are paired by position, and several things can upset that."""

import warnings
import zlib
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.data.readers.frames import is_frame
from dtmpm.engine.row_order import count_shuffles, has_fixed_order
from dtmpm.errors import DtmpmWarning, InputError

T = TypeVar("T")

_PERSIST = "Call .persist() on the frame first, and take X and y from the result."
_LABEL_COLUMN = "dtmpm_label"
_COMPARED_ROWS = 64  # Enough to tell two orders, or two columns, apart; few enough to cost nothing.
_LEAST_EVIDENCE = 10  # Fewer unlabelled rows may share a value by chance.


def paired(X: Any, y: Any, doubts: list[DtmpmWarning]) -> tuple[Any, Any, bool]:
    """Return X and y in one lasting order, and whether the caller's X has that order too."""
    if isinstance(X, pd.DataFrame | pd.Series) and isinstance(y, pd.Series):
        doubts += _index_doubts(X.index, y.index)
    if has_fixed_order(X) and has_fixed_order(y):
        return X, y, True
    if is_frame(X) and hasattr(y, "to_frame") and _may_share_partitions(X, y):
        joined = X.map_partitions(_beside, y, meta=_beside(X._meta, y._meta), align_dataframes=False)
        if count_shuffles(joined) == count_shuffles(X) == count_shuffles(y):
            joined = joined.persist()
            return joined.drop(columns=_LABEL_COLUMN), joined[_LABEL_COLUMN].rename(y.name), False
    raise InputError(
        "X or y comes from a shuffle, such as a merge or a sort, so its rows may come in another order each "
        f"time and labels would land on the wrong rows. {_PERSIST}"
    )


def warn_of_lost_order(stacklevel: int) -> None:
    warnings.warn(
        "X comes from a shuffle, such as a merge or a sort, so its rows may come in another order each time "
        f"and these results cannot be matched to them by position. {_PERSIST}",
        DtmpmWarning,
        stacklevel=stacklevel + 1,
    )


def _may_share_partitions(X: Any, y: Any) -> bool:
    return hasattr(X, "npartitions") and X.npartitions == getattr(y, "npartitions", None)


def _beside(X: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
    if not X.index.equals(y.index):
        raise InputError(f"X and y do not hold the same rows in the same order. {_PERSIST}")
    return X.assign(**{_LABEL_COLUMN: y.array})


def _index_doubts(of_X: pd.Index, of_y: pd.Index) -> list[DtmpmWarning]:
    if len(of_X) != len(of_y) or of_X.equals(of_y) or not of_X.is_unique or not of_X.isin(of_y).all():
        return []
    return [
        DtmpmWarning(
            "X and y have the same index in different orders, and are paired by position. If they belong "
            "together by index, pass y.loc[X.index]; if by position, y.to_numpy()."
        )
    ]


def fingerprint(block: Any) -> int:
    """Return a number that changes with the order of a frame's rows, or of an array of labels."""
    if not isinstance(block, pd.DataFrame):
        return zlib.crc32(pd.factorize(block)[0])
    rows = block.iloc[:: len(block) // _COMPARED_ROWS + 1, :_COMPARED_ROWS]
    # Six digits leave out what the order of a sum can change.
    shown = [f"{cell:.6g}" if isinstance(cell, float) else str(cell) for cell in rows.to_numpy(object).flat]
    return zlib.crc32(repr((len(block), rows.index.tolist(), shown)).encode())


def unchanged(name: str, expected: int, block: T) -> T:
    """Return a block of X or y that has been computed again, if it is what it was the first time."""
    if fingerprint(block) != expected:
        raise InputError(
            f"{name} gave other rows, or another order, when it was computed again, so labels would land "
            f"on the wrong rows. {_PERSIST}"
        )
    return block


def copies_of_labels(name: Any, frame: pd.DataFrame, y: Any, numbers: Ints) -> list[Any]:
    """Return the columns that are the labels themselves. `numbers` holds the class of each value of y.

    One has y's `name` and its values; another is blank where y is, and tells the classes apart.
    """
    labeled = np.flatnonzero(numbers != UNLABELED)
    if not len(labeled):
        return []
    first_of_each = labeled[np.unique(numbers[labeled], return_index=True)[1]]
    labeled = np.union1d(labeled[:_COMPARED_ROWS], first_of_each)
    blank = np.flatnonzero(numbers == UNLABELED)[:_COMPARED_ROWS]
    cells = frame.iloc[np.concatenate([labeled, blank])].to_numpy()
    codes = _codes(cells.ravel()).reshape(cells.shape)
    given, rest = codes[: len(labeled)], codes[len(labeled) :]
    alike = (rest == rest[:1]).all(axis=0) & (len(blank) >= _LEAST_EVIDENCE) & (len(first_of_each) > 1)
    values = _codes(y[labeled])
    copies = [
        frame.columns[at]
        for at in np.flatnonzero(alike)
        if rest[0, at] not in given[:, at] and np.array_equal(_codes(given[:, at]), values)
    ]
    for at in [at for at, column in enumerate(frame.columns) if column == name and name not in copies]:
        both = _codes(np.concatenate([cells[: len(labeled), at], y[labeled]], dtype=object))
        copies += [name] * np.array_equal(*np.split(both, 2))
    return copies


def _codes(values: Any) -> Ints:
    try:
        return pd.factorize(values)[0]
    except TypeError:  # Lists and arrays have no hash.
        return pd.factorize(np.array([str(value) for value in values], object))[0]
