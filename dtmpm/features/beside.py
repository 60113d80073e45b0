"""Several chains of maps on the same rows, with their outputs side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from dtmpm.core.arrays import Floats, Matrix, dense
from dtmpm.core.spans import TABLE_SPAN, WORDS_SPAN, Span
from dtmpm.engine.source import apply_maps
from dtmpm.features.base import FeatureMap
from dtmpm.features.linear import SpanMap
from dtmpm.features.scaling import fit_scaling
from dtmpm.features.smoothing import DirectionMap
from dtmpm.features.svd import fit_svd

_COLUMN_SCALE = 0.1  # About the deviation of one topic, so that a column weighs as much as one.


@dataclass(frozen=True)
class BesideMap:
    kind: ClassVar[str] = "beside"

    chains: tuple[tuple[FeatureMap, ...], ...]

    @property
    def n_outputs(self) -> int:
        return sum(chain[-1].n_outputs for chain in self.chains)

    def __call__(self, X: Matrix) -> Floats:
        return np.hstack([dense(apply_maps(chain, X)) for chain in self.chains])


def fit_beside(X: Matrix, spans: Sequence[Span], n_topics: int, seed: int) -> BesideMap:
    """Make every span dense: words as topics, vectors of unit length, and the table's columns scaled."""

    def fit(span: Span) -> FeatureMap:
        if span.kind == WORDS_SPAN:
            return fit_svd(span.of(X), n_topics, seed)
        if span.kind == TABLE_SPAN:
            scaling = fit_scaling(span.of(X))
            return replace(scaling, scale=scaling.scale * _COLUMN_SCALE)
        return DirectionMap(np.zeros(span.stop - span.start), np.ones(span.stop - span.start))

    return BesideMap(tuple((SpanMap(*span[:3]), fit(span)) for span in spans))
