"""The candidates of `auto`: guesses at what the classes look like, made without reading a label."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Mask, Matrix
from dtmpm.core.moments import Moments
from dtmpm.features.anchors import AnchorMap, anchor_ties, place_anchors, smooth_functions
from dtmpm.learners.auto.columns import BASELINE, COMMON, FILLED, Prepared, principal_axes
from dtmpm.learners.model import Model
from dtmpm.learners.tmpm.rounds import Band, Problem, Training

ANY_DIRECTION = "any direction"
ONE_COLUMN = "one column"
SPLIT_CANDIDATES = ("first split", "second split", "third split")
MEANINGS = {
    BASELINE: "the unlabelled rows say nothing about the classes",
    COMMON: "the commonest words or columns tell the classes apart",
    FILLED: "the columns that nearly every row fills tell the classes apart",
    ONE_COLUMN: "a single column tells the classes apart",
    "topics and commonest columns": "the main topics and the commonest words or columns both matter",
    ANY_DIRECTION: "the classes may differ along any combination of columns, however little it varies",
    "all columns": "all prepared columns are equally likely to matter",
    "main directions": "the classes differ mostly along the directions in which the rows vary most",
    "leading directions": "the classes differ along the first few directions in which the rows vary most",
    **dict.fromkeys(SPLIT_CANDIDATES, "the classes are two clusters that TMPM finds without labels"),
    "neighbours": "a row has the class of its near neighbours",
    "neighbours and directions": "near neighbours and the main directions both matter",
}
GRAPH_CANDIDATES = ("neighbours", "neighbours and directions")

_LOCAL_AXES = 32  # Distances and clusters are measured on this many leading axes.
_GRAPH_FUNCTIONS = 100
_SPLIT_ROUNDS = 30
_BESIDE_SPLIT = 0.2  # How much the labels may tilt a split.


@dataclass(frozen=True)
class Priors:
    """Each candidate is a Gaussian prior on the weights of one shared table of `features`.

    Its weights are `loadings[name] @ z` for standard normal z, and give scores of variance about 1.
    The features are the principal axes, then the graph's smooth functions, then the plain views.
    """

    features: Floats
    loadings: dict[str, Matrix]
    prepared: Prepared
    axes: Floats
    local_axes: Floats
    anchors: Floats
    functions: Floats

    @property
    def single_columns(self) -> Ints:
        """The positions among the features of the user's own columns."""
        return self.axes.shape[1] + self.functions.shape[1] + np.arange(self.prepared.n_single_columns)

    def model(self, weights: Floats, intercept: Floats, X: Matrix) -> Model:
        """Return the model that scores the sample's rows X as `features @ weights + intercept` does."""
        on_axes, on_graph, on_plain = np.split(
            weights, np.cumsum([self.axes.shape[1], self.functions.shape[1]])
        )
        maps, linear = self.prepared.to_model(self.axes @ on_axes, on_plain)
        if on_graph.any():
            basis = self.prepared.lift(self.local_axes)
            basis = np.pad(basis, ((0, len(linear) - len(basis)), (0, 0)))
            shifted = Model(maps, basis, np.zeros(1)).scores(X[:256])
            center = np.median(shifted - self.prepared.X[:256] @ self.local_axes, axis=0)
            maps = (*maps, AnchorMap(basis, center, self.anchors, self.functions @ on_graph))
            linear = np.vstack([linear, np.eye(weights.shape[1])])
        found = Model(maps, linear, np.zeros(1)).scores(X[:256])
        intercept = intercept + np.median(self.features[:256] @ weights - found, axis=0)
        if weights.shape[1] == 1:
            return Model(maps, linear[:, 0], np.asarray(intercept[0]))
        return Model(maps, linear, intercept)


def build_priors(prepared: Prepared, seed: int) -> Priors:
    axes = principal_axes(prepared.X, seed)
    components = prepared.X @ axes
    deviations = 1 / np.maximum(np.linalg.norm(axes, axis=0), 1e-12)
    local_scale = deviations[:_LOCAL_AXES] / np.linalg.norm(deviations[:_LOCAL_AXES])
    points = components[:, :_LOCAL_AXES] * local_scale
    anchors = place_anchors(points, seed)
    ties = anchor_ties(points, anchors)
    functions = smooth_functions(ties, _GRAPH_FUNCTIONS)
    smooth = ties @ functions
    views = [components, smooth - smooth.mean(axis=0), *prepared.plain.values()]
    features = np.hstack(views)
    starts = np.cumsum([0, *(view.shape[1] for view in views)])

    def on_view(index: int, scales: Floats) -> Matrix:
        variance = views[index].var(axis=0) @ scales**2
        scales = scales / np.sqrt(variance) if variance > 1e-20 else scales * 0
        return sparse.diags_array(scales, offsets=-starts[index], shape=(starts[-1], len(scales)))

    ranks = partial(_by_rank, deviations, len(features))
    leading = on_view(0, ranks(1.0))
    graph = on_view(1, 1 / (3 + np.arange(functions.shape[1])))
    loadings = {
        name: on_view(index, np.ones(views[index].shape[1])) for index, name in enumerate(prepared.plain, 2)
    }
    loadings |= {
        ANY_DIRECTION: on_view(0, ranks(0.0)),
        "all columns": on_view(0, deviations),
        "main directions": on_view(0, ranks(0.6)),
        "leading directions": leading,
        "neighbours": graph,
        "neighbours and directions": sparse.hstack([graph, on_view(0, ranks(0.75))]) * 0.5**0.5,
    }
    for axis, name in enumerate(SPLIT_CANDIDATES[: points.shape[1]]):
        split = np.zeros((starts[-1], 1))
        split[: points.shape[1], 0] = _tmpm_split(points, axis) * local_scale
        loadings[name] = sparse.hstack([sparse.csr_array(split), _BESIDE_SPLIT * leading])
    if COMMON in loadings:
        loadings["topics and commonest columns"] = sparse.hstack([leading, loadings[COMMON]]) * 0.5**0.5
    loadings = {name: sparse.csr_array(loading) for name, loading in loadings.items()}
    return Priors(features, loadings, prepared, axes, axes[:, :_LOCAL_AXES] * local_scale, anchors, functions)


def _by_rank(deviations: Floats, n_rows: int, power: float) -> Floats:
    """Return rank^-power, evened out among axes whose order is only the sample's accident."""
    logs = np.log(deviations)
    alike = np.exp(-8 * n_rows / len(logs) * (logs[:, None] - logs) ** 2)
    return np.sqrt(alike @ np.arange(1.0, len(logs) + 1) ** (-2 * power) / alike.sum(axis=1))


def _tmpm_split(points: Floats, axis: int) -> Floats:
    """Run TMPM with no labels, from the two clusters along one axis. Its class means score 2 apart."""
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
