"""Draw an audit: a random sample of a run's unlabelled rows, with known chances, in one pass over the scores.

Most of it is uniform, and the guarantee rests on that part alone. The rest goes to rare classes and, if
the run is good enough to spare the rows, to the unsure end, where it narrows the intervals most.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from dtmpm.core.acceptance import expected_share, least_sample
from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.core.hashing import row_uniforms
from dtmpm.data.readers.spelling import quoted
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError
from dtmpm.learners.model import Model
from dtmpm.runs.confidence import N_BANDS, Ranked, scores_only
from dtmpm.runs.run import Run, RunBlock

MAX_AUDIT_ROWS = 20_000

_CODE_VERSION = (
    "audit1"  # A change to how rows are drawn needs a new one: a sheet's rows follow from its code.
)
_UNIFORM_SHARES = (0.9, 0.8, 0.7, 0.6)
_SPARED_SHARE = 0.01  # Of the rows: what may go unaccepted for the sake of narrower intervals.
_PESSIMISM = 1.5  # Models are more often too sure than too modest.
_RARE_CLASS_ROWS = 15
_RARE_CLASS_BUDGET = 0.04
_BLOCKS_PER_TASK = 8


@dataclass(frozen=True)
class AuditPlan:
    """All that is settled before any answer is seen. `drawn` is when, or 0 if the seed was chosen."""

    run: str
    size: int
    max_error: float
    confidence: float
    seed: int
    drawn: int = 0

    def __post_init__(self) -> None:
        if not 1 <= self.size <= MAX_AUDIT_ROWS:
            raise InputError(f"An audit has 1 to {MAX_AUDIT_ROWS:,} rows, not {self.size:,}.")
        if not 0.0001 <= self.max_error <= 0.5:
            raise InputError(
                f"The limit on the error is a share from 0.0001 to 0.5, such as 0.05, not {self.max_error}."
            )
        if not 0.5 <= self.confidence <= 0.9999:
            raise InputError(
                f"The confidence is a share from 0.5 to 0.9999, such as 0.95, not {self.confidence}."
            )
        if not 0 <= self.seed < 2**64:
            raise InputError(f"The seed is a whole number from 0 to 2^64 - 1, not {self.seed}.")

    @property
    def code(self) -> str:
        """One word that a spreadsheet leaves alone."""
        return "_".join([_CODE_VERSION, *map(str, vars(self).values())])

    @classmethod
    def parse(cls, code: str) -> "AuditPlan":
        """
        >>> AuditPlan.parse(AuditPlan("3fa9", 400, 0.05, 0.95, 7).code).max_error
        0.05
        """
        try:
            version, run, size, max_error, confidence, seed, drawn = code.strip().lower().split("_")
            if version == _CODE_VERSION:
                return cls(run, int(size), float(max_error), float(confidence), int(seed), int(drawn))
        except ValueError:
            pass
        raise InputError(f"{quoted(code)} is not the code of an audit that this release of dtmpm drew.")

    @property
    def stream(self) -> int:
        """Audits of other sizes are independent even if they have the same seed."""
        return self.seed + (self.size << 72)


@dataclass(frozen=True)
class Audit:
    """`rows` are in the order to show them, in which every beginning is a fair sample too.

    `population` counts the run's unlabelled rows by band of doubt and predicted class, and `chances`
    gives such a row's chance of being drawn. `advice` is to be shown before anyone starts.
    """

    plan: AuditPlan
    rows: Ranked
    is_uniform: Mask
    population: Ints
    chances: Floats
    expected_share: float
    advice: list[str]

    @property
    def row_numbers(self) -> Ints:
        return self.rows.row_numbers


def draw_audit(
    run: Run, size: int = 400, *, max_error: float = 0.05, confidence: float = 0.95, seed: int | None = None
) -> Audit:
    """Without a seed, every audit is a new one."""
    drawn = time.time_ns() // 1000 if seed is None else 0
    chosen = drawn if seed is None else int(seed)
    plan = AuditPlan(run.fingerprint, int(size), float(max_error), float(confidence), chosen, drawn)
    return redraw(run, [plan])[0]


def redraw(run: Run, plans: Sequence[AuditPlan]) -> list[Audit]:
    """Return the audits that these plans stand for, from one pass."""
    if any(plan.run != run.fingerprint for plan in plans):
        raise InputError(f"This audit was drawn from another run than {run.url}, which needs its own.")
    if run.summary["rows"] == run.summary["labeled"]:
        raise InputError(f"Every row of {run.url} came with its label, so there is nothing to audit.")
    scan = partial(_scan_block, scores_only(run.model), len(run.classes), plans)
    calls = [(block,) for block in run.blocks]
    found = run_tasks(scan, calls, title="Drawing the audit", most_per_task=_BLOCKS_PER_TASK)
    whole = reduce(partial(_merged, plans), found)
    return [_draw(plan, whole, rows) for plan, rows in zip(plans, whole.shortlists, strict=True)]


def ranked_block(model: Model, block: RunBlock) -> Ranked:
    rows = np.flatnonzero(~block.given())
    chosen = slice(None) if len(rows) == block.size else rows
    return Ranked.of(model, rows + block.start, block.labels()[chosen], block.scores()[chosen])


class _Scan(NamedTuple):
    """Rows by band and class, their doubt by band, and for each plan the rows that it might draw."""

    population: Ints
    doubts: Floats
    shortlists: list[Ranked]


def _scan_block(model: Model, n_classes: int, plans: Sequence[AuditPlan], block: RunBlock) -> _Scan:
    rows = ranked_block(model, block)
    bands = rows.bands
    population = np.bincount(bands * n_classes + rows.labels, minlength=N_BANDS * n_classes).reshape(
        N_BANDS, -1
    )
    shortlists = [_shortlist(plan, population, rows, bands) for plan in plans]
    return _Scan(population, np.bincount(bands, rows.doubts, N_BANDS), shortlists)


def _merged(plans: Sequence[AuditPlan], left: _Scan, right: _Scan) -> _Scan:
    population = left.population + right.population
    joined = map(Ranked.joined, left.shortlists, right.shortlists)
    shortlists = [
        _shortlist(plan, population, rows, rows.bands) for plan, rows in zip(plans, joined, strict=True)
    ]
    return _Scan(population, left.doubts + right.doubts, shortlists)


def _shortlist(plan: AuditPlan, population: Ints, rows: Ranked, bands: Ints) -> Ranked:
    """Keep the rows whose random numbers are lowest in their band or class, with ample to spare."""
    by_band = (1.5 * plan.size + 100) / np.maximum(population.sum(axis=1), 1)
    by_class = (4 * _RARE_CLASS_ROWS + 100) / np.maximum(population.sum(axis=0), 1)
    limits = np.maximum(by_band[bands], by_class[rows.labels])
    return rows.at(np.flatnonzero(row_uniforms(rows.row_numbers, plan.stream) < limits))


def _draw(plan: AuditPlan, scan: _Scan, rows: Ranked) -> Audit:
    n_rows = int(scan.population.sum())
    size = min(plan.size, n_rows)
    n_uniform, boosts = _design(plan, size, scan)
    numbers = row_uniforms(rows.row_numbers, plan.stream)
    uniform, others = np.split(np.argsort(numbers, kind="stable"), [n_uniform])
    # Beyond the uniform part, a row's turn comes the sooner the greater its boost.
    boost = boosts[rows.bands[others], rows.labels[others]]
    turns = (numbers[others] - numbers[uniform[-1]]) / np.maximum(boost, 1e-300)
    extra = others[np.argsort(turns, kind="stable")[: size - n_uniform]]
    # The two parts are shuffled together, so that a row's place does not betray the model's doubt.
    is_uniform = np.argsort(row_uniforms(np.arange(size), plan.stream + (1 << 100))) < n_uniform
    order = np.empty(size, np.intp)
    order[is_uniform] = uniform
    order[~is_uniform] = extra[np.argsort(row_uniforms(rows.row_numbers[extra], plan.stream + (2 << 100)))]
    share = _expected(plan, scan, n_uniform)
    chances = np.minimum(n_uniform / n_rows + boosts, 1)
    return Audit(
        plan, rows.at(order), is_uniform, scan.population, chances, share, _advice(plan, scan, share)
    )


def _expected(plan: AuditPlan, scan: _Scan, n_uniform: int, pessimism: float = 1.0) -> float:
    counts = scan.population.sum(axis=1)
    return expected_share(counts, pessimism * scan.doubts, n_uniform, plan.max_error, plan.confidence)


def _design(plan: AuditPlan, size: int, scan: _Scan) -> tuple[int, Floats]:
    """Return the size of the uniform part, and what the rest adds to the chances in each band and class."""
    n_rows, boosts = int(scan.population.sum()), np.zeros(scan.population.shape)
    if size == n_rows or size < 2 * least_sample(n_rows, plan.max_error, plan.confidence):
        return size, boosts
    by_class = scan.population.sum(axis=0)
    wanted = _rare_class_rows(by_class, size)
    available = size - int(wanted.sum())
    best = _expected(plan, scan, available, _PESSIMISM)
    fewer = (round(share * available) for share in _UNIFORM_SHARES if best > 0.5)
    sizes = [
        available,
        *takewhile(lambda n: _expected(plan, scan, n, _PESSIMISM) >= best - _SPARED_SHARE, fewer),
    ]
    designs = {n: _unsure_boosts(scan, n / n_rows, available - n) for n in sizes}
    n_uniform = min(designs, key=lambda n: _expected_width(scan, n / n_rows + designs[n]))
    return n_uniform, boosts + designs[n_uniform][:, None] + wanted / np.maximum(by_class, 1)


def _expected_width(scan: _Scan, chances: Floats) -> float:
    """Foresee, in rows, the error's interval. It leaves room for a wrong row where the sample is thinnest."""
    counts, unseen = scan.population.sum(axis=1), 1 / chances - 1
    variance = (scan.doubts * (1 - scan.doubts / np.maximum(counts, 1))) @ unseen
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


