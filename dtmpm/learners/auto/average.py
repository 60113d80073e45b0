"""Fit every candidate to the labels, and average them by how well each predicts held-out labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import log_ndtr, ndtr, softmax

from dtmpm.core.arrays import Floats, Ints
from dtmpm.core.probit import fit_probit
from dtmpm.learners.auto.columns import BASELINE, FILLED
from dtmpm.learners.auto.priors import ANY_DIRECTION, ONE_COLUMN, SPLIT_CANDIDATES, Priors

REGS = (1 / 2, 1 / 12, 1 / 72)  # The noise's variance over the scores': from blurred classes to crisp.

_OFFSETS = (0.02, 0.5)  # The intercept's variance over the scores': even classes, or uneven.
_TRUST = 0.75  # Held-out predictions share their training labels, so they overstate the evidence.
_SCREENING_LABELS = 200
_SCREENING_CLASSES = 2
_SLOPES = (-2.0, -1.0, 1.0, 2.0)
_CUTS = np.linspace(-1.5, 1.5, 7)
_SLIPS = 0.02
# A trial's weight before any label. Most candidates bet on the shape of the data, so those that do not
# get more; the splits are three tries at one bet.
_PRIOR_WEIGHTS = {
    **dict.fromkeys([BASELINE, FILLED, ANY_DIRECTION, ONE_COLUMN], 3.0),
    **dict.fromkeys(SPLIT_CANDIDATES, 0.5),
}
_HOPELESS = 25.0  # In nats behind the best.


@dataclass(frozen=True)
class Trial:
    """One candidate, fitted. Each array has a column a class, or one in all for two classes.

    Scores are in units of the predictive deviation, so that trials can be averaged. `held` scores
    each labelled row without its own label, and `evidence` is the log-probability that this gives it.
    """

    name: str
    reg: float
    offset: float
    weights: Floats
    intercept: Floats
    held: Floats
    evidence: Floats


@dataclass(frozen=True)
class Average:
    """`shares` gives each candidate's part in it, largest first."""

    weights: Floats
    intercept: Floats
    held: Floats
    shares: dict[str, float]
    reg: float

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "Average":
        evidence = _TRUST * np.array([trial.evidence for trial in trials])
        totals = evidence.sum(axis=1) + np.log([_PRIOR_WEIGHTS.get(trial.name, 1) for trial in trials])
        shares = softmax(totals)
        # A row must not vouch for the candidates that go on to score it.
        shares_without_row = softmax(totals[:, None] - evidence, axis=0)
        by_name = dict.fromkeys((trial.name for trial in trials), 0.0)
        for trial, share in zip(trials, shares, strict=True):
            by_name[trial.name] += float(share)
        return cls(
            np.tensordot(shares, [trial.weights for trial in trials], 1),
            shares @ np.array([trial.intercept for trial in trials]),
            np.einsum("tr,trc->rc", shares_without_row, np.array([trial.held for trial in trials])),
            dict(sorted(by_name.items(), key=lambda item: -item[1])),
            float(np.exp(shares @ np.log([trial.reg for trial in trials]))),
        )


def run_trials(priors: Priors, rows: Ints, y: Ints, regs: Collection[float] = REGS) -> list[Trial]:
    """Fit the candidates to the labels `y` of `rows`. With many, screen them on a few first."""
    signs = np.where(y[:, None] == (np.arange(y.max() + 1) if y.max() > 1 else 1), 1.0, -1.0)
    features = priors.features[rows]
    common = np.argsort(-signs.sum(axis=0), kind="stable")[:_SCREENING_CLASSES]
    few_signs = signs[:_SCREENING_LABELS, common]
    grid = list(product(regs, _OFFSETS))
    screened = [_try(priors, name, grid, features[:_SCREENING_LABELS], few_signs) for name in priors.loadings]
    if few_signs.shape == signs.shape:
        if len(priors.single_columns) and regs == REGS:
            screened.append([_try_single_columns(priors, features, signs[:, 0])])
        return [trial for trials in screened for trial in trials]
    best = [max(trials, key=lambda trial: trial.evidence.sum()) for trials in screened]
    bar = max(trial.evidence.sum() for trial in best) - _HOPELESS
    kept = [trial for trial in best if trial.name == BASELINE or trial.evidence.sum() > bar]
    return [_try(priors, trial.name, [(trial.reg, trial.offset)], features, signs)[0] for trial in kept]


def _try(
    priors: Priors, name: str, grid: Sequence[tuple[float, float]], features: Floats, signs: Floats
) -> list[Trial]:
    loading = priors.loadings[name]
    X, basis = features @ loading, None
    if X.shape[1] > len(X):  # The fit lies in the span of the rows.
        basis, triangle = np.linalg.qr(X.T)
        X = triangle.T
    trials = []
    for reg, offset in grid:
        design = np.column_stack([X, np.full(len(X), offset**0.5)]) / reg**0.5
        fits = [fit_probit(design, column) for column in signs.T]
        means = np.column_stack([fit.held_mean for fit in fits])
        deviations = np.sqrt(1 + np.column_stack([fit.held_variance for fit in fits]))
        unit = deviations.mean(axis=0)
        weights = np.column_stack([fit.weights for fit in fits]) / (unit * reg**0.5)
        slopes = loading @ (weights[:-1] if basis is None else basis @ weights[:-1])
        # With a column a class, a mistake shows in two of them.
        evidence = log_ndtr(signs * means / deviations).sum(axis=1) / min(signs.shape[1], 2)
        trials.append(Trial(name, reg, offset, slopes, weights[-1] * offset**0.5, means / unit, evidence))
    return trials


def _try_single_columns(priors: Priors, features: Floats, signs: Floats) -> Trial:
    """Weigh every rule that reads one column, on a grid. No Gaussian prior can favour such rules."""
    slopes, cuts = (grid.ravel() for grid in np.meshgrid(_SLOPES, _CUTS))
    scores = slopes[:, None] * (features.T[priors.single_columns, None] - cuts[:, None])  # Column, rule, row.
    fits = np.log(_SLIPS + (1 - 2 * _SLIPS) * ndtr(signs * scores))
    totals = fits.sum(axis=2) - 0.5 * cuts**2
    shares, without_row = softmax(totals), softmax(totals[..., None] - fits, axis=(0, 1))
    held = np.sum(without_row * scores, axis=(0, 1))
    evidence = np.log(np.sum(without_row * np.exp(fits), axis=(0, 1)))
    weights = np.zeros((features.shape[1], 1))
    weights[priors.single_columns, 0] = shares @ slopes
    intercept = np.array([-np.sum(shares * slopes * cuts)])
    return Trial(ONE_COLUMN, REGS[0], 0.0, weights, intercept, held[:, None], evidence)
