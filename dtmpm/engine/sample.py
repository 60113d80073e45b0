"""A bounded, uniform sample of a source that includes its labelled rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Mask, Matrix, stack_rows
from dtmpm.core.hashing import row_uniforms
from dtmpm.core.moments import Moments
from dtmpm.core.origins import Origins
from dtmpm.engine.source import Block, RowMap, Source, apply_maps

_LEAST_PER_CLASS = 64  # So that no class can drop out of a sample by chance.


@dataclass(frozen=True)
class Sample:
    """Rows on the driver, in row order. `class_counts` and `n_unlabeled` describe the whole source."""

    X: Matrix
    y: Ints
    row_numbers: Ints
    class_counts: tuple[int, ...]
    n_unlabeled: int
    seed: int
    origins: Origins = field(default_factory=Origins)

    @property
    def labeled(self) -> Mask:
        return self.y != UNLABELED

    @cached_property
    def unlabeled_X(self) -> Matrix:
        return self.X[np.flatnonzero(~self.labeled)]

    @property
    def is_whole(self) -> bool:
        return len(self.y) == sum(self.class_counts) + self.n_unlabeled

    def class_moments(self) -> list[Moments]:
        """Return the moments of each class's labelled rows, weighted to stand for all in the source."""
        drawn = [Moments.of(self.X, np.flatnonzero(self.y == k)) for k in range(len(self.class_counts))]
        return [each * (count / each.count) for each, count in zip(drawn, self.class_counts, strict=True)]

    def mapped(self, maps: Sequence[RowMap]) -> "Sample":
        return replace(self, X=apply_maps(maps, self.X))

    def thinned(self, size: int) -> "Sample":
        """Return the smaller sample that `draw_sample` would have given for `size`."""
        rates = _rates(self.class_counts, self.n_unlabeled, size)
        kept = np.flatnonzero(row_uniforms(self.row_numbers, self.seed) < rates[self.y])
        if len(kept) == len(self.y):
            return self
        return replace(self, X=self.X[kept], y=self.y[kept], row_numbers=self.row_numbers[kept])


def draw_sample(source: Source, size: int, seed: int, is_read_again: bool = False) -> Sample:
    """Draw about `size` unlabelled rows in one pass, and the labelled rows up to about `size` a class."""
    rates = _rates(source.class_counts, source.n_unlabeled, size)
    X, y, row_numbers = zip(*source.scan(partial(_draw, rates, seed, is_read_again), "Sampling"), strict=True)
    return Sample(
        stack_rows(X),
        stack_rows(y),
        stack_rows(row_numbers),
        source.class_counts,
        source.n_unlabeled,
        seed,
        source.origins,
    )


def _rates(class_counts: tuple[int, ...], n_unlabeled: int, size: int) -> Floats:
    """Return each class's chance of being drawn, with the unlabelled rows' at index UNLABELED."""
    wanted = [max(size, _LEAST_PER_CLASS)] * len(class_counts) + [size]
    return wanted / np.maximum([*class_counts, n_unlabeled], 1)


def _draw(rates: Floats, seed: int, is_read_again: bool, block: Block) -> tuple[Matrix, Ints, Ints]:
    y = block.labels()
    rows = np.flatnonzero(row_uniforms(block.row_numbers, seed) < rates[y])
    return block.sampled(rows, is_read_again), y[rows], rows + block.start
