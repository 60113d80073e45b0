"""The hints of some rows, as numbers."""

from typing import NamedTuple

from dtmpm.core.arrays import Floats, Ints


class RowHints(NamedTuple):
    """Each row's hint as a number, or UNLABELED, and its probability, or NaN."""

    codes: Ints
    probabilities: Floats

    def at(self, rows: Ints) -> "RowHints":
        return RowHints(self.codes[rows], self.probabilities[rows])
