"""How hints follow from the true classes, as far as a few labels show."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, logit, logsumexp, softmax

from dtmpm.core.arrays import Floats, Ints

_SKILLS = np.linspace(0.05, 0.95, 19)
_SKILL_PRIOR = np.log(_SKILLS**2 * (1 - _SKILLS) / np.sum(_SKILLS**2 * (1 - _SKILLS)))
_EVENNESS = np.array([2.0, 6.0, 20.0, 60.0])  # The labels that a class needs to show errors of its own.
_SLOPES = np.linspace(0, 2, 11)
_POOL_WORTH = 0.1  # Of a row that has only a model's opinion, against one with a label.
_CLUELESS = 0.05  # The chance that a model of the labels agrees with good hints no more than with any.


class Confusion(NamedTuple):
    """A hint is right by `skill`, and else a guess. Each class strays from that by a Dirichlet law.

    `prior` and `counts` are by class and hint. `evidence` is the log of the odds that the labels give to the
    hints' telling anything.
    """

    prior: Floats
    counts: Ints
    skill: float
    evidence: float

    @classmethod
    def of(cls, counts: Ints, meant: Ints, shares: Floats) -> "Confusion":
        """`meant` is the class that each hint names, and `shares` how common each is."""
        right = (meant == np.arange(len(counts))[:, None]) * shares
        right = np.where(right.any(axis=1, keepdims=True), right, shares)
        right /= right.sum(axis=1, keepdims=True)
        guess = (shares + (meant >= 0) / max(int(np.sum(meant >= 0)), 1)) / 2
        guess /= guess.sum()
        fits = np.array(
            [[_fit(counts, even * (s * right + (1 - s) * guess)) for even in _EVENNESS] for s in _SKILLS]
        )
        fits += _SKILL_PRIOR[:, None] - np.log(len(_EVENNESS))
        chances = softmax(fits)
        skill, evenness = chances.sum(axis=1) @ _SKILLS, np.exp(chances.sum(axis=0) @ np.log(_EVENNESS))
        evidence = logsumexp(fits) - counts.sum(axis=0) @ np.log(shares)
        return cls(evenness * (skill * right + (1 - skill) * guess), counts, float(skill), float(evidence))

    @property
    def chances(self) -> Floats:
        """The probability of each hint for a row of each class."""
        total = self.prior + self.counts
        return total / total.sum(axis=1, keepdims=True)

    def without(self, y: Ints, codes: Ints) -> Floats:
        """Return the chances of each labelled row's own class, as they are without that row."""
        total = (self.prior + self.counts)[y] - (codes[:, None] == np.arange(self.counts.shape[1]))
        return total / total.sum(axis=1, keepdims=True)


def _fit(counts: Ints, prior: Floats) -> float:
    totals, seen = prior.sum(axis=1), counts > 0
    by_cell = gammaln(prior[seen] + counts[seen]) - gammaln(prior[seen])
    return float(by_cell.sum() + np.sum(gammaln(totals) - gammaln(totals + counts.sum(axis=1))))


def agreement_evidence(beliefs: Floats, meant: Ints) -> float:
    """Return the log of the odds that hints tell anything, from how a model of the labels agrees with them.

    Thousands of rows show what twenty labels cannot: whether the agreement is more than chance.
    """
    beliefs, meant = beliefs[meant >= 0], meant[meant >= 0]
    if len(meant) < 2:
        return 0.0
    beliefs = beliefs - beliefs.mean(axis=0)
    shares = np.bincount(meant, minlength=beliefs.shape[1]) / len(meant)
    spread = np.sqrt(np.sum(beliefs**2 @ shares - (beliefs @ shares) ** 2))
    z = beliefs[np.arange(len(meant)), meant].sum() / (spread + 1e-12)
    usual = 1 + 0.1 * len(meant)  # The variance of z, for hints that tell something.
    related = max(z, 0) ** 2 / 2 * (1 - 1 / usual) - np.log(usual / 4) / 2
    return float(np.logaddexp(np.log(_CLUELESS), np.log1p(-_CLUELESS) + min(related, 5.0)))


def probability_worth(
    sure: Floats, beliefs: Floats, is_labeled: np.ndarray, right: float, n_classes: int
) -> float:
    """Return the log-odds that a unit of a hint's stated ones is worth.

    `beliefs` holds the chance that each hint is `right`, by a label or else by a model that has not seen it.
    """
    chances = expit(logit(right) + _SLOPES[:, None] * sure)
    fits = np.log(beliefs * chances + (1 - beliefs) * (1 - chances) / (n_classes - 1) + 1e-9)
    return float(softmax(fits @ np.where(is_labeled, 1.0, _POOL_WORTH) - _SLOPES) @ _SLOPES)
