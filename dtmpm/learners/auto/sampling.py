"""Which labels stand for the unlabelled rows, and so may be used to estimate the error and class shares.

Random ones do. Suggested and audit ones do not. Labels of unknown origin may have been drawn at random,
picked class by class, or sought out because they were doubtful, and each of these stories is weighed.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.core.origins import GIVEN, RANDOM
from dtmpm.features.geometry import fingerprints
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.pool import Pool

LEAST_POOL = 100  # Fewer unlabelled rows say nothing of how the labelled ones were chosen.

_ANSWERED = 0.9  # The chance that a person labels a row that was asked for.
_NO_ACCIDENT = math.log(1_000)
_SUGGESTED_PER_RANDOM = 5  # Somewhat more than a sheet holds.
_PRIOR_ODDS_OF_CROWDING = 1 / 3
_CROWD_SHARES = np.array([0.3, 0.6, 0.9])[:, None, None]
_CROWD_WIDTHS = np.array([0.33, 0.9, 2.2])[:, None]  # In log-odds.


@dataclass(frozen=True)
class Sampling:
    """For each judged label: how many rows of a random draw it answers for, and whether it is of `unknown`
    origin. `holds_suggested` says that some of the unknown ones must have come from `suggest`.
    """

    draws: Floats
    unknown: Mask
    holds_suggested: bool

    @classmethod
    def of(cls, pool: Pool, examples: Examples) -> "Sampling":
        judged = examples.at(np.arange(examples.n_judged))
        queued = _draws_from_the_queue(pool, judged, len(examples) / pool.n_rows)
        is_given = judged.origins == GIVEN
        unknown, n_stripped = is_given & (queued == 0), np.count_nonzero(is_given & (queued > 0))
        if unknown.sum() <= _SUGGESTED_PER_RANDOM * n_stripped:
            unknown[:] = False
        return cls(np.maximum(queued, judged.origins == RANDOM), unknown, bool(n_stripped))

    @property
    def counted(self) -> Mask:
        return self.unknown | (self.draws > 0)


def _draws_from_the_queue(pool: Pool, examples: Examples, labeled_share: float) -> Floats:
    """Recognise the random rows of sheets, even of those that were stripped down to ids and labels.

    `suggest` takes them from the head of the pool's order, which no other way of choosing would fill.
    It passes over copies of labelled rows, so a label answers for its copies there too.
    """
    if labeled_share >= _ANSWERED:
        return np.zeros(len(examples))
    head = pool.order[: 10 * len(examples)]
    is_labeled = np.isin(pool.row_numbers[head], examples.row_numbers)
    twins = _positions(pool.row_numbers[head], examples.row_numbers)
    twins[~is_labeled] = _positions(fingerprints(pool.X[head[~is_labeled]]), fingerprints(examples.X))
    hit, miss = math.log(_ANSWERED / labeled_share), math.log((1 - _ANSWERED) / (1 - labeled_share))
    evidence = np.cumsum([0, *np.select([is_labeled, twins < 0], [hit, miss], 0.0)])
    queue = twins[: evidence.argmax() if evidence.max() > _NO_ACCIDENT else 0]
    return np.bincount(queue[queue >= 0], minlength=len(examples)).astype(float)


def _positions(values: np.ndarray, among: np.ndarray) -> Ints:
    """Return where each value first stands in `among`, or -1."""
    order = np.argsort(among, kind="stable")
    found = order[np.minimum(np.searchsorted(among[order], values), len(among) - 1)]
    return np.where(among[found] == values, found, -1)


def crowding(pool_margins: Floats, held_margins: Floats) -> tuple[float, Floats]:
    """Compare the labelled rows' distances from the cut with the unlabelled rows'.

    Return the log-odds that doubtful rows were sought out, against a random draw, and how many times
    likelier that made each labelled row to be drawn.
    """
    if len(pool_margins) < LEAST_POOL or not len(held_margins):
        return -math.inf, np.ones(len(held_margins))
    in_pool, held = (
        np.exp(-0.5 * (margins / _CROWD_WIDTHS) ** 2) for margins in (pool_margins, held_margins)
    )
    nearness = held / (in_pool.mean(axis=1, keepdims=True) + 1 / len(pool_margins))
    rates = (1 - _CROWD_SHARES + _CROWD_SHARES * nearness).reshape(-1, len(held_margins))
    fits = np.log(rates).sum(axis=1)
    return float(logsumexp(fits) + math.log(_PRIOR_ODDS_OF_CROWDING / len(fits))), softmax(fits) @ rates
