"""The maps that are linear, and the way back from mapped weights to the input's units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from dtmpm.core.arrays import Floats, Matrix, dense, project
from dtmpm.core.spans import Span
from dtmpm.features.base import FeatureMap


@dataclass(frozen=True)
class DenseMap:
    kind: ClassVar[str] = "dense"

    n_outputs: int

    def __call__(self, X: Matrix) -> Floats:
        return dense(X)

    def input_weights(self, weights: Floats) -> Floats:
        return weights


@dataclass(frozen=True)
class SpanMap:
    """Keeps the features of one span."""

    kind: ClassVar[str] = "span"

    span_kind: str
    start: int
    stop: int

    @property
    def n_outputs(self) -> int:
        return self.stop - self.start

    def __call__(self, X: Matrix) -> Matrix:
        return Span(self.span_kind, self.start, self.stop).of(X)


@dataclass(frozen=True)
class LinearMap:
    kind: ClassVar[str] = "linear"

    weights: Floats

    @property
    def n_outputs(self) -> int:
        return self.weights.shape[1]

    def __call__(self, X: Matrix) -> Floats:
        return project(X, self.weights)


@dataclass(frozen=True)
class AffineMap:
    kind: ClassVar[str] = "affine"

    weights: Floats
    offset: Floats

    @property
    def n_outputs(self) -> int:
        return len(self.offset)

    def __call__(self, X: Matrix) -> Floats:
        return project(X, self.weights) + self.offset


def input_weights(maps: Sequence[FeatureMap], weights: Floats) -> Floats | None:
    """Return v such that X @ v equals maps(X) @ weights, or None if the maps are not all linear.

    A map says that it is linear by having an `input_weights` method that returns an array.
    """
    for feature_map in reversed(maps):
        pulled = feature_map.input_weights(weights) if hasattr(feature_map, "input_weights") else None
        if pulled is None:
            return None
        weights = pulled
    return weights
