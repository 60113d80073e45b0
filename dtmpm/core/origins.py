"""Where a label came from, which decides what it may be used to estimate."""

from dataclasses import dataclass, field

import numpy as np

from dtmpm.core.arrays import Ints

ORIGINS = ("given", "random", "suggested", "audit")
GIVEN, RANDOM, SUGGESTED, AUDIT = range(len(ORIGINS))


@dataclass(frozen=True)
class Origins:
    """The `kinds` of the labels of some increasing `row_numbers`. Others are GIVEN: of unknown origin."""

    row_numbers: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    kinds: Ints = field(default_factory=lambda: np.empty(0, np.int8))

    def of(self, row_numbers: Ints) -> Ints:
        """Return the origin of each row's label.

        >>> Origins(np.array([3, 8]), np.array([RANDOM, SUGGESTED])).of(np.array([8, 5, 3, 9])).tolist()
        [2, 0, 1, 0]
        """
        at = np.searchsorted(self.row_numbers, row_numbers)
        known = np.append(self.row_numbers, -1)[at] == row_numbers
        return np.where(known, np.append(self.kinds, GIVEN)[at], GIVEN)
