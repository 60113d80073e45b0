"""Turn scores into probabilities: find the log-odds per unit of score, a model's `logit_scale`."""

import numpy as np
from scipy.special import log_softmax, softmax

from dtmpm.core.arrays import UNLABELED, Floats, Ints

_LOG_FACTORS = np.linspace(-4, 4, 81)
_PRIOR_DEVIATION = 0.5  # In the log of the scale, before any label is seen.
_CUT_DISCOUNT = 0.4
_MAX_LABELS = 10_000


def fit_logit_scale(scores: Floats, y: Ints) -> float:
    """Calibrate a two-class model on the rows that it was trained on; y may hold UNLABELED."""
    labeled = y != UNLABELED
    positive = np.where(labeled, y == 1, scores > 0)
    gap = scores[positive].mean() - scores[~positive].mean()
    if not gap > 0:
        return 1.0
    variance = np.average([scores[~positive].var(), scores[positive].var()], weights=np.bincount(positive))
    # Two Gaussians would give gap / variance, but cutting the scores in two has hidden their overlap.
    usual = _CUT_DISCOUNT * gap / max(variance, 0.01 * gap**2)
    rows = np.flatnonzero(labeled)[:: 1 + labeled.sum() // _MAX_LABELS]
    logit_scale = held_out_logit_scale(scores[rows], y[rows], np.ones(len(rows)), usual)
    # An overfitted model scores its own labels further from the cut than other rows.
    own, others = np.abs(scores[labeled]).mean(), np.abs(scores[~labeled]).sum() / max((~labeled).sum(), 1)
    return float(logit_scale * (others / own if 0 < others < own else 1.0))


def held_out_logit_scale(scores: Floats, y: Ints, row_weights: Floats, usual: float) -> float:
    """Start from the `usual` scale and move as far as the labels `y` of these scores demand.

    A few labels are often all on the right side, and the likeliest scale would then be infinite.
    """
    columns = np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores
    own_class = np.arange(len(y)), y
    fits = [
        row_weights @ log_softmax(factor * columns, 1)[own_class] for factor in usual * np.exp(_LOG_FACTORS)
    ]
    return float(usual * np.exp(softmax(fits - 0.5 * (_LOG_FACTORS / _PRIOR_DEVIATION) ** 2) @ _LOG_FACTORS))
