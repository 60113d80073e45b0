"""Read NumPy's .npy files: a matrix, one column, or records with named fields."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from dtmpm.data.readers.base import Batch, Piece, Request, TableFile
from dtmpm.data.readers.header import Header
from dtmpm.data.readers.input_file import InputFile
from dtmpm.engine.source import block_rows, row_spans
from dtmpm.errors import InputError


@dataclass(frozen=True)
class _Matrix:
    file: InputFile
    offset: int
    dtype: np.dtype
    n_rows: int
    width: int
    by_column: bool

    def columns(self, start: int, stop: int) -> list[np.ndarray]:
        if self.by_column:
            firsts, count = [column * self.n_rows + start for column in range(self.width)], stop - start
        else:
            firsts, count = [start * self.width], (stop - start) * self.width
        parts = []
        with self.file.open() as stream:
            for first in firsts:
                stream.seek(self.offset + first * self.dtype.itemsize)
                parts.append(np.frombuffer(stream.read(count * self.dtype.itemsize), self.dtype, count))
        if self.dtype.names:
            return [parts[0][name] for name in self.dtype.names]
        return parts if self.by_column else list(np.ascontiguousarray(parts[0].reshape(-1, self.width).T))


def open_npy(file: InputFile, request: Request) -> TableFile:
    with file.open() as stream:
        try:
            version = npy.read_magic(stream)
            read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
            shape, by_column, dtype = read_header(stream, max_header_size=2**22)
        except ValueError as error:
            raise InputError(f"{file.url} is a damaged .npy file ({error}).") from None
        offset = stream.tell()
    names = [name.encode("latin-1").decode() if version >= (3, 0) else name for name in dtype.names or ()]
    if dtype.hasobject:
        raise InputError(
            f"{file.url} holds pickled objects, which are never loaded. Save numbers or strings."
        )
    kinds = {dtype[name].kind for name in dtype.names} if dtype.names else {dtype.kind}
    if len(shape) not in ((1,) if names else (1, 2)) or 0 in shape or kinds & {"c", "V"}:
        raise InputError(
            f"{file.url} holds {dtype} of shape {shape}. Save a real matrix, a row for each row."
        )
    matrix = _Matrix(file, offset, dtype, shape[0], shape[1] if len(shape) == 2 else 1, by_column)
    if offset + matrix.n_rows * matrix.width * dtype.itemsize > file.size:
        raise InputError(f"{file.url} is truncated. Copy it again.")
    header = Header.of(names or [""] * matrix.width, file.url, named=bool(names))
    spans = row_spans(matrix.n_rows, block_rows(len(header.names)))
    pieces: list[Piece] = [partial(_batches, matrix, header.names, *span) for span in spans]
    return TableFile(file.url, "NumPy", header, lambda readers, in_order: pieces, request.decimal)


def _batches(
    matrix: _Matrix, names: tuple[str, ...], start: int, stop: int, verbatim: frozenset[int]
) -> Iterator[Batch]:
    yield Batch(start, pa.table(list(map(_array, matrix.columns(start, stop))), names=list(names)))


def _array(values: np.ndarray) -> pa.Array:
    """Arrow takes only native byte order, and fewer kinds of floats and times than NumPy."""
    kind, size = values.dtype.kind, values.dtype.itemsize
    if kind == "f":
        return pa.array(values.astype(np.float32 if size <= 4 else np.float64, copy=False))
    native = f"{kind}8[us]" if kind in "Mm" else values.dtype.newbyteorder("=")
    return pa.array(values.astype(native, copy=False))
