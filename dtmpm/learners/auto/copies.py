"""Give a copy of a labelled row that row's label, as far as copies are found to agree.

The labels of one set of copies are taken to follow a Dirichlet-multinomial law about the model's
probabilities p. After n of them, the next has the probabilities (counts + a p) / (n + a).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints
from dtmpm.features.geometry import fingerprints
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.memory import SPARSE, Memory
from dtmpm.learners.model import Model

_USUAL_INDEPENDENCE, _PRIOR_WEIGHT = 0.05, 2  # One slip among copies does not outweigh this.
_LEAST_CHANGE = 0.01  # In a probability. Rows that the model knows better would only slow a pass down.
_MOST_SCORES = 2**21


class LabeledCopies(NamedTuple):
    """The labelled rows' `fingerprints` without the `ignored` columns, and the `model` that remembers them.

    `independence` is a / (1 + a): 0 if copies always agree, and 1 if a label says nothing of a copy's.
    """

    fingerprints: Floats
    independence: float
    model: Model
    ignored: Ints

    @classmethod
    def of(cls, model: Model, examples: Examples, ignored: Ints) -> "LabeledCopies":
        X, n_classes = examples.X, examples.n_classes
        prints, first, sets = np.unique(fingerprints(X, ignored), return_index=True, return_inverse=True)
        counts = np.bincount(sets * n_classes + examples.y, minlength=len(prints) * n_classes)
        counts, own = counts.reshape(-1, n_classes), model.scores(X[first])
        chances = model.probabilities(own)
        independence = _independence(counts, chances)
        smoothed = (1 - independence) * counts + independence * chances
        smoothed /= smoothed.sum(axis=1, keepdims=True)
        changes = np.abs(smoothed - chances).max(axis=1)
        kept = np.argsort(-changes, kind="stable")[: _MOST_SCORES // n_classes]
        kept = np.sort(kept[changes[kept] > _LEAST_CHANGE])
        if not len(kept) or model.logit_scale <= 0:
            return cls(prints, independence, model, ignored)
        logs = np.log(np.maximum(smoothed[kept], 1e-300)) / model.logit_scale
        recalled = logs[:, 1] - logs[:, 0] if own.ndim == 1 else logs
        memory = Memory(
            prints[kept], own[kept], recalled, SPARSE if sparse.issparse(X) else X.dtype.name, ignored
        )
        return cls(prints, independence, replace(model, memory=memory), ignored)


def _independence(counts: np.ndarray, chances: Floats) -> float:
    """Compare how often labelled copies disagree with how often independent labels would."""
    sizes = counts.sum(axis=1)
    found = np.sum(sizes - (counts**2).sum(axis=1) / sizes)
    expected = (sizes - 1) @ (1 - (chances**2).sum(axis=1))
    return min(float((found + _PRIOR_WEIGHT * _USUAL_INDEPENDENCE) / (expected + _PRIOR_WEIGHT)), 1.0)
