"""The fitted map from a table's columns to features."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.core.spans import TABLE_SPAN, VECTOR_SPAN, WORDS_SPAN, Span
from dtmpm.data.embedding.demand import Demand, Unembedded
from dtmpm.data.embedding.model import EmbeddingModel
from dtmpm.data.readers.columns import Numbers, Values, Words, as_text
from dtmpm.data.readers.dates import parse_times
from dtmpm.data.readers.header import Header
from dtmpm.data.readers.options import NO_FORM, Form
from dtmpm.data.readers.spelling import category_key, fold_variants
from dtmpm.data.readers.vectors import Vectors
from dtmpm.data.text import hash_words, words
from dtmpm.errors import InputError

NUMBER, DATE, CATEGORY, TEXT, UNIQUE, EMPTY = "number", "date", "category", "text", "unique", "empty"
VECTOR, TIME, GROUP = "vector", "time", "group"

CYCLES = {"day": 1, "week": 7}  # In days.

# The first release put text that stood beside other columns among them, in this many dense buckets.
_NARROW_BUCKETS = 256

# One program saves as 1 and 0 what another saves as true and false.
_TWINS = {"true": "1", "false": "0", "1": "true", "0": "false"}


@dataclass(frozen=True)
class Column:
    """How one column is encoded. A unique, empty or group column gives no feature.

    A number or date becomes its value less `offset`, or `fill` where it is missing. Each of
    `categories`, where the empty string is a gap, has an indicator. Text is hashed into `buckets`,
    with or without its words' `stems`. A vector, or a text that is also embedded, has `dimensions`.
    A category with too many values for indicators also hashes each, whole, into `buckets`.
    A date or time has a sine and a cosine for its place in each of `cycles`.
    """

    name: str
    kind: str = NUMBER
    offset: float = 0.0
    fill: float = 0.0
    date_order: str | None = None
    categories: tuple[str, ...] = ()
    buckets: int = 0
    stems: bool = False
    dimensions: int = 0
    digits: int = 0  # Whole numbers were padded with zeros to this width, as 08123 is.
    is_long: bool = False  # Some numbers have more digits than a float holds, so all are shown as written.
    cycles: tuple[str, ...] = ()
    last_year: int = 0  # The latest that a year of two digits can mean.
    folds: bool = False  # Whether variants of a letter are one.

    @property
    def is_numeric(self) -> bool:
        return self.kind in (NUMBER, DATE)

    @property
    def width(self) -> int:
        return self.is_numeric + len(self.categories) + self.buckets + self.dimensions + 2 * len(self.cycles)

    @property
    def table_width(self) -> int:
        """How many of its features lie together among the table's numbers and indicators."""
        return self.is_numeric + len(self.categories) + (0 if self.has_words else self.buckets)

    @property
    def has_words(self) -> bool:
        return self.buckets > _NARROW_BUCKETS

    @property
    def is_embedded(self) -> bool:
        return self.kind == TEXT and self.dimensions > 0

    @property
    def hashing(self) -> str:
        """Names the way in which texts become counts."""
        return f"{self.buckets}{' stems' * self.stems}{f' folded {self.kind}' * self.folds}"

    def words(self, text: str) -> list[bytes]:
        if self.kind == CATEGORY:
            return [key.encode()] if (key := self.key(text)) else []
        return words(text, self.folds)

    def key(self, spelling: str) -> str:
        """Return what all the spellings of a category share."""
        key = category_key(spelling)
        return fold_variants(key) if self.folds else key

    def feature_name(self, index: int) -> str:
        if self.kind == CATEGORY:
            return f"{self.name}={self.categories[index] or '(missing)'}"
        return f"{self.name}[words {index}]" if self.kind == TEXT else self.name

    def indicators(self, spellings: Sequence[str]) -> Ints:
        """Return the indicator that each spelling sets, or -1."""
        known = {self.key(category): index for index, category in enumerate(self.categories)}
        known = {_TWINS[key]: index for key, index in known.items() if key in _TWINS} | known
        return np.array([known.get(self.key(spelling), -1) for spelling in spellings], np.intp)


