"""A kernel as a feature map: exact if the landmarks are all the rows, Nystrom's approximation if not.

With K = U L U' the kernel matrix of the landmarks, a row x becomes k(x, landmarks) U L^(-1/2). A
weight vector w on these features is the appendix's theta = U L^(-1/2) w, and w'w is theta' K theta.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, TypeAlias

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Matrix, dense
from dtmpm.errors import InputError
from dtmpm.features.geometry import centered, inner_products, mean_distance, squared_distances, squared_norms

Kernel: TypeAlias = str | Callable[[Matrix, Matrix], Floats]

KERNELS = ("linear", "rbf", "poly")
DEFAULT_WIDTH = 0.5  # In mean pairwise distances.
_TILE_ROWS = 384  # A multiple of every BLAS kernel's unrolling.


@dataclass(frozen=True)
class KernelMap:
    """`center`, unless empty, has been subtracted from `landmarks` and is subtracted from every row."""

    kind: ClassVar[str] = "kernel"

    kernel: Kernel
    gamma: float
    degree: int
    coef0: float
    dtype: str
    center: Floats
    landmarks: Matrix
    projection: Floats

    @property
    def n_outputs(self) -> int:
        return self.projection.shape[1]

    def __call__(self, X: Matrix) -> Floats:
        n_rows = X.shape[0]
        mapped = np.empty((n_rows, self.n_outputs), self.dtype)
        # BLAS rounds a row differently at the ragged end of a matrix, which would split the ties
        # between identical rows. So every product has one shape, padded with the last row, and is
        # made in float64: OpenBLAS's float32 product depends on a row's place even in a full tile.
        with np.errstate(all="ignore"):
            for start in range(0, n_rows, _TILE_ROWS):
                tile = self._like_landmarks(X[np.arange(start, start + _TILE_ROWS).clip(max=n_rows - 1)])
                features = self.similarities(tile) @ self.projection
                features[~np.isfinite(squared_norms(tile))] = np.nan  # exp(-inf) would hide a bad row.
                mapped[start : start + _TILE_ROWS] = features[: n_rows - start]
        return mapped

    def similarities(self, rows: Matrix) -> Floats:
        """Return the kernel between float64 rows, less `center`, and the landmarks."""
        if callable(self.kernel):
            return _call_kernel(self.kernel, rows, self.landmarks)
        if self.kernel == "rbf":
            exponents = squared_distances(rows, self.landmarks)
            exponents *= -self.gamma
            return np.exp(exponents, out=exponents)
        products = inner_products(rows, self.landmarks)
        return products if self.kernel == "linear" else (self.gamma * products + self.coef0) ** self.degree

    def input_weights(self, weights: Floats) -> Floats | None:
        return self.landmarks.T @ (self.projection @ weights) if self.kernel == "linear" else None

    def _like_landmarks(self, rows: Matrix) -> Matrix:
        if sparse.issparse(self.landmarks):
            return sparse.csr_array(rows, dtype=np.float64)
        rows = dense(rows).astype(np.float64, copy=False)
        return rows - self.center if len(self.center) else rows


def rbf_gamma(X: Matrix, width: float = DEFAULT_WIDTH) -> float:
    """Return gamma = 1 / (2 sigma^2), where sigma is `width` times the mean distance between rows."""
    with np.errstate(all="ignore"):
        sigma = np.float64(width * mean_distance(X))
        return float(0.5 / sigma**2) if sigma else 1.0


def default_gamma(kernel: Kernel, X: Matrix) -> float:
    """Return a gamma under which the kernel does not change when all of X is scaled."""
    if kernel == "poly":
        with np.errstate(all="ignore"):
            return float(1 / (squared_norms(X.astype(np.float64)).mean() or 1.0))
    return rbf_gamma(X) if kernel == "rbf" else 1.0


def fit_kernel_map(
    landmarks: Matrix,
    kernel: Kernel,
    *,
    gamma: float,
    degree: int = 3,
    coef0: float = 1.0,
    exact: bool = True,
) -> KernelMap:
    """Fit the map. Unless `exact`, RBF features are float32: Nystrom's error is far above its rounding."""
    landmarks, center = landmarks.astype(np.float64), np.zeros(0)
    if kernel == "rbf":
        landmarks, center = centered(landmarks)
    dtype = "float32" if kernel == "rbf" and not exact else "float64"
    unfitted = KernelMap(
        kernel, float(gamma), int(degree), float(coef0), dtype, center, landmarks, np.zeros(0)
    )
    with np.errstate(all="ignore"):
        gram = unfitted.similarities(landmarks)
    if not np.isfinite(gram).all():
        raise InputError(
            "The kernel is infinite or NaN on these rows. Scale the columns down, or lower gamma."
        )
    if callable(kernel) and not np.allclose(gram, gram.T, rtol=0, atol=1e-5 * abs(gram).max()):
        raise InputError("The kernel function is not symmetric: kernel(A, A) must equal its transpose.")
    return replace(unfitted, projection=np.ascontiguousarray(_inverse_root(gram)))


def _inverse_root(gram: Floats) -> Floats:
    """Return U L^(-1/2) for the eigenvalues that are not rounding error, largest first."""
    values, vectors = np.linalg.eigh(gram)
    if -values[0] > 1e-3 * values[-1]:
        raise InputError("The kernel is not positive semidefinite. It must be a similarity, not a distance.")
    # A small negative eigenvalue shows how much is noise, as in a kernel function that uses float32.
    kept = np.flatnonzero(values > max(1e-12 * values[-1], -values[0]))[::-1]
    return vectors[:, kept] / np.sqrt(values[kept]) if len(kept) else np.zeros((len(gram), 1))


def _call_kernel(kernel: Callable[[Matrix, Matrix], Floats], A: Matrix, B: Matrix) -> Floats:
    values = np.asarray(dense(kernel(A, B)), dtype=np.float64)
    if values.shape != (A.shape[0], B.shape[0]):
        raise InputError(
            f"The kernel function returned shape {values.shape} for {A.shape[0]} and {B.shape[0]} rows. "
            "kernel(A, B) must return a matrix with a row for each row of A and a column for each row of B."
        )
    return values
