"""Draw a random sample of ranked rows, with known chances, from a census that is taken block by block.

Most of it is uniform, and the guarantee rests on that part alone. The rest goes to rare classes and, if
the labels are good enough to spare the rows, to the unsure end, where it narrows the intervals most.
Where a model's overconfidence could cost the whole audit, the rest goes to a gate: the surest third of the
rows, which is tested first and by itself.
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
from dtmpm.trust.acceptance import expected_share, gate_test, least_sample, most_hits
from dtmpm.trust.ranking import N_BANDS, Ranked
from dtmpm.trust.risk import LOOKS, Look, Terms, looks_of

MAX_AUDIT_ROWS = 20_000

_UNIFORM_SHARES = (0.9, 0.8, 0.7, 0.6)
_SPARED_SHARE = 0.01  # Of the rows: what may go unaccepted for the sake of narrower intervals.
_PESSIMISM = 1.5  # Models are more often too sure than too modest.
_AIMED_SHARE = 0.88  # The rest lies beyond the reach, so that the error of all rows can still be estimated.
_MISJUDGED = (0.5, 0.8, 1.5)
# The forecasts that get a gate. Below them the draw keeps to the surest rows anyway, and above them the
# errors would have to be several times those foreseen.
_GATED_SHARES = (0.5, 0.85)
_GATE_BUDGET = 0.75
_RARE_CLASS_ROWS = 15
_RARE_CLASS_BUDGET = 0.04


@dataclass(frozen=True)
class AuditPlan:
    """`stream` seeds the draw, and `weight` is the audit's factor on the shares of `LOOKS`.

    For the whole table, `allowance` is how many of the rows to draw from may stay wrong.
    One that `aims` may keep to the rows that can pass, or have a gate, as those of format 1 never did.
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


class _Outlook(NamedTuple):
    """What a design goes by: a census without its rows."""

    population: Ints
    doubts: Floats

    @property
    def counts(self) -> Ints:
        return self.population.sum(axis=1)

    @property
    def n_rows(self) -> int:
        return int(self.population.sum())


