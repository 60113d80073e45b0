"""Carry a large-margin fit from the sample to all rows, in a few passes and bounded memory.

Between its kinks a hinge is a straight line, so rows far from any kink need only enter as sums. A
pass keeps a band of rows, each with a chance that grows to 1 near a kink and a weight of one over
that chance. The sums make up the difference between the band and all rows, so that the stand-in has
the true value and gradient where the pass was made. A soft edge keeps to the budget even when most
rows sit on a kink, as they do with categorical data, and serves smooth losses too.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Matrix, project, slabs
from dtmpm.core.dc import WIDTHS, descend
from dtmpm.core.hashing import row_uniforms
from dtmpm.core.losses import Grouping, Loss
from dtmpm.core.objective import Objective
from dtmpm.engine.source import Block, require_finite
from dtmpm.learners.base import Checkpoint
from dtmpm.learners.large_margin.problem import Design, Formulation
from dtmpm.learners.large_margin.settings import LargeMarginSettings
from dtmpm.learners.space import Space

BAND_BYTES = 2**27  # In float64. The driver holds up to twice this while it gathers the band.
MAX_PASSES = 8
BAND_WIDTH = WIDTHS[2]

_MAX_BAND_ROWS = 150_000
_KINK_REACH = 0.05  # About how far a score moves between the sample's solution and the final one.
_MAX_REJECTIONS = 2
_BAND_ROUNDS = (4, 32)  # Few at first, or they fit the band's noise; more once its promises come true.


@dataclass(frozen=True)
class Progress:
    """The best point so far, the objective on all rows after each pass, and the point to try next.

    `promised` is the gain that the last band, in `band_rounds` rounds, foresaw at that point.
    """

    best: Floats
    trial: Floats
    values: Floats
    promised: float = 0.0
    band_rounds: int = _BAND_ROUNDS[0]
    rejections: int = 0
    converged: bool = False


def refine(
    space: Space,
    formulation: Formulation,
    costs: Floats,
    point: Floats,
    settings: LargeMarginSettings,
    checkpoint: Checkpoint | None,
) -> Progress:
    saved = checkpoint.load("large-margin-passes") if checkpoint else None
    progress = Progress(**saved) if saved else Progress(point, point, np.empty(0))
    while not progress.converged and len(progress.values) <= min(settings.max_iter, MAX_PASSES - 1):
        progress = _advance(progress, stand_in(space, formulation, costs, progress.trial), settings)
        if checkpoint:
            checkpoint.save("large-margin-passes", vars(progress))
    return progress


def _advance(progress: Progress, objective: Objective, settings: LargeMarginSettings) -> Progress:
    """Accept the trial if the objective fell, and propose the next; otherwise shorten the step."""
    best, trial, values = progress.best, progress.trial, progress.values
    value, previous = objective(trial[None])[0], values[-1] if len(values) else np.inf
    if not value < previous:
        rejections = progress.rejections + 1
        shorter, values = best + (trial - best) / 4, np.append(values, previous)
        return Progress(best, shorter, values, rejections=rejections, converged=rejections == _MAX_REJECTIONS)
    values, enough = np.append(values, value), settings.tol * value
    if previous - value <= enough:
        return Progress(trial, trial, values, converged=True)
    trusted = 0 < progress.promised < 2 * (previous - value)
    rounds = min(4 * progress.band_rounds, _BAND_ROUNDS[1]) if trusted else _BAND_ROUNDS[0]
    descent = descend(objective, trial[None], tol=settings.tol, max_iter=rounds, widths=[BAND_WIDTH])
    promised = float(value - descent.values[-1][0])
    return Progress(trial, descent.points[0], values, promised, rounds, converged=bool(promised <= enough))


@dataclass(frozen=True)
class _Survey:
    """How a pass treats one kind of row: the labelled, scored by f, or the unlabelled, scored by g."""

    labeled: bool
    loss: Loss
    weights: Floats
    intercept: float
    reach: float = np.inf

    def margins(self, X: Matrix, y: Ints) -> tuple[Ints, Floats, Floats]:
        """Return the positions, signs and margins of the rows of this kind."""
        rows = np.flatnonzero((y != UNLABELED) == self.labeled)
        few = 2 * len(rows) < len(y)
        scores = project(X[rows], self.weights) if few else project(X, self.weights)[rows]
        signs = np.where(y[rows] == 0, -1.0, 1.0)
        return rows, signs, signs * (scores + self.intercept)

    def chances(self, margins: Floats) -> Floats:
        distances = np.zeros_like(margins)
        if self.loss.kinks:
            distances = np.min([np.abs(margins - kink) for kink in self.loss.kinks], axis=0)
        return np.minimum(self.reach / (np.minimum(distances, 1e3) + _KINK_REACH) ** 2, 1)


@dataclass(frozen=True)
class _Found:
    """One kind of row in one block: those in the band, and the sums by which they fall short of all."""

    X: Matrix
    signs: Floats
    weights: Floats
    value: float
    slope: float
    gradient: Floats


def stand_in(space: Space, formulation: Formulation, costs: Floats, point: Floats) -> Objective:
    """Make one pass, and return an objective that agrees with the one on all rows around `point`."""
    coordinates, n_unlabeled = formulation.coordinates, max(space.source.n_unlabeled, 1)
    visit = partial(_visit, _surveys(space, formulation, point), space.sample.seed + 2)
    labeled, unlabeled = zip(*space.source.scan(visit, "Refining"), strict=True)
    rows = Design(
        coordinates.with_offset_columns(coordinates.of_parts([found.X for found in labeled])),
        np.concatenate([found.signs for found in labeled]),
        np.concatenate([found.weights for found in labeled]),
        coordinates.of_parts([found.X for found in unlabeled]),
        np.concatenate([found.weights for found in unlabeled]) / n_unlabeled,
    )
    C1, row_cost = costs[0, 0], costs[0, 1] / n_unlabeled
    pulls = [
        coordinates.of_sum(
            np.sum([found.gradient for found in kind], axis=0), sum(found.slope for found in kind)
        )
        for kind in (labeled, unlabeled)
    ]
    linear = C1 * coordinates.with_offset_columns(pulls[0])
    linear[: len(pulls[1])] += row_cost * pulls[1]
    constant = C1 * sum(found.value for found in labeled) + row_cost * sum(found.value for found in unlabeled)
    objective = replace(
        formulation.objective(rows, costs), linear=linear[None], constant=constant - linear @ point
    )
    # Sums are straight lines for ever, so without a tether the intercept could follow one without end.
    return objective.tethered(coordinates.intercept_position, point)


def _surveys(space: Space, formulation: Formulation, point: Floats) -> list[_Survey]:
    """Share the budget between the two kinds of row, and find from the sample how far each band reaches."""
    sample, coordinates, source = space.sample, formulation.coordinates, space.source
    labeled_bytes, unlabeled_bytes = 8 * coordinates.n_parameters, 8 * len(coordinates.basis)
    n_labeled = min(source.n_labeled, BAND_BYTES // 2 // labeled_bytes, _MAX_BAND_ROWS)
    n_unlabeled = min((BAND_BYTES - n_labeled * labeled_bytes) // unlabeled_bytes, _MAX_BAND_ROWS)
    counts = np.array([*source.class_counts, source.n_unlabeled])
    stands_for = counts[sample.y] / np.bincount(sample.y % 3)[sample.y % 3]
    surveys = []
    for survey, budget, total in (
        (_Survey(True, formulation.loss, *coordinates.f(point)), n_labeled, source.n_labeled),
        (_Survey(False, Grouping(formulation.loss), *coordinates.g(point)), n_unlabeled, source.n_unlabeled),
    ):
        if total > budget:
            rows, _, margins = survey.margins(sample.X, sample.y)
            survey = _within_budget(survey, margins, stands_for[rows], budget)
        surveys.append(survey)
    return surveys


def _within_budget(survey: _Survey, margins: Floats, stands_for: Floats, budget: int) -> _Survey:
    low, high = -20.0, 7.0
    for _ in range(20):
        middle = (low + high) / 2
        fits = replace(survey, reach=10**middle).chances(margins) @ stands_for <= budget
        low, high = (middle, high) if fits else (low, middle)
    return replace(survey, reach=10**low)


def _visit(surveys: list[_Survey], seed: int, block: Block) -> list[_Found]:
    X, y = block.features(), block.labels()
    draws = row_uniforms(block.row_numbers, seed)
    found = []
    for survey in surveys:
        rows, signs, margins = survey.margins(X, y)
        require_finite(margins, rows + block.start)
        chances = survey.chances(margins)
        kept = draws[rows] < chances
        shortfalls = 1 - kept / chances
        slopes = survey.loss.derivatives(margins, BAND_WIDTH)[0] - survey.loss.excess_slope(margins)
        slopes *= signs * shortfalls
        value = float(shortfalls @ survey.loss(margins))
        gradient = _weighted_sum(X, rows[slopes != 0], slopes[slopes != 0])
        found.append(_Found(X[rows[kept]], signs[kept], 1 / chances[kept], value, slopes.sum(), gradient))
    return found


def _weighted_sum(X: Matrix, rows: Ints, weights: Floats) -> Floats:
    total = np.zeros(X.shape[1])
    for part in slabs(len(rows), X.shape[1]):
        total += weights[part] @ X.take(rows[part], axis=0).astype(np.float64, copy=False)
    return total
