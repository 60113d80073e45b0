"""Work out how a delimited file is laid out, from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from dtmpm.data.readers.base import EmptyFile, Request
from dtmpm.data.readers.decimal_mark import decimal_mark
from dtmpm.data.readers.header import MAX_COLUMNS, Header
from dtmpm.data.readers.layout import SAMPLE_CELLS, Layout, Row, find_layout
from dtmpm.data.readers.lines import MAX_LINE_BYTES
from dtmpm.data.readers.spelling import MISSING

DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
_PADDED_OR_LONG = re.compile(r"^(0\d+|-?(9\d{15}|\d{17,})([.,]\d*)?)$", re.MULTILINE)


@dataclass(frozen=True)
class Dialect:
    """`start` is the offset of the first row of data.

    `numeric` says which columns begin with plain numbers, and `varied` which rarely repeat a value.
    Without `quoting`, a quote is a character like any other. With `keeps_blanks`, a row of empty cells
    is a row.
    """

    delimiter: str
    decimal: str | None
    proves_decimal: bool
    layout: Layout
    start: int
    title_lines: int
    numeric: tuple[bool, ...]
    varied: tuple[bool, ...]
    row_bytes: float
    has_quoted_breaks: bool
    quoting: bool
    keeps_blanks: bool


def sniff(head: bytes, url: str, request: Request) -> Dialect:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
    options = request.options
    lines = io.StringIO(head.decode(), newline="").readlines()
    quoting = options.delimiter not in (None, "\t") or not _has_bare_quotes(lines)
    delimiter = (options.delimiter or _delimiter(lines, request.known.delimiter)) if quoting else "\t"
    rows, ends = _split(lines, delimiter, 1000, quoting)
    width, _ = _usual_width(rows)
    if delimiter == " " and rows and rows[0][:1] == ["#"] and len(rows[0]) == width + 1:
        del rows[0][0]  # NumPy writes a header as a comment.
    if not width:
        raise EmptyFile(f"{url} is empty.")
    if width > MAX_COLUMNS:
        Header.of([""] * width, url)
    layout = find_layout(rows, [lines[end] for end in ends[:-1]], width, url, request)
    width = len(layout.header.names)
    body = [row for row in rows[layout.first :] if len(row) == width]
    start = sum(map(len, head.splitlines(keepends=True)[: ends[layout.first]]))
    columns = [set(column) for column in zip(*body, strict=True)] or [set()] * width
    return Dialect(
        delimiter,
        *(
            (options.decimal, True)
            if options.decimal
            else decimal_mark(columns, delimiter, url, request.known)
        ),
        layout,
        start,
        title_lines=sum(any(row) for row in rows[: layout.top]),
        numeric=tuple(map(_are_plain, columns)),
        varied=tuple(len(column) > 0.9 * len(body) for column in columns),
        row_bytes=len(head) / len(lines) * ends[-1] / len(rows),
        has_quoted_breaks=ends[-1] > len(rows),
        quoting=quoting,
        keeps_blanks=options.id is None and _blanks_are_rows(rows[layout.first :], body),
    )


def _blanks_are_rows(rows: Sequence[Row], body: Sequence[Row]) -> bool:
    """Among texts with no id or measurement beside them, a blank row is an empty text and no spacer."""
    filled = [row for row in body if any(row)]
    n_lines = max((at + 1 for at, row in enumerate(rows) if any(row)), default=0)
    if not filled or (len(filled[0]) == 1 and 3 * len(filled) <= 2 * n_lines):  # Double spacing.
        return False
    has_texts = False
    for column in zip(*filled, strict=True):
        cells = list(filter(None, column))
        if 2 * sum(" " in cell or len(cell.encode()) > 2 * len(cell) for cell in cells) > len(cells):
            has_texts = True
        elif len(set(cells)) > max(len(column) / 2, 2):
            return False
    return has_texts


def _has_bare_quotes(lines: Sequence[str]) -> bool:
    """Whether every line is a whole row between tabs, and some value begins with a quote as mere text."""
    tabs = {line.count("\t") for line in lines if line.strip()}
    try:
        list(csv.reader(lines if len(tabs) == 1 and tabs != {0} else (), delimiter="\t", strict=True))
    except csv.Error:
        return True
    return False


def _are_plain(cells: set[str]) -> bool:
    """Whether Arrow may convert a column by itself. It would lose a code's leading zeros or last digits."""
    return all(map(_is_plain, cells)) and not _PADDED_OR_LONG.search("\n".join(cells))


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
        if (cells := cells + len(row)) > SAMPLE_CELLS and len(rows) > 20:
            break
    return rows, ends


def _usual_width(rows: Sequence[Row]) -> tuple[int, float]:
    """Return the commonest number of cells in a row, and the share of rows that have it."""
    widths = Counter(len(row) for row in rows if any(row))
    width = max(widths, key=lambda width: (widths[width] * min(width, 3), width), default=0)
    return width, widths[width] / max(widths.total(), 1)


def _delimiter(lines: Sequence[str], known: str | None) -> str:
    if known is not None and known not in (",", " "):  # Those two are common inside values.
        width, share = _usual_width(_split(lines, known, 100)[0])
        if width > 1 and share > 0.9:
            return known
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
