"""Logistic regression, for more labels or classes than the priors can use well."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.learners.auto.candidate import Predictor, Task, as_scores, fit_temperature, log_likelihoods
from dtmpm.learners.auto.linear import MOST_LABELS, SPANNING_ROWS
from dtmpm.learners.auto.preparation import BASELINE
from dtmpm.learners.auto.view import is_wide

_LEAST_PER_CLASS = 15  # With fewer, least squares on the indicators does as well.
_COSTS = (3.0, 30.0, 300.0)  # For rows of unit length. Each is tried only if the one before it gained.
_STEPS = 100
_TOLERANCE = 1e-3
_UNSEEN = -30.0


def fit_logistic(task: Task) -> Predictor | None:
    examples = task.examples
    sample = task.view.plain_bases(task.view.sample)[BASELINE]
    is_many = len(examples) > (SPANNING_ROWS if is_wide(sample) else MOST_LABELS)
    if not is_many and (examples.n_classes == 2 or len(examples) < _LEAST_PER_CLASS * examples.n_classes):
        return None
    length = float(np.sqrt((sample * sample).sum() / sample.shape[0])) or 1.0
    X, y = (task.view.plain_bases(examples.X)[BASELINE] / length).astype(np.float32), examples.y
    held, cost = np.zeros((examples.n_judged, examples.n_classes)), None
    for train, test in examples.folds():
        solver, best = _Solver(X[train], y[train], examples.n_classes), -np.inf
        for trial in _COSTS if cost is None else [cost]:
            weights, intercept = solver.solve(trial)
            scores = X[test] @ weights + intercept
            if (fit := log_likelihoods(scores, y[test]).sum()) <= best:
                break
            held[test], best, cost = scores, fit, trial
    weights, intercept = _Solver(X, y, examples.n_classes).solve(cost or _COSTS[0])
    temperature = fit_temperature(held := as_scores(held), y[: len(held)], usual=1.0)
    return Predictor.single(
        "logistic regression",
        "there are labels enough to learn each class's weights from them alone",
        task,
        held * temperature,
        weights={BASELINE: as_scores(weights) * (temperature / length)},
        intercept=as_scores(intercept[None])[0] * temperature,
    )


class _Solver:
    """Starts each solve from the last, and gives a column to every class, even one with no row here."""

    def __init__(self, X: Matrix, y: Ints, n_classes: int) -> None:
        from sklearn.linear_model import LogisticRegression

        self.X, self.y, self.n_classes = sparse.csr_matrix(X) if sparse.issparse(X) else X, y, n_classes
        self.learner: Any = LogisticRegression(max_iter=_STEPS, tol=_TOLERANCE / n_classes, warm_start=True)

    def solve(self, cost: float) -> tuple[Floats, Floats]:
        weights, intercept = np.zeros((self.X.shape[1], self.n_classes)), np.full(self.n_classes, _UNSEEN)
        present = np.unique(self.y)
        intercept[present] = 0
        if len(present) > 1:
            with warnings.catch_warnings(action="ignore"):  # Stopping early only regularises.
                self.learner.set_params(C=cost).fit(self.X, self.y)
            columns = present[1:] if len(present) == 2 else present
            weights[:, columns], intercept[columns] = self.learner.coef_.T, self.learner.intercept_
        return weights, intercept
