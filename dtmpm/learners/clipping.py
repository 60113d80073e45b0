"""Keep a few extreme cells from setting a column's scale, on which the papers' methods all rest."""

import numpy as np

from dtmpm.core.arrays import Floats
from dtmpm.features.repair import RepairMap
from dtmpm.learners.unfilled import Unfilled

_BULK_ROWS = 1_000
_WILD = 8  # In widths of the central 90%, beyond its ends.
_STRAY_CELLS, _STRAY_SHARE = 5, 0.001  # More are the column's own shape, which the papers leave as it is.
_SWAMPED = 8  # How many times the other cells' deviation the wild ones must make the column's.


def fit_clipping(X: Floats, unfilled: Unfilled) -> tuple[RepairMap, ...]:
    """Return a map, if one is needed, that pulls in such cells and holds the unfilled features still."""
    bounds = {
        int(at): (float(value), float(value))
        for at, value in zip(unfilled.features, unfilled.values, strict=True)
    }
    ordered = np.sort(X[:: len(X) // _BULK_ROWS + 1], axis=0).astype(np.float64)
    low, high = ordered[len(ordered) // 20], ordered[-1 - len(ordered) // 20]
    with np.errstate(over="ignore", invalid="ignore"):
        width = high - low
        low, high = low - _WILD * width, high + _WILD * width
        for at in np.flatnonzero((width > 0) & ((X.min(axis=0) < low) | (X.max(axis=0) > high))):
            cells = X[:, at].astype(np.float64)
            tame = cells[(low[at] <= cells) & (cells <= high[at])]
            is_few = len(cells) - len(tame) <= max(_STRAY_CELLS, _STRAY_SHARE * len(cells))
            if is_few and not cells.std() <= _SWAMPED * tame.std():
                # They stay clear of the rest, as they may be what marks a class.
                bounds[int(at)] = tame.min() - width[at], tame.max() + width[at]
    if not bounds:
        return ()
    no_gaps = np.empty(0, np.int32), np.empty(0), np.empty(0)
    return (RepairMap(X.shape[1], *no_gaps, np.array([*bounds], np.int32), np.array([*bounds.values()]).T),)
