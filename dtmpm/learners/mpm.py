"""The minimax probability machine: labelled rows only, but for the regulariser."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, project
from dtmpm.core.blas import one_blas_thread
from dtmpm.core.moments import Moments, column_variances, moments_by_group
from dtmpm.core.mpm import REG_KINDS, regulariser_matrix, solve_mpm, worst_case_bound
from dtmpm.engine.source import Block, Source, require_finite
from dtmpm.learners.base import NO_HOOKS, Fit, Hooks, write_scores
from dtmpm.learners.calibration import fit_logit_scale
from dtmpm.learners.checks import require_choice, require_number
from dtmpm.learners.choices import choose_mpm_reg
from dtmpm.learners.model import Model
from dtmpm.learners.one_vs_rest import fit_classes, require_two_classes
from dtmpm.learners.space import Space, SpaceSettings, fit_space


@dataclass(frozen=True, kw_only=True)
class RegularisedSettings(SpaceSettings):
    reg: float | str = "auto"
    reg_kind: str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("reg", self.reg, zero=True, words=["auto"])
        require_choice("reg_kind", self.reg_kind, ["auto", *REG_KINDS])

    def reg_kind_in(self, space: Space) -> str:
        return space.reg_kind if self.reg_kind == "auto" else self.reg_kind


@dataclass(frozen=True, kw_only=True)
class MPMSettings(RegularisedSettings):
    rho: float = 0.0
    nu: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("rho", self.rho, zero=True)
        require_number("nu", self.nu, zero=True)


@one_blas_thread()
def fit_mpm(source: Source, settings: MPMSettings, hooks: Hooks = NO_HOOKS) -> Fit:
    require_two_classes(source.class_counts)
    return fit_mpm_in(fit_space(source, settings, hooks.reads_all), source, settings, hooks)


def fit_mpm_in(space: Space, source: Source, settings: MPMSettings, hooks: Hooks = NO_HOOKS) -> Fit:
    """Fit in a feature space that is already made."""
    return fit_classes(partial(_fit_two_classes, settings), source, space, hooks)


def _fit_two_classes(settings: MPMSettings, source: Source, space: Space, hooks: Hooks) -> Fit:
    reg_kind = settings.reg_kind_in(space)
    reg = choose_mpm_reg(space, reg_kind) if isinstance(settings.reg, str) else float(settings.reg)
    negative, positive, variances = class_moments(space)
    regulariser = regulariser_matrix(reg_kind, reg, variances) + regulariser_matrix(
        "identity", settings.rho, variances
    )
    if space.smoothing is not None:
        regulariser += space.smoothing
    separation = solve_mpm(positive, negative, regulariser)
    scores = project(space.sample.X, separation.weights) + separation.intercept
    model = Model(
        space.maps,
        separation.weights,
        np.array(separation.intercept),
        fit_logit_scale(scores, space.sample.y),
    )
    write_scores(source, model, hooks.sink)
    kappa = max(separation.kappa - settings.nu, 0.0)
    figures = {"kappa": kappa, "bound": worst_case_bound(kappa)}
    warnings = [] if separation.weights.any() else [EQUAL_MEANS]
    return Fit(model, 1, True, [{**figures, "switched_pairs": 0}], {"reg": reg, **figures}, warnings)


EQUAL_MEANS = (
    "The two classes have the same mean, so every row gets the same score. Label more rows, or try a kernel."
)


def class_moments(space: Space) -> tuple[Moments, Moments, Floats]:
    """Return the negative and the positive class's moments, and the variances over all rows."""
    if space.sample.is_whole:
        negative, positive = space.sample.class_moments()
        return negative, positive, column_variances(space.sample.X)
    negative, positive, unlabeled = space.source.sum(_block_moments, "Summing moments")
    return negative, positive, (negative + positive + unlabeled).covariance.diagonal()


class _ByLabel(NamedTuple):
    negative: Moments
    positive: Moments
    unlabeled: Moments


def _block_moments(block: Block) -> _ByLabel:
    X, y = block.features(), block.labels()
    require_finite(X, block.row_numbers)
    return _ByLabel(*moments_by_group(X, [y == label for label in (0, 1, UNLABELED)], block.stored_moments()))
