"""Foresee the answers that a table still needs, from a model's probabilities: an audit, and then a review.

A larger audit bounds the wrong rows more tightly, and so leaves fewer rows for review.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammainccinv, gammaincinv

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.trust.acceptance import most_hits
from dtmpm.trust.classes import ClassTerm, hold
from dtmpm.trust.risk import Terms

_SIZES = np.unique(np.geomspace(20, 20_000, 50).astype(int))
_QUANTILES = (np.arange(16) + 0.5) / 16
_NEARLY = 1.02
_STEPS = 24  # Counts of wrong rows at which an audit is imagined to cut.
_KNOTS = 128  # A bound is worked out at so many counts, and interpolated between them.
_UNFORESEEN = 0.25
_SIMULTANEOUS = 5  # A bound that holds at every cut is about as wide as one at a fifth of the risk.


class Forecast(NamedTuple):
    audit: int
    review: float

    @property
    def total(self) -> float:
        return self.audit + self.review


class Goal(NamedTuple):
    """What an audit is to show at this `risk`. For the table, an `allowance` of the open rows may be wrong.

    `classes` are the terms for a class by its number, and `known` the rows of each that count as right.
    """

    terms: Terms
    risk: float
    allowance: int
    classes: Sequence[ClassTerm] = ()
    known: Sequence[int] = ()


class Prospects(NamedTuple):
    """A sample of `n_rows` open rows, the surest first, with their predicted `labels` and all `chances`.

    However sure the model is, a row is also wrong with the chance `unforeseen`.
    """

    labels: Ints
    chances: Floats
    n_rows: int
    unforeseen: float = 0.0

    @classmethod
    def of(cls, labels: Ints, doubts: Floats, sizes: Ints) -> "Prospects":
        """Share each row's doubt among the other classes by their `sizes`."""
        is_own = labels[:, None] == np.arange(len(sizes))
        others = ~is_own * (sizes + 1)
        chances = others * (doubts / others.sum(axis=1))[:, None] + is_own * (1 - doubts[:, None])
        return cls(labels, chances, int(sizes.sum()))

    @property
    def doubts(self) -> Floats:
        return 1 - self.chances[np.arange(len(self.labels)), self.labels]

    def scaled(self, factors: float | Floats) -> "Prospects":
        """Multiply the doubts, all alike or row by row."""
        chances = self.chances * np.reshape(factors, (-1, 1))
        chances[np.arange(len(chances)), self.labels] += 1 - chances.sum(axis=1)
        return self._replace(chances=chances)

    def at(self, positions: Ints) -> "Prospects":
        return self._replace(labels=self.labels[positions], chances=self.chances[positions])

    def thinned(self, size: int) -> "Prospects":
        """Keep about so many rows, evenly within each class, so that a rare one keeps its share."""
        step = max(len(self.labels) // size, 1)
        return self.at(np.sort(np.argsort(self.labels, kind="stable")[step // 2 :: step]))

    def forecast(self, goal: Goal, scale: float = 1.0) -> Forecast:
        """Return the cheapest way to the goal, if errors are `scale` times as likely."""
        n_rows, options = self.n_rows, [Forecast(self.n_rows, 0.0)]
        for size in _SIZES[n_rows > _SIZES].tolist() if len(self.labels) else ():
            if size > min(option.total for option in options):
                break
            if accepted := self.accepted(goal, size, scale):
                options.append(Forecast(size, (n_rows - accepted) * (1 - size / n_rows)))
        least = min(option.total for option in options)
        # Of audits that cost about the same, a small one wastes less if the model is better than it thinks.
        return min(option for option in options if option.total <= _NEARLY * least)

    def accepted(self, goal: Goal, size: int, scale: float = 1.0) -> float:
        """Return how many rows an audit of this size is expected to place before its cut."""
        n_rows, risk = self.n_rows, goal.risk / 2 if goal.classes else goal.risk
        sizes = np.linspace(0, n_rows, len(self.labels) + 1)
        last = sizes[self._classes_hold(goal, size, risk, scale)].max(initial=0)
        wrong = self._expected(scale * (self.doubts + self.unforeseen))

        def cuts(hits: int | Floats) -> Floats:
            """The audit cuts at the wrong row after those that it may meet, which luck moves."""
            return np.minimum(
                np.interp(gammaincinv(hits + 1, _QUANTILES) * n_rows / size, wrong, sizes), last
            )

        if goal.terms.is_table:
            hits = most_hits(n_rows, size, goal.allowance, risk)
            return float(cuts(hits).mean()) if hits >= 0 else 0.0
        limit = goal.terms.max_error
        steps = np.unique(np.linspace(0, limit * size, _STEPS).round())[:, None]
        found, bounds = cuts(steps), gammainccinv(steps + 1, risk / _SIMULTANEOUS) * n_rows / size
        return float(np.where(bounds <= limit * found, found, 0).max(axis=0).mean())

    def _classes_hold(self, goal: Goal, size: int, risk: float, scale: float) -> Mask:
        holds, rate = np.ones(len(self.labels) + 1, bool), size / self.n_rows
        for term in goal.classes:
            share = risk / (_SIMULTANEOUS * sum(1 + each.is_recall for each in goal.classes))
            is_called, chances = self.labels == term.number, self.chances[:, term.number]
            called, seen = self._expected(is_called) * (1 - rate), size * chances.mean() * goal.terms.is_table
            extra = self._bound(scale * is_called * (1 - chances), size, share)
            missed = self._bound(scale * ~is_called * chances, size, share)
            holds &= hold(term, called, extra, missed, goal.known[term.number] + seen)
        return holds

    def _expected(self, chances: np.ndarray) -> Floats:
        """Count the rows of some kind before each cut."""
        return self.n_rows / len(self.labels) * np.append(0, np.cumsum(np.minimum(chances, 1)))

    def _bound(self, chances: Floats, size: int, risk: float) -> Floats:
        """Return what an audit that meets its share of them shows of those that it does not meet."""
        rate, expected = size / self.n_rows, self._expected(chances)
        hits = np.expm1(np.linspace(0, np.log1p(expected[-1] * rate), _KNOTS))
        margin = np.interp(expected * rate, hits, gammainccinv(hits + 1, risk) - hits) / rate
        return expected * (1 - rate) + margin * np.sqrt(1 - rate)


def unforeseen_error(n_labels: int) -> float:
    """Return the share of rows of kinds that so many labels have not shown, which no model knows to doubt.

    An audit that leaves no room for them fails at the first that it meets.
    """
    return _UNFORESEEN / max(n_labels, 1)


def least_for_recall(n_rows: int, share: float, least: float, risk: float) -> int:
    """Return the audit that shows the recall of a class with this `share`, if the model misses no row of it.

    >>> least_for_recall(100_000, 0.001, 0.9, 0.01)
    29302
    """
    unseen = -np.log(risk)  # So many missed rows, over the sampling rate, may have gone unnoticed.
    return int(np.ceil(n_rows * unseen / (unseen + (1 - least) / least * share * n_rows)))
