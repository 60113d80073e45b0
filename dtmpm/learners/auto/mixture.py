"""Trust the unlabelled rows where they plainly are separate Gaussian classes, and the labels agree.

Twenty labels cannot place a boundary or a class ratio as well as thousands of rows can. But nearly any
cloud can be cut in two, so the mixture must fit rows that it has not seen, and leave a valley between them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr, softmax

from dtmpm.core.arrays import Floats
from dtmpm.core.spans import TABLE_SPAN, VECTOR_SPAN
from dtmpm.engine.source import apply_maps
from dtmpm.features.geometry import distinct_rows
from dtmpm.learners.auto.candidate import Candidate, Predictor, Task, as_scores, log_likelihoods
from dtmpm.learners.auto.ensemble import Ensemble
from dtmpm.learners.auto.view import AXES, axis_deviations, orthonormalising

_MOST_CLASSES = 10
_ROWS_PER_COLUMN = 20  # With fewer, some direction splits even one Gaussian in two.
_SEARCH_ROWS = 2_000
_LEAST_CLASS_ROWS = 15
_MOST_STEPS, _MEANS_STEPS = 40, 10
_SETTLED = 1e-3  # The mean change in a row's probabilities.
_LEAST_GAP = 3.0  # In deviations. Closer Gaussians overlap on 7% of their rows, and skew can pass for them.
_MISFIT = 0.06  # Of the smallest class: how many rows may lie elsewhere than the mixture says, beyond chance.
# The variance of the rows' squared lengths, over a Gaussian's. Beyond it, a tail can pass for a class.
_HEAVY_TAILS = 2.0
_MOST_BEND = 0.1  # A correlation. With few rows, chance allows more.
_MOST_SKEW, _SKEW_BY_CHANCE = 0.2, 0.01
_SLIPS = 0.01
_MOST_LOSS = 0.15  # In nats a label, beyond `_TRUST`. At the least gap, the mixture itself expects that much.
_TRUST = 6.0  # In nats: how much worse than the ensemble it may explain the labels.


class _Mixture(NamedTuple):
    """Gaussians with one covariance. Their log-odds are rows @ `weights` + `offsets`."""

    shares: Floats
    means: Floats
    weights: Floats
    offsets: Floats

    def scores(self, X: Floats) -> Floats:
        return X @ self.weights + self.offsets


def fit_mixture(task: Task) -> Predictor | None:
    view, examples, pool = task.view, task.examples, task.pool
    n_search = max(_SEARCH_ROWS, _ROWS_PER_COLUMN * view.axes.shape[1])
    if pool is None or examples.n_classes > _MOST_CLASSES or not examples.class_counts.all():
        return None
    # Compressing a column's tails stretches its middle, which then looks like a valley.
    if view.preparation.is_bent:
        return None

    def on_axes(X: Floats) -> Floats:
        return (apply_maps(view.maps, X) - view.center) @ view.axes

    rows, labeled = on_axes(pool.X[pool.order[: n_search * 3 // 2]]), on_axes(examples.X[: examples.n_judged])
    rows = rows[distinct_rows(rows)]  # A copy of a searched row is not unseen.
    if len(rows) < _ROWS_PER_COLUMN * rows.shape[1]:
        return None
    if np.vecdot(rows, rows).var() > _HEAVY_TAILS * 2 * (rows.shape[1] + 2):
        return None
    searched, unseen = np.split(rows, [len(rows) * 2 // 3])
    y, deviations = examples.y[: len(labeled)], axis_deviations(view.axes)
    members = y[:, None] == np.arange(examples.n_classes)
    means = members.T @ labeled / np.maximum(members.sum(axis=0), 1)[:, None]
    # Classes mostly differ where the rows vary most, but with correlated columns they need not.
    starts = [_nearest_means(searched * scales, means * scales) for scales in (deviations, 1.0)]
    found = (_settled(searched, start) for start in starts)
    if (
        plain := next(
            (each for each in found if each and _is_plain(each, unseen) and not _is_lopsided(each, rows)),
            None,
        )
    ) is None:
        return None
    rows = on_axes(pool.X)
    if (mixture := _settled(rows, softmax(plain.scores(rows), axis=1))) is None:
        return None
    return Predictor.single(
        "mixture",
        "the classes are the separate Gaussian clusters that the unlabelled rows show",
        task,
        as_scores(mixture.scores(labeled)),
        weights={AXES: as_scores(mixture.weights)},
        intercept=as_scores(mixture.offsets[None])[0],
    )


MIXTURE = Candidate("mixture", (TABLE_SPAN, VECTOR_SPAN), fit_mixture, lambda _: 1.0)


def with_mixture(ensemble: Ensemble) -> Ensemble:
    """Give a mixture all the weight, if there is one and the labels do not speak against it."""
    tasks = {task.view.span: task for _, task, _ in ensemble.members if task.view.span.kind in MIXTURE.kinds}
    for task in tasks.values():
        if (predictor := fit_mixture(task)) is None:
            continue
        y = task.examples.y[: len(predictor.loo_scores)]
        own, others = (
            np.logaddexp(log_likelihoods(loo_scores, y), np.log(_SLIPS)).sum()
            for loo_scores in (predictor.loo_scores, ensemble.loo_scores)
        )
        if own + _TRUST > max(others, -_MOST_LOSS * len(y)):
            return Ensemble(
                [*ensemble.members, (MIXTURE, task, predictor)], np.append(0 * ensemble.weights, 1)
            )
    return ensemble


def is_mixture(ensemble: Ensemble) -> bool:
    return ensemble.members[-1][0] is MIXTURE


def _nearest_means(X: Floats, means: Floats) -> Floats:
    """Return which of the classes k-means gives each row to, as indicators."""
    for _ in range(_MEANS_STEPS):
        members = np.eye(len(means))[(X @ means.T - np.vecdot(means, means) / 2).argmax(axis=1)]
        means = members.T @ X / np.maximum(members.sum(axis=0), 1)[:, None]
    return members


def _settled(X: Floats, chances: Floats) -> _Mixture | None:
    """Run expectation maximisation from each row's class `chances`. Return None if a class dwindles."""
    center = X.mean(axis=0)
    whitening = orthonormalising(X.T @ X / len(X) - np.outer(center, center))
    white = (X - center) @ whitening
    for _ in range(_MOST_STEPS):
        if (counts := chances.sum(axis=0)).min() < _LEAST_CLASS_ROWS:
            return None
        shares, means = counts / len(X), chances.T @ white / counts[:, None]
        # The classes' covariance is the identity less that of their means, so the solve is a small one.
        weights = np.linalg.solve((1 + 1e-6) * np.eye(len(shares)) - means @ means.T * shares, means).T
        offsets = np.log(shares) - np.vecdot(means, weights.T) / 2
        before, chances = chances, softmax(white @ weights + offsets, axis=1)
        if np.abs(chances - before).mean() < _SETTLED:
            break
    weights = whitening @ weights
    return _Mixture(shares, chances.T @ X / chances.sum(axis=0)[:, None], weights, offsets - center @ weights)


