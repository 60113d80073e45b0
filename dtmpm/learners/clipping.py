"""Keep a few extreme cells from setting a column's scale, on which a margin rests."""

import numpy as np

from dtmpm.core.arrays import Floats
from dtmpm.features.repair import RepairMap, widened_bulk
from dtmpm.learners.unfilled import Unfilled

_BULK_ROWS = 1_000
_SWAMPED = 2  # How many times the other cells' deviation the wild ones must make the column's.


def fit_clipping(X: Floats, unfilled: Unfilled, clips: bool) -> tuple[RepairMap, ...]:
    """Return a map, if one is needed, that holds the unfilled features still and `clips` extreme cells."""
    still = zip(unfilled.features.tolist(), unfilled.values.tolist(), strict=True)
    bounds = {at: (value, value) for at, value in still} | (_tame_bounds(X) if clips else {})
    if not bounds:
        return ()
    no_gaps = np.empty(0, np.int32), np.empty(0), np.empty(0)
    return (RepairMap(X.shape[1], *no_gaps, np.array([*bounds], np.int32), np.array([*bounds.values()]).T),)


def _tame_bounds(X: Floats) -> dict[int, tuple[float, float]]:
    bounds = {}
    ordered = np.sort(X[:: len(X) // _BULK_ROWS + 1], axis=0).astype(np.float64)
    low, high, width = widened_bulk(ordered)
    with np.errstate(over="ignore", invalid="ignore"):
        for at in np.flatnonzero((width > 0) & ((X.min(axis=0) < low) | (X.max(axis=0) > high))):
            cells = X[:, at].astype(np.float64)
            tame = cells[(low[at] <= cells) & (cells <= high[at])]
            if not cells.std() <= _SWAMPED * tame.std():
                # They stay clear of the rest, as they may be what marks a class.
                bounds[int(at)] = tame.min() - width[at], tame.max() + width[at]
    return bounds
