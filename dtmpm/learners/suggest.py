"""Active learning: choose the rows whose labels would teach the most.

One pass draws a pool of distinct rows, favouring those that the model doubts. From the pool we then
take, one at a time, the row that brings the most doubt closer to a label.
"""

from functools import partial

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Mask, Matrix, project
from dtmpm.core.hashing import row_uniforms
from dtmpm.engine.select import Scored, top_k
from dtmpm.engine.source import Block, Source, require_finite
from dtmpm.errors import InputError
from dtmpm.features.geometry import squared_distances, squared_norms
from dtmpm.learners.model import Model

MAX_SUGGESTIONS = 1_000
_POOL_ROWS = 2_000
_REMEMBERED_LABELS = 2_000  # Of more labelled rows than this, we keep away from a sample.
_FOCUS = 2


def suggest_rows(source: Source, model: Model | None, count: int, *, seed: int = 0) -> Ints:
    """Return the numbers of `count` unlabelled rows, the most useful first, or of as many as differ.

    No row is a copy of another or of a labelled one. Without a model, the rows are typical ones.
    """
    if not 1 <= count <= MAX_SUGGESTIONS:
        raise InputError(f"Ask for 1 to {MAX_SUGGESTIONS:,} suggestions at a time, not {count:,}.")
    if source.n_unlabeled == 0:
        return np.empty(0, np.int64)
    size = _POOL_ROWS + min(source.n_labeled, _REMEMBERED_LABELS)
    label_rate = _REMEMBERED_LABELS / max(source.n_labeled, 1)
    pool = top_k(source, partial(_priorities, model, label_rate, seed), size, "Suggesting")
    labeled = np.isinf(pool.scores)
    if labeled.all():
        return np.empty(0, np.int64)
    # In priority sampling, a row whose weight is under the last priority drawn stands for that much.
    weights = np.maximum(_doubt(model, pool.X), pool.scores[-1] if len(labeled) == size else 0)
    return pool.row_numbers[_cover(_distances(pool.X), weights, labeled, count)]


def _doubt(model: Model | None, X: Matrix) -> Floats:
    """Return 1 where the two likeliest classes tie, falling towards 0 as one wins."""
    if model is None:
        return np.ones(X.shape[0])
    second, first = np.sort(model.probabilities(model.scores(X)))[:, -2:].T
    return np.maximum((2 * second / (first + second)) ** _FOCUS, 1e-12)


def _priorities(model: Model | None, label_rate: float, seed: int, block: Block) -> Scored:
    """Labelled rows come first, so that they displace their unlabelled copies."""
    X, numbers, labeled = block.features(), block.row_numbers, block.labels() != UNLABELED
    require_finite(X, numbers)
    chance = 1 - row_uniforms(numbers, seed)
    priorities = np.where(labeled, np.inf, _doubt(model, X) / chance)
    kept = np.flatnonzero(~labeled | (chance <= label_rate)) if label_rate < 1 else slice(None)
    return Scored(priorities[kept], numbers[kept], X[kept], _fingerprints(X)[kept])


def _fingerprints(X: Matrix) -> Floats:
    """Identical rows project identically, and different ones all but never do."""
    # Projecting the bits keeps a column of huge values from rounding the others away.
    values = X if sparse.issparse(X) else np.ascontiguousarray(X).view(np.int32)
    return project(values, 1 + row_uniforms(np.arange(values.shape[1]), 0))


def _distances(X: Matrix) -> Floats:
    """Return distances between all rows, in terms that no column's unit or outliers can dominate."""
    points = _directions(X) if sparse.issparse(X) else _ranks(X)
    return np.sqrt(squared_distances(points, points))


def _ranks(X: Floats) -> Floats:
    ranks = np.empty(X.shape, np.float32)
    for index, column in enumerate(X.T):
        _, value, copies = np.unique(column, return_inverse=True, return_counts=True)
        ranks[:, index] = ((copies.cumsum() - copies / 2) / len(X) - 0.5)[value]
    return ranks


def _directions(X: Matrix) -> Matrix:
    """Return rows of unit length in which rare columns weigh more, as in tf-idf."""
    _, columns, uses = np.unique(X.indices, return_inverse=True, return_counts=True)
    values = np.sign(X.data) * np.log1p(np.abs(X.data, dtype=float)) * np.log1p(X.shape[0] / uses)[columns]
    rows = sparse.csr_array((values, columns, X.indptr), shape=(X.shape[0], max(len(uses), 1)))
    return sparse.diags_array(1 / np.maximum(np.sqrt(squared_norms(rows)), 1e-150)) @ rows


def _cover(distances: Floats, weights: Floats, labeled: Mask, count: int) -> Ints:
    """Greedily shorten the weighted distance from each row to its nearest labelled or chosen row.

    A candidate's gain is scaled by its own weight, since a label that we can guess teaches little.
    """
    nearest = distances[labeled].min(axis=0, initial=distances.max())

    def gains_from(rows: Mask) -> Floats:
        return weights[rows] @ np.maximum(nearest[rows, None] - distances[rows], 0)

    gains = np.where(labeled, -np.inf, gains_from(~labeled))
    chosen = np.empty(min(count, int(np.count_nonzero(~labeled))), np.int64)
    for turn in range(len(chosen)):
        chosen[turn] = best = (weights * gains).argmax()
        served = distances[best] < nearest
        gains -= gains_from(served)
        nearest[served] = distances[best, served]
        gains += gains_from(served)
        gains[best] = -np.inf
    return chosen
