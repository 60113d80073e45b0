"""Find in a new run the rows that a certificate accepted, and store their labels beside the model's.

A row is the same if it has the same id and, where the data has changed, the earlier model scores it as
before. So tomorrow's file, whose ids start from 1 again, inherits nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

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
from dtmpm.runs.run import Run, RunBlock

_PAST = np.dtype([("label", np.int16), ("answer", np.int32), ("score", np.float32), ("night", np.int32)])
_NO_PAST = np.array((UNLABELED, -1, np.nan, 0), _PAST)
_SCORE_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Legacy:
    """What a run hands on: the labels of its `acceptance`, less the rows `seen` by an auditor.

    `answered` rows are to be found again too. Both lists increase. Labels of `waiting` nights stay frozen.
    """

    model: Model
    acceptance: Acceptance
    seen: Ints
    answered: Ints
    waiting: Sequence[int]

    def past(self, block: RunBlock) -> np.ndarray:
        rows, past = np.arange(block.start, block.start + block.size), np.full(block.size, _NO_PAST)
        is_unseen, nights = ~np.isin(rows, self.seen), block.nights()
        is_accepted = self.acceptance.of(self.model, block) & is_unseen
        nights[is_accepted & ~(block.is_certified() & self.acceptance.earlier)] = 0  # By the run's own audit.
        is_kept = is_accepted | (np.isin(nights, self.waiting) & is_unseen)
        past["label"][is_kept] = np.where(block.given(), block.certified(), block.labels())[is_kept]
        past["night"] = nights
        places = np.arange(*np.searchsorted(self.answered, [block.start, block.start + block.size]))
        past["answer"][self.answered[places] - block.start] = places
        past["score"] = _signature(block.model_scores())
        return past


class CarriedBlock(NamedTuple):
    """`note` is what the manifest must say of a block now that it has the frozen labels.

    `answers` gives the new number of each of the legacy's answered rows, by its place among them.
    """

    note: dict[str, Any]
    n_certified: int
    answers: dict[int, int]


def carry(
    run: Run, dataset: Dataset, earlier: Run, legacy: Legacy, renumbered: Ints, recalled: Ints
) -> list[CarriedBlock]:
    """`renumbered` gives the new number of each earlier class, or UNLABELED.

    A row that the new model gives one of the `recalled` classes does not keep another label.
    """
    plan, parts = None, [None] * len(run.blocks)
    if dataset.identity != earlier.summary["input"]["identity"]:
        source = dataset.source(run_encoding(earlier), cut_as=dataset.encoding)
        plan, parts = plan_pass(earlier.model, source), [source.parts[block.index] for block in run.blocks]
    store = partial(
        _carry_block, plan, np.append(renumbered, UNLABELED), len(run.classes), recalled, legacy.waiting
    )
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
    recalled: Ints,
    waiting: Sequence[int],
    block: RunBlock,
    read_past: Callable[[], np.ndarray],
    part: Part | None,
) -> CarriedBlock:
    past = read_past()
    if plan and part:
        scores = read_scores(plan, Block(part, block.index, block.start, block.size))
        past = np.where(are_alike(scores, past["score"]), past, _NO_PAST)
    labels, answered = renumbered[past["label"]], np.flatnonzero(past["answer"] >= 0)
    labels[block.given() & np.isin(past["night"], waiting)] = UNLABELED
    if len(recalled):
        labels[np.isin(own := block.labels(), recalled) & (own != labels)] = UNLABELED
    nights = past["night"] * (labels != UNLABELED)
    block = block.with_frozen(labels, nights)
    return CarriedBlock(
        block.frozen_note(nights) | {"counts": np.bincount(block.labels(), minlength=n_classes).tolist()},
        int(np.count_nonzero((labels != UNLABELED) & ~np.isin(nights, waiting))),
        dict(zip(past["answer"][answered].tolist(), (answered + block.start).tolist(), strict=True)),
    )


def are_alike(scores: Floats, earlier: Floats) -> Mask:
    return np.isclose(_signature(scores), _signature(earlier), _SCORE_TOLERANCE, _SCORE_TOLERANCE)


def _signature(scores: Floats) -> Floats:
    return scores if scores.ndim == 1 else scores.max(axis=1)
