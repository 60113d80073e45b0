"""Choose and fit the feature space that a learner works in."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.core.hashing import row_uniforms
from dtmpm.core.spans import TABLE_SPAN, WORDS_SPAN, Span
from dtmpm.data.embedding.job import embed_rows
from dtmpm.engine.memory import require_memory
from dtmpm.engine.sample import Sample, draw_sample
from dtmpm.engine.source import Source, apply_maps, require_finite
from dtmpm.errors import SettingError
from dtmpm.features.base import FeatureMap
from dtmpm.features.beside import fit_beside
from dtmpm.features.geometry import distinct_rows
from dtmpm.features.graph import neighbor_graph, roughness
from dtmpm.features.kernel import KERNELS, Kernel, KernelMap, default_gamma, fit_kernel_map
from dtmpm.features.linear import DenseMap
from dtmpm.features.svd import MAX_COLUMNS, fit_svd
from dtmpm.learners.checks import require_choice, require_count, require_number
from dtmpm.learners.clipping import fit_clipping
from dtmpm.learners.unfilled import Unfilled, find_unfilled

REDUCTIONS = ("auto", "none", "kernel", "svd")
EXACT_ROWS = 2_000  # Up to here a kernel has every row as a landmark.
WIDE_COLUMNS = 2_048
LANDMARKS = 512
SVD_COMPONENTS = 64
GRAPH_ROWS = 8_000

_SAMPLE_VALUES = 2**24
_WIDE_SPARSE_SAMPLE = 40_000
# Where passes follow, the sample only starts the fit, and the driver works on it alone. This keeps that
# work a small part of a pass.
_LEAST_PART_SAMPLE = 30_000
_ROWS_PER_SAMPLED = 150
_SQUARE_MATRICES = 12  # Moments, regulariser, factors and temporaries alive during a solve.
_EDGE_BYTES = 100  # Both directions, in each copy made while building the Laplacian.


@dataclass(frozen=True, kw_only=True)
class SpaceSettings:
    kernel: Kernel = "linear"
    gamma: float | None = None
    degree: int = 3
    coef0: float = 1.0
    n_components: int | None = None
    reduction: str = "auto"
    manifold: float = 0.0
    n_neighbors: int = 6
    random_state: int = 0

    # An extreme cell costs the MPM one column at most, and its paper clips nothing.
    clips: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not callable(self.kernel):
            require_choice("kernel", self.kernel, KERNELS)
        require_choice("reduction", self.reduction, REDUCTIONS)
        if self.gamma is not None:
            require_number("gamma", self.gamma)
        if self.n_components is not None:
            require_count("n_components", self.n_components)
        require_count("degree", self.degree)
        require_number("coef0", self.coef0, zero=True)
        require_number("manifold", self.manifold, zero=True)
        require_count("n_neighbors", self.n_neighbors)
        require_count("random_state", self.random_state, least=0)
        if self.gamma is not None and self.kernel not in ("rbf", "poly"):
            raise SettingError(
                "gamma", "applies only to the rbf and poly kernels. Choose one, or leave it out."
            )
        if (self.degree, self.coef0) != (3, 1.0) and self.kernel != "poly":
            raise SettingError(
                "degree", "and coef0 apply only to the poly kernel. Choose it, or leave them out."
            )
        if self.n_components is not None and (self.kernel, self.reduction) == ("linear", "none"):
            raise SettingError(
                "n_components", "has no effect on a linear model with reduction=none. Leave one out."
            )


@dataclass(frozen=True)
class Space:
    """`source` and `sample` have been through `maps`, and their features are dense.

    `reg_kind` is the regulariser that suits the mapped features: "diagonal", "isotropic" or
    "identity". `smoothing` is the weighted manifold term, to be added to it. `details` has one key,
    "space", which says what was done.
    """

    maps: tuple[FeatureMap, ...]
    source: Source
    sample: Sample
    reg_kind: str = "diagonal"
    smoothing: Floats | None = None
    details: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Plan:
    """Upper limits on the size of each step, with 0 for a step that is not taken."""

    svd_components: int
    landmarks: int
    width: int
    sample_rows: int


def sample_size(n_features: int) -> int:
    return max(min(_SAMPLE_VALUES // n_features, 100_000), 5_000)


def fit_space(source: Source, settings: SpaceSettings, is_read_again: bool = False) -> Space:
    """Fit the maps in one pass. They follow any that `source` has."""
    plan = _plan(source, settings)
    _require_room(source, settings, plan)
    embed_rows(source)  # These methods read every row.
    sample = draw_sample(source, plan.sample_rows, settings.random_state, is_read_again)
    unfilled = _find_unfilled(source, sample)
    sample = replace(sample, X=unfilled.blanked(sample.X))
    if _is_mixed(source):
        maps: tuple[FeatureMap, ...] = (
            fit_beside(sample.X, unfilled.spans, plan.svd_components, settings.random_state),
        )
    else:
        maps = _fit_column_maps(sample.X, unfilled, plan, settings)
    before_kernel = sample = sample.mapped(maps)
    route, reg_kind = (["svd"], "isotropic") if plan.svd_components else ([], "diagonal")
    details: dict[str, Any] = {}
    if plan.landmarks:
        kernel_map, exact = _fit_kernel(sample, settings, plan.landmarks)
        maps, sample = (*maps, kernel_map), sample.mapped([kernel_map])
        require_finite(sample.X, sample.row_numbers)
        route, reg_kind = [*route, "exact kernel" if exact else "nystrom"], "identity"
        details |= _describe(kernel_map)
    smoothing = None
    if settings.manifold:
        nodes = _distinct_in_random_order(before_kernel, GRAPH_ROWS)
        graph = neighbor_graph(before_kernel.X[nodes], settings.n_neighbors)
        smoothing = settings.manifold * roughness(sample.X[nodes], graph)
        details |= {"graph_rows": len(nodes), "graph_edges": graph.nnz // 2}
    details = {"route": " + ".join(route) or "columns", "dimensions": sample.X.shape[1], **details}
    return Space(
        maps, source.mapped(maps), sample, reg_kind, smoothing, {"space": details}, unfilled.warnings
    )


def _find_unfilled(source: Source, sample: Sample) -> Unfilled:
    spans = () if source.maps else source.spans
    if not spans and sample.X.shape[1] <= WIDE_COLUMNS and not sparse.issparse(sample.X):
        spans = (Span(TABLE_SPAN, 0, sample.X.shape[1]),)
    labeled, unlabeled = np.flatnonzero(sample.labeled), np.flatnonzero(~sample.labeled)
    return find_unfilled(sample.X, unlabeled, sample.X[labeled], sample.y[labeled], spans, source.names)


def _is_mixed(source: Source) -> bool:
    """Whether words stand beside other features, which one SVD of all would drown or be drowned by."""
    return source.is_sparse and not source.maps and any(span.kind != WORDS_SPAN for span in source.spans)


def _plan(source: Source, settings: SpaceSettings) -> _Plan:
    n_rows, n_columns = source.n_rows, source.n_outputs
    linear, reduction = settings.kernel == "linear", settings.reduction
    if reduction == "auto" and linear:
        if settings.n_components is not None:
            reduction = "svd"
        elif n_columns > min(n_rows, WIDE_COLUMNS):
            reduction = "kernel" if n_rows <= EXACT_ROWS else "svd"
    svd_components = landmarks = 0
    if reduction == "svd" or _is_mixed(source):
        svd_components = min((linear and settings.n_components) or SVD_COMPONENTS, n_rows, n_columns)
    if (reduction == "kernel" and not svd_components) or not linear:
        landmarks = min(settings.n_components or (n_rows if n_rows <= EXACT_ROWS else LANDMARKS), n_rows)
    beside = sum(span.stop - span.start for span in source.spans if span.kind != WORDS_SPAN) * _is_mixed(
        source
    )
    width = landmarks or svd_components + beside or n_columns
    stays_sparse = source.is_sparse and bool(svd_components or (landmarks and n_columns > WIDE_COLUMNS))
    sample_rows = min(_WIDE_SPARSE_SAMPLE if stays_sparse else sample_size(n_columns), sample_size(width))
    if not (svd_components or landmarks or settings.manifold) and n_rows > sample_rows:
        sample_rows = min(sample_rows, max(_LEAST_PART_SAMPLE, n_rows // _ROWS_PER_SAMPLED))
    return _Plan(svd_components, landmarks, width, max(sample_rows, 2 * landmarks))


def _require_room(source: Source, settings: SpaceSettings, plan: _Plan) -> None:
    fewer = "Lower n_components (--components)."
    if plan.landmarks:
        what, fix = f"A kernel on {plan.landmarks:,} landmarks", fewer
    elif plan.svd_components:
        what, fix = f"An SVD with {plan.svd_components:,} components", fewer
    else:
        what, fix = (
            f"A model on {plan.width:,} columns",
            "Reduce them with reduction=svd (--set reduction=svd).",
        )
    basis_values = min(source.n_outputs, MAX_COLUMNS) * plan.svd_components
    require_memory(_SQUARE_MATRICES * 8 * plan.width**2 + 4 * 4 * basis_values, what, fix)
    if plan.landmarks or plan.svd_components or source.is_sparse:
        largest = max(source.sizes)
        require_memory(8 * largest * plan.width, f"{what}, in blocks of {largest:,} rows,", fix)
    if not source.is_sparse and not source.in_memory:
        require_room_for_sample(min(plan.sample_rows, source.n_rows), source.n_outputs)
    if settings.manifold:
        nodes = min(source.n_rows, GRAPH_ROWS)
        neighbors = min(settings.n_neighbors, nodes)
        what = f"A graph of {nodes:,} rows with {neighbors:,} neighbours each"
        require_memory(_EDGE_BYTES * nodes * neighbors, what, "Lower n_neighbors (--set n_neighbors=10).")


def require_room_for_sample(n_rows: int, n_columns: int, copies: int = 1) -> None:
    what = f"A sample of {n_rows:,} dense rows of {n_columns:,} columns"
    require_memory(
        copies * 8 * n_rows * n_columns, what, "Give the data as a sparse matrix or svmlight file."
    )


def _fit_column_maps(
    X: Matrix, unfilled: Unfilled, plan: _Plan, settings: SpaceSettings
) -> tuple[FeatureMap, ...]:
    maps: tuple[FeatureMap, ...] = ()
    seed = settings.random_state
    if not sparse.issparse(X):
        maps = fit_clipping(X, unfilled, settings.clips)
    elif not (plan.svd_components or (plan.landmarks and X.shape[1] > WIDE_COLUMNS)):
        maps = (DenseMap(X.shape[1]), *fit_clipping(X.toarray(), unfilled, settings.clips))
    return (*maps, fit_svd(apply_maps(maps, X), plan.svd_components, seed)) if plan.svd_components else maps


def _fit_kernel(sample: Sample, settings: SpaceSettings, n_landmarks: int) -> tuple[KernelMap, bool]:
    """Return the map, and whether every distinct row of the source is a landmark."""
    rows = _distinct_in_random_order(sample, n_landmarks + 1)
    exact = sample.is_whole and len(rows) <= n_landmarks
    kernel_map = fit_kernel_map(
        sample.X[np.sort(rows[:n_landmarks])],
        settings.kernel,
        gamma=settings.gamma or default_gamma(settings.kernel, sample.X),
        degree=settings.degree,
        coef0=settings.coef0,
        exact=exact,
    )
    return kernel_map, exact


def _distinct_in_random_order(sample: Sample, count: int) -> Ints:
    """Return up to `count` positions, starting with labelled rows, up to a quarter of them."""
    # Under the sample's own seed its unlabelled rows would all come before its labelled ones.
    order = np.argsort(row_uniforms(sample.row_numbers, sample.seed + 1))
    first = order[sample.labeled[order]][: count // 4]
    order = np.concatenate([first, order[~np.isin(order, first)]])
    return order[distinct_rows(sample.X[order])[:count]]


def _describe(kernel_map: KernelMap) -> dict[str, Any]:
    name = "function" if callable(kernel_map.kernel) else kernel_map.kernel
    gamma = {"gamma": kernel_map.gamma} if name in ("rbf", "poly") else {}
    return {"kernel": name, "landmarks": kernel_map.landmarks.shape[0], **gamma}
