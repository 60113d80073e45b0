"""Work out how a delimited file is laid out, from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from dtmpm.data.readers.header import MAX_COLUMNS, Header
from dtmpm.data.readers.lines import MAX_LINE_BYTES
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.spelling import MISSING, name_key, quoted
from dtmpm.data.readers.values import parse_dates, parse_numbers
from dtmpm.errors import InputError

DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_TITLE_ROWS = 30
_SAMPLE_CELLS = 10_000
_AMOUNT = re.compile(r"[^\w.,]{0,3}(\d(?:[\d.,' \xa0\u202f]*\d)?)([eE][+-]?\d+)?[^\w.,]{0,3}")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")

Row = list[str]


@dataclass(frozen=True)
class Dialect:
    """`start` is the offset of the first row of data.

    `numeric` says which columns begin with plain numbers, and `varied` which rarely repeat a value.
    Without `quoting`, a quote is a character like any other.
    """

    delimiter: str
    decimal: str | None
    header: Header
    start: int
    title_lines: int
    numeric: tuple[bool, ...]
    varied: tuple[bool, ...]
    row_bytes: float
    has_quoted_breaks: bool
    quoting: bool


def sniff(head: bytes, url: str, options: TableOptions, expected: Collection[str]) -> Dialect:
    """`expected` holds names that, if a row near the top has them, show it to be the header."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
    text = head.decode(errors="replace").removeprefix("\ufeff")
    lines = io.StringIO(text, newline="").readlines()
    quoting = options.delimiter not in (None, "\t") or not _has_bare_quotes(lines)
    delimiter = (options.delimiter or _delimiter(lines)) if quoting else "\t"
    rows, ends = _split(lines, delimiter, 1000, quoting)
    width, _ = _usual_width(rows)
    if delimiter == " " and rows and rows[0][:1] == ["#"] and len(rows[0]) == width + 1:
        del rows[0][0]  # NumPy writes a header as a comment.
    if not width:
        raise InputError(f"{url} is empty.")
    if width > MAX_COLUMNS:
        Header.of([""] * width, url)
    keys = {name_key(name) for name in expected}
    # If most rows are shorter than the header, it is they that are at fault.
    width = max([width, *(sum(map(bool, row)) for row in rows[:1] if _has_names(row, rows, keys))])
    top, named = _first_row(rows, width, options.header, keys)
    body = [row for row in rows[top + named :] if len(row) == width]
    header = Header.of(_names(rows[top], body, width) if named else [""] * width, url, named=named)
    start = sum(map(len, head.splitlines(keepends=True)[: ends[top + named]]))
    columns = [set(column) for column in zip(*body, strict=True)] or [set()] * width
    return Dialect(
        delimiter,
        options.decimal or _decimal_mark(columns, delimiter, url),
        header,
        start or 3 * head.startswith(b"\xef\xbb\xbf"),
        title_lines=sum(any(row) for row in rows[:top]),
        numeric=tuple(all(map(_is_plain, column)) for column in columns),
        varied=tuple(len(column) > 0.9 * len(body) for column in columns),
        row_bytes=len(head) / len(lines) * ends[-1] / len(rows),
        has_quoted_breaks=ends[-1] > len(rows),
        quoting=quoting,
    )


def _has_bare_quotes(lines: Sequence[str]) -> bool:
    """Whether every line is a whole row between tabs, and some value begins with a quote as mere text."""
    tabs = {line.count("\t") for line in lines if line.strip()}
    try:
        list(csv.reader(lines if len(tabs) == 1 and tabs != {0} else (), delimiter="\t", strict=True))
    except csv.Error:
        return True
    return False


def _is_plain(cell: str) -> bool:
    return cell.lower() in MISSING or _PLAIN_NUMBER.fullmatch(cell.lower()) is not None


