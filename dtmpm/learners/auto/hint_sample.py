"""A sample of the hinted rows, and the model of their hints. Neither depends on a label, so both are kept."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Matrix, stack_rows
from dtmpm.core.hashing import row_uniforms
from dtmpm.core.origins import RANDOM
from dtmpm.core.row_hints import RowHints
from dtmpm.data.labels.hint_places import placed
from dtmpm.engine.source import Block, Source, within
from dtmpm.learners.auto.candidate import by_class
from dtmpm.learners.auto.ensemble import Ensemble
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.pool import Pool, pool_rows
from dtmpm.learners.hints import SourceHints
from dtmpm.learners.model import Model

_SAMPLE_ROWS = 4_500  # Few enough for every one to be held out in turn.
_LEAST_TAUGHT, _MOST_TAUGHT = 4, 200  # The hints of one name, and the names, that the model of hints learns.


class _Teacher(NamedTuple):
    """A `model` of the hints with the numbers `codes`, and how it scores its increasing `rows` unseen."""

    model: Model
    codes: Ints
    rows: Ints
    offsets: Floats

    def logs(self, X: Matrix, row_numbers: Ints) -> Floats:
        scores = self.model.columns(X)
        is_taught = np.isin(row_numbers, self.rows)
        scores[is_taught] += self.offsets[np.searchsorted(self.rows, row_numbers[is_taught])]
        return log_softmax(by_class(scores), axis=1)


class _KnownHints:
    """The hints of the rows that have been asked for, since a look-up may read every shard."""

    def __init__(self, rows: Ints, hints: RowHints) -> None:
        self._known = rows, hints

    def at(self, rows: Ints, look_up: Callable[[Ints], RowHints]) -> RowHints:
        known, hints = self._known
        if len(new := np.setdiff1d(rows, known)):
            order = np.argsort(known := np.concatenate([known, new]))
            known, hints = known[order], RowHints(*map(np.append, hints, look_up(new))).at(order)
            self._known = known, hints
        return hints.at(np.searchsorted(known, rows))


@dataclass(frozen=True, eq=False)
class HintSample:
    """Some hinted rows of a source, in row order."""

    source: Source
    hints: SourceHints
    X: Matrix
    row_numbers: Ints
    _known: _KnownHints
    _kept: dict[str, _Teacher | None] = field(default_factory=dict)

    @classmethod
    def draw(cls, source: Source, hints: SourceHints, pool: Pool) -> "HintSample":
        """Make one pass over the features, unless the pool holds enough hinted rows."""
        with placed(hints.stored, source) as stored:
            rate = min(_SAMPLE_ROWS / stored.n_found, 1)
            reads = rate > pool_rows(source) / source.n_rows
            step = partial(
                _draw_block, replace(hints, stored=stored), pool.row_numbers, pool.seed, rate, reads
            )
            Xs, *found = zip(*source.scan(step, "Sampling the hints", reads_features=reads), strict=True)
        drawn, met, codes, probabilities = map(np.concatenate, found)
        X = stack_rows(Xs) if reads else pool.X[np.searchsorted(pool.row_numbers, drawn)]
        return cls(source, hints, X, drawn, _KnownHints(met, RowHints(codes, probabilities)))

    @property
    def own(self) -> RowHints:
        return self.at(self.row_numbers)

    def at(self, rows: Ints) -> RowHints:
        return self._known.at(rows, partial(self.hints.at, self.source))

    def added(self, model: Model, rows: Ints) -> Floats:
        """Return what these rows' own hints add to a model's scores."""
        assert model.hint_rule is not None
        return model.hint_rule.added(rows, self.at(rows))

    def teacher(self, fit: Callable[[Examples], Ensemble], seed: int) -> _Teacher | None:
        if "teacher" not in self._kept:
            self._kept["teacher"] = self._taught(fit, seed)
        return self._kept["teacher"]

    def _taught(self, fit: Callable[[Examples], Ensemble], seed: int) -> _Teacher | None:
        codes = np.flatnonzero(np.bincount(self.own.codes) >= _LEAST_TAUGHT)[:_MOST_TAUGHT]
        if len(codes) < 2:
            return None
        at = np.flatnonzero(np.isin(self.own.codes, codes))
        y, origins = np.searchsorted(codes, self.own.codes[at]), np.full(len(at), RANDOM)
        examples = Examples(self.X[at], y, self.row_numbers[at], origins, len(codes)).shuffled(seed)
        ensemble = fit(examples)
        order = np.argsort(examples.row_numbers[: examples.n_judged])
        offsets = ensemble.loo_scores[order] - ensemble.model.columns(examples.X[order])
        return _Teacher(ensemble.model, codes, examples.row_numbers[order], offsets)


def _draw_block(
    hints: SourceHints, pooled: Ints, seed: int, rate: float, reads: bool, block: Block
) -> tuple[Matrix | None, Ints, Ints, Ints, Floats]:
    """Return the features and numbers of the rows drawn, then those and the pool's with their hints."""
    own = hints.in_block(block)
    drawn = np.flatnonzero((own.codes != UNLABELED) & (row_uniforms(block.row_numbers, seed) < rate))
    met = np.union1d(drawn, pooled[within(pooled, block.start, block.size)] - block.start)
    return (
        block.sampled(drawn, False) if reads else None,
        drawn + block.start,
        met + block.start,
        *own.at(met),
    )
