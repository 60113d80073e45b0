"""What must be learnt from the XML of a zipped workbook, because calamine does not tell or tells too late."""

import io
import posixpath
import re
import zipfile
from collections import defaultdict
from xml.etree import ElementTree

from dtmpm.data.readers.spelling import quoted
from dtmpm.errors import InputError

MAX_UNPACKED_BYTES = 384 * 2**20
MAX_CELLS = 2**25
_MAX_SPARSE_CELLS = 2**22
_SPARSE = 20  # Cells of the span for each one that holds a value.
_VALUE = rb'"[^>]*>\s*<(?:\w+:)?(?:v|is|f)\b'
_COLUMN = re.compile(rb' r="([A-Z]{1,3})\d+' + _VALUE)
_LAST_ROW = re.compile(rb'(?s).* r="[A-Z]{1,3}(\d+)' + _VALUE)
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Range = tuple[tuple[int, int], tuple[int, int]]


def unzipped(content: bytes, url: str) -> zipfile.ZipFile | None:
    if not content.startswith(b"PK"):
        return None
    parts = zipfile.ZipFile(io.BytesIO(content))
    size = sum(part.file_size for part in parts.infolist() if part.filename.endswith((".xml", ".bin")))
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{url} unpacks to {size // 2**20:,} MiB, over the limit of {MAX_UNPACKED_BYTES // 2**20} MiB "
            "for a workbook. Save it as CSV."
        )
    return parts


def require_compact(parts: zipfile.ZipFile, sheet: str, url: str) -> None:
    """Calamine takes memory for every cell up to the furthest value, so that is found first."""
    text = _sheet_xml(parts, sheet)
    if not (last := _LAST_ROW.match(text)):
        return
    columns = _COLUMN.findall(text)
    letters, row = max(set(columns), key=lambda name: (len(name), name)), int(last[1])
    width = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
    if row * width > (limit := min(max(_SPARSE * len(columns), _MAX_SPARSE_CELLS), MAX_CELLS)):
        raise InputError(
            f"Sheet {quoted(sheet)} of {url} reaches to {letters.decode()}{row}, over the limit of {limit:,} "
            f"cells for a sheet with {len(columns):,} values. Delete the stray cells outside the table."
        )


def _sheet_xml(parts: zipfile.ZipFile, sheet: str) -> bytes:
    """Return nothing for a workbook of another kind than .xlsx."""
    names = {name.lower(): name for name in parts.namelist()}
    listings = [names.get(name) for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")]
    if None in listings:
        return b""
    book, links = (ElementTree.fromstring(parts.read(name or "")) for name in listings)
    entries = (entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == sheet)
    ids = [value for entry in entries for key, value in entry.items() if key.endswith("}id")]
    targets = [link.get("Target", "") for link in links if link.get("Id") in ids]
    name = names.get(posixpath.join("xl", *targets[:1]).lstrip("/").lower())
    return parts.read(name) if name else b""


def is_open_document(parts: zipfile.ZipFile) -> bool:
    return "content.xml" in parts.namelist()


def open_document_merges(parts: zipfile.ZipFile, sheet: str) -> list[Range]:
    text = parts.read("content.xml")
    merges: dict[str | None, list[Range]] = defaultdict(list)
    name, row, column = None, 0, 0
    events = ElementTree.iterparse(io.BytesIO(text), ("start", "end")) if b"-spanned=" in text else ()
    for event, element in events:
        tag = element.tag.removeprefix(_ODS)
        if event == "start":
            if tag == "table":
                name, row = element.get(f"{_ODS}name"), 0
        elif tag == "table-row":
            row, column = row + _number(element, "rows-repeated"), 0
            element.clear()
        elif tag in ("table-cell", "covered-table-cell"):
            down, across = _number(element, "rows-spanned"), _number(element, "columns-spanned")
            if down * across > 1:
                merges[name].append(((row, column), (row + down - 1, column + across - 1)))
            column += _number(element, "columns-repeated")
    return merges[sheet]


def _number(element: ElementTree.Element, of: str) -> int:
    return int(element.get(f"{_ODS}number-{of}", 1))
