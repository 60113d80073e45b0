"""Compiled loops that take one row of a table through its repairs, its tails, its weights and its trees."""

import numpy as np

from dtmpm.core.arrays import Floats, Ints
from dtmpm.core.compiled import exact_kernel
from dtmpm.core.dots import dot
from dtmpm.features.plans import ColumnPlan, TreePlan

_F = np.float32
_LARGEST = _F(1e18)  # Its square is finite.
_SQRT_HALF_BITS = 0x3F3504F3
_MANTISSA_BITS = 23


@exact_kernel
def _asinh(value: np.float32) -> np.float32:
    """Takes the logarithm by a series, since a call to the system's could not be vectorised."""
    size = _LARGEST if abs(value) > _LARGEST else abs(value)
    bits = _F(size + np.sqrt(size * size + _F(1))).view(np.int32)
    exponent = np.int32(np.int32(bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS)
    mantissa = np.int32(bits - (exponent << _MANTISSA_BITS)).view(_F)
    ratio = (mantissa - _F(1)) / (mantissa + _F(1))
    square = ratio * ratio
    series = _F(2) + square * (_F(2 / 3) + square * (_F(2 / 5) + square * _F(2 / 7)))
    # Adding size less size lets a NaN through.
    return np.copysign(ratio * series + _F(exponent) * _F(np.log(2)) + (size - size), value)


@exact_kernel
def _prepare(row: Floats, plan: ColumnPlan, out: Floats) -> None:
    for column in range(len(row)):
        out[column] = row[column]
    gaps, wild, tails = plan.gaps, plan.wild, plan.tails
    for k, column in enumerate(gaps.columns):
        is_gap = abs(row[column] - gaps.pairs[k, 0]) <= 1e-7 * abs(gaps.pairs[k, 0])  # Either precision.
        out[len(row) + k] = is_gap
        out[column] = gaps.pairs[k, 1] if is_gap else row[column]
    for k, column in enumerate(wild.columns):
        value, low, high = out[column], wild.pairs[k, 0], wild.pairs[k, 1]
        if (value < low or value > high) and np.isfinite(value):  # An infinity is refused by its score.
            out[column] = low if value < low else high
    compressed = out[len(row) + len(gaps.columns) :]
    for k, column in enumerate(tails.columns):
        compressed[k] = (out[column] - tails.pairs[k, 0]) * tails.pairs[k, 1]
    for k in range(len(compressed)):
        compressed[k] = _asinh(_F(compressed[k]))


@exact_kernel
def prepare_rows(X: Floats, plan: ColumnPlan, prepared: Floats) -> None:
    for i in range(len(X)):
        _prepare(X[i], plan, prepared[i])


@exact_kernel
def _add_leaves(X: Floats, trees: TreePlan, places: Ints, sums: Floats) -> None:
    """Take a few rows down a tree together and without branching, so that their steps overlap."""
    nodes = trees.nodes
    for root in trees.roots:
        for i in range(len(X)):
            places[i] = root
        for _ in range(len(nodes)):  # No path is longer, unless a stored tree was altered into a loop.
            moved = np.uint32(0)
            for i in range(len(X)):
                node = places[i]
                is_above = _F(X[i, nodes[node, 0]]) > np.uint32(nodes[node, 1]).view(_F)
                places[i] = nodes[node, np.uint64(2) + np.uint64(is_above)]
                moved = np.uint32(moved | (places[i] ^ node))
            if not moved:
                break
        for i in range(len(X)):
            for at in range(trees.starts[places[i]], trees.starts[places[i] + 1]):
                sums[i, trees.outputs[at]] += trees.values[at]


@exact_kernel
def walk_rows(X: Floats, trees: TreePlan, places: Ints, sums: Floats) -> None:
    for start in range(0, len(X), len(places)):
        _add_leaves(X[start : start + len(places)], trees, places, sums[start : start + len(places)])


@exact_kernel
def score_rows(
    X: Floats,
    plan: ColumnPlan,
    directions: Floats,
    slopes: Floats,
    trees: TreePlan,
    scratch: tuple[Floats, Ints],
    linear: Floats,
    rough: Floats,
) -> None:
    """Give `linear` the prepared row times `directions`, and `rough` what `slopes` and `trees` make of X."""
    prepared, places = scratch
    for start in range(0, len(X), len(places)):
        stop = min(start + len(places), len(X))
        for i in range(start, stop):
            _prepare(X[i], plan, prepared)
            for k in range(len(directions)):
                linear[i, k] = dot(prepared, directions[k])
            for k in range(len(slopes)):
                rough[i, k] = dot(X[i], slopes[k])
        _add_leaves(X[start:stop], trees, places, rough[start:stop])
