"""The two passes of TMPM at scale: `split` the rows into moments and a band, and `review` the rest."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Mask, project
from dtmpm.core.hashing import row_uniforms
from dtmpm.core.leverage import Leverage
from dtmpm.core.moments import Moments, moments_by_group
from dtmpm.core.mpm import Separation
from dtmpm.core.ranking import Cut, Window
from dtmpm.core.switching import has_partner
from dtmpm.engine.held import Held
from dtmpm.engine.source import Block, Source, require_finite
from dtmpm.learners.base import Sink
from dtmpm.learners.model import Model
from dtmpm.learners.tmpm.boundary import Boundary
from dtmpm.learners.tmpm.rounds import Band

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


def nearness(scores: Floats, leverages: Floats, cut: Cut) -> Floats:
    """Rank rows by how small a change in the weights would carry them across the cut."""
    with np.errstate(invalid="ignore"):  # A cut beyond all rows is infinitely far, even from an outlier.
        return np.fmax(-np.abs(scores - cut.score) / leverages, -np.inf)


@dataclass(frozen=True)
class Outliers:
    """The rows whose `nearness` to `cut` passes a `bar`. Unusual ones do so from far away."""

    leverage: Leverage
    cut: Cut
    bar: Cut

    def holds(self, X: Floats, scores: Floats, row_numbers: Ints) -> Mask:
        return self.bar.admits(nearness(scores, self.leverage(X), self.cut), row_numbers)


@dataclass(frozen=True)
class RowFilter:
    """Which rows come to the driver: a share `rate` of a window and `outliers`, up to `capacity`."""

    window: Window
    rate: float
    capacity: int
    seed: int
    outliers: Outliers | None = None

    def holds(self, X: Floats, scores: Floats, row_numbers: Ints) -> Mask:
        inside = self.window.holds(scores, row_numbers)
        return inside if self.outliers is None else inside | self.outliers.holds(X, scores, row_numbers)

    def thinned(self, wanted: Mask, row_numbers: Ints) -> Ints:
        rows = np.flatnonzero(wanted)
        return rows if self.rate == 1 else rows[row_uniforms(row_numbers[rows], self.seed) < self.rate]


@dataclass
class Split:
    """The class moments under a rule, how many unlabelled rows it calls positive, and the band.

    `in_window` counts the negative and the positive rows in the filter's window, before any thinning.
    """

    rule: Rule
    positive: Moments
    negative: Moments
    n_assigned: int
    in_window: Ints
    band: Band
    overflowed: bool = False


def split(
    source: Source, rule: Rule, row_filter: RowFilter, label_weight: float, held: Held[Band] | None = None
) -> Split:
    """With `held`, all the rows that the filter holds stay on the workers, whatever its rate."""
    positive = negative = Moments.empty(source.n_outputs)
    n_assigned, in_window = 0, np.zeros(2, np.int64)
    gatherer = _Gatherer(min(row_filter.capacity, source.n_unlabeled))
    step = partial(_split_block, rule, row_filter, label_weight, held is not None)
    for part in source.scan(step, "Summing moments", held=held):
        positive, negative = positive + part.positive, negative + part.negative
        n_assigned += part.n_assigned
        in_window += part.in_window
        gatherer.add(part.band)
    band = gatherer.band(1 / row_filter.rate)
    return Split(rule, positive, negative, n_assigned, in_window, band, gatherer.overflowed)


def _split_block(rule: Rule, row_filter: RowFilter, label_weight: float, keeps: bool, block: Block) -> Any:
    X, y, row_numbers = block.features(), block.labels(), block.row_numbers
    scores = project(X, rule.weights)
    require_finite(scores, row_numbers)
    unlabeled = y == UNLABELED
    rows = Band(X, row_numbers, rule.assigns(scores, row_numbers))
    groups = [unlabeled & rows.assigned, unlabeled & ~rows.assigned, y == 1, y == 0]
    positive, negative, given_positive, given_negative = moments_by_group(X, groups, block.stored_moments())
    wanted = unlabeled & row_filter.holds(X, scores, row_numbers)
    part = Split(
        rule,
        positive + given_positive * label_weight,
        negative + given_negative * label_weight,
        int(positive.count),
        np.bincount(rows.assigned[unlabeled & row_filter.window.holds(scores, row_numbers)], minlength=2),
        rows[row_filter.thinned(wanted, row_numbers)],
    )
    return (part, rows[np.flatnonzero(wanted)]) if keeps else part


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


@dataclass
class Review:
    """How many outside rows break the check, the ties' `Boundary.tied_lead`, and rows for the next band."""

    n_objections: int
    tied_lead: int
    recruits: Band

    @classmethod
    def of_parts(cls, parts: Iterable["Review"], capacity: int) -> "Review":
        n_objections = tied_lead = 0
        gatherer = _Gatherer(capacity)
        for part in parts:
            n_objections += part.n_objections
            tied_lead += part.tied_lead
            gatherer.add(part.recruits)
        return cls(n_objections, tied_lead, gatherer.band())


def review(
    source: Source, check: ConvergenceCheck, row_filter: RowFilter, model: Model, sink: Sink | None
) -> Review:
    """Check the rows outside the band and, hoping that they pass, hand every score to the sink."""
    parts = source.scan(partial(_review_block, check, row_filter, model, sink), "Labelling")
    return Review.of_parts(parts, min(row_filter.capacity, source.n_unlabeled))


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
    return Review(int(strays.sum()) + len(partners), int(2 * tied.sum() - len(tied)), rows[caught])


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


class _Gatherer:
    """Gathers the blocks' rows into one buffer, so that they are never held twice."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._size = capacity, 0
        self._columns: list[Floats] = []
        self.overflowed = False

    def add(self, part: Band) -> None:
        columns = (part.X, part.row_numbers, part.assigned)
        if not self._columns:
            self._columns = [np.empty((self._capacity, *c.shape[1:]), c.dtype) for c in columns]
        if not np.can_cast(part.X.dtype, self._columns[0].dtype):
            self._columns[0] = self._columns[0].astype(part.X.dtype)
        count = min(len(part.X), self._capacity - self._size)
        for buffer, column in zip(self._columns, columns, strict=True):
            buffer[self._size : self._size + count] = column[:count]
        self._size += count
        self.overflowed |= count < len(part.X)

    def band(self, weight: float = 1.0) -> Band:
        X, row_numbers, assigned = (buffer[: self._size] for buffer in self._columns)
        return Band(X, row_numbers, assigned, weight)
