"""Bring TMPM close to its end on samples, so that the exact rounds need only a narrow band."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, project
from dtmpm.core.ranking import Cut, cut_after, leading, window_around
from dtmpm.engine.sample import Sample
from dtmpm.engine.select import Scored, cut_at_rank
from dtmpm.engine.source import Block, Source
from dtmpm.learners.band import Claim, Net, Rule, split
from dtmpm.learners.rounds import Band, Problem, Training, train_on_sample

BAND_BYTES = 2**28
_FIRST_SAMPLE_SHARE = 4
_LEAST_SAMPLE_REACH = 16
_MAX_THINNED_PASSES = 4
_SAFETY = 3.0


@dataclass(frozen=True)
class Gauge:
    """Measures shares of the source's unlabelled rows on its sample. A `reach` is such a share."""

    X: Floats
    row_numbers: Ints
    n_unlabeled: int
    seed: int

    @property
    def budget(self) -> int:
        """How many rows a band may hold."""
        return max(BAND_BYTES // (self.X.shape[1] * self.X.itemsize + 64), 1)

    def net(
        self, weights: Floats, cut: Cut, reach: float, seed: int, *, thin: bool = False, share: float = 1.0
    ) -> Net:
        """Return a net for the rows within `reach` of a cut, narrowed or thinned to fit the budget."""
        if not thin:
            reach = share * min(reach, self.budget / self.n_unlabeled / 2)
        scores = project(self.X, weights)
        places = max(math.ceil(reach * len(scores)), _LEAST_SAMPLE_REACH)
        count = int(cut.admits(scores, self.row_numbers).sum())
        expected = min(2 * places / len(scores), 1) * self.n_unlabeled
        rate = min(self.budget / expected, 1.0) if thin else 1.0
        window = window_around(scores, self.row_numbers, count, places)
        return Net(window, rate, min(2 * self.budget, self.n_unlabeled), self.seed + 1 + seed)

    def recruiting_net(self, claim: Claim, cut: Cut, reach: float, attempt: int) -> Net:
        """Return a net for the next band: narrower than the last, thinned if the strays are many."""
        net = self.net(claim.separation.weights, cut, reach, _MAX_THINNED_PASSES + 1 + attempt, share=0.5)
        flipped = np.isin(self.row_numbers, claim.rule.flipped)
        assigned = claim.rule.cut.admits(project(self.X, claim.rule.weights), self.row_numbers) ^ flipped
        strays = claim.boundary.strays(project(self.X, claim.separation.weights), assigned)
        return replace(net, rate=self.budget / max(2 * float(strays.mean()) * self.n_unlabeled, self.budget))

    def drift(self, before: Floats, after: Floats, count: int) -> float:
        """Return how far from the cut rows stood that cross it between two directions."""
        ranks = np.argsort(np.argsort(-project(self.X, before), kind="stable"))
        crossed = ranks[(ranks < count) != leading(project(self.X, after), count)]
        return float(np.abs(crossed - count).max(initial=0)) / len(ranks)


@dataclass
class Start:
    """An exact assignment of all rows, not yet settled: `rule` outside the band, and the band."""

    training: Training
    rule: Rule
    band: Band
    reach: float
    reviews: int = 0


def find_start(source: Source, sample: Sample, problem: Problem, gauge: Gauge) -> Start:
    """Converge on ever denser samples, each telling how far the next can move the cut.

    When the rows that might move do not fit in memory, a pass takes a thinned band of them. Its
    moments are exact and only the switches are sampled, so it comes far closer than a sample can.
    """
    first, _ = train_on_sample(sample.thinned(len(gauge.X) // _FIRST_SAMPLE_SHARE), problem)
    training, band = train_on_sample(sample, problem, first.weights)
    count = problem.n_positive(len(gauge.X))
    quantile_error = math.sqrt(problem.class_ratio * (1 - problem.class_ratio) / len(gauge.X))
    reach = _SAFETY * gauge.drift(first.weights, training.weights, count) / math.sqrt(_FIRST_SAMPLE_SHARE)
    reach += 5 * quantile_error
    for attempt in range(_MAX_THINNED_PASSES + 1):
        weights, density = training.weights, 1 / band.weight
        cut = cut_after(project(band.X, weights), band.row_numbers, int(band.assigned.sum()))
        thin = attempt < _MAX_THINNED_PASSES and reach * gauge.n_unlabeled > gauge.budget
        del band
        training, rule, band = _assign(
            source, problem, weights, cut, partial(gauge.net, reach=reach, seed=attempt, thin=thin)
        )
        if not thin:
            break
        training.settle(band)
        drift = gauge.drift(weights, training.weights, count)
        reach = max(_SAFETY * drift * math.sqrt(density * band.weight), drift if drift > reach else 0)
    return Start(training, rule, band, reach)


def _assign(
    source: Source, problem: Problem, weights: Floats, cut: Cut, make_net: "partial[Net]"
) -> tuple[Training, Rule, Band]:
    """Call the highest-scoring rows positive: split at a guessed cut, and correct it inside the band."""
    n_positive = problem.n_positive(source.n_unlabeled)
    label_weight = problem.label_weight(source.n_labeled, source.n_unlabeled)
    while True:
        parts = split(source, Rule(weights, cut), make_net(weights, cut), label_weight)
        band = parts.band
        count = int(band.assigned.sum()) + round((n_positive - parts.n_assigned) / band.weight)
        if parts.n_assigned == n_positive or (0 <= count <= len(band.X) and not parts.overflowed):
            break
        cut = cut_at_rank(source, partial(score_unlabeled, weights), n_positive)
    assigned = leading(project(band.X, weights), count)
    up, down = band.X[assigned & ~band.assigned], band.X[~assigned & band.assigned]
    positive = parts.positive.exchanged(up, down, band.weight)
    negative = parts.negative.exchanged(down, up, band.weight)
    rule = Rule(weights, cut).updated(band.row_numbers, band.assigned, assigned)
    band.assigned[:] = assigned
    return Training.begin(problem, positive, negative, weights), rule, band


def score_unlabeled(weights: Floats, block: Block) -> Scored:
    unlabeled = block.labels() == UNLABELED
    return Scored(project(block.features(), weights)[unlabeled], block.row_numbers[unlabeled])
