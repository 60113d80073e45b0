"""Limited-memory BFGS (Nocedal, 1980) in float32. SciPy's is slow to import, and on wide weights."""

from collections import deque
from collections.abc import Callable

import numpy as np

from dtmpm.core.arrays import Floats

_MEMORY = 6
_SUFFICIENT_FALL = 1e-4
_MOST_HALVINGS = 20


def minimize_lbfgs(
    loss: Callable[[Floats], tuple[float, Floats]], point: Floats, most_steps: int, tolerance: float
) -> Floats:
    """`loss` is convex and gives its value and gradient. Stop when two steps gain under `tolerance` of it."""
    value, slope = loss(point)
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
    last_gain = np.inf
    for _ in range(most_steps):
        step = _direction(slope, history)
        for _ in range(_MOST_HALVINGS):
            new_value, new_slope = loss(point + step)
            if new_value < value + _SUFFICIENT_FALL * np.vdot(slope, step):
                break
            step /= 2
        else:
            break
        if (curvature := float(np.vdot(step, change := new_slope - slope))) > 0:
            history.append((step, change, curvature))
        point, gain, value, slope = point + step, value - new_value, new_value, new_slope
        if gain + last_gain < tolerance * abs(value):
            break
        last_gain = gain
    return point


def _direction(slope: Floats, history: deque[tuple[Floats, Floats, float]]) -> Floats:
    if not history:
        return -slope / (np.linalg.norm(slope) or 1)
    direction, shares = -slope, []
    for step, change, curvature in reversed(history):
        shares.append(np.vdot(step, direction) / curvature)
        direction -= shares[-1] * change
    _, change, curvature = history[-1]
    direction *= curvature / np.vdot(change, change)
    for (step, change, curvature), share in zip(history, reversed(shares), strict=True):
        direction += (share - np.vdot(change, direction) / curvature) * step
    return direction
