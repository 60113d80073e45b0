"""Column preparation: mend dirty cells, tame heavy tails, and scale measurements and flags alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Matrix, dense, slabs
from dtmpm.engine.source import apply_maps
from dtmpm.features.base import FeatureMap
from dtmpm.features.plans import Changes, ColumnPlan
from dtmpm.features.repair import RepairMap, fit_repairs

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

    def after(self, plan: ColumnPlan) -> ColumnPlan:
        with np.errstate(over="ignore"):
            scales = np.minimum(1 / self.widths, np.finfo(float).max)
        return plan._replace(tails=Changes.of(self.columns, plan.n_outputs, self.centers, scales))

    def __call__(self, X: Matrix) -> Floats:
        return self.after(ColumnPlan(self.n_inputs)).apply(X)


def column_plan(maps: Sequence[FeatureMap], width: int) -> ColumnPlan | None:
    """Return the one plan that does what these maps do to rows of this width, if there is one."""
    match maps:
        case [RepairMap() as repairs]:
            return repairs.plan
        case [RepairMap() as repairs, TailMap() as tails]:
            return tails.after(repairs.plan)
        case [TailMap() as tails]:
            return tails.after(ColumnPlan(tails.n_inputs))
    return None if maps else ColumnPlan(width)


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


def fit_tails(X: Floats) -> TailMap:
    """Choose the columns to compress. A flag has no tail to compress, however rare it is."""
    columns, centers, widths = [], [], []
    heavy = np.flatnonzero(shape_of(X)[2] > _HEAVY_KURTOSIS)
    for column, ordered in zip(heavy, np.sort(X.T[heavy], axis=1), strict=True):
        center = (float(ordered[len(X) // 2]) + float(ordered[(len(X) - 1) // 2])) / 2
        distances = np.abs(ordered.astype(np.float64) - center)
        distances = np.sort(distances[distances > 0])
        if distances[0] < distances[-1]:
            columns.append(column)
            centers.append(center)
            widths.append(np.interp((len(distances) - 1) / 4, np.arange(len(distances)), distances))
    return TailMap(X.shape[1], np.array(columns, np.int32), np.array(centers), np.array(widths))


def shape_of(X: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each column's mean, deviation and kurtosis. A constant column has an infinite deviation."""
    low, high = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
    reach = high / 2 - low / 2
    varies = reach > 1e-290
    reach[~varies] = 1.0
    # Within [-1, 1], fourth powers neither overflow nor vanish.
    middle = low / 2 + high / 2
    offset, variance, fourth = np.zeros((3, X.shape[1]))
    for rows in slabs(*X.shape):
        offset += ((X[rows] - middle) / reach).sum(axis=0) / len(X)
    for rows in slabs(*X.shape):
        squares = np.square((X[rows] - middle) / reach - offset)
        variance += squares.sum(axis=0) / len(X)
        fourth += np.einsum("ij,ij->j", squares, squares) / len(X)
    variance[~varies] = 1.0
    kurtosis = np.where(varies, fourth / variance**2, 1.0)
    return middle + offset * reach, np.where(varies, np.sqrt(variance) * reach, np.inf), kurtosis
