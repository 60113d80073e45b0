"""The fitted map from a table's columns to features."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.core.spans import WORDS_SPAN, Span
from dtmpm.data.readers.columns import Numbers, Words, as_text
from dtmpm.data.readers.header import Header
from dtmpm.data.readers.spelling import category_key
from dtmpm.data.text import hash_texts

NUMBER, DATE, CATEGORY, TEXT, UNIQUE, EMPTY = "number", "date", "category", "text", "unique", "empty"

# One program saves as 1 and 0 what another saves as true and false.
_TWINS = {"true": "1", "false": "0", "1": "true", "0": "false"}


@dataclass(frozen=True)
class Column:
    """How one column is encoded. A unique or empty column gives no feature.

    A number or date becomes its value less `offset`, or `fill` where it is missing. Each of
    `categories`, where the empty string is a gap, has an indicator. Text is hashed into `buckets`.
    """

    name: str
    kind: str = NUMBER
    offset: float = 0.0
    fill: float = 0.0
    date_order: str | None = None
    categories: tuple[str, ...] = ()
    buckets: int = 0

    @property
    def is_numeric(self) -> bool:
        return self.kind in (NUMBER, DATE)

    @property
    def width(self) -> int:
        return self.is_numeric + len(self.categories) + self.buckets

    def feature_name(self, index: int) -> str:
        if self.kind == CATEGORY:
            return f"{self.name}={self.categories[index] or '(missing)'}"
        return f"{self.name}[words {index}]" if self.kind == TEXT else self.name

    def indicators(self, spellings: Sequence[str]) -> Ints:
        """Return the indicator that each spelling sets, or -1."""
        known = {category_key(category): index for index, category in enumerate(self.categories)}
        known = {_TWINS[key]: index for key, index in known.items() if key in _TWINS} | known
        return np.array([known.get(category_key(spelling), -1) for spelling in spellings], np.intp)


class Columns(Protocol):
    """Some rows of a table, by column."""

    @property
    def n_rows(self) -> int: ...

    def column(self, name: str) -> Numbers | Words: ...

    def matrix(self, names: Sequence[str]) -> tuple[Floats, bool]:
        """Return numeric columns side by side, rounded to float32, and whether they may hold NaN."""


@dataclass(frozen=True)
class Encoding:
    """Numeric features come first, in column order; then indicators and text, in column order.

    Sparse rows have no columns: their features are `n_indices` indices counted from `first_index`.
    `missing` holds the user's own spellings of a gap.
    """

    header: Header | None
    columns: tuple[Column, ...] = ()
    missing: tuple[str, ...] = ()
    n_indices: int = 0
    first_index: int = 0

    @classmethod
    def of_matrix(cls, n_features: int) -> "Encoding":
        names = tuple(f"x{index}" for index in range(n_features))
        return cls(Header(names, named=False), tuple(map(Column, names)))

    @cached_property
    def used(self) -> list[Column]:
        """The columns that give features, in the order of their features."""
        return sorted((column for column in self.columns if column.width), key=lambda c: not c.is_numeric)

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum([0, *(column.width for column in self.used)])

    @property
    def n_features(self) -> int:
        return self.n_indices + int(self._starts[-1])

    @property
    def is_sparse(self) -> bool:
        return all(column.kind == TEXT for column in self.used)

    @property
    def spans(self) -> tuple[Span, ...]:
        bounds = zip(self.used, self._starts.tolist(), strict=False) if self.is_sparse else ()
        return tuple(Span(WORDS_SPAN, start, start + column.width, column.name) for column, start in bounds)

    @property
    def is_plain(self) -> bool:
        """Whether a matrix of complete rows is its own encoding."""
        return all(column.kind == NUMBER and not column.offset for column in self.used)

    def feature_name(self, index: int) -> str:
        if self.header is None:
            return f"index {index + self.first_index}"
        at = int(np.searchsorted(self._starts, index, side="right")) - 1
        return self.used[at].feature_name(index - int(self._starts[at]))

    def feature_names(self) -> list[str]:
        return [self.feature_name(index) for index in range(self.n_features)]

    def encode(self, rows: Columns) -> Matrix:
        """Return float32 features. Numbers that need no change come back as they are stored."""
        if self.is_sparse:
            counts = [_word_counts(rows, column) for column in self.used]
            return counts[0] if len(counts) == 1 else sparse.hstack(counts, format="csr")
        numeric = [column for column in self.used if column.is_numeric]
        numbers, has_gaps = rows.matrix([column.name for column in numeric])
        if len(numeric) == self.n_features and not has_gaps and not any(column.offset for column in numeric):
            return numbers.astype(np.float32, copy=False)
        X = np.zeros((rows.n_rows, self.n_features), np.float32)
        leading = X[:, : len(numeric)]
        leading[:] = numbers
        for index, column in enumerate(numeric):
            if column.offset:
                X[:, index] = np.asarray(rows.column(column.name)[0], np.float64) - column.offset
        if has_gaps:
            np.copyto(
                leading, np.array([column.fill for column in numeric], np.float32), where=np.isnan(leading)
            )
        row_starts = np.arange(rows.n_rows) * self.n_features
        for column, start in zip(self.used, self._starts, strict=False):
            if column.kind == CATEGORY:
                _set_indicators(X.reshape(-1)[start:], row_starts, _words(rows, column), column)
            elif column.kind == TEXT:
                _set_text(X[:, start : start + column.buckets], _word_counts(rows, column))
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
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Encoding":
        header = saved["header"] and Header(**_with_tuples(saved["header"]))
        columns = tuple(Column(**_with_tuples(column)) for column in saved["columns"])
        return cls(header, columns, tuple(saved["missing"]), saved["n_indices"], saved["first_index"])


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}


def _words(rows: Columns, column: Column) -> Words:
    values = rows.column(column.name)
    if isinstance(values, Words):
        return values
    distinct, codes = np.unique(values.values, return_inverse=True)
    return Words(codes, as_text(values._replace(values=distinct).original()))


def _set_indicators(cells: Floats, row_starts: Ints, words: Words, column: Column) -> None:
    """A value with no indicator of its own, being rare or new, leaves all of them at zero."""
    indicators = column.indicators(words.spellings.to_pylist())
    chosen = indicators.take(words.codes)
    if indicators.min(initial=0) < 0:
        row_starts, chosen = row_starts[chosen >= 0], chosen[chosen >= 0]
    chosen += row_starts
    cells[chosen] = 1


def _word_counts(rows: Columns, column: Column) -> Matrix:
    words = _words(rows, column)
    present, codes = np.unique(words.codes, return_inverse=True)
    texts = words.spellings.take(pa.array(present)).to_pylist()
    blanked = ("" if len(text) < 9 and not category_key(text) else text for text in texts)
    return hash_texts(blanked, column.buckets)[codes]


def _set_text(cells: Floats, counts: Matrix) -> None:
    """Damp the counts and give each row unit length, so that long texts do not dominate."""
    row_of = np.repeat(np.arange(len(cells)), np.diff(counts.indptr))
    weights = np.log1p(counts.data, dtype=np.float64)
    cells[row_of, counts.indices] = weights / np.sqrt(np.bincount(row_of, weights**2, len(cells)))[row_of]
