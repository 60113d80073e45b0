"""Scores that fall off with the distance from some labelled rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dtmpm.core.arrays import Floats, Matrix, dense, slabs
from dtmpm.features.geometry import squared_distances

_FARTHEST = 1e6  # Keeps squared distances finite.
_ROUNDING = 1e-3  # Rounds off the kernel's peak, where float32 distances have no digits left.


@dataclass(frozen=True)
class CentersMap:
    """Gives the Laplace kernel between X times `scales` and the `centers`, times `weights`."""

    kind: ClassVar[str] = "centers"

    scales: Floats
    centers: Floats
    weights: Floats

    @property
    def n_outputs(self) -> int:
        return self.weights.shape[1]

    def __call__(self, X: Matrix) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            points = np.clip(np.nan_to_num(dense(X) * self.scales), -_FARTHEST, _FARTHEST)
        # In float32, a row's score would depend on its place in the block.
        scores, centers = np.empty((len(points), self.n_outputs)), self.centers.astype(np.float64)
        for rows in slabs(len(points), len(self.centers)):
            scores[rows] = laplace_kernel(points[rows].astype(np.float64), centers) @ self.weights
        return scores


def laplace_kernel(A: Floats, B: Floats) -> Floats:
    values = squared_distances(A, B)
    values += _ROUNDING
    np.sqrt(values, out=values)
    return np.exp(np.negative(values, out=values), out=values)
