"""Choose where TMPM starts.

The paper starts from the MPM of the labelled rows. Under a light regulariser that direction is mostly
noise, and the rounds stop near it. Under a very heavy one they travel far, to one of a few splits that
the data really has. Kappa cannot choose among those, since it is often highest for a split that is not
the classes'. The labels can: they weigh so little in a solution that they are as good as held out.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.linalg import eigh
from scipy.special import expit

from dtmpm.core.arrays import Floats, project
from dtmpm.core.ranking import leading
from dtmpm.engine.sample import Sample
from dtmpm.features.scaling import shape_of
from dtmpm.learners.rounds import Band, Problem, Training, train_on_sample

_ROWS = 2_000
_HEAVY_ROUNDS = 25
_SLOPE = 3.0  # Log-odds for each deviation of the scores.
_LABEL_NOISE = 0.03
# In nats. Labels flatter a split that was started from them, above all if it has stayed near their MPM.
_PAPER_HANDICAP = 8.0
_LABELS_HANDICAP = 3.0
_AXIS_HANDICAPS = (0.0, 3.0, 4.5)  # Classes differ along the first axis more often than along the next.
_WEAKNESS_HANDICAP = 10.0  # Times the log of how much closer its means are than in the labels' own splits.


def train_from_best_start(sample: Sample, problem: Problem) -> tuple[Training, Band]:
    """Run TMPM on a sample, from the paper's start or from the split that the labels like best."""
    if problem.start == "mpm" or sample.labeled.all():
        return train_on_sample(sample, problem)
    few = sample.thinned(_ROWS)
    trials = [train_on_sample(few, problem)]
    trials.append(train_on_sample(few, problem, _likeliest_split(few, problem)))
    plain, searched = (
        label_likelihood(project(few.X, training.weights), few, problem) for training, _ in trials
    )
    best = trials[int(searched + _PAPER_HANDICAP >= plain)]
    return best if few is sample else train_on_sample(sample, problem, best[0].weights)


def _settle_heavily(X: Floats, directions: Floats, counts: list[int]) -> Floats:
    """Run TMPM from each row of `directions`, as it is when reg times the identity drowns the covariances.

    The MPM is then the line between the class means. `X` is centred, and `counts` of its rows are positive.
    """
    assigned = np.zeros(0, bool)
    for _ in range(_HEAVY_ROUNDS):
        scores = directions.astype(X.dtype) @ X.T
        before, assigned = assigned, np.array(list(map(leading, scores, counts)))
        if np.array_equal(before, assigned):
            break
        directions = assigned.astype(X.dtype) @ X
    return directions.astype(np.float64)


def label_likelihood(scores: Floats, sample: Sample, problem: Problem) -> float:
    """Return the log-likelihood of the labels, with the scores cut at the class ratio."""
    unlabeled = scores[~sample.labeled]
    distances = scores[sample.labeled] - np.quantile(unlabeled, 1 - problem.class_ratio)
    margins = (2 * sample.y[sample.labeled] - 1) * distances / (unlabeled.std() or 1.0)
    return float(np.log(_LABEL_NOISE + (1 - 2 * _LABEL_NOISE) * expit(_SLOPE * margins)).sum())


def _likeliest_split(sample: Sample, problem: Problem) -> Floats:
    mean, deviation, kurtosis = shape_of(sample.X)
    standard = (sample.X / deviation - mean / deviation).astype(np.float32)
    starts, handicaps = zip(*_directions(standard, kurtosis**-0.25, sample), strict=True)
    directions = _settle_heavily(
        standard, np.array(starts), [problem.n_positive(len(standard))] * len(starts)
    )
    likelihoods = [label_likelihood(scores, sample, problem) for scores in directions @ standard.T]
    gaps = np.log(np.linalg.norm(directions, axis=1) + 1e-300)
    weakness = np.maximum(gaps[:2].min() - gaps, 0)
    return (
        directions[np.argmax(np.subtract(likelihoods, handicaps) - _WEAKNESS_HANDICAP * weakness)] / deviation
    )


def _directions(standard: Floats, damping: Floats, sample: Sample) -> Iterator[tuple[Floats, float]]:
    """Yield two lines between the labelled classes, then the main axes, with rare flags damped."""
    between = standard[sample.y == 1].mean(axis=0) - standard[sample.y == 0].mean(axis=0)
    yield between, _LABELS_HANDICAP
    yield between * damping**2, _LABELS_HANDICAP
    damped = standard * damping.astype(np.float32)
    width = len(damping)
    leading_axes = max(width - len(_AXIS_HANDICAPS), 0), width - 1
    axes = eigh((damped.T @ damped).astype(np.float64), subset_by_index=leading_axes)[1][:, ::-1]
    for (axis, handicap), sign in product(zip(axes.T, _AXIS_HANDICAPS, strict=False), (1, -1)):
        yield sign * axis * damping, handicap
