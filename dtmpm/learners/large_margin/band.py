"""Stand-ins for the large-margin objective on all rows, made of few rows and some sums.

Between its kinks a hinge is a straight line, so rows far from any kink need only enter as sums. A
band keeps each row with a chance that grows to 1 near a kink, and a weight of one over that chance.
The sums make up the difference between the band and all rows, so that the stand-in has the true
value and gradient where it was made. A soft edge keeps to the budget even when most rows sit on a
kink, as they do with categorical data, and serves smooth losses too.

A pass leaves a wide band on the workers, as a reserve. The driver gets a narrow band of that one.
"""

import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Matrix, slabs
from dtmpm.core.dc import WIDTHS
from dtmpm.core.hashing import row_uniforms
from dtmpm.core.leverage import Leverage
from dtmpm.core.losses import Grouping, Loss
from dtmpm.core.objective import Objective
from dtmpm.engine.shelf import Shelved
from dtmpm.engine.source import Block, require_finite
from dtmpm.engine.sums import Held
from dtmpm.learners.large_margin.problem import Design, Formulation
from dtmpm.learners.space import Space

BAND_BYTES = 2**27  # In float64. The driver holds up to twice this while it gathers the band.
BAND_WIDTH = WIDTHS[2]

_LEAST_BAND_ROWS = 15_000
_BAND_ROWS_PER_COLUMN = 100  # With fewer, a step fits the band's noise.
_RESERVE_BANDS = 24
_MOST_RESERVE_SHARE = 0.1  # Keeping more costs as much as the passes that it saves.
_DRIFT = 0.8  # Over the root of the sample's size, how far a score has yet to move for each unit of leverage.
_MOST_LEVERAGE = 300.0  # That of a flag which one row of the sample has.
_FARTHEST = 1e3

Write = Callable[[Block, Matrix], None]


class _Rows(NamedTuple):
    """Each stands for `weights` rows of the source."""

    X: Any
    y: Any
    row_numbers: Any
    weights: Any


class _Found(NamedTuple):
    """One kind of row in some blocks: those in the band, and the sums by which they fall short of all."""

    rows: list[_Rows]
    value: float
    slope: float
    gradient: Floats

    def __add__(self, other: Any) -> "_Found":
        return _Found._make(map(add, self, other))


class _Findings(NamedTuple):
    """`labeled` and `unlabeled` are about the driver's band, and the others about the reserve."""

    labeled: _Found
    unlabeled: _Found
    labeled_rest: Any = ()
    unlabeled_rest: Any = ()


@dataclass(frozen=True)
class _Survey:
    """How one kind of row is thinned: the labelled, scored by f, or the unlabelled, scored by g."""

    labeled: bool
    loss: Loss
    weights: Floats
    intercept: float
    leverage: Leverage
    drift: float
    seed: int
    reach: float = np.inf

    def measure(self, X: Matrix, y: Ints) -> tuple[Ints, Floats, Floats, Floats]:
        """Return the positions, signs, margins and claims on the band of the rows of this kind."""
        rows = np.flatnonzero((y != UNLABELED) == self.labeled)
        few = 2 * len(rows) < len(y)
        scores, leverages = self.leverage.with_scores(X[rows] if few else X, self.weights)
        scores, leverages = (scores, leverages) if few else (scores[rows], leverages[rows])
        signs = _signs(y[rows])
        margins = signs * (scores + self.intercept)
        return rows, signs, margins, self._claims(margins, np.fmin(leverages, _MOST_LEVERAGE))

    def _claims(self, margins: Floats, leverages: Floats) -> Floats:
        """An unusual row's score moves further: it meets a kink sooner, and bends the objective more."""
        distances = np.full(len(margins), _FARTHEST if self.loss.kinks else 0.0)
        for kink in self.loss.kinks:
            np.fmin(distances, np.abs(margins - kink), out=distances)
        distances = distances / leverages + self.drift
        return leverages / np.square(distances)

    def thin(self, given: _Rows) -> _Found:
        rows, signs, margins, claims = self.measure(given.X, given.y)
        row_numbers, weights = given.row_numbers[rows], given.weights[rows]
        require_finite(margins, row_numbers)
        chances = np.minimum(self.reach * claims * weights, 1)
        kept = np.flatnonzero(row_uniforms(row_numbers, self.seed) < chances)
        band = _Rows(
            given.X[rows[kept]], given.y[rows[kept]], row_numbers[kept], weights[kept] / chances[kept]
        )
        weights[kept] -= band.weights  # What is left is the band's shortfall.
        slopes = self.loss.derivatives(margins, BAND_WIDTH)[0] - self.loss.excess_slope(margins)
        slopes *= signs * weights
        gradient = _weighted_sum(given.X, rows[slopes != 0], slopes[slopes != 0])
        return _Found([band], float(weights @ self.loss(margins)), slopes.sum(), gradient)


