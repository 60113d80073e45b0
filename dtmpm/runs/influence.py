"""Which features move a model's score the most, in a measure that suits any model."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Matrix, dense, stack_rows
from dtmpm.core.spans import VECTOR_SPAN, WORDS_SPAN, Span
from dtmpm.data.dataset import Dataset
from dtmpm.data.encoding import Encoding
from dtmpm.data.naming import feature_names
from dtmpm.engine.sample import draw_sample
from dtmpm.engine.source import Part, Source, peek
from dtmpm.engine.tasks import run_tasks
from dtmpm.features.linear import input_weights
from dtmpm.learners.model import Model
from dtmpm.trust.profile import sampled, spread_blocks

_SAMPLE_ROWS = 1_000
_PROBED_FEATURES = 64

# A fit names its leading features too, and has no time for a pass or for many probes.
_GLANCE_BLOCKS = 2
_GLANCE_ROWS = 400
_GLANCE_PROBES = 10
_LEADING = 5
_MINOR = 0.1  # Of the largest effect.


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
    columns, words = _measured(sample.X[rows], source.spans, model, _PROBED_FEATURES)
    return Influences(columns[:count], words[:count], sample.row_numbers[rows])


class Glance(NamedTuple):
    """The features of a few rows from a few blocks."""

    X: Matrix
    row_numbers: Ints

    @classmethod
    def at(cls, source: Source) -> "Glance":
        calls = spread_blocks(source, _GLANCE_BLOCKS)
        rate = _GLANCE_ROWS / sum(size for *_, size in calls)
        return cls(*map(stack_rows, zip(*run_tasks(partial(_glance, rate), calls, title=None), strict=True)))


def leading(dataset: Dataset, source: Source, model: Model, glance: Glance) -> list[dict[str, Any]]:
    """Return the few weightiest columns and words for a summary."""
    X, row_numbers = glance
    columns, words = _measured(X, source.spans, model, _GLANCE_PROBES)
    found = _by_size(columns + words)[:_LEADING]
    found = [each for each in found if each.size >= _MINOR * found[0].size]
    return [
        {"name": name, "effect": round(each.size, 4)}
        for name, each in named(found, dataset, dataset.encoding, row_numbers)
    ]


def _glance(rate: float, part: Part, start: int, size: int) -> tuple[Matrix, Ints]:
    rows = sampled(start, size, rate)
    return peek(part, rows), rows + start  # The fit has verified them.


def named(
    found: Sequence[Influence], dataset: Dataset, encoding: Encoding, row_numbers: Ints
) -> list[tuple[str, Influence]]:
    """Words are looked for in the rows on which they were measured."""
    vectors = {
        span.start: f"{span.name} (as a vector)" for span in encoding.spans if span.kind == VECTOR_SPAN
    }
    names = feature_names(dataset, [each.feature for each in found], row_numbers, encoding)
    return [(vectors.get(each.feature, name), each) for name, each in zip(names, found, strict=True)]


def _measured(
    X: Matrix, spans: Sequence[Span], model: Model, n_probes: int
) -> tuple[list[Influence], list[Influence]]:
    X = X.astype(np.float64)
    scores = _class_scores(model, X)
    features = _screened(model, X, scores)
    is_word, is_coordinate = (
        sum(
            ((s.start <= features) & (features < s.stop) for s in spans if s.kind == kind),
            0 * features,
        )
        > 0
        for kind in (WORDS_SPAN, VECTOR_SPAN)
    )
    columns, words = (
        [_probe(model, X, scores, feature) for feature in features[chosen][:n_probes].tolist()]
        for chosen in (~is_word & ~is_coordinate, is_word)
    )
    for span in spans:
        if span.kind == VECTOR_SPAN:
            added = scores - _class_scores(model, _levelled(X, span.start, span.stop))
            columns.append(Influence(span.start, float(added.std(axis=0).max()), None))
    return _by_size(columns), _by_size(words)


def _by_size(found: list[Influence]) -> list[Influence]:
    return sorted((each for each in found if each.size > 0), key=lambda each: -each.size)


def _class_scores(model: Model, X: Matrix) -> Floats:
    scores = model.without_memory().scores(X)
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
