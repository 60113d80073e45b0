"""Find where the table begins among the first rows of a file: below titles, a header and its units."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dtmpm.data.readers.base import Request
from dtmpm.data.readers.dates import parse_dates
from dtmpm.data.readers.header import SAVED_INDEX, Header
from dtmpm.data.readers.spelling import MISSING, name_key, quoted
from dtmpm.data.readers.values import parse_numbers
from dtmpm.errors import DtmpmWarning, InputError

TITLE_ROWS = 30
SAMPLE_CELLS = 10_000
_NO_UNIT = re.compile(r"[-\u2013\u2014]*|[(\[].*[)\]]")
_LIKE_AN_ID = re.compile(r"(.*[\W_])?(id|key|no|nr|number|index|row)\.?", re.IGNORECASE)

Row = list[str]


class Layout(NamedTuple):
    """The header is row `top`, if there is one, and the data begins at row `first`."""

    header: Header
    top: int
    first: int
    notes: list[DtmpmWarning]
    index_columns: tuple[str, ...] = ()


def find_layout(rows: list[Row], lines: Sequence[str], width: int, url: str, request: Request) -> Layout:
    """`lines` holds the first line of each row as it is written, and `width` is that of most rows."""
    # If most rows are shorter than the header, it is they that are at fault.
    width = max([width, *(sum(map(bool, row)) for row in rows[:1] if _has_names(row, rows, request.keys))])
    top, named = _first_row(rows, width, request)
    if not named:
        if request.options.header is None:
            _require_no_short_header(rows[:top], width, url, request)
        return Layout(Header.of([""] * width, url, named=False), top, top, [])
    first, notes = top + 1, []
    body = [row for row in rows[first:] if len(row) == width]
    names = (rows[top] + [""] * width)[:width]
    if len(rows[top]) < width and any(row[-1] for row in body):
        if _has_row_names(rows[top], body, lines[top : top + 2], url, request):
            names = ["", *rows[top]]
        else:
            notes.append(DtmpmWarning(f"The header of {url} has no name for its last column."))
    if body and body[0] is rows[first] and _are_units(body[0], body[1:]):
        notes.append(DtmpmWarning(f"Skipped in {url} as a row of units: {quoted(lines[first].strip())}."))
        first, body = first + 1, body[1:]
    header = Header.of(names, url)
    indices = [at for at, name in enumerate(names) if SAVED_INDEX.fullmatch(name) or (at, name) == (0, "")]
    index_columns = tuple(header.names[at] for at in indices if _is_index([row[at] for row in body]))
    return Layout(header, top, first, notes, index_columns)


def _first_row(rows: list[Row], width: int, request: Request) -> tuple[int, bool]:
    """Return where the table begins, below any title, and whether it begins with a header."""
    named = request.options.header
    filled = [sum(map(bool, row)) for row in rows[:TITLE_ROWS]]
    if width == len(rows[0]) == 2 and rows[0][1] and len(rows) > 1 and "".join(rows[1][:1]).isdecimal():
        filled[0] = 2  # pandas gives the index of a series no heading.
    whole = [at for at, count in enumerate(filled) if width / 2 < count <= width <= len(rows[at]) + 1]
    if named is not False and whole:
        for at in whole:
            if _has_names(rows[at], rows, request.keys) and (at == whole[0] or not _values(rows[at]).any()):
                return _lowest_header(rows, at, request.keys), True
        top = next((at for at in whole[:2] if len(rows[at]) >= width), whole[0])
        for at in dict.fromkeys([top, whole[0]]):
            body = [row for row in rows[at + 1 :] if len(row) == width]
            # A short header may stand over the first columns or the last.
            places = [rows[at][:width]] if len(rows[at]) >= width else [["", *rows[at]], [*rows[at], ""]]
            if named or any(_is_header(row, body, request.known.header is not False) for row in places):
                return at, True
    # Without a header to mark the start, only a lone piece of text is taken for a title.
    for at, row in enumerate(rows):
        if any(row) and (width == 1 or any(row[1:]) or _values(row).any()) and not row[0].startswith("#"):
            is_short_header = len(row) < width and _has_names(row, rows, request.keys)
            return at + is_short_header, bool(named)
    return 0, bool(named)


def _has_names(row: Row, rows: list[Row], expected: frozenset[str]) -> bool:
    """A column's name may also be a value, as "spam" is, but then it recurs. Numbers must all be names."""
    keys = list(map(name_key, row))
    if len(set(keys)) == len(keys) > 1 and expected.issuperset(keys):
        return True
    hits = [at for at, key in enumerate(keys) if key in expected and any(map(str.isalpha, key))]
    return len(hits) > 2 or any(sum(other[at : at + 1] == [row[at]] for other in rows) < 3 for at in hits)


