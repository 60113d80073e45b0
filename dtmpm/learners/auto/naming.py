"""Classes from their names: assign the rows to class means, and hold each mean towards its name's vector."""

from functools import partial

import numpy as np
from scipy.special import softmax

from dtmpm.core.arrays import Floats
from dtmpm.core.spans import VECTOR_SPAN
from dtmpm.learners.auto.candidate import Candidate, Predictor, Task, as_scores, fit_temperature
from dtmpm.learners.auto.preparation import BASELINE

_ROUNDS = 10
_SHARPNESS = 20.0
_HOLD = 0.5


def naming_guide(names: Floats) -> Candidate:
    """`names` holds each class's description, embedded as the texts are."""
    return Candidate("class names", (VECTOR_SPAN,), partial(fit_names, names), lambda _: 3.0, is_guide=True)


def fit_names(names: Floats, task: Task) -> Predictor | None:
    view, examples, pool = task.view, task.examples, task.pool
    if pool is None or not view.span.embedded:
        return None
    rows, names = _unit(view.plain_bases(pool.X)[BASELINE]), _unit(names - names.mean(axis=0))
    means = names
    for _ in range(_ROUNDS):
        means = _unit(_unit(softmax(_SHARPNESS * rows @ means.T, axis=1).T @ rows) + _HOLD * names)
    weights, y = as_scores(means.T), examples.y[: examples.n_judged]
    scores = view.plain_bases(examples.X[: len(y)])[BASELINE] @ weights
    temperature = fit_temperature(scores, y, 10.0, counted=np.ones(len(y), bool))
    meaning = "each class's texts gather near its name or description"
    return Predictor.single(
        "class names", meaning, task, temperature * scores, weights={BASELINE: temperature * weights}
    )


def _unit(X: Floats) -> Floats:
    return X / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-12)
