"""What every reader offers: a file cut into pieces that workers read by themselves."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import pyarrow as pa

from dtmpm.core.arrays import Matrix
from dtmpm.data.readers.header import Header


class SparseRows(NamedTuple):
    """Column j of `X` is index j of the file, whether it counts from 0 or from 1."""

    X: Matrix
    labels: pa.Array


@dataclass(frozen=True)
class Batch:
    """Consecutive rows. `number` orders the batches of a file; `skipped` counts lines by reason."""

    number: int
    rows: pa.Table | SparseRows
    skipped: Counter[str] = field(default_factory=Counter)

    @property
    def n_rows(self) -> int:
        return len(self.rows.labels if isinstance(self.rows, SparseRows) else self.rows)

    @property
    def table(self) -> pa.Table:
        assert isinstance(self.rows, pa.Table)
        return self.rows


class Piece(Protocol):
    def __call__(self, verbatim: frozenset[int]) -> Iterator[Batch]:
        """Read some batches. The columns at the `verbatim` positions keep their spelling."""


@dataclass(frozen=True)
class TableFile:
    """A file whose top has been read. A sparse one has no header.

    `pieces(readers, in_order)` cuts it for that many readers. `in_order` is the answer to
    `CutInsideQuotes`: each cut is then found by reading from the start.
    """

    url: str
    description: str
    header: Header | None
    pieces: Callable[[int, bool], Sequence[Piece]]
    decimal: str | None = "."


class CutInsideQuotes(Exception):
    """A file was cut at a line break that turned out to be part of a quoted value."""
