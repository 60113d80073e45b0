"""Keep each label with its row. X and y are paired by position, and several things can upset that."""

import warnings
import zlib
from typing import Any, TypeVar

import dask
import numpy as np
import pandas as pd

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.data.readers.frames import is_frame
from dtmpm.engine.row_order import count_shuffles, has_fixed_order, was_sorted_unasked
from dtmpm.errors import DtmpmWarning, InputError

T = TypeVar("T")

_PERSIST = "Call .persist() on the frame first, and take X and y from the result."
_UNSORTED = "Pass sort=False to from_pandas, or take X and y from one Dask frame."
_LABEL_COLUMN = "dtmpm_label"
_COMPARED_ROWS = 64  # Enough to tell two orders, or two columns, apart; few enough to cost nothing.
_LEAST_EVIDENCE = 10  # Fewer unlabelled rows may share a value by chance.


def paired(X: Any, y: Any, doubts: list[DtmpmWarning]) -> tuple[Any, Any, bool]:
    """Return X and y in one lasting order, and whether the caller's X has that order too."""
    if has_fixed_order(X) and has_fixed_order(y):
        doubts += _order_doubts(X, y)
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


def _order_doubts(X: Any, y: Any) -> list[DtmpmWarning]:
    was_sorted = was_sorted_unasked(X) or was_sorted_unasked(y)
    if not (_has_index(X) and _has_index(y)):
        if not was_sorted or (dask.is_dask_collection(X) and dask.is_dask_collection(y)):
            return []
        return [
            DtmpmWarning(
                "Dask's from_pandas has sorted one of X and y by its index. If the other is still in the "
                f"first order, the labels are on the wrong rows. {_UNSORTED}"
            )
        ]
    if (not was_sorted and _begin_alike(X, y)) or not _is_reordering(*dask.compute(X.index, y.index)):
        return []
    if was_sorted:
        raise InputError(
            "Dask's from_pandas has sorted X or y by its index, and the other is in another order, so labels "
            f"would land on the wrong rows. {_UNSORTED}"
        )
    return [
        DtmpmWarning(
            "X and y have the same index in different orders, and are paired by position. If they belong "
            "together by index, pass y.loc[X.index]; if by position, y.to_numpy()."
        )
    ]


def _has_index(data: Any) -> bool:
    return is_frame(data) or (hasattr(data, "to_frame") and hasattr(data, "loc"))


def _begin_alike(X: Any, y: Any) -> bool:
    """Spares a lazy input the reading of its whole index."""
    if not (dask.is_dask_collection(X) or dask.is_dask_collection(y)):
        return False
    of_X, of_y = dask.compute(*(getattr(data.index, "partitions", [data.index])[0] for data in (X, y)))
    length = min(len(of_X), len(of_y))
    return length > 0 and of_X[:length].equals(of_y[:length])


def _is_reordering(of_X: pd.Index, of_y: pd.Index) -> bool:
    if len(of_X) != len(of_y) or of_X.equals(of_y):
        return False
    codes = pd.factorize(of_X.to_flat_index().append(of_y.to_flat_index()))[0]
    return np.array_equal(*np.sort(codes.reshape(2, -1)))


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
        copies += [name] * np.array_equal(both[: len(labeled)], both[len(labeled) :])
    return copies


def _codes(values: Any) -> Ints:
    try:
        return pd.factorize(values)[0]
    except TypeError:  # Lists and arrays have no hash.
        return pd.factorize(np.array([str(value) for value in values], object))[0]