def _split(
    lines: Sequence[str], delimiter: str, limit: int, quoting: bool = True
) -> tuple[list[Row], list[int]]:
    """Return the first rows, and the number of lines before each and after the last."""
    if delimiter == " ":
        lines = [line.strip(" \r\n") + "\n" for line in lines[:limit]]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quotechar='"' if quoting else None)
    rows, ends, cells = [], [0], 0
    for row in islice(reader, limit):
        rows.append([cell.strip() for cell in row])
        ends.append(reader.line_num)
        if (cells := cells + len(row)) > _SAMPLE_CELLS and len(rows) > 20:
            break
    return rows, ends


def _usual_width(rows: Sequence[Row]) -> tuple[int, float]:
    """Return the commonest number of cells in a row, and the share of rows that have it."""
    widths = Counter(len(row) for row in rows if any(row))
    width = max(widths, key=lambda width: (widths[width] * min(width, 3), width), default=0)
    return width, widths[width] / max(widths.total(), 1)


def _delimiter(lines: Sequence[str]) -> str:
    shares = {}
    for delimiter in DELIMITERS:
        width, share = _usual_width(_split(lines, delimiter, 100)[0])
        shares[delimiter] = share if width > 1 else 0
    spaces = shares.pop(" ")
    best = max(shares, key=shares.__getitem__)
    # With decimal commas, splitting at commas can look as regular as splitting at the real delimiter.
    if best == "," and (rival := max("\t;", key=shares.__getitem__)) and shares[rival] > 0.97:
        first = next(line for line in lines if line.strip())
        best = rival if rival in first or "," not in first else best
    return best if shares[best] > 0.3 else " " if spaces > 0.9 and not _is_prose(lines) else ","


def _is_prose(lines: Sequence[str]) -> bool:
    """One heading above rows of words is a column of text, however regular its spaces."""
    rows = [row for row in _split(lines, " ", 5)[0] if any(row)]
    return len(rows[0]) == 1 and 2 * sum(map(_is_plain, rows[-1])) < len(rows[-1])


def _first_row(rows: list[Row], width: int, named: bool | None, expected: set[str]) -> tuple[int, bool]:
    """Return where the table begins, below any title, and whether it begins with a header."""
    filled = [sum(map(bool, row)) for row in rows[:_TITLE_ROWS]]
    whole = [at for at, count in enumerate(filled) if width / 2 < count <= width <= len(rows[at]) + 1]
    if named is not False and whole:
        for at in whole:
            if _has_names(rows[at], rows, expected) and (at == whole[0] or not _values(rows[at]).any()):
                return at, True
        top = next((at for at in whole[:2] if len(rows[at]) >= width), whole[0])
        for at in dict.fromkeys([top, whole[0]]):
            body = [row for row in rows[at + 1 :] if len(row) == width]
            if named or _is_header(_names(rows[at], body, width), body):
                return at, True
    # Without a header to mark the start, only a lone piece of text is taken for a title.
    for at, row in enumerate(rows):
        if any(row) and (width == 1 or any(row[1:]) or _values(row).any()) and not row[0].startswith("#"):
            return at, bool(named)
    return 0, bool(named)


def _has_names(row: Row, rows: list[Row], expected: set[str]) -> bool:
    """A column's name may also be a value, as "spam" is, but then it recurs."""
    hits = [at for at, cell in enumerate(row) if name_key(cell) in expected]
    return len(hits) > 2 or any(sum(other[at : at + 1] == [row[at]] for other in rows) < 3 for at in hits)


def _values(cells: Sequence[str]) -> Any:
    """Return which cells are numbers or dates."""
    encoded = pa.array(cells, pa.string()).dictionary_encode()
    text = encoded.dictionary
    readings = [parse_numbers(text, "."), parse_numbers(text, ","), parse_dates(text, "dmy")[0]]
    values = np.array([*readings, parse_dates(text, "mdy")[0]])
    return ~np.isnan(values[:, encoded.indices.to_numpy()]).all(axis=0)


