"""Find in a new run the rows that a certificate accepted, and store their labels beside the model's.

A row is the same if it has the same id and, where the data has changed, the earlier model scores it as
before. So tomorrow's file, whose ids start from 1 again, inherits nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Mask
from dtmpm.data.dataset import Dataset
from dtmpm.engine.source import Block, Part
from dtmpm.engine.tasks import run_tasks
from dtmpm.learners.model import Model, ScoringPlan
from dtmpm.learners.scoring import plan_pass, read_scores
from dtmpm.runs.changes import by_id, in_place, overlapping
from dtmpm.runs.export import Acceptance
from dtmpm.runs.rows import run_encoding
from dtmpm.runs.run import Run, RunBlock, scores_only

_PAST = np.dtype([("label", np.int16), ("answer", np.int32), ("score", np.float32)])
_NO_PAST = np.array((UNLABELED, -1, np.nan), _PAST)
_SCORE_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Legacy:
    """What a run hands on: the labels of its `acceptance`, less the rows `seen` by an auditor.

    `answered` rows are to be found again too. Both lists increase.
    """

    model: Model
    acceptance: Acceptance
    seen: Ints
    answered: Ints

    @classmethod
    def of(cls, run: Run, acceptance: Acceptance, seen: Ints, answered: Ints) -> "Legacy":
        return cls(scores_only(run.model), acceptance, seen, answered)

    def past(self, block: RunBlock) -> np.ndarray:
        rows, past = np.arange(block.start, block.start + block.size), np.full(block.size, _NO_PAST)
        is_accepted = self.acceptance.of(self.model, block) & ~np.isin(rows, self.seen)
        past["label"][is_accepted] = np.where(block.given(), block.certified(), block.labels())[is_accepted]
        places = np.arange(*np.searchsorted(self.answered, [block.start, block.start + block.size]))
        past["answer"][self.answered[places] - block.start] = places
        past["score"] = _signature(block.scores())
        return past


class CarriedBlock(NamedTuple):
    """`block` has the certified labels, and `counts` its rows of each class then.

    `answers` gives the new number of each of the legacy's answered rows, by its place among them.
    """

    block: RunBlock
    n_certified: int
    counts: list[int]
    answers: dict[int, int]


def carry(run: Run, dataset: Dataset, earlier: Run, legacy: Legacy, renumbered: Ints) -> list[CarriedBlock]:
    """`renumbered` gives the new number of each earlier class, or UNLABELED."""
    plan, parts = None, [None] * len(run.blocks)
    if dataset.identity != earlier.summary["input"]["identity"]:
        source = dataset.source(run_encoding(earlier))
        plan, parts = plan_pass(earlier.model, source), [source.parts[block.index] for block in run.blocks]
    store = partial(_carry_block, plan, np.append(renumbered, UNLABELED), len(run.classes))
    calls = list(zip(run.blocks, _pasts(run, earlier, legacy), parts, strict=True))
    return list(run_tasks(store, calls, title="Keeping the certified labels"))


def _pasts(run: Run, earlier: Run, legacy: Legacy) -> list[Callable[[], np.ndarray]]:
    """Only rows that have changed places are matched on the driver."""
    calls = [(block, overlapping(earlier, block)) for block in run.blocks]
    if all(pairs is not None for pairs in run_tasks(in_place, calls, title=None)):
        return [partial(_past_in_place, legacy, *call) for call in calls]
    pasts = [np.full(block.size, _NO_PAST) for block in run.blocks]
    for batch, positions in by_id(run, earlier):
        known = np.concatenate(list(run_tasks(legacy.past, [(block,) for block in batch], title=None)))
        for past, places in zip(pasts, positions, strict=True):
            past[places >= 0] = known[places[places >= 0]]
    return [partial(np.asarray, past) for past in pasts]


def _past_in_place(legacy: Legacy, block: RunBlock, earlier: list[RunBlock]) -> np.ndarray:
    past = np.full(block.size, _NO_PAST)
    for ours, other, theirs in in_place(block, earlier) or ():
        past[ours] = legacy.past(other)[theirs]
    return past


def _carry_block(
    plan: ScoringPlan | None,
    renumbered: Ints,
    n_classes: int,
    block: RunBlock,
    read_past: Callable[[], np.ndarray],
    part: Part | None,
) -> CarriedBlock:
    past = read_past()
    if plan and part:
        scores = read_scores(plan, Block(part, block.index, block.start, block.size))
        past = np.where(are_alike(scores, past["score"]), past, _NO_PAST)
    labels, answered = renumbered[past["label"]], np.flatnonzero(past["answer"] >= 0)
    block = block.with_certified(labels.astype(np.min_scalar_type(-n_classes)))
    return CarriedBlock(
        block,
        int(np.count_nonzero(labels != UNLABELED)),
        np.bincount(block.labels(), minlength=n_classes).tolist(),
        dict(zip(past["answer"][answered].tolist(), (answered + block.start).tolist(), strict=True)),
    )


def are_alike(scores: Floats, earlier: Floats) -> Mask:
    return np.isclose(_signature(scores), _signature(earlier), _SCORE_TOLERANCE, _SCORE_TOLERANCE)


def _signature(scores: Floats) -> Floats:
    return scores if scores.ndim == 1 else scores.max(axis=1)
