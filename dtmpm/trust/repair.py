"""Guess what new rows would hold had some columns not changed, from the likest rows of the fit."""

from collections.abc import Sequence

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.data.encoding import CATEGORY, Column
from dtmpm.trust.profile import Cells

_MOST_CATEGORIES = 32  # Of a column, to tell rows apart by.
_SHORT = 0.25  # Of its share at the fit: a category with less may have been renamed.


class Likeness:
    """How near each new row is to each old one, by the ranks of numbers and by shared categories."""

    def __init__(self, columns: Sequence[Column], old: Cells, new: Cells) -> None:
        n_old, n_new = (len(next(iter(cells.values()))) for cells in (old, new))
        rng = np.random.default_rng(0)
        # Without some noise, one old row would win every tie.
        olds, news = [1e-2 * rng.normal(size=(n_old, 4))], [1e-2 * rng.normal(size=(n_new, 4))]
        olds[0] *= 2e-2 / np.linalg.norm(olds[0], axis=1, keepdims=True)
        lengths = np.zeros(n_old)
        for column in columns:
            before, now = old[column.name], new[column.name]
            if column.kind == CATEGORY:
                codes = np.arange(min(len(column.categories), _MOST_CATEGORIES))
                olds.append(0.35 * (before[:, None] == codes))
                news.append(0.35 * (now[:, None] == codes))
            else:
                known = np.sort(before[~np.isnan(before)])
                olds.append(_ranks(known, before)[:, None])
                news.append(_ranks(known, now)[:, None])
                lengths += olds[-1][:, 0] ** 2
        self._old = np.hstack([*olds, -lengths[:, None] / 2], dtype=np.float32)
        self._new = np.hstack([*news, np.ones((n_new, 1))], dtype=np.float32)

    def nearest(self, among: Mask | None = None) -> Ints:
        """Return an old row for each new one."""
        rows = np.arange(len(self._old)) if among is None else np.flatnonzero(among)
        old = self._old[rows].T
        pieces = np.array_split(self._new, -(-len(self._new) // 128))
        return rows[np.concatenate([(piece @ old).argmax(axis=1) for piece in pieces])]


def _ranks(known: Floats, values: Floats) -> Floats:
    """From -0.5 to 0.5, with a gap in the middle."""
    places = np.searchsorted(known, values) + np.searchsorted(known, values, side="right")
    return np.where(np.isnan(values), 0, places / max(2 * len(known), 1) - 0.5)


def rescaled(values: Floats, donated: Floats) -> Floats:
    """Give the values, in their own order, the distribution of the donors'. This undoes any rising map."""
    rows = np.flatnonzero(~np.isnan(values) & ~np.isnan(donated))
    repaired = values.copy()
    repaired[rows[np.lexsort((donated[rows], values[rows]))]] = np.sort(donated[rows])
    return repaired


def renamed_back(column: Column, old: Floats, new: Floats, likeness: Likeness, donated: Floats) -> Floats:
    """An unknown category becomes one that has gone missing, or else that of the row's donor."""
    unknown = len(column.categories)
    before, now = (
        np.bincount(codes[~np.isnan(codes)].astype(int), minlength=unknown + 1) / len(codes)
        for codes in (old, new)
    )
    is_short = now < _SHORT * before
    if before[is_short].sum() >= (now[unknown] - before[unknown]) / 2 > 0:
        donated = old[likeness.nearest(np.isin(old, np.flatnonzero(is_short)))]
    return np.where(new == unknown, donated, new)
