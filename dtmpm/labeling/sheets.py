"""A sheet: some rows of a dataset as a CSV file, with an empty label column for a person to fill in."""

import codecs
import re
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dtmpm import files
from dtmpm.core.arrays import Ints
from dtmpm.data.dataset import Dataset
from dtmpm.data.labels.files import MARK_PREFIX, name_in_sheet
from dtmpm.data.readers.cells import csv_header, csv_rows, protect
from dtmpm.data.readers.columns import in_full
from dtmpm.errors import InputError
from dtmpm.outputs import keep_typed_labels, require_free
from dtmpm.runs.rows import ids_of

REVIEW = "review"  # In place of an audit's code.

_CELL_CHARACTERS = 32_000  # Excel spills a longer cell into the next row.
_SHEET_COLUMNS = 1_000
_HEADER_BYTES = 2**18

# Ids that no spreadsheet rewrites: short whole numbers, and words that are no date or truth value.
_STURDY_ID = re.compile(r"0|-?[1-9]\d{0,10}|(?!true$|false$)[a-z_][\w.@/:-]*", re.IGNORECASE | re.ASCII)
_MONTH_AND_NUMBER = re.compile(
    r"(jan|feb|m[aä]|mrz|apr|ju[nli]|aug|sep|o[ck]t|nov|de[cz])[a-z]*[\d./-]+", re.IGNORECASE
)


def require_sheet(out: str, overwrite: bool, inputs: Sequence[str]) -> None:
    if not out.lower().endswith(".csv"):
        raise InputError(f"A sheet is written as CSV. Give --out a name that ends in .csv, not {out}.")
    require_free(out, overwrite, inputs, is_sheet=True)


def is_sheet(url: str) -> bool:
    filesystem, path = files.filesystem(url)
    if not filesystem.isfile(path):
        return False
    with filesystem.open(path) as file:
        # A spreadsheet may have saved it in UTF-16, or with a line before the header.
        lines = file.read(_HEADER_BYTES).replace(b"\0", b"").splitlines()[:2]
    return any(f"{MARK_PREFIX}origin".encode() in line for line in lines)


def write_sheet(out: str, dataset: Dataset, rows: Ints, marks: Mapping[str, Sequence[str]]) -> None:
    """`marks` are notes to ourselves, such as each row's origin. They stand in the last columns."""
    originals = dataset.originals(rows)
    names = list(map(name_in_sheet, originals.column_names[:_SHEET_COLUMNS]))
    ids = pa.array([_for_spreadsheet(name) for name in ids_of(dataset.source(), rows)], pa.string())
    columns = [ids, pa.nulls(len(rows), pa.string()), *map(_fitted, originals.columns[:_SHEET_COLUMNS])]
    sheet = pa.table(
        [*columns, *(pa.array(values, pa.string()) for values in marks.values())],
        names=["id", "label", *names, *(MARK_PREFIX + name for name in marks)],
    )
    content = csv_header(sheet.column_names) + csv_rows(sheet)
    keep_typed_labels(out, is_sheet=True)  # It may have been saved while the job ran.
    with files.replacing(out, durable=True) as file:
        file.write(content if content.isascii() else codecs.BOM_UTF8 + content)  # Or Excel misreads it.


def _fitted(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_slice_codeunits(in_full(column), 0, _CELL_CHARACTERS)


def _for_spreadsheet(name: str) -> str:
    """Put an apostrophe before an id that might come back as another number or as a date.

    >>> print(*map(_for_spreadsheet, ["17", "inv-7", "007", "1E5", "3-4", "MAR1", "9007199254740993"]))
    17 inv-7 '007 '1E5 '3-4 'MAR1 '9007199254740993
    """
    if _STURDY_ID.fullmatch(name) and not _MONTH_AND_NUMBER.fullmatch(name):
        return name
    # What looks like a formula gets its apostrophe when the sheet is written.
    return name if protect(pa.array([name]))[0].as_py() != name else f"'{name}"
