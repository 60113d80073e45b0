"""The count, mean and scatter of a set of rows, as a value that adds and subtracts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Mask, Matrix, dense, slab_buffer, slabs

_LEAST_REST = 1e-3  # A scatter left by subtracting a far larger one is mostly the rounding of that one.


@dataclass(frozen=True)
class Moments:
    """`scatter` is the sum of outer products about `mean`; `count` is a total weight.

    >>> X = np.array([[0.0], [2.0], [10.0]])
    >>> (Moments.of(X) - Moments.of(X[2:])).covariance.round(6)
    array([[1.]])
    """

    count: float
    mean: Floats
    scatter: Floats

    @classmethod
    def empty(cls, n_features: int) -> "Moments":
        return cls(0.0, np.zeros(n_features), np.zeros((n_features, n_features)))

    @classmethod
    def of(cls, X: Matrix, rows: Ints | None = None) -> "Moments":
        """Return the moments of X[rows], or of all of X."""
        rows = np.arange(X.shape[0]) if rows is None else rows
        n_features = X.shape[1]
        if len(rows) == 0:
            return cls.empty(n_features)
        # Products about a point near the mean keep float32 accurate on offset columns, and the
        # median leaves a constant column exactly zero.
        probe = dense(X[rows[:: max(len(rows) // 31, 1)]])
        shift = np.partition(probe, len(probe) // 2, axis=0)[len(probe) // 2]
        sums, products = np.zeros(n_features), np.zeros((n_features, n_features))
        buffer = slab_buffer(len(rows), n_features, X.dtype)
        for part in slabs(len(rows), n_features):
            if isinstance(X, np.ndarray) and X.flags.c_contiguous:
                # The default mode checks bounds through a second buffer.
                slab = X.take(rows[part], axis=0, out=buffer[: part.stop - part.start], mode="clip")
            else:
                slab = dense(X[rows[part]])
            slab -= shift
            with np.errstate(over="ignore", invalid="ignore"):
                gram = slab.T @ slab
                if slab.dtype == np.float32 and _out_of_range(gram, slab):
                    slab = slab.astype(np.float64)
                    gram = slab.T @ slab
                products += gram
                sums += np.ones(len(slab), slab.dtype) @ slab
        with np.errstate(over="ignore", invalid="ignore"):
            offset = sums / len(rows)
            products -= np.outer(sums, offset)
        return cls(float(len(rows)), shift + offset, products)

    @property
    def covariance(self) -> Floats:
        return self.scatter / self.count

    def __add__(self, other: "Moments") -> "Moments":
        if other.count == 0:
            return self
        count = self.count + other.count
        if count == 0:
            return Moments.empty(len(self.mean))
        gap = other.mean - self.mean
        scatter = np.outer(gap, gap * (self.count * other.count / count))
        scatter += self.scatter
        scatter += other.scatter
        return Moments(count, self.mean + gap * (other.count / count), scatter)

    def __mul__(self, weight: float) -> "Moments":
        return self if weight == 1 else Moments(self.count * weight, self.mean, self.scatter * weight)

    def __sub__(self, other: "Moments") -> "Moments":
        return self + other * -1.0

    def exchanged(self, entering: Floats, leaving: Floats, weight: float = 1.0) -> "Moments":
        """Add some rows and remove others, each with `weight` (Lemma 1, for many rows at once)."""
        moved = np.concatenate([entering, leaving]) - self.mean
        signs = np.repeat([weight, -weight], [len(entering), len(leaving)])
        count = self.count + signs.sum()
        offset = signs @ moved / count
        moved, signs = np.vstack([moved, offset]), np.append(signs, -count)
        scatter = (moved.T * signs) @ moved
        scatter += self.scatter
        return Moments(float(count), self.mean + offset, scatter)


def moments_by_group(X: Matrix, groups: Sequence[Mask], total: Moments | None = None) -> list[Moments]:
    """Each row is in one of `groups`. Given the `total` of all rows, the largest is seldom summed."""
    rows = [np.flatnonzero(group) for group in groups]
    if total is None:
        return [Moments.of(X, chosen) for chosen in rows]
    largest = int(np.argmax([len(chosen) for chosen in rows]))
    others = [Moments.of(X, chosen) for chosen in rows[:largest] + rows[largest + 1 :]]
    summed = sum(others[1:], others[0])
    rest = total - summed
    if (rest.scatter.diagonal() < _LEAST_REST * summed.scatter.diagonal()).any():
        rest = Moments.of(X, rows[largest])
    return [*others[:largest], rest, *others[largest:]]


def _out_of_range(gram: Floats, slab: Floats) -> bool:
    """Whether any column's squares have overflowed or underflowed float32."""
    squares = gram.diagonal()
    # Most faint columns are indicators that are all zero here, so a few rows are enough to look at.
    return not np.isfinite(squares).all() or bool(slab[:: len(slab) // 32 + 1, squares < 1e-25].any())


def column_variances(X: Floats) -> Floats:
    """Return each column's variance in float64, exactly zero for a constant column."""
    sums, squares = np.zeros(X.shape[1]), np.zeros(X.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):  # The solver refuses what overflows.
        for rows in slabs(*X.shape):
            shifted = np.subtract(X[rows], X[0], dtype=np.float64)
            sums += shifted.sum(axis=0)
            squares += np.einsum("ij,ij->j", shifted, shifted)
        return np.maximum(squares / len(X) - (sums / len(X)) ** 2, 0)
