"""The fit that guides give by themselves, while the labels are of too few classes to judge it."""

from dataclasses import replace
from typing import Any

import numpy as np

from dtmpm.core.arrays import Matrix
from dtmpm.learners.auto.candidate import as_scores
from dtmpm.learners.auto.ensemble import Ensemble
from dtmpm.learners.base import Fit


def fit_unjudged(ensemble: Ensemble, X: Matrix, ratio: float | None, is_balanced: bool) -> Fit:
    """X holds the pool's rows. A model's own confidence is no estimate of its error, so none is given."""
    model = ensemble.model
    scores = model.scores(X)
    if ratio is not None:
        model = replace(model, intercept=np.asarray(model.intercept - np.quantile(scores, 1 - ratio)))
    elif is_balanced:
        cuts = as_scores(np.log(model.probabilities(scores).mean(axis=0, keepdims=True) + 1 / len(scores)))
        model = replace(model, intercept=np.asarray(model.intercept - cuts.reshape(model.intercept.shape)))
    shares, best = model.probabilities(model.scores(X)).mean(axis=0).tolist(), ensemble.parts[0]
    unknown = (
        f"The error is unknown: the result rests on the {best.name}, which no labels have checked. Label "
        "rows of at least two classes, or audit it; `dtmpm suggest` picks useful rows."
    )
    details: dict[str, Any] = {
        "reg": None,
        "class_ratio": shares[1] if len(shares) == 2 else shares,
        "ratio_interval": [0.0, 1.0] if len(shares) == 2 else [[0.0, 1.0]] * len(shares),
        "class_shares": shares,
        "error_estimate": None,
        "error_interval": [0.0, 1.0],
        "baseline_error": None,
        "baseline_interval": [0.0, 1.0],
        "chosen": best.name,
        "candidates": [
            {"name": part.name, "weight": round(part.share, 4), "held_out_loss": None}
            for part in ensemble.parts
        ],
        "explanation": [f"The result assumes that {best.meaning}.", "Estimated error: unknown."],
        "learning_curve": [],
    }
    return Fit(model, 1, True, [], details, [unknown])
