"""Newton's method for a batch of convex steps, with the kinks of their losses rounded off."""

from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dposv

from dtmpm.core.arrays import Floats, slabs
from dtmpm.core.objective import ConvexStep, Objective

_MAX_STEPS = 200
_MAX_TRIALS = 40
_LEAST_CURVATURE = 1e-6  # The intercept has no penalty, and at times no row bends the objective along it.
_DUAL_CONDITION = 1e12  # Beyond this, the dual form of the solve loses every digit to cancellation.
_LEAST_PENALTY = 1e-11  # Of a column's weighted variance. It stays far above the rounding of the gradient.
_PROBED_ROWS = 500


def with_penalty_floor(objective: Objective) -> Objective:
    """Raise each penalty that would be lost in the rounding of its column's sums.

    Beside a huge column the penalty still decides which of the points without loss is the minimum.
    If Newton cannot see it, it stops at any one of them, as the processor's rounding has it.
    """
    floor = np.zeros_like(objective.penalty)
    for term in objective.terms:
        if len(term.X):
            variances = term.X[:: len(term.X) // _PROBED_ROWS + 1].var(axis=0)
            floor[:, : len(variances)] += np.outer(term.weights.sum(axis=1), _LEAST_PENALTY * variances)
    return replace(objective, penalty=np.maximum(objective.penalty, floor * (objective.penalty > 0)))


def solve_convex(step: ConvexStep, starts: Floats, width: float, tolerances: Floats) -> Floats:
    """Return each problem's minimiser: the point at which Newton promises less than its tolerance."""
    points = starts.copy()
    active = np.arange(len(points))
    margins = [term.margins(points) for term in step.terms]
    for _ in range(_MAX_STEPS):
        gradients, curvatures = step.derivatives(points[active], margins, width)
        directions = _directions(step, gradients, curvatures)
        descents = -np.vecdot(gradients, directions)
        going = descents > tolerances[active]
        if not going.any():
            break
        if not going.all():
            step, margins = step[going], [z[going] for z in margins]
            active, directions, descents = active[going], directions[going], descents[going]
        changes = [term.margins(directions) for term in step.terms]
        lengths = _line_search(step, points[active], directions, descents, margins, changes, width)[:, None]
        if not lengths.any():
            break
        points[active] += lengths * directions
        margins = [z + lengths * change for z, change in zip(margins, changes, strict=True)]
    return points


def _directions(step: ConvexStep, gradients: Floats, curvatures: list[Floats]) -> Floats:
    """Solve each problem's Newton system. Only rows in a curved part of their loss enter it."""
    diagonals = np.maximum(step.penalty, _LEAST_CURVATURE)
    directions = np.empty_like(gradients)
    roots = [np.sqrt(curvature) for curvature in curvatures]
    scales = step.free / np.sqrt(diagonals)
    for problem, (gradient, scale) in enumerate(zip(gradients * scales, scales, strict=True)):
        curved = [
            (term.X, root[problem], root[problem].nonzero()[0])
            for term, root in zip(step.terms, roots, strict=True)
        ]
        solution = _solve_dual(curved, scale, gradient)
        directions[problem] = _solve_primal(curved, scale, gradient) if solution is None else solution
    return -directions * scales


_Curved = list[tuple[Floats, Floats, Floats]]
"""For each term: its rows, the square roots of their curvatures, and where those are not zero."""


def _solve_primal(curved: _Curved, scale: Floats, gradient: Floats) -> Floats:
    """Solve (I + Z'Z) x = gradient from a sum of outer products; Z holds the scaled curved rows."""
    system = np.zeros((len(scale), len(scale)))
    for X, root, rows in curved:
        n_columns = X.shape[1]
        for part in slabs(len(rows), n_columns):
            Z = X.take(rows[part], axis=0)
            Z *= root.take(rows[part])[:, None]
            system[:n_columns, :n_columns] += Z.T @ Z
    system *= scale
    system *= scale[:, None]
    return _solve_shifted(system, gradient)


def _solve_dual(curved: _Curved, scale: Floats, gradient: Floats) -> Floats | None:
    """Solve the same system through I + ZZ', if that is much smaller and safe."""
    n_rows = sum(len(rows) for _, _, rows in curved)
    if n_rows == 0:
        return gradient
    if 1.25 * n_rows + 16 > len(scale):
        return None
    Z, start = np.zeros((n_rows, len(scale))), 0
    for X, root, rows in curved:
        Z[start : start + len(rows), : X.shape[1]] = X.take(rows, axis=0) * root.take(rows)[:, None]
        start += len(rows)
    Z *= scale
    system = Z @ Z.T
    if system.trace() > _DUAL_CONDITION:
        return None
    return gradient - _solve_shifted(system, Z @ gradient) @ Z


def _solve_shifted(gram: Floats, target: Floats) -> Floats:
    """Solve (I + gram) x = target, overwriting `gram`."""
    diagonal = gram.reshape(-1)[:: len(gram) + 1]
    diagonal *= 1 + 1e-15 * len(gram)  # Keeps huge collinear columns positive definite after rounding.
    diagonal += 1
    fallback = target / diagonal
    _, solution, failed = dposv(gram.T, target, lower=True, overwrite_a=True)
    return fallback if failed else solution


def _line_search(
    step: ConvexStep,
    points: Floats,
    directions: Floats,
    descents: Floats,
    margins: list[Floats],
    changes: list[Floats],
    width: float,
) -> Floats:
    """Return lengths just short of each line's minimum, by Newton's method inside a bracket."""
    base_slopes = np.vecdot(step.penalty * points + step.linear, directions)
    base_curvatures = np.vecdot(step.penalty * directions, directions)
    lines = [
        (term.loss, z, change, term.weights * change)
        for term, z, change in zip(step.terms, margins, changes, strict=True)
    ]
    # A full step that moves a typical margin by far more than 1 has run past the model it came from.
    moved = sum(np.abs(change).sum(axis=1) for change in changes) / sum(z.shape[1] for z in margins)
    trials = 1 / np.maximum(moved / 2, 1)
    lengths, upper = np.zeros(len(points)), np.full(len(points), np.inf)
    active = np.arange(len(points))
    for _ in range(_MAX_TRIALS):
        curvatures = base_curvatures[active]
        slopes = base_slopes[active] + trials * curvatures
        for loss, z, change, pull in lines:
            slope, curvature = loss.derivatives(z + trials[:, None] * change, width)
            slopes += np.vecdot(slope, pull)
            curvatures += np.vecdot(curvature * change, pull)
        left = slopes / descents[active]  # From -1 at the start of the line to 0 at its minimum.
        short = left <= 1e-4
        lengths[active[short]], upper[active[~short]] = trials[short], trials[~short]
        going = ~short | (left < -0.2)
        if not going.any():
            break
        low, high = lengths[active], upper[active]
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            guesses = trials - (left + 0.01) * descents[active] / curvatures
        high = np.minimum(high, 16 * trials)
        trials = np.where((low < guesses) & (guesses < high), guesses, (3 * low + high) / 4)
        if not going.all():
            active, trials = active[going], trials[going]
            lines = [(loss, z[going], change[going], pull[going]) for loss, z, change, pull in lines]
    return lengths
