"""Which labels to switch, for a fixed direction.

The paper's condition (5): a positive row scoring t_i and a negative one scoring t_j may swap when
t_i < t_j and (t_i + t_j) / 2 lies between the two class means. Every such swap raises kappa.
"""

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.core.mpm import Separation


def bulk_switches(scores: Floats, assigned: Mask, separation: Separation, weight: float) -> tuple[Ints, Ints]:
    """Return the rows to demote and to promote; none only if no pair meets condition (5).

    Switching every row on the wrong side of the cut nearly always raises kappa. Where it would
    not, the guarded pairs do. Each row stands for `weight` rows.
    """
    low, high = _candidates(scores, assigned)
    paired = min(len(low), len(high))
    count = np.count_nonzero(scores[low[:paired]] < scores[high[:paired]])
    demoted, promoted = low[:count], high[:count]
    if count == 0 or separation.switched(scores[demoted], scores[promoted], weight).kappa > separation.kappa:
        return demoted, promoted
    return guarded_switches(scores, assigned, separation, weight)


def guarded_switches(
    scores: Floats, assigned: Mask, separation: Separation, weight: float
) -> tuple[Ints, Ints]:
    """Sweep once through the candidates, pairing the lowest positive with the highest negative."""
    low, high = _candidates(scores, assigned)
    lows, highs = scores[low].tolist(), scores[high].tolist()
    top, bottom = separation.positive.mean, separation.negative.mean
    pairs = []
    i = j = 0
    while i < len(lows) and j < len(highs) and lows[i] < highs[j]:
        middle = (lows[i] + highs[j]) / 2
        # The paper prints these two cases the other way round, and so can miss a pair.
        if middle > top:
            j += 1
        elif middle < bottom:
            i += 1
        else:
            pairs.append((low[i], high[j]))
            top += (highs[j] - lows[i]) * weight / separation.positive.count
            bottom -= (highs[j] - lows[i]) * weight / separation.negative.count
            i, j = i + 1, j + 1
    demoted, promoted = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
    return demoted, promoted


def has_partner(scores: Floats, partners: Floats, separation: Separation, *, positive: bool) -> Mask:
    """Mark the rows of one class that meet condition (5) with any of the other's sorted `partners`."""
    first = np.searchsorted(partners, 2 * separation.negative.mean - scores, side="left")
    last = np.searchsorted(partners, 2 * separation.positive.mean - scores, side="right")
    if positive:
        return np.maximum(first, np.searchsorted(partners, scores, side="right")) < last
    return first < np.minimum(last, np.searchsorted(partners, scores, side="left"))


def _candidates(scores: Floats, assigned: Mask) -> tuple[Ints, Ints]:
    """Return the positives below some negative, rising, and the negatives above some positive, falling."""
    lowest = np.where(assigned, scores, np.inf).min(initial=np.inf)
    highest = np.where(assigned, -np.inf, scores).max(initial=-np.inf)
    low = np.flatnonzero(assigned & (scores < highest))[::-1]
    high = np.flatnonzero(~assigned & (scores > lowest))
    return low[np.argsort(scores[low], kind="stable")], high[np.argsort(-scores[high], kind="stable")]
