"""Score the blocks of a pass, and embed no text that the model can do without."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.data.embedding.demand import read_unembedded
from dtmpm.data.embedding.job import embed_rows, every_row
from dtmpm.engine.source import Block, Source
from dtmpm.learners.model import Embeds, Model, ScoringPlan

_ROWS_AT_ONCE = 8_192  # Rows with vectors take several kilobytes each.


def plan_pass(model: Model, source: Source) -> ScoringPlan:
    return model.plan(is_sparse=source.is_sparse, is_embedded=source.is_embedded)


class _ReadPart:
    """A part whose features have been read."""

    def __init__(self, part: Any) -> None:
        self._part, self._X = part, part.features(None)

    def features(self, rows: Ints | None = None) -> Matrix:
        return self._X if rows is None else self._X[rows]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._part, name)


def read_once(block: Block) -> Block:
    return replace(block, part=_ReadPart(block.part))


def read_scores(plan: ScoringPlan, block: Block) -> Floats:
    """Return `plan.scores(block.features())`, without reading the vectors that make no difference to it."""
    if plan.embeds is Embeds.NOTHING or not block.size:
        return plan.scores(block.features())
    if plan.embeds is Embeds.EVERY_ROW:
        return _with_vectors(plan, block, every_row(block))
    scores, doubtful = plan.first_scores(read_unembedded(block.part).X)
    if len(doubtful):
        scores[doubtful] = _with_vectors(plan, block, doubtful)
    return scores


def embed_needed(source: Source, plan: ScoringPlan, earlier: Ints | None = None) -> int:
    """Do ahead of a pass, with all workers and a progress bar, the embedding that `read_scores` would do.

    Return how many rows have vectors then, counting the row numbers that were embedded `earlier`.
    """
    choose = partial(_needed, plan, earlier) if plan.embeds is Embeds.DOUBTFUL_ROWS else every_row
    return embed_rows(source, choose).rows


def _needed(plan: ScoringPlan, earlier: Ints | None, block: Block) -> Ints:
    _, doubtful = plan.first_scores(read_unembedded(block.part).X)
    if earlier is None:
        return doubtful
    return np.union1d(doubtful, np.flatnonzero(np.isin(block.row_numbers, earlier)))


def _with_vectors(plan: ScoringPlan, block: Block, rows: Ints) -> Floats:
    batches = (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))
    return np.concatenate([plan.scores(block.features(batch)) for batch in batches])
