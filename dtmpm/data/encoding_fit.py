"""Decide what each column is from its tally over all rows, so that their order cannot matter."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dtmpm.data.embedding.model import EmbeddingModel
from dtmpm.data.encoding import (
    CATEGORY,
    CYCLES,
    DATE,
    EMPTY,
    GROUP,
    NUMBER,
    TEXT,
    TIME,
    UNIQUE,
    VECTOR,
    Column,
    Encoding,
)
from dtmpm.data.readers.columns import DATES, NUMBERS, WORDS, Reading
from dtmpm.data.readers.dates import (
    has_other_centuries,
    likeliest_last_year,
    parse_times,
    shown_order,
    was_misread,
)
from dtmpm.data.readers.header import Header
from dtmpm.data.readers.spelling import quoted
from dtmpm.data.readers.tally import Cell, Tally
from dtmpm.data.readers.vectors import NOT_FINITE, VECTORS, first_of_another_length, usual_length
from dtmpm.errors import InputError, Remedy

TEXT_BUCKETS = 2**18

_INDICATORS = 256  # Any category may have so many.
_SHARED_INDICATORS = 1024  # Those with more values share these, or else are hashed.
_WORDS_OF_PROSE = 200  # The distinct values of a list of categories seldom hold as many in all.
_LEAST_VARIED = 10
_MOSTLY = 0.8
_OFFSET_IN_DEVIATIONS = 256  # Beyond this, float32 keeps under five digits of a column's spread.
_KINDS = {
    NUMBER: NUMBERS,
    DATE: DATES,
    CATEGORY: WORDS,
    TEXT: WORDS,
    TIME: WORDS,
    UNIQUE: WORDS,
    GROUP: WORDS,
    EMPTY: WORDS,
    VECTOR: VECTORS,
}

Locate = Callable[[Cell], str]


def readings_of(
    encoding: Encoding, date_order: str | None = None, missing: tuple[str, ...] = ()
) -> dict[str, Reading]:
    """Return how to read new rows for an encoding."""
    return {
        column.name: Reading(
            _KINDS[column.kind],
            date_order or column.date_order or encoding.form.date_order,
            encoding.missing + missing,
            column.dimensions,
            column.last_year,
        )
        for column in encoding.columns
    }


def settle(name: str, tally: Tally, reading: Reading, locate: Locate) -> Reading:
    """Return the one reading that suits every row, or name the cell that prevents it."""
    kind = reading.kind or _likeliest_kind(tally)
    if kind == NUMBERS and (cell := tally.examples.get("infinite")):
        raise InputError(
            f"{locate(cell)}: column {quoted(name)} holds {cell.value}, which is infinite or beyond 3e38. "
            "Replace it with a finite number, or",
            Remedy("missing", cell.value, "if it marks a gap"),
        )
    if kind == VECTORS:
        reading = replace(reading, dimensions=reading.dimensions or usual_length(tally))
        _require_sound_vectors(name, tally, reading, locate)
    if kind == DATES:
        reading = _settle_dates(name, tally, reading)
    if kind in (NUMBERS, DATES) and (kind in tally.examples or tally.present > getattr(tally, kind)):
        raise _stray_error(name, tally, kind, reading.kind is None, locate)
    return replace(reading, kind=kind)


def _settle_dates(name: str, tally: Tally, reading: Reading) -> Reading:
    if reading.date_order is None:
        reading = replace(reading, date_order=shown_order(name, tally.date_orders))
        if was_misread(tally.date_orders, reading.date_order):  # The next reading shows the years.
            return reading
    if reading.last_year is None and tally.short_years:
        return replace(reading, last_year=likeliest_last_year(tally.short_years))
    return reading


def _require_sound_vectors(name: str, tally: Tally, reading: Reading, locate: Locate) -> None:
    if cell := tally.examples.get(VECTORS):
        found = quoted(cell.value) + ", which was cut short when it was saved" * ("..." in cell.value)
    elif cell := first_of_another_length(tally, reading.dimensions):
        found = f"one of {cell.value}"
    elif cell := tally.examples.get(NOT_FINITE):
        found = f"one that holds {cell.value}"
    else:
        return
    size = f" of {reading.dimensions} finite numbers" if reading.dimensions else ""
    problem = f"{locate(cell)}: column {quoted(name)} holds vectors{size}, but here it has {found}."
    if reading.kind is not None:
        raise InputError(f"{problem} Correct it, or leave the cell empty.")
    raise InputError(f"{problem} Correct it, leave the cell empty, or", Remedy("drop", name))


def settle_all(
    tallies: Mapping[str, Tally], used: Mapping[str, Reading], locate: Locate
) -> tuple[dict[str, Reading], bool]:
    """Also say whether some rows were read in another way, and so must be read again."""
    seen = {name: tallies.get(name) or Tally() for name in used}
    settled = {name: settle(name, seen[name], used[name], locate) for name in used}
    return settled, any(_must_reread(seen[name], used[name], settled[name]) for name in used)


def _must_reread(tally: Tally, used: Reading, settled: Reading) -> bool:
    guessed_wrong = (
        used.date_order is None
        and settled.kind == DATES
        and was_misread(tally.date_orders, settled.date_order)
    )
    is_shifted = used.last_year is None and has_other_centuries(tally.short_years, settled.last_year)
    return guessed_wrong or is_shifted or bool(tally.readings - {settled.kind})


def _likeliest_kind(tally: Tally) -> str | None:
    if not tally.present:
        return NUMBERS if "infinite" in tally.examples else None
    if tally.dates >= _MOSTLY * tally.present:
        return DATES
    if tally.vectors >= _MOSTLY * tally.present > tally.numbers:
        return VECTORS
    # Many different numbers and one or two words are a measurement with its own spelling of a gap.
    n_words = sum(not any(map(str.isdigit, spelling)) for spelling in tally.spellings)
    few_words = (
        n_words <= 2 and len(tally.spellings) > 30 and tally.numbers + _word_rows(tally) == tally.present
    )
    return NUMBERS if tally.numbers >= _MOSTLY * tally.present or (few_words and tally.numbers) else WORDS


def _word_rows(tally: Tally) -> int:
    return sum(count for spelling, count in tally.spellings.items() if not any(map(str.isdigit, spelling)))


def _stray_error(name: str, tally: Tally, kind: str, learning: bool, locate: Locate) -> InputError:
    cell = tally.examples.get(kind)
    if cell is None:
        return InputError(
            f"Column {quoted(name)} holds numbers in some rows and dates in others. Use one kind."
        )
    remedies = [Remedy("missing", cell.value, "if it marks a gap")]
    if any(map(str.isdigit, cell.value)) and kind == DATES:
        remedies.append(Remedy("date_order", when="if the order of day and month is misjudged"))
    elif any(map(str.isdigit, cell.value)) and ("," in cell.value or "." in cell.value):
        remedies.append(Remedy("decimal", when="if the decimal mark is misjudged"))
    if learning:
        remedies.append(Remedy("categorical", name, "if the column holds codes"))
    problem = f"{locate(cell)}: column {quoted(name)} holds {kind}, but here it has {quoted(cell.value)}."
    return InputError(f"{problem} Correct it, or", *remedies)


def fit_encoding(
    header: Header,
    tallies: Mapping[str, Tally],
    readings: Mapping[str, Reading],
    categorical: Collection[str] = (),
    text: Collection[str] = (),
    missing: tuple[str, ...] = (),
    embed: Collection[str] = (),
    embedding: EmbeddingModel | None = None,
    group: str | None = None,
) -> Encoding:
    """`readings` are settled, and the tallies were made under them."""
    columns = []
    for name in header.inputs:
        told = TEXT if name in (*text, *embed) else CATEGORY if name in categorical else None
        column = fit_column(name, tallies.get(name, Tally()), readings[name], told)
        if embedding and name in embed and column.kind == TEXT:
            column = replace(column, dimensions=embedding.n_dimensions)
        columns.append(Column(name, GROUP) if name == group else column)
    if not any(column.width for column in columns):
        raise InputError(
            "No column can serve as a feature: each is the label, the id, dropped, empty or different in "
            "every row.",
            Remedy("delimiter", when="if the columns are run together"),
            Remedy("text", when="for a column of prose"),
            Remedy("categorical", when="for one of codes"),
        )
    return Encoding(header, within_budget(columns, tallies), missing, embedding=embedding)


def fit_column(name: str, tally: Tally, reading: Reading, told: str | None) -> Column:
    """A category gets an indicator for each value: pass the table's columns through `within_budget`."""
    if not tally.present:
        return Column(name, EMPTY)
    if reading.kind == VECTORS:
        return Column(name, VECTOR, dimensions=reading.dimensions)
    if reading.kind == WORDS:
        return _word_column(name, tally, told)
    return _numeric_column(name, tally, reading)


