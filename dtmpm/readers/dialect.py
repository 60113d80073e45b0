"""Work out how a delimited file is laid out, from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from dtmpm.errors import InputError
from dtmpm.readers.header import MAX_COLUMNS, Header
from dtmpm.readers.lines import MAX_LINE_BYTES
from dtmpm.readers.options import TableOptions
from dtmpm.readers.spelling import MISSING, name_key, quoted
from dtmpm.readers.values import parse_dates, parse_numbers

DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_TITLE_ROWS = 30
_SAMPLE_CELLS = 30_000
_AMOUNT = re.compile(r"[^\w.,]{0,3}(\d[\d.,' \xa0\u202f]*\d)([eE][+-]?\d+)?[^\w.,]{0,3}")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")

Row = list[str]


@dataclass(frozen=True)
class Dialect:
    """`start` is the offset of the first row of data. `numeric` says which columns begin with numbers."""

    delimiter: str
    decimal: str | None
    header: Header
    start: int
    title_lines: int
    numeric: tuple[bool, ...]
    row_bytes: float
    has_quoted_breaks: bool


def sniff(head: bytes, url: str, options: TableOptions, expected: Collection[str]) -> Dialect:
    """`expected` holds names that, if a row near the top has them, show it to be the header."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
    text = head.decode(errors="replace").removeprefix("\ufeff")
    lines = io.StringIO(text, newline="").readlines()
    delimiter = options.delimiter or _delimiter(lines)
    rows, ends = _split(lines, delimiter, 1000)
    width, _ = _usual_width(rows)
    if not width:
        raise InputError(f"{url} is empty.")
    if width > MAX_COLUMNS:
        Header.of([""] * width, url)
    top, named = _first_row(rows, width, options.header, {name_key(name) for name in expected})
    body = [row for row in rows[top + named :] if len(row) == width]
    header = Header.of(_names(rows[top], body, width) if named else [""] * width, url, named=named)
    start = sum(map(len, head.splitlines(keepends=True)[: ends[top + named]]))
    columns = list(zip(*body, strict=True)) or [()] * width
    return Dialect(
        delimiter,
        options.decimal or _decimal_mark(columns, delimiter, url),
        header,
        start or 3 * head.startswith(b"\xef\xbb\xbf"),
        title_lines=sum(any(row) for row in rows[:top]),
        numeric=tuple(all(map(_is_plain, set(column))) for column in columns),
        row_bytes=len(head) / len(lines) * ends[-1] / len(rows),
        has_quoted_breaks=ends[-1] > len(rows),
    )


def _is_plain(cell: str) -> bool:
    return cell.lower() in MISSING or _PLAIN_NUMBER.fullmatch(cell.lower()) is not None


def _split(lines: Sequence[str], delimiter: str, limit: int) -> tuple[list[Row], list[int]]:
    """Return the first rows, and the number of lines before each and after the last."""
    if delimiter == " ":
        lines = [line.strip(" \r\n") + "\n" for line in lines[:limit]]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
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
    return best if shares[best] > 0.3 else " " if spaces > 0.9 else ","


def _first_row(rows: list[Row], width: int, named: bool | None, expected: set[str]) -> tuple[int, bool]:
    """Return where the table begins, below any title, and whether it begins with a header."""
    filled = [sum(map(bool, row)) for row in rows[:_TITLE_ROWS]]
    whole = [at for at, count in enumerate(filled) if width / 2 < count <= width <= len(rows[at]) + 1]
    if named is not False and whole:
        for at in whole:
            if expected & set(map(name_key, rows[at])) and (at == whole[0] or not _values(rows[at]).any()):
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


def _values(cells: Sequence[str]) -> np.ndarray:
    """Return which cells are numbers or dates."""
    text = pa.array(cells, pa.string())
    readings = [parse_numbers(text, "."), parse_numbers(text, ","), parse_dates(text, "dmy")[0]]
    return ~np.isnan([*readings, parse_dates(text, "mdy")[0]]).all(axis=0)


def _is_header(first: Row, body: list[Row]) -> bool:
    """Text above a column of numbers makes a header; so do words that never recur below."""
    counted = [cell for cell in first if cell.isdigit()]
    if len(counted) > 2 and counted == [str(number) for number in range(len(counted))]:
        return True  # pandas numbers its columns like this.
    first, body = first[:200] + first[200:][-20:], [row[:200] + row[200:][-20:] for row in body[:200]]
    cells = np.array([first, *body], dtype=object)
    values = _values(cells.ravel().tolist()).reshape(cells.shape)
    gaps = np.array([cell.lower() in MISSING for cell in cells.ravel()]).reshape(cells.shape)
    numeric = values[1:].sum(axis=0) > 0.9 * (~gaps[1:]).sum(axis=0)
    text = ~values[0] & ~gaps[0]
    recurs = (cells[1:] == cells[0]).sum(axis=0) > 1
    if (text & numeric).any():
        return bool((text & numeric).sum() * 10 >= (values[0] & numeric).sum() or not (text & recurs).any())
    return not values[0].any() and (text & recurs).sum() * 2 < text.sum()


def _names(row: Row, body: list[Row], width: int) -> Row:
    """R leaves its row names without a heading, and some programs end rows of data with a delimiter."""
    if len(row) == width - 1 and any(cells[-1] for cells in body):
        return ["", *row]
    return (row + [""] * width)[:width]


def _decimal_mark(columns: Sequence[Sequence[str]], delimiter: str, url: str) -> str | None:
    """Return the mark that the numbers prove, or None if they say nothing."""
    votes: Counter[str] = Counter()
    doubtful = {}
    for column in columns:
        cells = sorted({cell for cell in column if cell.lower() not in MISSING})
        amounts = [found[1] for cell in cells if (found := _AMOUNT.fullmatch(cell))]
        for amount in amounts if len(amounts) * 2 > len(cells) else ():
            if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", amount):
                doubtful[amount[-4]] = amount
            elif re.fullmatch(r"[^,]+,\d+|\d{1,3}(\.\d{3}){2,}", amount) and amount.count(".") != 3:
                votes[","] += 1
            elif re.fullmatch(r"[^.]+\.\d+|\d{1,3}(,\d{3}){2,}", amount):
                votes["."] += 1
    if votes:
        return votes.most_common(1)[0][0]
    if delimiter == ",":
        return "."
    if amount := doubtful.get(",") or (doubtful.get(".", "") if delimiter == ";" else ""):
        raise InputError(
            f"In {url}, {quoted(amount)} could have a decimal mark or a thousands separator. "
            "Give the decimal mark, with --decimal , or --decimal ."
        )
    return None