def _unsure_boosts(scan: _Scan, uniform_chance: float, n_extra: int) -> Floats:
    """Raise the bands' chances towards Neyman's: in proportion to the standard deviation of being wrong."""
    counts = scan.population.sum(axis=1)
    doubt = np.clip(scan.doubts / np.maximum(counts, 1), 1e-4, 0.5)
    scales = np.geomspace(uniform_chance, 100, 400)[:, None]
    boosts = np.clip(scales * np.sqrt(doubt * (1 - doubt)), uniform_chance, 1) - uniform_chance
    totals = boosts @ counts
    at = min(int(np.searchsorted(totals, n_extra)), len(totals) - 1)
    return boosts[at] * n_extra / max(totals[at], 1e-300)


def _advice(plan: AuditPlan, scan: _Scan, share: float) -> list[str]:
    n_rows = int(scan.population.sum())
    terms = f"{percent(plan.max_error)} error with {percent(plan.confidence)} confidence"
    least = least_sample(n_rows, plan.max_error, plan.confidence)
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
        if size <= min(MAX_AUDIT_ROWS, n_rows / 2) and (gain := _expected(plan, scan, size)) >= 0.2:
            return [f"{problem} One of {size:,} rows might accept about {gain:.0%} of the run."]
    return [
        f"{problem} It still measures the error. To accept rows, label more and refit, or allow more error."
    ]


def percent(share: float) -> str:
    """Write a chosen share in full.

    >>> percent(0.05), percent(0.999)
    ('5%', '99.9%')
    """
    return f"{100 * share:.6g}%"
