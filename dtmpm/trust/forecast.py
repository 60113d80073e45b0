"""Foresee the answers that a table still needs, from a model's probabilities: an audit, and then a review.

A larger audit bounds the wrong rows more tightly, and so leaves fewer rows for review.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammainccinv, gammaincinv

from dtmpm.core.arrays import Floats, Ints
from dtmpm.trust.acceptance import most_hits
from dtmpm.trust.classes import ClassTerm, hold

_SIZES = np.unique(np.geomspace(20, 20_000, 50).astype(int))
_QUANTILES = (np.arange(16) + 0.5) / 16
_NEARLY = 1.02
_SIMULTANEOUS = 5  # A bound that holds at every cut is about as wide as one at a fifth of the risk.


class Forecast(NamedTuple):
    audit: int
    review: float

    @property
    def total(self) -> float:
        return self.audit + self.review


class Prospects(NamedTuple):
    """A sample of `n_rows` open rows, the surest first, with their predicted `labels` and all `chances`."""

    labels: Ints
    chances: Floats
    n_rows: int

    @property
    def doubts(self) -> Floats:
        return 1 - self.chances[np.arange(len(self.labels)), self.labels]

    def forecast(
        self,
        allowance: int,
        risk: float,
        scale: float = 1.0,
        terms: Sequence[ClassTerm] = (),
        known: Sequence[int] = (),
    ) -> Forecast:
        """Return the cheapest way to at most `allowance` wrong rows, if errors are `scale` times as likely.

        `known` counts the rows of each class that people have labelled.
        """
        n_rows, weight = self.n_rows, self.n_rows / max(len(self.labels), 1)
        sizes = weight * np.arange(len(self.labels) + 1)
        wrong = weight * _running(np.minimum(scale * self.doubts, 1))
        options, risk = [Forecast(n_rows, 0.0)], risk / 2 if terms else risk
        for size in _SIZES[n_rows > _SIZES].tolist():
            if size > min(option.total for option in options):
                break
            if (hits := most_hits(n_rows, size, allowance, risk)) < 0:
                continue
            # The audit cuts at the wrong row after those that it may meet.
            accepted = np.interp(gammaincinv(hits + 1, _QUANTILES) * n_rows / size, wrong, sizes)
            if terms:
                accepted = np.minimum(accepted, sizes[self._last_cut(size, risk, scale, terms, known)])
            options.append(Forecast(size, (n_rows - float(accepted.mean())) * (1 - size / n_rows)))
        least = min(option.total for option in options)
        # Of audits that cost about the same, a small one wastes less if the model is better than it thinks.
        return min(option for option in options if option.total <= _NEARLY * least)

    def _last_cut(
        self, size: int, risk: float, scale: float, terms: Sequence[ClassTerm], known: Sequence[int]
    ) -> int:
        weight, rate = self.n_rows / len(self.labels), size / self.n_rows
        risk /= _SIMULTANEOUS * sum(1 + term.is_recall for term in terms)

        def bound(chances: Floats) -> Floats:
            expected = weight * _running(np.minimum(scale * chances, 1))
            return (expected + (gammainccinv(expected * rate + 1, risk) / rate - expected)) * (1 - rate)

        holds = np.ones(len(self.labels) + 1, bool)
        for term in terms:
            is_called, chances = self.labels == term.number, self.chances[:, term.number]
            called, seen = weight * _running(is_called) * (1 - rate), weight * chances.sum() * rate
            extra, missed = bound(is_called * (1 - chances)), bound(~is_called * chances)
            holds &= hold(term, called, extra, missed, known[term.number] + seen)
        return int(np.flatnonzero(holds).max(initial=0))


def _running(values: np.ndarray) -> Floats:
    return np.append(0, np.cumsum(values))
