"""Judge from a sample which rows lie within some share of all rows from a cut."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Mask, project
from dtmpm.core.leverage import Leverage, nearness
from dtmpm.core.ranking import Cut, cut_after, leading, window_around
from dtmpm.learners.tmpm.band import ConvergenceCheck, RowFilter, Rule, Sieve

BAND_BYTES = 3 * 2**22  # Twice this made fits of a million rows a fifth slower, and saved no pass.
ROOMY = 4  # Bands that the driver takes where a narrower one would cost a pass.
_LEAST_SAMPLE_REACH = 16


@dataclass(frozen=True)
class QuantileSample:
    """A uniform sample of `n_rows` unlabelled rows. A `reach` is a share of them, on each side of a cut."""

    X: Floats
    row_numbers: Ints
    n_rows: int
    seed: int

    @property
    def band_rows(self) -> int:
        return max(BAND_BYTES // (self.X.shape[1] * self.X.itemsize + 64), 1)

    def reach_within(self, n_bytes: int) -> float:
        """Return the reach whose rows take about this much room. A sieve's outliers add to its window."""
        return self.reach_of(n_bytes / BAND_BYTES) / 1.5

    def reach_of(self, n_bands: float) -> float:
        """Return the reach that holds this many bands of rows."""
        return n_bands * self.band_rows / self.n_rows / 2

    @cached_property
    def leverage(self) -> Leverage:
        return Leverage.of(self.X)

    @cached_property
    def leverages(self) -> Floats:
        return self.leverage(self.X)

    def sieve(self, weights: Floats, cut: Cut, reach: float, attempt: int, n_bands: float) -> Sieve:
        """Return a sieve for the rows within `reach` of a cut, thinned if they far exceed `n_bands`."""
        scores, places = project(self.X, weights), self._places(reach)
        near = self._nearness(scores, cut)
        bar = cut_after(near, self.row_numbers, places)
        by_score = self._window_filter(scores, cut, places, attempt)
        share = np.mean(by_score.window.holds(scores, self.row_numbers) | bar.admits(near, self.row_numbers))
        excess = float(share) * self.n_rows / (n_bands * self.band_rows)
        rate = 1 / excess if excess > 2 else 1.0
        return Sieve(
            by_score.window, rate, by_score.capacity, by_score.seed, weights, cut, self.leverage, bar
        )

    def recruiting_filter(self, check: ConvergenceCheck, cut: Cut, reach: float, attempt: int) -> RowFilter:
        """Return a filter for the next band: narrower than the last, thinned if the strays are many."""
        scores = project(self.X, check.separation.weights)
        by_score = self._window_filter(scores, cut, self._places(reach / 2), attempt)
        n_strays = float(check.boundary.strays(scores, self._assigned(check.rule)).mean()) * self.n_rows
        room = ROOMY * self.band_rows
        return replace(by_score, rate=room / max(2 * n_strays, room))

    def tied_lead(self, check: ConvergenceCheck) -> int:
        """Guess the `Boundary.tied_lead` of the rows outside the band."""
        if check.boundary.upper > check.boundary.lower:
            return 0
        tied = project(self.X, check.separation.weights) == check.boundary.upper
        assigned = self._assigned(check.rule)[tied & ~np.isin(self.row_numbers, check.band_rows)]
        return round((2 * int(assigned.sum()) - len(assigned)) * self.n_rows / len(self.X))

    def drift(self, before: Floats, after: Floats, count: int) -> float:
        """Return the reach at which a filter would hold every row that crosses between two directions."""
        scores, later = project(self.X, np.column_stack([before, after])).T
        crossed = np.flatnonzero(leading(scores, count) != leading(later, count))
        if len(crossed) == 0:
            return 0.0
        near = self._nearness(scores, cut_after(scores, self.row_numbers, count))
        places = np.minimum(np.abs(_ranks(scores, crossed) - count), _ranks(near, crossed))
        return float(places.max()) / len(scores)

    def _nearness(self, scores: Floats, cut: Cut) -> Floats:
        with np.errstate(invalid="ignore"):
            return nearness(scores, self.leverages, cut.score)

    def _assigned(self, rule: Rule) -> Mask:
        flipped = np.isin(self.row_numbers, rule.flipped)
        return rule.cut.admits(project(self.X, rule.weights), self.row_numbers) ^ flipped

    def _places(self, reach: float) -> int:
        return max(math.ceil(reach * len(self.X)), _LEAST_SAMPLE_REACH)

    def _window_filter(self, scores: Floats, cut: Cut, places: int, attempt: int) -> RowFilter:
        count = int(cut.admits(scores, self.row_numbers).sum())
        window = window_around(scores, self.row_numbers, count, places)
        return RowFilter(window, 1.0, 3 * ROOMY * self.band_rows, self.seed + 1 + attempt)


def _ranks(scores: Floats, rows: Ints) -> Ints:
    """Return the places of some rows in the order of all, sorting only what lies between them.

    >>> _ranks(np.array([1.0, 9.0, 5.0, 5.0, 0.0]), np.array([0, 3])).tolist()
    [3, 2]
    """
    low, high = scores[rows].min(), scores[rows].max()
    between = np.flatnonzero((low <= scores) & (scores <= high))
    ranks = np.empty(len(scores), np.int64)
    ranks[between[np.argsort(-scores[between], kind="stable")]] = np.arange(len(between))
    return ranks[rows] + np.count_nonzero(scores > high)
