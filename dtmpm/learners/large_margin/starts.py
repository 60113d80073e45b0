"""Where the descent starts. It ends at a nearby local minimum, so this matters as much as the costs.

Each start gives one linear function, in the solver's coordinates, for each row of `signs`.
"""

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats
from dtmpm.core.dc import descend
from dtmpm.core.losses import Hinge, Loss
from dtmpm.core.objective import LossTerm, Objective
from dtmpm.engine.source import Source
from dtmpm.learners.large_margin.adviser import Adviser
from dtmpm.learners.large_margin.problem import Design
from dtmpm.learners.tmpm.fit import TMPMSettings, fit_tmpm

_SVM_COST = 10.0  # For rows at unit distance from their mean.


def start_functions(start: str, rows: Design, signs: Floats, ratio: float | None, seed: int) -> Floats:
    if start == "svm" or (start == "search" and len(rows.unlabeled) == 0):
        return supervised(rows, signs, Hinge(), _SVM_COST)
    functions = np.zeros((len(signs), rows.unlabeled.shape[1]))
    functions[:, -1] = np.sign(signs.sum(axis=1))  # Redrawn labels may all agree, which leaves a constant.
    mixed = np.flatnonzero((signs > 0).any(axis=1) & (signs < 0).any(axis=1))
    if start == "search":
        adviser = Adviser(rows, seed)
        for problem in mixed:
            functions[problem] = adviser.nearest_function(adviser.log_odds(signs[problem]))
        return functions
    X = np.concatenate([rows.plain_labeled, rows.unlabeled])[:, :-1]
    for problem in mixed:
        positive = signs[problem] > 0
        weights, intercept = (
            _centroid(X, positive) if start == "centroid" else _tmpm(X, positive, ratio, seed)
        )
        spread = np.std(X @ weights) or 1.0
        functions[problem] = np.append(weights, intercept) / spread
    return functions


def supervised(rows: Design, signs: Floats, loss: Loss, cost: float) -> Floats:
    """Fit the labelled rows alone. The total variance weighs the norm, so that `cost` has no units."""
    X = rows.plain_labeled
    variance = np.concatenate([X, rows.unlabeled]).var(axis=0).sum()
    weights = np.tile(cost * rows.labeled_weights, (len(signs), 1))
    penalty = np.full((len(signs), X.shape[1]), variance or 1.0)
    penalty[:, -1] = 0
    objective = Objective.of((LossTerm(loss, X, weights, signs),), penalty)
    return descend(objective, np.zeros_like(penalty), tol=1e-5, max_iter=20).points


def _centroid(X: Floats, positive: Floats) -> tuple[Floats, float]:
    """Cut across the line between the labelled classes' means, at the mean of all rows."""
    labeled = X[: len(positive)]
    weights = labeled[positive].mean(axis=0) - labeled[~positive].mean(axis=0)
    return weights, -X.mean(axis=0) @ weights


def _tmpm(X: Floats, positive: Floats, ratio: float | None, seed: int) -> tuple[Floats, float]:
    y = np.concatenate([positive, np.full(len(X) - len(positive), UNLABELED)]).astype(np.int32)
    settings = TMPMSettings(
        class_ratio=ratio or "auto", reg_kind="isotropic", reduction="none", random_state=seed
    )
    model = fit_tmpm(Source.of_arrays(X, y), settings).model
    return model.weights, float(model.intercept)
