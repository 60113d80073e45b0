"""Choose the costs and the start by Wang and Shen's data-perturbation estimate of the error.

Labels are redrawn at random and the model is refitted. The more its predictions follow the redrawn
labels, the more its training error flatters it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from dtmpm.core.arrays import Floats
from dtmpm.core.dc import WIDTHS, descend
from dtmpm.core.losses import Logistic
from dtmpm.engine.cluster import prefer_processes
from dtmpm.engine.sample import Sample
from dtmpm.engine.tasks import run_tasks
from dtmpm.learners.large_margin.problem import Design, Formulation
from dtmpm.learners.large_margin.settings import AUTO_GRIDS, LargeMarginSettings
from dtmpm.learners.large_margin.starts import start_functions, supervised

REDRAW_RATE = 0.5

_LEAST_PROBABILITY = 0.05
_LOGISTIC_COST = 10.0
_PERTURBATIONS = (10, 40)
_SAMPLE_VALUES = 2**17
_SAMPLE_ROWS = (200, 1_000)
_TASK_VALUES = 2**17
_TOL = 1e-3  # Only the signs of the refits count, and those settle long before the objective does.


class GridPoint(NamedTuple):
    start: str
    C1: float
    C2: float
    C3: float

    @property
    def costs(self) -> Floats:
        return np.array([self[1:]], dtype=np.float64)


@dataclass(frozen=True)
class Refits:
    """Fits of each label vector (the first axis) under each candidate (the second).

    `predictions` are the signs of f on the labelled rows. `distances` are the means over the
    unlabelled rows of (2p - 1 - sign f)^2, where p is the rough probability of the positive class.
    """

    predictions: Floats
    distances: Floats


def candidates(settings: LargeMarginSettings) -> list[GridPoint]:
    grids = [sorted({float(value) for value in settings.grid(name)}) for name in AUTO_GRIDS]
    return [GridPoint(start, *costs) for start in settings.starts for costs in product(*grids)]


def choose(grid: list[GridPoint], errors: Floats, collapses: Callable[[GridPoint], bool]) -> int:
    """Return the position of the lowest error. Ties go to the costs nearest the defaults.

    A fit that puts every row in one class ignores the redrawn labels, so lopsided labels give it a
    low estimate. It is chosen only if there is nothing else.
    """
    defaults = candidates(LargeMarginSettings())[0].costs
    distances = [np.abs(np.log(candidate.costs / defaults)).sum() for candidate in grid]
    order = np.lexsort(np.array([distances, np.round(errors, 10)])).tolist()
    return next((position for position in order if not collapses(grid[position])), order[0])


def estimate_errors(sample: Sample, formulation: Formulation, settings: LargeMarginSettings) -> Floats:
    """Return the estimated error of each of `candidates(settings)`."""
    size = int(np.clip(_SAMPLE_VALUES // sample.X.shape[1], *_SAMPLE_ROWS))
    rows = Design.of_sample(sample.thinned(size), formulation.coordinates)
    log_odds = supervised(rows, rows.signs[None], Logistic(), _LOGISTIC_COST)[0]
    labeled_p, unlabeled_p = (
        expit(X @ log_odds).clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        for X in (rows.plain_labeled, rows.unlabeled)
    )
    count = settings.n_perturbations or int(np.clip(len(rows.signs), *_PERTURBATIONS))
    signs = np.vstack([rows.signs, perturb(rows.signs, labeled_p, count, settings.random_state)])
    refits = _refit_all(rows, formulation, settings, signs, unlabeled_p)
    shares = rows.labeled_weights / rows.labeled_weights.sum()
    return perturbation_estimate(signs, labeled_p, shares, refits, has_unlabeled=len(unlabeled_p) > 0)


def perturb(signs: Floats, probabilities: Floats, count: int, seed: int) -> Floats:
    """Return `count` copies of the labels, in which some have been redrawn from `probabilities`."""
    redrawn, outcomes = np.random.default_rng(seed).random((2, count, len(signs)))
    return np.where(redrawn < REDRAW_RATE, np.where(outcomes < probabilities, 1.0, -1.0), signs)


def perturbation_estimate(
    signs: Floats, p: Floats, shares: Floats, refits: Refits, *, has_unlabeled: bool = True
) -> Floats:
    """Return training error + covariance penalty + correction. The first label vector is the given one."""
    given, perturbed, predictions = signs[0], signs[1:], refits.predictions[1:]
    degrees = len(perturbed) - 1
    training = (refits.predictions[0] != given) @ shares
    k = REDRAW_RATE * (1 + (1 - REDRAW_RATE) * ((given + 1) / 2 - p) ** 2 / (p * (1 - p)))
    covariances = np.einsum("dci,di->ci", predictions, perturbed - perturbed.mean(axis=0)) / (degrees * k)
    gaps = refits.distances[1:] - (2 * p - 1 - predictions) ** 2 @ shares
    return training + covariances @ shares / 2 + has_unlabeled * gaps.sum(axis=0) / degrees / 4


def _refit_all(
    rows: Design, formulation: Formulation, settings: LargeMarginSettings, signs: Floats, unlabeled_p: Floats
) -> Refits:
    distinct, copies = np.unique(signs, axis=0, return_inverse=True)
    # Small problems are cheaper in large batches, and large ones spread better over workers.
    n_groups = int(np.ceil(len(distinct) * (rows.labeled.size + rows.unlabeled.size) / _TASK_VALUES))
    groups = np.array_split(distinct, min(n_groups, len(distinct)))
    prefer_processes()
    refit = partial(_refit, rows, formulation, settings, unlabeled_p)
    results = list(run_tasks(refit, [(group,) for group in groups], title="Tuning"))
    return Refits(
        np.concatenate([result.predictions for result in results])[copies],
        np.concatenate([result.distances for result in results])[copies],
    )


def _refit(
    rows: Design, formulation: Formulation, settings: LargeMarginSettings, unlabeled_p: Floats, signs: Floats
) -> Refits:
    grid = candidates(settings)
    functions = {
        start: start_functions(start, rows, signs, formulation.ratio, settings.random_state)
        for start in settings.starts
    }
    predictions = np.empty((len(signs), len(grid), len(rows.signs)), dtype=np.int8)
    distances = np.empty(predictions.shape[:2])
    guesses = None
    # One batch for each C3, whose first convex steps are warm-started from those of the last batch.
    for C3 in sorted({candidate.C3 for candidate in grid}):
        columns = [column for column, candidate in enumerate(grid) if candidate.C3 == C3]
        costs = np.concatenate([np.repeat(grid[column].costs, len(signs), axis=0) for column in columns])
        descent = descend(
            formulation.objective(rows, costs, np.tile(signs, (len(columns), 1))),
            formulation.points(np.concatenate([functions[grid[column].start] for column in columns])),
            tol=max(settings.tol, _TOL),
            max_iter=settings.max_iter,
            widths=WIDTHS[:1],
            pinned=formulation.coordinates.intercept_position,
            guesses=guesses,
        )
        guesses = descent.first_steps
        f = formulation.coordinates.classifiers(descent.points).reshape(len(columns), len(signs), -1)
        f = f.swapaxes(0, 1)
        predictions[:, columns] = np.where(f @ rows.plain_labeled.T > 0, 1, -1)
        gaps = 2 * unlabeled_p - 1 - np.where(f @ rows.unlabeled.T > 0, 1, -1)
        distances[:, columns] = gaps**2 @ rows.unlabeled_weights
    return Refits(predictions, distances)
