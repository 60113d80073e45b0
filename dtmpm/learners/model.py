"""What every learner produces: a linear model on mapped features, to which other terms may add."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Matrix
from dtmpm.core.row_hints import RowHints
from dtmpm.core.spans import TABLE_SPAN
from dtmpm.engine.source import apply_maps
from dtmpm.features.base import FeatureMap
from dtmpm.features.linear import LinearMap, SpanMap
from dtmpm.features.plans import NO_TREES
from dtmpm.features.scaling import column_plan
from dtmpm.features.trees import TreesMap
from dtmpm.learners.hint_rule import HintRule
from dtmpm.learners.linear_part import MapByMap, OneLoop
from dtmpm.learners.memory import Memory, first_score


class Term(NamedTuple):
    """Adds `weight` times the output of `maps` to the scores."""

    weight: float
    maps: tuple[FeatureMap, ...]


class Shortcut(NamedTuple):
    """Cheap `terms` that imitate a model's own, and stand for them in every row that is not doubtful.

    A row is doubtful if they leave its likeliest class less than `safe_margin` ahead.
    With `spares_vectors`, neither they nor the model's linear part read an embedded vector.
    """

    terms: tuple[Term, ...]
    safe_margin: float
    spares_vectors: bool = False


class Embeds(Enum):
    """The rows whose texts a pass must embed."""

    NOTHING = auto()
    DOUBTFUL_ROWS = auto()
    EVERY_ROW = auto()


@dataclass(frozen=True)
class ScoringPlan:
    """A model compiled for one kind of rows. A pass makes it once, and hands it to every block.

    Every row gets `linear` and the `first_terms`. Where those leave a margin under `safe_margin`, the
    `doubtful_terms` take the place of all that was added to the linear scores. The `memory` comes last.
    """

    linear: MapByMap | OneLoop
    first_terms: Sequence[Term]
    doubtful_terms: Sequence[Term]
    safe_margin: float | None  # None if no row is scored twice.
    embeds: Embeds
    memory: Memory | None

    def scores(self, X: Matrix) -> Floats:
        linear, scores = self._first(X)
        if len(doubtful := self._doubtful(scores)):
            scores[doubtful] = _with_terms(linear[doubtful], self.doubtful_terms, X[doubtful])
        if self.memory:
            self.memory.recall(X, scores)
        return scores

    def first_scores(self, X: Matrix) -> tuple[Floats, Ints]:
        """Return the cheap scores, and the rows for which they may not stand."""
        _, scores = self._first(X)
        doubtful = self._doubtful(scores)
        return scores, np.union1d(doubtful, self.memory.sieve.candidates(scores)) if self.memory else doubtful

    def _first(self, X: Matrix) -> tuple[Floats, Floats]:
        linear, added = self.linear(X)
        return linear, _with_terms(linear if added is None else linear + added, self.first_terms, X)

    def _doubtful(self, scores: Floats) -> Ints:
        if self.safe_margin is None:
            return np.empty(0, np.intp)
        return np.flatnonzero(margins(scores) < self.safe_margin)


@dataclass(frozen=True)
class Model:
    """Scores are maps(X) @ weights + intercept, plus the `terms`.

    With two classes `weights` is a vector, `intercept` has no dimensions, and a positive score means
    class 1. With more there is a column for each class and the highest score wins. `logit_scale`
    turns scores into log-odds, so the likeliest class is always the predicted one. Rows in the
    `memory` have scores of their own. Whoever has a row's hint adds it to these scores by the `hint_rule`.
    """

    maps: tuple[FeatureMap, ...]
    weights: Floats
    intercept: Floats
    logit_scale: float = 1.0
    terms: tuple[Term, ...] = ()
    shortcut: Shortcut | None = None
    memory: Memory | None = None
    hint_rule: HintRule | None = None

    @classmethod
    def constant(cls, intercept: Floats) -> "Model":
        """Return a model whose linear part reads no feature."""
        return cls((SpanMap(TABLE_SPAN, 0, 0),), np.zeros((0, *intercept.shape)), intercept)

    def with_hints(
        self,
        scores: Floats,
        row_numbers: Ints,
        hints: RowHints,
        features: Callable[[Ints], Matrix] | None = None,
    ) -> Floats:
        """Add the hints of rows of the fit. A copy of a labelled row needs none.

        Given a way to some rows' `features`, those that their hint leaves in doubt do without the shortcut.
        """
        if self.hint_rule is None:
            return scores
        added = self.hint_rule.added(row_numbers, hints)
        if self.memory:
            added[np.isin(first_score(scores), first_score(self.memory.recalled))] = 0
        is_hinted, added = added.any(axis=1), added.reshape(scores.shape)
        hinted = scores + added
        if features and self.shortcut and not self.shortcut.spares_vectors:
            rows = np.flatnonzero(is_hinted & (margins(hinted) < self.shortcut.safe_margin))
            if len(rows):
                hinted[rows] = replace(self, shortcut=None, memory=None).scores(features(rows)) + added[rows]
        return hinted

    def without_memory(self) -> "Model":
        return replace(self, memory=None)

    def scores(self, X: Matrix) -> Floats:
        """Score rows at hand. Return (rows,) for two classes, and else (rows, classes)."""
        return self.plan(is_sparse=sparse.issparse(X)).scores(X)

    def columns(self, X: Matrix) -> Floats:
        """Score rows at hand, in one column if there are two classes."""
        return self.scores(X).reshape(X.shape[0], self.intercept.size)

    def plan(self, *, is_sparse: bool, is_embedded: bool = False) -> ScoringPlan:
        """With `is_embedded`, the rows are yet to be read, and reading one embeds its text."""
        embeds = Embeds.EVERY_ROW if is_embedded else Embeds.NOTHING
        if self.shortcut is None:
            linear, _ = self._linear_part(is_sparse, ())
            return ScoringPlan(linear, self.terms, (), None, embeds, self.memory)
        if is_embedded and self.shortcut.spares_vectors:
            embeds = Embeds.DOUBTFUL_ROWS
        linear, first_terms = self._linear_part(is_sparse, self.shortcut.terms)
        return ScoringPlan(linear, first_terms, self.terms, self.shortcut.safe_margin, embeds, self.memory)

    def _linear_part(
        self, is_sparse: bool, cheap: Sequence[Term]
    ) -> tuple[MapByMap | OneLoop, Sequence[Term]]:
        """Return the fastest way to the linear scores, and the `cheap` terms that it does not take along."""
        columns = None if is_sparse else column_plan(self.maps, len(self.weights))
        match cheap:
            case [(1.0, [LinearMap() as slopes]), (1.0, [TreesMap() as trees]), *others] if columns:
                tree_plan = trees.plan(columns.n_inputs)
                return OneLoop.of(columns, self.weights, self.intercept, slopes.weights, tree_plan), others
        if columns and self.maps:
            no_slopes = np.empty((columns.n_inputs, 0))
            return OneLoop.of(columns, self.weights, self.intercept, no_slopes, NO_TREES), cheap
        return MapByMap(self.maps, self.weights, self.intercept), cheap

    def classes(self, scores: Floats, given: Ints | None = None) -> Ints:
        """Return class numbers; where `given` has a label, that label stands."""
        predicted = (scores > 0 if scores.ndim == 1 else scores.argmax(axis=1)).astype(np.int32)
        return predicted if given is None else np.where(given == UNLABELED, predicted, given)

    def probabilities(self, scores: Floats) -> Floats:
        """Return one column for each class."""
        bounded = np.clip(np.nan_to_num(scores), -1e100, 1e100) * self.logit_scale
        logits = np.stack([np.zeros(len(scores)), bounded]) if scores.ndim == 1 else bounded.T
        odds = np.exp(logits - logits.max(axis=0))
        return (odds / odds.sum(axis=0)).T

    def to_stored(self) -> dict[str, Any]:
        """Return the model under the keys that files have, which never change."""
        shortcut = self.shortcut or Shortcut((), 0.0)
        return {
            "maps": self.maps,
            "weights": self.weights,
            "intercept": self.intercept,
            "sharpness": self.logit_scale,
            "terms": self.terms,
            "rough_terms": shortcut.terms,
            "safe_margin": shortcut.safe_margin,
            "spares_vectors": shortcut.spares_vectors,
            "memory": asdict(self.memory) if self.memory else None,
            **({"hint_rule": asdict(self.hint_rule)} if self.hint_rule else {}),
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Model":
        """Format 1 has only the linear part."""
        linear = stored["maps"], stored["weights"], stored["intercept"], stored["sharpness"]
        shortcut = None
        if stored.get("rough_terms"):
            shortcut = Shortcut(
                stored["rough_terms"], stored["safe_margin"], stored.get("spares_vectors", False)
            )
        memory = Memory(**stored["memory"]) if stored.get("memory") else None
        rule = HintRule(**stored["hint_rule"]) if stored.get("hint_rule") else None
        return cls(*linear, stored.get("terms", ()), shortcut, memory, rule)


def margins(scores: Floats) -> Floats:
    """Return how far each row's likeliest class is ahead of the next."""
    if scores.ndim == 1 or scores.shape[1] == 1:
        return np.abs(scores.reshape(-1))
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    return first - second


def _with_terms(scores: Floats, terms: Sequence[Term], X: Matrix) -> Floats:
    for weight, maps in terms:
        scores = scores + weight * apply_maps(maps, X).reshape(scores.shape)
    return scores