def _is_plain(mixture: _Mixture, unseen: Floats) -> bool:
    """Between each class and its nearest, the rows must lie as the mixture says, by Kolmogorov's distance."""
    products = mixture.means @ mixture.weights
    squared_gaps = products.diagonal() + products.diagonal()[:, None] - products - products.T
    np.fill_diagonal(squared_gaps, np.inf)
    if not squared_gaps.min() >= _LEAST_GAP**2:
        return False
    ranks = (np.arange(len(unseen)) + 0.5) / len(unseen)
    for own, nearest in enumerate(squared_gaps.argmin(axis=1)):
        line = (mixture.weights[:, own] - mixture.weights[:, nearest]) / np.sqrt(squared_gaps[own, nearest])
        expected = ndtr(np.sort(unseen @ line)[:, None] - mixture.means @ line) @ mixture.shares
        if np.abs(expected - ranks).max() > _MISFIT * mixture.shares.min() + 1.6 / np.sqrt(len(unseen)):
            return False
    return _bend(mixture, unseen) <= max(_MOST_BEND, 3.5 / np.sqrt(len(unseen)))


def _bend(mixture: _Mixture, unseen: Floats) -> float:
    """Return how a class's width goes with the distance from the boundary: not at all, if it is Gaussian.

    Two moons look like Gaussians along the line between them, and only this tells them apart.
    """
    between = np.linalg.qr((mixture.means[1:] - mixture.means[0]).T)[0]
    if between.shape[1] == unseen.shape[1]:
        return 0.0
    scores = mixture.scores(unseen)
    classes, margins = scores.argmax(axis=1), np.diff(np.sort(scores)[:, -2:]).ravel()
    offsets = unseen - mixture.means[classes]
    figures = np.column_stack([margins, np.linalg.norm(offsets - offsets @ between @ between.T, axis=1)])
    for own in np.unique(classes):
        figures[classes == own] -= figures[classes == own].mean(axis=0)
    return float(abs(np.vecdot(*figures.T)) / (np.linalg.norm(figures, axis=0).prod() or 1))


def _is_lopsided(mixture: _Mixture, rows: Floats) -> bool:
    """Whether the classes are skewed along their boundaries, as arcs are that noise has blurred.

    This is the skewness of Mori, Rohatgi and Szekely. Its limit is for each direction, so that a few skewed
    columns among many do not count.
    """
    across = np.linalg.qr((mixture.means[1:] - mixture.means[0]).T, "complete")[0][
        :, len(mixture.means) - 1 :
    ]
    if not (width := across.shape[1]):
        return False
    classes, total, freedom = mixture.scores(rows).argmax(axis=1), 0.0, 0
    for own in np.flatnonzero(np.bincount(classes) > 2 * width):
        points = rows[classes == own] @ across
        points -= points.mean(axis=0)
        white = points @ orthonormalising(points.T @ points / len(points))
        total += np.sum((np.vecdot(white, white) @ white) ** 2) / len(white) / (2 * (width + 2))
        freedom += width
    squared_skew = 6 * (total - freedom) / len(rows) / width
    return bool(squared_skew > _MOST_SKEW**2 and chdtrc(freedom, total) < _SKEW_BY_CHANCE)
