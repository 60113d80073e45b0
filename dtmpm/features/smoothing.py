"""Draw each row towards its neighbours in a pool, so that the rows of one cluster come to look alike."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Matrix, dense, slabs
from dtmpm.features.geometry import squared_distances
from dtmpm.features.tfidf import row_lengths

_NEIGHBORS = 15
_BORROWED = 0.8  # The share of a row's place that its neighbours decide.
_STEPS = 5
_GROUP = 32


@dataclass(frozen=True)
class DirectionMap:
    """Gives (X - center) * scales, brought to `length`. A row of zeros, which is a gap, stays as it is."""

    kind: ClassVar[str] = "direction"

    center: Floats
    scales: Floats
    length: float = 1.0

    @property
    def n_outputs(self) -> int:
        return len(self.center)

    def __call__(self, X: Matrix) -> Floats:
        X = dense(X)
        with np.errstate(over="ignore", invalid="ignore"):
            moved = (X - self.center) * self.scales
            return (moved * (self.length * X.any(axis=1) / row_lengths(moved))[:, None]).astype(np.float32)


@dataclass(frozen=True)
class SmoothingMap:
    """Mixes a row with the `smoothed` places of the `points` most like it. Both are kept in float16."""

    kind: ClassVar[str] = "smoothing"

    points: Floats
    smoothed: Floats

    @property
    def n_outputs(self) -> int:
        return self.points.shape[1]

    @cached_property
    def _wide(self) -> tuple[Floats, Floats]:
        return self.points.astype(np.float32), self.smoothed.astype(np.float32)

    def __getstate__(self) -> dict[str, Floats]:
        return {"points": self.points, "smoothed": self.smoothed}

    def __call__(self, X: Matrix) -> Floats:
        points, smoothed = self._wide
        return (1 - _BORROWED) * X + _BORROWED * (neighbor_ties(X, points) @ smoothed)


@dataclass(frozen=True)
class GaussianMap:
    """Gives X times `slopes`, plus a Gaussian bump of height `heights` about each of the `centers`."""

    kind: ClassVar[str] = "gaussian"

    slopes: Floats
    centers: Floats
    heights: Floats
    gamma: float

    @property
    def n_outputs(self) -> int:
        return self.slopes.shape[1]

    def __call__(self, X: Matrix) -> Floats:
        return X @ self.slopes + gaussian_kernel(X, self.centers, self.gamma) @ self.heights


def gaussian_kernel(A: Floats, B: Floats, gamma: float) -> Floats:
    return np.exp(-np.float32(gamma) * squared_distances(A, B))


def fit_smoothing(points: Floats) -> tuple[SmoothingMap, Floats]:
    """`points` are distinct and of one length. Also return what the map makes of them."""
    points = points.astype(np.float16).astype(np.float32)
    ties = neighbor_ties(points, points)
    mutual = ties + ties.T
    walk = sparse.diags_array(_BORROWED / mutual.sum(axis=1)) @ mutual
    own = (1 - _BORROWED) * points
    smoothed = points
    for _ in range(_STEPS):
        smoothed = walk @ smoothed
        smoothed += own
    return SmoothingMap(points.astype(np.float16), smoothed.astype(np.float16)), own + _BORROWED * (
        ties @ smoothed
    )


def neighbor_ties(X: Floats, points: Floats) -> Matrix:
    """Return weights that sum to 1 in each row, on the points with the largest inner products.

    A weight is how far its point is ahead of the first one left out, so there is no jump where one takes
    another's place. None exceeds the second, or a row of the pool would mostly be tied to itself.
    """
    count = min(_NEIGHBORS + 1, len(points))
    nearest, products = np.empty((len(X), count), np.int32), np.empty((len(X), count), np.float32)
    for rows in slabs(len(X), len(points)):
        nearest[rows], products[rows] = _largest(np.nan_to_num(X[rows]), points, count)
    ranked = np.sort(products, axis=1)
    weights = np.minimum(products, ranked[:, [max(count - 2, 0)]]) - ranked[:, :1] + np.float32(1e-6)
    weights /= weights.sum(axis=1, keepdims=True)
    starts = np.arange(0, nearest.size + 1, count)
    return sparse.csr_array((weights.ravel(), nearest.ravel(), starts), (len(X), len(points)))


def _largest(X: Floats, points: Floats, count: int) -> tuple[Floats, Floats]:
    """The largest products lie in the groups with the largest maxima: far quicker than a partition."""
    n_groups = max(-(-len(points) // _GROUP), count)
    products = np.empty((len(X), _GROUP * n_groups), np.float32)
    products[:, len(points) :] = -np.inf
    np.matmul(X.astype(np.float32, copy=False), points.T, out=products[:, : len(points)])
    groups = np.argpartition(products.reshape(len(X), _GROUP, n_groups).max(axis=1), -count, axis=1)[
        :, -count:
    ]
    members = (groups[:, :, None] + n_groups * np.arange(_GROUP)).reshape(len(X), -1)
    values = np.take_along_axis(products, members, axis=1)
    best = np.argpartition(values, -count, axis=1)[:, -count:]
    return np.take_along_axis(members, best, axis=1), np.take_along_axis(values, best, axis=1)
