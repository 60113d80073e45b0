"""What the unlabelled rows show of one span of features: principal axes, TMPM's splits and a graph."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Mask, Matrix, dense
from dtmpm.core.moments import Moments
from dtmpm.core.spans import Span
from dtmpm.engine.source import apply_maps
from dtmpm.features.anchors import AnchorMap, anchor_ties, place_anchors, smooth_functions
from dtmpm.features.base import FeatureMap
from dtmpm.features.linear import SpanMap
from dtmpm.features.svd import leading_directions
from dtmpm.learners.auto.preparation import Preparation
from dtmpm.learners.model import Model
from dtmpm.learners.rounds import Band, Problem, Training

AXES, SPLITS, GRAPH = "axes", "splits", "graph"
WIDE_BASIS = 600

_LOCAL_AXES = 32  # Distances and clusters are measured on this many leading axes.
_WIDE_AXES = 256
_GRAPH_FUNCTIONS = 100
_SAMPLE_ROWS = 1_000
_PROBE_ROWS = 128

_N_SPLITS = 2  # A third gains 0.01 points with 20 labels.
_SPLIT_ROUNDS = 30


@dataclass(frozen=True)
class View:
    """Turns rows into bases, by name, on which linear candidates put weights; and those into a model.

    The prepared coordinates less `center` give, times `axes`, the principal components with variance 1,
    and times `local_axes` the points among which the `splits` and `anchors` lie.
    The graph's `functions` have the eigenvalues `smoothness`. `sample` holds some rows of the pool.
    """

    span: Span
    preparation: Preparation
    center: Floats
    axes: Floats
    local_axes: Floats
    splits: Floats
    anchors: Floats
    functions: Floats
    smoothness: Floats
    sample: Matrix
    n_rows: int

    @classmethod
    def of(cls, span: Span, prepare: Callable[[Matrix, int], Preparation], X: Matrix, seed: int) -> "View":
        own = span.of(X)
        preparation = prepare(own, seed)
        coordinates = apply_maps(preparation.maps, own).astype(np.float64)
        center = coordinates.mean(axis=0)
        coordinates -= center
        axes = principal_axes(coordinates, seed)
        deviations = axis_deviations(axes)[:_LOCAL_AXES]
        local_axes = axes[:, :_LOCAL_AXES] * deviations / np.linalg.norm(deviations)
        points = coordinates @ local_axes
        anchors = place_anchors(points, seed)
        ties = anchor_ties(points, anchors)
        functions = smooth_functions(ties, _GRAPH_FUNCTIONS)
        smooth = ties @ functions
        functions = functions - smooth.mean(axis=0)  # A row's ties sum to 1.
        smoothness = np.clip(smooth.var(axis=0) * len(smooth), 1e-3, 1)
        sample = X[np.random.default_rng(seed).permutation(X.shape[0])[:_SAMPLE_ROWS]]
        splits = _tmpm_splits(points)
        return cls(
            span,
            preparation,
            center,
            axes,
            local_axes,
            splits,
            anchors,
            functions,
            smoothness,
            sample,
            X.shape[0],
        )

    @property
    def selection(self) -> tuple[FeatureMap, ...]:
        """The maps from whole rows to the span's features."""
        is_whole = (self.span.start, self.span.stop) == (0, self.sample.shape[1])
        return () if is_whole else (SpanMap(*self.span[:3]),)

    @property
    def maps(self) -> tuple[FeatureMap, ...]:
        """The maps from whole rows to the prepared coordinates."""
        return (*self.selection, *self.preparation.maps)

    def plain_bases(self, X: Matrix) -> dict[str, Matrix]:
        return self.preparation.plain(self.span.of(X))

    def bases(self, X: Matrix) -> dict[str, Matrix]:
        coordinates = apply_maps(self.maps, X) - self.center
        points = coordinates @ self.local_axes
        graph = anchor_ties(points, self.anchors) @ self.functions
        return {
            AXES: coordinates @ self.axes,
            SPLITS: points @ self.splits,
            GRAPH: graph,
            **self.plain_bases(X),
        }

    def model(self, weights: Mapping[str, Floats], intercept: Floats) -> Model:
        """Return the model whose columns of scores are the sum of the bases times their `weights`."""
        X = self.sample[:_PROBE_ROWS]
        bases = self.bases(X)
        weights = {name: np.zeros((basis.shape[1], len(intercept))) for name, basis in bases.items()} | {
            **weights
        }
        on_coordinates = self.axes @ weights[AXES] + self.local_axes @ self.splits @ weights[SPLITS]
        maps, linear = self.preparation.to_model(on_coordinates, weights)
        maps = (*self.selection, *maps)
        # The maps leave out constants, which a few rows reveal.
        if weights[GRAPH].any():
            basis = self.preparation.lift(self.local_axes)
            basis = np.pad(basis, ((0, len(linear) - len(basis)), (0, 0)))
            points = (apply_maps(self.maps, X) - self.center) @ self.local_axes
            center = np.median(Model(maps, basis, np.zeros(1)).scores(X) - points, axis=0)
            maps = (*maps, AnchorMap(basis, center, self.anchors, self.functions @ weights[GRAPH]))
            linear = np.vstack([linear, np.eye(len(intercept))])
        wanted = sum(dense(basis @ weights[name]) for name, basis in bases.items())
        offset = np.median(wanted - Model(maps, linear, np.zeros(1)).scores(X), axis=0)
        return Model(maps, linear, intercept + offset)


