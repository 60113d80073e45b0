"""One total order on rows: highest score first, and among equal scores the lowest row number."""

from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Mask


class Cut(NamedTuple):
    """A place in the order: just after the row with this score and number."""

    score: float
    row: int

    def admits(self, scores: Floats, row_numbers: Ints) -> Mask:
        """Mark the rows that come before the cut."""
        return (scores > self.score) | ((scores == self.score) & (row_numbers <= self.row))


BEFORE_ALL = Cut(np.inf, -1)
AFTER_ALL = Cut(-np.inf, 2**62)


class Window(NamedTuple):
    """The rows between two cuts."""

    upper: Cut = BEFORE_ALL
    lower: Cut = AFTER_ALL

    def holds(self, scores: Floats, row_numbers: Ints) -> Mask:
        return self.lower.admits(scores, row_numbers) & ~self.upper.admits(scores, row_numbers)


def leading(scores: Floats, count: int) -> Mask:
    """Mark the first `count` rows, given scores in row order."""
    if not 0 < count < len(scores):
        return np.full(len(scores), count > 0)
    last = np.partition(scores, -count)[-count]
    marked = scores > last
    marked[np.flatnonzero(scores == last)[: count - marked.sum()]] = True
    return marked


def cut_after(scores: Floats, row_numbers: Ints, count: int) -> Cut:
    """Return the cut that admits `count` of these rows, which are in row order."""
    if count <= 0:
        return BEFORE_ALL
    if count > len(scores):
        return AFTER_ALL
    last = np.partition(scores, -count)[-count]
    tied = np.flatnonzero(scores == last)
    return Cut(float(last), int(row_numbers[tied[count - 1 - np.count_nonzero(scores > last)]]))


def window_around(scores: Floats, row_numbers: Ints, count: int, reach: int) -> Window:
    """Return the window from `reach` rows before the first `count` rows end to `reach` rows after."""
    return Window(
        cut_after(scores, row_numbers, count - reach), cut_after(scores, row_numbers, count + reach)
    )


def best(scores: Floats, row_numbers: Ints, count: int, fingerprints: Ints | None = None) -> Ints:
    """Return the positions of the first `count` rows, in order, and only one for each fingerprint."""
    order = np.lexsort((row_numbers, -scores))
    if fingerprints is not None:
        order = order[np.sort(np.unique(fingerprints[order], return_index=True)[1])]
    return order[:count]
