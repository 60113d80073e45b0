"""Choose and fit the feature space that a learner works in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from dtmpm.core.arrays import Floats, Matrix
from dtmpm.engine.memory import require_memory
from dtmpm.engine.sample import Sample, draw_sample
from dtmpm.engine.source import Source
from dtmpm.features.base import FeatureMap

_SAMPLE_VALUES = 2**24
_SQUARE_MATRICES = 12  # Moments, regulariser, factors and temporaries alive during a solve.


@dataclass(frozen=True, kw_only=True)
class SpaceSettings:
    kernel: str | Callable[[Matrix, Matrix], Floats] = "linear"
    gamma: float | None = None
    degree: int = 3
    coef0: float = 1.0
    n_components: int | None = None
    reduction: str = "auto"
    manifold: float = 0.0
    n_neighbors: int = 6
    random_state: int = 0

    def __post_init__(self) -> None:
        pass


@dataclass(frozen=True)
class Space:
    """`source` and `sample` have been through `maps`.

    `reg_kind` is the regulariser that suits the mapped features: "diagonal", "isotropic" or
    "identity". `smoothing` is the weighted manifold term, to be added to it.
    """

    maps: tuple[FeatureMap, ...]
    source: Source
    sample: Sample
    reg_kind: str = "diagonal"
    smoothing: Floats | None = None
    details: dict[str, Any] = field(default_factory=dict)


def sample_size(n_features: int) -> int:
    return max(min(_SAMPLE_VALUES // n_features, 100_000), 5_000)


def fit_space(source: Source, settings: SpaceSettings) -> Space:
    width = source.n_outputs
    require_memory(_SQUARE_MATRICES * 8 * width**2, f"The moments of {width:,} columns", "Use fewer columns.")
    return Space((), source, draw_sample(source, sample_size(width), settings.random_state))