def _lowest_header(rows: list[Row], top: int, expected: frozenset[str]) -> int:
    """Where headings are merged down two rows beside groups of others, the lower row names every column."""
    while top + 1 < len(rows) and any(
        upper == lower and name_key(upper) in expected
        for upper, lower in zip(*rows[top : top + 2], strict=False)
    ):
        if _values(rows[top + 1]).any() or sum(map(bool, rows[top + 1])) <= sum(map(bool, rows[top])):
            break
        top += 1
    return top


def _require_no_short_header(titles: list[Row], width: int, url: str, request: Request) -> None:
    for row in titles[-1:]:
        if len(row) > 1 and _has_names(row, titles, request.keys):
            raise InputError(
                f"The header of {url} has {len(row)} names, but its rows have {width} values. "
                "Give every column a name."
            )


def _has_row_names(names: Row, body: list[Row], lines: Sequence[str], url: str, request: Request) -> bool:
    """With one name too few, is it the first column that has none, as R writes it, or the last?"""
    firsts = [row[0] for row in body]
    if len(set(firsts)) < len(firsts) or any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in firsts):
        return False
    is_id = _LIKE_AN_ID.fullmatch(names[0]) or name_key(names[0]) == name_key(request.options.id or "\0")
    is_unique = len({row[1] for row in body}) == len(body)
    is_as_r_writes = all(line.startswith('"') for line in lines) or (_is_index(firsts) and not is_id)
    if is_as_r_writes and (is_unique or not is_id):
        return True
    raise InputError(
        f"The header of {url} has {len(names)} names, but its rows have {len(names) + 1} values, so "
        "either the first column or the last has no name. Give every column a name."
    )


def _is_index(cells: list[str]) -> bool:
    """Whether cells are row numbers, which may have been shuffled, filtered, or begun again by Dask."""
    return bool(cells) and all(map(str.isdecimal, cells)) and 2 * len(set(cells)) > len(cells)


def _are_units(row: Row, body: list[Row]) -> bool:
    """Whether a row has no value of any column, but words or dashes over numbers, and little else."""
    marked = [at for at, cell in enumerate(row[:200]) if cell]
    if not marked or len(body) < 3 or _values([row[at] for at in marked]).any():
        return False
    over_numbers = 0
    for at in marked:
        below = [cell for other in body[:200] if (cell := other[at]).lower() not in MISSING]
        is_numeric = bool(below) and _values(below).all()
        is_mark = _NO_UNIT.fullmatch(row[at]) or (is_numeric and row[at].lower() not in MISSING)
        if not is_mark or any(other[at] == row[at] for other in body):
            return False
        over_numbers += is_numeric
    return over_numbers > 0


def _values(cells: Sequence[str]) -> Any:
    """Return which cells are numbers or dates."""
    encoded = pa.array(cells, pa.string()).dictionary_encode()
    text = encoded.dictionary
    readings = [parse_numbers(text, "."), parse_numbers(text, ",")]
    values = ~np.isnan(readings).all(axis=0) | parse_dates(text, "dmy").possible
    return values[encoded.indices.to_numpy()]


def _is_header(first: Row, body: list[Row], is_likely: bool) -> bool:
    """Text above columns of numbers makes a header; so do, if one `is_likely`, words that never recur."""
    first, body = (
        first[:200] + first[200:][-20:],
        [row[:200] + row[200:][-20:] for row in body[:200]][: max(SAMPLE_CELLS // len(first) // 2, 20)],
    )
    cells = np.array([first, *body], dtype=object)
    values = _values(cells.ravel().tolist()).reshape(cells.shape)
    gaps = np.array([cell.lower() in MISSING for cell in cells.ravel()]).reshape(cells.shape)
    numeric = values[1:].sum(axis=0) > 0.8 * (~gaps[1:]).sum(axis=0)
    text = ~values[0] & ~gaps[0]
    recurs = text & ((cells[1:] == cells[0]).sum(axis=0) > 1)
    if is_likely and _counts_up(cells[0, :200][values[0, :200]], cells[1:, values[0]]) and not recurs.any():
        return True
    if (text & numeric).any():
        return bool((text & numeric).sum() >= (values[0] & numeric).sum() + recurs.sum())
    # A sentence above sentences, beside little more than its label, is a row. A survey has more questions.
    wordy = np.array([len(cell.split()) > 3 for cell in cells.ravel()]).reshape(cells.shape)
    if len(first) <= 3 and (wordy[0] & (2 * wordy[1:].sum(axis=0) > len(body))).any():
        return False
    return is_likely and not values[0].any() and recurs.sum() * 2 < text.sum()


def _counts_up(headings: np.ndarray, below: np.ndarray) -> bool:
    """Whether headings are 0, 1, 2 as pandas gives them, or a run of years, and not by chance."""
    if len(headings) < 2 or not all(cell.isascii() and cell.isdigit() and len(cell) < 5 for cell in headings):
        return False
    numbers = headings.astype(int)
    fractions = np.mean([not cell.isdigit() for cell in below.ravel()] or [False])
    return bool((np.diff(numbers) == 1).all() and (len(numbers) > 5 or fractions > 0.5 or numbers[0] > 1900))
