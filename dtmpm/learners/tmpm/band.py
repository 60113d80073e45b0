"""The two passes of TMPM at scale: `split` the rows into moments and a band, and `review` the rest."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Mask, frozen, kernel_rows, project
from dtmpm.core.hashing import row_uniforms
from dtmpm.core.leverage import Leverage
from dtmpm.core.moments import Moments, moments_by_group
from dtmpm.core.mpm import Separation
from dtmpm.core.ranking import Cut, Window
from dtmpm.core.switching import has_partner
from dtmpm.engine.shelf import Shelved
from dtmpm.engine.source import Block, Source, require_finite
from dtmpm.engine.sums import Held
from dtmpm.learners.base import Sink
from dtmpm.learners.model import Model
from dtmpm.learners.rounds import Band
from dtmpm.learners.tmpm.boundary import Boundary

_PARTNERS_PER_BLOCK = 8


@dataclass(frozen=True)
class Rule:
    """Every unlabelled row's class, in little space: a cut along a direction, and the exceptions."""

    weights: Floats
    cut: Cut
    flipped: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    def assigns(self, scores: Floats, row_numbers: Ints) -> Mask:
        return self.cut.admits(scores, row_numbers) ^ among(row_numbers, self.flipped)

    def updated(self, row_numbers: Ints, before: Mask, after: Mask) -> "Rule":
        return Rule(self.weights, self.cut, np.setxor1d(self.flipped, row_numbers[before != after], True))


@dataclass(frozen=True)
class Catch:
    """The blocks' rows on their way to the driver. A sum keeps only the first `capacity` of them."""

    pieces: tuple[Band, ...]
    capacity: int
    overflowed: bool = False

    def __add__(self, other: "Catch") -> "Catch":
        pieces, room = list(self.pieces), self.capacity - sum(len(piece.X) for piece in self.pieces)
        for piece in other.pieces:
            if room > 0 and len(piece.X):
                pieces.append(piece if len(piece.X) <= room else piece[np.arange(room)])
            room -= len(piece.X)
        return Catch(tuple(pieces), self.capacity, self.overflowed or other.overflowed or room < 0)

    def band(self, weight: float = 1.0) -> Band:
        X, row_numbers, assigned = zip(*((p.X, p.row_numbers, p.assigned) for p in self.pieces), strict=True)
        return Band(np.concatenate(X), np.concatenate(row_numbers), np.concatenate(assigned), weight)


@dataclass(frozen=True)
class RowFilter:
    """Which rows come to the driver: a share `rate` of a window, up to `capacity`."""

    window: Window
    rate: float
    capacity: int
    seed: int

    def thinned(self, wanted: Mask, row_numbers: Ints) -> Ints:
        rows = np.flatnonzero(wanted)
        return rows if self.rate == 1 else rows[row_uniforms(row_numbers[rows], self.seed) < self.rate]

    def catch(self, rows: Band) -> Catch:
        return Catch((rows,), self.capacity)


@dataclass(frozen=True)
class Sieve(RowFilter):
    """Cuts along `weights`, and also takes the rows whose `nearness` to the cut passes a `bar`.

    Unusual rows do so from far away.
    """

    weights: Floats
    cut: Cut
    leverage: Leverage
    bar: Cut

    def sift(self, X: Floats, row_numbers: Ints) -> tuple[Band, Mask, Mask]:
        """Return the rows as the cut assigns them, those in the window, and those that are wanted."""
        from dtmpm.core.sifting import sift_rows

        X, scores, marks = kernel_rows(X, len(self.weights)), np.empty(len(X)), np.empty((3, len(X)), bool)
        tests = self.cut, self.window, self.leverage.ready, self.bar
        sift_rows(X, frozen(row_numbers), frozen(self.weights), *tests, np.empty(X.shape[1]), scores, marks)
        require_finite(scores, row_numbers)
        return Band(X, row_numbers, marks[0]), marks[1], marks[2]


class Split(NamedTuple):
    """The class moments under a cut, how many unlabelled rows it calls positive, and the band.

    `in_window` counts the negative and the positive rows in the sieve's window, before any thinning.
    """

    positive: Moments
    negative: Moments
    n_assigned: int
    in_window: Ints
    catch: Catch


class ShelvedBand(NamedTuple):
    """A block's part of a band that stays on its worker."""

    X: Shelved
    row_numbers: Shelved
    assigned: Shelved

    def band(self) -> Band:
        return Band(self.X.read(), self.row_numbers.read(), self.assigned.read())


def split(source: Source, sieve: Sieve, label_weight: float, held: Held[ShelvedBand] | None = None) -> Split:
    """With `held`, all the rows that the sieve wants stay on the workers, whatever its rate."""
    job = None if source.in_memory else uuid.uuid4().hex
    return source.sum(
        partial(_split_block, sieve, label_weight, held is not None, job), "Summing moments", held
    )