@dataclass
class StandIns:
    """Makes objectives that agree, around a point, with the one on all rows or with the reserve's."""

    space: Space
    formulation: Formulation
    costs: Floats

    def __post_init__(self) -> None:
        source, coordinates = self.space.source, self.formulation.coordinates
        labeled_bytes, unlabeled_bytes = 8 * coordinates.n_parameters, 8 * len(coordinates.basis)
        most = max(_LEAST_BAND_ROWS, _BAND_ROWS_PER_COLUMN * len(coordinates.basis))
        n_labeled = min(source.n_labeled, BAND_BYTES // 2 // labeled_bytes, most)
        self._budgets = n_labeled, min((BAND_BYTES - n_labeled * labeled_bytes) // unlabeled_bytes, most)
        self._reserve_bands = min(_RESERVE_BANDS, _MOST_RESERVE_SHARE * source.n_rows / sum(self._budgets))
        self._leverage = Leverage.of(self.space.sample.X)

    @property
    def has_reserve(self) -> bool:
        return self._reserve_bands > 2

    def by_pass(self, point: Floats, before: Floats | None = None, write: Write | None = None) -> Objective:
        """Make one pass, in which `write` sees each block's rows too. It renews the reserve.

        The next step may be as long as the last, from the point `before`, and the bands allow for that.
        """
        sample, step = self.space.sample, 0 * point if before is None else point - before
        weights, intercept = self.formulation.coordinates.g(step)
        moves, leverages = self._leverage.with_scores(sample.X, weights)
        self._drift = max(_DRIFT / math.sqrt(len(sample.y)), np.median(np.abs(moves + intercept) / leverages))
        source, narrow = self.space.source, self._surveys(point, 1)
        if not self.has_reserve:
            return self._objective(point, source.sum(partial(_narrow_pass, narrow, write), "Refining"))
        self._reserve: Held[_Rows] = Held()
        wide, job = self._surveys(point, self._reserve_bands), None if source.in_memory else uuid.uuid4().hex
        found = source.sum(partial(_wide_pass, wide, narrow, job, write), "Refining", self._reserve)
        self._rest = self._line(point, found.labeled_rest, found.unlabeled_rest)
        return self._objective(point, found, *self._rest)

    def by_visit(self, point: Floats) -> Objective:
        """Look only at the reserve of the last pass."""
        return self._objective(
            point, self._reserve.sum(partial(_visit, self._surveys(point, 1))), *self._rest
        )

    def _objective(self, point: Floats, found: _Findings, slope: Any = 0.0, offset: float = 0.0) -> Objective:
        coordinates = self.formulation.coordinates
        labeled, unlabeled = (_Rows(*zip(*kind.rows, strict=True)) for kind in found[:2])
        rows = Design(
            coordinates.with_offset_columns(coordinates.of_parts(labeled.X)),
            _signs(np.concatenate(labeled.y)),
            np.concatenate(labeled.weights),
            coordinates.of_parts(unlabeled.X),
            np.concatenate(unlabeled.weights) / max(self.space.source.n_unlabeled, 1),
        )
        linear, constant = self._line(point, found.labeled, found.unlabeled)
        objective = self.formulation.objective(rows, self.costs)
        objective = replace(objective, linear=(linear + slope)[None], constant=constant + offset)
        # Sums are straight lines for ever, so without a tether the intercept could follow one without end.
        return objective.tethered(coordinates.intercept_position, point)

    def _line(self, point: Floats, labeled: _Found, unlabeled: _Found) -> tuple[Floats, float]:
        """Return the slope and the offset of what the sums add to the objective."""
        coordinates = self.formulation.coordinates
        C1, row_cost = self.costs[0, 0], self.costs[0, 1] / max(self.space.source.n_unlabeled, 1)
        pulls = [coordinates.of_sum(kind.gradient, kind.slope) for kind in (labeled, unlabeled)]
        linear = C1 * coordinates.with_offset_columns(pulls[0])
        linear[: len(pulls[1])] += row_cost * pulls[1]
        return linear, C1 * labeled.value + row_cost * unlabeled.value - linear @ point

    def _surveys(self, point: Floats, n_bands: float) -> list[_Survey]:
        """Find from the sample how far each kind's band may reach."""
        sample, coordinates, loss = self.space.sample, self.formulation.coordinates, self.formulation.loss
        counts = np.array([*sample.class_counts, sample.n_unlabeled])
        stands_for = counts[sample.y] / np.bincount(sample.y % 3)[sample.y % 3]
        seed = sample.seed + (2 if n_bands == 1 else 3)
        kinds = (True, loss, coordinates.f(point)), (False, Grouping(loss), coordinates.g(point))
        surveys = [
            _Survey(labeled, its_loss, weights, intercept, self._leverage, self._drift, seed)
            for labeled, its_loss, (weights, intercept) in kinds
        ]
        for kind, total in enumerate([counts[:-1].sum(), counts[-1]]):
            if total > (budget := n_bands * self._budgets[kind]):
                rows, _, _, claims = surveys[kind].measure(sample.X, sample.y)
                surveys[kind] = replace(surveys[kind], reach=_reach_within(budget, claims, stands_for[rows]))
        return surveys


def _reach_within(budget: float, claims: Floats, stands_for: Floats) -> float:
    """Return the factor on the claims at which the chances, none above 1, add up to the budget.

    >>> _reach_within(25, np.array([1.0, 100.0, 2.0]), np.full(3, 10))
    0.5
    """
    order = np.argsort(-claims)
    claims, stands_for = claims[order], stands_for[order]
    certain = np.cumsum(stands_for) - stands_for
    return float(np.max((budget - certain) / np.cumsum((claims * stands_for)[::-1])[::-1]))


def _signs(y: Ints) -> Floats:
    return np.where(y == 0, -1.0, 1.0)


def _thinned(surveys: Sequence[_Survey], rows: _Rows) -> _Findings:
    return _Findings(*(survey.thin(rows) for survey in surveys))


def _narrow_pass(surveys: Sequence[_Survey], write: Write | None, block: Block) -> _Findings:
    X = block.features()
    found = _thinned(surveys, _Rows(X, block.labels(), block.row_numbers, np.ones(block.size)))
    if write is not None:
        write(block, X)
    return found


def _wide_pass(
    wide: Sequence[_Survey], narrow: Sequence[_Survey], job: str | None, write: Write | None, block: Block
) -> tuple[_Findings, _Rows]:
    labeled, unlabeled, *_ = _narrow_pass(wide, write, block)
    kept = _Rows._make(map(np.concatenate, zip(*labeled.rows, *unlabeled.rows, strict=True)))
    found = _Findings(*_thinned(narrow, kept)[:2], labeled._replace(rows=[]), unlabeled._replace(rows=[]))
    return found, _Rows._make(Shelved(values, job) for values in kept)


def _visit(surveys: Sequence[_Survey], shelved: _Rows) -> _Findings:
    return _thinned(surveys, _Rows._make(values.read() for values in shelved))


def _weighted_sum(X: Matrix, rows: Ints, weights: Floats) -> Floats:
    total = np.zeros(X.shape[1])
    for part in slabs(len(rows), X.shape[1]):
        total += weights[part] @ X.take(rows[part], axis=0).astype(np.float64, copy=False)
    return total
