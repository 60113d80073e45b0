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
from dtmpm.core.hashing import row_uniforms
from dtmpm.core.moments import column_variances
from dtmpm.core.mpm import regulariser_matrix, solve_mpm
from dtmpm.core.spans import TABLE_SPAN, VECTOR_SPAN, Span
from dtmpm.engine.sample import Sample
from dtmpm.learners.auto.assessment import Assessment
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.members import assess_linear
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.view import principal_axes
from dtmpm.learners.rounds import Problem, train_on_sample
from dtmpm.learners.space import Space

_REGS = (100.0, 10.0, 1.0, 0.1, 0.01, 0.001)  # In mean column variances; ties go to the first.
_SAMPLE_ROWS = 4_000
_MAX_AXES = 256
_MAX_ROUNDS = 20
_LEAST_POOL = 30


def choose_mpm_reg(space: Space, reg_kind: str) -> float:
    sample, assessment = _consult(space.sample, reg_kind)
    narrow = _Narrow.of(sample, reg_kind, space.smoothing)
    negative, positive = narrow.sample.class_moments()
    X = narrow.sample.X[~sample.labeled]

    def label(reg: float) -> Mask:
        separation = solve_mpm(positive, negative, reg * np.eye(X.shape[1]) + narrow.smoothing)
        return X @ separation.weights + separation.intercept > 0

    return _best_reg(label, assessment, sample) * narrow.unit


def choose_tmpm_problem(
    sample: Sample, template: Problem, reg: float | str, class_ratio: float | str
) -> tuple[Problem, dict[str, Any]]:
    """Return the problem to solve and details for the summary. `template` has the labels' ratio."""
    problem = template if isinstance(reg, str) else replace(template, reg=float(reg))
    problem = problem if isinstance(class_ratio, str) else replace(problem, class_ratio=float(class_ratio))
    if "auto" not in (reg, class_ratio):
        return problem, {}
    sample, assessment = _consult(sample, problem.reg_kind)
    details = {}
    if class_ratio == "auto":
        problem = replace(problem, class_ratio=_ratio_to_assign(assessment))
        details["ratio_interval"] = assessment.shares.intervals[1].tolist()
    if reg == "auto":
        narrow = _Narrow.of(sample, problem.reg_kind, problem.smoothing)
        trial = replace(
            problem, reg_kind="identity", smoothing=narrow.smoothing, pairwise=False, max_rounds=_MAX_ROUNDS
        )

        def label(reg: float) -> Mask:
            return train_on_sample(narrow.sample, replace(trial, reg=reg))[1].assigned

        problem = replace(problem, reg=_best_reg(label, assessment, sample) * narrow.unit)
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


def _consult(sample: Sample, reg_kind: str) -> tuple[Sample, Assessment]:
    """Return a smaller sample, and what the linear candidates make of its unlabelled rows, in order."""
    sample = sample.thinned(_SAMPLE_ROWS)
    span = Span(TABLE_SPAN if reg_kind == "diagonal" else VECTOR_SPAN, 0, sample.X.shape[1])
    pool = Pool(
        sample.X, sample.row_numbers, (span,), sample.n_unlabeled + sum(sample.class_counts), sample.seed
    )
    # The sample thins the larger class most; up to its rate it has all the rows of both.
    rate = np.min(np.bincount(sample.y[sample.labeled]) / sample.class_counts)
    is_even = row_uniforms(sample.row_numbers, sample.seed) < rate
    is_even[[np.argmax(sample.y == 0), np.argmax(sample.y == 1)]] = True
    rows = np.flatnonzero(sample.labeled & is_even)
    numbers = sample.row_numbers[rows]
    examples = Examples(sample.X[rows], sample.y[rows], numbers, sample.origins.of(numbers), 2)
    return sample, assess_linear(pool, examples, sample.X[~sample.labeled])


def _best_reg(label: Callable[[float], Mask], assessment: Assessment, sample: Sample) -> float:
    """Return the reg whose labels for the unlabelled rows have the least expected error."""
    if (
        np.count_nonzero(~sample.labeled) < _LEAST_POOL
    ):  # Nothing to judge by: shrink as the labels' noise suggests.
        return min(sample.X.shape[1] / len(assessment.y), 1.0)
    positive = expit(assessment.log_odds[:, 0])
    return min(_REGS, key=lambda reg: np.where(label(reg), 1 - positive, positive).sum())


def _ratio_to_assign(assessment: Assessment) -> float:
    """Return a share between the estimated ratio and that of the rows more likely positive than not.

    The first counts doubtful rows in part. With a rare class it would have TMPM promote many negatives.
    """
    interval = assessment.shares.intervals[1]
    likely = (assessment.predicted.sum() + 0.5) / (len(assessment.pool) + 1)
    between = expit((logit(assessment.shares.values[1]) + logit(np.clip(likely, *interval))) / 2)
    return float(np.clip(between, *interval))
