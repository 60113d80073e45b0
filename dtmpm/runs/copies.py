"""Find the identical rows of a run. Equal scores say which may be, and their features say which are."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats, Ints
from dtmpm.data.embedding.demand import read_unembedded
from dtmpm.engine.source import Part
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError
from dtmpm.features.geometry import fingerprints
from dtmpm.learners.memory import ScoreSieve, first_score, look_up
from dtmpm.runs.rows import blocks_holding, reopen
from dtmpm.runs.run import Run, RunBlock

_BLOCKS_PER_TASK = 8


class Fingerprinter(NamedTuple):
    """A picklable recipe for the fingerprints of one block's rows."""

    part: Part
    is_embedded: bool

    def __call__(self, rows: Ints, scores: Floats) -> Floats:
        """`scores` are the whole block's. They stand for a text's vector, which may never have been made."""
        if not len(rows):
            return np.empty(0)
        if self.is_embedded:
            return fingerprints(read_unembedded(self.part, rows).X) + first_score(scores)[rows]
        return fingerprints(self.part.features(rows))


def fingerprinters(run: Run) -> dict[int, Fingerprinter]:
    """Return them by the index of the run's block."""
    source = reopen(run)[1]
    pairs = zip(run.blocks, source.parts, strict=True)
    return {block.index: Fingerprinter(part, source.is_embedded) for block, part in pairs}


class CopiedAnswers(NamedTuple):
    """The `labels` of the rows with these increasing `fingerprints`, and those rows' first `scores`."""

    fingerprints: Floats
    labels: Ints
    scores: Floats
    readers: dict[int, Fingerprinter]

    @classmethod
    def of(cls, run: Run, rows: Ints, labels: Ints) -> "CopiedAnswers | None":
        """Take the answers to some increasing rows. No features are read unless another row scores alike.

        Copies that were answered differently pass on the commonest answer, if there is one.
        """
        if not len(rows):
            return None
        scores = np.concatenate([first_score(block.scores())[at] for block, at in blocks_holding(run, rows)])
        if not (is_tied := _are_tied(run, rows, scores)).any():
            return None
        try:
            readers = fingerprinters(run)
        except InputError:  # A run can be exported without its input.
            return None
        calls = [(block, readers[block.index], at) for block, at in blocks_holding(run, rows[is_tied])]
        found = run_tasks(_fingerprints, calls, title="Finding copies", most_per_task=_BLOCKS_PER_TASK)
        prints, sets = np.unique(np.concatenate(list(found)), return_inverse=True)
        votes = np.zeros((len(prints), labels.max() + 1), np.int32)
        np.add.at(votes, (sets, labels[is_tied]), 1)
        is_clear = np.count_nonzero(votes == votes.max(axis=1, keepdims=True), axis=1) == 1
        return cls(prints[is_clear], votes.argmax(axis=1)[is_clear], np.unique(scores[is_tied]), readers)

    def within(self, block: RunBlock) -> "CopiedAnswers":
        return self._replace(readers={block.index: self.readers[block.index]})

    def among(self, block: RunBlock, rows: Ints, scores: Floats) -> tuple[Ints, Ints]:
        """Return those of some rows of a block that are copies, and their labels."""
        rows = rows[look_up(self.scores, first_score(scores)[rows])[0]]
        found, places = look_up(self.fingerprints, self.readers[block.index](rows, scores))
        return rows[found], self.labels[places]


def _are_tied(run: Run, rows: Ints, scores: Floats) -> np.ndarray:
    """Say which of these rows have the score of a row that is not among them."""
    distinct, sets = np.unique(scores, return_inverse=True)
    find, is_tied = partial(_ties, ScoreSieve.of(distinct), distinct, rows), np.zeros(len(distinct), bool)
    calls = [(block,) for block in run.blocks]
    for places in run_tasks(find, calls, title=None, most_per_task=_BLOCKS_PER_TASK):
        is_tied[places] = True
    return is_tied[sets]


def _ties(sieve: ScoreSieve, distinct: Floats, answered: Ints, block: RunBlock) -> Ints:
    scores = first_score(block.scores())
    rows = sieve.candidates(scores)
    return np.unique(look_up(distinct, scores[rows[~np.isin(rows + block.start, answered)]])[1])


def _fingerprints(block: RunBlock, read: Fingerprinter, rows: Ints) -> Floats:
    return read(rows, block.scores())
