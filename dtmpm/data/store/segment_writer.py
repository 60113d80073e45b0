"""Write one batch of rows as a segment: its columns as they were read, packed for a fast read."""

import hashlib
import json
from collections.abc import Mapping
from itertools import filterfalse
from typing import Any

import numpy as np
import pyarrow as pa

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.data.ids import IdRanges, ranges_of
from dtmpm.data.readers.columns import Numbers, Values, Words, side_by_side
from dtmpm.data.readers.vectors import Vectors
from dtmpm.data.store import schema
from dtmpm.data.store.arrays import ArraySpec, write_array, write_group
from dtmpm.data.store.csr import write_csr
from dtmpm.data.store.segment_moments import SegmentMoments, are_worth_storing
from dtmpm.data.store.segments import Segment, SegmentRows
from dtmpm.data.store.strings import pack_strings
from dtmpm.files import join

_MAX_LISTED_SPELLINGS = 2000
_MAX_LISTED_BYTES = 2**16


class SegmentWriter:
    """The same rows always give the same bytes, so a task that is run twice does no harm."""

    def __init__(self, store: str, path: str, n_rows: int) -> None:
        self._url, self._path, self._n_rows = join(store, path), path, n_rows
        self._arrays: dict[str, ArraySpec] = {}
        self._layout: dict[str, Any] = {"arrays": self._arrays}
        self._matrices: list[Floats] = []
        self._codes: list[Ints] = []
        self._id_ranges: IdRanges | None = None
        write_group(self._url)

    def add_columns(self, columns: Mapping[str, Values]) -> None:
        self._add_numbers({name: column for name, column in columns.items() if isinstance(column, Numbers)})
        self._add_words({name: column for name, column in columns.items() if isinstance(column, Words)})
        self._add_vectors({name: column for name, column in columns.items() if isinstance(column, Vectors)})
        is_plain = not any(
            self._layout.get(key) for key in (schema.CODES, schema.TEXT, schema.VECTORS, "gaps")
        )
        self._layout[schema.MOMENTS] = is_plain and are_worth_storing(self._n_rows, len(columns))

    def add_sparse(self, X: Matrix) -> None:
        specs = write_csr(join(self._url, schema.SPARSE), X)
        self._arrays.update({f"{schema.SPARSE}/{name}": spec for name, spec in specs.items()})
        self._layout["n_indices"] = int(X.shape[1])

    def add_labels(self, labels: Words) -> None:
        self._layout[schema.LABELS] = labels.spellings.to_pylist()
        self._write(schema.LABELS, _narrow(labels.codes, len(labels.spellings)))

    def add_ids(self, ids: pa.Array) -> None:
        self._id_ranges = ranges_of(ids)
        if pa.types.is_integer(ids.type):
            self._write(schema.IDS, ids.to_numpy())
        else:
            self._write_strings(schema.IDS, ids)

    def finish(self) -> Segment:
        content = json.dumps(self._layout, separators=(",", ":")).encode()
        spec = write_array(join(self._url, schema.LAYOUT), np.frombuffer(content, np.uint8))
        digest = hashlib.sha256(content).hexdigest()
        SegmentMoments(self._url, digest, self._n_rows, self._layout).write(self._matrices, self._codes)
        return Segment(self._path, self._n_rows, spec, digest, self._id_ranges)

    def _add_numbers(self, columns: dict[str, Numbers]) -> None:
        values = {name: column.values for name, column in columns.items()}
        small = [name for name in values if _fits_a_byte(values[name])]
        # A few small columns are not worth a copy on every read.
        small = small if 2 * len(small) >= len(values) else []
        decimals = {name: _decimals(column) for name, column in values.items() if column.dtype != np.float32}
        groups = {
            schema.BYTES: small,
            schema.FLOATS: list(filterfalse(set(small).__contains__, values)),
            schema.EXACT: [name for name, places in decimals.items() if places is None],
        }
        self._layout.update(groups)
        self._layout["decimals"] = {name: places for name, places in decimals.items() if places is not None}
        self._layout["dates"] = [name for name, column in columns.items() if column.are_dates]
        self._layout["gaps"] = [name for name in groups[schema.FLOATS] if np.isnan(values[name]).any()]
        for array, dtype in ((schema.BYTES, np.uint8), (schema.FLOATS, np.float32)):
            if groups[array]:
                matrix = side_by_side([values[name] for name in groups[array]], self._n_rows, dtype)
                self._matrices.append(matrix)
                self._write(array, matrix)
        if groups[schema.EXACT]:
            self._write(schema.EXACT, np.stack([values[name] for name in groups[schema.EXACT]]))
        if long := [name for name, column in columns.items() if column.written is not None]:
            self._layout[schema.WRITTEN] = long
        for number, name in enumerate(long):
            self._write_strings(f"{schema.WRITTEN}-{number}", columns[name].original())

    def _add_words(self, columns: dict[str, Words]) -> None:
        few = {name: words for name, words in columns.items() if _can_be_listed(words.spellings)}
        self._layout[schema.CODES] = {name: words.spellings.to_pylist() for name, words in few.items()}
        self._layout[schema.TEXT] = [name for name in columns if name not in few]
        if few:
            most = max(len(words.spellings) for words in few.values())
            self._codes = [_narrow(words.codes, most) for words in few.values()]
            self._write(schema.CODES, np.stack(self._codes))
        for number, name in enumerate(self._layout[schema.TEXT]):
            self._write_strings(f"{schema.TEXT}-{number}", columns[name].original())

    def _add_vectors(self, columns: dict[str, Vectors]) -> None:
        if columns:  # Other segments keep the layout, and so the digest, that they have always had.
            self._layout[schema.VECTORS] = list(columns)
        for number, vectors in enumerate(columns.values()):
            self._write(f"{schema.VECTORS}-{number}", vectors.values)

    def _write_strings(self, name: str, strings: pa.Array) -> None:
        for part, values in zip((schema.OFFSETS, schema.UTF8), pack_strings(strings), strict=True):
            self._write(f"{name}-{part}", values)

    def _write(self, name: str, values: Floats) -> None:
        self._arrays[name] = write_array(join(self._url, name), values)


