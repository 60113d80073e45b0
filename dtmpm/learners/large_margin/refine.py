"""Carry a large-margin fit from the sample to all rows: steps on stand-ins, each checked by the next."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dtmpm.core.arrays import Floats
from dtmpm.core.dc import descend
from dtmpm.core.objective import Objective
from dtmpm.learners.base import Checkpoint
from dtmpm.learners.large_margin.band import BAND_WIDTH, StandIns, Write
from dtmpm.learners.large_margin.settings import LargeMarginSettings

MAX_PASSES = 8

_MAX_VISITS = 10
_MAX_REJECTIONS = 2
# Of the scores' mean size. Further off the sums mislead, and a step can leap to a constant g, which is lower.
_LONGEST_MOVE = 0.8
_BAND_ROUNDS = (4, 32)  # Few at first, or they fit the band's noise; more once its promises come true.

_Propose = Callable[[Objective, Floats, float, int], tuple[Floats, float]]
"""Takes a stand-in, its point, `tol` and a number of rounds. Gives a better point and its value."""


@dataclass(frozen=True)
class Progress:
    """The best point so far, the objective after each look at the rows, and the point to try next.

    `promised` is the gain that the last band, in `band_rounds` rounds, foresaw at that point.
    """

    best: Floats
    trial: Floats
    values: Floats
    promised: float = 0.0
    band_rounds: int = _BAND_ROUNDS[0]
    rejections: int = 0
    converged: bool = False


def refine(
    stand_ins: StandIns,
    point: Floats,
    settings: LargeMarginSettings,
    checkpoint: Checkpoint | None,
    writer: Callable[[Floats], Write | None],
) -> tuple[Progress, bool]:
    """Each pass but the first may be the last, so it hands its rows to the `writer` of its point.

    Also say whether the best point's scores are the ones that were written.
    """
    saved = checkpoint.load("large-margin-passes") if checkpoint else None
    progress = Progress(**saved) if saved else Progress(point, point, np.empty(0))
    propose, written = partial(_on_reserve, stand_ins) if stand_ins.has_reserve else _on_band, None
    while not progress.converged and len(progress.values) <= min(settings.max_iter, MAX_PASSES - 1):
        written = progress.trial if len(progress.values) else None
        objective = stand_ins.by_pass(
            progress.trial, progress.best, None if written is None else writer(written)
        )
        progress = _advance(progress, objective, settings.tol, propose)
        if checkpoint:
            checkpoint.save("large-margin-passes", vars(progress))
    return progress, written is progress.best


def _advance(progress: Progress, objective: Objective, tol: float, propose: _Propose) -> Progress:
    """Accept the trial if the objective fell, and propose the next; otherwise shorten the step."""
    best, trial, values = progress.best, progress.trial, progress.values
    value, previous = objective(trial[None])[0], values[-1] if len(values) else np.inf
    if not value < previous:
        rejections = progress.rejections + 1
        shorter, values = best + (trial - best) / 4, np.append(values, previous)
        return Progress(best, shorter, values, rejections=rejections, converged=rejections == _MAX_REJECTIONS)
    values, enough = np.append(values, value), tol * abs(value)
    if previous - value <= enough:
        return Progress(trial, trial, values, converged=True)
    trusted = 0 < progress.promised < 2 * (previous - value)
    rounds = min(4 * progress.band_rounds, _BAND_ROUNDS[1]) if trusted else _BAND_ROUNDS[0]
    proposal, foreseen = propose(objective, trial, tol, rounds)
    promised = float(value - foreseen)
    return Progress(trial, proposal, values, promised, rounds, converged=bool(promised <= enough))


def _on_band(objective: Objective, point: Floats, tol: float, rounds: int) -> tuple[Floats, float]:
    descent = descend(objective, point[None], tol=tol, max_iter=rounds, widths=[BAND_WIDTH])
    step, unlabeled = descent.points - point, objective.terms[-1]
    move, size = (np.vdot(unlabeled.weights, np.abs(unlabeled.margins(at))) for at in (step, point[None]))
    proposal = point + step * (_LONGEST_MOVE * size / move if move > _LONGEST_MOVE * size > 0 else 1)
    return proposal[0], objective(proposal)[0]


def _on_reserve(
    stand_ins: StandIns, objective: Objective, point: Floats, tol: float, rounds: int
) -> tuple[Floats, float]:
    """Take the same steps, with the reserve in place of all rows."""
    progress = _advance(Progress(point, point, np.empty(0)), objective, tol, _on_band)
    while not progress.converged and len(progress.values) <= _MAX_VISITS:
        progress = _advance(progress, stand_ins.by_visit(progress.trial), tol, _on_band)
    return progress.best, progress.values[-1]
