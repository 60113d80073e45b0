"""Rows in blocks, wherever they live, and the pass that visits each block once."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, chain
from typing import Any, Protocol, TypeVar

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import UNLABELED, Ints, Matrix, stack_rows
from dtmpm.core.moments import Moments
from dtmpm.core.origins import Origins
from dtmpm.core.spans import Span
from dtmpm.engine.sums import Held, sum_tasks
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError

T = TypeVar("T")
Groups = Callable[[Ints], Ints]  # From row numbers to numbers that the rows of one group share.

BLOCK_ROWS = 125_000
BLOCK_VALUES = 2**24

_BLOCKS_PER_TASK = 8
_NARROW_COLUMNS = 256  # A task holds the d x d results of all its blocks, so wider ones go singly.
_MAPPED_ROWS = 12 * 384  # Kernel maps work in tiles of 384 rows.


def block_rows(n_columns: int = 1) -> int:
    """Return how many dense rows of this width one task should hold."""
    return max(min(BLOCK_ROWS, BLOCK_VALUES // max(n_columns, 1)), 1)


def within(rows: Ints, start: int, size: int) -> slice:
    """Return the part of some increasing row numbers that lies in a block.

    >>> within(np.array([3, 10, 14, 15]), 10, 5)
    slice(1, 3, None)
    """
    return slice(*np.searchsorted(rows, [start, start + size]).tolist())


def row_spans(n_rows: int, step: int) -> list[tuple[int, int]]:
    return [(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


class Part(Protocol):
    """A small, picklable recipe for one block of stored rows."""

    def features(self, rows: Ints | None = None) -> Matrix:
        """Read all rows, or those at the given increasing positions. The result may be read-only."""

    def labels(self) -> Ints:
        """Read each row's class number, or UNLABELED."""


def stored_moments(part: Part) -> Moments | None:
    """Some parts know the moments of their rows without reading them."""
    return part.moments() if hasattr(part, "moments") else None


def peek(part: Part, rows: Ints) -> Matrix:
    """Some parts can read a few rows without checking the rest. The caller sees to it that a pass does."""
    return part.peek(rows) if hasattr(part, "peek") else part.features(rows)


class RowMap(Protocol):
    @property
    def n_outputs(self) -> int: ...

    def __call__(self, X: Matrix) -> Matrix: ...


@dataclass(frozen=True)
class ArrayPart:
    """A block that is already in memory."""

    X: Matrix
    y: Ints

    def features(self, rows: Ints | None = None) -> Matrix:
        return self.X if rows is None else self.X[rows]

    def labels(self) -> Ints:
        return self.y


def apply_maps(maps: Sequence[RowMap], X: Matrix) -> Matrix:
    """Send rows through a chain of maps, a few at a time so that no intermediate grows large."""
    if not maps:
        return X
    pieces = mapped_pieces(maps, X)
    first = next(pieces)
    if sparse.issparse(first) or len(first) == X.shape[0]:
        return stack_rows([first, *pieces])
    mapped, filled = np.empty((X.shape[0], first.shape[1]), first.dtype), 0
    for piece in chain([first], pieces):
        mapped[filled : filled + len(piece)] = piece
        filled += len(piece)
    return mapped


def mapped_pieces(maps: Sequence[RowMap], X: Matrix) -> Iterator[Matrix]:
    for start in range(0, max(X.shape[0], 1), _MAPPED_ROWS):
        rows = X[start : start + _MAPPED_ROWS]
        for row_map in maps:
            rows = row_map(rows)
        yield rows


@dataclass(frozen=True)
class Block:
    """What a task sees of one part: its place in the source, its labels and its mapped features."""

    part: Part
    index: int
    start: int
    size: int
    maps: tuple[RowMap, ...] = ()
    class_map: Ints | None = None

    @property
    def row_numbers(self) -> Ints:
        return np.arange(self.start, self.start + self.size)

    def features(self, rows: Ints | None = None) -> Matrix:
        return apply_maps(self.maps, self.part.features(rows))

    def sampled(self, rows: Ints, is_read_again: bool) -> Matrix:
        """Return some rows, if they are finite. A block that `is_read_again` has its checksums read then."""
        if is_read_again and len(rows) < self.size:
            with suppress(InputError):  # Damage may be the cause, and then is the one to name.
                require_finite(X := apply_maps(self.maps, peek(self.part, rows)), rows + self.start)
                return X
        require_finite(X := self.features(None if len(rows) == self.size else rows), rows + self.start)
        return X

    def stored_moments(self) -> Moments | None:
        return None if self.maps else stored_moments(self.part)

    def labels(self) -> Ints:
        labels = self.part.labels()
        return labels if self.class_map is None else np.append(self.class_map, UNLABELED)[labels]


@dataclass(frozen=True)
class Names:
    """What the user calls the classes and the features, for messages."""

    classes: Sequence[str] = ()
    feature: Callable[[int], str] = "x{}".format

    def of_classes(self, count: int) -> Sequence[str]:
        return self.classes or [str(number) for number in range(count)]


