"""Someone else's zarr group, with arrays X and y, read in place and never written to."""

import hashlib
import json
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Matrix, stack_rows
from dtmpm.data.encoding import Encoding
from dtmpm.data.labels.values import ValueClasses, count_labels, number_labels
from dtmpm.data.store.packing import Packing
from dtmpm.data.store.tables import sparse_originals
from dtmpm.data.store.zarr_rows import (
    ZarrRows,
    absent_chunks,
    row_blocks,
    sampled_means,
    warn_of_absent_chunks,
)
from dtmpm.data.store.zarr_sparse import SparseMatrix
from dtmpm.engine.source import Block, Source
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import DtmpmWarning, InputError
from dtmpm.files import absolute, exists, filesystem, join

_LABELS_PER_TASK = 2**22


def is_foreign(url: str) -> bool:
    return any(exists(join(url, "X", name)) for name in ("zarr.json", ".zarray", ".zgroup"))


@dataclass(frozen=True)
class ForeignPart:
    features: Callable[..., Matrix]
    y: ZarrRows | None
    class_numbers: dict[Any, int]
    start: int
    size: int

    def peek(self, rows: Ints) -> Matrix:
        return self.features(rows, verify=False)

    def labels(self) -> Ints:
        if self.y is None:
            return np.full(self.size, UNLABELED, np.int32)
        return number_labels(self.y.values().ravel(), self.class_numbers)

    def ids(self) -> pa.Array:
        return pa.array(np.arange(self.start, self.start + self.size))


