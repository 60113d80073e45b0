"""Score rows with a model, and embed no text that the model can do without."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.data.embedding.demand import vectors_put_off
from dtmpm.data.embedding.job import embed_rows, every_row
from dtmpm.engine.source import Block, Source
from dtmpm.learners.model import Model, margins

Read = Callable[[Ints | None], Matrix]

_ROWS_AT_ONCE = 8_192  # Rows with vectors take several kilobytes each.


def read_scores(model: Model, read: Read) -> Floats:
    """Return `model.scores(read(None))`. `read` is like `Part.features`."""
    with vectors_put_off() as demands:
        X = read(None)
    if not demands or not X.shape[0]:
        return model.scores(X)
    scores, doubtful = _without_vectors(model, X)
    for start in range(0, len(doubtful), _ROWS_AT_ONCE):
        rows = doubtful[start : start + _ROWS_AT_ONCE]
        scores[rows] = model.scores(read(rows))
    return scores


def embed_needed(source: Source, model: Model, earlier: Ints | None = None) -> int:
    """Do ahead of a pass, with all workers and a progress bar, the embedding that `read_scores` would do.

    Return how many rows have vectors then, counting the row numbers that were embedded `earlier`.
    """
    return embed_rows(source, partial(_needed, model, earlier) if model.spares_vectors else every_row).rows


def _needed(model: Model, earlier: Ints | None, block: Block) -> Ints:
    with vectors_put_off():
        doubtful = _without_vectors(model, block.features())[1]
    return (
        doubtful
        if earlier is None
        else np.union1d(doubtful, np.flatnonzero(np.isin(block.row_numbers, earlier)))
    )


def _without_vectors(model: Model, X: Matrix) -> tuple[Floats, Ints]:
    """Return scores, and the rows for which they do not stand."""
    if not model.spares_vectors:
        return np.zeros((X.shape[0], *model.intercept.shape)), np.arange(X.shape[0])
    scores = replace(model, terms=model.rough_terms, rough_terms=()).scores(X)
    return scores, np.flatnonzero(margins(scores) < model.safe_margin)