NO_NAMES = Names()


@dataclass
class Meter:
    """Counts full reads of the features, across a source and all views of it."""

    passes: int = 0


@dataclass(frozen=True)
class Source:
    """Rows and their labels, in blocks. An array in memory is a source with one block.

    Each of `parts` is a `Part`, or a Dask `Delayed` that gives one. `class_counts` holds the number
    of labelled rows in each class. `n_features`, `is_sparse` and `spans` describe the rows before `maps`.
    Without `spans`, a learner judges the features by their look. `guides` are candidates for `auto` that
    need no labels.
    """

    parts: Sequence[Any]
    sizes: Sequence[int]
    n_features: int
    class_counts: tuple[int, ...]
    is_sparse: bool = False
    in_memory: bool = False
    maps: tuple[RowMap, ...] = ()
    class_map: Ints | None = None
    origins: Origins = field(default_factory=Origins)
    meter: Meter = field(default_factory=Meter)
    spans: tuple[Span, ...] = ()
    groups: Groups | None = None
    names: Names = NO_NAMES
    guides: tuple[Any, ...] = ()

    @classmethod
    def of_arrays(cls, X: Matrix, y: Ints, n_classes: int = 2) -> "Source":
        counts = tuple(np.bincount(y[y != UNLABELED], minlength=n_classes).tolist())
        return cls([ArrayPart(X, y)], [len(y)], X.shape[1], counts, sparse.issparse(X), in_memory=True)

    @property
    def n_rows(self) -> int:
        return sum(self.sizes)

    @property
    def n_labeled(self) -> int:
        return sum(self.class_counts)

    @property
    def n_unlabeled(self) -> int:
        return self.n_rows - self.n_labeled

    @property
    def n_outputs(self) -> int:
        return self.maps[-1].n_outputs if self.maps else self.n_features

    @property
    def is_embedded(self) -> bool:
        """Whether reading a row may embed its text. The parts then also offer to read it `unembedded`."""
        return any(span.embedded for span in self.spans)

    def mapped(self, maps: Sequence[RowMap]) -> "Source":
        """Return a view whose features go through further maps."""
        return replace(self, maps=(*self.maps, *maps))

    def against_rest(self, positive: int) -> "Source":
        """Return a two-class view in which class `positive` is 1 and every other class is 0."""
        class_map = (np.arange(len(self.class_counts)) == positive).astype(np.int32)
        if self.class_map is not None:
            class_map = class_map[self.class_map]
        count = self.class_counts[positive]
        return replace(self, class_map=class_map, class_counts=(self.n_labeled - count, count))

    def holders_of(self, rows: Ints) -> set[int]:
        """Return the indices of the blocks that hold these rows."""
        return set(np.searchsorted(np.cumsum(self.sizes), rows, "right").tolist())

    def scan(
        self,
        step: Callable[[Block], T],
        title: str | None,
        *,
        reads_features: bool = True,
        only: Container[int] | None = None,
    ) -> Iterator[T]:
        """Make one pass: yield step(block) for every block that has rows, or `only` some, in row order."""
        return self._pass(run_tasks, step, title, reads_features, only)

    def sum(self, step: Callable[[Block], Any], title: str | None, held: Held[Any] | None = None) -> Any:
        """Make one pass, and return the sum of step(block), as `sum_tasks` does."""
        return self._pass(partial(sum_tasks, held=held), step, title, True)

    def _pass(
        self,
        run: Callable[..., Any],
        step: Callable[[Block], Any],
        title: str | None,
        reads_features: bool,
        only: Container[int] | None = None,
    ) -> Any:
        self.meter.passes += reads_features
        starts = accumulate(self.sizes, initial=0)
        calls = [
            (part, index, start, size)
            for index, (part, start, size) in enumerate(zip(self.parts, starts, self.sizes, strict=False))
            if size and (only is None or index in only)
        ]
        visit = partial(_visit, step, self.maps, self.class_map)
        most = _BLOCKS_PER_TASK if self.n_outputs <= _NARROW_COLUMNS else 1
        return run(visit, calls, title=title, local=self.in_memory, most_per_task=most)


def _visit(
    step: Callable[[Block], T],
    maps: tuple[RowMap, ...],
    class_map: Ints | None,
    part: Part,
    index: int,
    start: int,
    size: int,
) -> T:
    return step(Block(part, index, start, size, maps, class_map))


def require_finite(values: Matrix, row_numbers: Ints) -> None:
    """Refuse rows, or their scores, that hold an infinity or NaN."""
    if sparse.issparse(values):
        bad = np.searchsorted(values.indptr, np.flatnonzero(~np.isfinite(values.data)), side="right") - 1
    else:
        finite = np.isfinite(values)
        bad = np.flatnonzero(~(finite if finite.ndim == 1 else finite.all(axis=1)))
    if len(bad):
        raise InputError(
            f"Row {row_numbers[bad[0]]} (counting from 0) holds an infinite or NaN value. "
            "Replace it with a finite number."
        )
