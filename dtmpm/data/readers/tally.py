"""What has been seen of a column, as a bounded value that adds up across batches."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

KEPT_SPELLINGS = 4000


class Cell(NamedTuple):
    """A value to name in a message. Cells sort in the order they were read."""

    batch: tuple[int, int]
    row: int
    value: str


@dataclass
class Tally:
    """`examples` holds the first cell with each fault; `readings`, how the batches took the column."""

    rows: int = 0
    missing: int = 0
    numbers: int = 0
    dates: int = 0
    vectors: int = 0
    readings: set[str] = field(default_factory=set)
    date_orders: set[str] = field(default_factory=set)
    examples: dict[str, Cell] = field(default_factory=dict)
    # Of a column read as numbers or dates:
    mean: float = 0.0
    scatter: float = 0.0
    fits_float32: bool = True
    counts_rows: bool = True
    digits: int = 0
    is_long: bool = False
    currencies: set[str] = field(default_factory=set)
    # Of a column read as dates: the hours of the day, and the years that were written with two digits.
    hours: set[int] = field(default_factory=set)
    short_years: set[int] = field(default_factory=set)
    # Of a column read as words. `distinct` is summed over batches, so it overstates.
    spellings: Counter[str] = field(default_factory=Counter)
    distinct: int = 0
    words: int = 0
    # Of a column read as vectors: how many have each length.
    lengths: Counter[int] = field(default_factory=Counter)

    @property
    def present(self) -> int:
        return self.rows - self.missing

    def add(self, other: "Tally") -> None:
        if other.present:
            gap, share = other.mean - self.mean, other.present / (self.present + other.present)
            self.scatter += other.scatter + gap * gap * self.present * share
            self.mean += gap * share
        for name in ("rows", "missing", "numbers", "dates", "vectors", "distinct", "words"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.readings |= other.readings
        self.date_orders |= other.date_orders
        self.hours |= other.hours
        self.short_years |= other.short_years
        self.digits = min(self.digits or other.digits, other.digits or self.digits)
        self.is_long |= other.is_long
        self.currencies |= other.currencies
        self.fits_float32 &= other.fits_float32
        self.counts_rows &= other.counts_rows
        for fault, cell in other.examples.items():
            self.examples[fault] = min(cell, self.examples.get(fault, cell))
        self.lengths.update(other.lengths)
        self.spellings.update(other.spellings)
        if len(self.spellings) > 2 * KEPT_SPELLINGS:
            self.spellings = Counter(dict(self.spellings.most_common(KEPT_SPELLINGS)))


def add_tallies(total: dict[str, Tally], more: dict[str, Tally]) -> None:
    for name, tally in more.items():
        total.setdefault(name, Tally()).add(tally)