def _is_header(first: Row, body: list[Row]) -> bool:
    """Text above columns of numbers makes a header; so do words that never recur below."""
    first, body = (
        first[:200] + first[200:][-20:],
        [row[:200] + row[200:][-20:] for row in body[:200]][: max(_SAMPLE_CELLS // len(first) // 2, 20)],
    )
    cells = np.array([first, *body], dtype=object)
    values = _values(cells.ravel().tolist()).reshape(cells.shape)
    gaps = np.array([cell.lower() in MISSING for cell in cells.ravel()]).reshape(cells.shape)
    numeric = values[1:].sum(axis=0) > 0.8 * (~gaps[1:]).sum(axis=0)
    text = ~values[0] & ~gaps[0]
    recurs = text & ((cells[1:] == cells[0]).sum(axis=0) > 1)
    if _counts_up(cells[0, :200][values[0, :200]], cells[1:, values[0]]) and not recurs.any():
        return True
    if (text & numeric).any():
        return bool((text & numeric).sum() >= (values[0] & numeric).sum() + recurs.sum())
    # A sentence above sentences, beside little more than its label, is a row. A survey has more questions.
    wordy = np.array([len(cell.split()) > 3 for cell in cells.ravel()]).reshape(cells.shape)
    if len(first) <= 3 and (wordy[0] & (2 * wordy[1:].sum(axis=0) > len(body))).any():
        return False
    return not values[0].any() and recurs.sum() * 2 < text.sum()


def _counts_up(headings: np.ndarray, below: np.ndarray) -> bool:
    """Whether headings are 0, 1, 2 as pandas gives them, or a run of years, and not by chance."""
    if len(headings) < 2 or not all(cell.isascii() and cell.isdigit() and len(cell) < 5 for cell in headings):
        return False
    numbers = headings.astype(int)
    fractions = np.mean([not cell.isdigit() for cell in below.ravel()] or [False])
    return bool((np.diff(numbers) == 1).all() and (len(numbers) > 5 or fractions > 0.5 or numbers[0] > 1900))


def _names(row: Row, body: list[Row], width: int) -> Row:
    """R leaves its row names without a heading, and some programs end rows of data with a delimiter."""
    if len(row) == width - 1 and any(cells[-1] for cells in body):
        return ["", *row]
    return (row + [""] * width)[:width]


def _decimal_mark(columns: Sequence[set[str]], delimiter: str, url: str) -> str | None:
    """Return the mark that the numbers prove, or None if they say nothing."""
    proven, doubtful = {}, {}
    for column in columns:
        votes: dict[str, list[str]] = {".": [], ",": []}
        cells = sorted(cell for cell in column if cell.lower() not in MISSING)
        probe = cells[:: len(cells) // 20 + 1]
        if 2 * sum(bool(_AMOUNT.fullmatch(cell)) for cell in probe) <= len(probe):
            continue
        marked = [cell for cell in cells if "," in cell or "." in cell]
        for amount in (
            found[1] for found in map(_AMOUNT.fullmatch, marked[:: len(marked) // 50 + 1]) if found
        ):
            if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", amount):
                doubtful[amount[-4]] = amount
            elif re.fullmatch(r"[^,]+,\d+|\d{1,3}(\.\d{3}){2,}", amount) and amount.count(".") != 3:
                votes[","].append(amount)
            elif re.fullmatch(r"[^.]+\.\d+|\d{1,3}(,\d{3}){2,}", amount):
                votes["."].append(amount)
        if votes[mark := max(votes, key=lambda mark: len(votes[mark]))]:
            proven[mark] = votes[mark][0]
    if len(proven) == 1:
        return next(iter(proven))
    if delimiter == ",":
        return "."
    if proven:
        raise InputError(
            f"{url} has {quoted(proven[','])} in one column and {quoted(proven['.'])} in another. Give the "
            "decimal mark, with --decimal , or --decimal . and the other column will not be read as numbers."
        )
    if amount := doubtful.get(",") or (doubtful.get(".", "") if delimiter == ";" else ""):
        raise InputError(
            f"In {url}, {quoted(amount)} could have a decimal mark or a thousands separator. "
            "Give the decimal mark, with --decimal , or --decimal ."
        )
    return None
