"""What every reader offers: a file cut into pieces that workers read by themselves."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import pyarrow as pa

from dtmpm.core.arrays import Matrix
from dtmpm.data.readers.header import Header, listed
from dtmpm.data.readers.options import NO_FORM, Form, TableOptions
from dtmpm.data.readers.spelling import name_key, quoted
from dtmpm.errors import DtmpmWarning, InputError

HELD = "the data"  # In place of a URL, for all the rows that programs hold.


@dataclass(frozen=True)
class Request:
    """How to open a file. `expected` holds column names that help to find its header or its sheet.

    `known` is what was decided for earlier files of the same table. It settles what this one leaves open.
    """

    options: TableOptions
    expected: Collection[str] = ()
    known: Form = NO_FORM

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(map(name_key, self.expected))

    @property
    def decimal(self) -> str:
        """The mark of numbers that a format with types holds as text."""
        return self.options.decimal or self.known.decimal or "."

    def named_part(self, names: Sequence[str], url: str, parts: str) -> str | None:
        """Return the sheet, table or packed file that the user named, now or for an earlier file."""
        wanted = self.options.sheet or self.known.sheet or ""
        if wanted in names:
            return wanted
        found = next((name for name in names if name_key(name) == name_key(wanted)), None)
        if found is None and self.options.sheet is not None:
            raise InputError(f"{url} has no {quoted(wanted)}. Its {parts} are {listed(names)}.")
        return found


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
    `CutInsideQuotes`: each cut is then found by reading from the start. `form` is what was decided about
    it. `index_columns` only number the rows, and are no features.
    """

    url: str
    description: str
    header: Header | None
    pieces: Callable[[int, bool], Sequence[Piece]]
    decimal: str | None = "."
    form: Form = NO_FORM
    notes: tuple[DtmpmWarning, ...] = ()
    index_columns: tuple[str, ...] = ()


class EmptyFile(InputError):
    """A file has neither rows nor columns."""


class CutInsideQuotes(Exception):
    """A file was cut at a line break that turned out to be part of a quoted value."""
