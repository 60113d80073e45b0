"""The difference-of-convex algorithm: linearise the concave part, solve the convex rest, repeat."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.core.newton import solve_convex, with_penalty_floor
from dtmpm.core.objective import Objective

WIDTHS: tuple[float, ...] = (0.5, 0.07, 0.01, 0.001)
"""How widely a kink is rounded off. Early rounds are cheap and rough; the last are all but exact."""

_NEWTON_SHARE = 1e-2  # A convex step is solved well within the gain that ends the rounds.

# On many overlapping rows the rounds creep in one direction. After a few, the tangent is taken
# further along it. Any tangent gives an upper bound, and a round still counts only if it gains.
_PLAIN_ROUNDS = 3
_MOMENTUM = 0.9


@dataclass(frozen=True)
class Descent:
    """For each problem: its best point, and `values` from the start to the last round of any problem.

    `first_steps` solve the first convex step, and so are a warm start for a similar problem.
    """

    points: Floats
    values: list[Floats]
    rounds: Ints
    converged: Mask
    first_steps: Floats


def descend(
    objective: Objective,
    starts: Floats,
    *,
    tol: float,
    max_iter: int,
    widths: Sequence[float] = WIDTHS,
    pinned: int | None = None,
    guesses: Floats | None = None,
) -> Descent:
    """Lower the true objective from `starts`. A stage ends when a round gains less than `tol` of it.

    There is a stage for each width, after one in which the parameter at `pinned` keeps its start.
    `guesses` only speed up the first convex step; they do not change its solution.
    """
    objective = with_penalty_floor(objective)
    stages = _stages(objective, widths, pinned)
    best, previous = starts.copy(), starts.copy()
    trial = starts.copy() if guesses is None else np.where(stages[0][0].free, guesses, starts)
    values, first_steps = [objective(best)], starts
    rounds, streaks, finished = np.zeros((3, len(best)), dtype=int)
    for stage, (staged, width) in enumerate(stages):
        while len(active := np.flatnonzero((finished == stage) & (rounds < max_iter))):
            current, before = staged[active], values[-1][active]
            enough, hurried = tol * np.abs(before), streaks[active] >= _PLAIN_ROUNDS
            tangents = best[active] + _MOMENTUM * hurried[:, None] * (best[active] - previous[active])
            step = current.convex_step(tangents)
            trial[active] = solve_convex(step, trial[active], width, _NEWTON_SHARE * enough)
            after = current(trial[active])
            fell, gained = active[after < before], before - after > enough
            previous[fell], best[fell] = best[fell], trial[fell]
            if len(values) == 1:
                first_steps = trial.copy()
            values.append(values[-1].copy())
            values[-1][active] = np.fmin(before, after)
            rounds[active] += 1
            streaks[active] = (streaks[active] + 1) * gained
            finished[active] += ~gained & ~hurried
    return Descent(best, values, rounds, finished == len(stages), first_steps)


def _stages(
    objective: Objective, widths: Sequence[float], pinned: int | None
) -> list[tuple[Objective, float]]:
    is_smooth = not any(term.loss.kinks for term in objective.terms)
    stages = [(objective, width) for width in (widths[-1:] if is_smooth else widths)]
    if pinned is None or not objective.free[pinned]:
        return stages
    return [(replace(objective, free=np.arange(len(objective.free)) != pinned), widths[0]), *stages]
