"""Read Parquet files, a few row groups a task."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import pyarrow as pa
from pyarrow.parquet import FileMetaData, ParquetFile, RowGroupMetaData

from dtmpm.data.readers.arrow import Selection, damage_named
from dtmpm.data.readers.base import Batch, Piece, Request, TableFile
from dtmpm.data.readers.header import Header
from dtmpm.data.readers.input_file import InputFile
from dtmpm.engine.source import block_rows
from dtmpm.files import is_local

_MAX_SENT_FOOTER_BYTES = 2**20  # A smaller footer goes with each task, so that none downloads it again.
_MAX_FETCHED_BYTES = 2**28  # Row groups up to this size are downloaded whole, in a few large requests.
_MANY_COLUMNS = 2000
_CODE_BYTES = 2  # A column of words that takes less a row is stored as codes into a short list.


class _Groups(NamedTuple):
    numbers: list[int]
    first_row: int
    n_rows: int
    n_bytes: int
    coded: Sequence[int] = ()


def open_parquet(file: InputFile, request: Request) -> TableFile:
    with _opened(file) as parquet:
        metadata = parquet.metadata
        selection = Selection.of(parquet.schema_arrow, metadata.num_rows, request)
        words = _columns_of_words(parquet)
    if file.schema is not None:
        selection = selection.among(file.schema)
    header = Header.of(selection.names, file.url)
    usual_rows = block_rows(_values_in_a_row(metadata))
    is_sent = not is_local(file.url) and metadata.serialized_size <= _MAX_SENT_FOOTER_BYTES
    pieces: list[Piece] = [
        partial(_batches, file, metadata if is_sent else None, selection, groups, usual_rows)
        for groups in _share_out(metadata, usual_rows, words)
    ]
    return TableFile(file.url, "Parquet", header, lambda readers, in_order: pieces, request.decimal)


@contextmanager
def _opened(
    file: InputFile, metadata: FileMetaData | None = None, whole: bool = False, coded: Sequence[int] = ()
) -> Iterator[ParquetFile]:
    with file.open() as stream, damage_named(file.url, "Parquet"):
        yield ParquetFile(
            stream,
            metadata=metadata,
            read_dictionary=list(coded),
            buffer_size=2**22 if file.is_downloaded else 2**18,
            pre_buffer=whole,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # Nanoseconds overflow after 2262, and 9999 means "no end".
        )


def _values_in_a_row(metadata: FileMetaData) -> int:
    """A column of lists counts for as many values as it holds."""
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        if group.num_rows:
            return sum(group.column(at).num_values for at in range(group.num_columns)) // group.num_rows
    return 1


def _columns_of_words(parquet: ParquetFile) -> list[int]:
    """Only where no column is nested are Parquet's columns numbered as Arrow's."""
    kinds = parquet.schema_arrow.types
    if len(kinds) != parquet.metadata.num_columns:
        return []
    return [at for at, kind in enumerate(kinds) if kind in (pa.string(), pa.large_string())]


def _coded(group: RowGroupMetaData, words: Sequence[int]) -> list[int]:
    return [at for at in words if group.column(at).total_uncompressed_size < _CODE_BYTES * group.num_rows]


def _share_out(metadata: FileMetaData, usual_rows: int, words: Sequence[int]) -> Iterator[_Groups]:
    numbers, first_row, n_rows, n_bytes = [], 0, 0, 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        numbers.append(number)
        n_rows, n_bytes = n_rows + group.num_rows, n_bytes + group.total_byte_size
        if n_rows and (n_rows >= 0.75 * usual_rows or number == metadata.num_row_groups - 1):
            # Arrow ends a batch of codes with its row group, which would cut joined groups anew.
            yield _Groups(
                numbers, first_row, n_rows, n_bytes, _coded(group, words) if len(numbers) == 1 else ()
            )
            numbers, first_row, n_rows, n_bytes = [], first_row + n_rows, 0, 0


def _batches(
    file: InputFile,
    metadata: FileMetaData | None,
    selection: Selection,
    groups: _Groups,
    usual_rows: int,
    verbatim: frozenset[int],
) -> Iterator[Batch]:
    count, start = max(round(groups.n_rows / usual_rows), 1), groups.first_row
    is_fetched = file.is_downloaded and groups.n_bytes <= _MAX_FETCHED_BYTES
    with _opened(file, metadata, is_fetched, groups.coded) as parquet:
        for rows in _read(parquet, groups, -(-groups.n_rows // count)):
            for at in groups.coded:
                rows = rows.set_column(at, rows.column_names[at], _as_they_come(rows.column(at)))
            yield Batch(start, selection.take(rows, start))
            start += len(rows)


def _as_they_come(column: pa.ChunkedArray) -> pa.Array:
    """Number only these rows' words, in order, so that the segment is the same as from plain text."""
    coded = column.combine_chunks()
    renumbered = coded.indices.dictionary_encode(null_encoding="encode")
    words = coded.dictionary.take(renumbered.dictionary).cast(pa.string())
    return pa.DictionaryArray.from_arrays(renumbered.indices, words)


def _read(parquet: ParquetFile, groups: _Groups, step: int) -> Iterator[pa.Table]:
    names = parquet.schema_arrow.names
    if len(set(names)) < max(len(names), _MANY_COLUMNS) or groups.n_bytes > _MAX_FETCHED_BYTES:
        for batch in parquet.iter_batches(step, groups.numbers, use_threads=False):
            yield pa.Table.from_batches([batch])
        return
    # A reader takes 15 kB for each column that it has open, however few its rows.
    fields = []
    for first in range(0, len(names), _MANY_COLUMNS):
        wanted = names[first : first + _MANY_COLUMNS]
        fields += parquet.read_row_groups(groups.numbers, wanted, use_threads=False).columns
    table = pa.table(fields, names=names)
    yield from (table.slice(start, step) for start in range(0, len(table), step))
