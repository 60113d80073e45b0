"""Shares of a population, with intervals, from a sample that was drawn with unequal chances."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import betainccinv

from dtmpm.core.arrays import Floats, Ints, Mask

_STRATUM_ROWS = 25  # Fewer would make the weights, and so the estimates, noisy.


@dataclass(frozen=True)
class Survey:
    """Each sampled row stands for `weights` rows of its stratum, itself included."""

    weights: Floats
    strata: Ints

    @classmethod
    def of(cls, population: Ints, bands: Ints, groups: Ints, chances: Floats, least_group: int) -> "Survey":
        """Weigh sampled rows so that they add up to `population`, which counts rows by band and group.

        A stratum is a run of bands within one group. Groups with under `least_group` sampled rows are pooled.
        """
        sampled = np.bincount(groups, minlength=population.shape[1])
        is_small = sampled < least_group
        pool = (
            is_small.argmax()
            if sampled[is_small].sum() >= min(least_group, _STRATUM_ROWS)
            else sampled.argmax()
        )
        merged = np.where(is_small, pool, np.arange(len(sampled)))
        stratum_of = np.zeros(population.shape, np.intp)
        for group in np.unique(merged):
            runs = _runs(np.bincount(bands[merged[groups] == group], minlength=len(population)))
            stratum_of[:, merged == group] = stratum_of.max() + 1 + runs[:, None]
        strata = stratum_of[bands, groups]
        sizes = np.bincount(stratum_of.ravel(), population.ravel())
        return cls(sizes[strata] / np.bincount(strata, 1 / chances)[strata] / chances, strata)

    def share(self, hits: Mask, among: Mask) -> Floats:
        """Estimate, for each column, the share of hits among some rows. It is NaN if none was sampled."""
        total = self.weights @ among
        return np.divide(self.weights @ hits, total, out=np.full(len(total), np.nan), where=total > 0)

    def upper(self, hits: Mask, among: Mask, tail: float, room: Mask | None = None) -> Floats:
        """Bound each column's share from above. `room` marks the rows like which a hit may have been missed.

        This is Clopper and Pearson's bound (Biometrika 26, 1934), generalised as by Fay and Feuer
        (Statistics in Medicine 16, 1997): one more hit is imagined, of the greatest weight that it could
        have, and a beta distribution is given the estimate's mean and variance. So a sample with few hits
        or none still leaves room for those that it missed.
        """
        unseen = np.maximum(self.weights - 1, 0)
        extra = np.full(hits.shape[1], unseen.max())
        if room is not None:
            extra = np.where(room.any(axis=0), (room * unseen[:, None]).max(axis=0), extra)
        total = self.weights @ among + extra
        mean = np.divide(self.weights @ hits + extra, total, out=np.ones(len(total)), where=total > 0)
        spread = self._variance(hits - mean * among) + (extra * (1 - mean)) ** 2
        is_open = (spread > 1e-9) & (mean > 0) & (mean < 1)
        size = np.where(is_open, mean * (1 - mean) * total**2 / np.maximum(spread, 1e-9), 1)
        return np.where(is_open, betainccinv(mean * size, (1 - mean) * size, tail), mean.clip(0, 1))

    def lower(self, hits: Mask, among: Mask, tail: float, room: Mask | None = None) -> Floats:
        return 1 - self.upper(among & ~hits, among, tail, room)

    def _variance(self, values: Floats) -> Floats:
        """Return the variance of each column's weighted total."""
        rows = np.arange(len(self.weights))
        members = sparse.csr_array((self.weights, (self.strata, rows)))
        means = (members @ values)[self.strata] / members.sum(axis=1)[self.strata, None]
        sizes = np.bincount(self.strata)[self.strata]
        factors = self.weights * np.maximum(self.weights - 1, 0) * sizes / np.maximum(sizes - 1, 1)
        return factors @ (values - means) ** 2


def _runs(counts: Ints) -> Ints:
    """Number runs of bands that each hold enough rows. What is left over joins the last.

    >>> _runs(np.array([30, 0, 20, 10, 40, 3])).tolist()
    [0, 1, 1, 1, 2, 2]
    """
    runs, run, held = np.empty(len(counts), np.intp), 0, 0
    for band, count in enumerate(counts.tolist()):
        runs[band], held = run, held + count
        if held >= _STRATUM_ROWS:
            run, held = run + 1, 0
    return np.minimum(runs, max(run - 1, 0))
