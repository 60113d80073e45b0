"""Find rows by their words and values, a part of the table at a time."""

import operator
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.data.dataset import Dataset
from dtmpm.data.readers.columns import Numbers, Words, as_text
from dtmpm.data.readers.header import listed
from dtmpm.data.readers.spelling import fold_variants, quoted
from dtmpm.data.readers.vectors import Vectors
from dtmpm.data.store.segments import SegmentRows
from dtmpm.data.store.tables import Store
from dtmpm.engine.source import row_spans
from dtmpm.errors import InputError

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_COMPARISONS = {"=": operator.eq, "!=": operator.ne, **_ORDERS}
OPERATORS = ("contains", *_COMPARISONS)

_UNSTORED_ROWS = 2_000  # Rows at a time, where their values have to be spelt out first.
_FRACTIONS_IN_FLOAT32 = 2**23

_Cells = Numbers | Words | Vectors


class Condition(NamedTuple):
    column: str
    operator: str
    value: str


class _Span(NamedTuple):
    start: int
    stop: int
    column: Callable[[str], _Cells]
    ids: Callable[[], pa.Array] | None = None


def column_names(dataset: Dataset) -> list[str]:
    return dataset.originals(np.zeros(1, np.int64)).column_names


def search(
    dataset: Dataset, text: str, conditions: Sequence[Condition], start: int = 0
) -> Iterator[tuple[Ints, int]]:
    """Yield the rows from `start` that match in each part of the table, and the row where the part stops.

    A row matches if it meets every condition and holds every word of `text`, in any column or its id.
    """
    names = column_names(dataset)
    for condition in conditions:
        if condition.column not in names:
            raise InputError(f"There is no column {quoted(condition.column)}. There are {listed(names)}.")
        if condition.operator not in OPERATORS:
            raise InputError(f"{quoted(condition.operator)} is not one of {', '.join(OPERATORS)}.")
    for span in _spans(dataset, start):
        matches = np.arange(span.start, span.stop) >= start
        for condition in conditions:
            matches &= _meets(span.column(condition.column), condition)
        if text.strip() and matches.any():
            matches &= _holds(span, names, text.split())
        yield span.start + np.flatnonzero(matches), span.stop


def _spans(dataset: Dataset, start: int) -> Iterator[_Span]:
    if isinstance(dataset, Store) and dataset.encoding.header is not None:
        firsts = accumulate((segment.n_rows for segment in dataset.segments), initial=0)
        for first, segment in zip(firsts, dataset.segments, strict=False):
            if first + segment.n_rows > start:
                rows = SegmentRows(dataset.url, segment, slice(None))
                ids = rows.ids if dataset.manifest["id_type"] else None
                yield _Span(first, first + segment.n_rows, rows.column, ids)
        return
    for first, stop in row_spans(dataset.source().n_rows, _UNSTORED_ROWS):
        if stop > start:
            yield _Span(first, stop, partial(_cells_of, dataset.originals(np.arange(first, stop))))


def _cells_of(table: pa.Table, name: str) -> _Cells:
    column = table[name].combine_chunks()
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return Numbers(column.to_numpy(zero_copy_only=False))
    return Words.of(column)


def _holds(span: _Span, names: list[str], words: list[str]) -> Mask:
    found = np.zeros((len(words), span.stop - span.start), bool)
    ids = span.ids() if span.ids else pa.array(np.arange(span.start, span.stop))
    has_number = any(_number(word, dates) is not None for word in words for dates in (False, True))
    for name in [None, *names]:
        cells: Numbers | Words | Vectors
        if name is None:
            is_whole = pa.types.is_integer(ids.type)
            cells = Numbers(ids.to_numpy()) if is_whole else Words(np.arange(len(ids)), ids)
        else:
            cells = _as_written(span.column(name))
        if isinstance(cells, Words):
            found |= _contains(cells, words)
        elif has_number and isinstance(cells, Numbers):
            for row, word in zip(found, words, strict=True):
                if (number := _number(word, cells.are_dates)) is not None:
                    row |= _comparable(cells, number) == number
    return np.logical_and.reduce(found)


def _as_written(cells: _Cells) -> _Cells:
    """Long numbers that differ only in their last digits are one float."""
    return Words.of(cells.written) if isinstance(cells, Numbers) and cells.written is not None else cells


def _contains(cells: Words, words: Sequence[str]) -> Mask:
    """Return a row of matches for each word."""
    keys = _keys(cells.spellings)
    return np.array([np.asarray(pc.match_substring(keys, _key(word)))[cells.codes] for word in words])


def _key(text: str) -> str:
    return fold_variants(unicodedata.normalize("NFKC", text).casefold())


def _keys(spellings: pa.Array) -> pa.Array:
    """Only what is not ASCII takes the slow way through Python."""
    is_other = pc.invert(pc.string_is_ascii(spellings))
    others = pa.array(map(_key, spellings.filter(is_other).to_pylist()), spellings.type)
    return pc.replace_with_mask(pc.ascii_lower(spellings), is_other, others)


def _meets(cells: _Cells, condition: Condition) -> Mask:
    name, how, value = condition.column, condition.operator, condition.value.strip()
    if how in ("=", "!=") and value.lstrip("-").isdecimal():
        cells = _as_written(cells)
    if isinstance(cells, Vectors):
        raise InputError(f"Column {quoted(name)} holds vectors, which cannot be searched.")
    if how == "contains":
        return _contains(cells if isinstance(cells, Words) else Words.of(cells.original()), [value])[0]
    compare = _COMPARISONS[how]
    if isinstance(cells, Words):
        if how in _ORDERS:
            raise InputError(
                f"Column {quoted(name)} holds words, which have no order. Use contains, = or !=."
            )
        same = pc.equal(_keys(as_text(cells.spellings)), _key(value))
        return compare(np.asarray(same), True)[cells.codes]
    gaps = np.isnan(cells.values)
    if not value and how not in _ORDERS:
        return compare(gaps, True)
    if (number := _number(value, cells.are_dates)) is not None:
        return compare(_comparable(cells, number), number)
    if gaps.all():  # A column of words that is empty in this part.
        return compare(cells.values, 0)
    kind = "dates, such as 2024-12-31" if cells.are_dates else "numbers"
    raise InputError(f"Column {quoted(name)} holds {kind}, and {quoted(value)} is not one.")


def _comparable(cells: Numbers, number: float) -> Floats:
    """NumPy rounds a number to the values' type. That suits 0.1, but makes long whole numbers alike."""
    if cells.are_dates:
        return np.floor(cells.values)
    is_rounded = cells.values.dtype == np.float32 and abs(number) > _FRACTIONS_IN_FLOAT32
    return cells.values.astype(np.float64) if is_rounded else cells.values


def _number(text: str, is_date: bool) -> float | None:
    """Dates are days since 1970, as they are stored."""
    with suppress(ValueError, OverflowError):
        if is_date:
            return float(np.datetime64(text, "D").astype(np.int64)) if text.count("-") == 2 else None
        if abs(number := float(text)) <= np.finfo(np.float32).max.item():
            return int(text) if text.isdecimal() and number < 2**63 else number  # An id keeps every digit.
    return None
