"""What `auto` concludes from a sample: one scoring rule, the classes' shares, and how often it errs."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from dtmpm.core.arrays import Floats, Ints
from dtmpm.core.hashing import row_uniforms
from dtmpm.engine.sample import Sample
from dtmpm.learners.auto.average import REGS, Average, Trial, run_trials
from dtmpm.learners.auto.priors import GRAPH_CANDIDATES, Priors
from dtmpm.learners.auto.ratio import RatioEstimate, crowding, estimate_ratio
from dtmpm.learners.calibration import held_out_sharpness
from dtmpm.learners.model import Model

_MAX_LABELS = 10_000
_MAX_LABEL_CLASS_PAIRS = 100_000  # Each class is fitted against all labels.
# The graph makes labelling many times slower, so it must earn its place, the more so on many rows.
_LEAST_GRAPH_SHARE, _LEAST_GRAPH_SHARE_IF_LARGE = 0.1, 0.8
_LARGE_ROWS = 2_000_000
_USUAL_SHARPNESS = 2.2  # Per predictive deviation.
_MODEL_WORTH = 20  # In labels: the weight of a model's own opinion of its error.
_Z = 1.96


@dataclass(frozen=True)
class Assessment:
    """A rule's `sharpness` and estimated `error`. `counted` is its error on held-out labels alone."""

    sharpness: float
    error: float
    interval: tuple[float, float]
    counted: float
    mistakes: int


@dataclass(frozen=True)
class Verdict:
    """`pool` holds the average's scores of the unlabelled rows, and `y` the labels that were used.

    `pool`, `estimates` and `cuts` have an entry for each class, or one in all for two classes.
    `crowded` and `draw_rates` are the results of `crowding`.
    """

    average: Average
    pool: Floats
    baseline: Average
    baseline_pool: Floats
    y: Ints
    estimates: list[RatioEstimate]
    crowded: float
    draw_rates: Floats

    @property
    def cuts(self) -> Floats:
        return np.array([estimate.cut for estimate in self.estimates])

    @property
    def ratios(self) -> Floats:
        """Every class's share of the unlabelled rows."""
        ratios = np.array([estimate.ratio for estimate in self.estimates])
        return ratios / ratios.sum() if len(ratios) > 1 else np.array([1 - ratios[0], ratios[0]])

    @property
    def picked(self) -> float:
        return float(np.mean([estimate.picked for estimate in self.estimates]))

    @property
    def sought(self) -> float:
        """The probability that rows were labelled because they were doubtful."""
        return (1 - self.picked) * float(expit(self.crowded))

    @property
    def label_weights(self) -> Floats:
        """Weights, with mean 1, that make the labelled rows stand for the unlabelled ones."""
        if_picked = (self.ratios / np.bincount(self.y) * len(self.y))[self.y]
        if_sought = 1 / self.draw_rates / np.mean(1 / self.draw_rates)
        return 1 + self.picked * (if_picked - 1) + self.sought * (if_sought - 1)

    def cut_at(self, ratio: float) -> "Verdict":
        """Cut between distinct scores, so as to leave the share above the cut nearest to `ratio`."""
        values, counts = np.unique(self.pool if len(self.pool) else self.average.held, return_counts=True)
        cuts = np.concatenate([values[:1] - 1e-6, (values[:-1] + values[1:]) / 2, values[-1:] + 1e-6])
        above = 1 - np.cumsum([0, *counts]) / counts.sum()
        cut = float(cuts[np.abs(above - ratio).argmin()])
        credible = float(np.clip(ratio, *self.estimates[0].interval))  # A wrong one must not excuse errors.
        return replace(self, estimates=[replace(self.estimates[0], ratio=credible, cut=cut)])

    def assess(self) -> Assessment:
        return self._assess(self.average.held - self.cuts, self.pool - self.cuts)

    def assess_baseline(self) -> Assessment:
        return self._assess(self.baseline.held, self.baseline_pool)

    def _assess(self, held: Floats, pool: Floats) -> Assessment:
        """Blend the error on held-out labels with the one that the probabilities lead one to expect."""
        pool = pool if len(pool) else held
        if held.shape[1] == 1:
            held, pool = held[:, 0], pool[:, 0]
        weights = self.label_weights
        n = float(weights.sum() ** 2 / np.sum(weights**2))
        rule = Model(
            (), np.zeros(0), np.zeros(0), held_out_sharpness(held, self.y, weights, _USUAL_SHARPNESS)
        )
        expected = float(1 - rule.probabilities(pool).max(axis=1).mean())
        wrong = rule.classes(held) != self.y
        counted = float(np.average(wrong, weights=weights))
        error = (n * counted + _MODEL_WORTH * expected) / (n + _MODEL_WORTH)
        return Assessment(rule.sharpness, error, _wilson_interval(error, n), counted, int(wrong.sum()))


