"""Which points lie far from every labelled one, and which few of them to ask about.

A point's novelty is its distance to the nearest labelled point. Questions are chosen one at a time, each the
one whose answer would remove the most novelty, so a large and distant cluster comes first and gets one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Mask, slabs
from dtmpm.core.hashing import row_uniforms
from dtmpm.core.ranking import best, leading
from dtmpm.features.geometry import squared_distances, squared_norms

MAX_LANDMARKS = 1_024

_SAMPLE_ROWS = 3_000
_FAR_ROWS = 2_000
_FOCUS = 4  # The power of the distance by which rows are sampled and clusters ranked.
_CANDIDATES = 1_000
_SAMPLE_SEED = 0x6E6F76  # Apart from the seeds of pools and audits.
_USUAL_SHARE = 0.75
_BOUND_SHARE = 0.99
_LEAST_DISTANCE = 0.05
_UNCHARTED = 4.0  # The distance to a label when there is none.
_NEARER = 0.8
_LEAST_GAIN = 7.0  # A question removes as much novelty as this many rows at the bound have.
_ROUNDING = 1e-5  # Of a squared distance in float32, over the squared norm.


def sample_rate(n_rows: int) -> float:
    return min(_SAMPLE_ROWS / max(n_rows, 1), 1.0)


def nearest_distances(points: Floats, others: Floats) -> Floats:
    if len(others) == 0:
        return np.full(len(points), np.inf, np.float32)
    # With the norms as one more coordinate, a single product gives all but the points' own norms.
    right = np.vstack([-2 * others.T, squared_norms(others)])
    left = np.column_stack([points, np.ones(len(points), np.float32)])
    nearest = squared_norms(points)
    for rows in slabs(len(points), len(others)):
        nearest[rows] += (left[rows] @ right).min(axis=1)
    return np.sqrt(np.maximum(nearest, 0))


class Landmarks(NamedTuple):
    """Labelled rows and their points. Others were left out for lying within `radius` of one."""

    rows: Ints
    points: Floats
    radius: float = 0.0

    def joined(self, other: "Landmarks") -> "Landmarks":
        rows = np.concatenate([self.rows, other.rows])
        order = np.argsort(rows)
        points = np.concatenate([self.points, other.points])[order]
        return Landmarks(rows[order], points, max(self.radius, other.radius)).thinned()

    def gaps(self, rows: Ints, points: Floats) -> Floats:
        """Return the distances from some rows to the nearest other landmark, or one zero if there is none."""
        squares = squared_distances(points, self.points)
        squares[rows[:, None] == self.rows] = np.inf
        nearest = squares.min(axis=1, initial=np.inf)
        return np.sqrt(nearest[np.isfinite(nearest)]) if np.isfinite(nearest).any() else np.zeros(1)

    def thinned(self) -> "Landmarks":
        """Keep the farthest from each other, so that a lone label of a rare kind is the last to go."""
        if len(self.rows) <= MAX_LANDMARKS:
            return self
        kept, radius = _farthest_first(self.points, np.full(len(self.rows), np.inf), MAX_LANDMARKS)
        kept = np.sort(kept)
        return Landmarks(self.rows[kept], self.points[kept], max(self.radius, radius))


def _farthest_first(points: Floats, distances: Floats, count: int) -> tuple[Ints, float]:
    """Return up to `count` positions, no two at one place, and the largest distance that they leave."""
    squares, norms, chosen = np.square(distances), squared_norms(points), list[int]()
    squares[squares <= _ROUNDING * norms] = 0
    while len(chosen) < count and squares.max(initial=0) > 0:
        chosen.append(at := int(squares.argmax()))
        new = norms + norms[at] - 2 * (points @ points[at])
        np.minimum(squares, np.where(new > _ROUNDING * norms[at], new, 0), out=squares)
        squares[at] = 0
    return np.array(chosen, np.intp), float(np.sqrt(squares.max(initial=0)))


@dataclass(frozen=True)
class Sighting:
    """Some of the rows seen, in row order: a uniform sample at `rate`, and one that favours the novel.

    The second is a priority sample, so that a large and distant cluster does not crowd out a small one.
    """

    rows: Ints
    points: Floats
    distances: Floats
    rate: float

    def merged(self, other: "Sighting") -> "Sighting":
        rows = np.concatenate([self.rows, other.rows])
        order = np.argsort(rows)
        points = np.concatenate([self.points, other.points])[order]
        distances = np.concatenate([self.distances, other.distances])[order]
        return Sighting(rows[order], points, distances, min(self.rate, other.rate)).bounded()

    def bounded(self) -> "Sighting":
        kept = leading(self._priorities, _FAR_ROWS) | (row_uniforms(self.rows, _SAMPLE_SEED) < self.rate)
        return Sighting(self.rows[kept], self.points[kept], self.distances[kept], self.rate)

    @property
    def weights(self) -> Floats:
        """How many rows each stands for."""
        if len(self.rows) < _FAR_ROWS:
            return np.ones(len(self.rows))
        return 1 / np.clip(self._importance / np.sort(self._priorities)[-_FAR_ROWS], self.rate, 1)

    @property
    def _importance(self) -> Floats:
        return self.distances.astype(np.float64) ** _FOCUS + 1e-30

    @property
    def _priorities(self) -> Floats:
        return self._importance / (row_uniforms(self.rows, _SAMPLE_SEED) + 1e-30)


class Questions(NamedTuple):
    """Rows to ask about, the most useful first, and about how many rows each stands for.

    `centers` are their points, after those of the questions that still wait for an answer.
    """

    rows: Ints
    sizes: Ints
    centers: Floats


@dataclass(frozen=True)
class Coverage:
    """The labelled points. No point within `usual` of one is novel, and every point beyond `bound` is."""

    points: Floats
    usual: float
    bound: float

    @classmethod
    def of(cls, labeled: Landmarks, rows: Ints, points: Floats) -> "Coverage":
        """Take the scale from a sample of ordinary rows."""
        ordinary = labeled.gaps(rows, points)
        # A large cluster that has no label would make its own distance the usual one.
        usual = min(np.quantile(each, _USUAL_SHARE) for each in (ordinary, labeled.gaps(*labeled[:2])))
        usual = max(float(usual), labeled.radius, _LEAST_DISTANCE)
        return cls(labeled.points, usual, max(float(np.quantile(ordinary, _BOUND_SHARE)), usual))

    def distances(self, points: Floats) -> Floats:
        if len(self.points) == 0:
            return np.full(len(points), _UNCHARTED, np.float32)
        return nearest_distances(points, self.points)

    def sighting(self, rows: Ints, points: Floats, rate: float) -> Sighting:
        return Sighting(rows, points, self.distances(points), rate).bounded()

    def questions(self, seen: Sighting, count: int, waiting: Floats, fills: bool = False) -> Questions:
        """Ask about no cluster that has a `waiting` point.

        With `fills`, the least covered rows take every other place, and those that no cluster wants. In a
        large table the gaps between labels hold more rows than a rare class does, and would take them all.
        """
        left = np.minimum(seen.distances, nearest_distances(seen.points, waiting))
        far, most = np.flatnonzero(left > self.usual), -(-count // 2) if fills else count
        chosen = far[self._most_useful(seen.rows[far], seen.points[far], left[far], seen.weights[far], most)]
        if fills:
            left = np.minimum(left, nearest_distances(seen.points, seen.points[chosen]))
            left[chosen] = 0
            lone = _farthest_first(seen.points, left, count - len(chosen))[0]
            turns = np.concatenate([np.arange(len(chosen)), np.arange(len(lone))])
            chosen = np.concatenate([chosen, lone])[np.argsort(turns, kind="stable")]
        centers = np.concatenate([waiting, seen.points[chosen]])
        return Questions(seen.rows[chosen], self._sizes(seen, centers)[len(waiting) :], centers)

    def _most_useful(self, rows: Ints, points: Floats, left: Floats, weights: Floats, count: int) -> Ints:
        """Solve facility location greedily, on the distance that is `left` beyond the usual.

        A question serves only the points that it would hold. It must remove enough distance, and of those
        that do, the best removes the most of its power `_FOCUS`.
        """
        left, powers = left.astype(np.float64) - self.usual, (1, _FOCUS)
        candidates = best(left * weights / (1 - row_uniforms(rows, _SAMPLE_SEED + 1)), rows, _CANDIDATES)
        after = np.maximum(np.sqrt(squared_distances(points[candidates], points)) / _NEARER - self.usual, 0)

        def gains_from(at: Ints) -> Floats:
            # The rows that a candidate was sampled for need not lie near it.
            counts = np.where(candidates[:, None] == at, 1, weights[at])
            removed = (np.maximum(left[at] ** p - after[:, at].astype(np.float64) ** p, 0) for p in powers)
            return np.array([np.vecdot(each, counts) for each in removed])

        least, chosen = _LEAST_GAIN * max(self.bound - self.usual, _LEAST_DISTANCE), list[int]()
        gains = gains_from(np.arange(len(rows)))
        while len(chosen) < count and (gains[0] >= least).any():
            chosen.append(winner := int(np.where(gains[0] >= least, gains[1], -np.inf).argmax()))
            served = np.flatnonzero(after[winner] < left)
            gains -= gains_from(served)
            left[served] = after[winner, served]
            gains += gains_from(served)
        return candidates[chosen]

    def _sizes(self, seen: Sighting, centers: Floats) -> Ints:
        if len(centers) == 0:
            return np.zeros(0, np.int64)
        squares = squared_distances(seen.points, centers)
        near = np.sqrt(squares.min(axis=1))
        members = self._is_held(seen.distances, near) & (near < seen.distances)
        sizes = np.bincount(squares.argmin(axis=1)[members], seen.weights[members], len(centers))
        return np.maximum(sizes.round(), 1).astype(np.int64)

    def is_held(self, questions: Questions, points: Floats) -> Mask:
        """Mark the points beyond the bound, and unusual ones much nearer to a question than to a label."""
        return self._is_held(self.distances(points), nearest_distances(points, questions.centers))

    def _is_held(self, to_label: Floats, to_question: Floats) -> Mask:
        return (to_label > self.bound) | ((to_label > self.usual) & (to_question < _NEARER * to_label))