class ForeignGroup:
    """A `Dataset`. `unlabeled` is the label, as typed, that means none; by default -1. `y` may be absent."""

    def __init__(self, url: str, unlabeled: str | None = None, spellings: str | None = None) -> None:
        self.url, self._unlabeled, self._spellings = absolute(url), unlabeled, spellings
        self._X, self._y = self._open("X"), self._open("y")
        if self._X is None or self._X.ndim != 2 or self._X.dtype.kind not in "biuf" or 0 in self._X.shape:
            raise InputError(f"{url} needs an array X of numbers, with a row for each item.")
        if self._y is not None and not hasattr(self._y, "shape"):
            raise InputError(f"{url}: y is a group. Store the labels as one array of numbers or text.")
        if self._y is not None and self._y.shape not in (self._X.shape[:1], (self._X.shape[0], 1)):
            raise InputError(f"{url}: y has shape {self._y.shape}, but X has {self._X.shape[0]:,} rows.")
        self.n_rows: int = self._X.shape[0]
        self.n_columns: int = self._X.shape[1]
        self.is_sparse = isinstance(self._X, SparseMatrix)
        self._packing = Packing() if self.is_sparse else Packing.of(self._X)
        self._readers: Sequence[Callable[..., Matrix]]
        self._sizes: list[int]
        self._readers, self._sizes = (
            self._X.row_blocks(dense=False) if self.is_sparse else row_blocks(self._X, join(self.url, "X"))
        )

    def _open(self, name: str) -> Any:
        import zarr

        try:
            found = zarr.open(url := join(self.url, name), mode="r")
        except FileNotFoundError:
            return None
        return SparseMatrix(found, url) if isinstance(found, zarr.Group) and name == "X" else found

    @cached_property
    def encoding(self) -> Encoding:
        """The means fill gaps, here and in whatever a model of these rows is later given."""
        if self.is_sparse:
            return Encoding(None, n_indices=self.n_columns)
        plain, means = Encoding.of_matrix(self.n_columns), sampled_means(self._readers, self._sizes).tolist()
        columns = (replace(column, fill=mean) for column, mean in zip(plain.columns, means, strict=True))
        return replace(plain, columns=tuple(columns))

    @cached_property
    def identity(self) -> str:
        """Another writer keeps no generation, so the files' sizes and times stand in for one."""
        files, path = filesystem(self.url)
        marks = [
            [name[len(path) :], *(str(entry.get(key)) for key in ("size", "mtime", "ETag"))]
            for name, entry in sorted(files.find(path, detail=True).items())
        ]
        # A run that took packed values as they are stored is not one of these rows.
        packings = [self._packing, *([] if self._y is None else [Packing.of(self._y)])]
        reading = [self._spellings, any(packing.changes_values for packing in packings)]
        return hashlib.sha256(
            json.dumps([marks, self._unlabeled, *filter(None, reading)]).encode()
        ).hexdigest()

    @cached_property
    def _classes(self) -> ValueClasses:
        if self._y is None:
            return ValueClasses({}, {}, [])
        starts = range(0, self.n_rows, _LABELS_PER_TASK)
        calls = [(ZarrRows(self._y, start, start + _LABELS_PER_TASK),) for start in starts]
        counts: Counter[Any] = sum(run_tasks(_count_labels, calls, title="Counting labels"), Counter())
        if self._unlabeled is None and counts.keys() == {-1, 0, 1} and counts[0] > counts[-1]:
            warnings.warn(
                f"y in {self.url} has more 0s than -1s, and -1 is read as unlabelled. "
                "If 0 means unlabelled, pass --unlabeled 0.",
                DtmpmWarning,
                stacklevel=2,
            )
        classes = ValueClasses.of(counts, self._marker(), self._spellings)
        for doubt in classes.doubts:
            warnings.warn(doubt, stacklevel=2)
        if self._unlabeled is None and len(classes.counts) == 1 and counts[-1]:
            raise InputError(
                f"y in {self.url} has only one class, as -1 means unlabelled. "
                "If -1 is a class, name the marker with --unlabeled (for example --unlabeled nan)."
            )
        missing = [chunk for chunk, *_ in absent_chunks(self._y, join(self.url, "y")) if chunk]
        if missing and self._y.fill_value in classes.class_of:
            warn_of_absent_chunks(missing, self._y.fill_value)
        return classes

    def _marker(self) -> Any:
        if self._unlabeled is None or self._y.dtype.kind not in "biuf":
            return -1 if self._unlabeled is None else self._unlabeled
        try:
            return float(self._unlabeled)
        except ValueError:
            raise InputError(
                f"--unlabeled {self._unlabeled} is not a number, but y in {self.url} holds numbers."
            ) from None

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(str(int(value) if isinstance(value, float) else value) for value in self._classes.counts)

    def source(self, encoding: Encoding | None = None, cut_as: Encoding | None = None) -> Source:
        """With an `encoding` the rows are to be predicted, and `y` is left unread."""
        n_columns = self.n_columns
        if encoding is not None and encoding.n_features != n_columns:
            raise InputError(
                f"X in {self.url} has {n_columns} columns, but the model needs {encoding.n_features}."
            )
        if encoding is not None and not encoding.is_plain:
            raise InputError(
                f"The model was fitted on a table that needs encoding, so it cannot read {self.url}."
            )
        classes = self._classes if encoding is None else ValueClasses({}, {}, [])
        counts, numbers = classes.counts, classes.numbers()
        readers, sizes = self._readers, self._sizes
        is_sparse = self.is_sparse and (encoding is None or encoding.is_sparse)
        if self.is_sparse and not is_sparse:
            readers, sizes = self._X.row_blocks(dense=True)
        if self._packing.gaps and (columns := (encoding or self.encoding).used):
            fills = np.array([column.fill for column in columns])
            readers = [partial(_filled, fills, read) for read in readers]
        parts = [
            ForeignPart(
                read, ZarrRows(self._y, start, start + size) if counts else None, numbers, start, size
            )
            for read, size, start in zip(readers, sizes, accumulate(sizes, initial=0), strict=False)
        ]
        return Source(parts, sizes, n_columns, tuple(counts.values()), is_sparse)

    def originals(self, row_numbers: Ints) -> pa.Table:
        rows = np.asarray(row_numbers, np.intp)
        if self.is_sparse:
            return sparse_originals(self._sparse_rows(rows))
        values = self._packing.unpack(self._X.oindex[rows, :])
        columns = [pa.array(column, from_pandas=True) for column in values.T]
        return pa.table(columns, names=Encoding.of_matrix(self.n_columns).feature_names())

    def _sparse_rows(self, rows: Ints) -> Matrix:
        distinct, places = np.unique(rows, return_inverse=True)
        owners, within = np.divmod(distinct, self._sizes[0])
        found = [self._readers[at](within[owners == at]) for at in np.unique(owners).tolist() or [0]]
        return stack_rows(found)[places]

    def verify(self) -> int:
        """Decode every chunk. An altered one shows only if the array has checksums."""
        for _ in self.source().scan(_read_block, "Verifying"):
            pass
        return sum(array.nchunks for array in (self._X, self._y) if array is not None)


def _filled(
    fills: Floats, read: Callable[..., Floats], rows: Ints | None = None, verify: bool = True
) -> Floats:
    X = read(rows, verify)
    return np.where(gaps, fills.astype(X.dtype), X) if (gaps := np.isnan(X)).any() else X


def _count_labels(y: ZarrRows) -> Counter[Any]:
    return count_labels(y.values().ravel())


def _read_block(block: Block) -> None:
    block.features()
