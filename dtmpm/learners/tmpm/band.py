"""The two passes of TMPM at scale: `split` the rows into moments and a band, and `review` the rest."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Mask, project
from dtmpm.core.hashing import row_uniforms
from dtmpm.core.leverage import Leverage
from dtmpm.core.moments import Moments, moments_by_group
from dtmpm.core.mpm import Separation
from dtmpm.core.ranking import Cut, Window
from dtmpm.core.switching import has_partner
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
        return self.cut.admits(scores, row_numbers) ^ _among(row_numbers, self.flipped)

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
class Net:
    """Which rows a pass brings to the driver: a share `rate` of a window and `outliers`, up to `capacity`."""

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
    """The class moments under a rule, how many unlabelled rows it calls positive, and the band."""

    positive: Moments
    negative: Moments
    n_assigned: int
    band: Band
    overflowed: bool = False


def split(source: Source, rule: Rule, net: Net, label_weight: float) -> Split:
    positive = negative = Moments.empty(source.n_outputs)
    n_assigned = 0
    haul = _Haul(net.capacity)
    for part in source.scan(partial(_split_block, rule, net, label_weight), "Summing moments"):
        positive, negative = positive + part.positive, negative + part.negative
        n_assigned += part.n_assigned
        haul.add(part.band)
    return Split(positive, negative, n_assigned, haul.band(1 / net.rate), haul.overflowed)


def _split_block(rule: Rule, net: Net, label_weight: float, block: Block) -> Split:
    X, y, row_numbers = block.features(), block.labels(), block.row_numbers
    scores = project(X, rule.weights)
    require_finite(scores, row_numbers)
    unlabeled = y == UNLABELED
    assigned = rule.assigns(scores, row_numbers)
    groups = [unlabeled & assigned, unlabeled & ~assigned, y == 1, y == 0]
    positive, negative, given_positive, given_negative = moments_by_group(X, groups, block.stored_moments())
    caught = net.thinned(unlabeled & net.holds(X, scores, row_numbers), row_numbers)
    return Split(
        positive + given_positive * label_weight,
        negative + given_negative * label_weight,
        int(positive.count),
        Band(X[caught], row_numbers[caught], assigned[caught]),
    )


@dataclass(frozen=True)
class Claim:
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
    """How many outside rows break the claim, the ties' `Boundary.tied_lead`, and rows for the next band."""

    n_objections: int
    tied_lead: int
    recruits: Band


def review(source: Source, claim: Claim, net: Net, model: Model, sink: Sink | None) -> Review:
    """Check the rows outside the band and, hoping that they pass, hand every score to the sink."""
    n_objections = tied_lead = 0
    haul = _Haul(net.capacity)
    for part in source.scan(partial(_review_block, claim, net, model, sink), "Labelling"):
        n_objections += part.n_objections
        tied_lead += part.tied_lead
        haul.add(part.recruits)
    return Review(n_objections, tied_lead, haul.band())


def _review_block(claim: Claim, net: Net, model: Model, sink: Sink | None, block: Block) -> Review:
    X, row_numbers = block.features(), block.row_numbers
    old_scores, scores = project(X, np.column_stack([claim.rule.weights, model.weights])).T
    if sink is not None:
        sink(block, model, scores + model.intercept)
    assigned = claim.rule.assigns(old_scores, row_numbers)
    outside = (block.labels() == UNLABELED) & ~_among(row_numbers, claim.band_rows)
    strays = outside & claim.boundary.strays(scores, assigned)
    partners = _partners(claim, scores, assigned, outside)
    caught = net.thinned(strays | (outside & net.window.holds(scores, row_numbers)), row_numbers)
    caught = np.union1d(caught, partners[:_PARTNERS_PER_BLOCK]) if len(partners) else caught
    tied = assigned[outside & (scores == claim.boundary.upper)]
    recruits = Band(X[caught], row_numbers[caught], assigned[caught])
    return Review(int(strays.sum()) + len(partners), int(2 * tied.sum() - len(tied)), recruits)


def _partners(claim: Claim, scores: Floats, assigned: Mask, outside: Mask) -> Ints:
    found = np.zeros(len(scores), bool)
    for positive, stuck in ((True, claim.stuck_negative), (False, claim.stuck_positive)):
        if len(stuck):
            found |= (assigned == positive) & has_partner(scores, stuck, claim.separation, positive=positive)
    return np.flatnonzero(found & outside)


def fetch(source: Source, row_numbers: Ints) -> Floats:
    """Read the given rows, in one pass."""
    return np.concatenate(list(source.scan(partial(_fetch_block, row_numbers), "Reading the band")))


def _fetch_block(row_numbers: Ints, block: Block) -> Floats:
    return block.features(np.flatnonzero(_among(block.row_numbers, row_numbers)))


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


def _among(block_rows: Ints, sorted_rows: Ints) -> Mask:
    """Mark which of a block's consecutive row numbers are listed."""
    first, last = np.searchsorted(sorted_rows, [block_rows[0], block_rows[-1] + 1])
    marked = np.zeros(len(block_rows), bool)
    marked[sorted_rows[first:last] - block_rows[0]] = True
    return marked


class _Haul:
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
