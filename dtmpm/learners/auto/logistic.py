"""Logistic regression, for more labels or classes than the priors can use well."""

from collections.abc import Sequence

import numpy as np

from dtmpm.core.arrays import Floats, Matrix
from dtmpm.core.lbfgs import minimize_lbfgs
from dtmpm.learners.auto.candidate import Predictor, Task, as_scores, fit_temperature, log_likelihoods
from dtmpm.learners.auto.linear import MOST_LABELS, SPANNING_ROWS
from dtmpm.learners.auto.preparation import BASELINE
from dtmpm.learners.auto.view import is_wide

_LEAST_PER_CLASS = 15  # With fewer, least squares on the indicators does as well.
_COSTS = (3.0, 30.0, 300.0)  # For rows of unit length. Each is tried only if the one before it gained.
_STEPS = 60  # Stopping early only regularises.
_TOLERANCE = 2e-4


def fit_logistic(task: Task) -> Predictor | None:
    examples = task.examples
    sample = task.view.plain_bases(task.view.sample)[BASELINE]
    # The priors span only some wide rows, and fit only some labels. Class means fit all, given three classes.
    is_spanned = len(examples) <= SPANNING_ROWS or not is_wide(sample)
    least = MOST_LABELS + 1 if examples.n_classes == 2 else _LEAST_PER_CLASS * examples.n_classes
    if is_spanned and len(examples) < least:
        return None
    length = float(np.sqrt((sample * sample).sum() / sample.shape[0])) or 1.0
    X, y = (task.view.plain_bases(examples.X)[BASELINE] / length).astype(np.float32), examples.y
    is_member = y[:, None] == np.arange(examples.n_classes)
    loo_scores, cost, solution = np.zeros((examples.n_judged, examples.n_classes)), None, None
    for train, test in examples.folds():
        # A fold starts afresh, since the fold before it was taught by its held-out rows.
        own, best, start = [X[train]], -np.inf, None
        for trial in _COSTS if cost is None else [cost]:
            start = solve_logistic(own, is_member[train], 1 / trial, start)
            scores = X[test] @ start[:-1] + start[-1]
            if (fit := log_likelihoods(scores, y[test]).sum()) <= best:
                break
            loo_scores[test], best, cost, solution = scores, fit, trial, start
    solution = as_scores(solve_logistic([X], is_member, 1 / (cost or _COSTS[0]), solution))
    temperature = fit_temperature(loo_scores := as_scores(loo_scores), y[: len(loo_scores)], usual=1.0)
    return Predictor.single(
        "logistic regression",
        "there are labels enough to learn each class's weights from them alone",
        task,
        loo_scores * temperature,
        weights={BASELINE: solution[:-1] * (temperature / length)},
        intercept=solution[-1] * temperature,
    )


def solve_logistic(
    bases: Sequence[Matrix], answers: Floats, penalty: float, start: Floats | None = None
) -> Floats:
    """Fit `answers`, (rows, classes), which may be probabilities, from the bases side by side.

    Return a row of weights for each of their columns, and a last row of intercepts.
    """
    cuts, answers = np.cumsum([basis.shape[1] for basis in bases]), answers.astype(np.float32)

    def loss(solution: Floats) -> tuple[float, Floats]:
        *weights, intercept = np.split(solution, cuts)
        scores = sum((basis @ own for basis, own in zip(bases, weights, strict=True)), intercept)
        scores -= scores.max(axis=1, keepdims=True)
        value = penalty / 2 * np.vdot(solution[:-1], solution[:-1]) - np.vecdot(answers, scores).sum(
            dtype=float
        )
        totals = np.exp(scores, out=scores).sum(axis=1, keepdims=True)
        scores /= totals
        scores -= answers
        slopes = [basis.T @ scores + penalty * own for basis, own in zip(bases, weights, strict=True)]
        return value + np.log(totals).sum(dtype=float), np.vstack([*slopes, scores.sum(axis=0)])

    start = np.zeros((cuts[-1] + 1, answers.shape[1])) if start is None else start
    return minimize_lbfgs(loss, start.astype(np.float32), _STEPS, _TOLERANCE).astype(np.float64)
