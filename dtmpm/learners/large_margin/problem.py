"""Wang and Shen's objective on rows in memory.

The parameters are g, then u, where f = g + basis @ u. Only labelled rows pull f away from g, so a
basis of their span loses nothing, and the coupling C3 |f - g|^2 / 2 is a plain penalty on u.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Mask, Matrix, slabs
from dtmpm.core.losses import Grouping, Loss
from dtmpm.core.objective import LossTerm, Objective
from dtmpm.engine.sample import Sample
from dtmpm.errors import InputError
from dtmpm.learners.space import Space

_LARGEST_VALUE = 1e100


@dataclass(frozen=True)
class Coordinates:
    """The solver sees a row x as [((x - center) * scale) @ mixing, 1]."""

    center: Floats
    scale: Floats
    mixing: Floats | None
    basis: Floats
    has_own_columns: bool = False

    @property
    def n_parameters(self) -> int:
        return sum(self.basis.shape)

    @property
    def intercept_position(self) -> int:
        return len(self.center)

    def spanning(self, labeled: Matrix) -> "Coordinates":
        """Narrow the basis to the span of these rows, if they are few."""
        if len(labeled) > len(self.center):
            return self
        return replace(self, basis=np.linalg.qr(self.of_parts([labeled]).T).Q)

    def of_rows(self, X: Matrix, rows: Ints) -> Floats:
        return self.of_parts([X[rows[part]] for part in slabs(len(rows), X.shape[1])])

    def of_parts(self, parts: Sequence[Matrix]) -> Floats:
        design = np.ones((sum(map(len, parts)), len(self.center) + 1))
        for X, end in zip(parts, accumulate(map(len, parts)), strict=True):
            design[end - len(X) : end, :-1] = self._turned(X - self.center)
        return design

    def of_sum(self, weighted_sum: Floats, total_weight: float) -> Floats:
        return np.append(self._turned(weighted_sum - total_weight * self.center), total_weight)

    def with_offset_columns(self, design: Floats) -> Floats:
        """Extend labelled rows, so that the parameters give them f's score and not g's."""
        return np.concatenate([design, design @ self.basis], axis=-1)

    def g(self, point: Floats) -> tuple[Floats, float]:
        """Return the grouping function's weights and intercept, in the units of the features."""
        return self._in_feature_units(point[: len(self.basis)])

    def f(self, point: Floats) -> tuple[Floats, float]:
        """Return the classifier's weights and intercept, in the units of the features."""
        return self._in_feature_units(self.classifiers(point))

    def classifiers(self, points: Floats) -> Floats:
        return points[..., : len(self.basis)] + points[..., len(self.basis) :] @ self.basis.T

    def _turned(self, centered: Floats) -> Floats:
        return centered * self.scale if self.mixing is None else (centered * self.scale) @ self.mixing

    def _in_feature_units(self, function: Floats) -> tuple[Floats, float]:
        weights = self.scale * (function[:-1] if self.mixing is None else self.mixing @ function[:-1])
        return weights, float(function[-1] - weights @ self.center)


def fit_coordinates(space: Space, *, standardize: bool, balanced: bool) -> Coordinates:
    """With `balanced`, the origin is the unlabelled rows' mean, so g's intercept is their mean score."""
    sample = space.sample
    X, n_columns = sample.X, sample.X.shape[1]
    low, high = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
    if (largest := max(-low.min(), high.max())) > _LARGEST_VALUE:
        raise InputError(f"The features hold a value as large as {largest:.3g}. Rescale them.")
    center, scale = np.zeros(n_columns), np.ones(n_columns)
    if standardize or balanced:
        centered_on = ~sample.labeled if balanced and not sample.labeled.all() else np.ones(len(X), bool)
        center = X.mean(axis=0, dtype=np.float64, where=centered_on[:, None]).clip(low, high)
    if standardize and space.reg_kind != "identity":
        scale = 1 / _spreads(X, center, low, high, shared=space.reg_kind == "isotropic")
    mixing = None
    if space.smoothing is not None:
        # Where the norm w'(I + smoothing)w is the ordinary one, nothing else need know of the graph.
        values, vectors = np.linalg.eigh(space.smoothing * np.outer(scale, scale))
        mixing = vectors / np.sqrt(1 + values.clip(0))
    has_own_columns = standardize and space.reg_kind == "diagonal" and mixing is None
    coordinates = Coordinates(center, scale, mixing, np.eye(n_columns + 1), has_own_columns)
    labeled = np.flatnonzero(sample.labeled)
    return coordinates.spanning(X[labeled]) if len(labeled) == sum(sample.class_counts) else coordinates


