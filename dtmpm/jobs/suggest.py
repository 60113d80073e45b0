"""The suggest job: a sheet of the rows most worth labelling, to be filled in and given to `fit`."""

import codecs
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dtmpm import files
from dtmpm.core.arrays import Ints
from dtmpm.engine.cluster import connect
from dtmpm.engine.source import Source
from dtmpm.errors import InputError
from dtmpm.jobs.inputs import Input, opened
from dtmpm.jobs.outputs import require_free
from dtmpm.jobs.run_rows import ids_of, pass_bytes, reopen
from dtmpm.learners.suggest import suggest_rows
from dtmpm.readers.cells import csv_header, csv_rows, protect
from dtmpm.readers.options import TableOptions
from dtmpm.store.dataset import Dataset
from dtmpm.store.labels import with_labels
from dtmpm.store.runs import Run

_CELL_CHARACTERS = 32_000  # Excel spills a longer cell into the next row.
_SHEET_COLUMNS = 1_000

# Ids that no spreadsheet rewrites: short whole numbers, and words that are no date or truth value.
_STURDY_ID = re.compile(r"0|-?[1-9]\d{0,10}|(?!true$|false$)[a-z_][\w.@/:-]*", re.IGNORECASE | re.ASCII)
_MONTH_AND_NUMBER = re.compile(
    r"(jan|feb|m[aä]|mrz|apr|ju[nli]|aug|sep|o[ck]t|nov|de[cz])[a-z]*[\d./-]+", re.IGNORECASE
)


def suggest_for_run(
    run: Run,
    out: str,
    count: int,
    *,
    seed: int = 0,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> int:
    """Write the rows that the run is unsure of, and return their number."""
    _require_sheet(out, overwrite, [run.url, *run.sources])
    with connect(workers, scheduler, size=pass_bytes(run), preload=[__name__]):
        dataset, source = reopen(run)
        return _write_sheet(out, dataset, source, suggest_rows(source, run.model, count, seed=seed))


def suggest_for_input(
    data: Input,
    out: str,
    count: int,
    table: TableOptions,
    labels: Sequence[str] = (),
    *,
    seed: int = 0,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> int:
    """Write typical rows, unlike any that have a label, and return their number."""
    _require_sheet(out, overwrite, [*data.urls, *labels])
    with (
        connect(workers, scheduler, size=data.size(), preload=[__name__]),
        opened(data, table, out) as stored,
    ):
        source = (with_labels(stored, labels) if labels else stored).source()
        return _write_sheet(out, stored, source, suggest_rows(source, None, count, seed=seed))


def _require_sheet(out: str, overwrite: bool, inputs: Sequence[str]) -> None:
    if not out.lower().endswith(".csv"):
        raise InputError(f"Suggestions are written as CSV. Give --out a name that ends in .csv, not {out}.")
    require_free(out, overwrite, inputs)


def _write_sheet(out: str, dataset: Dataset, source: Source, rows: Ints) -> int:
    if len(rows) == 0:
        raise InputError("There is nothing to suggest: every row has a label, or repeats one that has.")
    originals = dataset.originals(rows)
    names = [
        f"{name} (original)" if name.strip().lower() in ("id", "label") else name
        for name in originals.column_names[:_SHEET_COLUMNS]
    ]
    ids = pa.array([_for_spreadsheet(name) for name in ids_of(source, rows)])
    columns = [ids, pa.nulls(len(rows), pa.string()), *map(_fitted, originals.columns[:_SHEET_COLUMNS])]
    sheet = pa.table(columns, names=["id", "label", *names])
    content = csv_header(sheet.column_names) + csv_rows(sheet)
    with files.replacing(out) as file:
        file.write(content if content.isascii() else codecs.BOM_UTF8 + content)  # Or Excel misreads it.
    return len(rows)


def _fitted(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_slice_codeunits(column.cast(pa.string()), 0, _CELL_CHARACTERS)


def _for_spreadsheet(name: str) -> str:
    """Put an apostrophe before an id that might come back as another number or as a date.

    >>> print(*map(_for_spreadsheet, ["17", "inv-7", "007", "1E5", "3-4", "MAR1", "9007199254740993"]))
    17 inv-7 '007 '1E5 '3-4 'MAR1 '9007199254740993
    """
    if _STURDY_ID.fullmatch(name) and not _MONTH_AND_NUMBER.fullmatch(name):
        return name
    # What looks like a formula gets its apostrophe when the sheet is written.
    return name if protect(pa.array([name]))[0].as_py() != name else f"'{name}"
