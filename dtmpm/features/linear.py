"""The map that only makes rows dense, and the way back from mapped weights to the input's units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from dtmpm.core.arrays import Floats, Matrix, dense
from dtmpm.features.base import FeatureMap


@dataclass(frozen=True)
class DenseMap:
    kind: ClassVar[str] = "dense"

    n_outputs: int

    def __call__(self, X: Matrix) -> Floats:
        return dense(X)

    def input_weights(self, weights: Floats) -> Floats:
        return weights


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
