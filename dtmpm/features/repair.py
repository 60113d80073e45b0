"""Dirty cells in numeric columns: gaps that were filled with one value, and wild values."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.features.plans import Changes, ColumnPlan

_LEAST_DISTINCT = 10  # With fewer values, a common one is just a level.
_GAP_SHARES = (0.01, 0.6)
_SPIKE = 5  # How many times commoner than any other value a filled gap is.
_WILD = 8  # In widths of the central 90%, beyond its ends.


@dataclass(frozen=True)
class RepairMap:
    """Puts `substitutes` in place of the `gap_values` of `gap_columns`, and appends a flag for each.

    The `wild_columns` are then clipped to `bounds`: a row of lower and a row of upper ones.
    """

    kind: ClassVar[str] = "repair"

    n_inputs: int
    gap_columns: Ints
    gap_values: Floats
    substitutes: Floats
    wild_columns: Ints
    bounds: Floats

    @property
    def n_outputs(self) -> int:
        return self.n_inputs + len(self.gap_columns)

    @property
    def is_needed(self) -> bool:
        return bool(len(self.gap_columns) or len(self.wild_columns))

    @property
    def plan(self) -> ColumnPlan:
        return ColumnPlan(
            self.n_inputs,
            Changes.of(self.gap_columns, self.n_inputs, self.gap_values, self.substitutes),
            Changes.of(self.wild_columns, self.n_inputs, *self.bounds),
        )

    def __call__(self, X: Matrix) -> Floats:
        return self.plan.apply(X)

    def input_weights(self, weights: Floats) -> Floats | None:
        """The map is linear, but for a constant, if all that it does is to hold some columns still."""
        if len(self.gap_columns) or (self.bounds[0] < self.bounds[1]).any():
            return None
        weights = weights.copy()
        weights[self.wild_columns] = 0
        return weights


def fit_repairs(X: Floats) -> RepairMap:
    gaps, wild = [], []
    for column, ordered in enumerate(np.sort(np.ascontiguousarray(X.T), axis=1)):
        starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
        if len(starts) < _LEAST_DISTINCT:
            continue
        ordered, counts = ordered.astype(np.float64), np.diff(starts, append=len(ordered))
        commonest = ordered[starts[counts.argmax()]]
        if _is_spike(counts):
            rest = ordered[ordered != commonest]
            if (substitute := _substitute(commonest, rest)) is not None:
                gaps.append((column, commonest, substitute))
                ordered = rest
        low, high, _ = widened_bulk(ordered)
        if low < high and (ordered[0] < low or ordered[-1] > high):
            wild.append((column, float(low), float(high)))
    gap_table, wild_table = np.reshape(gaps, (-1, 3)).T, np.reshape(wild, (-1, 3)).T
    return RepairMap(
        X.shape[1],
        gap_table[0].astype(np.int32),
        gap_table[1],
        gap_table[2],
        wild_table[0].astype(np.int32),
        wild_table[1:],
    )


def _is_spike(counts: Ints) -> bool:
    second, first = np.sort(counts)[-2:]
    return bool(first >= _SPIKE * second and _GAP_SHARES[0] <= first / counts.sum() <= _GAP_SHARES[1])


def _substitute(spike: float, rest: Floats) -> float | None:
    """A gap was filled with the column's mean, or with something far from its other values, such as -999."""
    low, high, _ = widened_bulk(rest, 1)
    if not low <= spike <= high:
        return float(rest[len(rest) // 2])
    with np.errstate(over="ignore", invalid="ignore"):
        return spike if abs(spike - rest.mean()) < 0.01 * (high - low) else None


def widened_bulk(ordered: Floats, widths: float = _WILD) -> tuple[Floats, Floats, Floats]:
    """Return the ends of each sorted column's central 90%, moved out by some widths, and its width."""
    low, high = ordered[len(ordered) // 20], ordered[-1 - len(ordered) // 20]
    with np.errstate(over="ignore", invalid="ignore"):
        width = high - low
        return low - widths * width, high + widths * width, width
