"""Grow one regression tree on binned columns. Forests, boosting and the cascade all use this one kernel.

With a class's indicator as the target, the fall in squared error is that in Gini impurity. With gradients
as targets and curvatures as weights, it is the gain of a Newton step.
"""

from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats, Ints
from dtmpm.core.compiled import kernel

MOST_BINS = 256  # A bin's number is one byte.

_UNLIMITED = 2**30
_LEAST_GAIN = 1e-9  # Relative to a node's own sum of squares. Less is rounding.
_LEAST_WEIGHT = 1e-9


class Binned(NamedTuple):
    """`bins` is (columns, rows). `lows` and `highs`, (columns, bins), bound the values in each bin."""

    bins: Ints
    lows: Floats
    highs: Floats

    @classmethod
    def of(cls, X: Floats, n_bins: int = MOST_BINS) -> "Binned":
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


class _Scratch(NamedTuple):
    """Room for the search at one node, whose rows' bins in one column are `own`, and targets `gathered`.

    `histogram` is all zero between uses. Its row for a bin holds the count, the weight and each output's sum.
    """

    order: Ints
    present: Ints
    totals: Floats
    histogram: Floats
    own: Ints
    gathered: Targets


class Growth(NamedTuple):
    """Each node tries `n_tried` columns that vary in it. `ridge` is added to the weight of every node.

    A split must lower the weighted squared error by `least_gain`.
    """

    n_tried: int
    least_leaf: int = 1
    most_leaves: int = _UNLIMITED
    most_depth: int = _UNLIMITED
    random_cuts: bool = False
    ridge: float = 1e-9
    least_gain: float = 0.0

    def grow(
        self, binned: Binned, targets: Targets, rows: Ints, n_shown: int, rng: np.random.Generator
    ) -> Grown:
        """Learn from the first `n_shown` of `rows`, which lists every row once."""
        (slots, values, weights, n_outputs), (n_columns, n_bins) = targets, binned.lows.shape
        scratch = _Scratch(
            np.arange(n_columns),
            np.empty(n_outputs, np.uint32),
            np.empty(n_outputs),
            np.zeros((n_bins, n_outputs + 2)),
            np.empty(n_shown, np.uint8),
            Targets(np.empty_like(slots), np.empty_like(values), np.empty_like(weights), n_outputs),
        )
        return Grown(
            *_grow(self, binned, targets, scratch, rows.astype(np.uint32), int(rng.random() * 2**32))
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
    growth: Growth, binned: Binned, targets: Targets, scratch: _Scratch, rows: Ints, seed: int
) -> tuple[Ints, Floats, Ints, Floats, Ints]:
    """Split the leaf that gains most, until there are enough or none gains."""
    (bins, lows, highs), (slots, values, weights, n_outputs) = binned, targets
    least_leaf, most_leaves, n_shown = growth.least_leaf, growth.most_leaves, len(scratch.own)
    np.random.seed(seed)
    is_limited = most_leaves < n_shown // least_leaf
    room = 2 * max(min(most_leaves, n_shown // least_leaf), 1)
    # A node's shown rows are rows[spans[node, 0] : spans[node, 1]], and its other rows the next two.
    spans, depths, gains = np.empty((room, 4), np.int64), np.zeros(room, np.int64), np.zeros(room)
    columns, cuts, children = np.zeros(room, np.int32), np.zeros(room), np.full((room, 2), -1, np.int32)
    spans[0, 0], spans[0, 1], spans[0, 2], spans[0, 3] = 0, n_shown, n_shown, len(rows)
    n_nodes, n_examined, waiting = 1, 0, 0
    while n_nodes < room - 1:
        for node in range(n_examined, n_nodes):
            own = rows[spans[node, 0] : spans[node, 1]]
            if len(own) >= 2 * least_leaf and depths[node] < growth.most_depth:
                gains[node], columns[node], cuts[node] = _best_split(growth, binned, targets, own, scratch)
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
    growth: Growth, binned: Binned, targets: Targets, rows: Ints, scratch: _Scratch
) -> tuple[float, int, float]:
    """Return the gain, column and cut. The gain is zero if no split is worth making."""
    (bins, lows, highs), (order, present, totals, _, own, _) = binned, scratch
    n_present, weight, squares = _gather(targets, rows, scratch)
    unsplit = 0.0
    for index in range(n_present):
        unsplit += totals[present[index]] ** 2 / (weight + growth.ridge)
    best, best_column, best_cut = unsplit * (1 + _LEAST_GAIN) + growth.least_gain, -1, 0.0
    n_wanted = growth.n_tried if squares > best else 0
    for turn in range(len(order)):
        if not n_wanted:
            break
        drawn = turn + int(np.random.random() * (len(order) - turn))
        order[turn], order[drawn] = order[drawn], order[turn]
        column, first, last, cut = order[turn], MOST_BINS, 0, 0.0
        for place in range(len(rows)):
            own[place] = bins[column, rows[place]]
        for place in range(len(rows)):
            first, last = min(first, own[place]), max(last, own[place])
        if first == last:
            continue
        n_wanted -= 1
        if growth.random_cuts:
            cut = highs[column, first] + np.random.random() * (lows[column, last] - highs[column, first])
            while first + 1 < last and highs[column, first + 1] <= cut:
                first += 1
            if cut >= lows[column, first + 1]:
                cut = (highs[column, first] + lows[column, first + 1]) / 2
            for place in range(len(rows)):
                own[place] = own[place] > first
            first, last = 0, 1
        fit, below, above = _best_cut(growth, scratch, len(rows), n_present, weight, first, last)
        if fit > best:
            best, best_column = fit, column
            best_cut = cut if growth.random_cuts else (highs[column, below] + lows[column, above]) / 2
    return (best - unsplit, best_column, best_cut) if best_column >= 0 else (0.0, 0, 0.0)


@kernel
def _gather(targets: Targets, rows: Ints, scratch: _Scratch) -> tuple[int, float, float]:
    """Copy a node's targets side by side, and sum them. Of many classes, a deep node holds few.

    Return how many outputs are present, the weight, and the fit that a leaf for each row would have.
    """
    (slots, values, weights, _), (_, present, totals, _, _, gathered) = targets, scratch
    n_present, weight, squares = 0, 0.0, 0.0
    for place, row in enumerate(rows):
        gathered.weights[place] = weights[row]
        weight += weights[row]
        for part in range(slots.shape[1]):
            slot, value = slots[row, part], values[row, part]
            gathered.slots[place, part], gathered.values[place, part] = slot, value
            squares += value**2 / (weights[row] + _LEAST_WEIGHT)
            totals[slot] = np.nan
    for place in range(len(rows)):
        for part in range(slots.shape[1]):
            slot = gathered.slots[place, part]
            if np.isnan(totals[slot]):
                present[n_present], totals[slot] = slot, 0.0
                n_present += 1
            totals[slot] += gathered.values[place, part]
    return n_present, weight, squares


@kernel
def _best_cut(
    growth: Growth, scratch: _Scratch, n_rows: int, n_present: int, weight: float, first: int, last: int
) -> tuple[float, int, int]:
    """Return the best fit of two leaves, and the bins on either side of its cut."""
    _, present, totals, histogram, own, (slots, values, weights, n_outputs) = scratch
    if n_outputs == 1 and last == first + 1:  # A flag or a random cut, whose sums can be vectorised.
        n_above, weight_above, sum_above, flat = 0, 0.0, 0.0, values.ravel()
        for place in range(n_rows):
            is_above = own[place] > first
            n_above += is_above
            weight_above += weights[place] * is_above
            sum_above += flat[place] * is_above
        fit = _fit(growth, n_above, n_rows, weight_above, weight, sum_above**2, (totals[0] - sum_above) ** 2)
        return fit, first, last
    for place in range(n_rows):
        histogram[own[place], 0] += 1.0
        histogram[own[place], 1] += weights[place]
        if n_outputs == 1:
            histogram[own[place], 2] += values[place, 0]
        else:
            for part in range(slots.shape[1]):
                histogram[own[place], np.uint32(2 + slots[place, part])] += values[place, part]
    # Each bin is added to the first, which so holds all that is left of the cut.
    left, best, below, above, previous = np.uint32(first), 0.0, 0, 0, first
    for number in range(first + 1, last + 1):
        code = np.uint32(number)  # An unsigned index is not checked for counting from the end.
        if not histogram[code, 0]:
            continue
        on_left, on_right = 0.0, 0.0
        for index in range(n_present):
            slot = present[index]
            entry = np.uint32(slot + 2)
            on_left += histogram[left, entry] ** 2
            on_right += (totals[slot] - histogram[left, entry]) ** 2
            histogram[left, entry] += histogram[code, entry]
            histogram[code, entry] = 0.0
        fit = _fit(growth, int(histogram[left, 0]), n_rows, histogram[left, 1], weight, on_left, on_right)
        if fit > best:
            best, below, above = fit, previous, number
        histogram[left, 0] += histogram[code, 0]
        histogram[left, 1] += histogram[code, 1]
        histogram[code, 0] = histogram[code, 1] = 0.0
        previous = number
    histogram[left, 0] = histogram[left, 1] = 0.0
    for index in range(n_present):
        histogram[left, present[index] + 2] = 0.0
    return best, below, above


@kernel
def _fit(
    growth: Growth, count: int, n_rows: int, part: float, weight: float, own: float, other: float
) -> float:
    """One leaf has `count` rows and `part` of the weight. The last two are the leaves' squared sums."""
    if min(count, n_rows - count) < growth.least_leaf:
        return 0.0
    return own / (part + growth.ridge) + other / (max(weight - part, 0.0) + growth.ridge)
