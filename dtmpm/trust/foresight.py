"""How many answers remain, with a range, given that the model may misjudge itself and will go on learning.

The constants were fitted to runs of the planner on the benchmark's tables, less those that are set aside.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.trust.draws import Draw
from dtmpm.trust.forecast import Goal, Prospects

_SKETCH_ROWS = 2_000
_MORE_LABELS = (0, 0.3, 0.7, 1.5, 3, 6, 12, 25, 50, 100, 200)  # Times those so far.
_TAIL = 0.05


class Foresight(NamedTuple):
    """About nine times in ten, the true number is from `low` to `high`."""

    likely: float
    low: float
    high: float

    @classmethod
    def about(cls, likely: float, low: float, high: float) -> "Foresight":
        return cls(likely, min(low, likely), max(high, likely))

    def plus(self, count: float) -> "Foresight":
        return Foresight._make(each + count for each in self)


def before_audit(prospects: Prospects, goal: Goal, n_labels: int, learns: bool) -> Foresight:
    """Few labels say little of the model's error, and less of how far it will fall if it still `learns`."""
    sketch, vagueness = prospects.thinned(_SKETCH_ROWS), 1 / math.sqrt(n_labels)

    def total(scale: float, power: float, n_audits: float) -> float:
        """The error is `scale` times what the model thinks, and falls as the labels to this `power`."""
        least = float(sketch.n_rows)
        for more in _MORE_LABELS if learns else (0,):
            audit, review = sketch.forecast(goal, scale * (1 + more) ** -power)
            least = min(least, n_audits * audit + max(review, more * n_labels))  # It trains on the review.
            if more * n_labels >= least:
                break
        return least

    least_scale = 0.6 if goal.terms.is_table else 0.3  # Among accepted rows alone, a few errors decide much.
    return Foresight.about(
        total(1, 0.15, 1), total(least_scale, 7 * vagueness, 0.75), total(1.25 * (1 + 10 * vagueness), 0.1, 2)
    )


def review_after(draw: Draw, is_seen: Mask, is_wrong: Mask, doubts: Floats, ratio: Floats) -> Foresight:
    """Foresee the rows beyond the cut of an audit for the whole table, from those of it that were seen.

    The others are wrong with their `doubts` times a factor, whose gamma law has the shape and rate `ratio`.
    """
    order = np.argsort(draw.rows.places)
    wanting = draw.most_hits + 1 - is_wrong[order].cumsum()
    expected = np.where(is_seen, 0, doubts)[order].cumsum()
    is_past = betainc(np.maximum(wanting, 1), ratio[0], expected / (expected + ratio[1]))
    is_past[wanting <= 0] = 1
    counts, bands = draw.population.sum(axis=1), draw.rows.bands[order]
    likely, low, high = (int(np.count_nonzero(is_past >= each)) for each in (0.5, 1 - _TAIL, _TAIL))
    return Foresight.about(
        float(np.clip(likely / len(order) * counts.sum(), *_beyond(counts, bands, likely))),
        _beyond(counts, bands, low)[0],
        _beyond(counts, bands, high)[1],
    )


def _beyond(counts: Ints, bands: Ints, n_last: int) -> tuple[int, int]:
    """Bound the rows from the first of the last few drawn ones on, by the `counts` of the bands."""
    return (
        (int(counts[bands[-n_last] + 1 :].sum()), int(counts[bands[-n_last] :].sum())) if n_last else (0, 0)
    )
