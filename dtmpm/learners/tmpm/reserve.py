"""A band too wide to send, left on the workers. Visiting it costs a small part of a pass.

Few of its rows ever switch, but a sample cannot say which. A thinned copy can, and once that has
settled the driver needs only the rows nearest its cut.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dtmpm.core.arrays import Floats, Ints, project
from dtmpm.core.moments import Moments
from dtmpm.core.ranking import Cut, cut_after
from dtmpm.engine.held import Held
from dtmpm.learners.tmpm.band import (
    ConvergenceCheck,
    Review,
    RowFilter,
    Rule,
    Split,
    among,
    merged,
    review_rows,
)
from dtmpm.learners.tmpm.rounds import Band


@dataclass(frozen=True)
class Reserve:
    """The rows that the filter of the `first` split held, under its rule.

    `n_positive` of all unlabelled rows are to be positive.
    """

    pieces: Held[Band]
    first: Split
    n_positive: int

    def split(self, weights: Floats, cut: Cut, row_filter: RowFilter) -> Split:
        """Assign these rows anew, leave all others as they are, and bring some to the driver."""
        positive, negative, n_assigned = self.first.positive, self.first.negative, self.first.n_assigned
        changes = self.pieces.visit(partial(_reassign, weights, cut, row_filter))
        for change in changes:
            positive = positive + change.promoted - change.demoted
            negative = negative + change.demoted - change.promoted
            n_assigned += round(change.promoted.count - change.demoted.count)
        flipped = np.concatenate([change.flipped for change in changes])
        rule = Rule(self.first.rule.weights, self.first.rule.cut, flipped)
        band = merged(piece for change in changes for piece in change.near)
        in_window = np.sum([change.in_window for change in changes], axis=0)
        return Split(rule, positive, negative, n_assigned, in_window, band)

    def exact_cut(self, weights: Floats) -> Cut:
        found = [piece for group in self.pieces.visit(partial(_score, weights)) for piece in group]
        scores, row_numbers, assigned = map(np.concatenate, zip(*found, strict=True))
        return cut_after(scores, row_numbers, int(assigned.sum()) + self.n_positive - self.first.n_assigned)

    def review(self, check: ConvergenceCheck, row_filter: RowFilter) -> Review:
        found = [part for group in self.pieces.visit(partial(_review, check, row_filter)) for part in group]
        return Review.of_parts(found, row_filter.capacity)


@dataclass(frozen=True)
class _Change:
    promoted: Moments
    demoted: Moments
    flipped: Ints
    in_window: Ints
    near: list[Band]


def _reassign(weights: Floats, cut: Cut, row_filter: RowFilter, pieces: list[Band]) -> _Change:
    moved, near, in_window = [], [], np.zeros(2, np.int64)
    for piece in pieces:
        scores = project(piece.X, weights)
        now = Band(piece.X, piece.row_numbers, cut.admits(scores, piece.row_numbers))
        moved.append(now[now.assigned != piece.assigned])
        near.append(now[row_filter.holds(piece.X, scores, piece.row_numbers)])
        in_window += np.bincount(now.assigned[row_filter.window.holds(scores, now.row_numbers)], minlength=2)
    flipped = merged(moved)
    X = flipped.X.astype(np.float64)
    promoted, demoted = (Moments.of(X, np.flatnonzero(flipped.assigned == side)) for side in (True, False))
    return _Change(promoted, demoted, flipped.row_numbers, in_window, near)


def _score(weights: Floats, pieces: list[Band]) -> list[tuple[Floats, Ints, Ints]]:
    return [(project(piece.X, weights), piece.row_numbers, piece.assigned) for piece in pieces]


def _review(check: ConvergenceCheck, row_filter: RowFilter, pieces: list[Band]) -> list[Review]:
    found = []
    for piece in pieces:
        now = Band(piece.X, piece.row_numbers, piece.assigned ^ among(piece.row_numbers, check.rule.flipped))
        found.append(review_rows(check, row_filter, now, project(piece.X, check.separation.weights)))
    return found
