"""Draw a random sample of ranked rows, with known chances, from a census that is taken block by block.

Most of it is uniform, and the guarantee rests on that part alone. The rest goes to rare classes and, if
the labels are good enough to spare the rows, to the unsure end, where it narrows the intervals most.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.core.hashing import row_uniforms
from dtmpm.errors import InputError
from dtmpm.trust.acceptance import expected_share, least_sample, most_hits
from dtmpm.trust.ranking import N_BANDS, Ranked
from dtmpm.trust.risk import LOOKS, Look, Terms, looks_of

MAX_AUDIT_ROWS = 20_000

_UNIFORM_SHARES = (0.9, 0.8, 0.7, 0.6)
_SPARED_SHARE = 0.01  # Of the rows: what may go unaccepted for the sake of narrower intervals.
_PESSIMISM = 1.5  # Models are more often too sure than too modest.
_AIMED_SHARE = 0.88  # The rest lies beyond the reach, so that the error of all rows can still be estimated.
_MISJUDGED = (0.5, 0.8, 1.5)
_RARE_CLASS_ROWS = 15
_RARE_CLASS_BUDGET = 0.04


@dataclass(frozen=True)
class AuditPlan:
    """`stream` seeds the draw, and `weight` is the audit's factor on the shares of `LOOKS`.

    For the whole table, `allowance` is how many of the rows to draw from may stay wrong.
    One that `aims` may keep its uniform part to the rows that can pass, as those of format 1 never did.
    """

    size: int
    terms: Terms
    stream: int = 0
    weight: float = 1.0
    allowance: int = 0
    aims: bool = True

    def __post_init__(self) -> None:
        if not 1 <= self.size <= MAX_AUDIT_ROWS:
            raise InputError(f"An audit has 1 to {MAX_AUDIT_ROWS:,} rows, not {self.size:,}.")

    @property
    def risk(self) -> float:
        """That of the look at the sheet's end."""
        return self.terms.risk(self.weight * LOOKS[1]) / (1 + self.terms.has_classes)

    def least_size(self, n_rows: int) -> int:
        if not self.terms.is_table:
            return least_sample(n_rows, self.terms.max_error, self.risk)
        sizes = range(1, min(n_rows, MAX_AUDIT_ROWS) + 1)
        return 1 + bisect_left(sizes, True, key=lambda size: self.most_hits(n_rows, size) >= 0)

    def most_hits(self, n_rows: int, size: int) -> int:
        return most_hits(n_rows, min(size, n_rows), self.allowance, self.risk) if self.terms.is_table else 0


class Census(NamedTuple):
    """Rows by band of doubt and class, their doubt by band, and the rows that a plan might draw."""

    population: Ints
    doubts: Floats
    shortlist: Ranked

    @classmethod
    def of(cls, rows: Ranked, n_classes: int, plan: AuditPlan) -> "Census":
        bands = rows.bands
        cells = np.bincount(bands * n_classes + rows.labels, minlength=N_BANDS * n_classes)
        population = cells.reshape(N_BANDS, -1)
        doubts = np.bincount(bands, rows.doubts, N_BANDS)
        return cls(population, doubts, _shortlist(plan, population, rows, bands))

    def merged(self, other: "Census", plan: AuditPlan) -> "Census":
        population, rows = self.population + other.population, self.shortlist.joined(other.shortlist)
        return Census(population, self.doubts + other.doubts, _shortlist(plan, population, rows, rows.bands))

    @property
    def n_rows(self) -> int:
        return int(self.population.sum())


class Draw(NamedTuple):
    """`rows` are in the order to show them, in which every beginning is a fair sample too.

    The uniform part is drawn from the first `reach` bands.
    A row's chance of being drawn is the sum of its entries in `by_band` and `by_class`. A draw that is too
    small to accept anything takes no risk, and has no `looks`. `advice` is to be shown before anyone starts.
    """

    rows: Ranked
    is_uniform: Mask
    population: Ints
    by_band: Floats
    by_class: Floats
    looks: list[Look]
    expected_share: float
    advice: list[str]
    allowance: int = 0
    most_hits: int = 0
    reach: int = N_BANDS

    def chances(self, rows: Ranked) -> Floats:
        return np.minimum(self.by_band[rows.bands] + self.by_class[rows.labels], 1)