def within_budget(columns: Sequence[Column], tallies: Mapping[str, Tally]) -> tuple[Column, ...]:
    """Indicators are dense, so a category with too many keeps the commonest and hashes all its values."""
    crowded = [column for column in columns if len(column.categories) > _INDICATORS + 1]
    room, hashed = _SHARED_INDICATORS, {}
    for column in sorted(crowded, key=lambda column: (column.name in tallies, len(column.categories))):
        room -= len(column.categories)
        if room < 0 and column.name in tallies:
            common = {"", *list(_categories(tallies[column.name]))[:_INDICATORS]}
            categories = tuple(category for category in column.categories if category in common)
            hashed[column.name] = replace(column, categories=categories, buckets=TEXT_BUCKETS)
    return tuple(hashed.get(column.name, column) for column in columns)


def cycles_of(tally: Tally) -> tuple[str, ...]:
    return tuple(CYCLES) if len(tally.hours) > 1 else ()


def _numeric_column(name: str, tally: Tally, reading: Reading) -> Column:
    deviation = math.sqrt(tally.scatter / tally.present)
    offset = 0.0
    if not tally.fits_float32 and 0 < deviation * _OFFSET_IN_DEVIATIONS < abs(tally.mean):
        offset = round(tally.mean, -math.ceil(math.log10(deviation)) - 1)
    # Rounding hides the last bits of the mean, which depend on how the rows were shared out.
    fill = float(np.float32(tally.mean - offset)) if abs(tally.mean - offset) > 1e-9 * deviation else 0.0
    if reading.kind == DATES:
        last_year = reading.last_year or 1970 + round(tally.mean / 365.25) + 50
        return Column(
            name, DATE, offset, fill, reading.date_order, cycles=cycles_of(tally), last_year=last_year
        )
    return Column(name, NUMBER, offset, fill, digits=tally.digits, is_long=tally.is_long)


