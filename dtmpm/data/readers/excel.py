"""Read a sheet of a workbook by turning it into CSV, so that titles and totals are handled in one place."""

import csv
import io
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import ParseError

from dtmpm.data.readers.base import EmptyFile, Request, TableFile
from dtmpm.data.readers.delimited import open_delimited
from dtmpm.data.readers.header import listed
from dtmpm.data.readers.input_file import InputFile
from dtmpm.data.readers.layout import TITLE_ROWS
from dtmpm.data.readers.lines import TextFile
from dtmpm.data.readers.options import NO_FORM
from dtmpm.data.readers.spelling import name_key, quoted, spell_number
from dtmpm.data.readers.workbook_parts import (
    MAX_CELLS,
    Range,
    is_open_document,
    open_document_merges,
    require_compact,
    unzipped,
)
from dtmpm.errors import DtmpmWarning, InputError, Remedy

MAX_WORKBOOK_BYTES = 2**27
_STRAY_CELLS = 3


class _Book:
    """Loads a sheet only once it is known to fit in memory."""

    def __init__(self, content: bytes, url: str) -> None:
        from python_calamine import CalamineWorkbook

        self._url, self._parts = url, unzipped(content, url)
        self._book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        self._is_open_document = self._parts is not None and is_open_document(self._parts)
        self.listing = self._book.sheets_metadata

    def sheet(self, name: str) -> Any:
        if self._parts is not None:
            require_compact(self._parts, name, self._url)
        sheet = self._book.get_sheet_by_name(name, load_merged_cells=not self._is_open_document)
        if sheet.height * sheet.width > MAX_CELLS:
            raise InputError(
                f"Sheet {quoted(name)} of {self._url} spans more than the limit of {MAX_CELLS:,} cells. "
                "Delete any stray cells outside the table, or save it as CSV."
            )
        return sheet

    def merges(self, sheet: Any) -> Sequence[Range]:
        if self._parts is not None and self._is_open_document:
            return open_document_merges(self._parts, sheet.name)
        return sheet.merged_cell_ranges


def open_workbook(file: InputFile, request: Request) -> TableFile:
    from python_calamine import CalamineError

    if file.size > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"{file.url} is over the limit of {MAX_WORKBOOK_BYTES // 2**20} MiB for a workbook. "
            "Save it as CSV."
        )
    try:
        sheet, notes = _choose(book := _Book(file.read(), file.url), file.url, request)
        rows = _unmerged(sheet, book.merges(sheet))
    except (CalamineError, zipfile.BadZipFile, zlib.error, ParseError) as error:
        raise InputError(f"{file.url} cannot be read as a workbook ({error}). Save it as CSV.") from None
    if strays := _cut_strays(rows):
        notes.append(DtmpmWarning(f"Skipped in {file.url} as cells outside the table: {listed(strays)}."))
    # A cell of text may hold a number too, so both kinds must have the same decimal mark.
    mark = request.options.decimal or ("," if request.known.sheet and request.known.decimal == "," else None)
    text = io.StringIO()
    csv.writer(text).writerows(
        [spell_number(cell).replace(".", mark or ".") if isinstance(cell, float) else cell for cell in row]
        for row in rows
    )
    if not mark and any(isinstance(cell, float) and cell % 1 for row in rows for cell in row):
        mark = "."
    options = replace(request.options, delimiter=",", decimal=mark)
    converted = TextFile(InputFile.holding(file.url, text.getvalue().encode()))
    as_csv = Request(options, request.expected, replace(NO_FORM, header=request.known.header))
    table = open_delimited(converted, converted.head(), as_csv, origin=f"sheet {quoted(sheet.name)}")
    form = replace(table.form, sheet=sheet.name, delimiter=None)
    return replace(table, form=form, notes=(*notes, *table.notes))


