"""Choose the regulariser and the RBF width on held-out labels, as in the TMPM paper's section 5.2."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dtmpm.core.arrays import Ints, Matrix
from dtmpm.engine.source import Source, apply_maps, require_finite
from dtmpm.learners.base import Fit
from dtmpm.learners.mpm import RegularisedSettings
from dtmpm.learners.space import Space, fit_space

REGS = tuple(10.0**power for power in range(-4, 5))
WIDTHS = tuple(2.0**power for power in range(-5, 2))  # In mean pairwise distances.

SpaceLearner = Callable[[Space, Source, Any], Fit]


@dataclass(frozen=True)
class Trial:
    """One candidate's fit, and how many validation rows it gets wrong."""

    settings: RegularisedSettings
    fit: Fit
    errors: int


def best_trial(trials: Iterable[Trial]) -> Trial:
    """Return the trial with the fewest errors.

    A few labels tie many candidates, and the smoothest of those is the safest: the one with the
    larger `reg`, then the larger `manifold`, then the larger width.
    """
    return min(
        trials, key=lambda t: (t.errors, -float(t.settings.reg), -t.settings.manifold, t.settings.gamma or 0)
    )


def choose_reg(
    learn: SpaceLearner,
    space: Space,
    source: Source,
    settings: RegularisedSettings,
    validation: tuple[Matrix, Ints],
    regs: Sequence[float] = REGS,
) -> Trial:
    """Try `regs` in one space. `validation` holds rows like those of `source`, and their classes."""
    X, y = validation
    require_finite(X, np.arange(len(y)))
    mapped = apply_maps(space.maps, X)

    def attempt(reg: float) -> Trial:
        candidate = replace(settings, reg=reg)
        fit = learn(space, source, candidate)
        predicted = fit.model.classes(replace(fit.model, maps=()).scores(mapped))
        return Trial(candidate, fit, int(np.count_nonzero(predicted != y)))

    best = None
    for reg in sorted(regs, reverse=True):
        best = best_trial(filter(None, [best, attempt(reg)]))
        if best.errors == 0:  # A smaller value could only tie.
            break
    assert best is not None
    return best
