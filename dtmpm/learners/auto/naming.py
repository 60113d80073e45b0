"""Classes from their names: assign the rows to class means, and hold each mean towards its name's vector."""

from functools import partial

import numpy as np
from scipy.special import logsumexp, softmax

from dtmpm.core.arrays import Floats, Ints
from dtmpm.core.spans import VECTOR_SPAN
from dtmpm.learners.auto.candidate import (
    Candidate,
    Predictor,
    Task,
    as_scores,
    fit_temperature,
    log_likelihoods,
)
from dtmpm.learners.auto.preparation import BASELINE

_NAME = "class names"
_ROUNDS = 15
_SHARPNESS = 40.0  # In log-odds for a unit of cosine, while rows are assigned.
_HOLD = 0.35  # A name's weight in its class's mean, where the rows together have 1.
_TEMPERATURE = 15.0  # The log-odds for a unit of cosine that usually come true.
_TRIED_TEMPERATURES = _TEMPERATURE * np.array([0.25, 0.5, 1, 2])
_ODDS = 8.0  # With few labels, names that pass the test do better than all other candidates together.
# The evidence, in nats over guessing, that names must show. A few labels are no alternative to them, and
# must speak against them; twenty are one, and must speak for them.
_FIRST_BAR, _BAR_PER_LABEL, _LAST_BAR = -3.0, 0.3, 3.0


def naming_guide(names: Floats) -> Candidate:
    """`names` holds each class's description, embedded as the texts are."""
    return Candidate(_NAME, (VECTOR_SPAN,), partial(fit_names, names), lambda _: _ODDS, is_guide=True)


def fit_names(names: Floats, task: Task) -> Predictor | None:
    """The means owe nothing to the labels, so every label is held out."""
    view, examples, pool = task.view, task.examples, task.pool
    if pool is None or not view.span.embedded:
        return None
    has_text = view.span.of(pool.X).any(axis=1)
    rows = view.plain_bases(pool.X)[BASELINE][has_text].astype(np.float32)
    length = np.sqrt(np.vecdot(rows, rows).sum() / max(len(rows), 1)) or 1.0
    weights, y = as_scores(named_means(rows, names).T) / length, examples.y[: examples.n_judged]
    scores = view.plain_bases(examples.X[: len(y)])[BASELINE] @ weights
    if np.count_nonzero(examples.class_counts) > 1 and not _is_borne_out(scores, y, examples.n_classes):
        return None
    temperature = fit_temperature(scores, y, _TEMPERATURE, counted=np.ones(len(y), bool))
    meaning = "each class's texts gather near its name or description"
    return Predictor.single(
        _NAME, meaning, task, temperature * scores, weights={BASELINE: temperature * weights}
    )


def named_means(rows: Floats, names: Floats) -> Floats:
    """Return a unit vector for each class. The rows must be centred."""
    rows, names = _unit(rows), _unit(names - names.mean(axis=0)).astype(rows.dtype)
    means = names
    for _ in range(_ROUNDS):
        members = softmax(_SHARPNESS * (rows @ means.T), axis=1)
        means = _unit(_unit(members.T @ rows) + _HOLD * names)
    return means.astype(np.float64)


def _is_borne_out(scores: Floats, y: Ints, n_classes: int) -> bool:
    fits = [log_likelihoods(temperature * scores, y).sum() for temperature in _TRIED_TEMPERATURES]
    evidence = logsumexp(fits) - np.log(len(fits)) + len(y) * np.log(n_classes)
    return bool(evidence >= min(_FIRST_BAR + _BAR_PER_LABEL * len(y), _LAST_BAR))


def _unit(X: Floats) -> Floats:
    return X / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-12)
