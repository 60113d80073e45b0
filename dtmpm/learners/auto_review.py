"""How often a labelling is wrong, judged by held-out labels, and the words in which `auto` says so."""

import math
from dataclasses import dataclass

import numpy as np

from dtmpm.core.arrays import Floats, Ints

_CURVE_WORTH = 20  # In labels: the weight of the model's own opinion of its error.
_Z = 1.96
_FEW_LABELS = 10


@dataclass(frozen=True)
class ErrorEstimate:
    """`counted` is the error on held-out labels alone; `mistakes` is how many of them were missed."""

    value: float
    interval: tuple[float, float]
    counted: float
    mistakes: int

    def __str__(self) -> str:
        return f"{self.value:.1%} (95% interval {self.interval[0]:.1%} to {self.interval[1]:.1%})"


def estimate_error(wrong: Floats, y: Ints, row_weights: Floats, expected: float) -> ErrorEstimate:
    """Blend the held-out labels that were `wrong` with the error that the probabilities lead one to expect.

    `row_weights` makes the labels stand for the unlabelled rows. The interval is Wilson's, for as many
    labels as those weights leave.
    """
    counted = float(np.average(wrong, weights=row_weights))
    n = float(row_weights.sum() ** 2 / np.sum(row_weights**2))
    value = (n * counted + _CURVE_WORTH * expected) / (n + _CURVE_WORTH)
    middle = (n * value + _Z**2 / 2) / (n + _Z**2)
    reach = _Z * math.sqrt(n * value * (1 - value) + _Z**2 / 4) / (n + _Z**2)
    return ErrorEstimate(
        value, (max(middle - reach, 0.0), min(middle + reach, 1.0)), counted, int(wrong.sum())
    )


def doubts(
    error: ErrorEstimate, baseline: ErrorEstimate, class_counts: tuple[int, ...], ratios: Floats
) -> list[str]:
    """Return the reasons not to trust the result, each with what to do about it."""
    found = []
    n_labeled = sum(class_counts)
    more = "Label more rows; `dtmpm suggest` picks useful ones."
    if n_labeled < _FEW_LABELS or min(class_counts) < 2:
        found.append(
            f"The labels are too few to check the result: {n_labeled:,} in all, and {min(class_counts)} "
            f"in the smallest class. {more}"
        )
    elif error.counted >= 0.8 * (1 - max(ratios)) and error.counted > 0:
        found.append(
            f"The labels do not bear the result out: held out in turn, {error.mistakes:,} of them were "
            f"missed, which is hardly better than giving every row the commonest class. {more} "
            "Check also that the labels are right and that the columns can tell the classes apart."
        )
    if baseline.interval[1] < error.value:
        found.append(
            f"The labels alone seem to do better (error {baseline.value:.1%} against {error.value:.1%}). "
            "If you gave reg or a class ratio, leave it out."
        )
    return found
