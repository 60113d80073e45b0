"""Turn `reg="auto"` and `class_ratio="auto"` into numbers, for MPM and TMPM.

A few labels cannot rank fits that were started from those same labels. So the automatic method is run
on the same features, and the choice is the one whose labelling its probabilities like best.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from dtmpm.core.arrays import Floats, Mask
from dtmpm.core.moments import column_variances
from dtmpm.core.mpm import regulariser_matrix, solve_mpm
from dtmpm.engine.sample import Sample
from dtmpm.learners.auto.columns import leave_as_given, prepare, principal_axes
from dtmpm.learners.auto.priors import build_priors
from dtmpm.learners.auto.verdict import Verdict, reach_verdict, usable_labels
from dtmpm.learners.space import Space
from dtmpm.learners.tmpm.rounds import Problem, train_on_sample

_REGS = (100.0, 10.0, 1.0, 0.1, 0.01, 0.001)  # In mean column variances; ties go to the first.
_SAMPLE_ROWS = 4_000
_MAX_AXES = 256
_MAX_ROUNDS = 20
_LEAST_POOL = 30


def choose_mpm_reg(space: Space, reg_kind: str) -> float:
    sample, verdict = _consult(space.sample, reg_kind)
    narrow = _Narrow.of(sample, reg_kind, space.smoothing)
    negative, positive = narrow.sample.class_moments()
    X = narrow.sample.X[~sample.labeled]

    def label(reg: float) -> Mask:
        separation = solve_mpm(positive, negative, reg * np.eye(X.shape[1]) + narrow.smoothing)
        return X @ separation.weights + separation.intercept > 0

    return _best_reg(label, verdict, sample) * narrow.unit


def choose_tmpm_problem(
    sample: Sample, template: Problem, reg: float | str, class_ratio: float | str
) -> tuple[Problem, dict[str, Any]]:
    """Return the problem to solve and details for the summary. `template` has the labels' ratio."""
    problem = template if isinstance(reg, str) else replace(template, reg=float(reg))
    problem = problem if isinstance(class_ratio, str) else replace(problem, class_ratio=float(class_ratio))
    if "auto" not in (reg, class_ratio):
        return problem, {}
    sample, verdict = _consult(sample, problem.reg_kind)
    details = {}
    if class_ratio == "auto":
        problem = replace(problem, class_ratio=_ratio_to_assign(verdict))
        details["ratio_interval"] = list(verdict.estimates[0].interval)
    if reg == "auto":
        narrow = _Narrow.of(sample, problem.reg_kind, problem.smoothing)
        trial = replace(
            problem, reg_kind="identity", smoothing=narrow.smoothing, pairwise=False, max_rounds=_MAX_ROUNDS
        )

        def label(reg: float) -> Mask:
            return train_on_sample(narrow.sample, replace(trial, reg=reg))[1].assigned

        problem = replace(problem, reg=_best_reg(label, verdict, sample) * narrow.unit)
    return problem, details


@dataclass(frozen=True)
class _Narrow:
    """The same problem on its leading axes, where a reg of 1 times the identity stands for `unit`."""

    sample: Sample
    smoothing: Floats
    unit: float

    @classmethod
    def of(cls, sample: Sample, reg_kind: str, smoothing: Floats | None) -> "_Narrow":
        variances = column_variances(sample.X)
        unit = (float(variances.mean()) or 1.0) if reg_kind == "identity" else 1.0
        scales = np.sqrt(regulariser_matrix(reg_kind, unit, variances).diagonal())
        scales = np.where(scales > 0, scales, np.inf)
        X = (sample.X - sample.X.mean(axis=0, dtype=np.float64)) / scales
        axes = principal_axes(X, sample.seed)[:, :_MAX_AXES]
        axes = axes / np.maximum(np.linalg.norm(axes, axis=0), 1e-300)
        back = axes / scales[:, None]
        smoothing = np.zeros((axes.shape[1],) * 2) if smoothing is None else back.T @ smoothing @ back
        return cls(replace(sample, X=X @ axes), smoothing, unit)


def _consult(sample: Sample, reg_kind: str) -> tuple[Sample, Verdict]:
    sample, rows = usable_labels(sample.thinned(_SAMPLE_ROWS))
    plain_columns = reg_kind == "diagonal"
    prepared = prepare(sample.X, rows, sample.seed) if plain_columns else leave_as_given(sample.X, rows)
    return sample, reach_verdict(sample, rows, build_priors(prepared, sample.seed))


def _best_reg(label: Callable[[float], Mask], verdict: Verdict, sample: Sample) -> float:
    """Return the reg whose labels for the unlabelled rows have the least expected error."""
    if len(verdict.pool) < _LEAST_POOL:  # Nothing to judge by: shrink as the labels' noise suggests.
        return min(sample.X.shape[1] / len(verdict.y), 1.0)
    positive = expit(verdict.assess().sharpness * (verdict.pool - verdict.cuts)[:, 0])
    return min(_REGS, key=lambda reg: np.where(label(reg), 1 - positive, positive).sum())


def _ratio_to_assign(verdict: Verdict) -> float:
    """Return a share between the estimated ratio and that of the rows more likely positive than not.

    The first counts doubtful rows in part. With a rare class it would have TMPM promote many negatives.
    """
    estimate = verdict.estimates[0]
    if len(verdict.pool) == 0:
        return estimate.ratio
    likely = (np.count_nonzero(verdict.pool > estimate.cut) + 0.5) / (len(verdict.pool) + 1)
    between = expit((logit(estimate.ratio) + logit(np.clip(likely, *estimate.interval))) / 2)
    return float(np.clip(between, *estimate.interval))
