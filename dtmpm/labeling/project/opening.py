"""The first rows of a project: some to label while the pool is drawn, and none nearly empty to begin with."""

from collections.abc import Iterator, Mapping

import numpy as np

from dtmpm.core.arrays import Ints
from dtmpm.core.hashing import row_uniforms
from dtmpm.core.origins import ORIGINS, RANDOM
from dtmpm.engine.source import row_spans
from dtmpm.labeling.project.folder import Workspace

FEW_BLOCKS = 4  # With more, a pass takes long, and reading a batch's values would be much of one.

_COUNTS = (4, 40)
_HASHED_ROWS = 2**16
_THIN = 0.5  # Of the median row's characters.


def opening_rows(space: Workspace) -> Iterator[dict[int, str]]:
    """Yield ever more rows for a large project that has none to hand out yet, reading only their blocks.

    They come first in the seed's random order of all the rows, so they are the pool's first random rows.
    """
    if space.db.fact("queue") or len((source := space.dataset.source()).sizes) <= FEW_BLOCKS:
        return
    drawn = first_at_random(source.n_rows, max(_COUNTS), space.seed).tolist()
    for count in _COUNTS:
        distinct: dict[tuple[str | None, ...], int] = {}
        for row, cells in zip(drawn[:count], space.rows.cells(drawn[:count]), strict=True):
            distinct.setdefault(tuple(cells), row)
        yield dict.fromkeys(distinct.values(), ORIGINS[RANDOM])


def first_at_random(n_rows: int, count: int, seed: int) -> Ints:
    rows, limit = np.empty(0, np.int64), 1.0
    for start, stop in row_spans(n_rows, _HASHED_ROWS):
        rows = np.append(rows, start + np.flatnonzero(row_uniforms(np.arange(start, stop), seed) <= limit))
        rows = rows[np.argsort(row_uniforms(rows, seed), kind="stable")[:count]]
        if len(rows) == count:
            limit = row_uniforms(rows, seed)[-1]
    return rows


def thin_last(space: Workspace, origins: Mapping[int, str]) -> list[tuple[int, str]]:
    """Without a model, a nearly empty row is close to all others, and so passes for the most typical.

    Once labelling has begun, random rows keep their order, lest the labelled ones be a biased sample.
    """
    if not origins or sum(map(bool, space.log.counts().values())) > 1:
        return list(origins.items())
    sizes = np.array([sum(map(len, filter(None, cells))) for cells in space.rows.cells(list(origins))])
    thin = {row for row, is_thin in zip(origins, sizes < _THIN * np.median(sizes), strict=True) if is_thin}
    if space.log.n_asked():
        thin = {row for row in thin if origins[row] != ORIGINS[RANDOM]}
    return sorted(origins.items(), key=lambda pair: pair[0] in thin)
