"""Turn one batch of one column into numbers, words or vectors, and tally what it held."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.core.arrays import Floats, Ints, Mask, slabs
from dtmpm.data.readers.dates import days_since_1970, hours_among, parse_dates, spell_dates
from dtmpm.data.readers.spelling import MISSING, as_number, quoted, spell_number, value_key, without_exponent
from dtmpm.data.readers.tally import KEPT_SPELLINGS, Cell, Tally
from dtmpm.data.readers.values import currencies, matches, padded_digits, parse_numbers
from dtmpm.data.readers.vectors import VECTORS, Vectors, as_lists, may_be_vectors, parse_vectors, read_vectors
from dtmpm.errors import InputError, Remedy

NUMBERS, DATES, WORDS = "numbers", "dates", "words"
_LARGEST = np.float64(np.finfo(np.float32).max)
_WHOLE_IN_FLOAT32 = 2**24
_WHOLE_IN_FLOAT64 = 2**53


class Numbers(NamedTuple):
    """float32 where that loses nothing, else float64. NaN is a gap. Dates are days since 1970.

    Where whole numbers are too long for either, as account numbers may be, all are also kept as `written`.
    """

    values: Floats
    are_dates: bool = False
    written: pa.Array | None = None

    def original(self) -> pa.Array:
        if self.written is not None:
            return self.written
        values = self.values.astype(np.float64)
        if self.are_dates:
            return pa.array(spell_dates(values), pa.string())
        if self.values.dtype == np.float32:  # Show 0.1 as its file did, not as 0.10000000149.
            values = np.where(values % 1 == 0, values, self.values.astype(str).astype(np.float64))
        return pa.array(values, from_pandas=True)


class Words(NamedTuple):
    """Row i holds spellings[codes[i]]. A gap that had no spelling of its own is the empty string."""

    codes: Ints
    spellings: pa.Array

    @classmethod
    def of(cls, column: pa.Array) -> "Words":
        if pa.types.is_dictionary(column.type) and pa.types.is_string(column.type.value_type):
            encoded = column if column.null_count == 0 else column.dictionary_decode()
        else:
            encoded = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        if not pa.types.is_dictionary(encoded.type):
            encoded = encoded.dictionary_encode(null_encoding="encode")
        return cls(encoded.indices.to_numpy(), as_text(encoded.dictionary))

    def original(self) -> pa.Array:
        return self.spellings.take(self.codes)

    def first_row(self, wanted: Mask) -> int:
        """Return the first row that holds one of the `wanted` spellings. It is mostly near the top."""
        top = wanted[self.codes[:1000]]
        return int((top if top.any() else wanted[self.codes]).argmax())

    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.spellings))


Values = Numbers | Words | Vectors


@dataclass(frozen=True)
class Reading:
    """How to take a column. Without `kind`, each batch is taken for what it seems to be."""

    kind: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()
    dimensions: int = 0  # Of vectors, once it is known.
    last_year: int | None = None  # As `parse_dates` takes it.


def as_text(values: pa.Array) -> pa.Array:
    """Return trimmed strings, with the empty string for a null."""
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    if pa.types.is_floating(values.type):
        values = pa.array(map(spell_number, values.to_numpy(zero_copy_only=False)), pa.string())
    return pc.utf8_trim_whitespace(pc.ascii_rtrim(values.cast(pa.string()).fill_null(""), "\0"))


def in_full(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the values as text for people. Arrow alone gives a number of 11 digits an exponent."""
    texts = column.cast(pa.string())
    if not pa.types.is_floating(column.type):
        return texts
    return pa.chunked_array([pa.array(map(without_exponent, texts.to_pylist()), pa.string())])


def side_by_side(columns: Sequence[Floats], n_rows: int, dtype: type) -> Floats:
    """Return columns as a row-major matrix, turning a cache-sized slab at a time."""
    matrix: Floats = np.empty((n_rows, len(columns)), dtype)
    for rows in slabs(*matrix.shape) if columns else ():
        matrix[rows] = np.array([column[rows] for column in columns], dtype).T
    return matrix