def _shortlist(plan: AuditPlan, population: Ints, rows: Ranked, bands: Ints) -> Ranked:
    """Keep the rows whose random numbers are lowest in their band or class, with ample to spare."""
    by_band = (1.5 * plan.size + 100) / np.maximum(population.sum(axis=1), 1)
    by_class = (4 * _RARE_CLASS_ROWS + 100) / np.maximum(population.sum(axis=0), 1)
    limits = np.maximum(by_band[bands], by_class[rows.labels])
    return rows.at(np.flatnonzero(row_uniforms(rows.row_numbers, plan.stream) < limits))


def draw(plan: AuditPlan, census: Census) -> Draw:
    rows, size = census.shortlist, min(plan.size, census.n_rows)
    n_uniform, by_band, by_class = _design(plan, size, census)
    reach, share = N_BANDS, _expected(plan, census, n_uniform)
    if aimed := _aimed(plan, size, census, n_uniform):
        reach, n_uniform, share = aimed
        by_band, by_class = (
            (np.arange(N_BANDS) >= reach) * (size - n_uniform) / census.population[reach:].sum(),
            0 * by_class,
        )
    numbers, is_beyond = row_uniforms(rows.row_numbers, plan.stream), rows.bands >= reach
    uniform, others = np.split(np.argsort(numbers + is_beyond, kind="stable"), [n_uniform])
    # Beyond the uniform part, a row's turn comes the sooner the greater its boost.
    boost = by_band[rows.bands[others]] + by_class[rows.labels[others]]
    turns = (numbers[others] - numbers[uniform[-1]] * ~is_beyond[others]) / np.maximum(boost, 1e-300)
    extra = others[np.argsort(turns, kind="stable")[: size - n_uniform]]
    # The two parts are shuffled together, so that a row's place does not betray the model's doubt.
    is_uniform = np.argsort(row_uniforms(np.arange(size), plan.stream + (1 << 100))) < n_uniform
    order = np.empty(size, np.intp)
    order[is_uniform] = uniform
    order[~is_uniform] = extra[np.argsort(row_uniforms(rows.row_numbers[extra], plan.stream + (2 << 100)))]
    return Draw(
        rows.at(order),
        is_uniform,
        census.population,
        n_uniform / census.population[:reach].sum() * (np.arange(N_BANDS) < reach) + by_band,
        by_class,
        looks_of(size, plan.weight) if size >= plan.least_size(census.n_rows) else [],
        share,
        _advice(plan, census, share),
        plan.allowance,
        plan.most_hits(census.n_rows, size),
        reach,
    )


def _expected(plan: AuditPlan, census: Census, n_uniform: int, pessimism: float = 1.0) -> float:
    counts = census.population.sum(axis=1)
    if plan.terms.is_table:
        wrong = (plan.most_hits(census.n_rows, n_uniform) + 1) * census.n_rows / n_uniform
        doubts, sizes = (np.append(0, values.cumsum()) for values in (census.doubts + 1e-9, counts))
        return float(np.interp(wrong, doubts, sizes)) / census.n_rows
    return expected_share(counts, pessimism * census.doubts, n_uniform, plan.terms.max_error, plan.risk)


def _aimed(plan: AuditPlan, size: int, census: Census, n_usual: int) -> tuple[int, int, float] | None:
    """Return a reach, its uniform rows and the share to expect, if sampling the surest rows accepts more."""
    counts, n_uniform = census.population.sum(axis=1), round(_AIMED_SHARE * size)
    if (
        not plan.aims
        or plan.terms.is_table
        or plan.terms.has_classes
        or size < 2 * plan.least_size(census.n_rows)
    ):
        return None

    def expected(reach: int, pessimism: float) -> float:
        within = counts[:reach], pessimism * census.doubts[:reach]
        return (
            expected_share(*within, n_uniform, plan.terms.max_error, plan.risk)
            * within[0].sum()
            / census.n_rows
        )

    sizes = counts.cumsum()
    reaches = [at + 1 for at in np.flatnonzero(counts).tolist() if size < sizes[at] < census.n_rows - size]
    # The model may be wrong about itself either way.
    shares = {reach: float(np.mean([expected(reach, each) for each in _MISJUDGED])) for reach in reaches}
    usual = np.mean([_expected(plan, census, n_usual, each) for each in _MISJUDGED])
    reach = max(shares, key=shares.__getitem__, default=None)
    return (reach, n_uniform, expected(reach, 1)) if reach and shares[reach] > usual + _SPARED_SHARE else None


