"""Active learning: choose the rows whose labels would teach the most.

One pass draws a pool of distinct rows, favouring those that the model doubts. From the pool we then
take, one at a time, the row that brings the most doubt closer to a label. Such rows teach the boundary
but say nothing of class shares or error, so some of each batch are drawn at random.
"""

from collections.abc import Collection
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Mask, Matrix
from dtmpm.core.hashing import row_uniforms
from dtmpm.core.origins import RANDOM, SUGGESTED
from dtmpm.core.ranking import best
from dtmpm.data.embedding.demand import read_unembedded
from dtmpm.engine.select import Scored
from dtmpm.engine.source import Block, Source, require_finite
from dtmpm.errors import InputError
from dtmpm.features.geometry import fingerprints, squared_distances
from dtmpm.features.tfidf import tfidf
from dtmpm.learners.auto.pool import POOL_ROWS
from dtmpm.learners.model import Model

MAX_SUGGESTIONS = 1_000
_POOL_ROWS = 2_000
_REMEMBERED_LABELS = 2_000  # Of more labelled rows than this, we keep away from a sample.
_FOCUS = 2
_RANDOM_SHARE = 0.25


class Suggestions(NamedTuple):
    row_numbers: Ints
    origins: Ints


def suggest_rows(
    source: Source, model: Model | None, count: int, *, seed: int = 0, skip: Collection[int] = ()
) -> Suggestions:
    """Return `count` unlabelled rows, or as many as differ, from one pass. Rows in `skip` are left out.

    No row is a copy of another or of a labelled one. Without a model, typical rows count as useful.
    """
    require_count(count)
    rate, size = _budget(source.n_labeled)
    skipped = np.fromiter(skip, np.int64)
    # Embedding is too slow for every row of a large table, so look among those that a fit has embedded.
    is_sparing = model is not None and model.shortcut is not None and model.shortcut.spares_vectors
    share = POOL_ROWS / source.n_rows if is_sparing else 1.0
    skips_vectors = model is None and source.is_embedded
    scan_block = partial(_scan_block, model, rate, size, seed, skipped, share, skips_vectors)
    scans = source.scan(scan_block, "Suggesting")
    return _choose(reduce(partial(_merged, size), scans), model, count, size)


def suggest_among(
    X: Matrix,
    row_numbers: Ints,
    labeled: Mask,
    model: Model | None,
    count: int,
    *,
    seed: int = 0,
    skip: Collection[int] = (),
) -> Suggestions:
    """Do the same for rows at hand, in row order, such as a kept pool with the labelled rows."""
    require_count(count)
    rate, size = _budget(int(labeled.sum()))
    found = _shortlists(model, rate, size, seed, np.fromiter(skip, np.int64), X, row_numbers, labeled)
    return _choose(found, model, count, size)


class _Shortlists(NamedTuple):
    """The rows most in doubt, after the labelled ones; and the unlabelled rows first in the random order."""

    doubtful: Scored
    random: Scored


def require_count(count: int) -> None:
    if not 1 <= count <= MAX_SUGGESTIONS:
        raise InputError(f"Ask for 1 to {MAX_SUGGESTIONS:,} suggestions at a time, not {count:,}.")


def _budget(n_labeled: int) -> tuple[float, int]:
    return _REMEMBERED_LABELS / max(n_labeled, 1), _POOL_ROWS + min(n_labeled, _REMEMBERED_LABELS)


def _choose(found: _Shortlists, model: Model | None, count: int, size: int) -> Suggestions:
    pool = found.doubtful
    labeled = np.isinf(pool.scores)
    if labeled.all():
        return Suggestions(np.empty(0, np.int64), np.empty(0, np.int8))
    is_new = ~np.isin(np.asarray(found.random.fingerprints), np.asarray(pool.fingerprints)[labeled])
    random = found.random.at(np.flatnonzero(is_new)[: int(count * _RANDOM_SHARE)])
    # In priority sampling, a row whose weight is under the last priority drawn stands for that much.
    floor = pool.scores[-1] if len(labeled) == size else 0
    pool = pool.joined(random)
    covered = np.isinf(pool.scores) | np.isin(np.asarray(pool.fingerprints), np.asarray(random.fingerprints))
    weights = np.maximum(_doubt(model, pool.X), floor)
    useful = pool.row_numbers[_cover(_distances(pool.X), weights, covered, count - len(random.scores))]
    origins = np.repeat([SUGGESTED, RANDOM], [len(useful), len(random.scores)])
    return Suggestions(np.concatenate([useful, random.row_numbers]), origins)


def _merged(size: int, left: _Shortlists, right: _Shortlists) -> _Shortlists:
    return _Shortlists(
        left.doubtful.joined(right.doubtful).first(size),
        left.random.joined(right.random).first(MAX_SUGGESTIONS),
    )


def _doubt(model: Model | None, X: Matrix) -> Floats:
    """Return 1 where the two likeliest classes tie, falling towards 0 as one wins."""
    if model is None:
        return np.ones(X.shape[0])
    second, first = np.sort(model.probabilities(model.scores(X)))[:, -2:].T
    return np.maximum((2 * second / (first + second)) ** _FOCUS, 1e-12)


def _scan_block(
    model: Model | None,
    label_rate: float,
    size: int,
    seed: int,
    skip: Ints,
    share: float,
    skips_vectors: bool,
    block: Block,
) -> _Shortlists:
    labeled = block.labels() != UNLABELED
    rows = np.flatnonzero(labeled | (row_uniforms(block.row_numbers, seed) < share))
    wanted = None if len(rows) == block.size else rows
    X = read_unembedded(block.part, wanted).X if skips_vectors else block.features(wanted)
    return _shortlists(model, label_rate, size, seed, skip, X, block.row_numbers[rows], labeled[rows])


def _shortlists(
    model: Model | None,
    label_rate: float,
    size: int,
    seed: int,
    skip: Ints,
    X: Matrix,
    numbers: Ints,
    labeled: Mask,
) -> _Shortlists:
    """Labelled rows come first among the doubtful, so that they displace their unlabelled copies."""
    require_finite(X, numbers)
    order, prints = row_uniforms(numbers, seed), fingerprints(X)
    open_ = ~labeled & ~np.isin(numbers, skip)
    priorities = np.where(labeled, np.inf, _doubt(model, X) / (1 - order))
    kept = np.flatnonzero(open_ | (labeled & (1 - order <= label_rate)))
    kept = kept[best(priorities[kept], numbers[kept], size, prints[kept])]
    first = np.flatnonzero(open_)[best(-order[open_], numbers[open_], MAX_SUGGESTIONS, prints[open_])]
    return _Shortlists(
        Scored(priorities[kept], numbers[kept], X[kept], prints[kept]),
        Scored(-order[first], numbers[first], X[first], prints[first]),
    )


def _distances(X: Matrix) -> Floats:
    """Return distances between all rows, in terms that no column's unit or outliers can dominate."""
    points = _used_columns(tfidf(X)) if sparse.issparse(X) else _ranks(X)
    return np.sqrt(squared_distances(points, points))


def _used_columns(X: Matrix) -> Matrix:
    used, columns = np.unique(X.indices, return_inverse=True)
    return sparse.csr_array((X.data, columns, X.indptr), shape=(X.shape[0], max(len(used), 1)))


def _ranks(X: Floats) -> Floats:
    ranks = np.empty(X.shape, np.float32)
    for index, column in enumerate(X.T):
        _, value, copies = np.unique(column, return_inverse=True, return_counts=True)
        ranks[:, index] = ((copies.cumsum() - copies / 2) / len(X) - 0.5)[value]
    return ranks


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
