"""Read Parquet files, a few row groups a task."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from dtmpm.data.readers.base import Batch, Piece, TableFile
from dtmpm.data.readers.header import Header
from dtmpm.engine.source import block_rows
from dtmpm.errors import InputError
from dtmpm.files import filesystem


def open_parquet(url: str) -> TableFile:
    with _opened(url) as file:
        # pandas saves an unnamed index under such a name; it was no column to the user.
        columns = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    return TableFile(url, "Parquet", Header.of(columns, url), partial(_pieces, url, columns, sizes))


@contextmanager
def _opened(url: str) -> Iterator[ParquetFile]:
    files, path = filesystem(url)
    with files.open(path, "rb") as stream:
        try:
            yield ParquetFile(stream, buffer_size=2**18, pre_buffer=False, page_checksum_verification=True)
        except (pa.ArrowInvalid, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise InputError(f"{url} is a truncated or damaged Parquet file ({error}).") from None


def _pieces(url: str, columns: list[str], sizes: list[int], readers: int, in_order: bool) -> list[Piece]:
    pieces: list[Piece] = []
    groups, start, rows = [], 0, 0
    for group, size in enumerate(sizes):
        groups.append(group)
        rows += size
        if rows and (rows >= 0.75 * block_rows(len(columns)) or group == len(sizes) - 1):
            pieces.append(partial(_batches, url, columns, groups, start, rows))
            groups, start, rows = [], start + rows, 0
    return pieces


def _batches(
    url: str, columns: list[str], groups: list[int], start: int, rows: int, verbatim: frozenset[int]
) -> Iterator[Batch]:
    count = max(round(rows / block_rows(len(columns))), 1)
    with _opened(url) as file:
        wanted = set(columns)
        kept = [at for at, name in enumerate(file.schema_arrow.names) if name in wanted]
        for batch in file.iter_batches(-(-rows // count), groups, use_threads=False):
            yield Batch(start, pa.Table.from_batches([batch]).select(kept))
            start += len(batch)
