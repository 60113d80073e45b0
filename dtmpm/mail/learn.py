"""Learn spam from a few labels and an unknown spam share.

TMPM needs the share, and from a wrong one it finds some other division of the mail, such as one
mailing list against the rest. So it runs from many shares on the leading few components, the labels
choose among the results, and the winner is refined on all components.
"""

from dataclasses import dataclass, replace
from math import log

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Mask, project
from dtmpm.core.moments import Moments, column_variances
from dtmpm.core.mpm import regulariser_matrix, solve_mpm
from dtmpm.engine.sample import Sample
from dtmpm.learners.calibration import fit_sharpness
from dtmpm.learners.model import Model
from dtmpm.learners.tmpm.boundary import Boundary
from dtmpm.learners.tmpm.rounds import Problem, Training, train_on_sample

_SHARES = (0.015, 0.04, 0.1, 0.2, 0.35, 0.5, 0.7, 0.88)
_SEARCH_COMPONENTS = 32
_SEARCH_ROWS = 4_000
_SEARCH_REG = 2.0
_REG = 1.0
_LABEL_WEIGHT = 40  # A label counts as this many unlabelled rows, until labels hold the largest share.
_MAX_LABEL_SHARE = 2 / 3
# The search's charges, in log kappa. They were chosen on other splits than the published ones.
_MARGIN = 0.25  # The class means are 1 apart.
_MARGIN_COST = 0.4
_ODDNESS_COST = 0.02
_HELD_COST = 0.6  # A small, tight cluster has a high kappa, but only while its share is held.
# Labelled ham often comes from one corner of the mail, and "all the rest is spam" agrees with it.
_SHARE_COST = 0.8
_REPLY_COST = 3.0
_SHARE_STEPS = 8


@dataclass(frozen=True)
class _Division:
    """One way to divide a sample: a trained direction and a cut."""

    sample: Sample
    training: Training
    intercept: float

    @property
    def scores(self) -> Floats:
        return project(self.sample.X, self.training.weights) + self.intercept

    @property
    def share(self) -> float:
        return float(np.mean(self.scores[~self.sample.labeled] > 0))

    @property
    def mistakes(self) -> int:
        return int(np.count_nonzero(((self.scores > 0) != (self.sample.y == 1)) & self.sample.labeled))

    def recut(self) -> "_Division":
        """Cut where the scores say, rather than where the share does."""
        scores, y = self.scores, self.sample.y
        spam = np.where(y == UNLABELED, scores > 0, y == 1)
        low, high = scores[~spam].mean(), scores[spam].mean()
        if high <= low:
            return self
        variance = np.var(scores - np.where(spam, high, low))
        # Two Gaussians' cut, with half the prior odds: all of them would let a small class dwindle.
        cut = (low + high) / 2 + variance / (high - low) * log(np.sum(~spam) / np.sum(spam)) / 2
        return replace(self, intercept=self.intercept - float(cut))


def learn(sample: Sample, replies: Mask, last: Ints) -> Model:
    """Fit on embedded messages with labels of both classes.

    `replies` marks the rows that answer another message. `last` holds the last model's classes.
    """
    n_labeled = sum(sample.class_counts)
    label_share = min(
        _LABEL_WEIGHT * n_labeled / (_LABEL_WEIGHT * n_labeled + sample.n_unlabeled), _MAX_LABEL_SHARE
    )
    if sample.labeled.all():
        weights, intercept = _from_labels(sample, _REG)
    else:
        spam = _search(sample, replies, last)
        problem = Problem(float(spam[~sample.labeled].mean()), _REG, "isotropic", label_share=label_share)
        held = _divide(sample, problem, _direction(sample, spam.astype(int), _REG))
        best = min(_follow_share(held), held, key=lambda division: division.mistakes)
        weights, intercept = best.training.weights, best.intercept
    sharpness = fit_sharpness(project(sample.X, weights) + intercept, sample.y)
    return Model((), weights, np.array(intercept), sharpness)


def _search(sample: Sample, replies: Mask, last: Ints) -> Mask:
    """Return the rows on the spam side of the best division of the leading components."""
    leading = sample.X[:, :_SEARCH_COMPONENTS]
    coarse = replace(sample, X=leading / np.maximum(np.linalg.norm(leading, axis=1, keepdims=True), 1e-9))
    small = coarse.thinned(_SEARCH_ROWS)
    from_labels = _from_labels(small, 5 * _SEARCH_REG)[0]
    starts = [(share, from_labels) for share in _SHARES]
    if (said := last[~sample.labeled & (last != UNLABELED)]).size:
        starts.append((float(said.mean()), _direction(coarse, last, _SEARCH_REG)))
    held = [_divide(small, Problem(share, _SEARCH_REG, "isotropic"), start) for share, start in starts]
    replies = replies[np.searchsorted(sample.row_numbers, small.row_numbers)]
    merits = [(_merit(division, replies), division) for division in map(_follow_share, held)]
    merits += [(_merit(division, replies) - _HELD_COST, division) for division in held]
    best = max(merits, key=lambda pair: pair[0])[1]
    return replace(best, sample=coarse).scores > 0


def _divide(sample: Sample, problem: Problem, start: Floats) -> _Division:
    training, band = train_on_sample(sample, problem, start)
    boundary = Boundary.after(project(band.X, training.weights), int(band.assigned.sum()))
    return _Division(sample, training, boundary.intercept)


def _follow_share(division: _Division) -> _Division:
    """Alternate between a cut for the direction and a direction for the cut's share."""
    for _ in range(_SHARE_STEPS):
        problem, division = division.training.problem, division.recut()
        if abs(division.share - problem.class_ratio) < 0.002:
            return division
        division = _divide(
            division.sample, replace(problem, class_ratio=division.share), division.training.weights
        )
    return division.recut()


def _merit(division: _Division, replies: Mask) -> float:
    """Reward separation, and charge for whatever makes a division unlike spam against ham."""
    scores, y = division.scores, division.sample.y
    margins = (scores * (2 * y - 1))[y != UNLABELED]
    shortfall = np.clip(_MARGIN - margins, 0, 3 * _MARGIN).sum()  # Bounded, since a label may be wrong.
    reply_share = float(replies[scores > 0].mean()) if np.any(scores > 0) else 0.0
    return (
        log(max(division.training.separation.kappa, 1e-9))
        - _MARGIN_COST * shortfall
        - _ODDNESS_COST * _oddness(division)
        - _SHARE_COST * division.share
        - _REPLY_COST * reply_share
    )


def _oddness(division: _Division) -> float:
    """Return how untypical the labelled spam is of the spam side, as a negative log-likelihood."""
    labeled, side = division.sample.class_moments()[1], division.training.positive
    gap, covariance = labeled.mean - side.mean, side.covariance + 0.15 * division.training.regulariser
    return float(labeled.count * gap @ np.linalg.lstsq(covariance, gap)[0] / 2)


def _from_labels(sample: Sample, reg: float) -> tuple[Floats, float]:
    ham, spam = sample.class_moments()
    separation = solve_mpm(spam, ham, _regulariser(sample, reg))
    return separation.weights, separation.intercept


def _direction(sample: Sample, guesses: Ints, reg: float) -> Floats:
    classes = np.where(sample.labeled, sample.y, guesses)
    negative, positive = (Moments.of(sample.X, np.flatnonzero(classes == k)) for k in range(2))
    return solve_mpm(positive, negative, _regulariser(sample, reg)).weights


def _regulariser(sample: Sample, reg: float) -> Floats:
    return regulariser_matrix("isotropic", reg, column_variances(sample.X))
