"""A neighbour graph that new rows can join: each row is tied to its nearest few of some anchors."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import linalg, sparse

from dtmpm.core.arrays import Floats, Ints, Matrix, dense, slabs
from dtmpm.features.geometry import distinct_rows, squared_norms

ANCHORS = 600
_TIES = 5
_FARTHEST = 1e6  # In units of the data's spread; keeps squared distances finite.


@dataclass(frozen=True)
class AnchorMap:
    """Keeps the columns and appends a weighted mean of the `values` of the nearest anchors.

    Distances are measured between `anchors` and X @ basis - center.
    """

    kind: ClassVar[str] = "anchors"

    basis: Floats
    center: Floats
    anchors: Floats
    values: Floats

    @property
    def n_outputs(self) -> int:
        return self.basis.shape[0] + self.values.shape[1]

    def __call__(self, X: Matrix) -> Floats:
        X = dense(X)
        mapped = np.empty((len(X), self.n_outputs))
        mapped[:, : X.shape[1]] = X
        with np.errstate(all="ignore"):
            points = mapped[:, : X.shape[1]] @ self.basis - self.center
        mapped[:, X.shape[1] :] = anchor_ties(points, self.anchors) @ self.values
        return mapped


def place_anchors(points: Floats, seed: int) -> Floats:
    """Draw distinct rows, and move each to the mean of the rows nearest to it."""
    distinct = np.random.default_rng(seed).permutation(distinct_rows(points))
    drawn = points[distinct[: min(ANCHORS, max(len(distinct) // 2, 1))]]
    owners = _nearest(points, drawn, 1).ravel()
    members = sparse.csr_array((np.ones(len(owners)), (owners, np.arange(len(owners)))))
    sizes = members.sum(axis=1)
    return (members @ points)[sizes > 0] / sizes[sizes > 0, None]


def anchor_ties(points: Floats, anchors: Floats) -> Matrix:
    """Return weights that sum to 1 in each row.

    A weight is how much nearer its anchor is than the first one left out. So there is no bandwidth
    to choose, and no jump where one anchor takes another's place.
    """
    points = np.clip(np.nan_to_num(points), -_FARTHEST, _FARTHEST)
    nearest = _nearest(points, anchors, min(_TIES + 1, len(anchors)))
    distances = np.column_stack([squared_norms(anchors[column] - points) for column in nearest.T])
    weights = distances.max(axis=1, keepdims=True) - distances + 1e-9
    weights /= weights.sum(axis=1, keepdims=True)
    starts = np.arange(0, nearest.size + 1, nearest.shape[1])
    return sparse.csr_array((weights.ravel(), nearest.ravel(), starts), (len(points), len(anchors)))


def smooth_functions(ties: Matrix, count: int) -> Floats:
    """Return the anchors' values of the functions that change least between neighbours, smoothest first.

    They are the eigenvectors of the walk from a row to an anchor and back, less the constant one.
    """
    degrees = ties.sum(axis=0) + 1e-9
    roots = np.sqrt(degrees)
    walk = ((ties.T @ ties).toarray() - np.outer(degrees, degrees / degrees.sum())) / np.outer(roots, roots)
    _, vectors = linalg.eigh(walk, subset_by_index=[max(len(walk) - count, 0), len(walk) - 1])
    return vectors[:, ::-1] / roots[:, None]


def _nearest(points: Floats, anchors: Floats, count: int) -> Ints:
    # One float32 product gives the distances less a constant a row; a few argmins beat a partition.
    table = np.vstack([-2 * anchors.T, squared_norms(anchors)]).astype(np.float32)
    padded = np.ones((len(points), len(table)), np.float32)
    padded[:, :-1] = points
    nearest = np.empty((len(points), count), np.int32)
    for rows in slabs(len(points), len(anchors)):
        distances = padded[rows] @ table
        positions = np.arange(len(distances))
        for rank in range(count):
            nearest[rows, rank] = found = distances.argmin(axis=1)
            distances[positions, found] = np.inf
    return nearest
