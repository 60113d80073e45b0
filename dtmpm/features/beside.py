"""Several chains of maps on the same rows, with their outputs side by side."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dtmpm.core.arrays import Floats, Matrix, dense
from dtmpm.engine.source import apply_maps
from dtmpm.features.base import FeatureMap


@dataclass(frozen=True)
class BesideMap:
    kind: ClassVar[str] = "beside"

    chains: tuple[tuple[FeatureMap, ...], ...]

    @property
    def n_outputs(self) -> int:
        return sum(chain[-1].n_outputs for chain in self.chains)

    def __call__(self, X: Matrix) -> Floats:
        return np.hstack([dense(apply_maps(chain, X)) for chain in self.chains])