def usable_labels(sample: Sample) -> tuple[Sample, Ints]:
    """Return the sample with no more labels than can be fitted, and their positions in random order.

    They are a uniform draw from the source's labels, but that a few of each class come first.
    """
    n_classes = len(sample.class_counts)
    limit = min(_MAX_LABELS, _MAX_LABEL_CLASS_PAIRS // n_classes)
    keys = row_uniforms(sample.row_numbers, sample.seed)
    order = np.flatnonzero(sample.labeled)[np.argsort(keys[sample.labeled])]
    y = sample.y[order]
    first = np.zeros(len(y), bool)
    for k in range(n_classes):
        first[np.flatnonzero(y == k)[: max(min(limit // n_classes, 10), 2)]] = True
    # The sample thins large classes most; up to their rate it has all the rows of every class.
    even = keys[order] < np.min(np.bincount(y, minlength=n_classes) / sample.class_counts)
    rows = np.concatenate([order[first], order[even & ~first][: max(limit - first.sum(), 0)]])
    if len(rows) == len(order):
        return sample, rows
    kept = np.union1d(rows, np.flatnonzero(~sample.labeled))
    smaller = replace(sample, X=sample.X[kept], y=sample.y[kept], row_numbers=sample.row_numbers[kept])
    return smaller, np.searchsorted(kept, rows)


def reach_verdict(sample: Sample, rows: Ints, priors: Priors, regs: Collection[float] = REGS) -> Verdict:
    y = sample.y[rows]
    trials = run_trials(priors, rows, y, regs)
    average = _average_worth_its_cost(trials, sample.n_unlabeled)
    baseline = Average.of([trial for trial in trials if trial.name in priors.prepared.plain])
    pool, baseline_pool = (
        (priors.features @ rule.weights + rule.intercept)[~sample.labeled] for rule in (average, baseline)
    )
    even_counts = len(set(sample.class_counts)) == 1
    classes = [1] if len(sample.class_counts) == 2 else range(len(sample.class_counts))
    crowded, draw_rates = crowding(_margins(pool), _margins(average.held))
    estimates = [
        estimate_ratio(pool[:, column], average.held[:, column], y == k, even_counts, crowded)
        for column, k in enumerate(classes)
    ]
    return Verdict(average, pool, baseline, baseline_pool, y, estimates, crowded, draw_rates)


def _margins(scores: Floats) -> Floats:
    if scores.shape[1] == 1:
        return np.abs(scores[:, 0])
    second, first = np.sort(scores, axis=1)[:, -2:].T
    return (first - second) / 2


def _average_worth_its_cost(trials: list[Trial], n_rows: int) -> Average:
    average = Average.of(trials)
    least = _LEAST_GRAPH_SHARE_IF_LARGE if n_rows > _LARGE_ROWS else _LEAST_GRAPH_SHARE
    if sum(average.shares.get(name, 0) for name in GRAPH_CANDIDATES) >= least:
        return average
    return Average.of([trial for trial in trials if trial.name not in GRAPH_CANDIDATES])


def _wilson_interval(share: float, n: float) -> tuple[float, float]:
    middle = (n * share + _Z**2 / 2) / (n + _Z**2)
    reach = _Z * math.sqrt(n * share * (1 - share) + _Z**2 / 4) / (n + _Z**2)
    return max(middle - reach, 0.0), min(middle + reach, 1.0)