def _split_block(sieve: Sieve, label_weight: float, keeps: bool, job: str | None, block: Block) -> Any:
    rows, in_window, wanted = sieve.sift(block.features(), block.row_numbers)
    y = block.labels()
    unlabeled = y == UNLABELED
    groups = [unlabeled & rows.assigned, unlabeled & ~rows.assigned, y == 1, y == 0]
    positive, negative, given_positive, given_negative = moments_by_group(
        rows.X, groups, block.stored_moments()
    )
    wanted &= unlabeled
    part = Split(
        positive + given_positive * label_weight,
        negative + given_negative * label_weight,
        int(positive.count),
        np.bincount(rows.assigned[unlabeled & in_window], minlength=2),
        sieve.catch(rows[sieve.thinned(wanted, rows.row_numbers)]),
    )
    if not keeps:
        return part
    kept = rows[np.flatnonzero(wanted)]
    return part, ShelvedBand(*(Shelved(values, job) for values in (kept.X, kept.row_numbers, kept.assigned)))


@dataclass(frozen=True)
class ConvergenceCheck:
    """What holds in the settled band, and must hold outside it for the fit to be finished.

    `stuck_positive` and `stuck_negative` are the sorted scores of the band's rows that are on the
    wrong side but have no partner in the band.
    """

    rule: Rule
    band_rows: Ints
    separation: Separation
    boundary: Boundary
    stuck_positive: Floats
    stuck_negative: Floats


class Review(NamedTuple):
    """How many outside rows break the check, the ties' `Boundary.tied_lead`, and rows for the next band."""

    n_objections: int
    tied_lead: int
    recruits: Catch


def review(
    source: Source, check: ConvergenceCheck, row_filter: RowFilter, model: Model, sink: Sink | None
) -> Review:
    """Check the rows outside the band and, hoping that they pass, hand every score to the sink."""
    return source.sum(partial(_review_block, check, row_filter, model, sink), "Labelling")


def _review_block(
    check: ConvergenceCheck, row_filter: RowFilter, model: Model, sink: Sink | None, block: Block
) -> Review:
    X, row_numbers = block.features(), block.row_numbers
    old_scores, scores = project(X, np.column_stack([check.rule.weights, model.weights])).T
    if sink is not None:
        sink(block, model, scores + model.intercept)
    rows = Band(X, row_numbers, check.rule.assigns(old_scores, row_numbers))
    return review_rows(check, row_filter, rows, scores, block.labels() == UNLABELED)


def review_rows(
    check: ConvergenceCheck, row_filter: RowFilter, rows: Band, scores: Floats, unlabeled: Mask | bool = True
) -> Review:
    row_numbers, assigned = rows.row_numbers, rows.assigned
    outside = unlabeled & ~among(row_numbers, check.band_rows)
    strays = outside & check.boundary.strays(scores, assigned)
    partners = _partners(check, scores, assigned, outside)
    caught = row_filter.thinned(
        strays | (outside & row_filter.window.holds(scores, row_numbers)), row_numbers
    )
    caught = np.union1d(caught, partners[:_PARTNERS_PER_BLOCK]) if len(partners) else caught
    tied = assigned[outside & (scores == check.boundary.upper)]
    return Review(
        int(strays.sum()) + len(partners), int(2 * tied.sum() - len(tied)), row_filter.catch(rows[caught])
    )


def _partners(check: ConvergenceCheck, scores: Floats, assigned: Mask, outside: Mask) -> Ints:
    found = np.zeros(len(scores), bool)
    for positive, stuck in ((True, check.stuck_negative), (False, check.stuck_positive)):
        if len(stuck):
            found |= (assigned == positive) & has_partner(scores, stuck, check.separation, positive=positive)
    return np.flatnonzero(found & outside)


def fetch(source: Source, row_numbers: Ints) -> Floats:
    """Read the given rows, in one pass."""
    return np.concatenate(list(source.scan(partial(_fetch_block, row_numbers), "Reading the band")))


def _fetch_block(row_numbers: Ints, block: Block) -> Floats:
    return block.features(np.flatnonzero(among(block.row_numbers, row_numbers)))


def merged(bands: Iterable[Band]) -> Band:
    X, row_numbers, assigned = zip(
        *((band.X, band.row_numbers, band.assigned) for band in bands), strict=True
    )
    order = np.argsort(np.concatenate(row_numbers), kind="stable")
    places = np.split(np.argsort(order), np.cumsum([len(part) for part in X])[:-1])
    rows = np.empty((len(order), X[0].shape[1]), X[0].dtype)
    for part, place in zip(X, places, strict=True):
        rows[place] = part
    return Band(rows, np.concatenate(row_numbers)[order], np.concatenate(assigned)[order])


def among(rows: Ints, listed: Ints) -> Mask:
    """Mark which of some row numbers are listed. Both are sorted.

    >>> among(np.array([2, 5, 9]), np.array([0, 3, 5, 9, 11])).tolist()
    [False, True, True]
    """
    marked = np.zeros(len(rows), bool)
    if len(rows):
        first, last = np.searchsorted(listed, [rows[0], rows[-1] + 1])
        places = np.searchsorted(rows, listed[first:last])
        marked[places[rows[places] == listed[first:last]]] = True
    return marked
