"""Read a table or a view of an SQLite database, which is never written to."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

import pyarrow as pa

from dtmpm import files
from dtmpm.data.readers.arrow import array_of, plain
from dtmpm.data.readers.base import Batch, Piece, Request, TableFile
from dtmpm.data.readers.header import Header, listed
from dtmpm.data.readers.input_file import InputFile
from dtmpm.data.readers.options import Form
from dtmpm.data.readers.spelling import name_key, quoted
from dtmpm.engine.source import block_rows
from dtmpm.errors import InputError, Remedy

_FETCHED_VALUES = 2**17  # Python objects take ten times the room of Arrow's values, so few are held at once.
_TABLES = """SELECT name, sql LIKE 'CREATE VIRTUAL%' FROM sqlite_master
    WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"""
# The tables in which the full-text, R*Tree and vector extensions keep a virtual table's contents.
_SHADOW = re.compile(
    r"_(data|idx|content|docsize|config|seg(ments|dir)|stat|node|parent|rowids?|info|auxiliary|index"
    r"|(vector_|metadata)?chunks\d*|metadatatext\d+)"
)


def open_sqlite(file: InputFile, request: Request) -> TableFile:
    if not files.is_local(file.url):
        raise InputError(f"{file.url} is an SQLite database, which can only be read from a disk. Copy it.")
    with _connected(file.url) as database:
        tables = dict(database.execute(_TABLES).fetchall())
        named = request.named_part(list(tables), file.url, "tables")
        table = named or _only_table(database, tables, file, request)
        header = Header.of(_columns(database, table), file.url)
    # One reader in one transaction sees one state of a database that is in use.
    pieces: list[Piece] = [partial(_batches, file.url, table, header.names)]
    description = f"SQLite table {quoted(table)}"
    return TableFile(
        file.url, description, header, lambda readers, in_order: pieces, request.decimal, Form(sheet=table)
    )


@contextmanager
def _connected(path: str) -> Iterator[sqlite3.Connection]:
    real = Path(path).resolve()
    with real.open("rb") as stream:
        is_logged = stream.read(20)[18:] == b"\2\2"
    # A reader in WAL mode would make a log that it cannot remove. With no log, nobody has the database open.
    mode = "immutable=1" if is_logged and not Path(f"{real}-wal").exists() else "mode=ro"
    try:
        with closing(sqlite3.connect(f"{real.as_uri()}?{mode}", uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be read as an SQLite database ({error}).") from None


def _rows_of(table: str) -> str:
    return 'SELECT * FROM "{}"'.format(table.replace('"', '""'))


def _columns(database: sqlite3.Connection, table: str) -> list[str]:
    return [column[0] for column in database.execute(f"{_rows_of(table)} LIMIT 0").description]


def _only_table(
    database: sqlite3.Connection, is_virtual: dict[str, bool], file: InputFile, request: Request
) -> str:
    """Return the one table with the most of the columns that were asked for, and not its index."""
    owners = [name for name in is_virtual if is_virtual[name]]
    names = [
        name
        for name in is_virtual
        if not any(name.startswith(owner) and _SHADOW.fullmatch(name, len(owner)) for owner in owners)
    ]
    if not names:
        raise InputError(f"{file.url} is an SQLite database with no tables.")
    hits = {}
    for name in names:
        with suppress(sqlite3.OperationalError):  # A view of what is gone, or a table of an extension.
            hits[name] = (
                len(request.keys & set(map(name_key, _columns(database, name)))),
                not is_virtual[name],
            )
    best = [name for name in hits if hits[name] == max(hits.values())] or names[:1]
    if len(best) > 1:
        raise InputError(
            f"{file.url} has several tables: {listed(list(hits))}.",
            Remedy("sheet", best[0], "or another, to choose"),
        )
    return best[0]


def _batches(path: str, table: str, names: tuple[str, ...], verbatim: frozenset[int]) -> Iterator[Batch]:
    usual_rows = block_rows(len(names))
    step = min(max(_FETCHED_VALUES // len(names), 1), usual_rows)
    with _connected(path) as database:
        cursor = database.execute(_rows_of(table))
        for number in count():
            fetched = (cursor.fetchmany(step) for _ in range(usual_rows // step))
            parts = [list(map(array_of, zip(*rows, strict=True))) for rows in fetched if rows]
            if not parts:
                return
            yield Batch(number, pa.table(list(map(_joined, zip(*parts, strict=True))), names=list(names)))


def _joined(parts: tuple[pa.Array, ...]) -> pa.ChunkedArray | pa.Array:
    """SQLite lets each value have its own type."""
    kinds = {part.type for part in parts} - {pa.null()}
    if len(kinds) > 1:
        return plain(pa.chunked_array([array_of([value for part in parts for value in part.to_pylist()])]))
    return plain(pa.chunked_array([part.cast(next(iter(kinds), pa.null())) for part in parts]))
