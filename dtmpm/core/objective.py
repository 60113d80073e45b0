"""Penalised sums of margin losses, for a batch of problems that share their rows.

Tuning solves hundreds of small problems, which is cheap only if each NumPy call serves them all.
So every array here has one row for each problem, and an ordinary fit is a batch of one.
"""

from dataclasses import dataclass, replace

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.core.losses import Loss


@dataclass(frozen=True)
class LossTerm:
    """The sum over rows of weight x loss(sign x score). No `signs` means that all are +1.

    `X` may have fewer columns than there are parameters; it then acts on the first ones.
    """

    loss: Loss
    X: Floats
    weights: Floats
    signs: Floats | None = None

    def __getitem__(self, problems: Ints | Mask) -> "LossTerm":
        return LossTerm(
            self.loss, self.X, self.weights[problems], None if self.signs is None else self.signs[problems]
        )

    def margins(self, points: Floats) -> Floats:
        return self._signed(points[:, : self.X.shape[1]] @ self.X.T)

    def gradient(self, slopes: Floats, n_parameters: int) -> Floats:
        """Turn each row's slope along its margin into the gradient of the weighted sum."""
        gradient = np.zeros((len(slopes), n_parameters))
        gradient[:, : self.X.shape[1]] = self._signed(slopes * self.weights) @ self.X
        return gradient

    def _signed(self, values: Floats) -> Floats:
        return values if self.signs is None else values * self.signs


@dataclass(frozen=True)
class Objective:
    """sum(penalty x point^2) / 2 + linear . point + constant + the terms.

    Parameters that are not `free` keep the value they start with.
    """

    terms: tuple[LossTerm, ...]
    penalty: Floats
    linear: Floats
    free: Mask
    constant: float = 0.0

    @classmethod
    def of(cls, terms: tuple[LossTerm, ...], penalty: Floats) -> "Objective":
        return cls(terms, penalty, np.zeros_like(penalty), np.ones(penalty.shape[1], dtype=bool))

    def __getitem__(self, problems: Ints | Mask) -> "Objective":
        terms = tuple(term[problems] for term in self.terms)
        return Objective(terms, self.penalty[problems], self.linear[problems], self.free, self.constant)

    def __call__(self, points: Floats) -> Floats:
        """Return the true values: nothing is smoothed or linearised."""
        values = np.vecdot(points, self.penalty * points / 2 + self.linear) + self.constant
        for term in self.terms:
            values += np.vecdot(term.weights, term.loss(term.margins(points)))
        return values

    def tethered(self, position: int, point: Floats) -> "Objective":
        """Add half the squared distance of one parameter from its value at `point`."""
        penalty, linear = self.penalty.copy(), self.linear.copy()
        penalty[:, position] += 1
        linear[:, position] -= point[position]
        return replace(
            self, penalty=penalty, linear=linear, constant=self.constant + point[position] ** 2 / 2
        )

    def convex_step(self, points: Floats) -> "ConvexStep":
        """Replace each loss's excess by its tangent at `points`."""
        linear = self.linear.copy()
        for term in self.terms:
            linear -= term.gradient(term.loss.excess_slope(term.margins(points)), points.shape[1])
        return ConvexStep(self.terms, self.penalty, linear, self.free)


@dataclass(frozen=True)
class ConvexStep:
    """An objective in which only the convex part of each term's loss counts."""

    terms: tuple[LossTerm, ...]
    penalty: Floats
    linear: Floats
    free: Mask

    def __getitem__(self, problems: Ints | Mask) -> "ConvexStep":
        terms = tuple(term[problems] for term in self.terms)
        return replace(self, terms=terms, penalty=self.penalty[problems], linear=self.linear[problems])

    def derivatives(self, points: Floats, margins: list[Floats], width: float) -> tuple[Floats, list[Floats]]:
        """Return the gradient, and for each term its rows' weighted curvatures."""
        gradient = self.penalty * points + self.linear
        curvatures = []
        for term, z in zip(self.terms, margins, strict=True):
            slope, curvature = term.loss.derivatives(z, width)
            gradient += term.gradient(slope, points.shape[1])
            curvatures.append(curvature * term.weights)
        return gradient, curvatures
