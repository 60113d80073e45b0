"""Estimate a class's share of the unlabelled rows from where its labelled rows fall among their scores.

The model is P(class | score) = expit(slope * (score - cut)), weighed on a grid. Labels drawn at random
follow that curve. Labels picked class by class follow it divided by the class's share, so ten positives
that all score in the top 2% say that the class is rare, although half the labels are positive.
Labels that were asked for because their rows were doubtful follow the curve too, but crowd near the cut.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, log_softmax, logsumexp, softmax

from dtmpm.core.arrays import Floats, Mask

_LOG_SLOPES = np.linspace(-2.0, 2.5, 19)[:, None]
_SLOPES = 2.5 * np.exp(_LOG_SLOPES)  # Per predictive deviation. The probit's own slope is 1.7.
_CUTS = np.linspace(-3.0, 3.0, 201)
_SLOPE_DOUBT = 0.6
_CUT_DOUBT_IF_RANDOM = 0.5
_CUT_DOUBT_IF_PICKED = 1.0
_PRIOR_RANDOM, _PRIOR_PICKED, _PRIOR_DOUBTFUL = 0.6, 0.2, 0.2
_CROWD_SHARES = np.array([0.3, 0.6, 0.9])[:, None, None]
_CROWD_WIDTHS = np.array([0.15, 0.4, 1.0])[:, None]
_LEAST_POOL = 100


@dataclass(frozen=True)
class RatioEstimate:
    """`cut` is the score of even odds.

    `picked` is the probability that the labels were chosen class by class, not at random.
    """

    ratio: float
    interval: tuple[float, float]
    cut: float
    picked: float


def crowding(pool_margins: Floats, held_margins: Floats) -> tuple[float, Floats]:
    """Compare the labelled rows' distances from the cut with the unlabelled rows'.

    Return the log-odds that doubtful rows were sought out, against a random draw, and how many times
    likelier that made each labelled row to be drawn.
    """
    if len(pool_margins) < _LEAST_POOL:
        return -math.inf, np.ones(len(held_margins))
    in_pool, held = (
        np.exp(-0.5 * (margins / _CROWD_WIDTHS) ** 2) for margins in (pool_margins, held_margins)
    )
    nearness = held / (in_pool.mean(axis=1, keepdims=True) + 1 / len(pool_margins))
    rates = (1 - _CROWD_SHARES + _CROWD_SHARES * nearness).reshape(-1, len(held_margins))
    fits = np.log(rates).sum(axis=1)
    return float(logsumexp(fits) + math.log(_PRIOR_DOUBTFUL / _PRIOR_RANDOM / len(fits))), softmax(
        fits
    ) @ rates


def estimate_ratio(
    pool: Floats, held: Floats, positive: Mask, even_counts: bool, crowded: float = -math.inf
) -> RatioEstimate:
    """`pool` scores the unlabelled rows, and `held` each labelled row as if it had no label.

    Both are in units of the predictive deviation. `even_counts` says that all classes have equally
    many labels, which is how people pick them. `crowded` is the log-odds from `crowding`.
    """
    comparable = len(pool) >= _LEAST_POOL
    pool = pool if comparable else np.concatenate([pool, held])
    log_odds, counts = _on_grid(pool)
    ratios = np.clip(expit(log_odds) @ counts / len(pool), 0.5 / len(pool), 1 - 0.5 / len(pool))
    fit = _log_likelihood(held[positive], 1) + _log_likelihood(held[~positive], -1)
    if_random = math.log(_PRIOR_RANDOM) + np.logaddexp(0, crowded) + _prior(_CUT_DOUBT_IF_RANDOM) + fit
    if_picked = math.log(_PRIOR_PICKED) + _prior(_CUT_DOUBT_IF_PICKED) + fit
    if_picked += _picking_odds(ratios, int(positive.sum()), len(held), even_counts) if comparable else -np.inf
    by_story = softmax([if_random, if_picked])
    posterior = by_story.sum(axis=0)
    interval = _interval(ratios.ravel(), posterior.ravel(), len(pool))
    # Random labels have placed the cut at 0 already. They may widen the interval, but not count twice.
    best = by_story[1].copy()
    best[:, len(_CUTS) // 2] += by_story[0].sum(axis=1)
    ratio = float(np.clip(np.sum(best * ratios), *interval))
    return RatioEstimate(ratio, interval, float(best.sum(axis=0) @ _CUTS), float(by_story[1].sum()))


def _on_grid(scores: Floats) -> tuple[Floats, Floats]:
    """Bin the scores. Return each bin's log-odds under every slope and cut, and the bins' sizes."""
    bins, counts = np.unique(np.round(np.clip(scores, -6, 6) * 20), return_counts=True)
    return _SLOPES[:, :, None] * (bins / 20 - _CUTS[:, None]), counts.astype(float)


def _log_likelihood(scores: Floats, sign: int) -> Floats:
    log_odds, counts = _on_grid(scores)
    return log_expit(sign * log_odds) @ counts


def _prior(cut_doubt: float) -> Floats:
    return log_softmax(-0.5 * (_LOG_SLOPES / _SLOPE_DOUBT) ** 2 - 0.5 * (_CUTS / cut_doubt) ** 2)


def _picking_odds(ratios: Floats, k: int, n: int, even_counts: bool) -> Floats:
    """Return the log of the chance of picking k positives among n, over that of drawing them."""
    orders = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
    drawing = orders + k * np.log(ratios) + (n - k) * np.log1p(-ratios)
    return math.log(0.5 * even_counts + 0.5 / (n + 1)) - drawing


def _interval(ratios: Floats, posterior: Floats, n_rows: int) -> tuple[float, float]:
    """Return the central 95%, widened by the chance in which rows there are."""
    low, middle, high = np.quantile(ratios, [0.025, 0.5, 0.975], weights=posterior, method="inverted_cdf")
    chance = 1.96 * math.sqrt(middle * (1 - middle) / n_rows)
    return (
        max(float(middle) - math.hypot(middle - low, chance), 0.0),
        min(float(middle) + math.hypot(high - middle, chance), 1.0),
    )
