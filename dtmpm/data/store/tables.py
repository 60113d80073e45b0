"""A store: a table in immutable segments, with its classes and its encoding."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from dtmpm import files
from dtmpm.core.arrays import Ints, Matrix
from dtmpm.core.moments import Moments
from dtmpm.data.embedding.demand import Unembedded
from dtmpm.data.encoding import EMPTY, GROUP, NUMBER, VECTOR, Column, Encoding, word_counts
from dtmpm.data.ids import IdRanges
from dtmpm.data.labels.gaps import LabelRule
from dtmpm.data.readers.columns import Numbers, Values
from dtmpm.data.readers.spelling import quoted, spell_number
from dtmpm.data.readers.vectors import Vectors
from dtmpm.data.store.arrays import ArraySpec
from dtmpm.data.store.groups import StoredGroups
from dtmpm.data.store.manifest import digest, is_marked, read_manifest
from dtmpm.data.store.schema import EMBEDDINGS, STORE_KIND, STORE_VERSION
from dtmpm.data.store.segments import Segment, SegmentRows, first_rows
from dtmpm.engine.cluster import prefer_processes
from dtmpm.engine.source import Source, block_rows
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError


def is_store(url: str) -> bool:
    return is_marked(files.absolute(url), STORE_KIND)


def open_store(url: str) -> "Store":
    """Return the store as it is now. Rows appended later do not show in it."""
    url = files.absolute(url)
    if not is_store(url):
        problem = "is not a dtmpm store" if files.exists(url) else "does not exist"
        raise InputError(f"{url} {problem}. Make a store with `dtmpm ingest`.")
    if (manifest := read_manifest(url, STORE_KIND, STORE_VERSION)) is None:
        raise InputError(
            f"{url} has no manifest: its ingest has not finished. If it was stopped, run it again."
        )
    return Store(url, manifest)


@dataclass(frozen=True)
class _View:
    """What all the parts of one source share."""

    url: str
    encoding: Encoding
    stored_as: Mapping[str, str] | None
    first_index: int | None
    classes: tuple[str, ...]
    label_rule: LabelRule
    id_type: str | None
    embeddings: str | None


@dataclass(frozen=True)
class StorePart:
    """Rows `start` to `stop` of a segment, of which the first is row `first_row` of the store."""

    view: _View
    segment: Segment
    start: int
    stop: int
    first_row: int

    def _rows(self, rows: Ints | None = None, verify: bool = True) -> SegmentRows:
        chosen = slice(self.start, self.stop) if rows is None else np.asarray(rows, np.intp) + self.start
        return SegmentRows(self.view.url, self.segment, chosen, self.view.stored_as, verify)

    def features(self, rows: Ints | None = None) -> Matrix:
        return self._encoded(self._rows(rows))

    def peek(self, rows: Ints) -> Matrix:
        return self._encoded(self._rows(rows, verify=False))

    def unembedded(self, rows: Ints | None = None) -> Unembedded:
        return self.view.encoding.unembedded(self._rows(rows), self.view.embeddings)

    def _encoded(self, rows: SegmentRows) -> Matrix:
        if self.view.first_index is None:
            return self.view.encoding.encode(rows, self.view.embeddings)
        return _window(rows.sparse(), self.view.first_index, self.view.encoding.n_features)

    def columns(self, rows: Ints, verify: bool = True) -> SegmentRows | None:
        """Return some rows by column, unless they are sparse."""
        return self._rows(rows, verify) if self.view.first_index is None else None

    def moments(self) -> Moments | None:
        return self._rows().moments(self.view.encoding.used)

    def labels(self) -> Ints:
        return self._rows().labels(self.view.classes, self.view.label_rule)

    @property
    def id_ranges(self) -> IdRanges | None:
        if self.view.id_type is None:
            return [(self.first_row, self.first_row + self.stop - self.start - 1)]
        return self.segment.id_ranges

    def ids(self) -> pa.Array:
        if self.view.id_type is None:
            return pa.array(np.arange(self.first_row, self.first_row + self.stop - self.start))
        return self._rows().ids().cast(self.view.id_type)


def _window(X: Matrix, first: int, width: int) -> Matrix:
    """Keep `width` indices from `first`. Those beyond were never seen in training, and have no weight."""
    if X.shape[1] > first + width or (first and X.nnz and X.indices.min() < first):
        X = X[:, first : first + width]
        first = 0
    return sparse.csr_array(
        (X.data, X.indices - first if first else X.indices, X.indptr), (X.shape[0], width)
    )


@dataclass(frozen=True)
class Store:
    """One generation of a store, as a `Dataset`."""

    url: str
    manifest: dict[str, Any]

    @property
    def generation(self) -> int:
        return self.manifest["generation"]

    @cached_property
    def segments(self) -> list[Segment]:
        return [
            Segment(**{**entry, "layout": ArraySpec(*entry["layout"])}) for entry in self.manifest["segments"]
        ]

    @property
    def n_rows(self) -> int:
        return sum(segment.n_rows for segment in self.segments)

    @property
    def class_counts(self) -> dict[str, int]:
        return dict(self.manifest["classes"])

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.class_counts)

    @property
    def label_rule(self) -> LabelRule:
        return LabelRule(self.manifest["unlabeled"], self.manifest.get("spellings"))

    @property
    def sources(self) -> list[str]:
        """The tables that the rows came from."""
        urls = [file["url"] for file in self.manifest["files"]]
        return urls + files.moved_along(urls, self.manifest.get("url"), self.url)

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding.from_json(self.manifest["encoding"])

    @cached_property
    def identity(self) -> str:
        # The same rows are the same data, however their file was written.
        encoding = {key: value for key, value in self.manifest["encoding"].items() if key != "form"}
        return digest([[s.digest for s in self.segments], encoding, self.manifest["classes"]])

    def source(self, encoding: Encoding | None = None, cut_as: Encoding | None = None) -> Source:
        encoding = encoding or self.encoding
        if any(column.buckets for column in encoding.used):
            prefer_processes()
        first_index = None
        if self.encoding.header is None:
            first_index = (encoding if encoding.header is None else self.encoding).first_index
        embeddings = files.join(self.url, EMBEDDINGS) if self.manifest.get("keeps_embeddings") else None
        view = _View(
            self.url,
            encoding,
            self._stored_as(encoding),
            first_index,
            self.classes,
            self.label_rule,
            self.manifest["id_type"],
            embeddings,
        )
        is_sparse = first_index is not None or encoding.is_sparse
        parts = list(
            self._parts(view, block_rows(1 if first_index is not None else (cut_as or encoding).row_cost))
        )
        sizes = [part.stop - part.start for part in parts]
        counts = tuple(self.class_counts.values())
        group = next((column for column in self.encoding.columns if column.kind == GROUP), None)
        groups = StoredGroups(self.url, self.segments, group) if group else None
        return Source(
            parts, sizes, encoding.n_features, counts, is_sparse, spans=encoding.spans, groups=groups
        )

    def _parts(self, view: _View, usual_rows: int) -> Iterator[StorePart]:
        """Cut a segment into several blocks where indicators make it much wider than it is stored."""
        for segment, first_row in zip(self.segments, first_rows(self.segments).tolist(), strict=False):
            count = max(round(segment.n_rows / usual_rows), 1)
            for start, stop in pairwise(segment.n_rows * cut // count for cut in range(count + 1)):
                yield StorePart(view, segment, start, stop, first_row + start)

    def _stored_as(self, encoding: Encoding) -> dict[str, str] | None:
        """Match another encoding's columns to the stored ones."""
        if encoding == self.encoding:
            return None
        require_same_form(encoding, self.encoding.header is None, self.url)
        if encoding.header is None or self.encoding.header is None:
            return None
        stored = {column.name: column for column in self.encoding.columns}
        needed = [column.name for column in encoding.used]
        positions = encoding.header.positions_in(self.encoding.header, needed, self.url)
        stored_as = {name: self.encoding.header.names[positions[name]] for name in needed}
        for column in encoding.used:
            found = stored.get(stored_as[column.name])
            is_strict = column.is_numeric or column.kind == VECTOR
            if found is None or (is_strict and found.kind not in (column.kind, EMPTY)):
                raise InputError(
                    f"The model needs a {column.kind} column {quoted(column.name)}, which {self.url} does "
                    "not hold as one. Give the table itself instead of the store."
                )
            if found.kind == column.kind == VECTOR and found.dimensions != column.dimensions:
                raise InputError(
                    f"The model needs vectors of {column.dimensions} numbers in {quoted(column.name)}, "
                    f"but those of {self.url} have {found.dimensions}."
                )
        return stored_as

    def hash_texts(self) -> None:
        """Store the words of the segments that lack them."""
        if any(column.has_words for column in self.encoding.used):
            prefer_processes()
            calls = [(self.url, segment) for segment in self.segments]
            list(run_tasks(partial(_store_words, self.encoding), calls, title="Counting words"))

    def originals(self, row_numbers: Ints, *, abridged: bool = True) -> pa.Table:
        """Rows of one segment are read in this process, so a task may ask for its block's."""
        row_numbers = np.asarray(row_numbers, np.int64)
        starts = first_rows(self.segments)
        owners = np.searchsorted(starts, row_numbers, side="right") - 1
        calls = [
            (self.url, self.segments[owner], row_numbers[owners == owner] - starts[owner], self.encoding)
            for owner in np.unique(owners).tolist() or [0]
        ]
        tables = list(run_tasks(partial(_originals, abridged), calls, title=None, local=len(calls) == 1))
        return pa.concat_tables(tables).take(np.argsort(np.argsort(owners, kind="stable"))).combine_chunks()

    def verify(self) -> int:
        return sum(run_tasks(_verify, [(self.url, segment) for segment in self.segments], title="Verifying"))

    def describe(self) -> dict[str, Any]:
        return {
            "store": self.url,
            "version": self.manifest["version"],
            "generation": self.generation,
            "identity": self.identity,
            "rows": self.n_rows,
            "features": self.encoding.n_features,
            "labeled": sum(self.class_counts.values()),
            "classes": list(self.classes),
            "labeled_counts": list(self.class_counts.values()),
            "segments": len(self.segments),
            "files": len(self.manifest["files"]),
        }


