"""Turn scores into probabilities."""

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints


def fit_sharpness(scores: Floats, y: Ints) -> float:
    """Return the log-odds per unit of score, from two equally wide Gaussians fitted to the classes."""
    positive = np.where(y == UNLABELED, scores > 0, y == 1)
    gap = scores[positive].mean() - scores[~positive].mean()
    variance = np.average([scores[~positive].var(), scores[positive].var()], weights=np.bincount(positive))
    return float(gap / max(variance, 0.01 * gap**2)) if gap > 0 else 1.0
