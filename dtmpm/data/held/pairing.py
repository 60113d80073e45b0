"""Keep each label with its row. X and y are paired by their index if both have one, and else by position."""

import warnings
import zlib
from typing import Any, TypeVar

import dask
import numpy as np
import pandas as pd

from dtmpm.core.arrays import UNLABELED, Floats, Ints
from dtmpm.data.readers.frames import is_frame
from dtmpm.engine.row_order import count_shuffles, has_fixed_order, was_sorted_unasked
from dtmpm.errors import DtmpmWarning, InputError

T = TypeVar("T")

_PERSIST = "Call .persist() on the frame first, and take X and y from the result."
_UNSORTED = "Pass sort=False to from_pandas, or take X and y from one Dask frame."
_LABEL_COLUMN = "dtmpm_label"
_COMPARED_ROWS = 64  # Enough to tell two orders, or two columns, apart; few enough to cost nothing.
_LEAST_EVIDENCE = 10  # Fewer unlabelled rows may share a value by chance.


def paired(X: Any, y: Any) -> tuple[Any, Any, bool]:
    """Return X and y in one lasting order, and whether the caller's X has that order too."""
    if has_fixed_order(X) and has_fixed_order(y):
        return X, _in_order_of(X, y, "y"), True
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


def paired_weights(X: Any, y: Any, weights: Any, n_rows: int) -> Floats:
    """Return a weight for each row of X and y, which are paired already."""
    if not has_fixed_order(weights):
        raise InputError(f"sample_weight comes from a shuffle, so it cannot be matched to rows. {_PERSIST}")
    weights = np.asarray(_in_order_of(X if _has_index(X) else y, weights, "sample_weight"), dtype=float)
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight needs a number for each of {n_rows:,} rows, not {weights.shape}.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must hold finite numbers of 0 or more.")
    return weights


def _in_order_of(X: Any, values: Any, name: str) -> Any:
    """Return the values row for row with X, or refuse if the two can be paired in two ways."""
    was_sorted = was_sorted_unasked(X) or was_sorted_unasked(values)
    sorted_apart = InputError(
        f"Dask's from_pandas has sorted one of X and {name} by its index and not the other, so values "
        f"would land on the wrong rows. {_UNSORTED}"
    )
    if not (_has_index(X) and _has_index(values)):
        if was_sorted and not (dask.is_dask_collection(X) and dask.is_dask_collection(values)):
            raise sorted_apart
        return values
    if not was_sorted and _begin_alike(X, values):
        return values
    of_X, own = dask.compute(X.index, values.index)
    if len(of_X) != len(own) or of_X.equals(own):
        return values
    codes = pd.factorize(of_X.to_flat_index().append(own.to_flat_index()), use_na_sentinel=False)[0]
    codes = codes.reshape(2, -1)
    # An index that only counts the rows may be the first one, or may have been reset.
    counts_rows = any(each.name is None and each.equals(pd.RangeIndex(len(each))) for each in (of_X, own))
    if not np.array_equal(*np.sort(codes)):
        is_in_order = of_X.is_monotonic_increasing and own.is_monotonic_increasing
        if counts_rows or is_in_order or not np.isin(codes[0], codes[1]).any():
            return values
    elif was_sorted:
        raise sorted_apart
    elif own.is_unique and not counts_rows:
        return dask.compute(values)[0].iloc[np.argsort(codes[1])[codes[0]]]
    raise InputError(
        f"The index of {name} has rows of X in another order, and nothing shows which pairing is meant. "
        f"Pass {name}.reindex(X.index) to pair them by index, or {name}.to_numpy() to pair them by position."
    )


def _has_index(data: Any) -> bool:
    return is_frame(data) or (hasattr(data, "to_frame") and hasattr(data, "loc"))


def _begin_alike(X: Any, y: Any) -> bool:
    """Spares a lazy input the reading of its whole index."""
    if not (dask.is_dask_collection(X) or dask.is_dask_collection(y)):
        return False
    of_X, of_y = dask.compute(*(getattr(data.index, "partitions", [data.index])[0] for data in (X, y)))
    length = min(len(of_X), len(of_y))
    return length > 0 and of_X[:length].equals(of_y[:length])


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
