"""Numeric zarr 3 arrays of one uncompressed, checksummed chunk.

The zarr library reads these too, but copies a chunk several times and reads a missing one as zeros.
Mapping the file is ten times faster, and reading is most of what a fit does.
"""

import math
import mmap
import os
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
from numpy.typing import DTypeLike, NDArray

from dtmpm.errors import DamagedDataError
from dtmpm.files import absolute, is_local, join, read_bytes, read_json, replacing, write_json

_CHECKSUM_BYTES = 4
_MAPPED_FROM_BYTES = 2**20  # A mapping holds a file descriptor, so small chunks are simply read.


class ArraySpec(NamedTuple):
    """What a manifest should record of an array. It survives JSON as a list: `ArraySpec(*loaded)`."""

    shape: tuple[int, ...]
    dtype: str
    checksum: int | None = None


def write_group(url: str, attributes: dict[str, Any] | None = None, *, durable: bool = False) -> None:
    metadata = {"zarr_format": 3, "node_type": "group", "attributes": attributes or {}}
    write_json(join(url, "zarr.json"), metadata, durable=durable)


def write_array(url: str, values: NDArray[Any]) -> ArraySpec:
    """Write a boolean, integer or float array. Writing the same array again is harmless."""
    if values.dtype.kind not in "biuf":
        raise TypeError(f"Only numbers can be stored, not {values.dtype}")
    values = np.asarray(values, values.dtype.newbyteorder("<"), order="C")
    content = values.reshape(-1).view(np.uint8)
    checksum = google_crc32c.value(content)
    if values.size:
        with replacing(_chunk_url(url, values.ndim)) as file:
            file.write(content.data)
            file.write(checksum.to_bytes(_CHECKSUM_BYTES, "little"))
    chunk_shape = [max(length, 1) for length in values.shape]
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": values.shape,
        "data_type": values.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": values.dtype.type(0).item(),
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}],
    }
    write_json(join(url, "zarr.json"), metadata)
    return ArraySpec(values.shape, values.dtype.name, checksum)


def read_array(url: str, spec: ArraySpec | None = None, *, verify: bool = True) -> NDArray[Any]:
    """Return a read-only array. A `spec` saves a read, and also exposes a chunk swapped for another."""
    if spec is None:
        try:
            metadata = read_json(join(url, "zarr.json"))
            spec = ArraySpec(metadata["shape"], metadata["data_type"])
        except (FileNotFoundError, KeyError, ValueError) as error:
            raise DamagedDataError(f"{join(url, 'zarr.json')} is missing or damaged.") from error
    if 0 in spec.shape:
        return np.empty(spec.shape, spec.dtype)
    chunk = _chunk_url(url, len(spec.shape))
    return read_chunk(chunk, spec.shape, spec.dtype, expected=spec.checksum, verify=verify)


def read_chunk(
    url: str,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    *,
    checksummed: bool = True,
    expected: int | None = None,
    verify: bool = True,
) -> NDArray[Any]:
    """Read one uncompressed, little-endian chunk file, or say what is wrong with it.

    Unless asked to `verify` it, a chunk that is mapped is read only where its values are used.
    """
    dtype = np.dtype(dtype).newbyteorder("<")
    size = math.prod(shape) * dtype.itemsize
    try:
        content = np.frombuffer(stored := _content(url), np.uint8)
    except FileNotFoundError as error:
        raise DamagedDataError(f"Chunk {url} is missing.") from error
    if len(content) != (stored_size := size + checksummed * _CHECKSUM_BYTES):
        raise DamagedDataError(
            f"Chunk {url} is truncated or altered: {len(content)} bytes, not {stored_size}."
        )
    if checksummed and (verify or isinstance(stored, bytes)):
        checksum = google_crc32c.value(content[:size])
        if checksum != int.from_bytes(content[size:].tobytes(), "little") or expected not in (None, checksum):
            raise DamagedDataError(f"Chunk {url} has been altered: its checksum does not match.")
    return content[:size].view(dtype).reshape(shape)


def _content(url: str) -> bytes | mmap.mmap:
    if not is_local(url):
        return read_bytes(url)
    with open(absolute(url), "rb") as file:
        if os.fstat(file.fileno()).st_size < _MAPPED_FROM_BYTES:
            return file.read()
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _chunk_url(url: str, n_dimensions: int) -> str:
    return join(url, "c", *[0] * n_dimensions)