def _design(plan: AuditPlan, size: int, census: Census) -> tuple[int, Floats, Floats]:
    """Return the size of the uniform part, and what the rest adds to the chances by band and by class."""
    n_rows, by_class = census.n_rows, census.population.sum(axis=0)
    # For the whole table, a doubtful row that is drawn would have been reviewed, so none is wasted.
    if size == n_rows or plan.terms.is_table or plan.terms.has_classes or size < 2 * plan.least_size(n_rows):
        return size, np.zeros(N_BANDS), np.zeros(len(by_class))
    wanted = _rare_class_rows(by_class, size)
    available = size - int(wanted.sum())
    best = _expected(plan, census, available, _PESSIMISM)
    fewer = (round(share * available) for share in _UNIFORM_SHARES if best > 0.5)
    sizes = [
        available,
        *takewhile(lambda n: _expected(plan, census, n, _PESSIMISM) >= best - _SPARED_SHARE, fewer),
    ]
    designs = {n: _unsure_boosts(census, n / n_rows, available - n) for n in sizes}
    n_uniform = min(designs, key=lambda n: _expected_width(census, n / n_rows + designs[n]))
    return n_uniform, designs[n_uniform], wanted / np.maximum(by_class, 1)


def _expected_width(census: Census, chances: Floats) -> float:
    """Foresee, in rows, the error's interval. It leaves room for a wrong row where the sample is thinnest."""
    counts, unseen = census.population.sum(axis=1), 1 / chances - 1
    variance = (census.doubts * (1 - census.doubts / np.maximum(counts, 1))) @ unseen
    room = unseen[counts > 0].max()
    return float(2 * (np.sqrt(variance + room**2) + np.sqrt(variance)) + 2 * room)


def _rare_class_rows(by_class: Ints, size: int) -> Ints:
    """Top up rare predicted classes to the same number of rows, if the budget allows a useful number."""
    expected = by_class * size / by_class.sum()
    for target in range(_RARE_CLASS_ROWS, _RARE_CLASS_ROWS // 3, -1):
        wanted = np.maximum(np.minimum(by_class, target) - expected, 0).astype(int)
        if wanted.sum() <= _RARE_CLASS_BUDGET * size:
            return wanted
    return np.zeros(len(by_class), int)


def _unsure_boosts(census: Census, uniform_chance: float, n_extra: int) -> Floats:
    """Raise the bands' chances towards Neyman's (1934): in proportion to the deviation of being wrong."""
    counts = census.population.sum(axis=1)
    doubt = np.clip(census.doubts / np.maximum(counts, 1), 1e-4, 0.5)
    scales = np.geomspace(uniform_chance, 100, 400)[:, None]
    boosts = np.clip(scales * np.sqrt(doubt * (1 - doubt)), uniform_chance, 1) - uniform_chance
    totals = boosts @ counts
    at = min(int(np.searchsorted(totals, n_extra)), len(totals) - 1)
    return boosts[at] * n_extra / max(totals[at], 1e-300)


def _advice(plan: AuditPlan, census: Census, share: float) -> list[str]:
    n_rows, terms, least = census.n_rows, plan.terms, plan.least_size(census.n_rows)
    if share >= 0.05 and plan.size >= least:
        return []
    if plan.size < least:
        problem = (
            f"An audit of {plan.size:,} rows is too small to certify anything at {terms}: "
            f"that takes at least {least:,}, all of them right."
        )
    else:
        problem = (
            f"Going by the model's own probabilities, this audit will accept next to nothing at {terms}."
        )
    sizes = (100 * math.ceil(max(plan.size, least) * 2**step / 100) for step in range(1, 4))
    for size in sizes:
        if size <= min(MAX_AUDIT_ROWS, n_rows / 2) and (gain := _expected(plan, census, size)) >= 0.2:
            return [f"{problem} One of {size:,} rows might accept about {gain:.0%} of the run."]
    return [
        f"{problem} It still measures the error. To accept rows, label more and refit, or allow more error."
    ]
