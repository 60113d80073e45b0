"""Bring TMPM close to its end on samples, so that the exact rounds need only a narrow band."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, project
from dtmpm.core.ranking import Cut, cut_after, leading
from dtmpm.engine.held import Held
from dtmpm.engine.sample import Sample
from dtmpm.engine.select import Scored, cut_at_rank
from dtmpm.engine.source import Block, Source
from dtmpm.learners.tmpm.band import ConvergenceCheck, Review, RowFilter, Rule, Split, merged, split
from dtmpm.learners.tmpm.boundary import Boundary
from dtmpm.learners.tmpm.quantiles import ROOMY, QuantileSample
from dtmpm.learners.tmpm.reserve import Reserve
from dtmpm.learners.tmpm.rounds import Band, Problem, Training, train_on_sample
from dtmpm.learners.tmpm.search import train_from_best_start

_FIRST_SAMPLE_SHARE = 4
_MAX_THINNED_PASSES = 4
_MAX_RESERVE_REVIEWS = 12
_RESERVE_BANDS = 16  # Over all workers. It does not grow with them, or the result would depend on them.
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
                [band[stuck | row_filter.window.holds(scores, band.row_numbers)], found.recruits]
            )
        return not found.n_objections


def find_start(source: Source, sample: Sample, problem: Problem, quantiles: QuantileSample) -> Start:
    """Converge on ever denser samples, each telling how far the next can move the cut.

    When the rows that might move are too many to keep, a pass takes a thinned band of them. Its
    moments are exact and only the switches are sampled, so it comes far closer than a sample can.
    """
    n_sampled = len(quantiles.X)
    first, _ = train_from_best_start(sample.thinned(n_sampled // _FIRST_SAMPLE_SHARE), problem)
    training, band = train_on_sample(sample, problem, first.weights)
    count = problem.n_positive(n_sampled)
    quantile_error = math.sqrt(problem.class_ratio * (1 - problem.class_ratio) / n_sampled)
    reach = _SAFETY * quantiles.drift(first.weights, training.weights, count) / math.sqrt(_FIRST_SAMPLE_SHARE)
    reach += 5 * quantile_error
    widest, attempt = quantiles.reach_of(_RESERVE_BANDS), 0
    while reach > 2 * widest and attempt < _MAX_THINNED_PASSES:
        weights, density = training.weights, 1 / band.weight
        make_filter = partial(quantiles.row_filter, reach=reach, attempt=attempt, n_bands=ROOMY)
        state = _assign(_AllRows(source, problem), training, band, make_filter, reach)
        training, band = state.training, state.band
        training.settle(band)
        drift = quantiles.drift(weights, training.weights, count)
        reach = max(_SAFETY * drift * math.sqrt(density * band.weight), drift if drift > reach else 0)
        attempt += 1
    rows, reach = _AllRows(source, problem, keeps=True), min(reach, widest)
    make_filter = partial(quantiles.row_filter, reach=reach, attempt=attempt, n_bands=1)
    state = _assign(rows, training, band, make_filter, reach)
    return state if rows.reserve is None else _narrowed(rows.reserve, state, sample.seed)


def _narrowed(reserve: Reserve, thinned: Start, seed: int) -> Start:
    """Settle the reserve: first its thinned copy, then exactly, on the rows nearest the cut."""
    training, band = thinned.training, thinned.band
    training.settle(band)
    quantiles = QuantileSample(band.X, band.row_numbers, round(len(band.X) * band.weight), seed)
    reach = quantiles.reach_of(1)
    make_filter = partial(quantiles.row_filter, reach=reach, attempt=0, n_bands=math.inf)
    state = _assign(reserve, training, band, make_filter, thinned.reach)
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

    def split(self, weights: Floats, cut: Cut, row_filter: RowFilter) -> Split:
        label_weight = self.problem.label_weight(self.source.n_labeled, self.source.n_unlabeled)
        self.reserve = None
        held: Held[Band] | None = Held() if self.keeps and row_filter.rate < 1 else None
        parts = split(self.source, Rule(weights, cut), row_filter, label_weight, held)
        self.reserve = None if held is None else Reserve(held, parts, self.n_positive)
        return parts

    def exact_cut(self, weights: Floats) -> Cut:
        return cut_at_rank(self.source, partial(score_unlabeled, weights), self.n_positive)


def _assign(
    rows: _AllRows | Reserve,
    training: Training,
    last_band: Band,
    make_filter: Callable[[Floats, Cut], RowFilter],
    reach: float,
) -> Start:
    """Call the highest-scoring rows positive: split at the last band's cut, and correct it in the new one."""
    weights = training.weights
    cut = cut_after(project(last_band.X, weights), last_band.row_numbers, int(last_band.assigned.sum()))
    while True:
        row_filter = make_filter(weights, cut)
        parts = rows.split(weights, cut, row_filter)
        # Only inside the window does the band hold every row, so only there can it place the cut.
        missing = rows.n_positive - parts.n_assigned
        if missing == 0 or (-parts.in_window[1] <= missing <= parts.in_window[0] and not parts.overflowed):
            break
        cut = rows.exact_cut(weights)
    band, scores = parts.band, project(parts.band.X, weights)
    inside = row_filter.window.holds(scores, band.row_numbers)
    assigned = band.assigned.copy()
    assigned[inside] = leading(scores[inside], int(assigned[inside].sum()) + round(missing / band.weight))
    up, down = band.X[assigned & ~band.assigned], band.X[~assigned & band.assigned]
    positive = parts.positive.exchanged(up, down, band.weight)
    negative = parts.negative.exchanged(down, up, band.weight)
    rule = parts.rule.updated(band.row_numbers, band.assigned, assigned)
    band.assigned[:] = assigned
    return Start(Training.begin(training.problem, positive, negative, weights), rule, band, reach)


def score_unlabeled(weights: Floats, block: Block) -> Scored:
    unlabeled = block.labels() == UNLABELED
    return Scored(project(block.features(), weights)[unlabeled], block.row_numbers[unlabeled])
