"""Turn scores into probabilities."""

import numpy as np
from scipy.special import log_softmax, softmax

from dtmpm.core.arrays import UNLABELED, Floats, Ints


def fit_sharpness(scores: Floats, y: Ints) -> float:
    """Return the log-odds per unit of score, from two equally wide Gaussians fitted to the classes."""
    positive = np.where(y == UNLABELED, scores > 0, y == 1)
    gap = scores[positive].mean() - scores[~positive].mean()
    variance = np.average([scores[~positive].var(), scores[positive].var()], weights=np.bincount(positive))
    return float(gap / max(variance, 0.01 * gap**2)) if gap > 0 else 1.0


def held_out_sharpness(held: Floats, y: Ints, row_weights: Floats, usual: float = 2.2) -> float:
    """Return the log-odds per unit of score that held-out labels support, starting from the `usual`."""
    steps = np.linspace(-3, 3, 61)
    columns = np.column_stack([np.zeros(len(held)), held]) if held.ndim == 1 else held
    fits = [
        row_weights @ log_softmax(usual * np.exp(step) * columns, 1)[np.arange(len(y)), y] for step in steps
    ]
    return float(usual * np.exp(softmax(fits - 0.5 * (steps / 0.5) ** 2) @ steps))
