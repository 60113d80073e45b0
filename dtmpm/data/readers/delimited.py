"""Read CSV, TSV and their relatives."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pyarrow import csv

from dtmpm.data.readers.base import Batch, Piece, Request, TableFile
from dtmpm.data.readers.columns import Words
from dtmpm.data.readers.dialect import DELIMITERS, Dialect, sniff
from dtmpm.data.readers.footer import SUMMARY, without_footer
from dtmpm.data.readers.lines import Lines, TextFile, plan_runs
from dtmpm.data.readers.options import Form
from dtmpm.data.readers.spelling import MISSING, quoted
from dtmpm.data.readers.values import matches
from dtmpm.engine.source import block_rows
from dtmpm.errors import InputError

TITLE_LINES = "title lines skipped"

_GAPS = sorted(
    {space + case(gap) for gap in MISSING for case in (str, str.upper, str.title) for space in ("", " ")}
)
# Arrow builds a 40 kB search tree of those for every column. A rarer gap only takes the slower way.
_MANY_COLUMNS = 2000
_USUAL_GAPS = ["", "?", "NA", "NaN", "nan", "null"]
_EMPTY_TEXTS_AT_END = 2  # More blank rows than this are what a spreadsheet leaves under a table.


def open_delimited(file: TextFile, head: bytes, request: Request, origin: str = "") -> TableFile:
    """`origin` describes what the text was converted from, if it was."""
    dialect = sniff(head, file.url, request)
    layout = dialect.layout
    facts = [
        origin or f"separated by {DELIMITERS.get(dialect.delimiter, repr(dialect.delimiter))}",
        "decimal commas" if dialect.decimal == "," else "",
        file.charset or "",
        "with a header" if layout.header.named else "no header",
        f"{TITLE_LINES}: {dialect.title_lines}" if dialect.title_lines else "",
    ]
    return TableFile(
        file.url,
        ", ".join(filter(None, facts)),
        layout.header,
        partial(_pieces, file, dialect),
        dialect.decimal,
        Form(delimiter=dialect.delimiter, decimal=dialect.decimal if dialect.proves_decimal else None),
        tuple(layout.notes),
        layout.index_columns,
    )


def _pieces(file: TextFile, dialect: Dialect, readers: int, in_order: bool) -> list[Piece]:
    size = int(dialect.row_bytes * block_rows(len(dialect.numeric))) + 1
    in_order = in_order or dialect.has_quoted_breaks
    plan = plan_runs(
        file, dialect.start, size, dialect.delimiter if dialect.quoting else None, readers, in_order
    )
    return [partial(_batches, file, dialect, runs) for runs in plan]


def _batches(
    file: TextFile, dialect: Dialect, runs: Callable[[], Iterator[Lines]], verbatim: frozenset[int]
) -> Iterator[Batch]:
    for run in runs():
        text = _regular(run.text, dialect.delimiter, run.is_last)
        if not text or text.isspace():
            continue
        if dialect.keeps_blanks and run.is_last:
            text = text.rstrip(b"\r\n") + b"\n"
        numeric = [is_numeric and at not in verbatim for at, is_numeric in enumerate(dialect.numeric)]
        try:
            table, skipped = _parse(file, dialect, run, text, numeric)
        except pa.ArrowInvalid:  # Some number is not plain, or some row is long: take the slower way.
            try:
                table, skipped = _parse(file, dialect, run, text, [False] * len(numeric))
            except pa.ArrowInvalid as error:
                if "UTF8" in str(error):
                    raise file.wrong_charset() from None
                raise InputError(f"{file.url} cannot be read as a table: {error}") from None
        if run.is_last:
            table = without_footer(table, skipped, dialect.decimal, is_whole=run.number == 0)
        yield Batch(run.number, table, skipped)


def _regular(text: bytes, delimiter: str, is_last: bool) -> bytes:
    """Remove the spaces that Arrow's parser would take for empty values or for the start of one."""
    if is_last:
        text = text.removesuffix(b"\x1a")
    if delimiter == " ":
        return re.sub(rb"(?m)^ +| +(?=[ \r\n]|\Z)", b"", text)
    if b'"' in text and (spaced := f'{delimiter} "'.encode()) in text[: 2**16]:
        # Matching each quoted value whole keeps the search from looking inside one.
        mark = re.escape(spaced[:1])
        return re.sub(rb"(?:(?<![^\n" + mark + rb"]) *)(\"(?>(?:[^\"]+|\"\")*)\")", rb"\1", text)
    return text


