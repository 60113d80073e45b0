"""Blocks of rows from a zarr array that someone else wrote, with any chunking and codecs."""

import itertools
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dtmpm.core.arrays import Floats, Ints, stack_rows
from dtmpm.data.store.arrays import read_chunk
from dtmpm.data.store.packing import Packing
from dtmpm.engine.cluster import require_visible
from dtmpm.engine.source import block_rows, row_spans
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import DamagedDataError, DtmpmWarning
from dtmpm.files import absolute, filesystem, join

if TYPE_CHECKING:
    import zarr

_MAX_CHUNK_VALUES = 2**26
_BLOCKS_FOR_MEANS, _ROWS_FOR_MEANS = 4, 4096


@dataclass(frozen=True)
class ZarrRows:
    """Rows `start` to `stop`, decoded by zarr and unpacked."""

    array: "zarr.Array[Any]"
    start: int
    stop: int

    def values(self) -> NDArray[Any]:
        try:
            stored = np.asarray(self.array[self.start : self.stop])
        except (ValueError, RuntimeError, EOFError) as error:
            raise DamagedDataError(
                f"The chunk of {self.array.store_path} with rows {self.start} to {self.stop - 1} "
                f"is damaged: {error}"
            ) from error
        return Packing.of(self.array).unpack(stored)

    def __call__(self, rows: Ints | None = None, verify: bool = True) -> Floats:
        """zarr verifies whatever it decodes."""
        return as_floats(self.values() if rows is None else self.values()[rows])


@dataclass(frozen=True)
class PlainChunkRows:
    """Rows in uncompressed chunks of full width, which need no decoding."""

    urls: tuple[str, ...]
    chunk_shape: tuple[int, ...]
    dtype: str
    checksummed: bool
    size: int

    def __call__(self, rows: Ints | None = None, verify: bool = True) -> Floats:
        chunks = [
            read_chunk(url, self.chunk_shape, self.dtype, checksummed=self.checksummed, verify=verify)
            for url in self.urls
        ]
        X = stack_rows(chunks)[: self.size]
        return as_floats(X if rows is None else X[rows])


def as_floats(X: NDArray[Any]) -> Floats:
    """Return float32 where that loses nothing, else float64."""
    return np.asarray(X, np.float32 if np.can_cast(X.dtype, np.float32) else np.float64)


def for_workers(array: "zarr.Array[Any]") -> tuple["zarr.Array[Any]", str | None]:
    """Return a caller's array, and its folder if it has one. Where zarr finds no folder, it reads zeros."""
    import zarr
    from zarr.storage import LocalStore

    if not isinstance(array.store, LocalStore):
        return array, None
    require_visible(url := join(absolute(array.store.root), array.path).rstrip("/"))
    return zarr.open_array(url, mode="r", zarr_format=array.metadata.zarr_format), url


def lazy_values(array: "zarr.Array[Any]") -> Any:
    """Return the unpacked values as a Dask array."""
    import dask.array as da

    unpack = Packing.of(array).unpack
    stored = da.from_array(for_workers(array)[0], array.chunks, name=False)
    return stored.map_blocks(unpack, meta=unpack(np.zeros((1,) * array.ndim, array.dtype))[:0])


def sampled_means(
    readers: Sequence[Callable[..., Floats]], sizes: Sequence[int], *, local: bool = False
) -> Floats:
    """Return each column's mean in a few blocks, or in all if those hold no number of some column."""
    blocks = list(zip(readers, sizes, strict=True))
    for chosen in (blocks[:: math.ceil(len(blocks) / _BLOCKS_FOR_MEANS)], blocks):
        sums, counts = np.sum(list(run_tasks(_sums_and_counts, chosen, title=None, local=local)), axis=0)
        if counts.all():
            break
    return sums / np.maximum(counts, 1)


def _sums_and_counts(read: Callable[..., Floats], size: int) -> Floats:
    X = read(np.arange(0, size, math.ceil(size / _ROWS_FOR_MEANS)), verify=False)
    if not (present := np.isfinite(X)).any(axis=0).all():
        present = np.isfinite(X := read())
    return np.array([X.sum(axis=0, dtype=np.float64, where=present), present.sum(axis=0)])


