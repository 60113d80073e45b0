"""Decide what each column is from its tally over all rows, so that their order cannot matter."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np

from dtmpm.data.embedding.model import EmbeddingModel
from dtmpm.data.encoding import CATEGORY, DATE, EMPTY, NUMBER, TEXT, UNIQUE, VECTOR, Column, Encoding
from dtmpm.data.readers.columns import DATES, NUMBERS, WORDS, Reading
from dtmpm.data.readers.dates import shown_order, was_misread
from dtmpm.data.readers.header import Header
from dtmpm.data.readers.spelling import category_key, quoted
from dtmpm.data.readers.tally import Cell, Tally
from dtmpm.data.readers.vectors import NOT_FINITE, VECTORS, first_of_another_length, usual_length
from dtmpm.errors import InputError, Remedy

MAX_INDICATORS = 256
TEXT_BUCKETS = 2**18

_MOSTLY = 0.8
_OFFSET_IN_DEVIATIONS = 256  # Beyond this, float32 keeps under five digits of a column's spread.
_KINDS = {
    NUMBER: NUMBERS,
    DATE: DATES,
    CATEGORY: WORDS,
    TEXT: WORDS,
    UNIQUE: WORDS,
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
    if kind == DATES and reading.date_order is None:
        reading = replace(reading, date_order=shown_order(name, tally.date_orders))
    if kind in (NUMBERS, DATES) and (kind in tally.examples or tally.present > getattr(tally, kind)):
        raise _stray_error(name, tally, kind, reading.kind is None, locate)
    return replace(reading, kind=kind)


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
    return guessed_wrong or bool(tally.readings - {settled.kind})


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
) -> Encoding:
    """`readings` are settled, and the tallies were made under them."""
    columns = []
    for name in header.inputs:
        tally, reading = tallies.get(name, Tally()), readings[name]
        if not tally.present:
            columns.append(Column(name, EMPTY))
        elif reading.kind == VECTORS:
            columns.append(Column(name, VECTOR, dimensions=reading.dimensions))
        elif embedding and name in embed:
            columns.append(
                Column(name, TEXT, buckets=TEXT_BUCKETS, stems=True, dimensions=embedding.n_dimensions)
            )
        elif reading.kind == WORDS:
            told = TEXT if name in text else CATEGORY if name in categorical else None
            columns.append(_word_column(name, tally, told))
        else:
            columns.append(_numeric_column(name, tally, reading))
    if not any(column.width for column in columns):
        raise InputError(
            "No column can serve as a feature: each is the label, the id, dropped, empty or different in "
            "every row.",
            Remedy("delimiter", when="if the columns are run together"),
            Remedy("text", when="for a column of prose"),
            Remedy("categorical", when="for one of codes"),
        )
    return Encoding(header, tuple(columns), missing, embedding=embedding)


def _numeric_column(name: str, tally: Tally, reading: Reading) -> Column:
    deviation = math.sqrt(tally.scatter / tally.present)
    offset = 0.0
    if not tally.fits_float32 and 0 < deviation * _OFFSET_IN_DEVIATIONS < abs(tally.mean):
        offset = round(tally.mean, -math.ceil(math.log10(deviation)) - 1)
    # Rounding hides the last bits of the mean, which depend on how the rows were shared out.
    fill = float(np.float32(tally.mean - offset)) if abs(tally.mean - offset) > 1e-9 * deviation else 0.0
    if reading.kind == DATES:
        return Column(name, DATE, offset, fill, reading.date_order)
    return Column(name, NUMBER, offset, fill, digits=tally.digits)


def _word_column(name: str, tally: Tally, told: str | None) -> Column:
    counts: Counter[str] = Counter()
    names: dict[str, str] = {}
    for spelling, count in sorted(tally.spellings.items(), key=lambda item: (-item[1], item[0])):
        if key := category_key(spelling):
            counts[key] += count
            names.setdefault(key, spelling)
    is_complete = tally.spellings.total() == tally.present
    variety = (len(counts) if is_complete else tally.distinct) / tally.present
    many = len(counts) > MAX_INDICATORS
    wordy = tally.words > 2.5 * tally.present
    if told == TEXT or (told is None and wordy and (many or variety > 0.5)):
        return Column(name, TEXT, buckets=TEXT_BUCKETS, stems=True)
    if told is None and variety > 0.9 and len(counts) >= 10:
        return Column(name, UNIQUE)
    kept = sorted(counts, key=lambda key: (-counts[key], key))[:MAX_INDICATORS]
    kept = [key for key in kept if counts[key] > 1 or not many]
    categories = [names[key] for key in sorted(kept)] + [""] * (tally.missing > 0)
    return Column(name, CATEGORY, categories=tuple(categories))
