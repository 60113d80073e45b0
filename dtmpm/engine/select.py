"""Exact selection over all blocks, without gathering every score in one place."""

import itertools
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Matrix, stack_rows
from dtmpm.core.hashing import row_uniforms
from dtmpm.core.ranking import AFTER_ALL, BEFORE_ALL, Cut, Window, best, cut_after, window_around
from dtmpm.engine.source import Block, Source


class Scored(NamedTuple):
    """Some rows of a block, in row order. Rows with equal `fingerprints` count as copies."""

    scores: Floats
    row_numbers: Ints
    X: Matrix | None = None
    fingerprints: Ints | None = None

    def first(self, count: int) -> "Scored":
        return self.at(best(self.scores, self.row_numbers, count, self.fingerprints))

    def at(self, positions: Ints) -> "Scored":
        return Scored._make(None if values is None else values[positions] for values in self)

    def joined(self, other: "Scored") -> "Scored":
        return Scored._make(
            None if a is None else stack_rows([a, b]) for a, b in zip(self, other, strict=True)
        )


Scorer = Callable[[Block], Scored]


def top_k(source: Source, scorer: Scorer, count: int, title: str | None = "Selecting") -> Scored:
    """Return the `count` highest-scoring distinct rows, best first, in one pass."""
    firsts = source.scan(partial(_first_of_block, scorer, count), title)
    return reduce(lambda left, right: left.joined(right).first(count), firsts)


def _first_of_block(scorer: Scorer, count: int, block: Block) -> Scored:
    return scorer(block).first(count)


class Summable(Protocol):
    """A source, or rows that a pass has left on the workers."""

    @property
    def n_rows(self) -> int: ...

    def sum(self, step: Callable[[Any], Any], title: str | None) -> Any: ...


def cut_at_rank(source: Summable, scorer: Callable[[Any], Scored], count: int, *, budget: int = 2**20) -> Cut:
    """Return the cut that admits exactly `count` of the scored rows: any quantile, exactly.

    Each pass samples about `budget` rows inside a window that holds the cut, and the sample gives
    a window some sqrt(budget) / 4 times narrower. Two passes serve 250 million rows.
    """
    if count <= 0:
        return BEFORE_ALL
    known, known_size = Window(), float(source.n_rows)
    trial, trial_size = known, known_size
    for seed in itertools.count():
        rate = budget / max(trial_size, budget)
        before, size, *drawn = source.sum(partial(_tally, scorer, trial, rate, seed), "Selecting")
        rank = count - before
        scores, row_numbers = map(np.concatenate, drawn)
        if rank > size and trial.lower == AFTER_ALL:
            break
        if not 0 < rank <= size:  # The sample misled us, which happens once in 15,000 tries.
            trial, trial_size = known, known_size
            continue
        if len(scores) == size:
            return cut_after(scores, row_numbers, rank)
        known, known_size = trial, size
        reach = math.ceil(2 * math.sqrt(len(scores))) + 1
        upper, lower = window_around(scores, row_numbers, round(rank * len(scores) / size), reach)
        trial = Window(
            known.upper if upper == BEFORE_ALL else upper, known.lower if lower == AFTER_ALL else lower
        )
        trial_size = 2 * reach / rate
    return AFTER_ALL


class _Tally(NamedTuple):
    before: int
    inside: int
    scores: list[Floats]
    row_numbers: list[Ints]


def _tally(scorer: Callable[[Any], Scored], window: Window, rate: float, seed: int, block: Any) -> _Tally:
    scores, row_numbers, *_ = scorer(block)
    inside = np.flatnonzero(window.holds(scores, row_numbers))
    drawn = inside[row_uniforms(row_numbers[inside], seed) < rate]
    before = int(window.upper.admits(scores, row_numbers).sum())
    return _Tally(before, len(inside), [scores[drawn]], [row_numbers[drawn]])
