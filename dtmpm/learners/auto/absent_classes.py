"""Fit only the classes that have labels, so that knowing of others cannot change the result."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dtmpm.core.arrays import Floats, Mask
from dtmpm.features.linear import LinearMap
from dtmpm.learners.auto.candidate import Predictor, by_class
from dtmpm.learners.auto.ensemble import Ensemble
from dtmpm.learners.auto.examples import Examples

_UNLIKELY = 3.0  # How far an absent class's log-odds lie below the mean of the others'.


def fit_present(fit: Callable[[Examples], Ensemble], examples: Examples) -> Ensemble:
    """The result has a score for every class, but never predicts an absent one."""
    is_present = examples.class_counts > 0
    if is_present.all() or is_present.sum() < 2:
        return fit(examples)
    present = replace(examples, y=(np.cumsum(is_present) - 1)[examples.y], n_classes=int(is_present.sum()))
    ensemble = fit(present)
    mixing = by_class(np.eye(present.n_scores)) @ evening(is_present)[is_present]
    members = [
        (candidate, replace(task, examples=examples), _widened(predictor, mixing, -_UNLIKELY * ~is_present))
        for candidate, task, predictor in ensemble.members
    ]
    return replace(ensemble, members=members)


def evening(is_present: Mask) -> Floats:
    """Return the map of scores that puts an absent class amid the others."""
    if len(is_present) == 2:
        return np.eye(1)
    return np.where(is_present, np.eye(len(is_present)), is_present[:, None] / is_present.sum())


def _widened(predictor: Predictor, mixing: Floats, shift: Floats) -> Predictor:
    return replace(
        predictor,
        loo_scores=predictor.loo_scores @ mixing + shift,
        intercept=predictor.intercept @ mixing + shift,
        weights={name: weights @ mixing for name, weights in predictor.weights.items()},
        maps=(*predictor.maps, LinearMap(mixing)) if predictor.maps else (),
        baseline=predictor.baseline and _widened(predictor.baseline, mixing, shift),
    )
