"""How many of the most confident rows can be wrong, given the wrong rows that a uniform sample found.

List the wrong rows from the most confident down. A uniform sample meets each with the same chance,
whatever the model did, so the place in that list of the (k + 1)th one that it meets has a known law.
`error_bounds` holds all these places back at once, at an exactly computed risk. The bound therefore
covers every set of most confident rows, and the largest that passes can be chosen afterwards.

The bounds are a simultaneous band on order statistics, and their risk is found by the recursion of Noé
(Annals of Mathematical Statistics 43, 1972), here for draws without replacement. Choosing a set by such a
bound is selective classification with a guaranteed risk (Geifman and El-Yaniv, NeurIPS 2017).
"""

from bisect import bisect_left
from functools import lru_cache

import numpy as np
from scipy.special import gammaln

from dtmpm.core.arrays import Floats, Ints
from dtmpm.core.binomial import most_share

TIGHTENING = 0.1  # Of the risk, once a gate has passed: the share for a tighter bound on its rows.

_MOST_STEPS = 64  # Counts of wrong rows with a bound of their own. The others borrow the next one's.
_BISECTIONS = 14
_IMAGINED_AUDITS = 200
_GOOD = 0.2  # Of the limit on the error.
_WORTH_A_GATE, _NEARLY_ALWAYS = 0.75, 0.96  # Chances that good rows pass.


