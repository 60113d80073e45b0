"""Grow one regression tree on binned columns. Forests, boosting and the cascade all use this one kernel.

With a class's indicator as the target, the fall in squared error is that in Gini impurity. With gradients
as targets and curvatures as weights, it is the gain of a Newton step.
"""

from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats, Ints
from dtmpm.core.compiled import kernel

_UNLIMITED = 2**30
_LEAST_GAIN = 1e-9  # Relative to a node's own sum of squares. Less is rounding.
_LEAST_WEIGHT = 1e-9


class Binned(NamedTuple):
    """`bins` is (columns, rows). `lows` and `highs`, (columns, bins), bound the values in each bin."""

    bins: Ints
    lows: Floats
    highs: Floats

    @classmethod
    def of(cls, X: Floats, n_bins: int = 256) -> "Binned":
        """Give each value its own bin if there is room, and else make the bins about equally full."""
        columns = np.ascontiguousarray(X.T, np.float32)
        bins, (lows, highs) = np.empty(columns.shape, np.uint8), np.zeros((2, len(columns), n_bins))
        _fill_bins(columns, np.sort(columns, axis=1), bins, lows, highs)
        return cls(bins, lows, highs)


class Targets(NamedTuple):
    """Each row adds its `values` to the outputs numbered `slots`, both (rows, any), and has a weight."""

    slots: Ints
    values: Floats
    weights: Floats
    n_outputs: int

    @classmethod
    def of_values(cls, values: Floats, weights: Floats) -> "Targets":
        """`values` is (rows, outputs), and has been multiplied by the weights."""
        slots = np.empty(values.shape, np.int32)
        slots[:] = np.arange(values.shape[1])
        return cls(
            slots, np.ascontiguousarray(values, float), np.ascontiguousarray(weights, float), len(values.T)
        )

    @classmethod
    def of_classes(cls, y: Ints, n_classes: int) -> "Targets":
        return cls(y.astype(np.int32).reshape(-1, 1), np.ones((len(y), 1)), np.ones(len(y)), int(n_classes))


class Grown(NamedTuple):
    """The arrays of a `features.trees.Tree`, and the leaf of every row, whether it was shown or not."""

    columns: Ints
    cuts: Floats
    children: Ints
    values: Floats
    leaves: Ints


class Growth(NamedTuple):
    """Each node tries `n_tried` columns that vary in it. `ridge` is added to the weight of every node."""

    n_tried: int
    least_leaf: int = 1
    most_leaves: int = _UNLIMITED
    most_depth: int = _UNLIMITED
    random_cuts: bool = False
    ridge: float = 1e-9

    def grow(
        self, binned: Binned, targets: Targets, rows: Ints, n_shown: int, rng: np.random.Generator
    ) -> Grown:
        """Learn from the first `n_shown` of `rows`, which lists every row once."""
        return Grown(
            *_grow(self, binned, targets, rows.astype(np.uint32), n_shown, int(rng.random() * 2**32))
        )


@kernel
def _fill_bins(columns: Floats, ordered: Floats, bins: Ints, lows: Floats, highs: Floats) -> None:
    n_rows, n_bins = columns.shape[1], lows.shape[1]
    for column in range(len(columns)):
        values, tops = ordered[column], highs[column]
        n_distinct = 1
        for row in range(1, n_rows):
            n_distinct += values[row] != values[row - 1]
        last, start = 0, 0
        for row in range(1, n_rows + 1):
            if row < n_rows and values[row] == values[row - 1]:
                continue
            n_distinct -= 1
            # A value that many rows share must not swallow the few just below it.
            share = (n_rows - start) // (n_bins - last)
            is_full = (
                row - start >= share or values[min(row + share, n_rows - 1)] == values[min(row, n_rows - 1)]
            )
            if row == n_rows or (last < n_bins - 1 and (is_full or n_distinct < n_bins - last)):
                lows[column, last], tops[last] = values[start], values[row - 1]
                last, start = last + 1, row
        for row in range(n_rows):
            found, size = 0, last
            while size > 1:
                half = size // 2
                found += half * (tops[found + half - 1] < columns[column, row])
                size -= half
            bins[column, row] = found