def require_same_form(encoding: Encoding, is_sparse_file: bool, where: str) -> None:
    """svmlight rows have no names, so they suit only an encoding that needs none."""
    if encoding.header is None and not is_sparse_file:
        raise InputError(
            f"{where} is a table with columns, where svmlight rows are expected. Use one format."
        )
    if is_sparse_file and encoding.header is not None and (encoding.header.named or not encoding.is_plain):
        raise InputError(
            f"{where} holds svmlight rows, where a table with columns is expected. Use one format."
        )


def _store_words(encoding: Encoding, url: str, segment: Segment) -> None:
    rows = SegmentRows(url, segment, slice(None))
    for column in encoding.used:
        if column.has_words:
            rows.store_words(column.name, column.hashing, partial(word_counts, rows, column))


def _verify(url: str, segment: Segment) -> int:
    return SegmentRows(url, segment, slice(None)).verify()


def sparse_originals(X: Matrix) -> pa.Table:
    pairs = [f"{index}:{spell_number(value)}" for index, value in zip(X.indices, X.data, strict=True)]
    lines = [" ".join(pairs[start:stop]) for start, stop in pairwise(X.indptr)]
    return pa.table({"features": pa.array(lines, pa.string())})


def _originals(abridged: bool, url: str, segment: Segment, chosen: Ints, encoding: Encoding) -> pa.Table:
    rows = SegmentRows(url, segment, chosen)
    if encoding.header is None:
        return sparse_originals(rows.sparse())
    return pa.table(
        {each.name: _original(rows.column(each.name), each, abridged) for each in encoding.columns}
    )


def _original(values: Values, column: Column, abridged: bool) -> pa.Array:
    """A column has one type in every segment."""
    if isinstance(values, Numbers) and column.kind == NUMBER:
        if column.is_long and values.written is not None:
            return values.written
        numbers = values._replace(written=None).original()
        return _padded(numbers, column.digits) if column.digits or column.is_long else numbers
    shown = values.abridged() if abridged and isinstance(values, Vectors) else values.original()
    return shown.cast(pa.float64() if column.kind == NUMBER else pa.string())


def _padded(numbers: pa.Array, digits: int) -> pa.Array:
    spellings = ("" if number is None else spell_number(number) for number in numbers.to_pylist())
    return pa.array([text.zfill(digits) if text.isdigit() else text for text in spellings], pa.string())
