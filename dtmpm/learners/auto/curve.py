"""The learning curve: how the error would stand with a quarter and with half of the labels."""

from dataclasses import replace

import numpy as np

from dtmpm.core.arrays import Floats
from dtmpm.learners.auto.assessment import Assessment
from dtmpm.learners.auto.candidate import by_class
from dtmpm.learners.auto.ensemble import Ensemble, combined

_LEAST_LABELS = 10
_MOST_LABELS = 20_000  # Beyond this a refit takes too long to be a by-product.


def learning_curve(ensemble: Ensemble, result: Assessment) -> list[dict[str, float]]:
    """Refit only the leading candidate, and add its loss of accuracy to the ensemble's error.

    `standard_error` is that of the difference from the last point.
    """
    candidate, task, predictor = ensemble.members[int(ensemble.weights.argmax())]
    examples, weights = task.examples, result.label_weights
    curve = [{"labels": len(examples), "error": result.error.value, "standard_error": 0.0}]
    # Relatives would vouch for one another in a refit.
    if not weights.any() or len(examples) > _MOST_LABELS or result.relatives:
        return curve

    def misses(scores: Floats) -> Floats:
        return (by_class(scores).argmax(axis=1) != result.y).astype(float)

    for count in (len(examples) // 2, len(examples) // 4):
        fewer = examples.at(np.arange(count))
        if count < _LEAST_LABELS or np.count_nonzero(fewer.class_counts) < 2:
            break
        if (refitted := candidate.fit(replace(task, examples=fewer, finalists=predictor.finalists))) is None:
            break
        scores = combined([(refitted, 1.0)]).scores(examples.X[: len(weights)]).reshape(len(weights), -1)
        # Fewer labels may have more judged rows, or fewer. A row that taught the refit counts only held out.
        rows, loo_scores = np.arange(len(weights)), refitted.loo_scores[: len(weights)]
        scores[: len(loo_scores)] = loo_scores
        known = weights * ((rows < len(loo_scores)) | (rows >= count))
        if not known.any():
            break
        changes = misses(scores) - misses(predictor.loo_scores)
        loss = float(np.average(changes, weights=known))
        spread = float(np.sqrt(np.sum((known * (changes - loss)) ** 2) + 1) / known.sum())
        error = float(np.clip(result.error.value + loss, 0, 1))
        curve.insert(0, {"labels": count, "error": error, "standard_error": spread})
    return curve
