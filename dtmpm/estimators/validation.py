"""The TMPM paper's search on validation labels, for the MPM and TMPM estimators."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from dtmpm.data.labels.targets import LabelBlocks
from dtmpm.errors import DtmpmWarning, InputError
from dtmpm.estimators.mpm import MPM, TMPM
from dtmpm.features.kernel import DEFAULT_WIDTH
from dtmpm.learners.checks import require_count, require_number
from dtmpm.learners.validation import REGS, WIDTHS, Trial, best_trial, try_regs

Estimator = TypeVar("Estimator", MPM, TMPM)


def fit_on_validation(
    estimator: Estimator,
    X: Any,
    y: Any,
    X_validation: Any,
    y_validation: Any,
    *,
    regs: Sequence[float] = REGS,
    widths: Sequence[float] = WIDTHS,
    slack: int = 0,
) -> Estimator:
    """Return a copy of an MPM or TMPM, fitted with the `reg` that does best on the validation rows.

    An RBF kernel that has no `gamma` is also tried at each of `widths`, in mean pairwise distances.
    Candidates within `slack` errors of the best count as tied. Ties go to the larger `reg`, then to
    the larger width. The choice is in the result's `reg` and `gamma`.

    >>> X, y = [[0.0], [1.0], [2.0], [7.0], [8.0], [9.0]], [0, -1, -1, -1, -1, 1]
    >>> fit_on_validation(TMPM(class_ratio=0.5), X, y, [[3.0], [6.0]], [0, 1]).reg
    10000.0
    """
    if not isinstance(estimator, MPM | TMPM):
        raise InputError(f"fit_on_validation takes an MPM or a TMPM, not a {type(estimator).__name__}.")
    require_count("slack", slack, least=0)
    for name, values in (("regs", regs), ("widths", widths)):
        if np.ndim(values) != 1 or len(values) == 0:
            raise InputError(f"{name} must be a list of one or more numbers, not {values!r}.")
        for value in values:
            require_number(f"Each of {name}", value, zero=name == "regs")
    n_validation = sum(
        LabelBlocks.of(
            y_validation, [len(y_validation)], estimator.unlabeled, estimator.spellings
        ).class_counts
    )

    def fit(reg: float, gamma: float | None) -> Estimator:
        return clone(estimator).set_params(reg=reg, gamma=gamma).fit(X, y)

    def attempt(reg: float, gamma: float | None) -> Trial:
        accuracy = fit(reg, gamma).score(X_validation, y_validation)
        return Trial(round(n_validation * (1 - accuracy)), reg, gamma)

    with warnings.catch_warnings(action="ignore", category=DtmpmWarning):  # The chosen fit repeats its own.
        gammas = [estimator.gamma]
        if estimator.kernel == "rbf" and estimator.gamma is None:
            default = fit(max(regs), None).space_["gamma"]
            gammas = [default * (DEFAULT_WIDTH / width) ** 2 for width in widths]
        trials = [trial for gamma in gammas for trial in try_regs(partial(attempt, gamma=gamma), regs)]
    best = best_trial(trials, slack)
    return fit(best.reg, best.gamma)
