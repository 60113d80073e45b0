"""Bring TMPM close to its end on samples, so that the exact rounds need only a narrow band."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Mask, project
from dtmpm.core.leverage import Leverage
from dtmpm.core.ranking import Cut, cut_after, leading, window_around
from dtmpm.engine.sample import Sample
from dtmpm.engine.select import Scored, cut_at_rank
from dtmpm.engine.source import Block, Source
from dtmpm.learners.tmpm.band import Claim, Net, Outliers, Rule, nearness, split
from dtmpm.learners.tmpm.rounds import Band, Problem, Training, train_on_sample

BAND_BYTES = 3 * 2**26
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

    @cached_property
    def leverage(self) -> Leverage:
        return Leverage.of(self.X)

    @cached_property
    def leverages(self) -> Floats:
        return self.leverage(self.X)

    def net(self, weights: Floats, cut: Cut, reach: float, attempt: int, thin: bool) -> Net:
        """Return a net for the rows within `reach` of a cut, thinned or else narrowed to fit the budget."""
        scores = project(self.X, weights)
        places = self._places(reach if thin else min(reach, self._widest_reach))
        near = nearness(scores, self.leverages, cut)
        bar = cut_after(near, self.row_numbers, places)
        net = self._window_net(scores, cut, places, attempt)
        share = np.mean(net.window.holds(scores, self.row_numbers) | bar.admits(near, self.row_numbers))
        rate = self.budget / max(float(share) * self.n_unlabeled, self.budget) if thin else 1.0
        return replace(net, rate=rate, outliers=Outliers(self.leverage, cut, bar))

    def recruiting_net(self, claim: Claim, cut: Cut, reach: float, attempt: int) -> Net:
        """Return a net for the next band: narrower than the last, thinned if the strays are many."""
        scores = project(self.X, claim.separation.weights)
        places = self._places(min(reach, self._widest_reach) / 2)
        net = self._window_net(scores, cut, places, _MAX_THINNED_PASSES + 1 + attempt)
        n_strays = float(claim.boundary.strays(scores, self._assigned(claim.rule)).mean()) * self.n_unlabeled
        return replace(net, rate=self.budget / max(2 * n_strays, self.budget))

    def tied_lead(self, claim: Claim) -> int:
        """Guess the `Boundary.tied_lead` of the rows outside the band."""
        if claim.boundary.upper > claim.boundary.lower:
            return 0
        tied = project(self.X, claim.separation.weights) == claim.boundary.upper
        assigned = self._assigned(claim.rule)[tied & ~np.isin(self.row_numbers, claim.band_rows)]
        return round((2 * int(assigned.sum()) - len(assigned)) * self.n_unlabeled / len(self.X))

    def drift(self, before: Floats, after: Floats, count: int) -> float:
        """Return the reach at which a net would hold every row that crosses between two directions."""
        scores = project(self.X, before)
        crossed = leading(scores, count) != leading(project(self.X, after), count)
        near = nearness(scores, self.leverages, cut_after(scores, self.row_numbers, count))
        places = np.minimum(np.abs(_ranks(scores) - count), _ranks(near))
        return float(places[crossed].max(initial=0)) / len(scores)

    @property
    def _widest_reach(self) -> float:
        return self.budget / self.n_unlabeled / 2

    def _assigned(self, rule: Rule) -> Mask:
        flipped = np.isin(self.row_numbers, rule.flipped)
        return rule.cut.admits(project(self.X, rule.weights), self.row_numbers) ^ flipped

    def _places(self, reach: float) -> int:
        return max(math.ceil(reach * len(self.X)), _LEAST_SAMPLE_REACH)

    def _window_net(self, scores: Floats, cut: Cut, places: int, attempt: int) -> Net:
        count = int(cut.admits(scores, self.row_numbers).sum())
        window = window_around(scores, self.row_numbers, count, places)
        return Net(window, 1.0, min(2 * self.budget, self.n_unlabeled), self.seed + 1 + attempt)


def _ranks(scores: Floats) -> Ints:
    ranks = np.empty(len(scores), np.int64)
    ranks[np.argsort(-scores, kind="stable")] = np.arange(len(scores))
    return ranks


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
            source, problem, weights, cut, partial(gauge.net, reach=reach, attempt=attempt, thin=thin)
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
        net = make_net(weights, cut)
        parts = split(source, Rule(weights, cut), net, label_weight)
        band, scores = parts.band, project(parts.band.X, weights)
        # Only inside the window does the band hold every row, so only there can it place the cut.
        inside = net.window.holds(scores, band.row_numbers)
        count = int(band.assigned[inside].sum()) + round((n_positive - parts.n_assigned) / band.weight)
        if parts.n_assigned == n_positive or (0 <= count <= inside.sum() and not parts.overflowed):
            break
        cut = cut_at_rank(source, partial(score_unlabeled, weights), n_positive)
    assigned = band.assigned.copy()
    assigned[inside] = leading(scores[inside], count)
    up, down = band.X[assigned & ~band.assigned], band.X[~assigned & band.assigned]
    positive = parts.positive.exchanged(up, down, band.weight)
    negative = parts.negative.exchanged(down, up, band.weight)
    rule = Rule(weights, cut).updated(band.row_numbers, band.assigned, assigned)
    band.assigned[:] = assigned
    return Training.begin(problem, positive, negative, weights), rule, band


def score_unlabeled(weights: Floats, block: Block) -> Scored:
    unlabeled = block.labels() == UNLABELED
    return Scored(project(block.features(), weights)[unlabeled], block.row_numbers[unlabeled])
