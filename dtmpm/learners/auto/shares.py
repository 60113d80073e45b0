"""Estimate the classes' shares of the unlabelled rows from where the labelled rows fall among their scores.

For two classes the model is P(class | score) = expit(slope * (score - cut)), weighed on a grid. Labels
drawn at random follow that curve. Labels picked class by class follow it divided by the class's share, so
ten positives that all score in the top 2% say that the class is rare, although half the labels are positive.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.learners.auto.sampling import LEAST_POOL, Sampling

Z_95 = 1.96
MODEL_WORTH = 20  # In labels: the weight of a model's own opinion of its error and of the shares.

_LOG_SLOPES = np.linspace(-2.0, 2.5, 19)[:, None]
_SLOPES = np.exp(_LOG_SLOPES)
_CUTS = np.linspace(-7.5, 7.5, 121)
_SLOPE_DEVIATION = 0.6
_CUT_DEVIATION_IF_RANDOM = 1.25
_CUT_DEVIATION_IF_PICKED = 2.5
_PRIOR_RANDOM, _PRIOR_PICKED = 0.6, 0.2
_LEAST_RECALL = 1 / 3  # Labels that seem picked may move the cut, but not past most of their own class.
_ADAPTING_STEPS = 5
_EVEN = 0.75  # The fewest labels of a class over the most, if they look picked.


@dataclass(frozen=True)
class Shares:
    """Each class's share, with a row of `intervals` for each. `cuts` are the scores of even odds.

    `picked` is the probability that the labels of unknown origin were chosen class by class.
    """

    values: Floats
    intervals: Floats
    cuts: Floats
    picked: float


def estimate_shares(
    pool: Floats,
    loo_scores: Floats,
    y: Ints,
    sampling: Sampling,
    crowded: float,
    *,
    is_refitted: bool = False,
) -> Shares:
    """`pool` scores unlabelled rows, and `loo_scores` each labelled row as if it had no label.

    `crowded` is the log-odds that the labels of unknown origin were sought out as doubtful. With
    `is_refitted`, the labels were scored by fits without whole sets of their relatives.
    """
    counts = np.bincount(y[sampling.unknown], minlength=max(loo_scores.shape[1], 2))
    # While a class's only label is held out, the rows held out with it score far too low to be compared.
    is_comparable = len(pool) >= LEAST_POOL and np.bincount(y).min() > 1
    # A refit shifts all its scores, which looks like picking. So the counts must suggest that too.
    is_comparable = is_comparable and not (is_refitted and counts.min() < _EVEN * counts.max())
    may_be_picked = is_comparable and counts.any() and not sampling.holds_suggested
    pool = pool if len(pool) >= LEAST_POOL else np.concatenate([pool, loo_scores])
    if loo_scores.shape[1] == 1:
        return _two_shares(pool[:, 0], loo_scores[:, 0], y == 1, sampling, counts * may_be_picked, crowded)
    return _many_shares(
        pool, loo_scores, y, sampling, bool(may_be_picked and counts.min() == counts.max() > 1)
    )


def _two_shares(
    pool: Floats, loo_scores: Floats, positive: Mask, sampling: Sampling, picked_counts: Ints, crowded: float
) -> Shares:
    log_odds, counts = _on_grid(pool)
    ratios = np.clip(expit(log_odds) @ counts / len(pool), 0.5 / len(pool), 1 - 0.5 / len(pool))
    fit = _log_likelihood(loo_scores[positive & sampling.counted], 1)
    fit += _log_likelihood(loo_scores[~positive & sampling.counted], -1)
    if_random = math.log(_PRIOR_RANDOM) + np.logaddexp(0, crowded) + _prior(_CUT_DEVIATION_IF_RANDOM) + fit
    if_picked = math.log(_PRIOR_PICKED) + _prior(_CUT_DEVIATION_IF_PICKED) + fit
    if_picked += _picking_odds(ratios, picked_counts) if picked_counts.any() else -np.inf
    by_story = softmax([if_random, if_picked])
    low, high = _interval(ratios.ravel(), by_story.sum(axis=0).ravel(), len(pool))
    # Random labels have placed the cut at 0 already. They may widen the interval, but not count twice.
    best = by_story[1].copy()
    best[:, len(_CUTS) // 2] += by_story[0].sum(axis=1)
    ratio = float(np.clip(np.sum(best * ratios), low, high))
    lowest = np.quantile(np.append(loo_scores[~positive], 0), _LEAST_RECALL)
    highest = np.quantile(np.append(loo_scores[positive], 0), 1 - _LEAST_RECALL)
    cut = np.clip(best.sum(axis=0) @ _CUTS, min(lowest, 0), max(highest, 0))
    intervals = np.array([[1 - high, 1 - low], [low, high]])
    return Shares(np.array([1 - ratio, ratio]), intervals, np.array([cut]), float(by_story[1].sum()))


def _many_shares(pool: Floats, loo_scores: Floats, y: Ints, sampling: Sampling, is_picked: bool) -> Shares:
    """Take the mean probabilities, corrected by how the counted labels differ from theirs.

    Equally many labels of each class are no accident, and the shares are then learnt from the pool.
    """
    n_classes, cuts = loo_scores.shape[1], np.zeros(loo_scores.shape[1])
    for _ in range(_ADAPTING_STEPS if is_picked else 0):
        cuts = -np.log(n_classes * softmax(pool - cuts, axis=1).mean(axis=0) + 1e-3)
    shares = softmax(pool - cuts, axis=1).mean(axis=0)
    weights = sampling.draws + sampling.unknown * (n_classes * shares[y] if is_picked else 1)
    surprises = weights[:, None] * ((y[:, None] == np.arange(n_classes)) - softmax(loo_scores - cuts, axis=1))
    shares = np.maximum(shares + surprises.sum(axis=0) / (weights.sum() + MODEL_WORTH), shares / 4)
    shares /= shares.sum()
    variances = (np.sum(surprises**2, axis=0) + 1) / (weights.sum() + 1) ** 2 + shares * (1 - shares) / len(
        pool
    )
    intervals = np.clip(shares[:, None] + Z_95 * np.sqrt(variances)[:, None] * [-1, 1], 0, 1)
    return Shares(shares, intervals, cuts, float(is_picked))


def _on_grid(scores: Floats) -> tuple[Floats, Floats]:
    """Bin the scores. Return each bin's log-odds under every slope and cut, and the bins' sizes."""
    bins, counts = np.unique(np.round(np.clip(scores, -13, 13) * 5), return_counts=True)
    return _SLOPES[:, :, None] * (bins / 5 - _CUTS[:, None]), counts.astype(float)


def _log_likelihood(scores: Floats, sign: int) -> Floats:
    log_odds, counts = _on_grid(scores)
    return log_expit(sign * log_odds) @ counts


def _prior(cut_deviation: float) -> Floats:
    return log_softmax(-0.5 * (_LOG_SLOPES / _SLOPE_DEVIATION) ** 2 - 0.5 * (_CUTS / cut_deviation) ** 2)


def _picking_odds(ratios: Floats, counts: Ints) -> Floats:
    """Return the log of the chance of picking so many of each class, over that of drawing them."""
    k, n = int(counts[1]), int(counts.sum())
    orders = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
    drawing = orders + k * np.log(ratios) + (n - k) * np.log1p(-ratios)
    return math.log(0.5 * (2 * k == n) + 0.5 / (n + 1)) - drawing


def _interval(ratios: Floats, posterior: Floats, n_rows: int) -> tuple[float, float]:
    """Return the central 95%, widened by the chance in which rows there are."""
    low, middle, high = np.quantile(ratios, [0.025, 0.5, 0.975], weights=posterior, method="inverted_cdf")
    chance = Z_95 * math.sqrt(middle * (1 - middle) / n_rows)
    return (
        max(float(middle) - math.hypot(middle - low, chance), 0.0),
        min(float(middle) + math.hypot(high - middle, chance), 1.0),
    )
