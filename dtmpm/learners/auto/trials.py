"""Fit one Gaussian prior to the labels, with each label's prediction when it is left out."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr, softmax

from dtmpm.core.arrays import Floats, Ints
from dtmpm.core.probit import fit_probit
from dtmpm.learners.auto.candidate import class_members, fit_temperature, has_company, log_likelihoods

LOGITS_PER_DEVIATION = 2.2  # The probit's own 1.7, and a little more because averaging blunts scores.

_RIDGE_NOISE = 2.0  # An indicator is a noisier target than the latent score of a probit.
_SLOPES = (-2.0, -1.0, 1.0, 2.0)
_CUTS = np.linspace(-1.5, 1.5, 7)
_SLIPS = 0.02


class Setting(NamedTuple):
    """The variances of the noise and of the intercept, over that of the scores."""

    reg: float
    offset: float


class PriorTrial(NamedTuple):
    """`evidence` is the log-probability that `loo_scores` gives to each label."""

    setting: Setting
    weights: Floats
    intercept: Floats
    loo_scores: Floats
    evidence: Floats


def run_trials(
    X: Floats, y: Ints, n_classes: int, settings: Sequence[Setting], n_predicted: int | None = None
) -> list[PriorTrial]:
    """The weights on X have a standard normal prior.

    With more than two classes, predicting is most of the work, so only `n_predicted` labels are.
    """
    if X.shape[1] > len(X):  # The fit lies in the span of the rows.
        basis, triangle = np.linalg.qr(X.T)
        trials = run_trials(triangle.T, y, n_classes, settings, n_predicted)
        return [trial._replace(weights=basis @ trial.weights) for trial in trials]
    if n_classes == 2:
        return [_probit_trial(X, y, setting) for setting in settings]
    return list(_ridge_trials(X, y, n_classes, settings, n_predicted))


def _probit_trial(X: Floats, y: Ints, setting: Setting) -> PriorTrial:
    signs, (reg, offset) = 2.0 * y - 1, setting
    fit = fit_probit(np.column_stack([X, np.full(len(X), offset**0.5)]) / reg**0.5, signs)
    deviations = np.sqrt(1 + fit.loo_variance)
    unit = deviations.mean() / LOGITS_PER_DEVIATION
    weights = fit.weights[:, None] / (unit * reg**0.5)
    evidence = log_ndtr(signs * fit.loo_mean / deviations)
    return PriorTrial(
        setting, weights[:-1], weights[-1] * offset**0.5, fit.loo_mean[:, None] / unit, evidence
    )


def _ridge_trials(
    X: Floats, y: Ints, n_classes: int, settings: Sequence[Setting], n_predicted: int | None
) -> Iterator[PriorTrial]:
    """Regress the classes' indicators. One factorisation serves every class and noise level."""
    members, company, y = class_members(y, n_classes), has_company(y)[:n_predicted], y[:n_predicted]
    targets = (y[:, None] == np.arange(n_classes)) - 1 / n_classes
    for offset in dict.fromkeys(setting.offset for setting in settings):
        design = np.column_stack([X, np.full(len(X), offset**0.5)])
        values, vectors = np.linalg.eigh(design.T @ design)
        turned = design[:n_predicted] @ vectors
        moments, squares = (members @ design - design.sum(axis=0) / n_classes) @ vectors, turned**2
        for setting in (setting for setting in settings if setting.offset == offset):
            shrinkage = 1 / (np.maximum(values, 0) + _RIDGE_NOISE * setting.reg)
            leverage = (squares @ shrinkage)[:, None]
            solution = (moments * shrinkage).T
            loo_scores = (turned @ solution - leverage * targets) / (1 - leverage)
            temperature = fit_temperature(loo_scores, y, 2 + 2 * np.log(n_classes), counted=company)
            weights, loo_scores = vectors @ solution * temperature, loo_scores * temperature
            evidence = log_likelihoods(loo_scores, y) * company
            yield PriorTrial(setting, weights[:-1], weights[-1] * offset**0.5, loo_scores, evidence)


def single_column_trial(X: Floats, y: Ints, reg: float) -> PriorTrial:
    """Weigh every two-class rule that reads one column, on a grid. No Gaussian prior can favour these."""
    slopes, cuts = (grid.ravel() for grid in np.meshgrid(_SLOPES, _CUTS))
    scores = slopes[:, None] * (X.T[:, None] - cuts[:, None])  # Column, rule, row.
    fits = np.log(_SLIPS + (1 - 2 * _SLIPS) * ndtr((2.0 * y - 1) * scores))
    totals = fits.sum(axis=2) - 0.5 * cuts**2
    shares, without_row = softmax(totals), softmax(totals[..., None] - fits, axis=(0, 1))
    loo_scores = np.sum(without_row * scores, axis=(0, 1))
    evidence = np.log(np.sum(without_row * np.exp(fits), axis=(0, 1)))
    logits = LOGITS_PER_DEVIATION * shares * slopes
    weights, intercept = logits.sum(axis=1, keepdims=True), np.array([-np.sum(logits * cuts)])
    return PriorTrial(
        Setting(reg, 0.0), weights, intercept, LOGITS_PER_DEVIATION * loo_scores[:, None], evidence
    )