class Columns(Protocol):
    """Some rows of a table, by column."""

    @property
    def n_rows(self) -> int: ...

    def column(self, name: str) -> Values: ...

    def matrix(self, names: Sequence[str]) -> tuple[Floats, bool]:
        """Return numeric columns side by side, rounded to float32, and whether they may hold NaN."""


@dataclass(frozen=True)
class Encoding:
    """Numeric features come first; then indicators, cycles, vectors and words, each in column order.

    Sparse rows have no columns: their features are `n_indices` indices counted from `first_index`.
    `missing` holds the user's own spellings of a gap, and `form` how the files were written.
    """

    header: Header | None
    columns: tuple[Column, ...] = ()
    missing: tuple[str, ...] = ()
    n_indices: int = 0
    first_index: int = 0
    embedding: EmbeddingModel | None = None
    form: Form = field(default=NO_FORM, compare=False)

    @classmethod
    def of_matrix(cls, n_features: int) -> "Encoding":
        names = tuple(f"x{index}" for index in range(n_features))
        return cls(Header(names, named=False), tuple(map(Column, names)))

    @cached_property
    def used(self) -> list[Column]:
        """The columns that give features, numeric ones first."""
        return sorted((column for column in self.columns if column.width), key=lambda c: not c.is_numeric)

    @cached_property
    def _tabular(self) -> list[Column]:
        return [column for column in self.used if column.table_width]

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum([0, *(column.table_width for column in self._tabular)])

    @cached_property
    def _cycle_names(self) -> list[str]:
        return [
            f"{column.name} (time of {cycle}, {wave})"
            for column in self.used
            for cycle in column.cycles
            for wave in ("sine", "cosine")
        ]

    @property
    def _table_width(self) -> int:
        return int(self._starts[-1]) + len(self._cycle_names)

    @cached_property
    def spans(self) -> tuple[Span, ...]:
        """A table without text or vectors has none."""
        start, optional = self._table_width, bool(self.embedding and self.embedding.sparing)
        spans = [Span(TABLE_SPAN, 0, start)]
        for column in self.used:
            if column.dimensions:
                flags = column.is_embedded, column.is_embedded and optional
                spans.append(
                    Span(VECTOR_SPAN, start, start := start + column.dimensions, column.name, *flags)
                )
        for column in self.used:
            if column.has_words:
                spans.append(Span(WORDS_SPAN, start, start := start + column.buckets, column.name))
        return tuple(span for span in spans if span.stop) if len(spans) > 1 else ()

    @property
    def n_features(self) -> int:
        return self.spans[-1].stop if self.spans else self.n_indices + self._table_width

    @property
    def is_sparse(self) -> bool:
        return self.header is None or any(column.has_words for column in self.used)

    @property
    def row_cost(self) -> int:
        """Roughly how many float32 values a row takes in memory. A sparse one has an index for each."""
        if not self.is_sparse:
            return self.n_features
        return 2 * sum(span.stop - span.start for span in self.spans if span.kind != WORDS_SPAN)

    def with_model_at(self, name: str | None) -> "Encoding":
        """Return the encoding with its embedding model under another name. Another model is refused."""
        if name is None:
            return self
        if self.embedding is None:
            raise InputError("An embedding model was given, but no column was embedded before. Leave it out.")
        return replace(self, embedding=self.embedding.found_at(name))

    def named(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    @property
    def is_plain(self) -> bool:
        """Whether a matrix of complete rows is its own encoding."""
        return all(column.kind == NUMBER and not column.offset for column in self.used)

    def feature_name(self, index: int) -> str:
        if self.header is None:
            return f"index {index + self.first_index}"
        for span in self.spans:
            if span.kind != TABLE_SPAN and span.start <= index < span.stop:
                return f"{span.name}[{span.kind} {index - span.start}]"
        if index >= self._starts[-1]:
            return self._cycle_names[index - int(self._starts[-1])]
        at = int(np.searchsorted(self._starts, index, side="right")) - 1
        return self._tabular[at].feature_name(index - int(self._starts[at]))

    def plain_features(self, column: Column) -> Ints:
        """Return the places of a column's number or indicators."""
        start = self._starts[self._tabular.index(column)] if column.table_width else 0
        return start + np.arange(column.is_numeric + len(column.categories))

    def derived_features(self, column: Column) -> Ints:
        """Return the places of its other features, which are all zero for a gap."""
        found = [
            np.arange(s.start, s.stop) for s in self.spans if s.kind != TABLE_SPAN and s.name == column.name
        ]
        if column.buckets and not column.has_words:
            found.append(self._starts[self._tabular.index(column) + 1] - 1 - np.arange(column.buckets))
        if column.cycles:
            earlier = sum(len(other.cycles) for other in self.used[: self.used.index(column)])
            found.append(self._starts[-1] + 2 * earlier + np.arange(2 * len(column.cycles)))
        return np.concatenate([np.empty(0, np.intp), *found])

    def feature_names(self) -> list[str]:
        return [self.feature_name(index) for index in range(self.n_features)]

    def encode(self, rows: Columns, cache: str | None = None) -> Matrix:
        """Return float32 features. Embedded texts are kept in the folder `cache`, or else in the user's."""
        return self._encode(rows, {name: each.vectors() for name, each in self._demands(rows, cache).items()})

    def unembedded(self, rows: Columns, cache: str | None = None) -> Unembedded:
        """Do the same, but embed nothing."""
        return Unembedded(self._encode(rows, {}), list(self._demands(rows, cache).values()))

    def _demands(self, rows: Columns, cache: str | None) -> dict[str, Demand]:
        return {
            span.name: Demand(self.embedding, cache, partial(distinct_texts, rows, self.named(span.name)))
            for span in self.spans
            if self.embedding and span.embedded
        }

    def _encode(self, rows: Columns, vectors: Mapping[str, Floats]) -> Matrix:
        parts = [self._encode_span(span, rows, vectors) for span in self.spans] or [self._encode_table(rows)]
        if len(parts) == 1:
            return parts[0]
        return sparse.hstack(list(map(_as_csr, parts)), format="csr") if self.is_sparse else np.hstack(parts)

    def _encode_span(self, span: Span, rows: Columns, vectors: Mapping[str, Floats]) -> Matrix:
        if span.kind == TABLE_SPAN:
            return self._encode_table(rows)
        column, shape = self.named(span.name), (rows.n_rows, span.stop - span.start)
        if span.kind == WORDS_SPAN:
            return word_counts(rows, column)
        if self.embedding and span.embedded:
            return vectors[span.name] if span.name in vectors else sparse.csr_array(shape, dtype=np.float32)
        values = rows.column(column.name)
        return (
            values.values
            if isinstance(values, Vectors) and values.values.size
            else np.zeros(shape, np.float32)
        )

    def _encode_table(self, rows: Columns) -> Floats:
        """Numbers that need no change come back as they are stored."""
        width = self._table_width
        numeric = [column for column in self.used if column.is_numeric]
        numbers, has_gaps = rows.matrix([column.name for column in numeric])
        if len(numeric) == width and not has_gaps and not any(column.offset for column in numeric):
            return numbers.astype(np.float32, copy=False)
        X = np.zeros((rows.n_rows, width), np.float32)
        leading = X[:, : len(numeric)]
        leading[:] = numbers
        for index, column in enumerate(numeric):
            if column.offset:
                X[:, index] = np.asarray(rows.column(column.name)[0], np.float64) - column.offset
        if has_gaps:
            np.copyto(
                leading, np.array([column.fill for column in numeric], np.float32), where=np.isnan(leading)
            )
        row_starts = np.arange(rows.n_rows) * width
        for column, start in zip(self._tabular, self._starts, strict=False):
            if column.kind == CATEGORY:
                _set_indicators(X.reshape(-1)[start:], row_starts, words_of(rows, column), column)
            elif column.kind == TEXT:
                _set_text(X[:, start : start + column.buckets], word_counts(rows, column))
        waves = (wave for column in self.used if column.cycles for wave in _waves(rows, column))
        for index, wave in enumerate(waves, int(self._starts[-1])):
            X[:, index] = wave
        return X

    def to_json(self) -> dict[str, Any]:
        defaults = asdict(Column("", kind=""))
        columns = [
            {name: _listed(value) for name, value in vars(column).items() if value != defaults[name]}
            for column in self.columns
        ]
        return {
            "header": self.header and {name: _listed(value) for name, value in vars(self.header).items()},
            "columns": columns,
            "missing": list(self.missing),
            "n_indices": self.n_indices,
            "first_index": self.first_index,
            **({"embedding": asdict(self.embedding)} if self.embedding else {}),
            **({"form": self.form.decided()} if self.form != NO_FORM else {}),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Encoding":
        header = saved["header"] and Header(**_with_tuples(saved["header"]))
        columns = tuple(Column(**_with_tuples(column)) for column in saved["columns"])
        embedding = EmbeddingModel.from_json(saved["embedding"]) if "embedding" in saved else None
        indices = saved["n_indices"], saved["first_index"]
        return cls(
            header,
            columns,
            tuple(saved["missing"]),
            *indices,
            embedding=embedding,
            form=Form(**saved.get("form", {})),
        )


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}


def words_of(rows: Columns, column: Column) -> Words:
    values = rows.column(column.name)
    if isinstance(values, Words):
        return values
    if not isinstance(values, Numbers) or values.written is not None:
        return Words.of(values.original())
    distinct, codes = np.unique(values.values, return_inverse=True)
    return Words(codes, as_text(values._replace(values=distinct).original()))


def days_of(rows: Columns, column: Column) -> Floats:
    """Return a column of dates or times in days, with NaN for gaps."""
    if column.kind == TIME:
        codes, spellings = words_of(rows, column)
        return parse_times(spellings)[codes]
    return np.asarray(rows.column(column.name)[0], np.float64)


def _waves(rows: Columns, column: Column) -> Iterator[Floats]:
    """On a circle, 23:59 lies next to 00:00 and a line cuts off any stretch of hours. A gap is the centre."""
    days = days_of(rows, column)
    for cycle in column.cycles:
        turns = days / CYCLES[cycle]
        angles = (2 * np.pi * (turns - np.floor(turns))).astype(np.float32)
        yield np.nan_to_num(np.sin(angles))
        yield np.nan_to_num(np.cos(angles))


def _set_indicators(cells: Floats, row_starts: Ints, values: Words, column: Column) -> None:
    """A value with no indicator of its own, being rare or new, leaves all of them at zero."""
    indicators = column.indicators(values.spellings.to_pylist())
    chosen = indicators.take(values.codes)
    if indicators.min(initial=0) < 0:
        row_starts, chosen = row_starts[chosen >= 0], chosen[chosen >= 0]
    chosen += row_starts
    cells[chosen] = 1


def distinct_texts(rows: Columns, column: Column) -> tuple[list[str], Ints]:
    """Also return each row's place among them. A spelling of a gap is the empty text."""
    values = words_of(rows, column)
    present, codes = np.unique(values.codes, return_inverse=True)
    texts = values.spellings.take(pa.array(present)).to_pylist()
    return ["" if len(text) < 9 and not category_key(text) else text for text in texts], codes


def word_counts(rows: Columns, column: Column) -> Matrix:
    """A store has them ready."""
    if (
        hasattr(rows, "stored_words")
        and (counts := rows.stored_words(column.name, column.hashing)) is not None
    ):
        return counts
    texts, codes = distinct_texts(rows, column)
    return hash_words(map(column.words, texts), column.buckets, column.stems)[codes]


def _as_csr(X: Matrix) -> Matrix:
    """Several times faster than SciPy's own conversion, which goes through coordinates."""
    if sparse.issparse(X):
        return X
    filled = X != 0
    indices = np.broadcast_to(np.arange(X.shape[1], dtype=np.int32), X.shape)[filled]
    ends = np.cumsum(np.append(0, filled.sum(axis=1)), dtype=np.int32 if X.size < 2**31 else np.int64)
    return sparse.csr_array((X[filled], indices, ends), X.shape)


def _set_text(cells: Floats, counts: Matrix) -> None:
    """Damp the counts and give each row unit length, so that long texts do not dominate."""
    row_of = np.repeat(np.arange(len(cells)), np.diff(counts.indptr))
    weights = np.log1p(counts.data, dtype=np.float64)
    cells[row_of, counts.indices] = weights / np.sqrt(np.bincount(row_of, weights**2, len(cells)))[row_of]