def is_wide(basis: Matrix) -> bool:
    return sparse.issparse(basis) or basis.shape[1] > WIDE_BASIS


def principal_axes(X: Floats, seed: int) -> Floats:
    """Return the directions of centred rows by falling variance, scaled to give variance 1."""
    if X.shape[1] > WIDE_BASIS:
        axes = leading_directions(X.astype(np.float32), _WIDE_AXES, np.random.default_rng(seed))
        return axes @ principal_axes(X @ axes, seed)
    return orthonormalising(X.T @ X / len(X))


def axis_deviations(axes: Floats) -> Floats:
    return 1 / np.maximum(np.linalg.norm(axes, axis=0), 1e-12)


def orthonormalising(gram: Floats) -> Floats:
    """Return M with M' gram M = I, by falling eigenvalue; one zero column if there is no such M."""
    values, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(values > max(1e-8 * values[-1], 1e-20))[::-1]
    return vectors[:, kept] / np.sqrt(values[kept]) if len(kept) else np.zeros((len(gram), 1))


def _tmpm_splits(points: Floats) -> Floats:
    """Run TMPM with no labels at all, to find the ways in which the rows fall into two clusters.

    Return a column of weights for each leading axis, found from the two clusters along it.
    """
    return np.column_stack([_tmpm_split(points, axis) for axis in range(min(_N_SPLITS, points.shape[1]))])


def _tmpm_split(points: Floats, axis: int) -> Floats:
    """The clusters' means score 2 apart."""
    sides = _two_means(points, points[:, axis] > 0)
    if sides.all() or not sides.any():
        return np.zeros(points.shape[1])
    problem = Problem(float(sides.mean()), reg=1.0, reg_kind="isotropic", max_rounds=_SPLIT_ROUNDS)
    training = Training.begin(problem, Moments.of(points[sides]), Moments.of(points[~sides]), points[0] * 0)
    training.settle(Band(points, np.arange(len(points)), sides))
    return 2 * training.weights


def _two_means(points: Floats, sides: Mask) -> Mask:
    """TMPM keeps the sizes of its classes, so let k-means find them."""
    total = points.sum(axis=0)
    for _ in range(_SPLIT_ROUNDS):
        if sides.all() or not sides.any():
            break
        within = sides @ points
        high, low = within / sides.sum(), (total - within) / (~sides).sum()
        previous, sides = sides, points @ (high - low) > (high + low) @ (high - low) / 2
        if (sides == previous).all():
            break
    return sides
