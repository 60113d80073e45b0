"""Compiled loops that score a row, see how unusual it is, and test it for a band."""

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.core.compiled import exact_kernel
from dtmpm.core.dots import dot
from dtmpm.core.leverage import Leverage, nearness
from dtmpm.core.ranking import Cut, Window

_admits, _nearness = exact_kernel(Cut.admits), exact_kernel(nearness)


@exact_kernel
def _leverage(row: Floats, leverage: Leverage, standard: Floats) -> float:
    for column in range(len(row)):
        standard[column] = (row[column] - leverage.center[column]) * leverage.scale[column]
    return np.sqrt(1 + dot(standard, standard))


@exact_kernel
def measure_rows(X: Floats, weights: Floats, leverage: Leverage, scratch: Floats, found: Floats) -> None:
    for i in range(len(X)):
        found[0, i], found[1, i] = dot(X[i], weights), _leverage(X[i], leverage, scratch)


@exact_kernel
def sift_rows(
    X: Floats,
    row_numbers: Ints,
    weights: Floats,
    cut: Cut,
    window: Window,
    leverage: Leverage,
    bar: Cut,
    scratch: Floats,
    scores: Floats,
    marks: Mask,
) -> None:
    """Mark the rows that are before the cut; in the window; and in it or near enough to pass the `bar`."""
    for i, number in enumerate(row_numbers):
        scores[i] = score = dot(X[i], weights)
        marks[0, i] = _admits(cut, score, number)
        marks[1, i] = _admits(window.lower, score, number) and not _admits(window.upper, score, number)
        near = _nearness(score, _leverage(X[i], leverage, scratch), cut.score)
        marks[2, i] = marks[1, i] | _admits(bar, near, number)