def _parse(
    file: TextFile, dialect: Dialect, run: Lines, text: bytes, numeric: list[bool]
) -> tuple[pa.Table, Counter[str]]:
    names = list(dialect.layout.header.names)
    skipped: Counter[str] = Counter()
    ragged = []
    # Numbers are converted much faster from blocks that fit the cache, but no row may outgrow a block.
    block_size = max(2**19, int(200 * dialect.row_bytes)) if any(numeric) else len(text)

    def on_ragged(row: csv.InvalidRow) -> str:
        reason = _reason_to_skip(row.text, dialect.delimiter, text[-2000:] if run.is_last else b"")
        if reason is None:
            ragged.append(row)
            return "error"
        skipped[reason] += 1
        return "skip"

    words = [pa.string() if varies else pa.dictionary(pa.int32(), pa.string()) for varies in dialect.varied]
    try:
        table = csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(use_threads=False, block_size=min(block_size, len(text)) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quoting and '"',
                newlines_in_values=dialect.quoting and b'"' in text,
                invalid_row_handler=on_ragged,
                ignore_empty_lines=not (dialect.keeps_blanks and len(names) == 1),
            ),
            csv.ConvertOptions(
                column_types={
                    name: pa.float64() if numeric[at] else words[at] for at, name in enumerate(names)
                },
                check_utf8=not text.isascii(),
                null_values=_GAPS if len(names) <= _MANY_COLUMNS else _USUAL_GAPS,
                decimal_point=dialect.decimal or ".",
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        before = (b"\n" + text).find(b"\n" + row.text.encode() + b"\r" * text.endswith(b"\r\n") + b"\n")
        line = file.line_at(run.offset) + text.count(b"\n", 0, before)
        raise InputError(
            f"{file.url}, line {line:,}: {quoted(row.text)} has {row.actual_columns} values, but the table "
            f"has {len(names)} columns. Mend or remove the line, and quote any value that holds "
            f"{dialect.delimiter!r}; if that is not the delimiter, pass --delimiter."
        ) from None
    return _without_padding(table, dialect, text, skipped, run.is_last), skipped


def _reason_to_skip(line: str, delimiter: str, ending: bytes) -> str | None:
    """Judge a line with the wrong number of values. `ending` is the end of the file, if this run has it."""
    if not line.replace(delimiter, "").strip():
        return "blank"
    if line.startswith(("#", "```")):
        return "comment"
    if line.encode() in ending:
        if SUMMARY.match(line.partition(delimiter)[0]):
            return "totals"
        if delimiter not in line and len(line.split()) > 1:
            return "footnote"
    return None


def _without_padding(
    table: pa.Table, dialect: Dialect, text: bytes, skipped: Counter[str], is_last: bool
) -> pa.Table:
    """Drop rows with nothing in them, and the headers that joining files end to end leaves inside."""
    numeric = [column for column in table.columns if pa.types.is_floating(column.type)]
    if not all(column.null_count for column in numeric):
        return table
    blank, repeated = (
        np.ones(len(table), bool),
        np.full(len(table), dialect.layout.header.named and not numeric),
    )
    for column in numeric:
        blank &= column.is_null().to_numpy()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if not blank.any() and not repeated.any():
            return table
        if not pa.types.is_floating(column.type):
            codes, spellings = Words.of(column.combine_chunks())
            heading = "" if re.fullmatch(r"column \d+", name) else re.escape(name)
            blank &= matches(spellings, "^$")[codes]
            repeated &= matches(spellings, f"^\ufeff?{heading}$")[codes]
    repeated &= ~blank
    if dialect.keeps_blanks:
        end = np.flatnonzero(~blank).max(initial=-1) + 1
        blank[: end if is_last and len(blank) - end > _EMPTY_TEXTS_AT_END else None] = False
    if blank.any() and numeric:
        # A null may have been spelt NA, and a row of those is a row.
        mark = re.escape(dialect.delimiter).encode()
        if len(re.findall(rb'(?m)^(?:[ "]*' + mark + rb')+[ "]*\r?$', text)) < blank.sum():
            raise pa.ArrowInvalid("blank rows must be told from gaps by their text")
    skipped.update({"blank": int(blank.sum()), "repeated header": int(repeated.sum())})
    return table.filter(~(blank | repeated))
