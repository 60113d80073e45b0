"""Read the rows of one segment."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Matrix, slabs
from dtmpm.core.moments import Moments
from dtmpm.data.encoding import Column
from dtmpm.data.ids import IdRanges
from dtmpm.data.labels.classes import class_numbers
from dtmpm.data.labels.gaps import LabelRule
from dtmpm.data.readers.columns import Numbers, Values, Words
from dtmpm.data.readers.vectors import Vectors
from dtmpm.data.store import schema
from dtmpm.data.store.arrays import ArraySpec, read_array
from dtmpm.data.store.csr import read_csr
from dtmpm.data.store.segment_moments import SegmentMoments
from dtmpm.data.store.segment_words import has_words, read_words, words_url, write_words
from dtmpm.data.store.strings import unpack_strings
from dtmpm.files import join, names_in

_PLAIN_NUMBERS = (schema.FLOATS, schema.BYTES, schema.EXACT, schema.VECTORS)


class Segment(NamedTuple):
    """What the manifest records. The layout holds the rows' checksums, so `digest` covers them."""

    path: str
    n_rows: int
    layout: ArraySpec
    digest: str
    id_ranges: IdRanges | None = None


def first_rows(segments: Sequence[Segment]) -> Ints:
    """Return the number of each segment's first row, and then that of all their rows."""
    return np.cumsum([0, *(segment.n_rows for segment in segments)])