def read_column(
    name: str, column: pa.Array, reading: Reading, decimal: str | None, batch: tuple[int, int]
) -> tuple[Values, Tally]:
    tally = Tally(rows=len(column))
    try:
        result = _typed(column, reading, decimal, tally, batch)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        raise InputError(
            f"Column {quoted(name)} holds values of type {column.type}, which are not numbers, dates or "
            "text.",
            Remedy("drop", name),
        ) from None
    if isinstance(result, Numbers):
        result = result._replace(values=_tally_numbers(result.values, tally, batch))
        if result.are_dates:
            tally.hours = hours_among(result.values)
        elif abs(tally.mean) + tally.scatter**0.5 >= _WHOLE_IN_FLOAT64:
            result = result._replace(written=_long_spellings(column, result.values))
            tally.is_long = result.written is not None
    if tally.present and isinstance(result, Vectors):
        tally.readings.add(VECTORS)
    elif tally.present and isinstance(result, Numbers):
        tally.readings.add(DATES if result.are_dates else NUMBERS)
    elif tally.present:
        tally.readings.add(WORDS)
    return result, tally


def _long_spellings(column: pa.Array, values: Floats) -> pa.Array | None:
    if pa.types.is_floating(column.type) or pa.types.is_duration(column.type):
        return None
    texts = pc.if_else(np.isnan(values), "", as_text(column))
    return texts if matches(texts.filter(np.abs(values) >= _WHOLE_IN_FLOAT64), r"^[^e]+$").any() else None


