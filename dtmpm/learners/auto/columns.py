"""Prepare a sample's columns for `auto`: one way for tables, another for wide rows of counts."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Matrix, dense
from dtmpm.features.base import FeatureMap
from dtmpm.features.scaling import fit_tails, shape_of
from dtmpm.features.svd import fit_svd, leading_directions
from dtmpm.features.words import WordsMap, word_features
from dtmpm.learners.space import WIDE_COLUMNS

BASELINE = "labels only"
COMMON = "commonest columns"
FILLED = "filled columns"

_MANY_COLUMNS = 512
_MOSTLY_ZERO = 0.1
_TOPICS = 128
_TOPIC_DECAY = 0.4
_COMMON_COLUMNS = 64
_FILLED = 0.8  # Measurements that stand beside text are in nearly every row.
_SPANNING_ROWS = 600

Linear = tuple[tuple[FeatureMap, ...], Floats]


@dataclass(frozen=True)
class Prepared:
    """Centred views of the sample's rows, and the way back from weights on them to a model.

    `X` is the view in which unlabelled rows show their structure. `plain` holds views that owe them
    nothing but a scale, and make the supervised baseline. `to_model(weights on X, weights on the
    plain views side by side)` returns maps, and weights on their output that give the same scores
    but for a constant. `lift` does so for weights on X alone, which need only the maps' first outputs.
    The first `n_single_columns` of the first plain view are the user's own columns, standardised.
    """

    X: Floats
    plain: dict[str, Floats]
    to_model: Callable[[Floats, Floats], Linear]
    lift: Callable[[Floats], Floats]
    description: str = ""
    n_single_columns: int = 0


def prepare(X: Matrix, labeled: Ints, seed: int) -> Prepared:
    """`labeled` holds the positions of the labelled rows, in random order."""
    n_rows, width = X.shape
    filled = X.count_nonzero() if sparse.issparse(X) else np.count_nonzero(X)
    mostly_zero = width > _MANY_COLUMNS and filled < _MOSTLY_ZERO * n_rows * width
    if mostly_zero or (sparse.issparse(X) and width > WIDE_COLUMNS):
        return _prepare_words(sparse.csr_array(X), labeled, seed)
    return _prepare_table(dense(X), labeled)


def leave_as_given(X: Floats, labeled: Ints) -> Prepared:
    """Only centre the columns. Kernel and SVD features have their scales for a reason."""
    X = _centered(X.astype(np.float64))
    span = _span(X, labeled)
    plain = {BASELINE: X @ span}
    return Prepared(X, plain, lambda on_X, on_plain: ((), on_X + span @ on_plain), np.asarray)


def _prepare_table(X: Floats, labeled: Ints) -> Prepared:
    width, tails = X.shape[1], fit_tails(X)
    extended = tails(X)
    mean, deviation, kurtosis = shape_of(extended)
    standard = extended / deviation - mean / deviation
    used = np.arange(width)
    used[tails.columns] = np.arange(width, tails.n_outputs)
    # Unit variance would make a rare flag the largest distance in the table.
    damping = kurtosis[used] ** -0.25
    span = _span(standard[:, :width], labeled)

    def lift(weights: Floats) -> Floats:
        lifted = np.zeros((tails.n_outputs, weights.shape[1]))
        lifted[used] = weights * (damping / deviation[used])[:, None]
        return lifted

    def to_model(weights: Floats, plain_weights: Floats) -> Linear:
        total = lift(weights)
        total[:width] += span @ plain_weights / deviation[:width, None]
        return (tails,) if len(tails.columns) else (), total

    compressed = f"; {len(tails.columns):,} had heavy tails, now compressed" if len(tails.columns) else ""
    description = f"Columns: {width:,}, scaled{compressed}."
    plain = {BASELINE: standard[:, :width] @ span}
    return Prepared(
        standard[:, used] * damping,
        plain,
        to_model,
        lift,
        description,
        width if width <= _SPANNING_ROWS else 0,
    )


def _prepare_words(X: Matrix, labeled: Ints, seed: int) -> Prepared:
    svd = fit_svd(X, _TOPICS, seed)
    # Rows are brought to unit length, so the many minor topics would otherwise drown the main ones.
    svd = replace(svd, basis=svd.basis * np.arange(1, svd.n_outputs + 1, dtype=np.float32) ** -_TOPIC_DECAY)
    frequencies = np.bincount(X.indices[X.data != 0], minlength=X.shape[1])[svd.columns]
    idf = np.log((1 + X.shape[0]) / (1 + frequencies)).astype(np.float32) + 1
    by_frequency = np.argsort(-frequencies, kind="stable").astype(np.int32)
    common = by_frequency[:_COMMON_COLUMNS]
    filled = by_frequency[: min(np.count_nonzero(frequencies >= _FILLED * X.shape[0]), _SPANNING_ROWS)]
    words, *values = word_features(X, svd.columns, idf, common, filled)
    spanning = words[labeled[:_SPANNING_ROWS]].astype(np.float64)
    mixing = _orthonormalising(dense(spanning @ spanning.T))
    table = np.hstack([dense(part) for part in values])
    deviation = shape_of(table)[1]

    def to_model(weights: Floats, plain_weights: Floats) -> Linear:
        on_words, on_table = np.split(plain_weights, [mixing.shape[1]])
        word_weights = np.vstack([spanning.T @ (mixing @ on_words), on_table / deviation[:, None]])
        words_map = WordsMap(svd.columns, svd.basis, idf, common, filled, word_weights)
        return (words_map,), np.vstack([weights, np.eye(weights.shape[1])])

    views = [dense(words @ spanning.T) @ mixing, *np.hsplit(table / deviation, [len(common)])]
    names = [BASELINE, COMMON, FILLED]
    plain = {name: _centered(view) for name, view in zip(names, views, strict=True) if view.shape[1]}
    description = f"Columns: {X.shape[1]:,}, mostly empty; weighted by tf-idf, with {svd.n_outputs} topics."
    return Prepared(_centered(svd(X).astype(np.float64)), plain, to_model, np.asarray, description)


def principal_axes(X: Floats, seed: int) -> Floats:
    """Return the directions of centred rows by falling variance, scaled to give variance 1."""
    if X.shape[1] > _SPANNING_ROWS:
        axes = leading_directions(X.astype(np.float32), 256, np.random.default_rng(seed))
        return axes @ principal_axes(X @ axes, seed)
    return _orthonormalising(X.T @ X / len(X))


def _span(X: Floats, labeled: Ints) -> Floats:
    """Return an orthonormal basis that holds the labelled rows, and so any ridge-penalised fit to them."""
    if X.shape[1] <= _SPANNING_ROWS:
        return np.eye(X.shape[1])
    rows = X[labeled[:_SPANNING_ROWS]]
    return rows.T @ _orthonormalising(rows @ rows.T)


def _orthonormalising(gram: Floats) -> Floats:
    """Return M with M' gram M = I, by falling eigenvalue; one zero column if there is no such M."""
    values, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(values > max(1e-8 * values[-1], 1e-20))[::-1]
    return vectors[:, kept] / np.sqrt(values[kept]) if len(kept) else np.zeros((len(gram), 1))


def _centered(X: Floats) -> Floats:
    return X - X.mean(axis=0)
