"""TMPM from the labels: let the unlabelled rows settle a two-class division whose shares are unknown."""

import math

import numpy as np
from scipy.special import log_expit

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.core.moments import Moments
from dtmpm.learners.auto.candidate import fit_temperature
from dtmpm.learners.auto.trials import PriorTrial, Setting
from dtmpm.learners.rounds import Band, Problem, Training

_MOST_LABELS = 150  # With more, the labels place the cut better than the clusters do.

_REG = 1.0
_SHARE_STEPS = 5
_ROUNDS = 3  # For each share, since the next cut undoes finer work.
_FOLDS = 4
_START_REG = 1.0
_USUAL_GAP = 6.0  # In log-odds, between the two sides' means.


def division_trial(pool: Floats, labeled: Floats, y: Ints) -> PriorTrial | None:
    """Both kinds of row are centred, with a total variance of about 1."""
    if len(y) > _MOST_LABELS or np.bincount(y, minlength=2).min() < 2:
        return None
    fold = np.empty(len(y), np.int64)
    fold[np.argsort(y, kind="stable")] = np.arange(len(y)) % _FOLDS
    loo_scores = np.zeros((len(y), 1))
    for number in range(_FOLDS):
        weights, intercept = _divide(pool, labeled[fold != number], y[fold != number])
        loo_scores[fold == number, 0] = labeled[fold == number] @ weights + intercept
    weights, intercept = _divide(pool, labeled, y)
    slope = fit_temperature(loo_scores, y, _USUAL_GAP, deviation=0.3)
    evidence = log_expit(slope * (2 * y - 1) * loo_scores[:, 0])
    return PriorTrial(
        Setting(_REG, 0.0),
        slope * weights[:, None],
        np.array([slope * intercept]),
        slope * loo_scores,
        evidence,
    )


def _divide(pool: Floats, labeled: Floats, y: Ints) -> tuple[Floats, float]:
    """Alternate between TMPM for a share, and the share that its scores suggest."""
    mean, targets = labeled.mean(axis=0), y - y.mean()
    centered = labeled - mean
    weights = centered.T @ np.linalg.solve(centered @ centered.T + _START_REG * np.eye(len(y)), targets)
    scores = pool @ weights
    sides = scores > (labeled[y == 0].mean(axis=0) + labeled[y == 1].mean(axis=0)) @ weights / 2
    for _ in range(_SHARE_STEPS):
        if min(sides.sum(), (~sides).sum()) < 2:
            return np.zeros_like(weights), 0.0
        problem = Problem(float(sides.mean()), _REG, "isotropic", max_rounds=_ROUNDS)
        training = Training.begin(problem, Moments.of(pool[sides]), Moments.of(pool[~sides]), weights)
        training.settle(Band(pool, np.arange(len(pool)), sides))
        weights, scores = training.weights, pool @ training.weights
        cut = _gaussian_cut(scores, sides)
        if np.array_equal(sides, scores > cut):
            break
        sides = scores > cut
    return weights, -cut


def _gaussian_cut(scores: Floats, sides: Mask) -> float:
    """Two Gaussians' cut, with half the prior odds: all of them would let a small class dwindle."""
    low, high = scores[~sides].mean(), scores[sides].mean()
    variance = np.var(scores - np.where(sides, high, low))
    return float(
        (low + high) / 2 + variance / max(high - low, 1e-9) * math.log((~sides).sum() / sides.sum()) / 2
    )
