"""A night's two passes over the open rows: to look at them, and to sort them into sure, doubtful and held."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats, Ints
from dtmpm.core.hashing import row_uniforms
from dtmpm.engine.source import Block, Part, within
from dtmpm.engine.tasks import run_tasks
from dtmpm.labeling.novel import Atlas, Questions, Sighting, sample_rate
from dtmpm.learners.model import Model
from dtmpm.runs.extension import Marks
from dtmpm.runs.run import RunBlock
from dtmpm.trust.ranking import N_BANDS, Ranked
from dtmpm.trust.standing import MOST_NIGHTLY_ROWS

LiveBlocks = Sequence[tuple[RunBlock, Part]]


class Overview(NamedTuple):
    """What some open rows look like, with their number and the sum of their doubts in each band."""

    sighting: Sighting
    counts: Ints
    doubts: Floats

    def merged(self, other: "Overview") -> "Overview":
        sighting = self.sighting.merged(other.sighting)
        return Overview(sighting, self.counts + other.counts, self.doubts + other.doubts)


class SortingRule(NamedTuple):
    """Rows near `questions` are held. Of the others in the first `n_bands`, a `share` is taken, by `lot`."""

    questions: Questions
    n_bands: int
    share: float
    lot: int


class SortedRows(NamedTuple):
    """The `marks` of the sure rows by block, and the first of those and of the `doubtful` ones by lot."""

    marks: dict[int, Marks]
    n_sure: int
    n_doubtful: int
    sure: Ranked
    doubtful: Ranked
    novel: Ranked

    def merged(self, other: "SortedRows", lot: int) -> "SortedRows":
        return SortedRows(
            self.marks | other.marks,
            self.n_sure + other.n_sure,
            self.n_doubtful + other.n_doubtful,
            _first_by_lot(self.sure.joined(other.sure), lot),
            _first_by_lot(self.doubtful.joined(other.doubtful), lot),
            self.novel.joined(other.novel),
        )


@dataclass(frozen=True, eq=False)
class Sorter:
    """A row is open unless it is frozen, or among the increasing `closed` ones."""

    model: Model
    closed: Ints
    atlas: Atlas

    def overview(self, live: LiveBlocks) -> Overview:
        look = partial(self._look, sample_rate(sum(block.size for block, _ in live)))
        return reduce(Overview.merged, run_tasks(look, live, title="Looking for new kinds of rows"))

    def sort(self, live: LiveBlocks, rule: SortingRule) -> SortedRows:
        blocks = run_tasks(partial(self._sort, rule), live, title="Choosing the rows to accept")
        return reduce(partial(SortedRows.merged, lot=rule.lot), blocks)

    def _open_rows(self, block: RunBlock) -> Ranked:
        is_open = ~(block.given() | block.is_frozen() | block.is_unpredicted())
        is_open[self.closed[within(self.closed, block.start, block.size)] - block.start] = False
        rows = np.flatnonzero(is_open)
        chances = self.model.probabilities(block.scores()[rows])
        return Ranked.of(rows + block.start, block.labels()[rows], chances)

    def _look(self, rate: float, block: RunBlock, part: Part) -> Overview:
        rows = self._open_rows(block)
        sighting = self.atlas.sighting(_input_of(block, part), rows.row_numbers - block.start, rate)
        counts = np.bincount(rows.bands, minlength=N_BANDS)
        return Overview(sighting, counts, np.bincount(rows.bands, rows.doubts, N_BANDS))

    def _sort(self, rule: SortingRule, block: RunBlock, part: Part) -> SortedRows:
        rows = self._open_rows(block)
        is_asked, places = np.isin(rows.row_numbers, rule.questions.rows), rows.row_numbers - block.start
        is_held = self.atlas.is_held(rule.questions, _input_of(block, part), places) | is_asked
        is_sure, is_doubtful = (
            ~is_held & (rows.bands < rule.n_bands),
            ~is_held & (rows.bands >= rule.n_bands),
        )
        is_taken = is_sure & (row_uniforms(rows.row_numbers, rule.lot + 1) < rule.share)
        bits = np.zeros(block.size, bool)
        bits[places[is_taken]] = True
        return SortedRows(
            {block.index: Marks(np.packbits(bits), int(is_held.sum()), bool((is_sure & ~is_taken).any()))},
            int(is_taken.sum()),
            int(is_doubtful.sum()),
            _first_by_lot(rows.at(np.flatnonzero(is_taken)), rule.lot),
            _first_by_lot(rows.at(np.flatnonzero(is_doubtful)), rule.lot),
            rows.at(np.flatnonzero(is_asked)),
        )


def _input_of(block: RunBlock, part: Part) -> Block:
    return Block(part, block.index, block.start, block.size)


def _first_by_lot(rows: Ranked, lot: int) -> Ranked:
    return rows.at(np.argsort(row_uniforms(rows.row_numbers, lot))[:MOST_NIGHTLY_ROWS])
