"""TMPM with no labels at all: the ways in which the rows fall into two clusters."""

import numpy as np

from dtmpm.core.arrays import Floats, Mask
from dtmpm.core.moments import Moments
from dtmpm.learners.tmpm.rounds import Band, Problem, Training

_N_SPLITS = 2  # A third gains 0.01 points with 20 labels.
_ROUNDS = 30


def tmpm_splits(points: Floats) -> Floats:
    """Return a column of weights for each leading axis, found from the two clusters along it."""
    return np.column_stack([_tmpm_split(points, axis) for axis in range(min(_N_SPLITS, points.shape[1]))])


def _tmpm_split(points: Floats, axis: int) -> Floats:
    """The clusters' means score 2 apart."""
    sides = _two_means(points, points[:, axis] > 0)
    if sides.all() or not sides.any():
        return np.zeros(points.shape[1])
    problem = Problem(float(sides.mean()), reg=1.0, reg_kind="isotropic", max_rounds=_ROUNDS)
    training = Training.begin(problem, Moments.of(points[sides]), Moments.of(points[~sides]), points[0] * 0)
    training.settle(Band(points, np.arange(len(points)), sides))
    return 2 * training.weights


def _two_means(points: Floats, sides: Mask) -> Mask:
    """TMPM keeps the sizes of its classes, so let k-means find them."""
    total = points.sum(axis=0)
    for _ in range(_ROUNDS):
        if sides.all() or not sides.any():
            break
        within = sides @ points
        high, low = within / sides.sum(), (total - within) / (~sides).sum()
        previous, sides = sides, points @ (high - low) > (high + low) @ (high - low) / 2
        if (sides == previous).all():
            break
    return sides
