"""What the labels say of an ensemble: where to cut, how sure to be, the classes' shares, and the error."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from dtmpm.core.arrays import Floats, Ints
from dtmpm.learners.auto.candidate import by_class, has_company
from dtmpm.learners.auto.relatives import Relatives
from dtmpm.learners.auto.sampling import Sampling, crowding
from dtmpm.learners.auto.shares import MODEL_WORTH, Z_95, Shares, estimate_shares
from dtmpm.learners.calibration import held_out_logit_scale
from dtmpm.learners.model import margins

_CREDIBLE = 0.1  # The interval covers every story of the labels that is at least this likely.
_SOUGHT_WORTH = 0.5  # Weights can only roughly undo a search for doubtful rows.
_SUGGESTED_WORTH = 0.25  # Held out, a suggested row is misjudged more often than its like.
_CALIBRATING_SCORES = 40_000


class ErrorEstimate(NamedTuple):
    """`n_labels` is how many random labels the estimate is worth."""

    value: float
    interval: tuple[float, float]
    n_labels: float


@dataclass(frozen=True)
class Assessment:
    """`pool` scores unlabelled rows, and `loo_scores` the judged labels `y`. `cuts` are yet to come off.

    `sought` is the probability that the labels of unknown origin were chosen for being doubtful, and
    `draw_rates` how much likelier that made each of them.
    """

    pool: Floats
    loo_scores: Floats
    y: Ints
    sampling: Sampling
    shares: Shares
    cuts: Floats
    sought: float
    draw_rates: Floats
    relatives: Relatives | None = None

    @classmethod
    def of(
        cls, pool: Floats, loo_scores: Floats, y: Ints, sampling: Sampling, relatives: Relatives | None = None
    ) -> "Assessment":
        crowded, rates = crowding(margins(pool), margins(loo_scores[sampling.unknown]))
        independent = sampling
        if relatives:
            independent = sampling.among(relatives.independent)
            crowded = crowding(margins(pool), margins(loo_scores[independent.unknown]))[0]
        shares = estimate_shares(pool, loo_scores, y, independent, crowded, is_refitted=relatives is not None)
        sought = 1.0 if sampling.holds_suggested else (1 - shares.picked) * float(expit(crowded))
        pool = pool if len(pool) else loo_scores
        return cls(pool, loo_scores, y, sampling, shares, shares.cuts, sought, rates, relatives)

    def with_scores(self, pool: Floats, loo_scores: Floats) -> "Assessment":
        """Judge another rule by the same labels."""
        return replace(
            self, pool=pool if len(pool) else loo_scores, loo_scores=loo_scores, cuts=np.zeros_like(self.cuts)
        )

    def as_scored(self) -> "Assessment":
        """Take the scores for true log-odds, so that the unlabelled rows give the cut and the shares."""
        values, cuts = softmax(by_class(self.pool), axis=1).mean(axis=0), np.zeros_like(self.cuts)
        reach = Z_95 * np.sqrt(2 * values * (1 - values) / len(self.pool))  # Sampled rows, and a fit to them.
        intervals = np.column_stack([values - reach, values + reach]).clip(0, 1)
        return replace(self, cuts=cuts, shares=Shares(values, intervals, cuts, self.shares.picked))

    def cut_at(self, ratio: float) -> "Assessment":
        """Cut between distinct scores, so as to leave the share above the cut nearest to `ratio`."""
        values, counts = np.unique(self.pool, return_counts=True)
        cuts = np.concatenate([values[:1] - 1e-6, (values[:-1] + values[1:]) / 2, values[-1:] + 1e-6])
        above = 1 - np.cumsum([0, *counts]) / counts.sum()
        credible = np.clip(ratio, *self.shares.intervals[1])  # A wrong one must not excuse errors.
        shares = replace(self.shares, values=np.array([1 - credible, credible]))
        return replace(self, shares=shares, cuts=cuts[[np.abs(above - ratio).argmin()]])

    def balanced(self) -> "Assessment":
        """Cut as if the classes were equally common, which gives the best mean recall."""
        logs = np.log(self.shares.values) / self.logit_scale
        return replace(self, cuts=self.cuts + (np.diff(logs) if len(self.cuts) == 1 else logs - logs.mean()))

    @cached_property
    def stories(self) -> list[tuple[float, Floats]]:
        """The probability of each account of the unknown labels, and every label's weight under it."""
        unknown, y = self.sampling.unknown, self.y[self.sampling.unknown]
        if not len(y):
            return [(1.0, self.sampling.draws)]
        if_picked = self.shares.values[y] / np.bincount(y)[y] * len(y)
        if_sought = _SOUGHT_WORTH / self.draw_rates / np.mean(1 / self.draw_rates)
        chances = [1 - self.shares.picked - self.sought, self.shares.picked, self.sought]
        weights = np.tile(self.sampling.draws, (3, 1))
        weights[:, unknown] = np.ones(len(y)), if_picked, if_sought
        return list(zip(chances, weights, strict=True))

    @property
    def label_weights(self) -> Floats:
        """Weights that make the labelled rows stand for the unlabelled ones."""
        return sum((chance * weights for chance, weights in self.stories), np.zeros(len(self.y)))

    @cached_property
    def logit_scale(self) -> float:
        """The factor on the scores that makes their probabilities come true."""
        weights = np.where(self.sampling.counted, np.minimum(self.label_weights, 3), _SUGGESTED_WORTH)
        rows = np.flatnonzero(has_company(self.y))[
            : max(_CALIBRATING_SCORES // self.loo_scores.shape[1], 200)
        ]
        return held_out_logit_scale(
            by_class(self.loo_scores - self.shares.cuts)[rows], self.y[rows], weights[rows], 1.0
        )

    @property
    def loo_probabilities(self) -> Floats:
        return softmax(self.logit_scale * by_class(self.loo_scores - self.cuts), axis=1)

    @property
    def is_missed(self) -> np.ndarray:
        return by_class(self.loo_scores - self.cuts).argmax(axis=1) != self.y

    @property
    def log_odds(self) -> Floats:
        return self.logit_scale * (self.pool - self.cuts)

    @property
    def predicted(self) -> Ints:
        return by_class(self.pool - self.cuts).argmax(axis=1)

    @cached_property
    def error(self) -> ErrorEstimate:
        """Blend the error on held-out labels with the one that the probabilities lead one to expect."""
        beliefs = softmax(self.logit_scale * by_class(self.pool - self.shares.cuts), axis=1)
        expected = float(1 - beliefs[np.arange(len(beliefs)), self.predicted].mean())
        worth = self.relatives.worth(self.is_missed) if self.relatives else 1.0
        # Relatives make each candidate too sure of itself, so its own opinion then counts for nothing.
        blend = partial(_blend, expected, 0 if self.relatives else MODEL_WORTH, self.is_missed)
        central = blend(worth * self.label_weights)
        credible = [weights for chance, weights in self.stories if chance >= _CREDIBLE]
        ends = [central.interval, *(blend(worth * each).interval for each in credible)]
        return central._replace(interval=(float(np.min(ends)), float(np.max(ends))))


def _blend(expected: float, trust: float, is_missed: np.ndarray, weights: Floats) -> ErrorEstimate:
    if not weights.any():
        return ErrorEstimate(expected, (0.0, 1.0), 0.0)
    n = float(min(weights.sum(), weights.sum() ** 2 / np.sum(weights**2)))
    error = (n * float(np.average(is_missed, weights=weights)) + trust * expected) / (n + trust)
    return ErrorEstimate(error, wilson_interval(error, n), n)


def wilson_interval(share: float, n: float) -> tuple[float, float]:
    middle = (n * share + Z_95**2 / 2) / (n + Z_95**2)
    reach = Z_95 * math.sqrt(n * share * (1 - share) + Z_95**2 / 4) / (n + Z_95**2)
    return max(middle - reach, 0.0), min(middle + reach, 1.0)
