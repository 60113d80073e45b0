"""Kernel ridge regression of the classes' indicators, in a metric that stresses the columns that matter.

A first fit shows how steeply the scores change along each column, and a second weighs the columns by that.
"""

import numpy as np
from scipy.linalg import get_lapack_funcs

from dtmpm.core.arrays import Floats
from dtmpm.engine.source import apply_maps
from dtmpm.features.centers import CentersMap, laplace_kernel
from dtmpm.features.geometry import mean_distance
from dtmpm.learners.auto.candidate import Predictor, Task, as_scores, fit_temperature

_MOST_CENTERS = 2_500
_METRIC_LABELS = 500
_METRIC_CLASSES = 8
_METRIC_FOLDS = 4
_METRIC_NOISE = 0.1
_NOISES = (0.03, 0.3, 2.0)


def fit_kernel(task: Task) -> Predictor:
    examples, maps = task.examples, task.view.maps
    sample = apply_maps(maps, task.view.sample[:200])
    most_centers = max(int(task.share * _MOST_CENTERS), 2)
    points = apply_maps(maps, examples.X[: max(most_centers, examples.n_judged)])
    y, count = examples.y[: len(points)], min(len(points), most_centers)
    targets = as_scores((y[:, None] == np.arange(examples.n_classes)) - 1 / examples.n_classes)
    few = np.arange(min(count, _METRIC_LABELS))
    scales = _metric(points[few], targets[few], sample)
    gram = _gram(points[few] * scales)
    noise = min(_NOISES, key=lambda noise: np.sum((_ridge(gram, targets[few], noise)[1] - targets[few]) ** 2))
    centers = (points[:count] * scales).astype(np.float32)
    weights, loo_scores = _ridge(_gram(centers), targets[:count], noise)
    # The labels that shaped the metric are scored in metrics that were shaped without them.
    n_folds = min(_METRIC_FOLDS, count) if count < 2 * _METRIC_LABELS else 1
    for fold in (few[number::n_folds] for number in range(n_folds)):
        others = np.setdiff1d(np.arange(count), fold)[:_METRIC_LABELS]
        gram = _gram(points[:count] * _metric(points[others], targets[others], sample))
        loo_scores[fold] = _ridge(gram, targets[:count], noise)[1][fold]
    loo_scores = np.vstack([loo_scores, CentersMap(scales, centers, weights)(points[count:])])
    temperature = fit_temperature(
        loo_scores, y, 2.5 if examples.n_classes == 2 else 2 + 2 * np.log(examples.n_classes)
    )
    fitted = CentersMap(scales, centers, (weights * temperature).astype(np.float32))
    meaning = "a row has the class of the labelled rows near it"
    return Predictor.single("kernel", meaning, task, loo_scores * temperature, maps=(*maps, fitted))


def _metric(points: Floats, targets: Floats, sample: Floats) -> Floats:
    """Return scales under which the rows of `sample` lie about 1 apart."""
    points = (points / (mean_distance(sample) or 1.0)).astype(np.float32)
    gram = _gram(points)
    weights = _ridge(gram, targets, _METRIC_NOISE)[0].astype(np.float32)
    slopes = gram / np.maximum(-np.log(gram + 1e-30), 0.1)
    steepness = np.full(points.shape[1], 1e-20)
    for column in weights.T[np.argsort(-targets.sum(axis=0), kind="stable")[:_METRIC_CLASSES]]:
        steepness += np.mean(((slopes * column) @ points - (slopes @ column)[:, None] * points) ** 2, axis=0)
    scales = np.sqrt(steepness / steepness.mean())
    return scales / (mean_distance(sample * scales) or 1.0)


def _gram(points: Floats) -> Floats:
    points = points.astype(np.float32, copy=False)
    return laplace_kernel(points, points)


def _ridge(gram: Floats, targets: Floats, noise: float) -> tuple[Floats, Floats]:
    """Return the weights, and each row's exact scores with its own targets left out."""
    gram, targets = gram.copy(), targets.astype(gram.dtype)  # The noise keeps float32 well conditioned.
    factorise, invert = get_lapack_funcs(("potrf", "trtri"), (gram,))
    gram.flat[:: len(gram) + 1] += noise
    factor, failed = factorise(gram.T, lower=True, overwrite_a=True)
    if failed:  # Rounding has spoilt the distances between rows very far out.
        return np.zeros_like(targets), np.zeros_like(targets)
    root = invert(factor, lower=True, overwrite_c=True)[0]
    weights = root.T @ (root @ targets)
    return weights, targets - weights / np.einsum("ij,ij->j", root, root)[:, None]