class Draw(NamedTuple):
    """`rows` are in the order to show them, in which every beginning is a fair sample too.

    The uniform part is drawn from the first `reach` bands. Within the first `gate` bands the whole sheet is
    uniform, and its end counts only if it shows that at most `gate_bound` of their rows are wrong.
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
    gate: int = 0
    gate_bound: int = 0

    def chances(self, rows: Ranked) -> Floats:
        return np.minimum(self.by_band[rows.bands] + self.by_class[rows.labels], 1)


class SheetDesign(NamedTuple):
    """How a sheet is spent, and the `share` of the rows that it should accept. The rest is as in `Draw`."""

    n_uniform: int
    by_band: Floats
    by_class: Floats
    share: float
    reach: int = N_BANDS
    gate: int = 0
    gate_bound: int = 0


def _shortlist(plan: AuditPlan, population: Ints, rows: Ranked, bands: Ints) -> Ranked:
    """Keep the rows whose random numbers are lowest in their band or class, with ample to spare."""
    by_band = (1.5 * plan.size + 100) / np.maximum(population.sum(axis=1), 1)
    by_class = (4 * _RARE_CLASS_ROWS + 100) / np.maximum(population.sum(axis=0), 1)
    limits = np.maximum(by_band[bands], by_class[rows.labels])
    return rows.at(np.flatnonzero(row_uniforms(rows.row_numbers, plan.stream) < limits))


def draw(plan: AuditPlan, census: Census) -> Draw:
    rows, size = census.shortlist, min(plan.size, census.n_rows)
    n_uniform, by_band, by_class, share, reach, gate, gate_bound = design(
        plan, census.population, census.doubts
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
        _advice(plan, _Outlook(census.population, census.doubts), share),
        plan.allowance,
        plan.most_hits(census.n_rows, size),
        reach,
        gate,
        gate_bound,
    )


def design(plan: AuditPlan, population: Ints, doubts: Floats) -> SheetDesign:
    """Plan a sheet for some rows, from their counts by band and class, and their doubt by band."""
    rows = _Outlook(population, doubts)
    size = min(plan.size, rows.n_rows)
    # For the whole table, a doubtful row that is drawn would have been reviewed, so none is wasted.
    if (
        size == rows.n_rows
        or plan.terms.is_table
        or plan.terms.has_classes
        or size < 2 * plan.least_size(rows.n_rows)
    ):
        return SheetDesign(
            size, np.zeros(N_BANDS), np.zeros(population.shape[1]), _expected(plan, rows, size)
        )
    usual = _spread(plan, rows)
    if not plan.aims:
        return usual
    chosen = _aimed(plan, rows, usual) or usual
    if not _GATED_SHARES[0] <= chosen.share < _GATED_SHARES[1]:
        return chosen
    uniform = usual._replace(n_uniform=size, by_band=np.zeros(N_BANDS))
    gated = [_gated(plan, rows, each) for each in ([uniform] if chosen is usual else [uniform, chosen])]
    return max(filter(None, gated), key=lambda each: each.share, default=chosen)


def _expected(
    plan: AuditPlan,
    rows: _Outlook,
    n_uniform: int,
    pessimism: float = 1.0,
    reach: int = N_BANDS,
    gate: int = 0,
) -> float:
    counts, doubts = rows.counts[:reach], pessimism * rows.doubts[:reach]
    if plan.terms.is_table:
        wrong = (plan.most_hits(rows.n_rows, n_uniform) + 1) * rows.n_rows / n_uniform
        doubts, sizes = (np.append(0, values.cumsum()) for values in (doubts + 1e-9, counts))
        return float(np.interp(wrong, doubts, sizes)) / rows.n_rows
    share = expected_share(counts, doubts, n_uniform, plan.terms.max_error, plan.risk, counts[:gate].sum())
    return share * float(counts.sum() / rows.n_rows)


def _spread(plan: AuditPlan, rows: _Outlook) -> SheetDesign:
    """Draw from all the rows, and give what can be spared to rare classes and to the unsure end."""
    n_rows, by_class = rows.n_rows, rows.population.sum(axis=0)
    wanted = _rare_class_rows(by_class, plan.size)
    available = plan.size - int(wanted.sum())
    best = _expected(plan, rows, available, _PESSIMISM)
    fewer = (round(share * available) for share in _UNIFORM_SHARES if best > 0.5)
    sizes = [
        available,
        *takewhile(lambda n: _expected(plan, rows, n, _PESSIMISM) >= best - _SPARED_SHARE, fewer),
    ]
    boosts = {n: _unsure_boosts(rows, n / n_rows, available - n) for n in sizes}
    n_uniform = min(boosts, key=lambda n: _expected_width(rows, n / n_rows + boosts[n]))
    return SheetDesign(
        n_uniform, boosts[n_uniform], wanted / np.maximum(by_class, 1), _expected(plan, rows, n_uniform)
    )


def _aimed(plan: AuditPlan, rows: _Outlook, usual: SheetDesign) -> SheetDesign | None:
    """Keep the uniform part to the surest rows, if that accepts more."""

    def expected(n_uniform: int, reach: int) -> float:
        # The model may be wrong about itself either way.
        return float(np.mean([_expected(plan, rows, n_uniform, each, reach) for each in _MISJUDGED]))

    sizes, n_uniform = rows.counts.cumsum(), round(_AIMED_SHARE * plan.size)
    to_beat = expected(usual.n_uniform, N_BANDS) + _SPARED_SHARE
    may_win = (
        (rows.counts > 0)
        & (sizes > max(plan.size, to_beat * rows.n_rows))
        & (sizes < rows.n_rows - plan.size)
    )
    shares = {at + 1: expected(n_uniform, at + 1) for at in np.flatnonzero(may_win).tolist()}
    reach = max(shares, key=shares.__getitem__, default=None)
    if reach is None or shares[reach] <= to_beat:
        return None
    beyond = (np.arange(N_BANDS) >= reach) * (plan.size - n_uniform) / rows.counts[reach:].sum()
    return SheetDesign(
        n_uniform, beyond, 0 * usual.by_class, _expected(plan, rows, n_uniform, reach=reach), reach
    )


def _gated(plan: AuditPlan, rows: _Outlook, base: SheetDesign) -> SheetDesign | None:
    """Move enough of the uniform part to the surest third for that to pass, however bad the rest is."""
    shares, least = rows.counts.cumsum() / rows.n_rows, max(1 / 6, plan.size / rows.n_rows)
    ends = np.flatnonzero((rows.counts > 0) & (shares >= least) & (shares < _GATED_SHARES[0]))
    if len(ends) == 0:
        return None
    gate = int(ends[shares[ends] <= 1 / 3].max(initial=ends[0])) + 1
    n_rows = int(rows.counts[:gate].sum())
    test = gate_test(
        n_rows, min(int(_GATE_BUDGET * base.n_uniform), n_rows // 2), plan.terms.max_error, plan.risk
    )
    within = n_rows / rows.counts[: base.reach].sum()
    if test is None or within * base.n_uniform > 1.5 * test[0]:  # Or the uniform part is ample by itself.
        return None
    n_uniform = min(int((base.n_uniform - test[0]) / (1 - within)), base.n_uniform)
    by_band = base.by_band + (np.arange(N_BANDS) < gate) * (base.n_uniform - n_uniform) / n_rows
    share = _expected(plan, rows, n_uniform, reach=base.reach, gate=gate)
    return SheetDesign(n_uniform, by_band, 0 * base.by_class, share, base.reach, gate, test[1])


def _expected_width(rows: _Outlook, chances: Floats) -> float:
    """Foresee, in rows, the error's interval. It leaves room for a wrong row where the sample is thinnest."""
    counts, unseen = rows.counts, 1 / chances - 1
    variance = (rows.doubts * (1 - rows.doubts / np.maximum(counts, 1))) @ unseen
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


def _unsure_boosts(rows: _Outlook, uniform_chance: float, n_extra: int) -> Floats:
    """Raise the bands' chances towards Neyman's (1934): in proportion to the deviation of being wrong."""
    counts = rows.counts
    doubt = np.clip(rows.doubts / np.maximum(counts, 1), 1e-4, 0.5)
    scales = np.geomspace(uniform_chance, 100, 400)[:, None]
    boosts = np.clip(scales * np.sqrt(doubt * (1 - doubt)), uniform_chance, 1) - uniform_chance
    totals = boosts @ counts
    at = min(int(np.searchsorted(totals, n_extra)), len(totals) - 1)
    return boosts[at] * n_extra / max(totals[at], 1e-300)


def _advice(plan: AuditPlan, rows: _Outlook, share: float) -> list[str]:
    n_rows, terms, least = rows.n_rows, plan.terms, plan.least_size(rows.n_rows)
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
        if size <= min(MAX_AUDIT_ROWS, n_rows / 2) and (gain := _expected(plan, rows, size)) >= 0.2:
            return [f"{problem} One of {size:,} rows might accept about {gain:.0%} of the run."]
    return [
        f"{problem} It still measures the error. To accept rows, label more and refit, or allow more error."
    ]
