"""The fit that guides give by themselves, while the labels are of too few classes to judge it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import bdtr, binom

from dtmpm.core.arrays import Floats, Matrix
from dtmpm.learners.auto.candidate import Component, as_scores, by_class
from dtmpm.learners.auto.ensemble import Ensemble
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.base import Fit
from dtmpm.learners.model import Model

_NOTABLE_SHARE = 0.2  # With less in the classes that have no label, what the labels teach is worth more.
_FEW_LABELS = 15  # Fewer cannot show that a class does not exist.
_ACCIDENT = 0.5  # The bound is loose, and the guides alone do about as well where it errs.


def is_confined(ensemble: Ensemble, X: Matrix, examples: Examples) -> bool:
    """Whether the labels were picked from some classes, and keep clear of what guides give to the others.

    A fit to them would give those classes no rows, and they would bear it out. Where such a class does not
    exist, labelled rows do fall among the rows guessed to be of it.
    """
    is_missing, model = examples.class_counts == 0, ensemble.model
    share = is_missing[model.classes(model.scores(X))].mean()
    hits = is_missing[by_class(ensemble.loo_scores).argmax(axis=1)]
    n_hits = hits.sum() if len(hits) >= _FEW_LABELS else 0
    n_choices = binom(len(is_missing), is_missing.sum())
    return bool(share > _NOTABLE_SHARE and n_choices * bdtr(n_hits, len(hits), share) < _ACCIDENT)


def fit_unjudged(
    model: Model, parts: Sequence[Component], scores: Floats, ratio: float | None, is_balanced: bool
) -> Fit:
    """`scores` are the pool's. A model's own confidence is no estimate of its error, so none is given."""
    cuts = np.zeros_like(model.intercept)
    if ratio is not None:
        cuts += np.quantile(scores, 1 - ratio)
    elif is_balanced:
        logs = np.log(model.probabilities(scores).mean(axis=0, keepdims=True) + 1 / len(scores))
        cuts += as_scores(logs).reshape(cuts.shape)
    model = replace(model, intercept=np.asarray(model.intercept - cuts))
    shares, best = model.probabilities(scores - cuts).mean(axis=0).tolist(), parts[0]
    unknown = (
        f"The error is unknown: the result rests on the {best.name}, which too few classes have labels to "
        "check. Label rows of the others, or audit it; `dtmpm suggest` picks useful rows."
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
            {"name": part.name, "weight": round(part.share, 4), "held_out_loss": None} for part in parts
        ],
        "explanation": [f"The result assumes that {best.meaning}.", "Estimated error: unknown."],
        "learning_curve": [],
    }
    return Fit(model, 1, True, [], details, [unknown])
