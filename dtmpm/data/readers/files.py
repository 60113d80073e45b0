"""Open input files as tables, telling their formats by content."""

import re
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from dtmpm.data.readers.arrow import open_arrow
from dtmpm.data.readers.base import Batch, EmptyFile, Piece, Request, TableFile
from dtmpm.data.readers.decimal_mark import DecimalDoubt
from dtmpm.data.readers.delimited import open_delimited
from dtmpm.data.readers.excel import open_workbook
from dtmpm.data.readers.header import Header, listed
from dtmpm.data.readers.input_file import InputFile
from dtmpm.data.readers.json_lines import is_json, open_json
from dtmpm.data.readers.lines import ZIP, TextFile
from dtmpm.data.readers.npy import open_npy
from dtmpm.data.readers.options import NO_FORM, Form, TableOptions
from dtmpm.data.readers.parquet import open_parquet
from dtmpm.data.readers.sources import partition_keys
from dtmpm.data.readers.spelling import name_key
from dtmpm.data.readers.sqlite import open_sqlite
from dtmpm.data.readers.svmlight import is_svmlight, open_svmlight
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError, Remedy

_BINARY: dict[bytes, Callable[[InputFile, Request], TableFile]] = {
    rb"PAR1[^ -~]": open_parquet,
    rb"ARROW1\0|FEA1\0|\xff\xff\xff\xff": open_arrow,
    rb"SQLite format 3\0": open_sqlite,
    rb"\x93NUMPY": open_npy,
    rb"\xd0\xcf\x11\xe0": open_workbook,
}
_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh\d1AY&SY": "bz2",
    rb"\xfd7zXZ\x00": "xz",
    rb"\x28\xb5\x2f\xfd": "zstd",
}
_ZIP_MAGIC = b"PK\x03\x04"
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
# Text of these kinds would pass for a table with a row for each line.
_NO_TABLES = {
    "XML or HTML": rb"(?i)\s*<(\?xml|!doctype|html|table)\b",
    "a list of references in RIS": rb"(.*\n){0,9}TY  ?- \w+\s*\n\w\w  ?-",
    "a list of references in PubMed's format": rb"\s*PMID- \d+\s*\n",
    "a list of references in EndNote's format": rb"\s*%0 .+\n%\w ",
    "a list of references in Web of Science's format": rb"FN .+\nVR \d",
    "a list of references in BibTeX": rb"(\s*%.*\n)*\s*@\w+\s*\{[^\n,]*,\s*\w+\s*=",
}
_SAMPLE_BYTES = 2**18
_MOST_TOPS_KEPT = 64  # The driver holds each, at about a megabyte, until the files are read.
_LEAST_FILES_FOR_TASKS = 8


def open_tables(
    inputs: Sequence[InputFile],
    options: TableOptions,
    expected: Collection[str] = (),
    known: Form = NO_FORM,
    *,
    skips_empty: bool = False,
) -> list[TableFile]:
    """Read the top of each file. One that does not show its decimal mark takes that of another."""
    keep = len(inputs) <= _MOST_TOPS_KEPT
    opener = partial(_table_or_doubt, Request(options, expected, known), keep, skips_empty)
    local = len(inputs) < _LEAST_FILES_FOR_TASKS
    opened = list(run_tasks(opener, [(file,) for file in inputs], title=None, local=local))
    shown = form_of([table for table in opened if isinstance(table, TableFile)], known)
    return [
        table
        if isinstance(table, TableFile) and (table.form.decimal or shown.decimal in (None, table.decimal))
        else _open(Request(options, expected, shown), keep, file)
        for file, table in zip(inputs, opened, strict=True)
        if table is not None
    ]


def open_table(
    file: InputFile, options: TableOptions, expected: Collection[str] = (), known: Form = NO_FORM
) -> TableFile:
    return _open(Request(options, expected, known), True, file)


def form_of(tables: Sequence[TableFile], known: Form = NO_FORM) -> Form:
    """Return the decisions to keep: those that are `known`, and for the rest the first that a file shows."""
    for table in tables:
        known = known.filled_from(table.form)
    return known


