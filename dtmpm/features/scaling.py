"""Column preparation: mend dirty cells, tame heavy tails, and scale measurements and flags alike."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Matrix, dense
from dtmpm.engine.source import apply_maps
from dtmpm.features.base import FeatureMap
from dtmpm.features.repair import fit_repairs

_HEAVY_KURTOSIS = 6.0  # That of the Laplace distribution; a Gaussian has 3.


@dataclass(frozen=True)
class TailMap:
    """Keeps the columns and appends asinh((x - center) / width) of those with heavy tails."""

    kind: ClassVar[str] = "tails"

    n_inputs: int
    columns: Ints
    centers: Floats
    widths: Floats

    @property
    def n_outputs(self) -> int:
        return self.n_inputs + len(self.columns)

    def __call__(self, X: Matrix) -> Floats:
        X = dense(X)
        with np.errstate(over="ignore"):
            distances = X.take(self.columns, axis=1) - self.centers
            distances /= self.widths
            return np.hstack([X, _asinh(distances.astype(np.float32))])


@dataclass(frozen=True)
class ScalingMap:
    """Gives (the `used` outputs of `maps`, less `center`) times `scale`: one for each column, then flags."""

    kind: ClassVar[str] = "scaling"

    maps: tuple[FeatureMap, ...]
    used: Ints
    center: Floats
    scale: Floats

    @property
    def n_outputs(self) -> int:
        return len(self.used)

    def __call__(self, X: Matrix) -> Floats:
        X = dense(apply_maps(self.maps, X))
        with np.errstate(over="ignore", invalid="ignore"):
            return ((X.take(self.used, axis=1) if self.maps else X) - self.center) * self.scale

    def inner_weights(self, weights: Floats) -> Floats:
        """Return the weights on the output of `maps` that give the same scores, but for a constant."""
        inner = np.zeros((self.maps[-1].n_outputs if self.maps else len(self.used), *weights.shape[1:]))
        inner[self.used] = (weights.T * self.scale).T
        return inner

    def input_weights(self, weights: Floats) -> Floats | None:
        return None if self.maps else self.inner_weights(weights)


def fit_scaling(X: Floats) -> ScalingMap:
    """Repair the columns, compress those with heavy tails, and standardise them."""
    repairs = fit_repairs(X)
    repaired = repairs(X) if repairs.is_needed else X
    tails = fit_tails(repaired)
    used = np.arange(tails.n_inputs, dtype=np.int32)
    used[tails.columns] = np.arange(tails.n_inputs, tails.n_outputs)
    center, deviation, kurtosis = shape_of(tails(repaired)[:, used])
    maps: list[FeatureMap] = [repairs] if repairs.is_needed else []
    maps += [tails] if len(tails.columns) else []
    # Unit variance would make a rare flag the largest distance in the table.
    return ScalingMap(tuple(maps), used, center, kurtosis**-0.25 / deviation)


def _asinh(values: Floats) -> Floats:
    """Several times faster than np.arcsinh, which most processors run one value at a time."""
    sizes = np.minimum(np.abs(values), 1e18)
    result = np.square(sizes)
    result += 1
    np.sqrt(result, out=result)
    result += sizes
    return np.copysign(np.log(result, out=result), values, out=result)


def fit_tails(X: Floats) -> TailMap:
    """Choose the columns to compress. A flag has no tail to compress, however rare it is."""
    columns, centers, widths = [], [], []
    for column in np.flatnonzero(shape_of(X)[2] > _HEAVY_KURTOSIS):
        values = X[:, column].astype(np.float64)
        center = np.median(values)
        distances = np.abs(values[values != center] - center)
        if distances.min() < distances.max():
            columns.append(column)
            centers.append(center)
            widths.append(np.quantile(distances, 0.25))
    return TailMap(X.shape[1], np.array(columns, np.int32), np.array(centers), np.array(widths))


def shape_of(X: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each column's mean, deviation and kurtosis. A constant column has an infinite deviation."""
    low, high = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
    reach = high / 2 - low / 2
    varies = reach > 1e-290
    reach[~varies] = 1.0
    # Within [-1, 1], fourth powers neither overflow nor vanish.
    middle = low / 2 + high / 2
    powers = (X - middle) / reach
    offset = powers.mean(axis=0)
    powers -= offset
    variance = np.where(varies, np.square(powers, out=powers).mean(axis=0), 1.0)
    kurtosis = np.where(varies, np.square(powers, out=powers).mean(axis=0) / variance**2, 1.0)
    return middle + offset * reach, np.where(varies, np.sqrt(variance) * reach, np.inf), kurtosis
