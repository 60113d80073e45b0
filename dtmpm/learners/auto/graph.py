"""The graph candidate: a flat and a curved model of the rows, once each is drawn towards its neighbours."""

from itertools import product

import numpy as np
from scipy.special import softmax

from dtmpm.engine.source import apply_maps
from dtmpm.features.smoothing import GaussianMap, gaussian_kernel
from dtmpm.learners.auto.candidate import Predictor, Task
from dtmpm.learners.auto.divisions import division_trial
from dtmpm.learners.auto.trials import Setting, run_trials
from dtmpm.learners.auto.view import orthonormalising

_SETTINGS = [Setting(*setting) for setting in product((1 / 2, 1 / 12, 1 / 50), (0.02, 0.5))]
_GAMMA = 0.5  # For points of variance 1.
_MOST_CENTERS = 1_000
_MOST_LABELS = 10_000
_SCREENING_LABELS = 400
_TRUST = 0.75
_DIVISION_ODDS = 0.5  # Against all the other models together.
_LEAST_ROWS = 100  # In fewer, every row is a neighbour of most others.


def fit_graph(task: Task) -> Predictor | None:
    if task.pool is None or task.pool.X.shape[0] < _LEAST_ROWS:
        return None
    clusters, examples = task.pool.clusters(task.view), task.examples
    if (variance := float(clusters.sample.var(axis=0).sum())) < 1e-8:
        return None
    y, points = examples.y[:_MOST_LABELS], apply_maps(clusters.maps, examples.X[:_MOST_LABELS])
    centers, gamma = points[:_MOST_CENTERS], _GAMMA / variance
    bumps, sample_bumps = (
        gaussian_kernel(rows, centers, gamma) for rows in (points, clusters.sample[:_MOST_CENTERS])
    )
    # Each model is its features, their mean over the pool, and the matrix that takes them to variance 1.
    mixing = orthonormalising(bumps[: len(centers)].astype(np.float64)) / np.sqrt(1 - sample_bumps.mean())
    models = [
        (points, clusters.sample.mean(axis=0), np.eye(points.shape[1]) / np.sqrt(variance)),
        (bumps, sample_bumps.mean(axis=0), mixing),
    ]
    fitted = []
    for number, (features, mean, matrix) in enumerate(models):
        design, few = (features - mean) @ matrix, max(_SCREENING_LABELS, 6 * examples.n_classes)
        trials = run_trials(design[:few], y[:few], examples.n_classes, _SETTINGS)
        if len(y) > few:
            best = max(trials, key=lambda trial: trial.evidence.sum())
            trials = run_trials(design, y, examples.n_classes, [best.setting])
        fitted += [(number, trial) for trial in trials]
    odds = np.ones(len(fitted))
    if examples.n_classes == 2:
        _, mean, matrix = models[0]
        if division := division_trial((clusters.sample - mean) @ matrix, (points - mean) @ matrix, y):
            fitted, odds = [*fitted, (0, division)], np.append(odds, _DIVISION_ODDS * len(fitted))
    evidence = _TRUST * np.array([trial.evidence for _, trial in fitted])
    totals = evidence.sum(axis=1) + np.log(odds)
    # A row must not vouch for the models that go on to score it.
    loo_scores = np.einsum(
        "tr,trc->rc", softmax(totals[:, None] - evidence, axis=0), [t.loo_scores for _, t in fitted]
    )
    weights = [np.zeros((len(mean), examples.n_scores)) for _, mean, _ in models]
    intercept = np.zeros(examples.n_scores)
    for share, (number, trial) in zip(softmax(totals), fitted, strict=True):
        _, mean, matrix = models[number]
        weights[number] += (own := share * matrix @ trial.weights)
        intercept += share * trial.intercept - mean @ own
    return Predictor.single(
        "graph with words" if clusters.uses_words else "graph",
        "the classes are clusters of the graph that joins each row to those most like it",
        task,
        loo_scores[: examples.n_judged],
        maps=(*clusters.maps, GaussianMap(weights[0], centers, weights[1], gamma)),
        intercept=intercept,
    )