def _typed(
    column: pa.Array, reading: Reading, decimal: str | None, tally: Tally, batch: tuple[int, int]
) -> Values:
    if reading.kind in (None, VECTORS) and (lists := as_lists(column)) is not None:
        return read_vectors(lists, tally, batch)
    kind = column.type
    if pa.types.is_duration(kind):
        column = pa.array(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    elif pa.types.is_decimal(kind):
        column = column.cast(pa.string()).cast(pa.float64())
    if reading.kind in (None, NUMBERS) and (
        pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    ):
        numbers = _without_markers(column.to_numpy(zero_copy_only=False), reading.missing)
        n_gaps = np.count_nonzero(np.isnan(numbers)) if numbers.dtype.kind == "f" else 0
        tally.numbers = len(numbers) - int(n_gaps)
        return Numbers(numbers)
    if reading.kind in (None, DATES) and (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
        tally.dates = len(column) - column.null_count
        return Numbers(days_since_1970(column.to_numpy(zero_copy_only=False)), are_dates=True)
    return _from_words(Words.of(column), reading, decimal, tally, batch)


def _without_markers(numbers: Floats, missing: tuple[str, ...]) -> Floats:
    markers = [float(number) for value in missing if (number := as_number(value_key(value))) is not None]
    markers += [sign * np.inf for value in missing if "inf" in value.lower() for sign in (1, -1)]
    return (
        np.where(np.isin(numbers, np.array(markers, np.result_type(numbers, np.float32))), np.nan, numbers)
        if markers
        else numbers
    )


def _from_words(
    words: Words, reading: Reading, decimal: str | None, tally: Tally, batch: tuple[int, int]
) -> Values:
    """Parse each distinct spelling once, and keep numbers or dates if all of them are."""
    counts, spellings = words.counts(), words.spellings
    lowered = pc.utf8_lower(spellings)
    marked = _among(lowered, [value.strip().lower() for value in reading.missing])
    gaps = marked | _among(lowered, list(MISSING)) | (counts == 0)
    for kind in (NUMBERS, DATES) if reading.kind is None else {reading.kind} - {WORDS, VECTORS}:
        cells = pc.if_else(gaps, "", spellings)
        if kind == NUMBERS:
            values = parse_numbers(cells, decimal)
            gaps |= ~np.isnan(values) & np.isnan(_without_markers(values, reading.missing))
            is_of_kind = ~np.isnan(values)
        else:
            # A date in another order than the rest counts too: it must be named, not make them all words.
            values, tally.date_orders, is_of_kind, tally.short_years = parse_dates(
                cells, reading.date_order, reading.last_year
            )
        values = np.where(gaps, np.nan, values)
        setattr(tally, kind, int(counts[is_of_kind & ~gaps].sum()))
        if (strays := np.isnan(values) & ~gaps).any():
            row = words.first_row(strays)
            tally.examples[kind] = Cell(batch, row, spellings[words.codes[row]].as_py()[:200])
        if reading.kind == kind or not strays.any():
            if kind == NUMBERS:
                tally.currencies, tally.digits = currencies(cells), padded_digits(cells)
            return Numbers(values[words.codes], are_dates=kind == DATES)
    if reading.kind == VECTORS or (reading.kind is None and may_be_vectors(spellings)):
        lists, telling = parse_vectors(pc.if_else(gaps, "[]", spellings))
        tally.vectors = int(counts[telling].sum())
        if (strays := lists.is_null().to_numpy(zero_copy_only=False)).any():
            row = words.first_row(strays)
            tally.examples[VECTORS] = Cell(batch, row, spellings[words.codes[row]].as_py()[:200])
        if reading.kind == VECTORS or (not strays.any() and 2 * tally.vectors > counts[~gaps].sum()):
            return read_vectors(lists.take(words.codes), tally, batch)
    if marked.any():
        words = words._replace(spellings=pc.if_else(marked, "", spellings))
    _tally_words(words.spellings, np.where(gaps, 0, counts), tally)
    return words


def _among(values: pa.Array, options: list[str]) -> Mask:
    return pc.is_in(values, pa.array(options, pa.string())).to_numpy(zero_copy_only=False)


def _tally_words(spellings: pa.Array, counts: Ints, tally: Tally) -> None:
    tally.missing = tally.rows - int(counts.sum())
    tally.distinct = int(np.count_nonzero(counts))
    common = np.argsort(-counts, kind="stable")[: min(tally.distinct, KEPT_SPELLINGS)]
    tally.spellings = Counter()
    for spelling, count in zip(spellings.take(common).to_pylist(), counts[common].tolist(), strict=True):
        tally.spellings[spelling] += count
    # Scripts without spaces take three bytes a character and about two characters a word.
    extra_bytes = pc.binary_length(spellings).to_numpy() - pc.utf8_length(spellings).to_numpy()
    spaces = pc.count_substring(spellings, " ").to_numpy()
    tally.words = int(counts @ np.where(spaces > 0, spaces + 1, np.maximum(extra_bytes // 4, 1)))


def _tally_numbers(values: Floats, tally: Tally, batch: tuple[int, int]) -> Floats:
    """Return the values as float32 if that changes none of them."""
    present = values
    if not (largest := _tally_spread(values, tally)) <= _LARGEST:
        if (huge := np.abs(values) > _LARGEST).any():
            row = int(huge.argmax())
            tally.examples["infinite"] = Cell(batch, row, spell_number(np.float64(values[row])))
            values = np.where(huge, np.nan, values)
        present = values[~np.isnan(values)]
        _tally_spread(present, tally)
    tally.missing = len(values) - len(present)
    tally.counts_rows = not tally.missing and _count_up(values[:9]) and _count_up(values)
    if values.dtype == np.float32 or (values.dtype.kind in "iu" and largest < _WHOLE_IN_FLOAT32):
        return values.astype(np.float32, copy=False)
    exact = values.astype(np.float64, copy=False)
    narrow = exact.astype(np.float32)
    tally.fits_float32 = bool(np.count_nonzero(narrow != exact) == tally.missing)
    return narrow if tally.fits_float32 else exact


def _tally_spread(values: Floats, tally: Tally) -> float:
    """Note the mean and the scatter. Return a bound on the values' size, which is NaN if any of them is."""
    tally.mean = tally.scatter = 0.0
    if not len(values):
        return 0.0
    centred = values.astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        centred -= (first := centred[0])
        shift, squares = centred.mean(), centred @ centred
        tally.mean, tally.scatter = float(first + shift), max(float(squares - len(values) * shift**2), 0.0)
    return float(abs(first) + np.sqrt(squares))


def _count_up(values: Floats) -> bool:
    return bool((np.diff(values.astype(np.float64)) == 1).all())
