"""A bound on the wrong rows of many nights together, which may be read after any of them.

Each night some rows' labels are frozen, and n of those N are drawn. Take the wrong ones in a fixed order.
With k of them drawn so far, the next is drawn with a chance of at least p = (n - k) / N. So for a stake
c <= p, a product that takes 1 / (1 - c) for every wrong row, and 1 - c / p more for one that is drawn, is a
supermartingale. By Ville's inequality (1939) it ever reaches 1 / risk with at most that chance, whatever
refits and rates lie between, and that bounds the number of wrong rows. Several stakes are averaged. One that
exceeds some p would break the bound, so it is given up for good.

A night is refused at a number of wrong answers that is fixed before the draw. The product stops there, so a
night of which nothing is accepted costs that many answers' worth, however bad it was.
"""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats

NIGHTLY_ROWS = 52
_HIGHEST_RATE = 0.25
_LEAST_ROWS, _LEAST_SHARE = 20, 0.1  # A small night still says something of the recent error.
_SIZE_FACTORS = (1.1, 2, 4)  # How many more are drawn when a night is larger than the first.
MOST_NIGHTLY_ROWS = int(_SIZE_FACTORS[-1] * NIGHTLY_ROWS)

# Stakes, as shares of the first night's rate. High ones certify soonest, and low ones bear more errors.
_RATIOS = np.array([0.9, 0.7, 0.45, 0.25, 0.12, 0.05, 0.02, 0.008, 0.003, 0.001])
_WEIGHTS = np.array([0.35, 0.2, 0.2, 0.1, 0.05, 0.03, 0.03, 0.02, 0.01, 0.01])
_GIVEN_UP = -1e9  # A logarithm that JSON can hold.
_MOST_ROWS = 2**40


def refusal(n_drawn: int, max_error: float) -> int:
    """Return the wrong answers at which a night is refused: a deviation more than the limit would give.

    >>> refusal(52, 0.05), refusal(5, 0.05)
    (5, 1)
    """
    expected = max_error * n_drawn
    return max(math.ceil(expected + math.sqrt(expected)), 1)


class Series(NamedTuple):
    """The evidence of some nights. `logs` holds each stake's product over the wrong rows that were drawn."""

    rate: float
    logs: Floats

    @classmethod
    def begin(cls, n_rows: int) -> "Series":
        return cls.at(min(NIGHTLY_ROWS / n_rows, _HIGHEST_RATE))

    @classmethod
    def at(cls, rate: float) -> "Series":
        return cls(rate, np.zeros(len(_RATIOS)))

    def after(self, n_rows: int, n_drawn: int, n_wrong: int, limit: int) -> "Series":
        """Take in a night that is refused at `limit` wrong answers."""
        stakes, chances = self.rate * _RATIOS, (n_drawn - np.arange(min(n_wrong + 1, limit))) / n_rows
        is_kept = stakes < chances[-1]
        logs = self.logs[is_kept] + np.log1p(-stakes[is_kept] / chances[:n_wrong, None]).sum(axis=0)
        found = np.full(len(stakes), _GIVEN_UP)
        found[is_kept] = np.maximum(logs, _GIVEN_UP)
        return Series(self.rate, found)

    def most_wrong(self, risk: float) -> int:
        """Bound the wrong rows, drawn or not, of all the nights that were not refused."""
        slopes, start = -np.log1p(-self.rate * _RATIOS), self.logs + np.log(_WEIGHTS * risk)
        is_kept = self.logs > _GIVEN_UP

        def is_excluded(n_wrong: int) -> bool:
            return bool(np.logaddexp.reduce((start + slopes * n_wrong)[is_kept]) >= 0)

        most = min(np.min(-start / slopes, where=is_kept, initial=np.inf), _MOST_ROWS)  # By one stake alone.
        return bisect_left(range(math.ceil(most) + 1), True, key=is_excluded) - 1

    def capacity(self, risk: float) -> float:
        """Return the most rows of a night whose usual audit keeps the stake that bounds best."""
        stakes = self.rate * _RATIOS
        best = np.argmin((self.logs + np.log(_WEIGHTS * risk)) / np.log1p(-stakes))
        return float(NIGHTLY_ROWS / stakes[best])

    def size(self, n_rows: int, allowance: float, risk: float) -> int:
        """Choose how many of a night's rows to draw. `allowance` is how many may be wrong once it is in."""
        at_rate = math.ceil(self.rate * n_rows)
        least = min(_LEAST_ROWS, math.ceil(_LEAST_SHARE * n_rows))
        sizes = [max(min(at_rate, round(factor * NIGHTLY_ROWS)), least) for factor in _SIZE_FACTORS]
        if n_rows <= _SIZE_FACTORS[0] * self.capacity(risk):
            return sizes[0]
        holding = (size for size in sizes if self.after(n_rows, size, 0, 1).most_wrong(risk) <= allowance)
        return next(holding, sizes[0] if n_rows <= 2 * self.capacity(risk) else sizes[-1])
