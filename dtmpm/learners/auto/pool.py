"""A bounded sample of all the rows, and its views. Neither depends on a label, so both can be kept."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Matrix, stack_rows
from dtmpm.core.hashing import row_uniforms
from dtmpm.core.spans import TABLE_SPAN, VECTOR_SPAN, WORDS_SPAN, Span
from dtmpm.data.embedding.job import embed_rows
from dtmpm.engine.source import Block, Source
from dtmpm.learners.auto.clusters import Clusters
from dtmpm.learners.auto.examples import Examples, label_rates
from dtmpm.learners.auto.preparation import prepare_table, prepare_vectors, prepare_words
from dtmpm.learners.auto.view import View
from dtmpm.learners.space import WIDE_COLUMNS, require_room_for_sample

POOL_ROWS = 10_000

_POOL_VALUES = 2**24
_LEAST_ROWS = 1_000
_COPIES = 5
_MANY_COLUMNS = 512
_MOSTLY_ZERO = 0.1
_PREPARATIONS = {TABLE_SPAN: prepare_table, VECTOR_SPAN: prepare_vectors, WORDS_SPAN: prepare_words}


@dataclass(frozen=True)
class Pool:
    """The rows that come first in the seed's random order of `n_rows`, held in row order.

    Without `spans`, the features count as one table, or as words if they are wide and mostly zero.
    """

    X: Matrix
    row_numbers: Ints
    spans: tuple[Span, ...]
    n_rows: int
    seed: int

    @classmethod
    def draw(cls, source: Source, seed: int) -> "Pool":
        return _draw(source, seed, np.zeros(len(source.class_counts)))[0]

    @cached_property
    def views(self) -> list[View]:
        return [View.of(span, _PREPARATIONS[span.kind], self.X, self.seed) for span in self.viewed_spans]

    @cached_property
    def viewed_spans(self) -> tuple[Span, ...]:
        return self.spans or (Span(_apparent_kind(self.X), 0, self.X.shape[1]),)

    def clusters(self, view: View) -> Clusters:
        if view.span not in self._clusters:
            self._clusters[view.span] = Clusters.of(view, self.views, self.X, self.seed)
        return self._clusters[view.span]

    @cached_property
    def _clusters(self) -> dict[Span, Clusters]:
        return {}

    @cached_property
    def order(self) -> Ints:
        """Positions in the random order, in which `suggest` also takes its random rows."""
        return np.argsort(row_uniforms(self.row_numbers, self.seed), kind="stable")

    def unlabeled(self, examples: Examples) -> Ints:
        """Return the positions of the rows that have no label, in the random order."""
        return self.order[~np.isin(self.row_numbers[self.order], examples.row_numbers)]


def draw_pool_and_examples(source: Source, seed: int, is_read_again: bool = False) -> tuple[Pool, Examples]:
    """Read both in one pass."""
    width = None if source.is_sparse else source.n_outputs
    return _draw(source, seed, label_rates(np.array(source.class_counts), width), is_read_again)


def _draw(source: Source, seed: int, rates: Floats, is_read_again: bool = False) -> tuple[Pool, Examples]:
    rate = pool_rows(source) / max(source.n_rows, 1)
    embed_rows(source, partial(_drawn, rate, np.append(rates, 0), seed))
    found = source.scan(partial(_draw_block, rate, np.append(rates, 0), seed, is_read_again), "Sampling")
    X, y, numbers = map(stack_rows, zip(*found, strict=True))
    keys = row_uniforms(numbers, seed)
    pooled, labeled = np.flatnonzero(keys < rate), np.flatnonzero(keys < np.append(rates, 0)[y])
    pool = Pool(X[pooled], numbers[pooled], () if source.maps else source.spans, source.n_rows, seed)
    origins = source.origins.of(numbers[labeled])
    return pool, Examples(X[labeled], y[labeled], numbers[labeled], origins, len(rates))


def _drawn(rate: float, rates: Floats, seed: int, block: Block, y: Ints | None = None) -> Ints:
    y = block.labels() if y is None else y
    return np.flatnonzero(row_uniforms(block.row_numbers, seed) < np.maximum(rates[y], rate))


def _draw_block(
    rate: float, rates: Floats, seed: int, is_read_again: bool, block: Block
) -> tuple[Matrix, Ints, Ints]:
    y = block.labels() if rates.any() else np.full(block.size, UNLABELED)
    rows = _drawn(rate, rates, seed, block, y)
    return block.sampled(rows, is_read_again), y[rows], rows + block.start


def pool_rows(source: Source) -> int:
    if source.is_sparse and source.n_outputs > WIDE_COLUMNS:
        return POOL_ROWS
    rows = int(np.clip(_POOL_VALUES // source.n_outputs, _LEAST_ROWS, POOL_ROWS))
    require_room_for_sample(min(rows, source.n_rows), source.n_outputs, _COPIES)
    return rows


def _apparent_kind(X: Matrix) -> str:
    n_rows, width = X.shape
    filled = X.count_nonzero() if sparse.issparse(X) else np.count_nonzero(X)
    mostly_zero = width > _MANY_COLUMNS and filled < _MOSTLY_ZERO * n_rows * width
    return WORDS_SPAN if mostly_zero or (sparse.issparse(X) and width > WIDE_COLUMNS) else TABLE_SPAN
