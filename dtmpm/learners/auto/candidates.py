"""The table of candidates, and which of them a fit tries. A new one is a file and a row here."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dtmpm.core.spans import TABLE_SPAN, VECTOR_SPAN, WORDS_SPAN
from dtmpm.learners.auto.boosting import fit_boosting
from dtmpm.learners.auto.candidate import Candidate, Task, log_likelihoods
from dtmpm.learners.auto.discriminant import fit_discriminant
from dtmpm.learners.auto.forest import fit_forest
from dtmpm.learners.auto.graph import fit_graph
from dtmpm.learners.auto.kernel import fit_kernel
from dtmpm.learners.auto.linear import fit_priors
from dtmpm.learners.auto.logistic import fit_logistic

_ANY_VIEW = (TABLE_SPAN, VECTOR_SPAN, WORDS_SPAN)

_AUDITION_CLASSES = 20
_LEAST_CLASSES, _LEAST_LABELS = 60, 2_000  # With fewer, an audition takes about the time that it saves.
# A candidate fails if its held-out loss is so many times the best, and so many nats more.
_WORSE, _CHANCE = 1.25, 10.0


def _growing(n_labels: int) -> float:
    """A curved model needs many labels to do what the priors do with a few."""
    return n_labels / (n_labels + 150)


PRIORS = Candidate("priors", _ANY_VIEW, fit_priors, lambda _: 1.0)
CANDIDATES = (
    PRIORS,
    Candidate("logistic regression", _ANY_VIEW, fit_logistic, _growing),
    Candidate("class means", (TABLE_SPAN, VECTOR_SPAN), fit_discriminant, _growing),
    Candidate("graph", (WORDS_SPAN,), fit_graph, lambda _: 1.0, is_curved=True),
    Candidate("graph", (VECTOR_SPAN,), fit_graph, lambda _: 3.0, is_curved=True),
    Candidate("forest", (TABLE_SPAN,), fit_forest, _growing, is_curved=True),
    Candidate("boosted trees", (TABLE_SPAN,), fit_boosting, _growing, is_curved=True),
    Candidate("kernel", (TABLE_SPAN,), fit_kernel, _growing, is_curved=True),
)


def auditioned(task: Task, candidates: Sequence[Candidate]) -> Sequence[Candidate]:
    """With very many classes, let a few of them show which candidates are worth fitting to all.

    A candidate's work grows with the labels times the classes. The few classes keep all their labels, so
    the candidates that need many of them are at no disadvantage. The priors always stay, since they give
    the baseline and the noise level.
    """
    examples = task.examples
    is_large = examples.n_classes >= _LEAST_CLASSES and len(examples) >= _LEAST_LABELS
    if not is_large or task.view.span.kind != TABLE_SPAN:
        return candidates
    # The labels are in random order, so common classes are the likeliest to come first.
    classes = examples.y[np.sort(np.unique(examples.y, return_index=True)[1])[:_AUDITION_CLASSES]]
    few = examples.at(np.flatnonzero(np.isin(examples.y, classes)))
    few = replace(few, y=np.searchsorted(np.sort(classes), few.y), n_classes=len(classes))
    task = replace(task, examples=few, share=len(few) / len(examples))
    losses = {
        candidate: -log_likelihoods(predictor.loo_scores, few.y[: few.n_judged]).sum()
        for candidate in candidates
        if candidate is not PRIORS and not candidate.is_guide and (predictor := candidate.fit(task))
    }
    bar = _WORSE * min(losses.values(), default=0) + _CHANCE
    return [candidate for candidate in candidates if losses.get(candidate, 0) <= bar]
