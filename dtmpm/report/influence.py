"""Which features move a model's score the most, in a measure that suits any model."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Matrix, dense
from dtmpm.engine.sample import draw_sample
from dtmpm.engine.source import Source
from dtmpm.features.linear import input_weights
from dtmpm.learners.model import Model

_SAMPLE_ROWS = 1_000
_PROBED_FEATURES = 64


class Influence(NamedTuple):
    """`size` is the spread of what the feature adds to the score. Larger values favour class `favours`."""

    feature: int
    size: float
    favours: int


def weightiest(source: Source, model: Model, count: int) -> list[Influence]:
    """For a linear model, the size is a feature's weight times its standard deviation."""
    sample = draw_sample(source, _SAMPLE_ROWS, seed=0)
    rows = np.flatnonzero(~sample.labeled | (sample.n_unlabeled < _SAMPLE_ROWS))
    X = sample.X[rows[:: -(-len(rows) // (2 * _SAMPLE_ROWS))]].astype(np.float64)
    scores = _class_scores(model, X)
    found = [_probe(model, X, scores, int(feature)) for feature in _candidates(model, X, scores)]
    return sorted((each for each in found if each.size > 0), key=lambda each: -each.size)[:count]


def _class_scores(model: Model, X: Matrix) -> Floats:
    scores = model.scores(X)
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def _candidates(model: Model, X: Matrix, scores: Floats) -> list[int]:
    """Screen the features: exactly if the model is linear, and else by correlation with the score."""
    spreads = np.sqrt(np.maximum((X**2).mean(0) - X.mean(0) ** 2, 0)) if sparse.issparse(X) else X.std(0)
    varied = np.flatnonzero(spreads)
    if (weights := input_weights(model.maps, model.weights)) is not None:
        effects = weights.reshape(len(spreads), -1)[varied] * spreads[varied, None]
    else:
        effects = X[:, varied].T @ (scores - scores.mean(axis=0)) / spreads[varied, None]
    return varied[np.argsort(-np.abs(effects).max(axis=1))[:_PROBED_FEATURES]].tolist()


def _probe(model: Model, X: Matrix, scores: Floats, feature: int) -> Influence:
    """See how the scores change when the feature is made constant."""
    values, levelled = dense(X[:, [feature]])[:, 0], X.copy()
    if sparse.issparse(X):
        levelled.data[levelled.indices == feature] = 0
        levelled.eliminate_zeros()
    else:
        levelled[:, feature] = np.median(values)
    added = scores - _class_scores(model, levelled)
    return Influence(
        feature, float(added.std(axis=0).max()), int(((values - values.mean()) @ added).argmax())
    )
