"""Given labels that are probably wrong: those that a model which has not seen them disbelieves."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats, Ints
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError
from dtmpm.learners.base import NO_HOOKS, HeldOut
from dtmpm.learners.memory import Memory
from dtmpm.learners.methods import DEFAULT_METHOD, METHODS, make_settings
from dtmpm.learners.model import Model
from dtmpm.runs.notes import read_held_out
from dtmpm.runs.rows import reopen
from dtmpm.runs.run import Run, RunBlock, scores_only

_DOUBTFUL_BELOW = 0.5
_SHARE_OF_CHANCE = 0.4
_LEAST_OF_CLASS = 3
_MOST_DOUBTS = 100_000


class Doubt(NamedTuple):
    """A row labelled `given`, which has only this `probability`. `likely` is the likeliest other class."""

    row_number: int
    given: int
    likely: int
    probability: float


def rank_doubts(row_numbers: Ints, y: Ints, probabilities: Floats, count: int | None = None) -> list[Doubt]:
    """Return the labels that are more likely wrong than right, the least likely first."""
    is_given = np.arange(probabilities.shape[1]) == y[:, None]
    own, likely = probabilities[is_given], np.where(is_given, -1, probabilities).argmax(axis=1)
    order = np.lexsort((row_numbers, own))
    order = order[own[order] < _DOUBTFUL_BELOW][:count]
    return list(map(Doubt, *(values[order].tolist() for values in (row_numbers, y, likely, own))))


def strong_doubts(held_out: HeldOut) -> list[Doubt]:
    """Return those that are worth raising unasked: far less likely than a blind guess among the classes.

    Most other doubts are of right labels near a boundary, or of a class that has too few labels to be known.
    """
    counts, limit = np.bincount(held_out.y), _SHARE_OF_CHANCE / held_out.probabilities.shape[1]
    return [
        doubt
        for doubt in rank_doubts(*held_out)
        if doubt.probability < limit and counts[doubt.given] >= _LEAST_OF_CLASS
    ]


def doubt_marks(doubts: Sequence[Doubt], classes: Sequence[str]) -> dict[str, list[str]]:
    """Return what a sheet says of each doubt."""
    return {
        "given": [classes[doubt.given] for doubt in doubts],
        "likely": [classes[doubt.likely] for doubt in doubts],
        "probability": [f"{doubt.probability:.4f}" for doubt in doubts],
    }


def doubtful_labels(run: Run, count: int | None = None) -> list[Doubt]:
    """A run that kept no held-out predictions has them made now, by the automatic method."""
    if not run.summary["labeled"]:
        raise InputError(f"{run.url} is a prediction, and has no given labels to doubt.")
    held_out = read_held_out(run) or _hold_out(run)
    doubts = rank_doubts(*held_out, count)
    if len(held_out.y) < run.summary["labeled"]:
        # Of very many labels only some were held out. The model leans little on any one of the others.
        rank = partial(
            _doubts_in_block, scores_only(run.model), run.model.memory, held_out.row_numbers, count
        )
        for found in run_tasks(rank, [(block,) for block in run.blocks], title="Checking the labels"):
            doubts = sorted([*doubts, *found], key=lambda doubt: doubt.probability)[: count or _MOST_DOUBTS]
    return doubts


def _hold_out(run: Run) -> HeldOut:
    settings = make_settings(DEFAULT_METHOD, {"random_state": run.summary["seed"]})
    held_out = METHODS[DEFAULT_METHOD].learner(reopen(run)[1], settings, NO_HOOKS).held_out
    assert held_out is not None
    return held_out


def _doubts_in_block(
    model: Model, memory: Memory | None, skipped: Ints, count: int | None, block: RunBlock
) -> list[Doubt]:
    rows = np.flatnonzero(block.given())
    rows = rows[~np.isin(rows + block.start, skipped)]
    if len(rows) == 0:
        return []
    scores = block.scores()[rows]
    if memory:  # A label that is remembered would vouch for itself.
        memory.forget(scores)
    return rank_doubts(rows + block.start, block.labels()[rows], model.probabilities(scores), count)
