"""The minimax probability machine, solved from the two classes' moments."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from dtmpm.core.arrays import Floats
from dtmpm.core.moments import Moments
from dtmpm.errors import InputError

REG_KINDS = ("diagonal", "isotropic", "identity")

_LEAST_VARIANCE = 1e-24  # Of scores whose class means are 1 apart; keeps kappa finite.
_MAX_BALANCE = 25.0
_MAX_SOLVES = 40
_TOLERANCE = 1e-5  # In the balance; the error in kappa is of the order of its square.


@dataclass(frozen=True)
class Spread:
    """One class seen along a direction: the weight of its rows, and their scores' mean and variance."""

    count: float
    mean: float
    variance: float

    @classmethod
    def along(cls, weights: Floats, moments: Moments, penalty: float) -> "Spread":
        variance = float(weights @ moments.scatter @ weights) / moments.count + penalty
        return cls(moments.count, float(weights @ moments.mean), max(variance, _LEAST_VARIANCE))

    def exchanged(self, entering: Floats, leaving: Floats, weight: float) -> "Spread":
        """Return the spread after equally many scores have entered and left the class."""
        share, gains = weight / self.count, entering - leaving
        shift = share * float(gains.sum())
        growth = share * float(gains @ (entering + leaving - 2 * self.mean)) - shift**2
        return Spread(self.count, self.mean + shift, max(self.variance + growth, _LEAST_VARIANCE))


@dataclass(frozen=True)
class Separation:
    """How well a direction separates the classes. The variances include the regulariser."""

    weights: Floats
    positive: Spread
    negative: Spread

    @classmethod
    def along(
        cls, weights: Floats, positive: Moments, negative: Moments, regulariser: Floats
    ) -> "Separation":
        penalty = float(weights @ regulariser @ weights)
        return cls(
            weights, Spread.along(weights, positive, penalty), Spread.along(weights, negative, penalty)
        )

    @property
    def kappa(self) -> float:
        deviations = math.sqrt(self.positive.variance) + math.sqrt(self.negative.variance)
        return (self.positive.mean - self.negative.mean) / deviations

    @property
    def intercept(self) -> float:
        """The paper's b, which makes the two classes' worst-case errors equal."""
        return self.kappa * math.sqrt(self.positive.variance) - self.positive.mean

    @property
    def balance(self) -> float:
        """The log of the ratio of the classes' deviations; see `solve_mpm`."""
        return 0.5 * math.log(self.negative.variance / self.positive.variance)

    def switched(self, demoted: Floats, promoted: Floats, weight: float = 1.0) -> "Separation":
        """Return the separation after rows with these scores have swapped classes."""
        return Separation(
            self.weights,
            self.positive.exchanged(promoted, demoted, weight),
            self.negative.exchanged(demoted, promoted, weight),
        )


def worst_case_bound(kappa: float) -> float:
    """Return the least share of either class on its own side, over all data with the same moments."""
    return kappa**2 / (1 + kappa**2)


def regulariser_matrix(kind: str, reg: float, variances: Floats) -> Floats:
    """Return reg times the column variances ("diagonal"), their mean ("isotropic") or 1 ("identity")."""
    scale = {"diagonal": variances, "isotropic": variances.mean(), "identity": 1.0}[kind]
    return np.diag(np.broadcast_to(reg * scale, variances.shape))


def solve_mpm(
    positive: Moments, negative: Moments, regulariser: Floats, start: Floats | None = None
) -> Separation:
    """Maximise kappa = w'(m+ - m-) / (sqrt(w'Aw) + sqrt(w'Bw)), scaled so that w'(m+ - m-) = 1.

    A and B are the regularised covariances. The best w is proportional to (tA + (1 - t)B)^-1 (m+ - m-)
    where logit(t) equals the `balance` of that same w, so this is a secant search in one variable.
    The result is never worse than `start`.
    """
    gap = positive.mean - negative.mean
    _require_squarable(gap, positive.scatter.diagonal(), negative.scatter.diagonal(), regulariser.diagonal())
    if not gap.any():
        return Separation.along(np.zeros_like(gap), positive, negative, regulariser)
    found = (
        [] if start is None or not start.any() else [Separation.along(start, positive, negative, regulariser)]
    )
    balance = found[0].balance if found else 0.0
    previous: tuple[float, float] | None = None
    for _ in range(_MAX_SOLVES):
        balance = min(max(balance, -_MAX_BALANCE), _MAX_BALANCE)
        mixture = positive.scatter * (1 / (1 + math.exp(-balance)) / positive.count)
        mixture += negative.scatter * (1 / (1 + math.exp(balance)) / negative.count)
        mixture += regulariser
        weights = _solve_semidefinite(mixture, gap)
        found.append(Separation.along(weights / (weights @ gap), positive, negative, regulariser))
        residual = found[-1].balance - balance
        if abs(residual) < _TOLERANCE or (previous is not None and previous[0] == balance):
            break
        slope = -1.0 if previous is None else (residual - previous[1]) / (balance - previous[0])
        previous = balance, residual
        balance += residual / min(max(-slope, 0.1), 1.0)
    return max(reversed(found), key=lambda separation: separation.kappa)


def _require_squarable(gap: Floats, *squares: Floats) -> None:
    size = np.max([np.abs(gap), *np.sqrt(np.abs(squares))], axis=0)
    if len(bad := np.flatnonzero((size != 0) & ~((size > 1e-140) & (size < 1e140)))):
        raise InputError(
            f"Column {bad[0]} (counting from 0) is too large or too small to square. "
            "Rescale it to between 1e-100 and 1e100."
        )


def _solve_semidefinite(matrix: Floats, gap: Floats) -> Floats:
    """Solve by Cholesky, with the least ridge that copes with duplicate columns and rounding."""
    diagonal = matrix.diagonal().copy()
    scale = np.abs(diagonal) + gap**2
    scale[scale == 0] = 1.0
    for ridge in 10.0 ** np.arange(-12, 3, 2):
        np.fill_diagonal(matrix, diagonal + ridge * scale)
        _, solution, failed = lapack.dposv(matrix.T, gap, lower=True)
        if not failed:
            return solution
    raise FloatingPointError("The class covariances are not finite.")
