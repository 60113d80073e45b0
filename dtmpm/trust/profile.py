"""A small profile of each column that a model uses, against which new data can be held."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from dtmpm.core.arrays import Floats, Ints
from dtmpm.core.hashing import row_uniforms
from dtmpm.data.encoding import CATEGORY, TEXT, TIME, Column, Encoding, days_of, words_of
from dtmpm.data.readers.spelling import category_key
from dtmpm.engine.source import Source, peek
from dtmpm.engine.tasks import run_tasks

Cells = dict[str, np.ndarray]
"""Some rows by column: a category's spellings, or numbers with NaN for a gap. A text gives its length."""

N_QUANTILES = 50

_SAMPLE_ROWS = 5_000
_SAMPLE_CELLS = 2**20
_MOST_COLUMNS = 2_000
_MOST_BLOCKS = 6  # A row of a remote block costs a read of all of it, and a fit is to make no further pass.
_SEED = 2**71


class ColumnProfile(NamedTuple):
    """Of some sampled `rows`. `quantiles` and `extremes` leave out zeros, which would drown a sparse column.

    `counts` has the rows of each category that has an indicator, and last those of all others.
    """

    rows: int
    blank: int
    zeros: int = 0
    quantiles: Sequence[float] = ()
    extremes: Sequence[float] = ()
    counts: Sequence[int] = ()

    @classmethod
    def of(cls, column: Column, values: np.ndarray) -> "ColumnProfile":
        if column.kind == CATEGORY:
            spellings, counts = np.unique(values, return_counts=True)
            is_blank = np.array([not category_key(spelling) for spelling in spellings], bool)
            width = len(column.categories) + 1
            tally = np.bincount(
                (column.indicators(spellings.tolist()) % width)[~is_blank], counts[~is_blank], width
            )
            return cls(len(values), int(counts[is_blank].sum()), counts=tally.astype(int).tolist())
        others = np.sort(values[np.abs(values) > 0])
        blank, zeros = int(np.isnan(values).sum()), int((values == 0).sum())
        if len(others) == 0:
            return cls(len(values), blank, zeros)
        middles = ((np.arange(N_QUANTILES) + 0.5) * len(others) / N_QUANTILES).astype(int)
        return cls(len(values), blank, zeros, others[middles].tolist(), others[[0, -1]].tolist())


class Profile(NamedTuple):
    """`slack` is the share by which the sample may be off in a sorted file, since it skipped blocks."""

    columns: Mapping[str, ColumnProfile]
    slack: float = 0.0

    def to_json(self) -> dict[str, Any]:
        return {"slack": self.slack, "columns": {name: each._asdict() for name, each in self.columns.items()}}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Profile":
        return cls({name: ColumnProfile(**each) for name, each in saved["columns"].items()}, saved["slack"])


def take_profile(source: Source, encoding: Encoding, verify: bool = True) -> Profile:
    """Profile a sample from a few evenly spaced blocks."""
    if not (columns := profiled_columns(encoding)):
        return Profile({})
    calls = spread_blocks(source, _MOST_BLOCKS)
    rate = sample_rate(encoding, sum(size for *_, size in calls))
    cells = joined(list(run_tasks(partial(_sample_block, encoding, rate, verify), calls, title=None)))
    profiles = {c.name: ColumnProfile.of(c, cells[c.name]) for c in columns if c.name in cells}
    return Profile(profiles, 0.0 if len(calls) == np.count_nonzero(source.sizes) else 1 / len(calls))


def spread_blocks(source: Source, most: int) -> list[tuple[Any, int, int]]:
    """Return the part, first row and size of some evenly spaced blocks that have rows."""
    starts = accumulate(source.sizes, initial=0)
    blocks = [each for each in zip(source.parts, starts, source.sizes, strict=False) if each[2]]
    return [blocks[at] for at in spread(len(blocks), most)]


def spread(count: int, most: int) -> list[int]:
    """Return up to `most` evenly spaced positions, with the first and the last.

    >>> spread(2, 3), spread(9, 3)
    ([0, 1], [0, 4, 8])
    """
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def profiled_columns(encoding: Encoding) -> list[Column]:
    return [column for column in encoding.columns if column.width][:_MOST_COLUMNS]


def sample_rate(encoding: Encoding, n_rows: int) -> float:
    return min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(len(profiled_columns(encoding)), 1)) / max(n_rows, 1)


def sampled(start: int, size: int, rate: float) -> Ints:
    return np.flatnonzero(row_uniforms(np.arange(start, start + size), _SEED) < rate)


def _sample_block(encoding: Encoding, rate: float, verify: bool, part: Any, start: int, size: int) -> Cells:
    return cells_of(encoding, part, sampled(start, size, rate), verify)


def cells_of(encoding: Encoding, part: Any, rows: Ints, verify: bool = False) -> Cells:
    """A part that keeps no columns of its own has them as its features, if it has any.

    Ask to `verify` them unless a pass has just done so.
    """
    columns = profiled_columns(encoding)
    if not columns or len(rows) == 0:
        return {}
    if (stored := part.columns(rows, verify) if hasattr(part, "columns") else None) is None:
        X = (part.features(rows) if verify else peek(part, rows)) if encoding.is_plain else None
        names = [column.name for column in columns] if isinstance(X, np.ndarray) else []
        return {name: _rounded(np.asarray(X)[:, at]) for at, name in enumerate(names)}
    return {column.name: _cells(stored, column) for column in columns}


def _cells(stored: Any, column: Column) -> np.ndarray:
    if column.kind == CATEGORY:
        return words_of(stored, column).original().to_numpy(zero_copy_only=False)
    if column.kind == TIME:
        return _rounded(days_of(stored, column))
    if column.kind == TEXT:
        lengths = pc.utf8_length(pc.utf8_trim_whitespace(words_of(stored, column).original())).to_numpy()
        return np.where(lengths > 0, lengths, np.nan)
    values = stored.column(column.name).values
    return _rounded(values) if values.ndim == 1 else np.where(values.any(axis=1), 1.0, np.nan)


def _rounded(values: Floats) -> Floats:
    """One file's 0.1 may be stored in single precision and another's in double."""
    return values.astype(np.float32)


def joined(blocks: Sequence[Cells]) -> Cells:
    blocks = [cells for cells in blocks if cells]
    return {name: np.concatenate([cells[name] for cells in blocks]) for name in (blocks[0] if blocks else ())}
