"""How unusual a row is, and so how far its score moves when the weights move a little."""

from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats, frozen, kernel_rows
from dtmpm.core.moments import column_variances

_MOST_ROWS = 8_000  # Rough deviations will do, and a flag too rare for these marks its rows as unusual.


class Leverage(NamedTuple):
    """A row's distance from the centre of some rows, in each column's deviations.

    >>> Leverage.of(np.array([[0.0, 5], [2.0, 5]]))(np.array([[1.0, 5], [4.0, 5], [1.0, 6]])).round(1)
    array([1. , 3.2, inf])
    """

    center: Floats
    scale: Floats

    @classmethod
    def of(cls, X: Floats) -> "Leverage":
        X = X[:: 1 + len(X) // _MOST_ROWS]
        deviations = np.sqrt(column_variances(X))
        center = np.where(deviations > 0, X.mean(axis=0, dtype=np.float64), X[0])
        with np.errstate(divide="ignore"):
            return cls(center, np.minimum(1 / deviations, np.finfo(float).max))

    def __call__(self, X: Floats) -> Floats:
        return self.with_scores(X, np.zeros(X.shape[1]))[1]

    def with_scores(self, X: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Return X @ weights and the leverages, from one look at each row."""
        from dtmpm.core.sifting import measure_rows

        X, found = kernel_rows(X, len(self.center)), np.empty((2, len(X)))
        measure_rows(X, frozen(weights), self.ready, np.empty(X.shape[1]), found)
        return found[0], found[1]

    @property
    def ready(self) -> "Leverage":
        """As a kernel takes it."""
        return Leverage(frozen(self.center, np.float64), frozen(self.scale, np.float64))


def nearness(scores: Floats, leverages: Floats, cut: float) -> Floats:
    """Rank rows by how small a change in the weights would carry them across the cut.

    A cut beyond all rows is infinitely far, even from an outlier.
    """
    return np.fmax(-np.abs(scores - cut) / leverages, -np.inf)
