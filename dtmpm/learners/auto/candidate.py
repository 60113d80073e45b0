"""What a candidate is given, and what it gives back.

Scores here are log-odds with a column for each class, or one column in all for two classes.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_expit, log_softmax

from dtmpm.core.arrays import Floats, Ints, Mask, Matrix
from dtmpm.features.base import FeatureMap
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.view import View

_ENOUGH_SCORES, _ENOUGH_ROWS = 50_000, 300

Finalists = Mapping[
    str, tuple[float, float]
]  # The priors that did best on the first labels, with their settings.


@dataclass(frozen=True)
class Task:
    """`regs` are the noise levels that the priors try, and `n_rows` the rows that the model must label.

    In an audition, `examples` are only a `share` of the labels, and a limit on labels should shrink with it.
    `finalists` are those of a fit whose first labels were the same.
    """

    view: View
    examples: Examples
    regs: Collection[float]
    n_rows: int
    seed: int
    pool: Pool | None = None
    share: float = 1.0
    finalists: Finalists | None = None


class Component(NamedTuple):
    """One of the models that a predictor averages, with its `share` and its own held-out loss."""

    name: str
    meaning: str
    share: float
    loss: float


@dataclass(frozen=True)
class Predictor:
    """A fitted candidate. `loo_scores` scores each judged row with its own label left out,
    alone or as one of a fold.

    Its scores are `intercept`, plus the view's bases times `weights`, plus the output of `maps` if it
    has any. Weights on one view fold into one linear model. `baseline` is a predictor like this one
    that owes the unlabelled rows nothing.
    """

    view: View
    parts: list[Component]
    loo_scores: Floats
    intercept: Floats
    weights: Mapping[str, Floats]
    maps: tuple[FeatureMap, ...] = ()
    reg: float | None = None
    baseline: "Predictor | None" = None
    finalists: Finalists | None = None

    @classmethod
    def single(
        cls,
        name: str,
        meaning: str,
        task: Task,
        loo_scores: Floats,
        *,
        maps: tuple[FeatureMap, ...] = (),
        weights: Mapping[str, Floats] | None = None,
        intercept: Floats | None = None,
    ) -> "Predictor":
        fits = log_likelihoods(loo_scores, task.examples.y[: len(loo_scores)])
        loss = -float(fits.mean()) if len(fits) else np.nan
        intercept = np.zeros(loo_scores.shape[1]) if intercept is None else intercept
        return cls(
            task.view, [Component(name, meaning, 1.0, loss)], loo_scores, intercept, weights or {}, maps
        )


@dataclass(frozen=True)
class Candidate:
    """`fit` is tried on each view of the `kinds` given, and returns None where it has nothing to add.

    `odds` gives, for a number of labels, its weight before they are read. A guide has guesses of its own for
    the pool's rows. It must fit any labels, even none, and lets the fit have classes without a label.
    """

    name: str
    kinds: tuple[str, ...]
    fit: Callable[[Task], Predictor | None]
    odds: Callable[[int], float]
    is_curved: bool = False
    is_guide: bool = False


def log_likelihoods(scores: Floats, y: Ints) -> Floats:
    """Return the log of the probability that each row's scores give to its label."""
    if scores.shape[1] == 1:
        return log_expit(np.where(y == 1, scores[:, 0], -scores[:, 0]))
    return log_softmax(scores, axis=1)[np.arange(len(y)), y]


def by_class(scores: Floats) -> Floats:
    """Return a column for each class, even if there are only two."""
    return np.hstack([-scores, scores]) / 2 if scores.shape[1] == 1 else scores


def as_scores(columns: Floats) -> Floats:
    """Undo `by_class`."""
    return columns[:, 1:] - columns[:, :1] if columns.shape[1] == 2 else columns


def fit_temperature(
    loo_scores: Floats, y: Ints, usual: float, deviation: float = 0.5, counted: Mask | None = None
) -> float:
    """Return the factor that best turns held-out scores into log-odds.

    Its logarithm has a Gaussian prior about that of `usual`, with this standard `deviation`.
    """
    rows = np.flatnonzero(has_company(y) if counted is None else counted)[
        : rows_to_score(loo_scores.shape[1])
    ]
    scores = by_class(loo_scores[rows])
    scores = scores - scores[np.arange(len(rows)), y[rows], None]
    logarithm = np.log(usual)
    for _ in range(20):
        scaled = np.exp(logarithm) * scores
        odds = np.exp(scaled - scaled.max(axis=1, keepdims=True, initial=0))
        odds /= odds.sum(axis=1, keepdims=True)
        means = np.vecdot(odds, scaled)
        slope = means.sum() + (logarithm - np.log(usual)) / deviation**2
        step = np.clip(slope / (np.sum(np.vecdot(odds, scaled**2) - means**2) + deviation**-2), -0.7, 0.7)
        logarithm -= step
        if abs(step) < 0.01:
            break
    return float(np.exp(logarithm))


def rows_to_score(n_scores: int) -> int:
    """Return how many rows are enough to compare settings by, where each row costs a score for each class."""
    return max(_ENOUGH_SCORES // n_scores, _ENOUGH_ROWS)


def class_members(y: Ints, n_classes: int) -> Matrix:
    """Return the sparse matrix, (classes, rows), that sums the rows of each class."""
    return sparse.csr_array((np.ones(len(y)), (y, np.arange(len(y)))), (n_classes, len(y)))


def has_company(y: Ints) -> np.ndarray:
    """The only label of a class cannot be predicted once it is held out, so it is no test of a candidate."""
    return np.bincount(y)[y] > 1
