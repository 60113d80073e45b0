"""Linear discriminant analysis: a mean for each class, and one covariance that all the classes teach.

Least squares on the indicators lets many classes mask one another, and logistic regression must learn each
class from its own few labels. Here a class needs only its mean, which is shrunk as far as it is uncertain.
"""

import numpy as np

from dtmpm.core.arrays import Floats, Ints
from dtmpm.learners.auto.candidate import Predictor, Task, class_members, fit_temperature
from dtmpm.learners.auto.preparation import BASELINE
from dtmpm.learners.auto.view import is_wide

_LEAST_CLASSES = 3
_LEAST_PER_CLASS = 8  # On average. With fewer, the priors do as well on tables and better on vectors.
_PRIOR_LABELS = 5  # Of each class, added to its count: a dozen labels say little of its share.


def fit_discriminant(task: Task) -> Predictor | None:
    examples, n_classes = task.examples, task.examples.n_classes
    if n_classes < _LEAST_CLASSES or len(examples) < _LEAST_PER_CLASS * n_classes:
        return None
    if is_wide(task.view.plain_bases(examples.X[:1])[BASELINE]):
        return None
    X, y = task.view.plain_bases(examples.X)[BASELINE].astype(np.float64), examples.y
    loo_scores = np.empty((examples.n_judged, n_classes))
    for train, test in examples.folds():
        weights, intercept = discriminants(X[train], y[train], n_classes)
        loo_scores[test] = X[test] @ weights + intercept
    weights, intercept = discriminants(X, y, n_classes)
    temperature = fit_temperature(loo_scores, y[: len(loo_scores)], usual=1.0)
    return Predictor.single(
        "class means",
        "each class is a cloud of the same shape about its own mean",
        task,
        loo_scores * temperature,
        weights={BASELINE: weights * temperature},
        intercept=intercept * temperature,
    )


def discriminants(X: Floats, y: Ints, n_classes: int) -> tuple[Floats, Floats]:
    """Return the weights, (columns, classes), and intercepts of the classes' log-probabilities."""
    counts, center, width = np.bincount(y, minlength=n_classes)[:, None], X.mean(axis=0), X.shape[1]
    means = class_members(y, n_classes) @ (X - center) / np.maximum(counts, 1)
    residuals, n_present = X - center - means[y], np.count_nonzero(counts)
    # The covariance is drawn towards a round one, which counts for as many rows as there are columns.
    scatter, freedom = residuals.T @ residuals, max(len(y) - n_present, 1)
    roundness = np.trace(scatter) / freedom + 1e-3 * np.sum(means**2) / n_present + 1e-12
    whitening = np.linalg.inv(np.linalg.cholesky((scatter + roundness * np.eye(width)) / (freedom + width))).T
    # Along each principal axis of the means, what is not their own noise is the spread of the true means.
    whitened = means @ whitening
    spreads, axes = np.linalg.eigh(whitened.T @ whitened / n_present)
    spreads = np.maximum(spreads - np.mean(1 / counts[counts > 0]), 0)
    shrunk = whitened @ axes * (counts * spreads / (1 + counts * spreads))
    weights = whitening @ axes @ shrunk.T
    return weights, np.log(counts[:, 0] + _PRIOR_LABELS) - np.vecdot(shrunk, shrunk) / 2 - center @ weights
