"""Labels of one class only: find rows that can stand for the other, so that the usual fit applies.

This assumes that the labelled rows are typical of their class, and that the rows most like them
are nearly all of that class.
"""

from collections.abc import Callable

import numpy as np

from dtmpm.core.arrays import Floats, Ints, stack_rows
from dtmpm.core.origins import SUGGESTED
from dtmpm.errors import InputError
from dtmpm.learners.auto.ensemble import Ensemble
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.pool import Pool

_CONTRASTS_PER_LABEL = 5
_LEAST_CONTRASTS, _MOST_CONTRASTS = 100, 2_000
_UPPER_PARTS = np.linspace(0.4, 0.8, 5)  # Smaller parts hold too few labels, and larger ones other rows.
_SHARE_LIMITS = (0.005, 0.98)
_MARGIN = 0.15  # The part of the other rows, nearest to the class, that is too doubtful to stand for them.


def with_other_class(
    pool: Pool, examples: Examples, learn: Callable[[Examples], Ensemble], share: float | None
) -> tuple[Examples, float]:
    """Return the examples with stand-ins for class 0, and class 1's share of the unlabelled rows."""
    unlabeled = pool.unlabeled(examples)
    if len(examples) < 2 or len(unlabeled) < 2:
        raise InputError("With labels of one class only, at least two rows must have one, and two must not.")
    count = np.clip(_CONTRASTS_PER_LABEL * len(examples), _LEAST_CONTRASTS, _MOST_CONTRASTS)
    contrasted = _joined(examples, pool, unlabeled[:count]).shuffled(pool.seed)
    ensemble = learn(contrasted)
    scores = ensemble.model.scores(pool.X[unlabeled])
    if share is None:
        loo_scores, is_labeled = ensemble.loo_scores[:, 0], contrasted.y[: contrasted.n_judged] == 1
        share = _share(loo_scores[is_labeled], np.concatenate([loo_scores[~is_labeled], scores[count:]]))
    unlike = unlabeled[scores <= np.quantile(scores, (1 - share) * (1 - _MARGIN))]
    count = np.clip(round(len(examples) * (1 - share) / share), 2, _MOST_CONTRASTS)
    return _joined(examples, pool, unlike[:count]), share


def _share(labeled: Floats, unlabeled: Floats) -> float:
    """Above a score that only the class reaches, it has the same part of all its rows as of the labelled."""
    above = np.mean(unlabeled[:, None] >= np.quantile(labeled, 1 - _UPPER_PARTS), axis=0)
    return float(np.clip(above.sum() / _UPPER_PARTS.sum(), *_SHARE_LIMITS))


def _joined(examples: Examples, pool: Pool, rows: Ints) -> Examples:
    """None of these labels is a random row's, so none may count in an estimate."""
    y = np.repeat([1, 0], [len(examples), len(rows)])
    numbers = np.concatenate([examples.row_numbers, pool.row_numbers[rows]])
    return Examples(stack_rows([examples.X, pool.X[rows]]), y, numbers, np.full(len(y), SUGGESTED), 2)
