"""A band too wide to send, left on the workers. Visiting it costs a small part of a pass.

Few of its rows ever switch, but a sample cannot say which. A thinned copy can, and once that has
settled the driver needs only the rows nearest its cut.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats, Ints, project
from dtmpm.core.moments import Moments
from dtmpm.core.ranking import Cut
from dtmpm.engine.select import Scored, cut_at_rank
from dtmpm.engine.sums import Held
from dtmpm.learners.rounds import Band
from dtmpm.learners.tmpm.band import (
    Catch,
    ConvergenceCheck,
    Review,
    RowFilter,
    Rule,
    ShelvedBand,
    Sieve,
    Split,
    among,
    review_rows,
)


@dataclass(frozen=True)
class Reserve:
    """The `n_rows`, roughly, that the `first` split wanted, as its `rule` assigned them.

    `n_positive` of all unlabelled rows are to be positive.
    """

    pieces: Held[ShelvedBand]
    n_rows: int
    rule: Rule
    first: Split
    n_positive: int

    def split(self, sieve: Sieve) -> tuple[Rule, Split]:
        """Assign these rows anew, leave all others as they are, and bring some to the driver."""
        promoted, demoted, flipped, in_window, near = self.pieces.sum(partial(_reassign, sieve))
        return Rule(self.rule.weights, self.rule.cut, np.concatenate(flipped)), Split(
            self.first.positive + promoted - demoted,
            self.first.negative + demoted - promoted,
            self.first.n_assigned + round(promoted.count - demoted.count),
            in_window,
            near,
        )

    def exact_cut(self, weights: Floats) -> Cut:
        count = self.pieces.sum(_count).n_assigned + self.n_positive - self.first.n_assigned
        return cut_at_rank(self, partial(_score, weights), count)

    def sum(self, step: Callable[[ShelvedBand], Any], title: str | None) -> Any:
        return self.pieces.sum(step)

    def review(self, check: ConvergenceCheck, row_filter: RowFilter) -> Review:
        return self.pieces.sum(partial(_review, check, row_filter))


class _Change(NamedTuple):
    promoted: Moments
    demoted: Moments
    flipped: list[Ints]
    in_window: Ints
    near: Catch


class _Count(NamedTuple):
    n_assigned: int


def _reassign(sieve: Sieve, piece: ShelvedBand) -> _Change:
    before = piece.band()
    now, in_window, wanted = sieve.sift(before.X, before.row_numbers)
    moved = now[now.assigned != before.assigned]
    X = moved.X.astype(np.float64)
    promoted, demoted = (Moments.of(X, np.flatnonzero(moved.assigned == side)) for side in (True, False))
    sides = np.bincount(now.assigned[in_window], minlength=2)
    near = now[sieve.thinned(wanted, now.row_numbers)]
    return _Change(promoted, demoted, [moved.row_numbers], sides, sieve.catch(near))


def _count(piece: ShelvedBand) -> _Count:
    return _Count(int(piece.assigned.read().sum()))


def _score(weights: Floats, piece: ShelvedBand) -> Scored:
    return Scored(project(piece.X.read(), weights), piece.row_numbers.read())


def _review(check: ConvergenceCheck, row_filter: RowFilter, piece: ShelvedBand) -> Review:
    rows = piece.band()
    now = Band(rows.X, rows.row_numbers, rows.assigned ^ among(rows.row_numbers, check.rule.flipped))
    return review_rows(check, row_filter, now, project(rows.X, check.separation.weights))
