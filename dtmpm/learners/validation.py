"""The rule by which held-out labels choose among fits, as in the TMPM paper's section 5.2."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from dtmpm.learners.model import Model

REGS = tuple(10.0**power for power in range(-4, 5))
WIDTHS = tuple(2.0**power for power in range(-5, 2))  # In mean pairwise distances.


@dataclass(frozen=True)
class Trial:
    """One candidate, and how many validation rows it gets wrong."""

    errors: int
    reg: float
    gamma: float | None = None
    manifold: float = 0.0
    model: Model | None = None


def try_regs(attempt: Callable[[float], Trial], regs: Sequence[float] = REGS) -> Iterator[Trial]:
    """Go from the largest value down, and stop at one with no errors: the rest could only tie."""
    for reg in sorted(regs, reverse=True):
        yield (trial := attempt(reg))
        if trial.errors == 0:
            return


def best_trial(trials: Iterable[Trial], slack: int = 0) -> Trial:
    """Return the smoothest trial among those within `slack` errors of the best.

    A few labels tie many candidates. The safest has the largest `reg`, then the largest `manifold`,
    then the widest kernel.
    """
    trials = list(trials)
    allowed = min(trial.errors for trial in trials) + slack
    return max((trial for trial in trials if trial.errors <= allowed), key=_smoothness)


def _smoothness(trial: Trial) -> tuple[float, float, float]:
    return trial.reg, trial.manifold, -(trial.gamma or 0)
