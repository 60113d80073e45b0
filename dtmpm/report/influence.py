"""Which features move a model's score the most, in a measure that suits any model."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Matrix, dense
from dtmpm.core.spans import VECTOR_SPAN, WORDS_SPAN
from dtmpm.engine.sample import draw_sample
from dtmpm.engine.source import Source
from dtmpm.features.linear import input_weights
from dtmpm.learners.model import Model

_SAMPLE_ROWS = 1_000
_PROBED_FEATURES = 64


class Influence(NamedTuple):
    """`size` is the spread of what the feature adds to the score. Larger values favour class `favours`.

    A vector counts as one feature, its first, and favours no class.
    """

    feature: int
    size: float
    favours: int | None


class Influences(NamedTuple):
    """The weightiest first, as measured on the rows with these numbers."""

    columns: list[Influence]
    words: list[Influence]
    row_numbers: Ints


def weightiest(source: Source, model: Model, count: int) -> Influences:
    """For a linear model, the size is a feature's weight times its standard deviation."""
    sample = draw_sample(source, _SAMPLE_ROWS, seed=0)
    rows = np.flatnonzero(~sample.labeled | (sample.n_unlabeled < _SAMPLE_ROWS))
    rows = rows[:: -(-len(rows) // (2 * _SAMPLE_ROWS))]
    X = sample.X[rows].astype(np.float64)
    scores = _class_scores(model, X)
    features = _screened(model, X, scores)
    is_word, is_coordinate = (
        sum(
            ((s.start <= features) & (features < s.stop) for s in source.spans if s.kind == kind),
            0 * features,
        )
        > 0
        for kind in (WORDS_SPAN, VECTOR_SPAN)
    )
    columns, words = (
        [_probe(model, X, scores, feature) for feature in features[chosen][:_PROBED_FEATURES].tolist()]
        for chosen in (~is_word & ~is_coordinate, is_word)
    )
    for span in source.spans:
        if span.kind == VECTOR_SPAN:
            added = scores - _class_scores(model, _levelled(X, span.start, span.stop))
            columns.append(Influence(span.start, float(added.std(axis=0).max()), None))
    return Influences(_first(columns, count), _first(words, count), sample.row_numbers[rows])


def _first(found: list[Influence], count: int) -> list[Influence]:
    return sorted((each for each in found if each.size > 0), key=lambda each: -each.size)[:count]


def _class_scores(model: Model, X: Matrix) -> Floats:
    scores = model.scores(X)
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def _screened(model: Model, X: Matrix, scores: Floats) -> Ints:
    """Rank the features that vary: exactly if the model is linear, and else by correlation with the score."""
    spreads = np.sqrt(np.maximum((X**2).mean(0) - X.mean(0) ** 2, 0)) if sparse.issparse(X) else X.std(0)
    varied = np.flatnonzero(spreads)
    if not model.terms and (weights := input_weights(model.maps, model.weights)) is not None:
        effects = weights.reshape(len(spreads), -1)[varied] * spreads[varied, None]
    else:
        effects = X[:, varied].T @ (scores - scores.mean(axis=0)) / spreads[varied, None]
    return varied[np.argsort(-np.abs(effects).max(axis=1))]


def _probe(model: Model, X: Matrix, scores: Floats, feature: int) -> Influence:
    """See how the scores change when the feature is made constant. Only rows that change are scored again."""
    values = dense(X[:, [feature]])[:, 0]
    level, added = float(np.median(values)), np.zeros(scores.shape)
    rows = np.flatnonzero(values != level)
    if len(rows):
        added[rows] = scores[rows] - _class_scores(model, _levelled(X[rows], feature, feature + 1, level))
    return Influence(
        feature, float(added.std(axis=0).max()), int(((values - values.mean()) @ added).argmax())
    )


def _levelled(X: Matrix, start: int, stop: int, level: float = 0.0) -> Matrix:
    levelled = X.copy()
    if not sparse.issparse(X):
        levelled[:, start:stop] = level
        return levelled
    levelled.data[(start <= levelled.indices) & (levelled.indices < stop)] = 0
    if level:
        n_rows = X.shape[0]
        levelled += sparse.csr_array(
            (np.full(n_rows, level), np.full(n_rows, start), np.arange(n_rows + 1)), X.shape
        )
    levelled.eliminate_zeros()
    return levelled