def _choose(book: _Book, url: str, request: Request) -> tuple[Any, list[DtmpmWarning]]:
    """Return the sheet that was named, or else the fullest of those with the columns that were asked for."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    listing = [sheet for sheet in book.listing if sheet.typ == SheetTypeEnum.WorkSheet]
    visible = [sheet.name for sheet in listing if sheet.visible == SheetVisibleEnum.Visible]
    if name := request.named_part([sheet.name for sheet in listing], url, "sheets"):
        others = [] if request.options.sheet else [other for other in visible if other != name]
        # The name is that of an earlier file's sheet. A sheet for a later year may have been added since.
        sheet = book.sheet(name)
        twins = [other for other in others if _headings(book.sheet(other)) == _headings(sheet)]
        return sheet, _unread(url, name, twins)
    sheets = [sheet for sheet in map(book.sheet, visible) if sheet.height]
    if not sheets:
        raise EmptyFile(f"{url} is empty.")
    hits = {sheet.name: len(request.keys & _top_cells(sheet)) for sheet in sheets}
    fitting = [sheet for sheet in sheets if hits[sheet.name] == max(hits.values())]
    fullest = max(fitting, key=lambda sheet: sheet.height * sheet.width)
    first = next(sheet for sheet in fitting if hits[sheet.name] or _headings(sheet) == _headings(fullest))
    if first is not fullest:
        raise InputError(
            f"{url} has the table's columns on sheet {quoted(first.name)}, and on the larger "
            f"{quoted(fullest.name)}.",
            Remedy("sheet", first.name, "or another, to choose"),
        )
    others = [sheet.name for sheet in fitting if sheet is not fullest and min(sheet.height, sheet.width) > 1]
    return fullest, _unread(url, fullest.name, others)


def _unread(url: str, name: str, others: list[str]) -> list[DtmpmWarning]:
    problem = f"Of {url}, only sheet {quoted(name)} was read, and not {listed(others)}."
    return [DtmpmWarning(problem, Remedy("sheet", when="to choose"))] if others else []


def _top_cells(sheet: Any) -> set[str]:
    return {name_key(str(cell)) for row in sheet.to_python(nrows=TITLE_ROWS) for cell in row}


def _headings(sheet: Any) -> set[str]:
    """Return the cells of the first row that is as full as any near it."""
    rows = [[cell for cell in row if cell != ""] for row in sheet.to_python(nrows=TITLE_ROWS)]
    return {name_key(str(cell)) for cell in max(rows, key=len, default=[])}


def _unmerged(sheet: Any, merges: Sequence[Range]) -> list[list[Any]]:
    """Return the rows, with a merged cell's value in each cell of data that it covers."""
    rows = sheet.to_python()
    if not rows:
        return rows
    top, left = sheet.start
    numbered = (at for at, row in enumerate(rows) if any(isinstance(cell, int | float) for cell in row))
    first_data = next(numbered, len(rows))
    for (row, column), (last_row, last_column) in merges:
        row, column = row - top, column - left
        if not (0 <= row < len(rows) and 0 <= column < len(rows[row])):
            continue
        # Across a title, a heading or a footnote, the merge is only for looks.
        is_data = row >= first_data and sum(cell != "" for cell in rows[row]) > max(len(rows[row]) / 2, 1)
        width = min(last_column - left + 1, len(rows[row])) - column if is_data else 1
        for covered in rows[row : last_row - top + 1]:
            if covered is rows[row] or any(cell != "" for cell in covered):
                covered[column : column + width] = [rows[row][column]] * width
    return rows


def _cut_strays(rows: list[list[Any]]) -> list[str]:
    """Remove and return a few cells that lie beyond an empty column, to the right of the table."""
    fullest = max(rows[:TITLE_ROWS], key=lambda row: len(row) - row.count(""), default=[])
    width = max((at + 1 for at, cell in enumerate(fullest) if cell != ""), default=len(fullest))
    if width == len(fullest) or any(row[width] != "" for row in rows):
        return []
    strays = [str(cell) for row in rows for cell in row[width:] if cell != ""]
    if len(strays) > _STRAY_CELLS:
        return []
    for row in rows:
        del row[width:]
    while rows[-1].count("") == width:
        rows.pop()
    return strays
