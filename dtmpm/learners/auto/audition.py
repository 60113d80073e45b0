"""With very many classes, let a few of them show which candidates are worth fitting to all.

A candidate's work grows with the labels times the classes. The few classes keep all their labels, so
the candidates that need many of them are at no disadvantage.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dtmpm.core.spans import TABLE_SPAN
from dtmpm.learners.auto.candidate import Candidate, Task, log_likelihoods
from dtmpm.learners.auto.candidates import PRIORS

_CLASSES = 20
_LEAST_CLASSES, _LEAST_LABELS = 60, 2_000  # With fewer, an audition takes about the time that it saves.
# A candidate fails if its held-out loss is so many times the best, and so many nats more.
_WORSE, _CHANCE = 1.25, 10.0


def auditioned(task: Task, candidates: Sequence[Candidate]) -> Sequence[Candidate]:
    """The priors always stay, since they give the baseline and the noise level."""
    examples = task.examples
    is_large = examples.n_classes >= _LEAST_CLASSES and len(examples) >= _LEAST_LABELS
    if not is_large or task.view.span.kind != TABLE_SPAN:
        return candidates
    # The labels are in random order, so common classes are the likeliest to come first.
    classes = examples.y[np.sort(np.unique(examples.y, return_index=True)[1])[:_CLASSES]]
    few = examples.at(np.flatnonzero(np.isin(examples.y, classes)))
    few = replace(few, y=np.searchsorted(np.sort(classes), few.y), n_classes=len(classes))
    task = replace(task, examples=few, share=len(few) / len(examples))
    losses = {
        candidate: -log_likelihoods(predictor.held, few.y[: few.n_judged]).sum()
        for candidate in candidates
        if candidate is not PRIORS and (predictor := candidate.fit(task))
    }
    bar = _WORSE * min(losses.values(), default=0) + _CHANCE
    return [candidate for candidate in candidates if losses.get(candidate, 0) <= bar]
