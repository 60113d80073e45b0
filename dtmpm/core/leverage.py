"""How unusual a row is, and so how far its score moves when the weights move a little."""

from dataclasses import dataclass

import numpy as np

from dtmpm.core.arrays import Floats, slab_buffer, slabs
from dtmpm.core.moments import column_variances


@dataclass(frozen=True)
class Leverage:
    """A row's distance from the centre of some rows, in each column's deviations.

    >>> Leverage.of(np.array([[0.0, 5], [2.0, 5]]))(np.array([[1.0, 5], [4.0, 5], [1.0, 6]])).round(1)
    array([1. , 3.2, inf])
    """

    center: Floats
    scale: Floats

    @classmethod
    def of(cls, X: Floats) -> "Leverage":
        deviations = np.sqrt(column_variances(X))
        center = np.where(deviations > 0, X.mean(axis=0, dtype=np.float64), X[0])
        with np.errstate(divide="ignore"):
            return cls(center, 1 / deviations)

    def __call__(self, X: Floats) -> Floats:
        buffer = slab_buffer(len(X), X.shape[1], X.dtype)
        squares = np.empty(len(X), X.dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            # Operands of one shape spare NumPy a separate inner loop for each short row.
            center, scale = (
                np.tile(values.astype(X.dtype), (len(buffer), 1))
                for values in (self.center, np.minimum(self.scale, np.finfo(X.dtype).max))
            )
            for rows in slabs(*X.shape):
                size = rows.stop - rows.start
                slab = np.subtract(X[rows], center[:size], out=buffer[:size])
                slab *= scale[:size]
                np.vecdot(slab, slab, out=squares[rows])
        return np.sqrt(1 + squares)
