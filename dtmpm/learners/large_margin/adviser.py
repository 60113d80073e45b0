"""The default start: what the automatic method's linear candidates make of the rows that the solver sees.

The objective cannot choose among starts. It is lowest where g is constant, and next lowest where g cuts
off a few outliers. So the labelled-only fit, TMPM's splits and the rest are weighed by held-out labels.
"""

import numpy as np

from dtmpm.core.arrays import Floats
from dtmpm.core.origins import GIVEN
from dtmpm.core.spans import TABLE_SPAN, VECTOR_SPAN, Span
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.members import assess_linear
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.large_margin.problem import Design

_ROWS = 4_000
_RIDGE = 1e-3  # In mean column variances.


class Adviser:
    """The pool is prepared once, however many sets of labels are then tried on it."""

    def __init__(self, design: Design, seed: int) -> None:
        self.design = design.with_unlabeled(_ROWS)
        X = np.concatenate([self.design.plain_labeled, self.design.unlabeled])[:, :-1]
        span = Span(TABLE_SPAN if design.has_own_columns else VECTOR_SPAN, 0, X.shape[1])
        self._pool = Pool(X, np.arange(len(X)), (span,), len(X), seed)

    def log_odds(self, signs: Floats) -> Floats:
        """Return the log-odds of the positive class for each unlabelled row of `self.design`."""
        pool, weights = self._pool, self.design.labeled_weights
        # The sample thins the larger class most, and the other is now thinned to match.
        is_even = np.random.default_rng(pool.seed).random(len(signs)) < weights / weights.max()
        is_even[[signs.argmin(), signs.argmax()]] = True
        rows = np.flatnonzero(is_even)
        examples = Examples(
            pool.X[rows], (signs[rows] > 0).astype(np.int32), rows, np.full(len(rows), GIVEN), 2
        )
        return assess_linear(pool, examples, pool.X[len(signs) :]).log_odds[:, 0]

    def nearest_function(self, log_odds: Floats) -> Floats:
        """Return the linear function most like these scores, scaled to a mean distance of 1 from zero."""
        X = self.design.unlabeled[:, :-1]
        centered = X - X.mean(axis=0)
        gram = centered.T @ centered
        ridge = _RIDGE * (np.trace(gram) / len(gram) or 1.0)
        weights = np.linalg.solve(gram + ridge * np.eye(len(gram)), centered.T @ log_odds)
        function = np.append(weights, log_odds.mean() - X.mean(axis=0) @ weights)
        return function / (np.abs(self.design.unlabeled @ function).mean() or 1.0)