def row_blocks(
    array: "zarr.Array[Any]", url: str | None
) -> tuple[list[ZarrRows | PlainChunkRows], list[int]]:
    """Return a reader and a size for each block. With its `url`, the array's chunks are accounted for."""
    n_rows, n_columns = array.shape
    chunk_rows, target = array.chunks[0], block_rows(n_columns)
    whole_chunks = min(chunk_rows, n_rows) * n_columns <= _MAX_CHUNK_VALUES
    step = chunk_rows * max(target // chunk_rows, 1) if whole_chunks else target
    if not whole_chunks:
        warnings.warn(
            f"X's chunks span {chunk_rows:,} rows, so each is decoded many times and may not fit in memory. "
            f"Rechunk it to about {target:,} rows.",
            DtmpmWarning,
            stacklevel=2,
        )
    spans = row_spans(n_rows, step)
    sizes = [stop - start for start, stop in spans]
    complete = url is not None and account_for_chunks(array, url)
    codecs = _codec_names(array)
    is_plain = codecs in _PLAIN_CODECS and not Packing.of(array).changes_values
    if not (url and complete and whole_chunks and array.chunks[1] == n_columns and is_plain):
        return [ZarrRows(array, start, stop) for start, stop in spans], sizes
    urls = [join(url, array.metadata.encode_chunk_key((index, 0))) for index in range(array.cdata_shape[0])]
    readers: list[ZarrRows | PlainChunkRows] = [
        PlainChunkRows(
            tuple(urls[start // chunk_rows : math.ceil(stop / chunk_rows)]),
            array.chunks,
            array.dtype.name,
            "crc32c" in codecs,
            stop - start,
        )
        for start, stop in spans
    ]
    return readers, sizes


_PLAIN_CODECS = (["bytes"], ["bytes", "crc32c"])


def _codec_names(array: "zarr.Array[Any]") -> list[str]:
    codecs = [codec.to_dict() for codec in getattr(array.metadata, "codecs", ())]
    big_endian = any(codec.get("configuration", {}).get("endian") == "big" for codec in codecs)
    return [] if big_endian else [codec["name"] for codec in codecs]


def absent_chunks(array: "zarr.Array[Any]", url: str) -> list[list[str | None]]:
    """For each run of rows, list its chunks (or shards): the URL of each that is absent, else None."""
    files, path = filesystem(url)
    present = {name[len(path) :].lstrip("/") for name in files.find(path)}
    grid = [
        range(math.ceil(n / size)) for n, size in zip(array.shape, array.shards or array.chunks, strict=True)
    ]
    keys = (
        [array.metadata.encode_chunk_key((row, *rest)) for rest in itertools.product(*grid[1:])]
        for row in grid[0]
    )
    return [[None if key in present else join(url, key) for key in row_keys] for row_keys in keys]


def account_for_chunks(array: "zarr.Array[Any]", url: str) -> bool:
    """Say whether every chunk is there. zarr omits a chunk of fill values, so absence may be innocent."""
    absent = absent_chunks(array, url)
    for chunks in absent:
        if all(chunks):
            raise DamagedDataError(
                f"Chunk {chunks[0]} is missing, and its rows have no other. If they really are all "
                f"{array.fill_value}, write the array with zarr's write_empty_chunks=True."
            )
    missing = [chunk for chunks in absent for chunk in chunks if chunk]
    if missing:
        warn_of_absent_chunks(missing, array.fill_value)
    return not missing


def warn_of_absent_chunks(missing: list[str], fill_value: Any) -> None:
    warnings.warn(
        f"{len(missing):,} chunks, such as {missing[0]}, are absent and read as {fill_value}. "
        "zarr omits a chunk that holds only that value, so a lost one cannot be told apart. "
        "Writing with write_empty_chunks=True keeps them all.",
        DtmpmWarning,
        stacklevel=2,
    )
