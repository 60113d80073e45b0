"""What the jobs need from stored rows, whether dtmpm or someone else wrote them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from dtmpm.core.arrays import Ints, Matrix
from dtmpm.core.moments import Moments
from dtmpm.data.embedding.demand import Unembedded, read_unembedded
from dtmpm.data.encoding import Encoding
from dtmpm.data.ids import IdRanges, known_ranges
from dtmpm.engine.source import Part, Source, peek, stored_moments


class NamedPart(Part, Protocol):
    """A block whose rows have ids. A task reaches it as `block.part`."""

    def ids(self) -> pa.Array:
        """Read each row's id: int64 in every block of a dataset, or text in every block."""


@dataclass(frozen=True)
class Relabelled:
    """A `NamedPart` with other labels."""

    part: NamedPart
    labels: Callable[[], Ints]

    def features(self, rows: Ints | None = None) -> Matrix:
        return self.part.features(rows)

    def peek(self, rows: Ints) -> Matrix:
        return peek(self.part, rows)

    def unembedded(self, rows: Ints | None = None) -> Unembedded:
        return read_unembedded(self.part, rows)

    def ids(self) -> pa.Array:
        return self.part.ids()

    @property
    def id_ranges(self) -> IdRanges | None:
        return known_ranges(self.part)

    def moments(self) -> Moments | None:
        return stored_moments(self.part)


class Dataset(Protocol):
    @property
    def identity(self) -> str:
        """A digest that changes whenever the rows, their labels or their encoding do."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels as the user spelt them, by class number. Empty if no row has a label."""

    @property
    def encoding(self) -> Encoding: ...

    def source(self, encoding: Encoding | None = None, cut_as: Encoding | None = None) -> Source:
        """Return the rows as `NamedPart` blocks, in their own encoding or, by column name, in another.

        With `cut_as`, a store's blocks are cut as that encoding cuts them.
        """

    def originals(self, row_numbers: Ints) -> pa.Table:
        """Return the values of a few rows as they were read, in the order asked, without id or label."""

    def verify(self) -> int:
        """Read every chunk and return their number, or raise DamagedDataError naming a bad one."""
