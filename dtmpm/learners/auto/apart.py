"""Judge any candidate on whole sets of relatives, by fitting it again without them."""

from dataclasses import replace

import numpy as np

from dtmpm.core.arrays import Floats, Ints
from dtmpm.learners.auto.candidate import Candidate, Predictor, Task, log_likelihoods
from dtmpm.learners.auto.ensemble import combined
from dtmpm.learners.auto.relatives import Relatives

_Refits = list[tuple[Ints, Predictor | None]]


def fit_apart(candidate: Candidate, task: Task, relatives: Relatives | None) -> Predictor | None:
    """Return None also if the candidate has too few labels without some of the sets."""
    predictor, examples = candidate.fit(task), task.examples
    if predictor is None or relatives is None:
        return predictor
    refits: _Refits = []
    for train, test in relatives.folds(examples.y):
        if len(np.unique(examples.y[train])) < 2:
            refits.append((test, None))
        elif refit := candidate.fit(replace(task, examples=examples.at(train))):
            refits.append((test, refit))
        else:
            return None
    return _rescored(predictor, refits, task)


def _rescored(predictor: Predictor, refits: _Refits, task: Task) -> Predictor:
    X, y, scores = task.examples.X, task.examples.y, predictor.loo_scores.copy()
    for rows, refit in refits:
        own = combined([(refit, 1.0)]).scores(X[rows]) if refit else _wrong(y[rows], scores.shape[1])
        scores[rows] = own.reshape(len(rows), -1)
    loss = -float(log_likelihoods(scores, y[: len(scores)]).mean())
    baseline = predictor.baseline and _rescored(
        predictor.baseline, [(rows, refit and refit.baseline) for rows, refit in refits], task
    )
    parts = [part._replace(loss=loss) for part in predictor.parts]
    return replace(predictor, loo_scores=scores, parts=parts, baseline=baseline)


def _wrong(y: Ints, n_scores: int) -> Floats:
    """Nothing is learnt from one class, so these rows count as narrowly missed."""
    return 1e-3 * (1.0 - 2 * y if n_scores == 1 else -np.eye(n_scores)[y])
