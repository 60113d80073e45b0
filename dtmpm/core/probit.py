"""Bayesian probit regression by expectation propagation, which yields leave-one-out scores for free."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.special import log_ndtr

from dtmpm.core.arrays import Floats

_MAX_SWEEPS = 30
_DAMPING = 0.7  # All rows are updated at once, which overshoots where they are alike.
_TOLERANCE = 0.03


@dataclass(frozen=True)
class Probit:
    """Posterior mean `weights`, and the mean and variance of each row's score given the other labels."""

    weights: Floats
    loo_mean: Floats
    loo_variance: Floats


def fit_probit(X: Floats, signs: Floats) -> Probit:
    """Fit P(sign = 1) = Phi(x'w) under a standard normal prior on w. Scale X to change the prior."""
    precisions, shifts = np.zeros(len(X)), np.zeros(len(X))
    mean, variance = np.zeros(len(X)), np.vecdot(X, X)
    for sweep in range(_MAX_SWEEPS):
        new_precisions, new_shifts = _matching_sites(mean, variance, signs)
        step = _DAMPING if sweep else 1.0
        precisions += step * (new_precisions - precisions)
        shifts += step * (new_shifts - shifts)
        previous = mean / np.sqrt(1 + variance)
        fit = _posterior(X, precisions, shifts)
        mean, variance = fit.loo_mean, fit.loo_variance
        if np.mean((mean / np.sqrt(1 + variance) - previous) ** 2) < _TOLERANCE**2:
            break
    return fit


def _matching_sites(mean: Floats, variance: Floats, signs: Floats) -> tuple[Floats, Floats]:
    """Return the Gaussian factors that move each score's mean and variance as its label does."""
    spread = np.sqrt(1 + variance)
    margin = np.clip(signs * mean / spread, -30, 30)
    hazard = np.exp(-(margin**2) / 2 - log_ndtr(margin)) / math.sqrt(2 * math.pi)
    slope, curvature = signs * hazard / spread, hazard * (margin + hazard) / spread**2
    rest = 1 - variance * curvature
    return curvature / rest, (slope + mean * curvature) / rest


def _posterior(X: Floats, precisions: Floats, shifts: Floats) -> Probit:
    weighted = X * np.sqrt(precisions)[:, None]
    precision = weighted.T @ weighted
    precision.flat[:: len(precision) + 1] += 1
    root = lapack.dtrtri(lapack.dpotrf(precision.T, lower=True)[0], lower=True)[0]
    whitened = X @ root.T
    weights = root.T @ (shifts @ whitened)
    variance = np.vecdot(whitened, whitened)
    rest = np.maximum(1 - variance * precisions, 1e-9)
    return Probit(weights, (X @ weights - variance * shifts) / rest, variance / rest)
