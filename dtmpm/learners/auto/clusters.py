"""The neighbour graph of a pool's texts or vectors, as a map that tightens their clusters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dtmpm.core.arrays import Floats, Matrix
from dtmpm.core.spans import VECTOR_SPAN, WORDS_SPAN
from dtmpm.engine.source import apply_maps
from dtmpm.features.base import FeatureMap
from dtmpm.features.beside import BesideMap
from dtmpm.features.geometry import distinct_rows
from dtmpm.features.linear import LinearMap
from dtmpm.features.smoothing import DirectionMap, fit_smoothing
from dtmpm.learners.auto.preparation import TOPIC_DECAY
from dtmpm.learners.auto.view import WIDE_BASIS, View, axis_deviations

_GRAPH_TOPIC_DECAY = 0.2  # Neighbours are told by minor topics more than classes are.
_LENGTHS = {VECTOR_SPAN: 0.8, WORDS_SPAN: 0.6}  # In a graph of both.
_SAMPLE_ROWS = 3_000


@dataclass(frozen=True)
class Clusters:
    """`maps` take whole rows to smoothed points, of which `sample` holds some of the pool's."""

    maps: tuple[FeatureMap, ...]
    sample: Floats
    uses_words: bool

    @classmethod
    def of(cls, view: View, views: Sequence[View], X: Matrix, seed: int) -> "Clusters":
        """Vectors take along the words of their text: each makes up for neighbours that the other misses."""
        words = [other for other in views if other.span.kind == WORDS_SPAN and other is not view]
        own = [other for other in words if other.span.name == view.span.name] or words
        joined = [view, *own] if view.span.kind == VECTOR_SPAN and len(own) == 1 else [view]
        found = [_directions(each, X, _LENGTHS[each.span.kind] if joined[1:] else 1.0) for each in joined]
        points = np.hstack([values for _, values in found])
        smoothing, smoothed = fit_smoothing(points[distinct_rows(points)])
        sample = np.random.default_rng(seed).permutation(len(smoothed))[:_SAMPLE_ROWS]
        return cls(
            (BesideMap(tuple(chain for chain, _ in found)), smoothing), smoothed[sample], len(joined) > 1
        )


def _directions(view: View, X: Matrix, length: float) -> tuple[tuple[FeatureMap, ...], Floats]:
    width = len(view.center)
    if view.span.kind == WORDS_SPAN:
        scales = np.arange(1, width + 1, dtype=np.float32) ** (TOPIC_DECAY - _GRAPH_TOPIC_DECAY)
        maps = (*view.maps, DirectionMap(np.zeros(width, np.float32), scales))
    elif width > WIDE_BASIS:
        maps = (*view.selection, LinearMap(view.axes * axis_deviations(view.axes)))
    else:
        maps = view.selection
    values = apply_maps(maps, X)
    center = values.sum(axis=0, dtype=np.float64) / max(np.count_nonzero(values.any(axis=1)), 1)
    last = DirectionMap(center.astype(np.float32), np.ones(len(center), np.float32), length)
    return (*maps, last), last(values)