def _spreads(X: Floats, center: Floats, low: Floats, high: Floats, *, shared: bool) -> Floats:
    """Return standard deviations, but the range of a two-valued column: rare flags must stay small."""
    squares, two_valued = np.zeros(len(center)), np.ones(len(center), dtype=bool)
    for rows in slabs(*X.shape):
        centered = X[rows] - center
        squares += np.einsum("ij,ij->j", centered, centered)
        two_valued &= ((X[rows] == low) | (X[rows] == high)).all(axis=0)
    variances = squares / len(X)
    if shared:
        spreads = np.full(len(center), np.sqrt(variances.mean()))
    else:
        spreads = np.where(two_valued, high - low, np.sqrt(variances))
    return np.where(spreads > 1 / _LARGEST_VALUE, spreads, 1.0)


@dataclass(frozen=True)
class Design:
    """Rows in the solver's coordinates, each weighted by the number of rows that it stands for.

    The unlabelled weights are shares of all unlabelled rows, since C2 weighs their mean loss.
    """

    labeled: Floats
    signs: Floats
    labeled_weights: Floats
    unlabeled: Floats
    unlabeled_weights: Floats
    has_own_columns: bool = False

    @classmethod
    def of_sample(cls, sample: Sample, coordinates: Coordinates) -> "Design":
        labeled, unlabeled = np.flatnonzero(sample.labeled), np.flatnonzero(sample.y == UNLABELED)
        y = sample.y[labeled]
        return cls(
            coordinates.with_offset_columns(coordinates.of_rows(sample.X, labeled)),
            2.0 * y - 1,
            np.array(sample.class_counts)[y] / np.bincount(y)[y],
            coordinates.of_rows(sample.X, unlabeled),
            np.ones(len(unlabeled)) / max(len(unlabeled), 1),
            coordinates.has_own_columns,
        )

    def with_unlabeled(self, count: int) -> "Design":
        """Keep `count` evenly spaced unlabelled rows."""
        if len(self.unlabeled) <= count:
            return self
        kept = np.arange(count) * len(self.unlabeled) // count
        return replace(self, unlabeled=self.unlabeled[kept], unlabeled_weights=np.full(count, 1 / count))

    @property
    def plain_labeled(self) -> Floats:
        """The labelled rows without their offset columns."""
        return np.ascontiguousarray(self.labeled[:, : self.unlabeled.shape[1]])


@dataclass(frozen=True)
class Formulation:
    """What stays the same across rows and costs. Given a `ratio`, g's mean is held at 2 ratio - 1."""

    coordinates: Coordinates
    loss: Loss
    ratio: float | None

    def objective(self, rows: Design, costs: Floats, signs: Floats | None = None) -> Objective:
        """Return one problem for each row (C1, C2, C3) of `costs`, labelled by the same row of `signs`."""
        C1, C2, C3 = np.hsplit(costs, 3)
        signs = np.tile(rows.signs, (len(costs), 1)) if signs is None else signs
        terms = (
            LossTerm(self.loss, rows.labeled, C1 * rows.labeled_weights, signs),
            LossTerm(Grouping(self.loss), rows.unlabeled, C2 * rows.unlabeled_weights),
        )
        position, intercept = np.arange(self.coordinates.n_parameters), self.coordinates.intercept_position
        penalty = np.where(position > intercept, C3, position < intercept)
        free: Mask = (position != intercept) | (self.ratio is None)
        return replace(Objective.of(terms, penalty), free=free)

    def points(self, functions: Floats) -> Floats:
        """Return the points at which f and g are both `functions`, shifted to meet any constraint."""
        points = np.pad(functions, ((0, 0), (0, self.coordinates.basis.shape[1])))
        if self.ratio is not None:
            points[:, self.coordinates.intercept_position] = 2 * self.ratio - 1
        return points