@lru_cache(maxsize=1024)
def error_bounds(n_rows: int, n_sampled: int, max_error: float, risk: float) -> Ints:
    """Return, for k = 0, 1, ..., the most wrong rows in any leading set where the sample found k or fewer.

    The chance that any of these fails is at most `risk`. The list ends where a bound would be too high
    for even the whole of the unsampled rows to be within `max_error`.

    >>> error_bounds(1_000_000, 400, 0.05, 0.04)[[0, 1, -1]].tolist()
    [11416, 16444, 49668]
    """
    if n_sampled in (0, n_rows):
        return np.arange(n_sampled + 1 if n_sampled else 0)
    steps = np.unique(np.linspace(0, np.sqrt(int(max_error * n_sampled)), _MOST_STEPS) ** 2 // 1).astype(int)
    mean = (steps + 1) / (n_sampled + 1)

    def bounds_at(level: float) -> Ints:
        # Any rising bounds would do, as their risk is computed exactly. These give each step about `level`.
        reach = (most_share(steps, n_sampled, level) - mean) * np.sqrt(1 - n_sampled / n_rows)
        bounds = np.maximum.accumulate(np.maximum(n_rows * (mean + reach), steps).astype(np.int64))
        return bounds[np.logical_and.accumulate(bounds - steps <= max_error * (n_rows - n_sampled))]

    found = np.empty(0, np.int64)
    low, high = np.log(risk / (4 * len(steps))), np.log(risk)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        bounds = bounds_at(np.exp(middle))
        if failure_chance(n_rows, n_sampled, steps[: len(bounds)], bounds) <= risk:
            low, found = middle, bounds
        else:
            high = middle
    return np.repeat(found, np.diff(steps[: len(found)], prepend=-1))


def failure_chance(n_rows: int, n_sampled: int, steps: Ints, bounds: Ints) -> float:
    """Return the chance that for some i the sample has at most steps[i] of the first bounds[i] + 1 rows.

    Each row is followed as if drawn on its own, and the result is conditioned on the sample's size.
    """
    if len(steps) == 0:
        return 0.0
    rate = n_sampled / n_rows
    whole = _log_binomial(np.array(n_sampled), n_rows, rate)
    unfailed, passed, chance = np.zeros(steps[-1] + 1), 0, 0.0  # By the number of rows met so far.
    unfailed[0] = 1
    for step, bound in zip(steps.tolist(), bounds.tolist(), strict=True):
        length = bound + 1 - passed
        most = min(len(unfailed) - 1, int(2 * length * rate) + 60)  # More has a chance under 1e-20.
        unfailed = np.convolve(unfailed, np.exp(_log_binomial(np.arange(most + 1), length, rate)))
        unfailed, passed = unfailed[: steps[-1] + 1], bound + 1
        rest = _log_binomial(n_sampled - np.arange(step + 1), n_rows - passed, rate)
        chance += float(unfailed[: step + 1] @ np.exp(rest - whole))
        unfailed[: step + 1] = 0
    return chance


def _log_binomial(hits: Ints, tries: int, rate: float) -> Floats:
    misses = np.maximum(tries - hits, 0)
    ways = gammaln(tries + 1) - gammaln(hits + 1) - gammaln(misses + 1)
    return np.where(hits <= tries, ways + hits * np.log(rate) + misses * np.log1p(-rate), -np.inf)


def chance_of_few(n_rows: int, n_sampled: int, n_wrong: int, hits: int) -> float:
    """Return the chance that a uniform sample meets at most `hits` of the wrong rows."""
    met, rate = np.arange(hits + 1), min(n_sampled / n_rows, 1 - 1e-12)
    ways = _log_binomial(met, n_wrong, rate) + _log_binomial(n_sampled - met, n_rows - n_wrong, rate)
    return float(np.exp(ways - _log_binomial(np.array(n_sampled), n_rows, rate)).sum())


@lru_cache(maxsize=4096)
def most_hits(n_rows: int, n_sampled: int, allowance: int, risk: float) -> int:
    """Return how many wrong rows a sample may meet in a leading set whose other rows have `allowance` wrong.

    It is -1 if even none would not show that. A count of wrong rows only grows with the set, so this one
    exact test covers every cut, as in Learn then Test (Angelopoulos and others, 2021).

    >>> most_hits(1_000_000, 400, 50_000, 0.04)
    12
    """

    def is_too_likely(hits: int) -> bool:
        return chance_of_few(n_rows, n_sampled, allowance + hits + 1, hits) > risk

    if n_sampled + allowance >= n_rows:
        return n_sampled
    return bisect_left(range(n_sampled + 1), True, key=is_too_likely) - 1


def least_sample(n_rows: int, max_error: float, risk: float) -> int:
    """Return the size of the smallest sample that accepts anything, if it finds no wrong row.

    >>> least_sample(1_000_000, 0.05, 0.038)
    64
    """
    size = int(np.ceil(np.log(risk) / np.log1p(-max_error)))
    while size < n_rows and len(error_bounds(n_rows, size, max_error, risk)) == 0:
        size += 1 + size // 50
    return min(size, n_rows)


def most_wrong(n_rows: int, n_sampled: int, hits: int, risk: float) -> int:
    """Return the exact upper bound on the wrong rows of a set that was fixed before the draw."""
    counts = range(hits + 1, n_rows + 1)
    return hits + bisect_left(counts, True, key=lambda n: chance_of_few(n_rows, n_sampled, n, hits) <= risk)


@lru_cache(maxsize=64)
def gate_test(n_rows: int, most_sampled: int, max_error: float, risk: float) -> tuple[int, int] | None:
    """Return the least sample of some rows that nearly always passes if they are good, and the bound to test.

    If the rows are too few for that, it is the sample that passes most often. The bound is fixed before the
    draw, so what is tested once it has passed can use the same risk again.

    >>> gate_test(1_000_000, 300, 0.05, 0.038)
    (229, 48991)
    """
    hits, n_good, best, found = -1, round(_GOOD * max_error * n_rows), _WORTH_A_GATE, None
    for size in np.unique(np.geomspace(most_sampled / 8 + 1, most_sampled, 100).astype(int)).tolist():
        # The sample's size varies, and the rows that this or a later sheet takes no longer bear the bound.
        fewest, left = size - size // 30, n_rows - size - max(size // 12, n_rows // 50)
        allowance = int(max_error * left)
        # The wrong rows that are found leave the bound. If they are fewer, a tighter one has to hold.
        bound = allowance + most_hits(n_rows, fewest, allowance, TIGHTENING * risk) + 1
        while hits < fewest and chance_of_few(n_rows, fewest, bound + 1, hits + 1) <= risk:
            hits += 1
        if (chance := chance_of_few(n_rows, size, n_good, hits)) > best:
            best, found = chance, (size, bound)
        if best >= _NEARLY_ALWAYS:
            break
    return found


def expected_share(
    counts: Floats, doubts: Floats, n_sampled: int, max_error: float, risk: float, n_sure: int = 0
) -> float:
    """Return the share that a sample would accept on average, if the model's own doubts were right.

    `counts` are the rows of some bands, the most confident first, and `doubts` the wrong ones expected.
    The first `n_sure` rows are taken to pass a test of their own.
    """
    n_rows = round(counts.sum())
    if n_sampled >= n_rows:
        return 1.0
    rate = n_sampled / n_rows
    bounds = error_bounds(n_rows, n_sampled, max_error, risk)
    # Where each imagined audit meets its wrong rows: first in the list of wrong rows, then among all.
    gaps = np.random.default_rng(0).exponential(1 / rate, (len(bounds), _IMAGINED_AUDITS))
    sizes = np.interp(gaps.cumsum(axis=0), np.append(0, doubts.cumsum()), np.append(0, counts.cumsum()))
    passes = (bounds - np.arange(len(bounds)))[:, None] <= max_error * (1 - rate) * sizes
    return float(np.where(passes, sizes, 0).max(axis=0, initial=n_sure).mean() / n_rows)
