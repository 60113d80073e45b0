"""Margin losses, each split into a convex part less a convex excess.

To add one, subclass `Loss` and name it in `LOSSES`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import expit

from dtmpm.core.arrays import Floats


class Loss(ABC):
    """L(z) = convex(z) - excess(z). The excess is zero wherever z is positive."""

    shape_range: ClassVar[tuple[float, float] | None] = None  # For a loss with a `shape` field.

    @property
    def kinks(self) -> tuple[float, ...]:
        """The margins at which a piecewise linear loss bends. A smooth loss has none."""
        return ()

    @abstractmethod
    def convex(self, z: Floats) -> Floats: ...

    @abstractmethod
    def derivatives(self, z: Floats, width: float) -> tuple[Floats, Floats]:
        """Return the convex part's slope and curvature, with any kink rounded off over `width`."""

    def excess(self, z: Floats) -> Floats:
        return np.zeros_like(z)

    def excess_slope(self, z: Floats) -> Floats:
        return np.zeros_like(z)

    def __call__(self, z: Floats) -> Floats:
        return self.convex(z) - self.excess(z)


@dataclass(frozen=True)
class Hinge(Loss):
    """(1 - z)+"""

    height: ClassVar[float] = 1.0

    @property
    def kinks(self) -> tuple[float, ...]:
        return (1.0,)

    def convex(self, z: Floats) -> Floats:
        return self.height * np.maximum(1 - z, 0)

    def derivatives(self, z: Floats, width: float) -> tuple[Floats, Floats]:
        steepness = self.height / width
        unbounded = z - (1 + width / 2)
        unbounded *= steepness
        slope = unbounded.clip(-self.height, 0)
        return slope, (slope == unbounded) * steepness


@dataclass(frozen=True)
class Psi(Hinge):
    """2 (1 - z)+ - 2 (-z)+, which charges the same for every wrong sign."""

    height: ClassVar[float] = 2.0

    @property
    def kinks(self) -> tuple[float, ...]:
        return (0.0, 1.0)

    def excess(self, z: Floats) -> Floats:
        return self.height * np.maximum(-z, 0)

    def excess_slope(self, z: Floats) -> Floats:
        return -self.height * (z < 0)


@dataclass(frozen=True)
class GeneralizedHinge(Loss):
    """(1 - z)+ to the power `shape`."""

    shape: float = 2.0
    shape_range = (1.0, 10.0)

    def convex(self, z: Floats) -> Floats:
        return np.maximum(1 - z, 0) ** self.shape

    def derivatives(self, z: Floats, width: float) -> tuple[Floats, Floats]:
        shortfall = np.maximum(1 - z, 0)
        slope = -self.shape * shortfall ** (self.shape - 1)
        # Below a power of 2 the curvature has no bound as the shortfall vanishes.
        return slope, (1 - self.shape) * slope / np.maximum(shortfall, 1e-9)


@dataclass(frozen=True)
class Logistic(Loss):
    """log(1 + exp(-z))"""

    def convex(self, z: Floats) -> Floats:
        return np.logaddexp(0, -z)

    def derivatives(self, z: Floats, width: float) -> tuple[Floats, Floats]:
        wrong = expit(-z)
        return -wrong, wrong * (1 - wrong)


@dataclass(frozen=True)
class Sigmoid(Loss):
    """1 - tanh(shape z). Left of zero, its convex part follows the tangent there."""

    shape: float = 1.0
    shape_range = (0.0, 100.0)

    def convex(self, z: Floats) -> Floats:
        return 1 - np.tanh(self.shape * np.maximum(z, 0)) - self.shape * np.minimum(z, 0)

    def derivatives(self, z: Floats, width: float) -> tuple[Floats, Floats]:
        level = np.tanh(self.shape * np.maximum(z, 0))
        slope = self.shape * (level**2 - 1)
        return slope, -2 * self.shape * level * slope

    def excess(self, z: Floats) -> Floats:
        wrong = self.shape * np.minimum(z, 0)
        return np.tanh(wrong) - wrong

    def excess_slope(self, z: Floats) -> Floats:
        return -self.shape * np.tanh(self.shape * np.minimum(z, 0)) ** 2


@dataclass(frozen=True)
class Grouping(Loss):
    """U(z) = L(|z|), the loss of an unlabelled row under whichever label suits it better.

    Its excess is the multiple of |z| that just fills in the peak at zero.

    >>> Grouping(Hinge()).convex(np.array([-3.0, 0.0, 0.5]))
    array([3., 1., 1.])
    """

    loss: Loss

    @cached_property
    def _peak_slope(self) -> float:
        return -float(self.loss.derivatives(np.zeros(1), 1.0)[0][0])

    @property
    def kinks(self) -> tuple[float, ...]:
        return tuple(sorted({side * kink for kink in self.loss.kinks for side in (-1, 0, 1)}))

    def convex(self, z: Floats) -> Floats:
        return self(z) + self.excess(z)

    def derivatives(self, z: Floats, width: float) -> tuple[Floats, Floats]:
        slope, curvature = self.loss.derivatives(np.abs(z), width)
        slope += self._peak_slope
        return np.copysign(slope, z, out=slope), curvature

    def excess(self, z: Floats) -> Floats:
        return self._peak_slope * np.abs(z)

    def excess_slope(self, z: Floats) -> Floats:
        return self._peak_slope * np.sign(z)

    def __call__(self, z: Floats) -> Floats:
        return self.loss.convex(np.abs(z))


LOSSES: dict[str, type[Loss]] = {
    "hinge": Hinge,
    "generalized_hinge": GeneralizedHinge,
    "psi": Psi,
    "logistic": Logistic,
    "sigmoid": Sigmoid,
}
