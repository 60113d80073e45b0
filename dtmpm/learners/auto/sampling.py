"""Which labels stand for the unlabelled rows, and so may be used to estimate the error and class shares.

Random ones do. Suggested and audit ones do not. Labels of unknown origin may have been drawn at random,
picked class by class, or sought out because they were doubtful, and each of these stories is weighed.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp, softmax

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.core.origins import GIVEN, RANDOM
from dtmpm.features.geometry import fingerprints
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.pool import Pool

LEAST_POOL = 100  # Fewer unlabelled rows say nothing of how the labelled ones were chosen.

_ANSWERED = 0.9  # The chance that a person labels a row that was asked for.
_NO_ACCIDENT = math.log(1_000)  # The log-odds that it takes to believe in sheets that nobody declared.
_SEARCHED_PER_LABEL = 10  # How far down the pool's order to look for the rows of sheets.
_SUGGESTED_PER_RANDOM = 5  # Somewhat more than a sheet holds.

# A search for doubtful rows takes some share of its rows from within some width of the cut.
_PRIOR_ODDS_OF_CROWDING = 1 / 3
_CROWD_SHARES = np.array([0.3, 0.6, 0.9])
_CROWD_WIDTHS = np.array([0.33, 0.9, 2.2])  # In log-odds.


@dataclass(frozen=True)
class Sampling:
    """How the judged labels were chosen. Both arrays have an entry for each of them.

    `draws` is the number of randomly drawn rows that a label answers for, and 0 if it was not drawn so.
    `unknown` marks the labels whose origin is still open.
    `holds_suggested` says that some labels without an origin have turned out to come from `suggest`.
    """

    draws: Floats
    unknown: Mask
    holds_suggested: bool

    @classmethod
    def of(cls, pool: Pool, examples: Examples) -> "Sampling":
        judged = examples.at(np.arange(examples.n_judged))
        recognised = _draws_of_sheets(pool, judged, len(examples) / pool.n_rows)
        is_given = judged.origins == GIVEN
        n_from_sheets = np.count_nonzero(is_given & (recognised > 0))
        unknown = is_given & (recognised == 0)
        # A sheet's random rows come with suggested ones. If those can account for the rest, none is open.
        if unknown.sum() <= _SUGGESTED_PER_RANDOM * n_from_sheets:
            unknown[:] = False
        draws = np.maximum(recognised, judged.origins == RANDOM)
        return cls(draws, unknown, holds_suggested=bool(n_from_sheets))

    def among(self, kept: Mask) -> "Sampling":
        """Count only these labels."""
        return replace(self, draws=self.draws * kept, unknown=self.unknown & kept)

    @property
    def counted(self) -> Mask:
        """The labels that take part in the estimates."""
        return self.unknown | (self.draws > 0)


def _draws_of_sheets(pool: Pool, examples: Examples, labeled_share: float) -> Floats:
    """Return how many random rows of sheets each example answers for, even if the sheets lost their origins.

    `suggest` takes those rows from the head of the pool's order, which no other way of choosing would fill
    with labels. It passes over copies of labelled rows, so a label answers for its copies there too.
    """
    if labeled_share >= _ANSWERED:  # The head is full of labels, however they were chosen.
        return np.zeros(len(examples))
    head = pool.order[: _SEARCHED_PER_LABEL * len(examples)]
    is_labeled = np.isin(pool.row_numbers[head], examples.row_numbers)

    # For each row of the head, the example that is that row or else a copy of it, or -1.
    answered_by = _positions(pool.row_numbers[head], examples.row_numbers)
    answered_by[~is_labeled] = _positions(fingerprints(pool.X[head[~is_labeled]]), fingerprints(examples.X))

    asked = answered_by[: _count_asked(is_labeled, answered_by < 0, labeled_share)]
    return np.bincount(asked[asked >= 0], minlength=len(examples)).astype(float)


def _count_asked(is_labeled: Mask, is_unanswered: Mask, labeled_share: float) -> int:
    """Return the likeliest number of leading rows that sheets asked for, or 0 if chance explains them.

    A label speaks for a row having been asked for, and no answer against. A copy says nothing either way.
    """
    if_labeled = math.log(_ANSWERED / labeled_share)
    if_unanswered = math.log((1 - _ANSWERED) / (1 - labeled_share))
    log_odds = np.cumsum([0, *np.select([is_labeled, is_unanswered], [if_labeled, if_unanswered], 0.0)])
    return int(log_odds.argmax()) if log_odds.max() > _NO_ACCIDENT else 0


def _positions(values: np.ndarray, among: np.ndarray) -> Ints:
    """Return where each value first stands in `among`, or -1."""
    order = np.argsort(among, kind="stable")
    found = order[np.minimum(np.searchsorted(among[order], values), len(among) - 1)]
    return np.where(among[found] == values, found, -1)


def crowding(pool_margins: Floats, loo_margins: Floats) -> tuple[float, Floats]:
    """Compare the labelled rows' distances from the cut with the unlabelled rows'.

    Return the log-odds that doubtful rows were sought out, against a random draw, and how many times
    likelier that made each labelled row to be drawn.
    """
    if len(pool_margins) < LEAST_POOL or not len(loo_margins):
        return -math.inf, np.ones(len(loo_margins))
    # For each width, how much nearer to the cut a labelled row is than the pool's rows are on average.
    usual = _nearness(pool_margins).mean(axis=1, keepdims=True) + 1 / len(pool_margins)
    nearness = _nearness(loo_margins) / usual

    # Each pair of a share and a width is one kind of search. `rates` is (searches, labels).
    rates = np.concatenate([1 - share + share * nearness for share in _CROWD_SHARES])
    log_likelihoods = np.log(rates).sum(axis=1)
    log_odds = logsumexp(log_likelihoods) + math.log(_PRIOR_ODDS_OF_CROWDING / len(rates))
    return float(log_odds), softmax(log_likelihoods) @ rates


def _nearness(margins: Floats) -> Floats:
    """Return (widths, rows): 1 at the cut, falling towards 0 beyond each width."""
    return np.exp(-0.5 * (margins / _CROWD_WIDTHS[:, None]) ** 2)