@dataclass
class SegmentRows:
    """Some rows of a segment, as `Columns`. Each array is read once, when it is first needed.

    `stored_as` gives the stored name of a column that is asked for under another. Unless it `verifies`, the
    checksums of plain numbers are passed over: whatever their bytes are, they cannot derail the reading.
    """

    store: str
    segment: Segment
    rows: slice | Ints
    stored_as: Mapping[str, str] | None = None
    verifies: bool = True

    def __post_init__(self) -> None:
        self._url = join(self.store, self.segment.path)
        self._layout = json.loads(read_array(join(self._url, schema.LAYOUT), self.segment.layout).tobytes())
        self._arrays: dict[str, Floats] = {}

    @property
    def n_rows(self) -> int:
        return len(range(self.segment.n_rows)[self.rows] if isinstance(self.rows, slice) else self.rows)

    @cached_property
    def _places(self) -> dict[str, dict[str, int]]:
        groups = (schema.BYTES, schema.FLOATS, schema.EXACT, schema.CODES, schema.TEXT)
        return {group: {name: at for at, name in enumerate(self._layout[group])} for group in groups}

    def column(self, name: str) -> Values:
        """A column with no value in this segment is not stored."""
        name = self._stored(name)
        if (at := self._places[schema.CODES].get(name)) is not None:
            spellings = pa.array(self._layout[schema.CODES][name], pa.string())
            return Words(self._array(schema.CODES)[at, self.rows], spellings)
        if (at := self._places[schema.TEXT].get(name)) is not None:
            return Words.of(self._strings(f"{schema.TEXT}-{at}"))
        if name in (vectors := self._layout.get(schema.VECTORS, ())):
            return Vectors(self._array(f"{schema.VECTORS}-{vectors.index(name)}")[self.rows])
        values: Floats = np.full(self.n_rows, np.nan, np.float32)
        for group in (schema.EXACT, schema.FLOATS, schema.BYTES):
            if (at := self._places[group].get(name)) is not None:
                values = (self._array(group).T if group == schema.EXACT else self._array(group))[
                    self.rows, at
                ]
                break
        if places := self._layout["decimals"].get(name):
            values = values.astype(np.float64).round(places)
        long = self._layout.get(schema.WRITTEN, ())
        written = self._strings(f"{schema.WRITTEN}-{long.index(name)}") if name in long else None
        return Numbers(values, name in self._layout["dates"], written)

    def matrix(self, names: Sequence[str]) -> tuple[Floats, bool]:
        names = [self._stored(name) for name in names]
        has_gaps = not set(self._layout["gaps"]).isdisjoint(names)
        runs = list(self._runs(names))
        groups = {group: self._array(group)[self.rows] for group in {run[0] for run in runs} if group}
        if len(runs) == 1 and groups:
            group, start, _, length = runs[0]
            return groups[group][:, start : start + length], has_gaps
        matrix = np.empty((self.n_rows, len(names)), np.float32)
        for rows in slabs(*matrix.shape):
            for group, start, to, length in runs:
                matrix[rows, to : to + length] = (
                    groups[group][rows, start : start + length] if group else np.nan
                )
        return matrix, has_gaps or not all(run[0] for run in runs)

    def _runs(self, names: Sequence[str]) -> Iterator[tuple[str, int, int, int]]:
        """Yield (array, first column there, first column here, length) for columns that lie together."""
        run = None
        for to, name in enumerate(names):
            group = next((g for g in (schema.FLOATS, schema.BYTES) if name in self._places[g]), "")
            at = self._places[group][name] if group else to
            if run and run[0] == group and run[1] + run[3] == at:
                run = (*run[:3], run[3] + 1)
                continue
            if run:
                yield run
            run = (group, at, to, 1)
        if run:
            yield run

    def moments(self, columns: Sequence[Column]) -> Moments | None:
        """Return the moments of these columns' features, if they are known for just these rows."""
        if self.n_rows != self.segment.n_rows:
            return None
        return self._moments.of_features(columns, [self._stored(column.name) for column in columns])

    @property
    def _moments(self) -> SegmentMoments:
        return SegmentMoments(self._url, self.segment.digest, self.segment.n_rows, self._layout)

    def sparse(self) -> Matrix:
        specs = {name: self._layout["arrays"][f"{schema.SPARSE}/{name}"] for name in schema.CSR_ARRAYS}
        X = read_csr(join(self._url, schema.SPARSE), (self.segment.n_rows, self._layout["n_indices"]), specs)
        return self._chosen(X)

    def stored_words(self, name: str, hashing: str) -> Matrix | None:
        url = words_url(self._url, self._stored(name), hashing)
        return self._chosen(read_words(url, self.segment.digest)) if has_words(url) else None

    def store_words(self, name: str, hashing: str, count: Callable[[], Matrix]) -> None:
        """These rows must be the whole segment."""
        if not has_words(url := words_url(self._url, name, hashing)):
            write_words(url, self.segment.digest, count())

    def _chosen(self, X: Matrix) -> Matrix:
        return X if self.n_rows == self.segment.n_rows and isinstance(self.rows, slice) else X[self.rows]

    def spellings(self) -> Words:
        """Return the labels as they were written."""
        if schema.LABELS not in self._layout:
            return Words(np.zeros(self.n_rows, np.uint8), pa.array([""]))
        return Words(
            self._array(schema.LABELS)[self.rows], pa.array(self._layout[schema.LABELS], pa.string())
        )

    def labels(self, classes: Sequence[str], rule: LabelRule) -> Ints:
        if schema.LABELS not in self._layout:
            return np.full(self.n_rows, UNLABELED, np.int32)
        numbers = class_numbers(self._layout[schema.LABELS], classes, rule)
        return numbers.take(self._array(schema.LABELS)[self.rows])

    @property
    def names(self) -> list[str]:
        """The columns that have a value in this segment."""
        groups = (schema.BYTES, schema.FLOATS, schema.CODES, schema.TEXT, schema.VECTORS)
        return [name for group in groups for name in self._layout.get(group, ())]

    @property
    def is_sparse(self) -> bool:
        return "n_indices" in self._layout

    @property
    def has_ids(self) -> bool:
        return any(name.startswith(schema.IDS) for name in self._layout["arrays"])

    def ids(self) -> pa.Array:
        if schema.IDS in self._layout["arrays"]:
            return pa.array(self._array(schema.IDS)[self.rows])
        return self._strings(schema.IDS)

    def verify(self) -> int:
        """Read every array and return the number of chunks."""
        specs: dict[str, Any] = self._layout["arrays"]
        sizes = [read_array(join(self._url, name), ArraySpec(*spec)).size for name, spec in specs.items()]
        for name in names_in(self._url):
            if name.startswith(f"{schema.WORDS}-") and has_words(url := join(self._url, name)):
                counts = read_words(url, self.segment.digest)
                sizes += [getattr(counts, array).size for array in schema.CSR_ARRAYS]
        return 1 + sum(map(bool, sizes)) + (self._moments.read() is not None)

    def _stored(self, name: str) -> str:
        return name if self.stored_as is None else self.stored_as[name]

    def _array(self, name: str) -> Floats:
        if name not in self._arrays:
            spec = ArraySpec(*self._layout["arrays"][name])
            verify = self.verifies or not name.startswith(_PLAIN_NUMBERS)
            self._arrays[name] = read_array(join(self._url, name), spec, verify=verify)
        return self._arrays[name]

    def _strings(self, name: str) -> pa.Array:
        strings = unpack_strings(*(self._array(f"{name}-{part}") for part in (schema.OFFSETS, schema.UTF8)))
        return (strings[self.rows] if isinstance(self.rows, slice) else strings.take(self.rows)).cast(
            pa.string()
        )
