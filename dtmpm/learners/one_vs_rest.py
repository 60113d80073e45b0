"""More than two classes, from a two-class learner."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dtmpm.core.arrays import UNLABELED
from dtmpm.engine.source import Source
from dtmpm.errors import InputError
from dtmpm.learners.base import Checkpoint, Fit, Hooks, write_scores
from dtmpm.learners.model import Model
from dtmpm.learners.space import Space

TwoClassLearner = Callable[[Source, Space, Hooks], Fit]


def require_two_classes(class_counts: Collection[int]) -> None:
    if not any(class_counts):
        raise InputError("No row is labelled. Label at least one row of each class.")
    if len(class_counts) < 2 or not all(class_counts):
        raise InputError(
            "The labelled rows are all of one class, or a class has none. Label a row of each class."
        )


def fit_classes(learn: TwoClassLearner, source: Source, space: Space, hooks: Hooks) -> Fit:
    """Run `learn` once for two classes. For more, run it for each class against the rest.

    The classes then compete by their log-odds, and each of the details lists one value a class.
    """
    if len(source.class_counts) == 2:
        fit = learn(source, space, hooks)
        return replace(fit, details={**space.details, **fit.details}, warnings=space.warnings + fit.warnings)
    fits = []
    for positive in range(len(source.class_counts)):
        checkpoint = hooks.checkpoint and _Prefixed(hooks.checkpoint, f"class-{positive}-")
        fits.append(
            learn(source.against_rest(positive), _against_rest(space, positive), Hooks(None, checkpoint))
        )
    model = Model(
        space.maps,
        np.column_stack([fit.model.weights * fit.model.logit_scale for fit in fits]),
        np.array([fit.model.intercept * fit.model.logit_scale for fit in fits]),
    )
    write_scores(source, model, hooks.sink)
    return Fit(
        model,
        rounds=max(fit.rounds for fit in fits),
        converged=all(fit.converged for fit in fits),
        history=[{"class": k, **entry} for k, fit in enumerate(fits) for entry in fit.history],
        details={
            **space.details,
            **{name: [fit.details.get(name) for fit in fits] for name in fits[0].details},
        },
        warnings=space.warnings + list(dict.fromkeys(warning for fit in fits for warning in fit.warnings)),
    )


def _against_rest(space: Space, positive: int) -> Space:
    source, y = space.source.against_rest(positive), space.sample.y
    y = np.where(y == UNLABELED, UNLABELED, y == positive).astype(y.dtype)
    return replace(space, source=source, sample=replace(space.sample, y=y, class_counts=source.class_counts))


@dataclass(frozen=True)
class _Prefixed:
    checkpoint: Checkpoint
    prefix: str

    def load(self, name: str) -> Mapping[str, Any] | None:
        return self.checkpoint.load(self.prefix + name)

    def save(self, name: str, state: Mapping[str, Any]) -> None:
        self.checkpoint.save(self.prefix + name, state)
