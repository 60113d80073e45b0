"""A small profile of each column that a model uses, against which new data can be held."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.core.hashing import row_uniforms
from dtmpm.core.spans import WORDS_SPAN
from dtmpm.data.encoding import CATEGORY, TEXT, TIME, Column, Encoding, days_of, words_of
from dtmpm.data.readers.columns import Words
from dtmpm.data.readers.spelling import category_key
from dtmpm.engine.source import Source, peek
from dtmpm.engine.tasks import run_tasks

Cells = dict[str, np.ndarray]
"""Some rows by column: a category's spellings, or numbers with NaN for a gap. A text gives its length.

Once `coded`, a category is a number too.
"""

N_QUANTILES = 50

_SAMPLE_ROWS = 5_000
_SAMPLE_CELLS = 2**19
_MOST_WORDS = 5_000
_FOREIGN = 0.4  # Of the usual share of familiar words.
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
        """The values are `coded`."""
        if column.kind == CATEGORY:
            tally = np.bincount(values[~np.isnan(values)].astype(int), minlength=len(column.categories) + 1)
            return cls(len(values), len(values) - int(tally.sum()), counts=tally.tolist())
        others = np.sort(values[np.abs(values) > 0])
        blank, zeros = int(np.isnan(values).sum()), int((values == 0).sum())
        if len(others) == 0:
            return cls(len(values), blank, zeros)
        middles = ((np.arange(N_QUANTILES) + 0.5) * len(others) / N_QUANTILES).astype(int)
        return cls(len(values), blank, zeros, others[middles].tolist(), others[[0, -1]].tolist())


class Vocabulary(NamedTuple):
    """A column's common hashed `words`. Of `texts` texts, `foreign` had under the `least` share of them."""

    words: Ints
    least: float
    texts: int
    foreign: int

    @classmethod
    def of(cls, counts: Matrix) -> "Vocabulary":
        words, texts = np.unique(counts.indices, return_counts=True)
        order = np.argsort(-texts, kind="stable")[:_MOST_WORDS]
        words, texts = words[order], texts[order]
        # A word is familiar if two other texts have it, and a sampled text is one of those counted.
        shares = _familiar_shares(counts, words[texts > 2])
        least = _FOREIGN * float(np.median(shares)) if len(shares) else 0.0
        return cls(words[texts > 1], least, len(shares), int((shares < least).sum()))

    def count_foreign(self, counts: Matrix) -> tuple[int, int]:
        """Return how many texts are foreign, and how many have words."""
        shares = _familiar_shares(counts, self.words)
        return int((shares < self.least).sum()), len(shares)


def _familiar_shares(counts: Matrix, familiar: Ints) -> Floats:
    lengths = np.diff(counts.indptr)
    known = np.bincount(
        np.repeat(np.arange(len(lengths)), lengths), np.isin(counts.indices, familiar), len(lengths)
    )
    return known[lengths > 0] / lengths[lengths > 0]


def words_by_column(encoding: Encoding, X: Matrix) -> dict[str, Matrix]:
    spans = [span for span in encoding.spans if span.kind == WORDS_SPAN]
    return {span.name: span.of(X) for span in spans if encoding.named(span.name).kind == TEXT}


class Profile(NamedTuple):
    """`slack` is the share by which the sample may be off in a sorted file, since it skipped blocks.

    `rows` is the sample itself, coded and in the order of the input. `reliance` is the rise in error without
    a column's words, vector and cycles. The runs of earlier releases have only `columns` and `slack`.
    """

    columns: Mapping[str, ColumnProfile]
    slack: float
    rows: Cells
    vocabularies: Mapping[str, Vocabulary]
    reliance: Mapping[str, float]

    def to_stored(self) -> dict[str, Any]:
        return {
            "slack": self.slack,
            "columns": {name: each._asdict() for name, each in self.columns.items()},
            "rows": np.array([self.rows[name] for name in self.columns]) if self.rows else None,
            "vocabularies": {name: each._asdict() for name, each in self.vocabularies.items()},
            "reliance": self.reliance,
        }

    @classmethod
    def from_stored(cls, saved: Mapping[str, Any]) -> "Profile":
        return cls(
            {name: ColumnProfile(**each) for name, each in saved["columns"].items()},
            saved["slack"],
            {} if saved.get("rows") is None else dict(zip(saved["columns"], saved["rows"], strict=True)),
            {name: Vocabulary(**each) for name, each in saved.get("vocabularies", {}).items()},
            saved.get("reliance", {}),
        )


def take_profile(
    source: Source, encoding: Encoding, X: Matrix, reliance: Mapping[str, float], verify: bool = True
) -> Profile:
    """Profile a sample from a few evenly spaced blocks, and the words in the features `X` of some rows."""
    if not (columns := profiled_columns(encoding)):
        return Profile({}, 0.0, {}, {}, {})
    calls = spread_blocks(source, _MOST_BLOCKS)
    rate = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(columns)) / sum(size for *_, size in calls)
    cells = joined(list(run_tasks(partial(_sample_block, encoding, rate, verify), calls, title=None)))
    rows = coded(encoding, cells)
    return Profile(
        {c.name: ColumnProfile.of(c, rows[c.name]) for c in columns if c.name in rows},
        0.0 if len(calls) == np.count_nonzero(source.sizes) else 1 / len(calls),
        rows,
        {name: Vocabulary.of(counts) for name, counts in words_by_column(encoding, X).items()},
        reliance,
    )


def coded(encoding: Encoding, cells: Cells) -> Cells:
    """A category becomes the number of its indicator, the next number if it has none, or NaN for a gap."""
    found = dict(cells)
    for column in encoding.used:
        if column.kind == CATEGORY and column.name in cells:
            codes, distinct = Words.of(pa.array(cells[column.name], pa.string()))
            spellings = distinct.to_pylist()
            numbers = (column.indicators(spellings) % (len(column.categories) + 1)).astype(np.float32)
            numbers[[not category_key(spelling) for spelling in spellings]] = np.nan
            found[column.name] = numbers[codes]
    return found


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