def copy_rows(rows: SegmentRows, path: str, labels: Words) -> Segment:
    """Write some rows as a new segment of the same store."""
    writer = SegmentWriter(rows.store, path, rows.n_rows)
    columns = {name: rows.column(name) for name in rows.names}
    for name, column in columns.items():
        if isinstance(column, Numbers) and column.values.dtype == np.uint8:
            columns[name] = column._replace(values=column.values.astype(np.float32))
    if rows.is_sparse:
        writer.add_sparse(rows.sparse())
    else:
        writer.add_columns(columns)
    writer.add_labels(labels)
    if rows.has_ids:
        writer.add_ids(rows.ids())
    return writer.finish()


def _can_be_listed(spellings: pa.Array) -> bool:
    return (
        len(spellings) <= _MAX_LISTED_SPELLINGS and sum(map(len, spellings.to_pylist())) <= _MAX_LISTED_BYTES
    )


def _narrow(codes: Ints, count: int) -> Ints:
    return codes.astype(np.min_scalar_type(max(count - 1, 0)))


def _decimals(values: Floats) -> int | None:
    """Return a number of places to which rounding gives these values back from float32, if there is one."""
    top = values[:256]
    for places in range(1, 9):
        if np.array_equal(top.round(places), top, equal_nan=True):
            restored = values.astype(np.float32).astype(np.float64)
            restored.round(places, out=restored)
            if np.count_nonzero(restored != values) == np.count_nonzero(np.isnan(values)):
                return places
    return None


def _fits_a_byte(values: Floats) -> bool:
    with np.errstate(invalid="ignore"):
        return all((part.astype(np.uint8) == part).all() for part in (values[:64], values))
