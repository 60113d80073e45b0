"""Algorithm 1 of the TMPM paper, on rows in memory. All other rows take part through their moments.

It lies outside `tmpm` because `auto` runs it too, and `tmpm` takes its defaults from `auto`.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Mask, project
from dtmpm.core.moments import Moments, column_variances
from dtmpm.core.mpm import Separation, regulariser_matrix, solve_mpm, worst_case_bound
from dtmpm.core.ranking import leading
from dtmpm.core.switching import bulk_switches, guarded_switches
from dtmpm.engine.sample import Sample

_LEAST_NARROW_ROWS = 1_000
_ROWS_PER_SWITCH = 100  # Switches shrink by some 5% a round, so this many rows hold all those to come.


@dataclass(frozen=True)
class Problem:
    """The numbers that define one two-class TMPM."""

    class_ratio: float
    reg: float
    reg_kind: str = "diagonal"
    smoothing: Floats | None = None
    label_share: float = 0.0
    max_rounds: int = 1000
    pairwise: bool = False
    start: str = "mpm"

    def n_positive(self, n_unlabeled: int) -> int:
        return math.ceil(round(self.class_ratio * n_unlabeled, 6))  # 0.07 * 100 is not quite 7.

    def label_weight(self, n_labeled: int, n_unlabeled: int) -> float:
        return max(1.0, self.label_share / (1 - self.label_share) * n_unlabeled / n_labeled)

    def regulariser(self, variances: Floats) -> Floats:
        matrix = regulariser_matrix(self.reg_kind, self.reg, variances)
        return matrix if self.smoothing is None else matrix + self.smoothing


@dataclass(frozen=True)
class Band:
    """Unlabelled rows that may switch, in row order. Each stands for `weight` rows of the source."""

    X: Floats
    row_numbers: Ints
    assigned: Mask
    weight: float = 1.0

    def __getitem__(self, rows: Ints | Mask) -> "Band":
        return Band(self.X[rows], self.row_numbers[rows], self.assigned[rows], self.weight)


@dataclass
class Training:
    """The class moments under the current labels, their MPM, and one `history` entry for each solve."""

    problem: Problem
    positive: Moments
    negative: Moments
    regulariser: Floats
    separation: Separation
    history: list[dict[str, Any]] = field(default_factory=list)
    out_of_rounds: bool = False

    @classmethod
    def begin(cls, problem: Problem, positive: Moments, negative: Moments, start: Floats) -> "Training":
        regulariser = problem.regulariser((positive + negative).covariance.diagonal())
        separation = solve_mpm(positive, negative, regulariser, start)
        return cls(problem, positive, negative, regulariser, separation, [_entry(separation)])

    @property
    def weights(self) -> Floats:
        return self.separation.weights

    def settle(self, band: Band) -> None:
        """Switch labels and solve again until no pair in the band meets condition (5)."""
        while not self.out_of_rounds:
            scores = project(band.X, self.weights)
            demoted, promoted = bulk_switches(scores, band.assigned, self.separation, band.weight)
            if len(demoted) == 0:
                return
            if len(self.history) >= self.problem.max_rounds:
                self.out_of_rounds = True
                return
            if self.problem.pairwise:
                demoted, promoted = self._pair_by_pair(band, scores)
            self._switch(band, demoted, promoted)
            if not self.problem.pairwise:
                self._settle_near_cut(band, scores, max(_ROWS_PER_SWITCH * len(demoted), _LEAST_NARROW_ROWS))

    def _switch(self, band: Band, demoted: Ints, promoted: Ints) -> None:
        band.assigned[demoted], band.assigned[promoted] = False, True
        down, up = band.X[demoted], band.X[promoted]
        self.positive = self.positive.exchanged(up, down, band.weight)
        self.negative = self.negative.exchanged(down, up, band.weight)
        self.separation = solve_mpm(self.positive, self.negative, self.regulariser, self.weights)
        self.history[-1]["switched_pairs"] = len(demoted)
        self.history.append(_entry(self.separation))

    def _settle_near_cut(self, band: Band, scores: Floats, size: int) -> None:
        """Run the small late rounds on the few rows that they can touch."""
        if 4 * size > len(scores):
            return
        count = int(band.assigned.sum())
        near = np.flatnonzero(leading(scores, count + size // 2) & ~leading(scores, count - size // 2))
        narrow = band[near]
        self.settle(narrow)
        band.assigned[near] = narrow.assigned

    def _pair_by_pair(self, band: Band, scores: Floats) -> tuple[Ints, Ints]:
        """Run the paper's inner loop, and record each pair that it switches."""
        assigned, separation = band.assigned.copy(), self.separation
        pairs = self.history[-1]["pairs"] = []
        while len((sweep := guarded_switches(scores, assigned, separation, band.weight))[0]):
            for down, up in zip(*sweep, strict=True):
                assigned[down], assigned[up] = False, True
                separation = separation.switched(scores[[down]], scores[[up]], band.weight)
                rows = {"demoted": int(band.row_numbers[down]), "promoted": int(band.row_numbers[up])}
                pairs.append({"kappa": separation.kappa, "bound": worst_case_bound(separation.kappa), **rows})
        return np.flatnonzero(band.assigned & ~assigned), np.flatnonzero(~band.assigned & assigned)


def _entry(separation: Separation) -> dict[str, Any]:
    return {"kappa": separation.kappa, "bound": worst_case_bound(separation.kappa), "switched_pairs": 0}


def train_on_sample(sample: Sample, problem: Problem, start: Floats | None = None) -> tuple[Training, Band]:
    """Run TMPM on a dense sample, weighted to stand for its source, from `start` or the labels' MPM."""
    unlabeled = ~sample.labeled
    X = sample.unlabeled_X
    weight = sample.n_unlabeled / max(len(X), 1)
    negative, positive = sample.class_moments()
    if start is None:
        start = solve_mpm(positive, negative, problem.regulariser(column_variances(sample.X))).weights
    assigned = leading(project(X, start), problem.n_positive(len(X)))
    label_weight = problem.label_weight(sum(sample.class_counts), sample.n_unlabeled)
    positive = positive * label_weight + Moments.of(X, np.flatnonzero(assigned)) * weight
    negative = negative * label_weight + Moments.of(X, np.flatnonzero(~assigned)) * weight
    training = Training.begin(problem, positive, negative, start)
    band = Band(X, sample.row_numbers[unlabeled], assigned, weight)
    training.settle(band)
    return training, band
