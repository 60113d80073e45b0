"""Kernel ridge regression of the classes' indicators, whose leave-one-out scores are exact."""

import numpy as np
from scipy.linalg import lapack

from dtmpm.core.arrays import Floats
from dtmpm.engine.source import apply_maps
from dtmpm.features.centers import CentersMap, laplace_kernel
from dtmpm.features.geometry import mean_distance
from dtmpm.learners.auto.candidate import Predictor, Task, as_scores, fit_temperature

_MOST_CENTERS = 2_500
_NOISE = 0.03


def fit_kernel(task: Task) -> Predictor:
    examples, maps = task.examples, task.view.maps
    scale = 1 / (mean_distance(apply_maps(maps, task.view.sample[:200])) or 1.0)
    points = apply_maps(maps, examples.X[: max(_MOST_CENTERS, examples.n_judged)])
    scales = np.full(points.shape[1], scale)
    centers = (points[:_MOST_CENTERS] * scales).astype(np.float32)
    targets = as_scores(
        (examples.y[: len(centers), None] == np.arange(examples.n_classes)) - 1 / examples.n_classes
    )
    weights, held = _ridge(laplace_kernel(centers, centers), targets)
    others = CentersMap(scales, centers, weights)(points[len(centers) :])
    held = np.vstack([held, others])
    usual = 2.5 if examples.n_classes == 2 else 2 + 2 * np.log(examples.n_classes)
    temperature = fit_temperature(held, examples.y[: len(held)], usual)
    fitted = CentersMap(scales, centers, (weights * temperature).astype(np.float32))
    meaning = "a row has the class of the labelled rows near it"
    return Predictor.single("kernel", meaning, task, held * temperature, maps=(*maps, fitted))


def _ridge(gram: Floats, targets: Floats) -> tuple[Floats, Floats]:
    gram = gram.astype(np.float64)
    gram.flat[:: len(gram) + 1] += _NOISE
    root = lapack.dtrtri(
        lapack.dpotrf(gram.T, lower=True, overwrite_a=True)[0], lower=True, overwrite_c=True
    )[0]
    weights = root.T @ (root @ targets)
    return weights, targets - weights / np.einsum("ij,ij->j", root, root)[:, None]
