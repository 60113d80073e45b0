"""Bring TMPM close to its end on samples, so that the exact rounds need only a narrow band."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, project
from dtmpm.core.ranking import Cut, cut_after, leading
from dtmpm.engine.sample import Sample
from dtmpm.engine.select import Scored, cut_at_rank
from dtmpm.engine.source import Block, Source
from dtmpm.engine.sums import Held
from dtmpm.learners.rounds import Band, Problem, Training, train_on_sample
from dtmpm.learners.tmpm.band import (
    ConvergenceCheck,
    Review,
    RowFilter,
    Rule,
    ShelvedBand,
    Sieve,
    Split,
    merged,
    split,
)
from dtmpm.learners.tmpm.boundary import Boundary
from dtmpm.learners.tmpm.quantiles import ROOMY, QuantileSample
from dtmpm.learners.tmpm.reserve import Reserve
from dtmpm.learners.tmpm.search import train_from_best_start

_FIRST_SAMPLE_SHARE = 4
_MAX_THINNED_PASSES = 4
_MAX_RESERVE_REVIEWS = 12
# On the workers' disks, over all of them. It does not grow with them, or the result would depend on them.
_RESERVE_BYTES = 2**32
# Times the root of a sample's size, how far the cut goes on from the sample's on adult and kddcup at worst.
# Comparing two samples foretold this no better.
_USUAL_DRIFT = 9.0
_SAFETY = 3.0


@dataclass
class Start:
    """An exact assignment of all rows: `rule` outside the band, and the band."""

    training: Training
    rule: Rule
    band: Band
    reach: float
    reviews: int = 0

    def settle(self) -> None:
        before = self.band.assigned.copy()
        self.training.settle(self.band)
        self.rule = self.rule.updated(self.band.row_numbers, before, self.band.assigned)

    def reviewed(
        self,
        quantiles: QuantileSample,
        reach: float,
        attempt: int,
        review: Callable[[ConvergenceCheck, RowFilter], Review],
    ) -> bool:
        """Say whether the rows that `review` visits agree with the settled band. If not, renew the band."""
        band, separation = self.band, self.training.separation
        scores, count = project(band.X, separation.weights), int(band.assigned.sum())
        boundary = Boundary.after(scores, count)
        stuck = boundary.strays(scores, band.assigned)
        stuck_scores = np.sort(scores[stuck & band.assigned]), np.sort(scores[stuck & ~band.assigned])
        check = ConvergenceCheck(self.rule, band.row_numbers, separation, boundary, *stuck_scores)
        cut = cut_after(scores, band.row_numbers, min(max(count, 1), len(scores)))
        row_filter = quantiles.recruiting_filter(check, cut, reach, _MAX_THINNED_PASSES + 1 + attempt)
        found = review(check, row_filter)
        if found.n_objections:
            self.band = merged(
                [band[stuck | row_filter.window.holds(scores, band.row_numbers)], found.recruits.band()]
            )
        return not found.n_objections


def find_start(source: Source, sample: Sample, problem: Problem, quantiles: QuantileSample) -> Start:
    """Converge on ever denser samples, until the rows that may yet move are few enough to keep.

    When the rows that might move are too many to send, a pass takes a thinned band of them. Its
    moments are exact and only the switches are sampled, so it comes far closer than a sample can.
    The rest of that band stays on the workers if they have room, and is used unless the cut leaves it.
    """
    n_sampled = len(quantiles.X)
    first, _ = train_from_best_start(sample.thinned(n_sampled // _FIRST_SAMPLE_SHARE), problem)
    training, band = train_on_sample(sample, problem, first.weights)
    count = problem.n_positive(n_sampled)
    usual = reach = _USUAL_DRIFT / math.sqrt(n_sampled)
    widest = quantiles.reach_within(_RESERVE_BYTES)
    for attempt in itertools.count():
        is_last = attempt == _MAX_THINNED_PASSES
        reach = min(reach, widest) if is_last else reach
        rows = _AllRows(source, problem, keeps=is_last or reach <= min(widest, usual))
        weights, density = training.weights, 1 / band.weight
        make_sieve = partial(
            quantiles.sieve, reach=reach, attempt=attempt, n_bands=1 if rows.keeps else ROOMY
        )
        state = _assign(rows, training, band, make_sieve, reach)
        training, band = state.training, state.band
        if band.weight == 1:
            break
        training.settle(band)
        drift = quantiles.drift(weights, training.weights, count)
        if rows.reserve is not None and (drift <= 2 * reach or is_last):
            return _narrowed(rows.reserve, state, sample.seed)
        # A cut that has run out of its band may have much further to go.
        reach = 2 * drift if drift > reach else _SAFETY * drift * math.sqrt(density * band.weight)
    return state


def _narrowed(reserve: Reserve, thinned: Start, seed: int) -> Start:
    """Settle the reserve exactly, on the rows nearest the cut of its settled, thinned copy."""
    training, band = thinned.training, thinned.band
    quantiles = QuantileSample(band.X, band.row_numbers, reserve.n_rows, seed)
    reach = quantiles.reach_of(1)
    make_sieve = partial(quantiles.sieve, reach=reach, attempt=0, n_bands=math.inf)
    state = _assign(reserve, training, band, make_sieve, thinned.reach)
    for attempt in range(_MAX_RESERVE_REVIEWS):
        state.settle()
        if state.training.out_of_rounds or state.reviewed(quantiles, reach, attempt, reserve.review):
            break
    return state


@dataclass
class _AllRows:
    """Splits by a pass. With `keeps`, the rows of a thinned band all stay on the workers, as `reserve`."""

    source: Source
    problem: Problem
    keeps: bool = False
    reserve: Reserve | None = None

    @property
    def n_positive(self) -> int:
        return self.problem.n_positive(self.source.n_unlabeled)

    def split(self, sieve: Sieve) -> tuple[Rule, Split]:
        label_weight = self.problem.label_weight(self.source.n_labeled, self.source.n_unlabeled)
        self.reserve, rule = None, Rule(sieve.weights, sieve.cut)
        held: Held[ShelvedBand] | None = Held() if self.keeps and sieve.rate < 1 else None
        parts = split(self.source, sieve, label_weight, held)
        if held is not None:
            n_rows = round(sum(len(piece.X) for piece in parts.catch.pieces) / sieve.rate)
            self.reserve = Reserve(held, n_rows, rule, parts, self.n_positive)
        return rule, parts

    def exact_cut(self, weights: Floats) -> Cut:
        return cut_at_rank(self.source, partial(score_unlabeled, weights), self.n_positive)


def _assign(
    rows: _AllRows | Reserve,
    training: Training,
    last_band: Band,
    make_sieve: Callable[[Floats, Cut], Sieve],
    reach: float,
) -> Start:
    """Call the highest-scoring rows positive: split at the last band's cut, and correct it in the new one."""
    weights = training.weights
    cut = cut_after(project(last_band.X, weights), last_band.row_numbers, int(last_band.assigned.sum()))
    while True:
        rule, parts = rows.split(sieve := make_sieve(weights, cut))
        # Only inside the window does the band hold every row, so only there can it place the cut.
        missing = rows.n_positive - parts.n_assigned
        is_inside = -parts.in_window[1] <= missing <= parts.in_window[0]
        if missing == 0 or (is_inside and not parts.catch.overflowed):
            break
        cut = rows.exact_cut(weights)
    band = parts.catch.band(1 / sieve.rate)
    scores = project(band.X, weights)
    inside = sieve.window.holds(scores, band.row_numbers)
    assigned = band.assigned.copy()
    assigned[inside] = leading(scores[inside], int(assigned[inside].sum()) + round(missing / band.weight))
    up, down = band.X[assigned & ~band.assigned], band.X[~assigned & band.assigned]
    positive = parts.positive.exchanged(up, down, band.weight)
    negative = parts.negative.exchanged(down, up, band.weight)
    rule = rule.updated(band.row_numbers, band.assigned, assigned)
    band.assigned[:] = assigned
    return Start(Training.begin(training.problem, positive, negative, weights), rule, band, reach)


def score_unlabeled(weights: Floats, block: Block) -> Scored:
    unlabeled = block.labels() == UNLABELED
    return Scored(project(block.features(), weights)[unlabeled], block.row_numbers[unlabeled])
