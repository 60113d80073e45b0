"""Read Feather and Arrow files, and make plain the typed columns of any format that Arrow holds."""

import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa

from dtmpm.data.readers.base import Batch, Piece, Request, TableFile
from dtmpm.data.readers.header import SAVED_INDEX, Header
from dtmpm.data.readers.input_file import InputFile
from dtmpm.data.readers.spelling import name_key
from dtmpm.data.readers.vectors import unpack_vectors
from dtmpm.engine.source import block_rows
from dtmpm.errors import InputError

_PIECE_BYTES = 2**25


@dataclass(frozen=True)
class Selection:
    """The columns that a user sees in a file: those at `positions`, then perhaps an index that counts."""

    names: tuple[str, ...]
    positions: tuple[int, ...]
    counter: range | None = None

    @classmethod
    def of(cls, schema: pa.Schema, n_rows: int | None, request: Request) -> "Selection":
        """An index that pandas or Dask saved was no column to the user, unless they ask for it by name."""
        wanted = request.keys
        kept = {
            at: name
            for at, name in enumerate(schema.names)
            if not SAVED_INDEX.fullmatch(name) or name_key(name) in wanted
        }
        wanted = wanted - set(map(name_key, kept.values()))
        for index in (schema.pandas_metadata or {}).get("index_columns", ()):
            if isinstance(index, dict) and name_key(str(index["name"])) in wanted:
                counter = range(index["start"], index["stop"], index["step"])
                if len(counter) == n_rows:  # Else the rows were filtered since, and the index is stale.
                    return cls((*kept.values(), str(index["name"])), tuple(kept), counter)
        return cls(tuple(kept.values()), tuple(kept))

    def among(self, names: Collection[str]) -> "Selection":
        keys = set(map(name_key, names))
        kept = {
            at: name for at, name in zip(self.positions, self.names, strict=False) if name_key(name) in keys
        }
        return Selection(tuple(kept.values()), tuple(kept))

    def take(self, rows: pa.Table, first_row: int) -> pa.Table:
        columns = [plain(rows.column(at)) for at in self.positions]
        if self.counter is not None:
            columns.append(pa.array(self.counter[first_row : first_row + len(rows)], pa.int64()))
        return pa.table(columns, names=list(self.names))


def plain(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Turn types that Arrow cannot compute on into the numbers or text that their user sees."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == "arrow.bool8":
            return column.cast(pa.bool_())
        return plain(pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type))
    if pa.types.is_float16(kind):
        return column.cast(pa.float32())
    if pa.types.is_string_view(kind):
        return column.cast(pa.string())
    if pa.types.is_fixed_size_binary(kind) and kind.byte_width == 16:
        return pa.array([raw and str(uuid.UUID(bytes=raw)) for raw in column.to_pylist()], pa.string())
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind):
        try:
            return column.cast(pa.string())
        except pa.ArrowInvalid:  # Not text, but vectors, a hash or the like.
            if (vectors := unpack_vectors(column.combine_chunks())) is not None:
                return vectors
            return pa.array([None if raw is None else raw.hex() for raw in column.to_pylist()], pa.string())
    return column


def array_of(values: Sequence[object]) -> pa.Array:
    """Return Python values as one column. Those that share no type are read as their text."""
    try:
        if {*map(type, values)} - {type(None)} not in ({bool, int}, {bool, float}, {bytes, str}):
            return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeEncodeError):
        pass
    return pa.array([None if value is None else mended(str(value)) for value in values], pa.string())


def mended(text: str) -> str:
    """Replace half a character, which JSON and Python can hold where a text was cut, and UTF-8 cannot."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def in_blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Join small batches and cut large ones, to about a block each."""
    held: list[pa.RecordBatch] = []
    n_rows = 0
    for batch in filter(len, batches):
        held.append(batch)
        if (n_rows := n_rows + len(batch)) >= (usual := block_rows(_values_in_a_row(batch))):
            table = pa.Table.from_batches(held)
            step = -(-n_rows // round(n_rows / usual))
            yield from (table.slice(start, step) for start in range(0, n_rows, step))
            held, n_rows = [], 0
    if held:
        yield pa.Table.from_batches(held)


def _values_in_a_row(batch: pa.RecordBatch) -> int:
    """A column of lists counts for as many values as it holds."""
    return max(batch.num_columns, batch.nbytes // (8 * len(batch)))


def open_arrow(file: InputFile, request: Request) -> TableFile:
    with _opened(file) as stream:
        if file.read(6) == b"ARROW1":
            reader = pa.ipc.open_file(stream)
            schema, n_batches = reader.schema, reader.num_record_batches
        else:
            schema, n_batches = _streamed(stream).schema, None
        indices = (schema.pandas_metadata or {}).get("index_columns", ())
        is_counted = any(
            isinstance(index, dict) and name_key(str(index["name"])) in request.keys for index in indices
        )
        n_rows = sum(map(len, _record_batches(stream, None))) if is_counted else None
    selection = Selection.of(schema, n_rows, request)
    spans: list[range | None] = [None]
    if n_batches and selection.counter is None:
        count = min(-(-file.size // _PIECE_BYTES), n_batches)
        spans = [range(part[0], part[-1] + 1) for part in np.array_split(np.arange(n_batches), count)]
    pieces: list[Piece] = [partial(_batches, file, selection, span) for span in spans]
    header = Header.of(selection.names, file.url)
    return TableFile(file.url, "Arrow", header, lambda readers, in_order: pieces, request.decimal)


@contextmanager
def _opened(file: InputFile) -> Iterator[IO[bytes]]:
    with file.open() as stream, damage_named(file.url, "Arrow"):
        yield stream


@contextmanager
def damage_named(url: str, format_name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise InputError(f"{url} is a truncated or damaged {format_name} file ({error}).") from None


def _streamed(stream: IO[bytes]) -> pa.RecordBatchReader:
    """Open an Arrow stream, or the first version of Feather, which has no batches."""
    from pyarrow import feather

    is_feather = stream.read(4) == b"FEA1"
    stream.seek(0)
    return feather.read_table(stream).to_reader() if is_feather else pa.ipc.open_stream(stream)


def _record_batches(stream: IO[bytes], span: range | None) -> Iterable[pa.RecordBatch]:
    stream.seek(0)
    is_file = stream.read(6) == b"ARROW1"
    stream.seek(0)
    if not is_file:
        return _streamed(stream)
    reader = pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(use_threads=False))
    return map(reader.get_batch, span or range(reader.num_record_batches))


def _batches(
    file: InputFile, selection: Selection, span: range | None, verbatim: frozenset[int]
) -> Iterator[Batch]:
    # No record batch is cut into 2**20 blocks, so these numbers order those of all the pieces.
    number, first_row = (span.start if span else 0) * 2**20, 0
    with _opened(file) as stream:
        for rows in in_blocks(_record_batches(stream, span)):
            rows.validate(full=True)  # The format has no checksums, and Arrow trusts the offsets in it.
            yield Batch(number, selection.take(rows, first_row))
            number, first_row = number + 1, first_row + len(rows)
