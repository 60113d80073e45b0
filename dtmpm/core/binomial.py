"""Clopper and Pearson's bounds on a share (Biometrika 26, 1934). Each fails with at most the chance `tail`.

>>> [round(float(bound(1, 20, 0.025)), 4) for bound in (least_share, most_share)]
[0.0013, 0.2487]
>>> float(least_share(0, 20, 0.025)), float(most_share(20, 20, 0.025))
(0.0, 1.0)
"""

import numpy as np

from dtmpm.core.arrays import Floats


def most_share(hits: Floats | float, n_trials: float, tail: float) -> Floats:
    from scipy.special import betainccinv  # Commands that only read labels start without it.

    return np.where(hits < n_trials, betainccinv(hits + 1, n_trials - hits, tail), 1.0)


def least_share(hits: Floats | float, n_trials: float, tail: float) -> Floats:
    return 1 - most_share(n_trials - hits, n_trials, tail)
