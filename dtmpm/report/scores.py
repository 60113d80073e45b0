"""What a report says about a run's scores, gathered block by block."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints
from dtmpm.engine.sample import draw_sample
from dtmpm.engine.select import Scored, top_k
from dtmpm.engine.source import Block, Source

_BINS = 60
_MARKS_PER_CLASS = 150
_SAMPLE_ROWS = 5_000
_TAIL = 0.002


def _margins(scores: Floats, given: Ints) -> Floats:
    """Return the score or, of many, the lead of a row's class over its best rival. The cut is at 0."""
    if scores.shape[1] == 1:
        return scores[:, 0]
    own = np.arange(scores.shape[1]) == np.where(given == UNLABELED, scores.argmax(axis=1), given)[:, None]
    return scores[own] - np.where(own, -np.inf, scores).max(axis=1)


@dataclass(frozen=True)
class Histogram:
    """`counts` covers every unlabelled row; the end bins take those beyond. `marks` are labelled rows."""

    edges: Floats
    counts: Ints
    marks: Floats
    mark_classes: Ints


def histogram(source: Source) -> Histogram:
    drawn = draw_sample(source, max(_SAMPLE_ROWS // len(source.class_counts), _MARKS_PER_CLASS), seed=0)
    low, high = np.quantile(_margins(drawn.X, drawn.y), [_TAIL, 1 - _TAIL])
    low, high = min(low, 0), max(high, 0)
    width = (high - low) / _BINS or 1.0
    edges = width * np.arange(np.ceil(low / width) - 1, np.floor(high / width) + 2)  # One is at the cut.
    counts = sum(source.scan(partial(_count, edges), "Counting scores"), np.zeros(len(edges) - 1, np.int64))
    shown = drawn.thinned(_MARKS_PER_CLASS)
    marks = _margins(shown.X, shown.y)[shown.labeled]
    return Histogram(edges, counts, marks.clip(edges[0], edges[-1]), shown.y[shown.labeled])


def _count(edges: Floats, block: Block) -> Ints:
    given = block.labels()
    bins = np.searchsorted(edges[1:-1], _margins(block.features(), given)[given == UNLABELED])
    return np.bincount(bins, minlength=len(edges) - 1)


def least_certain(source: Source, count: int) -> tuple[Ints, Floats]:
    """Return the numbers and scores of the unlabelled rows nearest the cut, one for each distinct score."""
    found = top_k(source, _nearness, count, "Finding the least certain rows")
    scores = np.asarray(found.X)
    return found.row_numbers, scores[:, 0] if scores.shape[1] == 1 else scores


def _nearness(block: Block) -> Scored:
    given = block.labels()
    rows = np.flatnonzero(given == UNLABELED)
    scores = block.features(rows)
    margins = _margins(scores, given[rows])
    return Scored(-np.abs(margins), rows + block.start, scores, margins)