@kernel
def _grow(
    growth: Growth, binned: Binned, targets: Targets, rows: Ints, n_shown: int, seed: int
) -> tuple[Ints, Floats, Ints, Floats, Ints]:
    """Split the leaf that gains most, until there are enough or none gains."""
    (bins, lows, highs), (slots, values, weights, n_outputs) = binned, targets
    least_leaf, most_leaves = growth.least_leaf, growth.most_leaves
    np.random.seed(seed)
    is_limited = most_leaves < n_shown // least_leaf
    room = 2 * max(min(most_leaves, n_shown // least_leaf), 1)
    # A node's shown rows are rows[spans[node, 0] : spans[node, 1]], and its other rows the next two.
    spans, depths, gains = np.empty((room, 4), np.int64), np.zeros(room, np.int64), np.zeros(room)
    columns, cuts, children = np.zeros(room, np.int32), np.zeros(room), np.full((room, 2), -1, np.int32)
    order, present, sums = np.arange(len(bins)), np.empty(n_outputs, np.int64), np.zeros((2, n_outputs))
    histogram = np.zeros((lows.shape[1], n_outputs + 2))
    spans[0, 0], spans[0, 1], spans[0, 2], spans[0, 3] = 0, n_shown, n_shown, len(rows)
    n_nodes, n_examined, waiting = 1, 0, 0
    while n_nodes < room - 1:
        for node in range(n_examined, n_nodes):
            own = rows[spans[node, 0] : spans[node, 1]]
            if len(own) >= 2 * least_leaf and depths[node] < growth.most_depth:
                gains[node], columns[node], cuts[node] = _best_split(
                    growth, binned, targets, own, order, present, sums, histogram
                )
        n_examined = n_nodes
        while waiting < n_nodes and gains[waiting] <= 0:
            waiting += 1
        if waiting == n_nodes:
            break
        node = waiting
        for other in range(waiting, n_nodes if is_limited else 0):
            node = other if gains[other] > gains[node] else node
        column = columns[node]
        for side in (0, 2):
            start, stop = spans[node, side], spans[node, side + 1]
            middle = start
            for place in range(start, stop):
                row, code = rows[place], bins[column, rows[place]]
                rows[place], rows[middle] = rows[middle], row
                middle += lows[column, code] + highs[column, code] <= 2 * cuts[node]
            spans[n_nodes, side], spans[n_nodes, side + 1] = start, middle
            spans[n_nodes + 1, side], spans[n_nodes + 1, side + 1] = middle, stop
        children[node, 0], children[node, 1], gains[node] = n_nodes, n_nodes + 1, 0.0
        depths[n_nodes] = depths[n_nodes + 1] = depths[node] + 1
        n_nodes += 2
    means, leaves = np.zeros((n_nodes, n_outputs), np.float32), np.empty(len(rows), np.int32)
    for node in range(n_nodes):
        if children[node, 0] >= 0:
            continue
        weight = growth.ridge
        for row in rows[spans[node, 0] : spans[node, 1]]:
            weight += weights[row]
        for row in rows[spans[node, 0] : spans[node, 1]]:
            leaves[row] = node
            for part in range(slots.shape[1]):
                means[node, slots[row, part]] += values[row, part] / weight
        for row in rows[spans[node, 2] : spans[node, 3]]:
            leaves[row] = node
    return columns[:n_nodes], cuts[:n_nodes], children[:n_nodes], means, leaves


@kernel
def _best_split(
    growth: Growth,
    binned: Binned,
    targets: Targets,
    rows: Ints,
    order: Ints,
    present: Ints,
    sums: Floats,
    histogram: Floats,
) -> tuple[float, int, float]:
    """Return the gain, column and cut. The last four arguments are scratch; `histogram` is left all zero.

    Its row for a bin holds the count, the weight, and each output's sum.
    """
    (bins, lows, highs), (slots, values, weights, _) = binned, targets
    least_leaf, random_cuts, ridge, totals, left = (
        growth.least_leaf,
        growth.random_cuts,
        growth.ridge,
        sums[0],
        sums[1],
    )
    weight, squares, width = 0.0, 0.0, slots.shape[1]
    for row in rows:
        weight += weights[row]
        for part in range(width):
            totals[slots[row, part]] = left[slots[row, part]] = 0.0
    n_present = 0  # Of many classes, a deep node holds few.
    for row in rows:
        for part in range(width):
            slot = slots[row, part]
            totals[slot] += values[row, part]
            squares += values[row, part] ** 2 / (weights[row] + _LEAST_WEIGHT)
            if not left[slot]:
                present[n_present], left[slot] = slot, 1.0
                n_present += 1
    unsplit = 0.0
    for slot in present[:n_present]:
        unsplit += totals[slot] ** 2 / (weight + ridge)
    best, best_column, best_cut = unsplit * (1 + _LEAST_GAIN), -1, 0.0
    n_wanted = growth.n_tried if squares > best else 0
    for turn in range(len(order)):
        if not n_wanted:
            break
        drawn = turn + int(np.random.random() * (len(order) - turn))
        order[turn], order[drawn] = order[drawn], order[turn]
        column = order[turn]
        codes, first, last = bins[column], np.uint8(255), np.uint8(0)
        if random_cuts:
            for row in rows:
                first, last = min(first, codes[row]), max(last, codes[row])
            if first == last:
                continue
            low, high = highs[column, first], lows[column, last]
            cut = low + np.random.random() * (high - low)
            below = int(first)
            while below + 1 < last and highs[column, below + 1] <= cut:
                below += 1
            cut = (
                cut if cut < lows[column, below + 1] else (highs[column, below] + lows[column, below + 1]) / 2
            )
            for row in rows:
                _add(histogram, np.uint8(codes[row] > below), slots, values, weights, row)
            first, last = np.uint8(0), np.uint8(1)
        else:
            for row in rows:
                first, last = min(first, codes[row]), max(last, codes[row])
                _add(histogram, codes[row], slots, values, weights, row)
        n_wanted -= int(first < last)
        for slot in present[:n_present]:
            left[slot] = 0.0
        n_left, left_weight, previous = 0.0, 0.0, 0
        for code in range(int(first), int(last) + 1):
            if not histogram[code, 0]:
                continue
            on_left, on_right = 0.0, 0.0
            for index in range(n_present):
                slot = present[index]
                on_left += left[slot] ** 2
                on_right += (totals[slot] - left[slot]) ** 2
                left[slot] += histogram[code, 2 + slot]
                histogram[code, 2 + slot] = 0.0
            if least_leaf <= n_left <= len(rows) - least_leaf:
                fit = on_left / (left_weight + ridge) + on_right / (max(weight - left_weight, 0.0) + ridge)
                if fit > best:
                    best, best_column = fit, int(column)
                    best_cut = cut if random_cuts else (highs[column, previous] + lows[column, code]) / 2
            n_left, left_weight, previous = (
                n_left + histogram[code, 0],
                left_weight + histogram[code, 1],
                code,
            )
            histogram[code, 0] = histogram[code, 1] = 0.0
    return (best - unsplit, best_column, best_cut) if best_column >= 0 else (0.0, 0, 0.0)


@kernel
def _add(histogram: Floats, code: int, slots: Ints, values: Floats, weights: Floats, row: int) -> None:
    histogram[code, 0] += 1.0
    histogram[code, 1] += weights[row]
    for part in range(slots.shape[1]):
        histogram[code, np.uint32(2 + slots[row, part])] += values[row, part]