def _table_or_doubt(
    request: Request, keep: bool, skips_empty: bool, file: InputFile
) -> TableFile | DecimalDoubt | None:
    try:
        table = _open(request, keep, file)
    except EmptyFile:
        if skips_empty:
            return None
        raise
    except DecimalDoubt as doubt:
        return doubt
    return None if skips_empty and table.header and not table.header.names else table


def _open(request: Request, keep: bool, file: InputFile) -> TableFile:
    with file.probing(keep):
        table = _by_format(file, request)
    options = request.options
    if options.sheet is not None and table.form.sheet is None:
        raise InputError(f"{file.url} has no sheets or tables to choose from. Name none.")
    given = Form(
        options.charset, options.delimiter, options.decimal, options.date_order, header=options.header
    )
    # One partition by itself still has the keys that a model, a store or an option names.
    asked = {
        name: value for name, value in partition_keys(file.url).items() if name_key(name) in request.keys
    }
    return _with_constants(replace(table, form=table.form.filled_from(given)), {**asked, **file.constants})


def _by_format(file: InputFile, request: Request) -> TableFile:
    magic = file.read(16)
    for start, open_format in _BINARY.items():
        if re.match(start, magic):
            return open_format(file, request)
    if not magic.startswith(_ZIP_MAGIC):
        compression = next((name for start, name in _COMPRESSIONS.items() if re.match(start, magic)), None)
        return _open_text(TextFile(file, compression), request)
    members = _members(file)
    if not members or _WORKBOOK_PARTS.intersection(members):
        return open_workbook(file, request)
    member = request.named_part(members, file.url, "files") or members[0]
    if len(members) > 1 and not request.named_part(members, file.url, "files"):
        raise InputError(
            f"{file.url} holds several files: {listed(members)}. Unpack it to read them all, or",
            Remedy("sheet", member, "to read one"),
        )
    table = _open_text(TextFile(file, ZIP, member=member), request)
    return replace(table, form=replace(table.form, sheet=member))


def _members(file: InputFile) -> list[str]:
    try:
        with file.open() as stream:
            names = zipfile.ZipFile(stream).namelist()
    except zipfile.BadZipFile:
        raise InputError(
            f"{file.url} is a truncated or damaged workbook or zip file. Copy it again."
        ) from None
    return [name for name in names if not re.search(r"/$|(^|/)(\.|__MACOSX/)", name)]


def _open_text(file: TextFile, request: Request) -> TableFile:
    with file.open(_SAMPLE_BYTES) as stream:
        start = stream.read(_SAMPLE_BYTES)
    if start[257:263] in (b"ustar\0", b"ustar ") or any(re.match(m, start) for m in (*_BINARY, _ZIP_MAGIC)):
        raise InputError(f"{file.url} is packed, and only text is read from a packed file. Unpack it.")
    file = file.in_charset(request.options.charset or request.known.charset or "utf-8", start)
    head = file.head()
    for kind, opening in _NO_TABLES.items():
        if re.match(opening, head):
            raise InputError(f"{file.url} is {kind}, not a table. Save it as CSV or Parquet.")
    if re.fullmatch(rb"\s*\[\s*\]\s*", head):  # JSON without records.
        raise EmptyFile(f"{file.url} is empty.")
    if is_svmlight(head):
        return open_svmlight(file, head)
    file.require_text(head)
    return (open_json if is_json(head) else open_delimited)(file, head, request)


def _with_constants(table: TableFile, constants: Mapping[str, str | None]) -> TableFile:
    if table.header is None or not constants:
        return table
    own = set(map(name_key, table.header.names))
    extra = {name: value for name, value in constants.items() if name_key(name) not in own}
    header = Header.of([*table.header.names, *extra], table.url, named=table.header.named)
    return replace(table, header=header, pieces=partial(_widened_pieces, table.pieces, extra))


def _widened_pieces(
    pieces: Callable[[int, bool], Sequence[Piece]], extra: dict[str, str | None], readers: int, in_order: bool
) -> list[Piece]:
    return [partial(_widened, piece, extra) for piece in pieces(readers, in_order)]


def _widened(piece: Piece, extra: dict[str, str | None], verbatim: frozenset[int]) -> Iterator[Batch]:
    for batch in piece(verbatim):
        table = batch.table
        for name, value in extra.items():
            table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
        yield replace(batch, rows=table)
