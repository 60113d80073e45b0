"""Turn `reg="auto"` and `class_ratio="auto"` into numbers."""

from dataclasses import replace
from typing import Any

from dtmpm.engine.sample import Sample
from dtmpm.learners.rounds import Problem
from dtmpm.learners.space import Space


def choose_mpm_reg(space: Space, reg_kind: str) -> float:
    return 1.0


def choose_tmpm_problem(
    sample: Sample, template: Problem, reg: float | str, class_ratio: float | str
) -> tuple[Problem, dict[str, Any]]:
    """Return the problem to solve and details for the summary. `template` has the labels' ratio."""
    problem = template if isinstance(reg, str) else replace(template, reg=float(reg))
    return problem if isinstance(class_ratio, str) else replace(problem, class_ratio=float(class_ratio)), {}