def _categories(tally: Tally) -> dict[str, int]:
    """Return the rows of each category under its commonest spelling, the commonest first."""
    counts: Counter[str] = Counter()
    names: dict[str, str] = {}
    key_of = Column("", folds=True).key
    for spelling, count in sorted(tally.spellings.items(), key=lambda item: (-item[1], item[0])):
        if key := key_of(spelling):
            counts[key] += count
            names.setdefault(key, spelling)
    return {names[key]: counts[key] for key in sorted(counts, key=lambda key: (-counts[key], key))}


def _word_column(name: str, tally: Tally, told: str | None) -> Column:
    counts = _categories(tally)
    is_complete = tally.spellings.total() == tally.present
    variety = (len(counts) if is_complete else tally.distinct) / tally.present
    is_varied, length = len(counts) >= _LEAST_VARIED, tally.words / tally.present
    is_prose = length > 2.5 and (variety > 0.5 or (is_varied and length * len(counts) > _WORDS_OF_PROSE))
    if told == TEXT or (told is None and is_prose):
        return Column(name, TEXT, buckets=TEXT_BUCKETS, stems=True, folds=True)
    if told is None and is_varied and np.isnan(parse_times(pa.array(list(counts)))).mean() <= 0.01:
        return Column(name, TIME, cycles=("day",))
    if told is None and is_varied and variety > 0.9:
        return Column(name, UNIQUE)
    column = Column(name, CATEGORY, folds=True)
    kept = [category for category, count in counts.items() if count > 1 or len(counts) <= _INDICATORS]
    return replace(column, categories=(*sorted(kept, key=column.key), *[""] * (tally.missing > 0)))
